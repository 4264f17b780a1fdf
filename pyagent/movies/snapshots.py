"""Replays a movie from power-on, and captures the frame and the state at each stage and at the goal."""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator, EmulatorStatus
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.movie import Movie
from pyagent.movies.playback import Playback, create_frame_source
from pyagent.movies.replay import go_to_movie_start, verify_checksum

GOAL = "goal"
# A movie can end at the instant of success, before the game has drawn it.
_MAX_IDLE_FRAMES = 1200
_IDLE_STEP_FRAMES = 4
# With no `shows` line to match, the frame is captured after this many steps, when the screen is drawn.
_DRAW_DELAY_STEPS = 30


@dataclass
class MovieSnapshot:
    """The first step of a milestone: a stage in play, or the goal."""

    step: int  # the number of inputs that lead to it
    values: dict[str, int]
    state: bytes
    status: EmulatorStatus
    frame: NDArray[np.uint8]  # (212, 256, 3)
    frame_matches: bool | None = None  # None if the game file has no `shows` line for the milestone
    capture_count: int = 0

    @property
    def is_final(self) -> bool:
        return self.capture_count >= _DRAW_DELAY_STEPS if self.frame_matches is None else self.frame_matches


class ReplayVerifier:
    def __init__(self, emulator: Emulator, movie: Movie) -> None:
        """Replay `movie`. Raises DesyncError at the first checksum that differs."""
        self.snapshots: dict[str, MovieSnapshot] = {}  # by milestone, as in `Game.shows`
        self.end_reasons: set[str] = set()
        self.stages: list[int | None] = [None]  # by the number of inputs played; None until play begins
        self._emulator = emulator
        self._capture_frame = create_frame_source(emulator, "rgb")
        self._playback = Playback(emulator, go_to_movie_start(emulator, movie.header))
        self._at_goal = False
        for chunk in movie.chunks:
            for packed_input in chunk.split_inputs():
                self._play_input(packed_input)
                if self._playback.end_reason:
                    self.end_reasons.add(self._playback.end_reason)
                self.stages.append(self._playback.values["stage"] if self.snapshots else None)
            verify_checksum(emulator, movie.header, chunk)

    @property
    def furthest_stage(self) -> int | None:
        return max((stage for stage in self.stages if stage is not None), default=None)

    def wait_for_frame(self, milestone: str) -> None:
        """Idle until the frame of `milestone` is final. This adds nothing to `stages` or `end_reasons`."""
        for _ in range(_MAX_IDLE_FRAMES // _IDLE_STEP_FRAMES):
            if self._has_final_snapshot(milestone):
                return
            self._play_input(pack_input(NO_KEYS, _IDLE_STEP_FRAMES, 0))

    def _has_final_snapshot(self, milestone: str) -> bool:
        return milestone in self.snapshots and self.snapshots[milestone].is_final

    def _play_input(self, packed_input: bytes) -> None:
        playback = self._playback
        playback.step(packed_input)
        self._at_goal = playback.end_reason == GOAL or (self._at_goal and not playback.in_episode)
        if self._at_goal:
            self._update_snapshot(GOAL)
        elif playback.playing:
            self._update_snapshot(str(playback.values["stage"]))

    def _update_snapshot(self, milestone: str) -> None:
        if self._has_final_snapshot(milestone):
            return
        emulator, frame = self._emulator, self._capture_frame()
        if milestone not in self.snapshots:
            self.snapshots[milestone] = MovieSnapshot(
                len(self.stages), self._playback.values, emulator.clone(), emulator.get_status(), frame
            )
        snapshot = self.snapshots[milestone]
        snapshot.capture_count += 1
        if milestone in emulator.game.shows:
            *box, expected_crc = emulator.game.shows[milestone]
            snapshot.frame_matches = compute_box_crc(frame, *box) == expected_crc
        if snapshot.frame_matches or snapshot.capture_count <= _DRAW_DELAY_STEPS:
            snapshot.frame = frame


def compute_box_crc(frame: NDArray[np.uint8], x: int, y: int, width: int, height: int) -> int:
    """Return the last number of a game file's `shows` line."""
    return zlib.crc32(frame[y : y + height, x : x + width].tobytes())
