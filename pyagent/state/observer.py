"""Follows envs over a map, and gives the observations of a state policy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.game import Game
from pyagent.envs.core import EnvCore
from pyagent.state.cells import CellEncoder, Ints, hash_cells
from pyagent.state.distance_field import PATH_FEATURE_COUNT, DistanceField
from pyagent.state.features import FeatureEncoder
from pyagent.state.sprites import SPRITE_TABLE_BYTES


class StateMap(NamedTuple):
    """All that a state policy needs besides its weights."""

    variables: tuple[str, ...]  # the game's own that it sees
    place: tuple[str, ...]  # the variables that extend a cell
    field: DistanceField  # of every stage and goal: see `DistanceField.merge_fields`


class StateObserver:
    """Arrays have a row for each env. One that is unsteady or off the graph keeps its previous path."""

    def __init__(self, game: Game, state_map: StateMap, env_count: int) -> None:
        self.encoder = FeatureEncoder(game, state_map.variables, state_map.place, env_count)
        self.cell_encoder = CellEncoder(game.model_copy(update={"place": state_map.place, "inventory": ()}))
        self.paths = np.zeros((env_count, PATH_FEATURE_COUNT), np.int64)
        self._distances = np.full(env_count, np.inf)
        self._field = state_map.field
        self._steady_column = game.columns.index("steady")

    def update_envs(
        self,
        env_indices: Ints,
        env_cores: Sequence[EnvCore],
        values: NDArray[np.int32],
        actions: Ints,
        goal_ids: Ints,
        *,
        is_reset: bool,
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Update `encoder.observations`. Return each env's row in the field, and whether that is valid."""
        self.cells = self.cell_encoder.encode(values)
        rows, on_graph = self._field.find(hash_cells(self.cells) + goal_ids)
        on_graph &= values[:, self._steady_column] != 0
        if is_reset:
            self.paths[env_indices], self._distances[env_indices] = 0, np.inf
        self.paths[on_graph] = self._field.path_features[rows[on_graph]]
        self._distances[on_graph] = self._field.distances[rows[on_graph]]
        # An env whose emulator was lost in a reset has no table.
        tables = b"".join(
            [bytes(each.response.sprites).ljust(SPRITE_TABLE_BYTES, b"\0") for each in env_cores]
        )
        self.sprite_tables = np.frombuffer(tables, np.uint8).reshape(len(env_cores), -1)
        frames = np.array([each.observation[-1] for each in env_cores])
        self.encoder.update_observations(
            env_indices,
            is_reset,
            values,
            self.sprite_tables,
            frames,
            self.paths,
            self._distances,
            on_graph,
            actions,
        )
        return rows, on_graph
