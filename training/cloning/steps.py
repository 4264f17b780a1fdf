"""The steps of a movie, each with the frame and the game state that preceded its input."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator
from pyagent.errors import MsxError
from pyagent.movie import Chunk, Header, Player, read_parts
from pyagent.movies.playback import Playback, create_frame_source
from pyagent.movies.replay import go_to_movie_start, verify_checksum


class DemonstrationStep(NamedTuple):
    player: Player
    packed_input: bytes
    frame: NDArray[np.uint8] | None  # (84, 84)
    game_state: dict[str, int] | None  # known only while the movie replays
    ends_game: bool = False


class StepReader:
    """Replays a movie until it desynchronises. Stored frames take precedence over rendered ones."""

    def __init__(
        self, path: Path, header: Header, get_emulator: Callable[[Header], Emulator], *, trust_state: bool
    ) -> None:
        self.replay_error: str | None = None
        self._path = path
        self._header = header
        try:
            emulator = get_emulator(header)
            self._capture_frame = create_frame_source(emulator, "grayscale")
            self._playback = Playback(emulator, go_to_movie_start(emulator, header, trust_state=trust_state))
        except MsxError as error:
            self.replay_error = str(error)

    def read_steps(self, players_with_frames: set[Player]) -> Iterator[DemonstrationStep]:
        """Only the steps of `players_with_frames` get a frame. One chunk is in memory at a time."""
        for chunk in read_parts(self._path):
            if isinstance(chunk, Chunk):
                yield from self._read_chunk(chunk, chunk.player in players_with_frames)

    def _read_chunk(self, chunk: Chunk, with_frames: bool) -> list[DemonstrationStep]:
        frames = chunk.decode_frames() if with_frames and chunk.pictures else [None] * chunk.steps
        steps = [
            DemonstrationStep(chunk.player, packed_input, frame, None)
            for packed_input, frame in zip(chunk.split_inputs(), frames, strict=True)
        ]
        if self.replay_error:
            return steps
        try:
            replayed = [self._replay_step(step, with_frames) for step in steps]
            verify_checksum(self._playback.emulator, self._header, chunk)
        except MsxError as error:
            self.replay_error = str(error)
            return steps
        return replayed

    def _replay_step(self, step: DemonstrationStep, with_frame: bool) -> DemonstrationStep:
        frame = self._capture_frame() if with_frame and step.frame is None else step.frame
        game_state = self._playback.values
        self._playback.step(step.packed_input)
        return step._replace(
            frame=frame, game_state=game_state, ends_game=self._playback.end_reason is not None
        )
