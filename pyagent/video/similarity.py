"""Similarity measures for background frames.

A playfield is the frame without its HUD bands. Its blurred version holds the mean of every 3x3 box, and its
thumbnail is every third of those means: about one cell for each 8x8 tile of the screen.
"""

import numpy as np
from numpy.typing import NDArray

from pyagent.video.kernels.runtime import Bytes, compile_function

type Offset = tuple[int, int]  # right and down, in pixels of the playfield

# Of 84 rows. The bands left out are about 32 lines at the top and 24 at the bottom.
PLAYFIELD_ROWS = slice(14, 74)
PLAYFIELD_SHAPE = (60, 84)
CELL = 3
THUMBNAIL_SHAPE = (20, 28)
# Cells within this many grey levels of each other are the same.
_NOISE_THRESHOLD = 5
# The fastest scroll that is followed, in playfield pixels a step: about 32 screen pixels.
_MAX_SPEED = 11
_CONTROL_SHIFTS = (-2 * CELL, 2 * CELL)


@compile_function
def blur_playfield(playfield: Bytes) -> Bytes:
    rows, columns = playfield.shape
    out = np.empty((rows - 2, columns - 2), dtype=np.uint8)
    sums = np.empty(columns, dtype=np.uint16)
    for y in range(rows - 2):
        for x in range(columns):
            sums[x] = playfield[y, x] + playfield[y + 1, x] + playfield[y + 2, x]
        for x in range(columns - 2):
            out[y, x] = np.uint16(sums[x] + sums[x + 1] + sums[x + 2]) // np.uint16(9)
    return out


def make_thumbnail(blurred: Bytes) -> Bytes:
    return blurred[::CELL, ::CELL].copy()


def find_changed_cells(a: Bytes, b: Bytes) -> NDArray[np.bool_]:
    """Return a mask of the cells that differ between thumbnails. Either argument may be a stack."""
    return np.maximum(a, b) - np.minimum(a, b) > _NOISE_THRESHOLD


@compile_function
def _compute_distance(reference: Bytes, blurred: Bytes, right: int, down: int) -> float:
    """Return the mean difference from a thumbnail in the overlap, for a view moved by (right, down)."""
    total = count = 0
    for row in range(reference.shape[0]):
        y = CELL * row - down
        if 0 <= y < blurred.shape[0]:
            for column in range(reference.shape[1]):
                x = CELL * column - right
                if 0 <= x < blurred.shape[1]:
                    total += int(abs(np.int64(reference[row, column]) - np.int64(blurred[y, x])))
                    count += 1
    return total / count if 6 * count >= reference.size else np.inf


@compile_function
def _find_best_offset(reference: Bytes, blurred: Bytes, right: int, down: int) -> tuple[int, int, float]:
    """Search along both axes from an offset, then again from the best, which finds diagonal moves."""
    best = _compute_distance(reference, blurred, right, down)
    for _ in range(2):
        start_right, start_down = right, down
        for step in range(-_MAX_SPEED, _MAX_SPEED + 1):
            for x, y in ((start_right + step, start_down), (start_right, start_down + step)):
                distance = _compute_distance(reference, blurred, x, y)
                if distance < best:
                    right, down, best = x, y, distance
        if right == start_right and down == start_down:
            break
    return right, down, best


def track_scroll(reference: Bytes, blurred: Bytes, offset: Offset) -> Offset | None:
    """Return the view's offset from a thumbnail, searching near `offset`, or None if no scroll matches."""
    right, down, distance = _find_best_offset(reference, blurred, *offset)
    if offset == (0, 0) and 2 * distance >= _compute_distance(reference, blurred, 0, 0):
        return None
    # Rooms that share a floor match at any offset along it. A scroll matches at one offset only.
    axes = [(x, y) for x, y in ((1, 0), (0, 1)) if x * right or y * down or right == down == 0]
    control_distances = [
        _compute_distance(reference, blurred, right + x * m, down + y * m)
        for x, y in axes
        for m in _CONTROL_SHIFTS
    ]
    control_distances = [control for control in control_distances if control < np.inf]
    return (right, down) if 3 * distance * len(control_distances) < sum(control_distances) else None


@compile_function
def is_recoloured(before: Bytes, after: Bytes) -> bool:
    """Whether, where two playfields differ, the same neighbours are equal in both: a change of palette."""
    flat = edges = mismatches = 0
    for y in range(before.shape[0] - 1):
        for x in range(before.shape[1] - 1):
            for v, u in ((y, x + 1), (y + 1, x)):
                if before[y, x] != after[y, x] or before[v, u] != after[v, u]:
                    was_flat = before[y, x] == before[v, u]
                    flat += was_flat
                    edges += not was_flat
                    mismatches += was_flat != (after[y, x] == after[v, u])
    return 8 * mismatches < min(flat, edges)
