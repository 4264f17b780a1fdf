"""The inputs of a state policy. Stored policies depend on every definition and on the hash.

`tiles` are rows of three embedding tables, where 0 is no tile: the position's, which are specific to a room;
then the objects' and the player's, which mean the same in every stage and game.
"""

import zlib
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from pyagent.compilation import compile_cached
from pyagent.emulator.game import Game
from pyagent.policy import Floats, Observations
from pyagent.state.cells import Ints
from pyagent.state.distance_field import (
    HIDDEN_MASK_COLUMN,
    LOOKAHEAD_CELLS,
    PATH_FEATURE_COUNT,
    ROOM_EXIT_COLUMN,
)
from pyagent.state.sprites import (
    OBJECT_LIST_SHAPE,
    SPRITE_TABLE_BYTES,
    estimate_velocity,
    get_line_count,
    list_objects,
)

POSITION_ROWS, OBJECT_ROWS, PLAYER_ROWS = 1 << 16, 1 << 13, 1 << 12
POSITION_TILES, OBJECT_COUNT, TILES_PER_OBJECT = 6, 12, 8
_FIXED_PLAYER_TILES = 12  # one more follows for each of the game's own variables
PLAYER_START = POSITION_TILES + OBJECT_COUNT * TILES_PER_OBJECT
MOTION_SIZE = 2 * LOOKAHEAD_CELLS + 4
# The terrain is the frame's brightness in squares of 8 pixels around the player, whose y may be at its feet.
_TERRAIN_SIDE, _TERRAIN_LEFT, _TERRAIN_TOP = 12, -48, -56
TERRAIN_SIZE = _TERRAIN_SIDE**2
_FIXED_COLUMNS = ("stage", "room", "x", "y", "steady", "health", "playing")


def list_own_variables(game: Game) -> tuple[str, ...]:
    """Return the columns that have no fixed meaning, such as a pose."""
    return game.columns[game.columns.index("playing") + 1 :]


def count_tiles(variable_count: int) -> int:
    return PLAYER_START + _FIXED_PLAYER_TILES + variable_count


class FeatureEncoder:
    """Keeps each env's previous step, to measure motion."""

    def __init__(self, game: Game, variables: Sequence[str], place: Sequence[str], env_count: int) -> None:
        def get_columns(names: Sequence[str]) -> Ints:
            return np.array([game.columns.index(name) for name in names], np.int64)

        self._columns = get_columns(_FIXED_COLUMNS)
        self._place_columns, self._variable_columns = get_columns(place), get_columns(variables)
        self._variable_names = np.array([zlib.crc32(name.encode()) for name in variables], np.int64)
        self._scroll_columns, self._scroll_box = get_columns(game.scroll), np.array(game.scroll_box)
        self._objects = np.zeros((env_count, *OBJECT_LIST_SHAPE), np.int64)
        self._history = np.zeros((env_count, 5), np.int64)
        self.observations: Observations = {
            "tiles": np.zeros((env_count, count_tiles(len(variables))), np.int32),
            "motion": np.zeros((env_count, MOTION_SIZE), np.float32),
            "terrain": np.zeros((env_count, TERRAIN_SIZE), np.uint8),
        }

    def update_observations(
        self,
        env_indices: Ints,
        is_reset: bool,
        values: NDArray[np.int32],
        sprite_tables: NDArray[np.uint8],
        frames: NDArray[np.uint8],
        paths: Ints,
        distances: NDArray[np.float64],
        on_graph: NDArray[np.bool_],
        actions: Ints,
    ) -> None:
        """Replace `observations` by new arrays with these envs' rows updated. Arrays have a row per env."""
        self.observations = {name: array.copy() for name, array in self.observations.items()}
        _encode_envs(
            env_indices,
            is_reset,
            np.array(values),
            sprite_tables,
            frames,
            paths,
            distances,
            on_graph,
            actions,
            self._columns,
            self._place_columns,
            self._variable_columns,
            self._variable_names,
            self._scroll_columns,
            self._scroll_box,
            self._objects,
            self._history,
            *self.observations.values(),
        )


