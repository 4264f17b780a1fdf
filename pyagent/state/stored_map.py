"""The map in a state policy's file. docs/formats.md specifies it."""

import zlib

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from pyagent.emulator.game import Game
from pyagent.errors import InputError, format_validation_error
from pyagent.policy import Policy
from pyagent.state.distance_field import PATH_FEATURE_COUNT, DistanceField
from pyagent.state.observer import StateMap

STATE_MAP_KEY = "openmsx-rl state map"
_MAX_CELLS = 2_000_000
_CELL = np.dtype([("key", "<i8"), ("distance", "<f4"), ("path", "<i8", PATH_FEATURE_COUNT)])


class _StoredMap(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    variables: tuple[str, ...]
    place: tuple[str, ...]
    cells: bytes  # deflated records of _CELL


def encode_state_map(state_map: StateMap) -> str:
    field = state_map.field
    cells = np.empty(len(field.keys), _CELL)
    cells["key"], cells["distance"], cells["path"] = field.keys, field.distances, field.path_features
    stored = _StoredMap(variables=state_map.variables, place=state_map.place, cells=zlib.compress(cells.data))
    return stored.model_dump_json()


def load_state_map(policy: Policy, game: Game) -> StateMap:
    """Raise unless the map is whole, and `game` has its variables."""
    try:
        stored = _StoredMap.model_validate_json(policy.properties.get(STATE_MAP_KEY, ""))
        decompressor = zlib.decompressobj()
        cells = np.frombuffer(decompressor.decompress(stored.cells, _MAX_CELLS * _CELL.itemsize), _CELL)
        if not (decompressor.eof and len(cells)):
            raise ValueError(f"expected 1 to {_MAX_CELLS:,} whole cells")
    except (ValueError, zlib.error) as error:
        detail = format_validation_error(error) if isinstance(error, ValidationError) else error
        raise InputError(f"the state policy's map is damaged: {detail}") from error
    if missing := {*stored.variables, *stored.place} - set(game.columns):
        raise InputError(f"the state policy needs the variable {min(missing)}, which the game file lacks")
    distances = cells["distance"].astype(np.float64)
    field = DistanceField(cells["key"].copy(), distances, np.zeros_like(distances), cells["path"].copy())
    return StateMap(stored.variables, stored.place, field)
