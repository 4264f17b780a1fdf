"""Renders frames from the VDP's registers, palette and memory. docs/pictures.md states the contract."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pyagent.video import grid
from pyagent.video.kernels.area import build_geometry, draw_grey_area
from pyagent.video.kernels.frame import draw_grey, draw_rgb
from pyagent.video.kernels.runtime import allocate_buffers
from pyagent.video.layout import HEADER_BYTES, HEIGHT, PARAMETERS, READ_COST, WIDTH, Layout, build_layout
from pyagent.video.vdp import REGISTER_COUNT, TMS99X8A, V9938, Chip, Display

_LAYOUT_REGISTERS = (*range(7), *range(8, 14), 23, 25)
_LAYOUT_MASK = sum(0xFF << 8 * register for register in _LAYOUT_REGISTERS)
# Enough for every vertical scroll position on two pages, at 16 KB a layout.
_MAX_LAYOUTS = 512
_RGB_SHAPE = grid.VERSION_1.get_shape(rgb=True)
_UINT8 = np.dtype(np.uint8)


@dataclass(frozen=True)
class View:
    """What a frame contains."""

    kind: Literal["grayscale", "rgb", "background"] = "grayscale"
    bright_sprites: bool = True  # "grayscale" only: dim the background and make sprites stand out
    frame_format: grid.FrameFormat = grid.VERSION_1

    def __post_init__(self) -> None:
        if self.kind not in ("grayscale", "rgb", "background"):
            raise ValueError(f"expected a view of kind grayscale, rgb or background, got {self.kind!r}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frame_format.get_shape(rgb=self.kind == "rgb")


class Camera:
    """Lists the video memory that a view needs, and renders frames from it.

    Without `chip`, it decodes a V9938 with 128 KB, or a TMS99x8 if `msx1` is set. Ranges that are at most
    `max_gap` bytes apart are merged.
    """

    def __init__(
        self, view: View, msx1: bool = False, chip: Chip | None = None, max_gap: int = READ_COST
    ) -> None:
        self._max_gap = max_gap
        self.view = view
        self.chip = chip or (TMS99X8A if msx1 else V9938)
        self.shape = view.shape
        self._rgb = view.kind == "rgb"
        self._bright = view.kind == "grayscale" and bool(view.bright_sprites)
        self._samples_lines = not self._rgb and view.frame_format.version == 1
        # By the display's line count. Only grey frames of version 2 use it.
        self._geometries = {lines: build_geometry(view.frame_format, lines) for lines in (192, 212)}
        self._layouts: dict[int, Layout] = {}
        self._work, self._words = allocate_buffers()

    def ranges(self, registers: bytes) -> list[tuple[int, int]]:
        """Return the (address, length) reads of "physical VRAM" for a frame. A blank screen needs none."""
        if len(registers) < REGISTER_COUNT:
            raise ValueError(f"expected {REGISTER_COUNT} VDP registers, got {len(registers)}")
        return list(self.get_layout(registers).ranges)

    def picture(self, video: bytes | memoryview, out: NDArray[np.uint8]) -> None:
        """Draw into `out`. `video` is 28 registers, 32 palette bytes, then the bytes of `ranges`."""
        self.draw_message(*self._parse_video(video), out)

    def draw_message(
        self, message: NDArray[np.uint8], plan: NDArray[np.int32], out: NDArray[np.uint8]
    ) -> None:
        """As `picture`, for a read-only `message` that has the size and the padding of the plan's layout."""
        if out.shape != self.shape or out.dtype != _UINT8:
            raise ValueError(f"expected a uint8 frame of shape {self.shape}, got {out.dtype} {out.shape}")
        if self._samples_lines:
            draw_grey(message, plan, self._bright, self._work, self._words, out)
        elif not self._rgb:
            geometry = self._geometries[plan[PARAMETERS, HEIGHT]]
            draw_grey_area(message, plan, geometry, self._bright, self._work, self._words, out)
        elif self.shape == _RGB_SHAPE:
            draw_rgb(message, plan, self._work, self._words, out)
        else:
            frame = np.empty(_RGB_SHAPE, np.uint8)
            draw_rgb(message, plan, self._work, self._words, frame)
            self.view.frame_format.resize_frame(frame, plan[PARAMETERS, HEIGHT], out)

    def find_row(self, line: int, line_count: int) -> int:
        """Return the first row of a frame whose middle is at or below `line` of the active display."""
        edges, _ = self.view.frame_format.compute_box_edges(line_count, self._rgb)
        return int(np.searchsorted((edges[:-1] + edges[1:]) // 2, line + (grid.MAX_LINES - line_count) // 2))

    def render_background(self, video: bytes | memoryview) -> NDArray[np.uint8]:
        """Return the (84, 84) "background" frame of version 1, from the video that was read for this view."""
        message, _ = self._parse_video(video)
        out = np.empty((grid.SIDE, grid.SIDE), dtype=np.uint8)
        draw_grey(message, self.get_layout(video).plan_without_sprites, False, self._work, self._words, out)
        return out

    def render_native(self, video: bytes | memoryview) -> NDArray[np.uint8]:
        """Return an "rgb" frame at the mode's own width: (212, 256, 3) or (212, 512, 3)."""
        if not self._rgb:
            raise ValueError(f"a native frame needs an rgb view, not {self.view.kind}")
        message, plan = self._parse_video(video)
        out = np.empty((grid.MAX_LINES, plan[PARAMETERS, WIDTH], 3), dtype=np.uint8)
        draw_rgb(message, plan, self._work, self._words, out)
        return out

    def _parse_video(self, video: bytes | memoryview) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
        # Always read-only, so that numba compiles each kernel once.
        message = np.frombuffer(memoryview(video).toreadonly(), _UINT8)
        if len(message) < HEADER_BYTES:
            raise ValueError(f"expected at least {HEADER_BYTES} bytes of video, got {len(message)}")
        layout = self.get_layout(video)
        if len(message) != layout.size:
            raise ValueError(f"expected {layout.size} bytes of video for these registers, got {len(message)}")
        if layout.padding:
            message = np.frombuffer(bytes(video) + layout.padding, _UINT8)
        return message, layout.plan

    def get_layout(self, video: bytes | memoryview) -> Layout:
        """Return the layout for the registers with which `video` begins."""
        registers = video[:REGISTER_COUNT]
        key = int.from_bytes(registers, "little") & _LAYOUT_MASK
        layout = self._layouts.get(key)
        if layout is None:
            if len(self._layouts) == _MAX_LAYOUTS:
                del self._layouts[next(iter(self._layouts))]
            display = Display.from_registers(bytes(registers), self.chip)
            sprites = self.view.kind != "background"
            layout = build_layout(
                display, every_line=not self._samples_lines, sprites=sprites, max_gap=self._max_gap
            )
            self._layouts[key] = layout
        return layout
