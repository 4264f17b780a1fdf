"""The transition graph: which cell leads to which, and the cheapest paths through a stage."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from pyagent.state.cells import STAGE, Cell, Floats, Ints, Y, compute_group_minima, hash_cells
from training.config.search import GraphConfig

EXIT = 0  # the key of the node that stands for the next stage, or for the end of the game
_DEFAULT_CONFIG = GraphConfig()


class EdgeStatistics(NamedTuple):
    safe_count: int  # traversals without damage
    min_steps: int


class Distances(NamedTuple):
    keys: Ints  # ascending
    to_exit: Floats  # infinite where no path is known
    detours: Floats  # the excess of the cheapest crossing through a cell over that of the cell's branch


class Paths(NamedTuple):
    """The cheapest path from each cell of a stage to one goal."""

    keys: Ints  # ascending
    cells: Ints  # (cell, coordinate)
    distances: Floats
    next_rows: Ints  # the row of the next cell; a cell's own row at the end of a path or with no path
    masked_coordinates: NDArray[
        np.bool_
    ]  # (cell, coordinate): true where the value does not affect the next edge

    def find_end_rows(self, continues: NDArray[np.bool_] | bool = True) -> Ints:
        """Return the row at which each path ends, or first reaches a cell where `continues` is false."""
        rows = np.where(continues, self.next_rows, np.arange(len(self.keys)))
        for _ in range(len(rows).bit_length()):
            rows = rows[rows]
        return rows


class _Edges(NamedTuple):
    origins: Ints  # rows of cells
    targets: Ints
    costs: Floats


class TransitionGraph:
    """Nodes are cells in which the player was steady. Edges are transitions that a rollout made."""

    def __init__(self, config: GraphConfig = _DEFAULT_CONFIG) -> None:
        self._config = config
        self.cells: dict[int, dict[int, Cell]] = {}  # by stage, then by key
        self.edges: dict[int, dict[tuple[int, int], EdgeStatistics]] = {}  # by stage, then (origin, target)

    def add_node(self, key: int, coordinates: Sequence[int]) -> bool:
        """Add a node unless its stage is full, and return whether the graph contains it."""
        cells = self.cells.setdefault(coordinates[STAGE], {})
        if key not in cells and len(cells) < self._config.max_cells_per_stage:
            cells[key] = Cell(coordinates)
        return key in cells

    def record_edge(self, stage: int, origin: int, target: int, steps: int, has_damage: bool) -> None:
        """Record one traversal of the edge between the keys `origin` and `target`."""
        edges = self.edges.setdefault(stage, {})
        safe_count, min_steps = edges.get((origin, target), (0, steps))
        if not has_damage:
            safe_count, min_steps = safe_count + 1, min(min_steps, steps) if safe_count else steps
        edges[origin, target] = EdgeStatistics(safe_count, min_steps)

    def compute_distances(self, entrance: Cell) -> Distances:
        """Return the distances in the stage that `entrance` begins.

        A branch is the cells with the same persistent values. Chance may select it, so it is no detour.
        """
        cells = self.cells.get(entrance.stage, {}) | {entrance.key: entrance}
        keys = np.array(sorted({EXIT, *cells}), np.int64)
        matrix = self._build_cost_matrix(entrance.stage, keys)
        exit_row, entrance_row = np.searchsorted(keys, [EXIT, entrance.key])
        to_exit = dijkstra(matrix.T, indices=exit_row)
        detours, is_cell = to_exit + dijkstra(matrix, indices=entrance_row), keys != EXIT
        coordinates = np.array([cells[key] for key in keys[is_cell].tolist()], np.int64)
        persistent = _find_persistent_values(coordinates, _list_edges(matrix, is_cell))
        branch_keys = hash_cells(np.where(persistent, coordinates, -2))
        detours[is_cell] -= np.nan_to_num(compute_group_minima(branch_keys, detours[is_cell]), posinf=0)
        return Distances(keys, to_exit, detours)

    def compute_paths(self, stage: int, is_goal: Callable[[Cell], bool] | None = None) -> Paths:
        """Return the paths to the nearest cell that satisfies `is_goal`, or by default to the exit."""
        cells = self.cells[stage]
        keys = np.array(sorted({EXIT, *cells}), np.int64)
        goal_keys = [key for key, cell in cells.items() if is_goal(cell)] if is_goal else [EXIT]
        matrix = self._build_cost_matrix(stage, keys)
        distances, successors, _ = dijkstra(
            matrix.T, indices=np.searchsorted(keys, goal_keys), return_predecessors=True, min_only=True
        )
        is_cell = keys != EXIT
        has_successor = (successors >= 0) & is_cell[np.maximum(successors, 0)]
        successors = np.where(has_successor, successors, np.arange(len(keys)))
        next_rows, distances = (is_cell.cumsum() - 1)[successors[is_cell]], distances[is_cell]
        coordinates = np.array([cells[key] for key in keys[is_cell].tolist()], np.int64)
        masked = np.zeros(coordinates.shape, bool)
        if self._config.mask_persistent_variables:
            edges = _list_edges(matrix, is_cell)
            persistent = _find_persistent_values(coordinates, edges)
            shared = _find_shared_successors(
                coordinates, persistent, distances, edges, self._config.max_shared_detour
            )
            next_rows, masked = np.where(shared < 0, next_rows, shared), persistent & (shared >= 0)[:, None]
        return Paths(keys[is_cell], coordinates, distances, next_rows, masked)

    def state_dict(self) -> dict[int, dict[str, Any]]:
        return {
            stage: {
                "keys": np.array(list(cells), np.int64),
                "cells": np.array(list(cells.values()), np.int32),
                "moves": np.array(
                    [(*keys, *edge) for keys, edge in self.edges.get(stage, {}).items()], np.int64
                ),
            }
            for stage, cells in self.cells.items()
        }

    def load_state_dict(self, state: dict[int, dict[str, Any]]) -> None:
        for stage, arrays in state.items():
            self.cells[stage] = dict(
                zip(arrays["keys"].tolist(), map(Cell, arrays["cells"].tolist()), strict=True)
            )
            for origin, target, safe_count, min_steps in arrays["moves"].tolist():
                self.edges.setdefault(stage, {})[origin, target] = EdgeStatistics(safe_count, min_steps)

    def _build_cost_matrix(self, stage: int, keys: Ints) -> csr_array:
        config, edges = self._config, self.edges.get(stage, {})
        origins, targets = np.searchsorted(keys, np.array(list(edges), np.int64).reshape(-1, 2)).T
        safe_counts, steps = np.array(list(edges.values())).reshape(-1, 2).T
        penalties = np.where(
            safe_counts, config.uncertainty_cost / np.maximum(safe_counts, 1), config.damage_cost
        )
        return csr_array(
            (steps + config.edge_cost + penalties, (origins.astype(np.int32), targets.astype(np.int32))),
            shape=(len(keys),) * 2,
        )


def _list_edges(costs: csr_array, is_cell: NDArray[np.bool_]) -> _Edges:
    inner = costs[is_cell][:, is_cell].tocoo()
    return _Edges(inner.row, inner.col, inner.data)


def _find_persistent_values(cells: Ints, edges: _Edges) -> NDArray[np.bool_]:
    """Mark each `place` coordinate that holds one of several values that no edge changes."""
    persistent = np.zeros(cells.shape, bool)
    for column in range(Y + 1, cells.shape[1]):
        values = cells[:, column]
        before, after = values[edges.origins], values[edges.targets]
        final_values = np.setdiff1d(before, before[before != after])
        persistent[:, column] = np.isin(values, final_values) & (len(final_values) > 1)
    return persistent


def _find_shared_successors(
    cells: Ints, persistent: NDArray[np.bool_], distances: Floats, edges: _Edges, max_detour: float
) -> Ints:
    """Return each cell's successor row that is valid for all persistent values, or -1 if it has none.

    A group is the cells that differ only in persistent values. It shares an edge to another group if that
    edge reduces the distance of every member. A teacher that always saw the values would drift towards its
    branch long before the fork, and a student would then infer them from its position instead of its memory.
    """
    _, groups, group_sizes = np.unique(
        hash_cells(np.where(persistent, -2, cells)), return_inverse=True, return_counts=True
    )
    descends = np.isfinite(distances[edges.origins]) & (distances[edges.targets] < distances[edges.origins])
    candidates = descends & (group_sizes[groups[edges.origins]] > 1)
    origins, targets, costs = edges.origins[candidates], edges.targets[candidates], edges.costs[candidates]
    _, pairs, pair_counts = np.unique(
        groups[origins] * len(cells) + groups[targets], return_inverse=True, return_counts=True
    )
    detours = (np.bincount(pairs, costs + distances[targets] - distances[origins]) / pair_counts)[pairs]
    shared = np.flatnonzero((pair_counts[pairs] == group_sizes[groups[origins]]) & (detours <= max_detour))
    shared = shared[np.lexsort((pairs[shared], detours[shared]))]
    rows, best = np.unique(origins[shared], return_index=True)
    successors = np.full(len(cells), -1)
    successors[rows] = targets[shared[best]]
    return successors
