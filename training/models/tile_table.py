"""Embedding tables of tiles on the CPU, with a sparse optimiser. torch's own are many times slower."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyagent.compilation import compile_cached
from pyagent.policy import Floats

_MAX_SQUARE_WINDOW = 100  # updates of a row


def embed_tiles(table: Tensor, tiles: NDArray[np.int32], *, rectify: bool) -> Tensor:
    """Return (batch, width) for `tiles` (batch, group, tile): the sum over groups of each one's sum of rows.

    With `rectify`, each group's sum passes through a ReLU first. Tile 0 is padding.
    """
    out = torch.zeros(len(tiles), table.shape[1])
    _sum_groups(table.numpy(), tiles, rectify, out.numpy())
    return out


class TileOptimizer:
    """RMSprop with one mean square for each row, which changes only the rows of a batch."""

    def __init__(self, table: Tensor, *, rectify: bool) -> None:
        self._table, self._rectify = table, rectify
        self._gradients = np.zeros(table.shape, np.float32)
        self._squares, self._counts = np.zeros((2, len(table)), np.float32)

    def step(
        self,
        tiles: NDArray[np.int32],
        gradient: Tensor,
        learning_rate: float,
        weight_decay: float,
        epsilon: float,
    ) -> None:
        """`gradient` is that of the result of `embed_tiles` for `tiles`."""
        table = self._table.numpy()
        is_used = _add_gradients(table, tiles, self._rectify, gradient.contiguous().numpy(), self._gradients)
        decay = 1 - learning_rate * weight_decay
        _update_rows(
            table, is_used, self._gradients, self._squares, self._counts, learning_rate, decay, epsilon
        )


def _compile_fast[Function: Callable[..., Any]](function: Function) -> Function:
    return compile_cached(function, fastmath=True)


# Views of the rows would cost more than the additions, in reference counting.
@_compile_fast
def _sum_groups(table: Floats, tiles: NDArray[np.int32], rectify: bool, out: Floats) -> None:
    sums, floor = np.zeros(table.shape[1], np.float32), np.float32(0 if rectify else -1e30)
    for item in range(tiles.shape[0]):
        for group in range(tiles.shape[1]):
            if _sum_group(table, tiles, item, group, sums):
                for column in range(len(sums)):
                    out[item, column] += max(sums[column], floor)


@_compile_fast
def _sum_group(table: Floats, tiles: NDArray[np.int32], item: int, group: int, sums: Floats) -> bool:
    """Return False, and write nothing, if the group's first tile is padding."""
    if not tiles[item, group, 0]:
        return False
    sums[:] = 0
    for position in range(tiles.shape[2]):
        row = np.uintp(tiles[item, group, position])
        if row:
            for column in range(len(sums)):
                sums[column] += table[row, column]
    return True


@_compile_fast
def _add_gradients(
    table: Floats, tiles: NDArray[np.int32], rectify: bool, gradient: Floats, out: Floats
) -> NDArray[np.bool_]:
    """Return which rows of `out` were added to."""
    is_used, terms = np.zeros(len(table), np.bool_), np.ones(table.shape[1], np.float32)
    for item in range(tiles.shape[0]):
        for group in range(tiles.shape[1]):
            if not tiles[item, group, 0]:
                continue
            if rectify:
                _sum_group(table, tiles, item, group, terms)
            for column in range(len(terms)):
                terms[column] = gradient[item, column] * np.float32(not rectify or terms[column] > 0)
            for position in range(tiles.shape[2]):
                row = np.uintp(tiles[item, group, position])
                if row:
                    is_used[row] = True
                    for column in range(len(terms)):
                        out[row, column] += terms[column]
    return is_used


@_compile_fast
def _update_rows(
    table: Floats,
    is_used: NDArray[np.bool_],
    gradients: Floats,
    squares: Floats,
    counts: Floats,
    learning_rate: float,
    decay: float,
    epsilon: float,
) -> None:
    """Also zeroes `gradients`."""
    width = table.shape[1]
    for row in np.flatnonzero(is_used):
        total = np.float32(0)
        for column in range(width):
            total += gradients[row, column] * gradients[row, column]
        counts[row] = min(counts[row] + 1, _MAX_SQUARE_WINDOW)
        squares[row] += (total / width - squares[row]) / counts[row]
        step_size = np.float32(learning_rate / (np.sqrt(squares[row]) + epsilon))
        for column in range(width):
            table[row, column] = np.float32(decay) * table[row, column] - step_size * gradients[row, column]
            gradients[row, column] = 0
