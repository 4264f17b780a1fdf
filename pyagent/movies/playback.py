"""Plays a movie one input at a time, and exposes the game state and the frame after each."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import NO_KEYS, StepResponse, pack_input
from pyagent.video.observations import ScreenshotObservationBuilder, VideoObservationBuilder


class Playback:
    """The plugin reports a game's end only within an episode, so this begins one whenever play starts."""

    def __init__(self, emulator: Emulator, start: StepResponse) -> None:
        """`start` is the response of the power-on or restore that precedes the first input."""
        self.emulator = emulator
        self.values: dict[str, int] = {}
        self.end_reason: str | None = None  # the end reason, set only after the input that ends the game
        self.in_episode = False
        emulator.configure(max_steps=0, stuck_steps=0, end_on_death=False, end_on_stage=False)
        self._update_state(start)

    @property
    def playing(self) -> bool:
        return bool(self.values.get("playing"))

    def step(self, packed_input: bytes) -> None:
        self._update_state(self.emulator.step(packed_input))

    def begin_episode(self) -> None:
        self.emulator.set_initial_state()
        self.emulator.reset(0, wait=False)
        self.in_episode = True

    def _update_state(self, response: StepResponse) -> None:
        record = self.emulator.codec.decode_record(response)
        was_playing = self.playing
        self.values = record.values
        self.end_reason = record.reason if record.status and self.in_episode else None
        if self.end_reason:
            self.in_episode = False
        elif self.playing and not was_playing and not self.in_episode:
            self.begin_episode()


def create_frame_source(
    emulator: Emulator, kind: Literal["grayscale", "rgb"]
) -> Callable[[], NDArray[np.uint8]]:
    """Return a function that captures the current frame. This may step the machine, so call it first."""
    if emulator.game.capture == "renderer":
        emulator.configure(observe=ScreenshotObservationBuilder.source)
        # openMSX switches renderer only while it runs, and aborts if a machine is created before that.
        emulator.step(pack_input(NO_KEYS, 1, 0))
        return ScreenshotObservationBuilder(emulator, kind).capture_frame
    return VideoObservationBuilder(emulator, kind).capture_frame
