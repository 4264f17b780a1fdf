"""The binary layouts of the plugin's requests and replies."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.game import Game

# One step's input: the keyboard matrix, held for `frames`, after `delay` frames of the previous keys.
INPUT = np.dtype([("keys", "V11"), ("frames", "u1"), ("delay", "u1")])
DRAW_DELAY = 255
NO_KEYS = bytes(11)
MAX_STEPS = 65536
RUNNING, TERMINATED, TRUNCATED = range(3)
RECORD_HEADER_FIELDS = 4  # status, reason, delay and rooms, before the rewards and the values
_SIZES = struct.Struct("<II")


def pack_input(keys: bytes, frames: int, delay: int = DRAW_DELAY) -> bytes:
    return keys + bytes((frames, delay))


def pack_ranges(ranges: Sequence[tuple[int, int]]) -> bytes:
    return np.array(ranges, "<u4").tobytes()


class StepResponse(NamedTuple):
    """The reply to a request that changes the machine's state."""

    records: memoryview  # one for each step taken
    signals: memoryview  # raw memory values after the last step
    sprites: memoryview  # the sprite attribute table, if the "sprites" setting is on
    observed: memoryview  # video, RAM or nothing, as the "observe" setting says


class StepRecord(NamedTuple):
    """One step's record, decoded."""

    status: int  # RUNNING, TERMINATED or TRUNCATED
    reason: str  # empty while the episode runs
    delay: int  # frames for which the previous keys stayed held; after a reset, the random wait
    room_count: int  # distinct rooms in the episode
    rewards: dict[str, float]  # by component
    values: dict[str, int]  # the game state, by column name


class Codec:
    """Decodes the responses of one game."""

    def __init__(self, game: Game) -> None:
        self.dtype = np.dtype(
            [
                ("status", "u1"),
                ("reason", "u1"),
                ("delay", "<u2"),
                ("rooms", "<i4"),
                ("rewards", "<f4", (len(game.weights),)),
                ("values", "<i4", (len(game.columns),)),
            ]
        )
        # The same layout for one record, which `struct` unpacks faster than NumPy does.
        self.record = struct.Struct(f"<BBHi{len(game.weights)}f{len(game.columns)}i")
        self._game = game
        self._records_offset = _SIZES.size + 4 * len(game.signals)

    def decode_response(self, reply: memoryview) -> StepResponse:
        record_count, sprite_bytes = _SIZES.unpack_from(reply)
        records_offset = self._records_offset
        sprites_offset = records_offset + record_count * self.record.size
        observation_offset = sprites_offset + sprite_bytes
        return StepResponse(
            reply[records_offset:sprites_offset],
            reply[_SIZES.size : records_offset],
            reply[sprites_offset:observation_offset],
            reply[observation_offset:],
        )

    def decode_records(self, response: StepResponse) -> NDArray[np.void]:
        return np.frombuffer(response.records, self.dtype)

    def decode_record(self, response: StepResponse) -> StepRecord:
        """`response` must hold exactly one record."""
        status, reason, delay, room_count, *numbers = self.record.unpack(response.records)
        game = self._game
        rewards = dict(zip(game.weights, numbers, strict=False))
        values = dict(zip(game.columns, numbers[len(rewards) :], strict=True))
        return StepRecord(status, game.reasons[reason], delay, room_count, rewards, values)

    def decode_signals(self, response: StepResponse) -> dict[str, int]:
        return dict(zip(self._game.signals, np.frombuffer(response.signals, "<i4").tolist(), strict=True))
