"""A time range of a movie, and its playback."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import INPUT
from pyagent.errors import InputError
from pyagent.movie import Movie
from pyagent.movies.replay import DesyncError, go_to_movie_start, verify_checksum

# By this frame the BIOS and the cartridge have chosen between 50 and 60 Hz.
_SETTLED_FRAMES = 600


@dataclass(frozen=True, kw_only=True)
class Span:
    start: float = 0.0
    """Where to start, in seconds. A negative number counts back from the end."""
    end: float | None = None
    """Where to stop, likewise. The default is the movie's end."""


WHOLE_MOVIE = Span()


class SpanDesyncError(DesyncError):
    def __init__(self, error: DesyncError, seconds: float) -> None:
        self.seconds = math.floor(seconds * 10) / 10  # the checksums match up to this time
        super().__init__(f"{error}. The first {self.seconds:g} seconds match.")


class Excerpt:
    """The inputs of a `Span`, which `play` replays with every checksum verified."""

    def __init__(
        self, emulator: Emulator, movie: Movie, span: Span = WHOLE_MOVIE, *, trust_state: bool = False
    ) -> None:
        self.emulator = emulator
        self._movie = movie
        self._trust_state = trust_state
        inputs = movie.inputs
        frames = np.frombuffer(inputs, INPUT)["frames"]
        elapsed = np.concatenate([[0], frames.cumsum(dtype=np.int64)])
        go_to_movie_start(emulator, movie.header, trust_state=trust_state)
        if boot_inputs := inputs[: int(elapsed.searchsorted(_SETTLED_FRAMES)) * INPUT.itemsize]:
            emulator.step(boot_inputs)
        self._times = elapsed / emulator.get_status().frame_rate  # before each input, and after the last
        self.movie_seconds = movie_seconds = float(self._times[-1])
        self._first_step, self._last_step = (
            max(0, int(self._times.searchsorted(time + movie_seconds if time < 0 else time, "right")) - 1)
            for time in (span.start, movie_seconds if span.end is None else span.end)
        )
        if self._first_step >= self._last_step:
            raise InputError(
                f"--start and --end select no input of the movie, which is {movie_seconds:.1f} seconds long"
            )
        self.inputs = inputs[self._first_step * INPUT.itemsize : self._last_step * INPUT.itemsize]
        self.seconds = float(self._times[self._last_step] - self._times[self._first_step])

    def play(self, *, stepwise: bool = True) -> Iterator[float]:
        """Yield the time in the span at its start, at its end and, if `stepwise`, after each input.

        Playback continues to the first checksum after the span, so that all of the span is verified.
        """
        header = self._movie.header
        go_to_movie_start(self.emulator, header, trust_state=self._trust_state)
        stops = (
            range(self._first_step, self._last_step + 1) if stepwise else (self._first_step, self._last_step)
        )
        if not self._first_step:
            yield 0.0
        played_count = 0
        for chunk in self._movie.chunks:
            if played_count >= self._last_step:
                return
            split_offsets = [offset for offset in range(1, chunk.steps) if played_count + offset in stops]
            for begin, end in itertools.pairwise([0, *split_offsets, chunk.steps]):
                self.emulator.step(chunk.inputs[begin * INPUT.itemsize : end * INPUT.itemsize])
                if played_count + end in stops:
                    yield float(self._times[played_count + end] - self._times[self._first_step])
            try:
                verify_checksum(self.emulator, header, chunk)
            except DesyncError as error:
                raise SpanDesyncError(error, self._times[played_count]) from None
            played_count += chunk.steps