def compile_features() -> None:
    """Compile the kernels now, which can take longer than a window's plugin waits for an action."""
    game = Game.model_construct(columns=_FIXED_COLUMNS)
    zero, table = np.zeros(1, np.int64), np.frombuffer(bytes(SPRITE_TABLE_BYTES), np.uint8)
    values, frames = np.zeros((1, len(_FIXED_COLUMNS)), np.int32), np.zeros((1, 1, 1), np.uint8)
    path = np.zeros((1, PATH_FEATURE_COUNT), np.int64)
    FeatureEncoder(game, (), (), 1).update_observations(
        zero, True, values, table[None], frames, path, np.zeros(1), np.zeros(1, bool), zero
    )


@partial(compile_cached, signature="int64(int64, int64, int64, int64, int64)")
def hash_numbers(a: int, b: int, c: int, d: int, e: int) -> int:
    mixed = 0
    for number in (a, b, c, d, e):
        mixed = (mixed + number + 1) * 0x2545F4914F6CDD1D
        mixed ^= mixed >> 29
    return mixed >> 8 & 0xFFFFFFFFFF


@partial(compile_cached, signature="int64(int64, int64)")
def _clip(value: int, limit: int) -> int:
    return min(max(value, -limit), limit)


@compile_cached
def _hash_position(stage: int, room: int, place: int, room_exit: int, x: int, y: int, keys: Ints) -> None:
    # The room exit stands for the progress, so the tiles stay the same throughout a boss fight.
    region = hash_numbers(stage, room, room_exit, 0, 0)
    keys[0] = hash_numbers(1, region, x // 4, y // 16, 0)
    keys[1] = hash_numbers(2, region, (x + 4) // 8, y // 16, place)
    keys[2] = hash_numbers(3, region, x // 16, y // 16, place)
    keys[3] = hash_numbers(4, stage, room, x // 8, (y + 8) // 16)
    keys[4] = hash_numbers(5, region, (x + 16) // 32, y // 32, 0)
    keys[5] = hash_numbers(6, region, y // 64, place, 0)


@compile_cached
def _hash_objects(objects: Ints, previous_objects: Ints, x: int, y: int, keys: Ints) -> None:
    """Describe the nearest objects by their offset from the player at (x, y), their velocity and shape."""
    used_mask = 0
    for rank in range(min(len(objects), OBJECT_COUNT)):
        row, min_distance = 0, 1 << 40
        for index in range(len(objects)):
            distance = abs(objects[index, 0] + 8 - x) + abs(objects[index, 1] + 24 - y)
            if distance < min_distance and not used_mask >> index & 1:
                row, min_distance = index, distance
        used_mask |= 1 << row
        left, top, shape = objects[row, 0], objects[row, 1], objects[row, 2]
        vx, vy, is_matched = estimate_velocity(left, top, shape, previous_objects)
        dx, dy, out = left - x, top - y, keys[TILES_PER_OBJECT * rank :]
        out[0] = hash_numbers(30, (dx + 16) // 32, (dy + 16) // 32, 0, 0)
        out[1] = hash_numbers(31, shape, 0, 0, 0)
        out[2] = hash_numbers(32, _clip(vx, 8), is_matched, 0, 0)
        out[3] = hash_numbers(33, _clip(vy, 8) // 2, 0, 0, 0)
        out[4] = hash_numbers(34, dx // 16, dy // 16, _clip(vx, 1), 0)
        out[5] = hash_numbers(35, (dx + 4) // 8, (dy + 8) // 32, 0, 0)
        if abs(dx) < 80 and abs(dy) < 80:
            out[6] = hash_numbers(36, (dx + 2) // 4, 0, 0, 0)
            out[7] = hash_numbers(37, dy // 4, 0, 0, 0)


@compile_cached
def _sample_terrain(
    frame: NDArray[np.uint8], line_count: int, x: int, y: int, out: NDArray[np.uint8]
) -> None:
    height, width = frame.shape
    for index in range(TERRAIN_SIZE):
        left = (x + _TERRAIN_LEFT + 8 * (index % _TERRAIN_SIDE)) * width // 256
        top = (y + _TERRAIN_TOP + 8 * (index // _TERRAIN_SIDE)) * height // line_count
        total = 0
        for row in range(max(top, 0), min(top + 3, height)):
            for column in range(max(left, 0), min(left + 3, width)):
                total += frame[row, column]
        out[index] = total // 9


@compile_cached
def _encode_envs(
    env_indices: Ints,
    is_reset: bool,
    values: NDArray[np.int32],  # modified
    sprite_tables: NDArray[np.uint8],
    frames: NDArray[np.uint8],
    paths: Ints,
    distances: NDArray[np.float64],
    on_graph: NDArray[np.bool_],
    actions: Ints,
    columns: Ints,
    place_columns: Ints,
    variable_columns: Ints,
    variable_names: Ints,
    scroll_columns: Ints,
    scroll_box: Ints,
    objects: Ints,  # of the previous step, in the room's coordinates
    history: Ints,  # (env, 5): the previous object count, x, y, action and count of unsteady steps
    tiles: NDArray[np.int32],
    motion: Floats,
    terrain: NDArray[np.uint8],
) -> None:
    keys = np.zeros(tiles.shape[1], np.int64)
    for env in env_indices:
        row, path, action = values[env], paths[env], actions[env]
        place = 0
        for bit, column in enumerate(place_columns):
            row[column] *= ~path[HIDDEN_MASK_COLUMN] >> bit & 1
            place = hash_numbers(place, row[column], 0, 0, 0)
        stage, room, x, y = row[columns[0]], row[columns[1]], int(row[columns[2]]), int(row[columns[3]])
        is_steady, health, is_playing = row[columns[4]], row[columns[5]], row[columns[6]]
        line_count, screen_left, screen_top = get_line_count(sprite_tables[env]), 0, 0
        if len(scroll_columns):
            screen_left = row[scroll_columns[0]] - scroll_box[0]
            screen_top = row[scroll_columns[1]] - scroll_box[1] + (212 - line_count) // 2

        previous, previous_objects = history[env], objects[env, : history[env, 0]].copy()
        current_objects = objects[env, : list_objects(sprite_tables[env], objects[env])]
        for each in current_objects:
            each[0] += screen_left
            each[1] += screen_top
        if is_reset:
            previous_objects, previous[1], previous[2], previous[3], previous[4] = current_objects, x, y, 0, 0
        vx, vy, previous_action = _clip(x - previous[1], 8), _clip(y - previous[2], 16), previous[3]
        unsteady_steps = 0 if is_steady else min(previous[4] + 1, 20)
        previous[0], previous[1], previous[2] = len(current_objects), x, y
        previous[3], previous[4] = action, unsteady_steps

        keys.fill(0)
        _hash_objects(current_objects, previous_objects, x, y, keys[POSITION_TILES:])
        _hash_position(stage, room, place, path[ROOM_EXIT_COLUMN], x, y, keys)
        next_edge, out = hash_numbers(path[0], path[1], path[2], 0, 0), keys[PLAYER_START:]
        out[0] = hash_numbers(7, next_edge, path[3], path[4], path[5])
        out[1] = hash_numbers(11, _clip(path[0] + path[3] + path[6], 1), 0, 0, 0)
        out[2] = hash_numbers(12, next_edge, 0, 0, 0)
        out[3] = hash_numbers(13, action, 0, 0, 0)
        out[4] = hash_numbers(14, previous_action, 0, 0, 0)
        out[5] = hash_numbers(15, vx, 0, 0, 0)
        out[6] = hash_numbers(16, vy // 2, 0, 0, 0)
        out[7] = hash_numbers(17, x % 16 // 2, 0, 0, 0)
        out[8] = hash_numbers(18, next_edge, x % 16 // 4, 0, 0)
        out[9] = hash_numbers(19, (x - screen_left) // 32, 0, 0, 0)
        out[10] = hash_numbers(20, unsteady_steps, 0, 0, 0)
        out[11] = hash_numbers(21, min(health, 16) // 4, is_playing, 0, 0)
        for index, column in enumerate(variable_columns):
            if row[column]:
                out[_FIXED_PLAYER_TILES + index] = hash_numbers(22, variable_names[index], row[column], 0, 0)
        for index, key in enumerate(keys):
            row_count = POSITION_ROWS if index < POSITION_TILES else OBJECT_ROWS
            row_count = PLAYER_ROWS if index >= PLAYER_START else row_count
            tiles[env, index] = 1 + key % (row_count - 1) if key else 0

        for cell in range(LOOKAHEAD_CELLS):
            motion[env, 2 * cell] = _clip(path[3 * cell], 3) - (x % 16 - 8) / 16
            motion[env, 2 * cell + 1] = _clip(path[3 * cell + 1], 3)
        motion[env, -4], motion[env, -3] = vx / 4, vy / 8
        motion[env, -2], motion[env, -1] = np.exp(-distances[env] / 100), on_graph[env]
        _sample_terrain(frames[env], line_count, x - screen_left, y - screen_top, terrain[env])
