"""Builds observations from the plugin's responses, for training, recording and play alike."""

import re
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator
from pyagent.video import direct, splits
from pyagent.video.camera import Camera, View
from pyagent.video.capture import from_screenshot
from pyagent.video.grid import VERSION_1, FrameFormat
from pyagent.video.layout import HEADER_BYTES, READ_COST
from pyagent.video.vdp import REGISTER_COUNT, Chip, Display

RAM_BYTES = 0x4000
FrameKind = Literal["grayscale", "rgb", "background"]


def create_camera(
    emulator: Emulator, kind: FrameKind, frame_format: FrameFormat = VERSION_1, max_gap: int = READ_COST
) -> Camera:
    """Return a camera for the emulator's machine.

    Every frame follows the machine's chip. RGB frames also follow the openMSX release, and grey ones do not,
    so that a policy gets the same input on every release.
    """
    view = View(kind, emulator.game.sprites == "bright", frame_format)
    chip = Chip(emulator.vdp, emulator.vram_bytes)
    if kind == "rgb" and (release := re.search(r"\d+", emulator.version)):
        chip = Chip(emulator.vdp, emulator.vram_bytes, int(release[0]))
    return Camera(view, chip=chip, max_gap=max_gap)


class VideoObservationBuilder:
    def __init__(self, emulator: Emulator, kind: FrameKind, frame_format: FrameFormat = VERSION_1) -> None:
        self._emulator = emulator
        self._camera = create_camera(emulator, kind, frame_format)
        self.shape = self._camera.shape
        self.source = "video"  # the value for the plugin's "observe" setting
        self._video = memoryview(b"")
        self._video_camera = self._camera  # the camera for whose ranges `_video` was read
        self._ranges: list[tuple[int, int]] = []
        self._draws_splits = frame_format.version > 1
        if self._draws_splits:
            emulator.configure(splits=True)

    def build_observation(self, observed: memoryview, out: NDArray[np.uint8]) -> None:
        """`observed` comes from the plugin's latest response."""
        if len(observed) == REGISTER_COUNT:
            observed = self._emulator.set_video_ranges(self._camera.ranges(bytes(observed)))
        self._camera.picture(observed, out)
        self._video, self._video_camera = observed, self._camera
        self._draw_splits(observed, out, self._draw_with_debugger)

    def render_background(self) -> NDArray[np.uint8]:
        """Return the latest observation without sprites, shaped (84, 84)."""
        return self._video_camera.render_background(self._video)

    def capture_frame(self) -> NDArray[np.uint8]:
        """Return the current frame, whatever the plugin's "observe" setting is."""
        video = self._emulator.read_video(self._ranges)
        if (ranges := self._camera.ranges(bytes(video[:REGISTER_COUNT]))) != self._ranges:
            self._ranges = ranges
            video = self._emulator.read_video(ranges)
        out = np.empty(self.shape, np.uint8)
        self._camera.picture(video, out)
        self._draw_splits(video, out, self._draw_with_debugger)
        return out

    def _draw_splits(
        self,
        video: memoryview,
        out: NDArray[np.uint8],
        draw_frame: Callable[[bytes, NDArray[np.uint8]], object],
    ) -> None:
        """Redraw the rows below each split. `draw_frame` draws a whole frame with the header that it gets."""
        if not self._draws_splits or not splits.has_line_interrupts(video):
            return
        header, frame = bytes(video[:HEADER_BYTES]), np.empty_like(out)
        line_count = Display.from_registers(header, self._camera.chip).lines
        self._video = memoryview(bytes(self._video))  # `draw_frame` may reuse its buffer
        for split in splits.iterate_splits(header, self._emulator.read_splits(), line_count):
            draw_frame(split.header, frame)
            row = self._camera.find_row(split.first_line, line_count)
            out[row:] = frame[row:]

    def _draw_with_debugger(self, header: bytes, out: NDArray[np.uint8]) -> None:
        video = self._emulator.read_video(self._camera.ranges(header))
        self._camera.picture(header + video[HEADER_BYTES:], out)


