"""Lists the objects on the screen from the plugin's sprite table, so that game files declare no enemies."""

import numpy as np
from numpy.typing import NDArray

from pyagent.compilation import compile_cached
from pyagent.state.cells import Ints

# The table of docs/protocol.md, for a "sprites" setting of 2.
SPRITE_DETAIL = 2
_SLOT_COUNT = 32
_END_Y, _SCROLL, _REGISTER_1, _REGISTER_9, _PATTERNS = range(4 * _SLOT_COUNT, 4 * _SLOT_COUNT + 5)
SPRITE_TABLE_BYTES = _PATTERNS + 2048
OBJECT_LIST_SHAPE = (_SLOT_COUNT, 3)  # each object's left, top and a hash of its shape
_MAX_MATCH_DISTANCE = 40  # pixels
_SHAPE_CHANGE_DISTANCE = 8  # pixels


@compile_cached
def get_line_count(table: NDArray[np.uint8]) -> int:
    return 212 if table[_REGISTER_9] & 0x80 else 192


@compile_cached
def list_objects(table: NDArray[np.uint8], out: Ints) -> int:
    """Write the visible objects to `out`, and return their count.

    Sprites at one position are the colours of one object. A shape is identified by its pixels, since games
    reuse pattern numbers.
    """
    count, is_large = 0, table[_REGISTER_1] & 2
    for slot in range(_SLOT_COUNT):
        if table[4 * slot] == table[_END_Y]:
            break
        top = np.int64(table[4 * slot]) - np.int64(table[_SCROLL]) & 255
        left, name = np.int64(table[4 * slot + 1]), np.int64(table[4 * slot + 2])
        start, shape = _PATTERNS + 8 * (name & 0xFC if is_large else name), 0
        for offset in range(32 if is_large else 8):
            shape = shape * 31 + int(table[start + offset]) & 0xFFFFFFFFFF
        if top >= get_line_count(table) or not shape:
            continue
        row = 0
        while row < count and (out[row, 0] != left or out[row, 1] != top):
            row += 1
        if row == count:
            out[row, 0], out[row, 1], out[row, 2] = left, top, 0
            count += 1
        out[row, 2] += shape
    return count


@compile_cached
def estimate_velocity(x: int, y: int, shape: int, previous_objects: Ints) -> tuple[int, int, bool]:
    """Return the motion from the nearest previous object, and whether there is one. Games reorder slots."""
    min_distance, dx, dy = _MAX_MATCH_DISTANCE, 0, 0
    for other in previous_objects:
        distance = abs(x - other[0]) + abs(y - other[1]) + _SHAPE_CHANGE_DISTANCE * (shape != other[2])
        if distance < min_distance:
            min_distance, dx, dy = distance, x - other[0], y - other[1]
    return dx, dy, min_distance < _MAX_MATCH_DISTANCE
