"""Splits steps into labelled episodes, and counts the steps that get no label by reason."""

import os
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pyagent.emulator.game import Game
from pyagent.emulator.protocol import NO_KEYS
from pyagent.movie import FRAME_SHAPE, POLICY_PLAYERS, Player
from pyagent.policy import FRAME_STACK
from training.cloning.steps import DemonstrationStep

CHUNK_LENGTH = 64  # steps; gradients flow back through this many
# Steps labelled at each end of an idle run. They show when to stop and resume; the middle adds only no-ops.
IDLE_MARGIN = 15

# Reasons for excluding a step. They are keys in the output of `msxrl clone --json`.
LEAD_IN = "title, wait or route to the start"
OTHER_PLAYER = "policy's play around a person's"
NO_FRAME = "no picture"
NOT_PLAYING = "menu, death or change of scene"
NO_ACTION = "keys that are no action"
OTHER_LENGTH = "not --frameskip frames long"
IDLE = "middle of a long pause"


class FrameChunk(NamedTuple):
    """A byte range of a `FrameStore`."""

    offset: int
    size: int


class FrameStore:
    """Keeps compressed frames in a file, so that memory use does not grow with the recordings' length."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write_frames(self, frames: Sequence[NDArray[np.uint8]]) -> FrameChunk:
        offset = self._file.seek(0, os.SEEK_END)
        return FrameChunk(offset, self._file.write(zlib.compress(np.array(frames).data, 1)))

    def read_frames(self, chunk: FrameChunk) -> NDArray[np.uint8]:
        """Return an array shaped (frame, 84, 84)."""
        self._file.seek(chunk.offset)
        data = zlib.decompress(self._file.read(chunk.size))
        return np.frombuffer(data, np.uint8).reshape(-1, *FRAME_SHAPE)


@dataclass(frozen=True)
class LabelledEpisode:
    chunks: list[FrameChunk]  # up to CHUNK_LENGTH frames each, after FRAME_STACK - 1 frames of history
    actions: NDArray[np.int16]  # (step,), with 0 for keys that map to no action
    labelled: NDArray[np.bool_]  # (step,); the other steps only advance the recurrent state


class EpisodeBuilder:
    """Accumulates the episodes and step counts of any number of movies."""

    def __init__(self, game: Game, frameskip: int, frame_store: FrameStore) -> None:
        self.episodes: list[LabelledEpisode] = []
        self.step_count = 0
        self.excluded_counts: Counter[str] = Counter()  # by reason
        self.unmapped_counts: Counter[str] = Counter()  # by key combination
        self.rooms: set[tuple[int, int]] = set()
        self._frameskip = frameskip
        self._frame_store = frame_store
        self._actions = {bytes.fromhex(action.keys): index for index, action in enumerate(game.actions)}
        self._action_names = {bytes.fromhex(action.keys): action.name for action in game.all_actions}

    def add_steps(self, steps: Iterable[DemonstrationStep], demonstrator: Player) -> None:
        """An episode is a run of consecutive steps with frames, within one game."""
        buffer = _EpisodeBuffer(self._frame_store)
        for step in steps:
            self.step_count += 1
            keys = step.packed_input[: len(NO_KEYS)]
            if reason := self._get_exclusion_reason(step, demonstrator):
                self.excluded_counts[reason] += 1
                if reason == NO_ACTION:
                    self.unmapped_counts[self._action_names.get(keys) or _format_key_matrix(keys)] += 1
            elif step.game_state:
                self.rooms.add((step.game_state["stage"], step.game_state["room"]))
            if step.frame is not None:
                action = self._actions.get(keys, 0)
                buffer.add_step(step.frame, action, labelled=not reason, idle=keys == NO_KEYS)
            if step.frame is None or step.ends_game:
                self._finish_episode(buffer)
                buffer = _EpisodeBuffer(self._frame_store)
        self._finish_episode(buffer)

    def _get_exclusion_reason(self, step: DemonstrationStep, demonstrator: Player) -> str | None:
        if step.player != demonstrator:
            return OTHER_PLAYER if step.player in POLICY_PLAYERS else LEAD_IN
        if step.frame is None:
            return NO_FRAME
        if step.game_state and not step.game_state["playing"]:
            return NOT_PLAYING
        if step.packed_input[len(NO_KEYS)] != self._frameskip:
            return OTHER_LENGTH
        return None if step.packed_input[: len(NO_KEYS)] in self._actions else NO_ACTION

    def _finish_episode(self, buffer: _EpisodeBuffer) -> None:
        if not any(buffer.labelled):
            return
        labelled = np.array(buffer.labelled)
        excluded = _find_idle_interior(labelled & buffer.idle)
        if excluded.any():
            self.excluded_counts[IDLE] += int(excluded.sum())
        buffer.flush()
        actions = np.array(buffer.actions, np.int16)
        self.episodes.append(LabelledEpisode(buffer.chunks, actions, labelled & ~excluded))


class _EpisodeBuffer:
    def __init__(self, frame_store: FrameStore) -> None:
        self.chunks: list[FrameChunk] = []
        self.actions: list[int] = []
        self.labelled: list[bool] = []
        self.idle: list[bool] = []
        self._frame_store = frame_store
        self._frames: list[NDArray[np.uint8]] = []

    def add_step(self, frame: NDArray[np.uint8], action: int, *, labelled: bool, idle: bool) -> None:
        # As in the env, an episode's first frame fills the stack.
        self._frames += [frame] * (1 if self.actions else FRAME_STACK)
        self.actions.append(action)
        self.labelled.append(labelled)
        self.idle.append(idle)
        if not len(self.actions) % CHUNK_LENGTH:
            self.flush()

    def flush(self) -> None:
        if len(self._frames) >= FRAME_STACK:
            self.chunks.append(self._frame_store.write_frames(self._frames))
            del self._frames[: 1 - FRAME_STACK]


def _find_idle_interior(idle: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a mask of the idle steps that have IDLE_MARGIN idle steps on each side."""
    return np.asarray(sliding_window_view(np.pad(idle, IDLE_MARGIN), 2 * IDLE_MARGIN + 1).all(1))


def _format_key_matrix(keys: bytes) -> str:
    return " + ".join(f"row {row} bits 0x{bits:02X}" for row, bits in enumerate(keys) if bits)
