"""Measurements that detect a start in a menu, and a position that is not in pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.video.observations import VideoObservationBuilder

# Bits of the key matrix's row 8.
_SPACE, _CURSOR_KEYS = 0x01, {"": 0, "LEFT": 0x10, "UP": 0x20, "DOWN": 0x40, "RIGHT": 0x80}
_MENU_RESPONSE_FRAMES = 120
# Fractions of the background: the most that a menu animates, and the least that leaving it replaces.
_MAX_IDLE_CHANGE, _MIN_SCREEN_CHANGE = 0.1, 0.5
_WINDOW_STEPS = 3  # over which a move is measured, so that coarse units change too
_MIN_MOVES = 10
_MIN_AGREEMENT = 0.7  # the fraction of the player's sprite's moves that are in the coordinate's direction


def find_menu_keys(emulator: Emulator) -> str | None:
    """Return the keys that replace the background of the initial state, which without Space stays still."""
    builder = VideoObservationBuilder(emulator, "background")

    def capture_after(masks: Sequence[int]) -> NDArray[np.uint8]:
        emulator.reset(0, wait=False)
        for mask in masks:
            emulator.step(pack_input(bytes(8) + bytes((mask, 0, 0)), 8, 0) + pack_input(NO_KEYS, 16, 0))
        if masks:
            emulator.step(pack_input(NO_KEYS, _MENU_RESPONSE_FRAMES, 0))
        return builder.capture_frame()

    start = capture_after([])
    for name, mask in _CURSOR_KEYS.items():
        idle = capture_after([mask, 0])
        if (
            _measure_change(start, idle) <= _MAX_IDLE_CHANGE
            and _measure_change(idle, capture_after([mask, _SPACE])) >= _MIN_SCREEN_CHANGE
        ):
            return f"{name}, then SPACE" if name else "SPACE"
    return None


def sample_positions(
    emulator: Emulator, inputs: Sequence[bytes], seed: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Play `inputs`. Return the raw x and y, shaped (step, 2), and the sprites', shaped (step, 32, 2)."""
    emulator.configure(sprites=True)
    emulator.reset(seed)
    positions, sprites = [], []
    for packed_input in inputs:
        response = emulator.step(packed_input)
        signals = emulator.codec.decode_signals(response)
        positions.append((signals["x"], signals["y"]))
        sprites.append(np.frombuffer(response.sprites, np.uint8, 128).reshape(32, 4)[:, 1::-1].copy())
        if emulator.codec.decode_record(response).status:
            emulator.reset(seed)
    emulator.configure(sprites=False)
    return np.array(positions, np.int64), np.array(sprites, np.int64)


def estimate_pixels_per_unit(values: NDArray[np.int64], sprite_values: NDArray[np.int64]) -> float | None:
    """Return the scale of one coordinate, from the sprite that follows it best, or None if none does.

    `values` is shaped (step,), and `sprite_values` (step, sprite).
    """
    moves = values[_WINDOW_STEPS:] - values[:-_WINDOW_STEPS]
    sprite_moves = sprite_values[_WINDOW_STEPS:] - sprite_values[:-_WINDOW_STEPS]
    # Scrolling can keep the player's sprite still, so only the windows in which a sprite moves are counted.
    agrees = sprite_moves * moves[:, None] > 0
    counts = agrees.sum(axis=0)
    counts[counts < _MIN_AGREEMENT * np.count_nonzero(sprite_moves, axis=0)] = 0
    if counts[sprite := counts.argmax()] < _MIN_MOVES:
        return None
    windows = agrees[:, sprite]
    return float(np.median(sprite_moves[windows, sprite] / moves[windows]))


def _measure_change(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> float:
    """Return the fraction of pixels that differ, among those that are not the backdrop in both frames."""
    backdrop = np.bincount(first.ravel()).argmax()
    content_count = int(np.count_nonzero((first != backdrop) | (second != backdrop)))
    return int(np.count_nonzero(first != second)) / max(1, content_count)