class DirectVideoObservationBuilder(VideoObservationBuilder):
    """Reads VRAM from the emulator's memory. If that ever fails, it works as its base class from then on."""

    def __init__(self, emulator: Emulator, kind: FrameKind, frame_format: FrameFormat = VERSION_1) -> None:
        super().__init__(emulator, kind, frame_format)
        self.source = "header"
        self._direct_camera = create_camera(emulator, kind, frame_format, direct.MAX_GAP)
        self._reader = direct.DirectVramReader(emulator)

    def build_observation(self, observed: memoryview, out: NDArray[np.uint8]) -> None:
        if len(observed) != direct.OBSERVATION_BYTES:
            return super().build_observation(observed, out)
        try:
            self._video, self._video_camera = self._draw_directly(observed, out), self._direct_camera
            return self._draw_splits(
                observed,
                out,
                lambda header, frame: self._draw_directly(
                    memoryview(header + observed[HEADER_BYTES:]), frame
                ),
            )
        except OSError:
            self._emulator.configure(observe="video")
            return super().build_observation(observed[:REGISTER_COUNT], out)

    def _draw_directly(self, observed: memoryview, out: NDArray[np.uint8]) -> memoryview:
        """Return the video that was read."""
        layout = self._direct_camera.get_layout(observed)
        message = self._reader.read_message(observed, layout)
        self._direct_camera.draw_message(message, layout.plan, out)
        return message.data[: layout.size]


class ScreenshotObservationBuilder:
    source = "screenshot"

    def __init__(self, emulator: Emulator, kind: FrameKind, frame_format: FrameFormat = VERSION_1) -> None:
        self._emulator = emulator
        self._view = View(kind, frame_format=frame_format)
        self.shape = self._view.shape

    def build_observation(self, observed: memoryview, out: NDArray[np.uint8]) -> None:
        if png := bytes(observed[REGISTER_COUNT:]):
            from_screenshot(png, bytes(observed[:REGISTER_COUNT]), self._view, out)
        else:
            out[:] = 0  # nothing has been drawn since power-on

    def capture_frame(self) -> NDArray[np.uint8]:
        out = np.empty(self.shape, np.uint8)
        self.build_observation(self._emulator.capture_screenshot(), out)
        return out


class RamObservationBuilder:
    shape: tuple[int, ...] = (RAM_BYTES,)
    source = "ram"

    def build_observation(self, observed: memoryview, out: NDArray[np.uint8]) -> None:
        out[:] = np.frombuffer(observed, np.uint8)


class EmptyObservationBuilder:
    """For learners that use the game's variables alone."""

    shape: tuple[int, ...] = (0,)
    source = "none"

    def build_observation(self, observed: memoryview, out: NDArray[np.uint8]) -> None:
        pass


def create_observation_builder(
    emulator: Emulator,
    kind: Literal["grayscale", "rgb", "ram", "none"],
    frame_format: FrameFormat = VERSION_1,
) -> VideoObservationBuilder | ScreenshotObservationBuilder | RamObservationBuilder | EmptyObservationBuilder:
    if kind == "ram":
        return RamObservationBuilder()
    if kind == "none":
        return EmptyObservationBuilder()
    return create_frame_builder(emulator, kind, frame_format)


def create_frame_builder(
    emulator: Emulator, kind: FrameKind, frame_format: FrameFormat = VERSION_1
) -> VideoObservationBuilder | ScreenshotObservationBuilder:
    if emulator.game.capture == "renderer":
        return ScreenshotObservationBuilder(emulator, kind, frame_format)
    if direct.is_supported(emulator):
        return DirectVideoObservationBuilder(emulator, kind, frame_format)
    return VideoObservationBuilder(emulator, kind, frame_format)
