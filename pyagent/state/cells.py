"""Cells: the discretised game states that index the archive and the transition graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.game import Game

type Ints = NDArray[np.int64]
type Floats = NDArray[np.float64]
CELL_SIZE = 16  # pixels; stored maps and policies depend on it
STAGE, PROGRESS, ROOM, X, Y = range(5)  # columns of an array of cells
# Stored archives contain the hashes.
_HASH_MULTIPLIERS = np.cumprod(np.full(80, 0x5851F42D4C957F2D, np.int64))


class Cell(tuple[int, ...]):
    """Stage, progress, room, x and y in units of CELL_SIZE, then the game file's `place` variables.

    It is a flat tuple because the number of `place` variables depends on the game.
    """

    __slots__ = ()

    @property
    def stage(self) -> int:
        return self[STAGE]

    @property
    def progress(self) -> int:
        return self[PROGRESS]

    @property
    def room(self) -> int:
        return self[ROOM]

    @property
    def x(self) -> int:
        return self[X]

    @property
    def y(self) -> int:
        return self[Y]

    @property
    def key(self) -> int:
        return int(hash_cells(np.array(self)))


def hash_cells(rows: NDArray[Any]) -> Ints:
    """Return a machine-independent 64-bit key for each row of integers."""
    keys: Ints = (rows + 1) @ _HASH_MULTIPLIERS[: rows.shape[-1]]
    return keys


def hash_positions(cells: Ints, inventory_coordinates: Sequence[int]) -> Ints:
    """Return keys that are equal for cells that differ only in progress and inventory."""
    positions = cells.copy()
    positions[..., [index for index in (PROGRESS, *inventory_coordinates) if index < cells.shape[-1]]] = 0
    return hash_cells(positions)


def compute_min_distance_by_position(cells: Ints, distances: Floats) -> Floats:
    """Return, for each cell, the least distance among cells that differ from it only in `place` variables."""
    return compute_group_minima(hash_cells(cells[:, : Y + 1]), distances)


def compute_group_minima(keys: Ints, values: Floats) -> Floats:
    """Return, for each row, the least value among the rows with its key."""
    _, groups = np.unique(keys, return_inverse=True)
    minima = np.full(len(groups), np.inf)
    np.minimum.at(minima, groups, values)
    return minima[groups]


class CellEncoder:
    """Converts a game's state columns to cell coordinates."""

    def __init__(self, game: Game) -> None:
        self.names = ("stage", "progress", "room", "x", "y", *game.place)
        self._columns = np.array([game.columns.index(name) for name in self.names])
        self.inventory_coordinates = [self.names.index(name) for name in game.inventory]
        self.units = np.array([1, 1, 1, CELL_SIZE, CELL_SIZE] + [1] * len(game.place))

    def encode(self, values: NDArray[np.int32]) -> Ints:
        """Convert `values`, shaped (step, game column), to cells shaped (step, coordinate)."""
        cells: Ints = values[:, self._columns] // self.units
        return cells
