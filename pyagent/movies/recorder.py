"""Records the steps of an episode as the chunks of a movie."""

import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import INPUT, NO_KEYS, StepResponse, pack_input
from pyagent.movie import CHUNK_STEPS, MAGIC, Chunk, Header, Player, Result, pack

_LIVE_CHUNK_STEPS = 32  # what a crash can lose: about two seconds


def record_start_wait(emulator: Emulator, reset: StepResponse) -> list[Chunk]:
    """Return the random wait of the latest reset as chunks. `reset` is its response."""
    recorder = InputRecorder(emulator, "wait")
    if frames := emulator.codec.decode_record(reset).delay:
        recorder.add(pack_input(NO_KEYS, frames), 0)
        recorder.flush_chunk()
    return recorder.chunks


class InputRecorder:
    def __init__(self, emulator: Emulator, player: Player) -> None:
        self.chunks: list[Chunk] = []
        self._emulator = emulator
        self._player = player
        self._inputs = bytearray()

    def add(self, packed_input: bytes, delay: int) -> None:
        """Append the input that the emulator has just played, with the sticky-action `delay` that it drew."""
        self._inputs += packed_input[:-1] + bytes((delay,))
        if len(self._inputs) == CHUNK_STEPS * INPUT.itemsize:
            self.flush_chunk()

    def flush_chunk(self) -> None:
        """End the current chunk with the emulator's current checksum."""
        if self._inputs:
            checksum = self._emulator.get_status().checksum
            self.chunks.append(Chunk(player=self._player, inputs=bytes(self._inputs), checksum=checksum))
            self._inputs.clear()


class Recorder:
    """Appends live play to a new movie file, with its frames.

    A window can close at any moment, so each step comes with its checksum, and any step can end a chunk.
    """

    def __init__(self, path: Path, header: Header) -> None:
        path = path.expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("xb")
        self._file.write(MAGIC)
        self.write(header)
        self._player: Player = "person"
        self._inputs = bytearray()
        self._frames = bytearray()
        self._checksum = 0

    def write(self, *parts: Header | Chunk | Result) -> None:
        self._file.write(b"".join(map(pack, parts)))
        self._file.flush()

    def add(self, player: Player, packed_input: bytes, frame: NDArray[np.uint8], checksum: int) -> None:
        """Append an input as it was played, the (84, 84) `frame` before it and the `checksum` after it."""
        if player != self._player:
            self._write_chunk()
        self._player, self._checksum = player, checksum
        self._inputs += packed_input
        self._frames += frame.tobytes()

    def flush_if_due(self) -> None:
        """Write a chunk if one is due. Call it while the emulator runs a step, so that it adds no latency."""
        if len(self._inputs) >= _LIVE_CHUNK_STEPS * INPUT.itemsize:
            self._write_chunk()

    def close(self, result: Result) -> None:
        with self._file:
            self._write_chunk()
            self.write(result)

    def _write_chunk(self) -> None:
        if self._inputs:
            inputs, frames = bytes(self._inputs), zlib.compress(self._frames)
            self._inputs.clear()
            self._frames.clear()
            self.write(Chunk(player=self._player, inputs=inputs, checksum=self._checksum, pictures=frames))
