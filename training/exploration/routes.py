"""Replays from power-on: records a route as a movie, and converts movies and inputs to step records."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import INPUT
from pyagent.errors import InputError
from pyagent.movie import CHUNK_STEPS, Header, Movie, Result
from pyagent.movies.replay import (
    DesyncError,
    go_to_movie_start,
    play_inputs,
    play_inputs_with_responses,
    verify_checksum,
)


class Trace(NamedTuple):
    inputs: bytes
    records: NDArray[np.void]  # the state before the first input, then one for each input

    def split_at_steady_states(self, steady_column: int) -> Iterator[Trace]:
        """Yield rollout-sized parts. Each starts at a steady state, so that no edge spans two parts."""
        steady_rows = np.flatnonzero(self.records["values"][:, steady_column])
        for start, end in pairwise(sorted({0, *steady_rows[::CHUNK_STEPS].tolist(), len(self.records) - 1})):
            yield Trace(
                self.inputs[start * INPUT.itemsize : end * INPUT.itemsize], self.records[start : end + 1]
            )


def _start_episode(emulator: Emulator) -> None:
    """The plugin reports the goal only inside an episode."""
    emulator.configure(end_on_death=False, max_steps=0, stuck_steps=0)
    emulator.reset(0, wait=False, state=emulator.clone())


def _build_trace(emulator: Emulator, inputs: bytes, batches: list[bytes]) -> Trace:
    dtype = emulator.codec.dtype
    records = np.frombuffer(b"".join([bytes(dtype.itemsize), *batches]), dtype)
    return Trace(inputs[: (len(records) - 1) * INPUT.itemsize], records)


def trace_movie(emulator: Emulator, movie: Movie, *, as_episode: bool = False) -> Trace:
    """Replay `movie`, or raise DesyncError. With `as_episode`, the trace ends where the game ends."""
    go_to_movie_start(emulator, movie.header)
    batches, is_in_episode = [], False
    for chunk in movie.chunks:
        if as_episode and not is_in_episode and chunk.player != "title":
            _start_episode(emulator)
            is_in_episode = True
        records = emulator.codec.decode_records(emulator.step(chunk.inputs))
        batches.append(records.tobytes())
        if len(records) == chunk.steps:
            verify_checksum(emulator, movie.header, chunk)
        if is_in_episode and records["status"][-1]:
            break
    return _build_trace(emulator, movie.inputs, batches)


def trace_first_route(emulator: Emulator, movies: Mapping[str, Movie]) -> tuple[str, Trace] | None:
    """Return the name and the trace of the first of `movies` that replays with this ROM and timing."""
    for name, movie in movies.items():
        with suppress(DesyncError, InputError):
            return name, trace_movie(emulator, movie, as_episode=True)
    return None


def trace_inputs(emulator: Emulator, inputs: bytes, title_steps: int) -> Trace:
    """Play `inputs` from power-on, until they or the game end. The first `title_steps` precede play."""
    emulator.power_on()
    title_size, chunk_size = title_steps * INPUT.itemsize, CHUNK_STEPS * INPUT.itemsize
    batches = [bytes(emulator.step(inputs[:title_size]).records)] if title_size else []
    _start_episode(emulator)
    for offset in range(title_size, len(inputs), chunk_size):
        records = emulator.codec.decode_records(emulator.step(inputs[offset : offset + chunk_size]))
        batches.append(records.tobytes())
        if records["status"][-1]:
            break
    return _build_trace(emulator, inputs, batches)


def record_route(emulator: Emulator, inputs: bytes, title_steps: int) -> Movie:
    """Play `inputs` from power-on. The movie's result is what this replay observed."""
    game = emulator.game
    stage_column, steady_column = game.columns.index("stage"), game.columns.index("steady")
    stage_starts: dict[int, int] = {}
    finished, step_count, title_size = False, title_steps, title_steps * INPUT.itemsize
    emulator.power_on()
    chunks = list(play_inputs(emulator, inputs[:title_size], "title"))
    _start_episode(emulator)
    for chunk, response in play_inputs_with_responses(emulator, inputs[title_size:], "explorer"):
        chunks.append(chunk)
        records = emulator.codec.decode_records(response)
        finished = game.reasons[records["reason"][-1]] == "goal"
        for row in np.flatnonzero(records["values"][:, steady_column]).tolist():
            stage_starts.setdefault(int(records["values"][row, stage_column]), step_count + row + 1)
        step_count += chunk.steps
    result = Result(
        stages_cleared=game.count_cleared_stages(max(stage_starts, default=game.stages[0]), finished),
        finished=finished,
        reason="goal" if finished else None,
        stage_starts=stage_starts,
    )
    return Movie(Header.from_emulator(emulator), chunks, result)
