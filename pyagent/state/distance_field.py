"""For each cell of the transition graph, the distance to a goal and features of the path there."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pyagent.state.cells import Ints

# The columns of the path features. First, for each of the next LOOKAHEAD_CELLS cells of the path: its x and
# y offsets in cells, and a bit mask of the other coordinates that differ.
LOOKAHEAD_CELLS = 3
# Then where the path leaves the room, so that goals in the same direction share their features.
ROOM_EXIT_COLUMN = 3 * LOOKAHEAD_CELLS
# Last, a bit for each `place` variable that is hidden from the teacher.
HIDDEN_MASK_COLUMN = ROOM_EXIT_COLUMN + 1
PATH_FEATURE_COUNT = HIDDEN_MASK_COLUMN + 1


class DistanceField(NamedTuple):
    """Each array has a row for every cell from which the goal is reachable."""

    keys: Ints  # ascending
    distances: NDArray[np.float64]
    # The excess over the nearest cell that differs only in `place` variables.
    branch_offsets: NDArray[np.float64]
    path_features: Ints  # (cell, PATH_FEATURE_COUNT)

    @classmethod
    def merge_fields(cls, fields: Iterable[tuple[int, Self]]) -> Self:
        """Merge (goal id, field) pairs. In the result, a cell's key is its hash plus the goal id."""
        shifted = [field._replace(keys=field.keys + goal_id) for goal_id, field in fields]
        keys, *other_arrays = (np.concatenate(arrays) for arrays in zip(*shifted, strict=True))
        order = np.argsort(keys)
        return cls(keys[order], *(array[order] for array in other_arrays))

    def find(self, keys: Ints) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Return a valid row for each key, and whether that row has the key. The field must not be empty."""
        rows = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return rows, self.keys[rows] == keys
