"""Turns the graph's cheapest paths into the distance field that the teacher sees."""

import numpy as np

from pyagent.state.cells import PROGRESS, ROOM, X, Y, compute_min_distance_by_position, hash_cells
from pyagent.state.distance_field import LOOKAHEAD_CELLS, DistanceField
from training.exploration.graph import Paths

_SCREEN_CELLS = 16


def build_distance_field(paths: Paths, hide_branch_variables: bool = True) -> DistanceField:
    cells, next_rows = paths.cells, paths.next_rows
    hidden = paths.masked_coordinates[:, Y + 1 :] & hide_branch_variables
    hidden_masks = hidden @ (1 << np.arange(hidden.shape[1]))
    has_hidden = hidden_masks != 0
    columns, target_rows = [], next_rows
    for _ in range(LOOKAHEAD_CELLS):
        change = cells[target_rows] - cells
        # Leaving a room on the right is a positive offset, although the next cell is on the left.
        offsets = (change[:, [X, Y]] + _SCREEN_CELLS // 2) % _SCREEN_CELLS - _SCREEN_CELLS // 2
        changed = np.delete(change, [X, Y, ROOM], axis=1) != 0
        columns += [*offsets.T, changed @ (1 << np.arange(changed.shape[1]) % 16)]
        # Looking past the cell where the branches diverge would reveal the hidden variable.
        target_rows = np.where(has_hidden & ~has_hidden[target_rows], target_rows, next_rows[target_rows])
    stays_in_room = (cells[next_rows] == cells)[:, [PROGRESS, ROOM]].all(axis=1)
    last_rows = paths.find_end_rows(stays_in_room)
    exit_cells = cells[next_rows[last_rows]]
    room_exits = np.where(
        exit_cells[:, ROOM] != cells[:, ROOM],
        hash_cells(exit_cells[:, [ROOM, Y]] // [1, 3]),
        next_rows[last_rows] == last_rows,
    )
    reachable = np.isfinite(paths.distances)
    distances = paths.distances[reachable]
    branch_offsets = distances - compute_min_distance_by_position(cells[reachable], distances)
    path_features = np.column_stack([*columns, room_exits, hidden_masks])
    return DistanceField(paths.keys[reachable], distances, branch_offsets, path_features[reachable])
