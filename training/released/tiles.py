"""The input of a version 1 teacher: hashed tiles of the variables, the path and the nearest sprites."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from pyagent.compilation import compile_cached
from pyagent.emulator.game import Game
from pyagent.state.cells import Ints
from pyagent.state.distance_field import HIDDEN_MASK_COLUMN, ROOM_EXIT_COLUMN
from pyagent.state.features import hash_numbers as _hash

# A row of tiles is the position's and the sprites', which index the linear table, then the shared table's.
_BASE_TILE_COUNT, _VARIABLE_COUNT, _SPRITE_COUNT = 10, 12, 12
POSITION_TILES, SPRITE_TILES = _BASE_TILE_COUNT + _VARIABLE_COUNT, 2 * _SPRITE_COUNT
_LINEAR_END = POSITION_TILES + SPRITE_TILES
_WIDTH = _LINEAR_END + POSITION_TILES + 3 * _SPRITE_COUNT
LINEAR_ROWS, SHARED_ROWS = 1 << 16, 1 << 13
_RANGE_X, _RANGE_Y, _MAX_SPEED = 96, 64, 24  # of sprites, in pixels


class ReleasedTileCoder:
    """`tiles` is int32, shaped (env, tile). The previous step of each env is kept to estimate motion."""

    def __init__(self, game: Game, env_count: int) -> None:
        self._kernel_arguments = (
            np.array([game.columns.index(name) for name in ("stage", "room", "x", "y")]),
            np.array([game.columns.index(name) for name in game.place], np.int64),
            np.arange(game.columns.index("playing") + 1, len(game.columns))[:_VARIABLE_COUNT],
            np.zeros((env_count, 33, 3), np.int64),
            np.zeros((env_count, 3), np.int64),
        )
        self.tiles = np.zeros((env_count, _WIDTH), np.int32)

    def update_tiles(
        self,
        env_indices: Ints,
        is_reset: bool,
        values: NDArray[np.int32],
        sprite_tables: NDArray[np.uint8],
        paths: Ints,
        actions: Ints,
    ) -> None:
        """Make `tiles` a new array with these envs' rows updated. Other arrays have a row per env."""
        self.tiles = self.tiles.copy()
        _encode_tiles(
            env_indices, is_reset, values, sprite_tables, paths, actions, *self._kernel_arguments, self.tiles
        )


@compile_cached
def _read_sprites(table: NDArray[np.uint8], out: Ints) -> None:
    """Write the count to `out[0, 0]`, and x, y and pattern to the following rows.

    Sprites at the same position are the colours of one object, and count once.
    """
    count = 0
    for slot in range(32):
        top, left, pattern = (
            np.int64(table[4 * slot]),
            np.int64(table[4 * slot + 1]),
            np.int64(table[4 * slot + 2]),
        )
        if top == table[128]:
            break
        top = top - np.int64(table[129]) & 255
        row = 1
        while row <= count and (out[row, 0] != left or out[row, 1] != top):
            row += 1
        if top < 212 and (row > count or pattern < out[row, 2]):
            out[row, 0], out[row, 1], out[row, 2] = left, top, pattern
            count = max(count, row)
    out[0, 0] = count


@partial(compile_cached, signature="int64(int64[:, ::1], int64, int64, int64)")
def _find_nearest_sprite(sprites: Ints, x: int, y: int, excluded_mask: int) -> int:
    """Return the row of the nearest sprite whose bit is not in `excluded_mask`, or 0."""
    nearest_row, min_distance = 0, 1 << 16
    for row in range(1, sprites[0, 0] + 1):
        distance = abs(sprites[row, 0] - x) + 2 * abs(sprites[row, 1] - y)
        if distance < min_distance and not excluded_mask >> row & 1:
            nearest_row, min_distance = row, distance
    return nearest_row


@compile_cached
def _estimate_direction(sprite: Ints, previous_sprites: Ints) -> tuple[int, int]:
    """Games reorder their sprite slots, so `sprite` is matched to the nearest one of the previous step."""
    min_distance, dx, dy = _MAX_SPEED, 0, 0
    for other in previous_sprites[1 : previous_sprites[0, 0] + 1]:
        distance = abs(sprite[0] - other[0]) + abs(sprite[1] - other[1]) + (sprite[2] != other[2])
        if distance < min_distance:
            min_distance, dx, dy = distance, sprite[0] - other[0], sprite[1] - other[1]
    return np.sign(dx), np.sign(dy)


@compile_cached
def _encode_tiles(
    env_indices: Ints,
    is_reset: bool,
    values: NDArray[np.int32],
    sprite_tables: NDArray[np.uint8],
    path_features: Ints,
    actions: Ints,
    position_columns: Ints,
    place_columns: Ints,
    extra_columns: Ints,
    sprites: Ints,  # (env, 33, 3): as `_read_sprites` wrote them at the previous step
    history: Ints,  # (env, 3): x, y and action of the previous step
    out: NDArray[np.int32],
) -> None:
    keys = np.zeros(_WIDTH, np.int64)
    position_keys, sprite_keys, shared_keys = keys[:POSITION_TILES], keys[POSITION_TILES:], keys[_LINEAR_END:]
    for env in env_indices:
        row, path, action, previous = values[env].copy(), path_features[env], actions[env], history[env]
        for bit, column in enumerate(place_columns):
            row[column] *= ~path[HIDDEN_MASK_COLUMN] >> bit & 1
        stage, room = row[position_columns[0]], row[position_columns[1]]
        x, y = row[position_columns[2]], row[position_columns[3]]
        previous_sprites = sprites[env].copy()
        _read_sprites(sprite_tables[env], sprites[env])
        if is_reset:
            previous_sprites, previous[0], previous[1], previous[2] = sprites[env], x, y, action
        speed_x, speed_y = min(max(x - previous[0], -8), 8) // 2, min(max(y - previous[1], -16), 16) // 4
        previous[0], previous[1], previous_action, previous[2] = x, y, previous[2], action
        # The room exit replaces progress, so the tiles stay the same throughout a boss fight.
        region = context = _hash(room, path[ROOM_EXIT_COLUMN], 0, 0, 0)
        for column in place_columns:
            context = _hash(context, row[column], 0, 0, 0)
        grid_cell = _hash(region, x // 16, y // 16, 0, 0)
        direction = np.sign(path[0] + path[3] + path[6])
        next_edge = _hash(path[0], path[1], path[2], 0, 0)

        keys.fill(0)
        position_keys[0] = _hash(1, context, x // 4, y // 16, 0)
        position_keys[1] = _hash(2, context, (x + 4) // 8, y // 16, 0)
        position_keys[2] = _hash(3, context, grid_cell, 0, 0)
        position_keys[3] = _hash(4, region, (x + 2) // 4, y // 16, 0)
        position_keys[4] = _hash(5, region, (x + 16) // 32, y // 32, 0)
        position_keys[5] = _hash(6, context, y // 64, 0, 0)
        position_keys[6] = shared_keys[0] = _hash(7, next_edge, path[3], path[4], path[5])
        position_keys[7] = _hash(8, next_edge, x % 16 // 4, 0, 0)
        position_keys[8] = _hash(9, direction, action, 0, 0)
        position_keys[9] = _hash(10, context, grid_cell, action, 0)
        shared_keys[1] = _hash(11, direction, 0, 0, 0)
        shared_keys[2] = _hash(12, next_edge, 0, 0, 0)
        shared_keys[3] = _hash(13, action, 0, 0, 0)
        shared_keys[4] = _hash(14, previous_action, 0, 0, 0)
        shared_keys[5] = _hash(15, speed_x, speed_y, 0, 0)
        shared_keys[6] = _hash(16, stage, grid_cell, 0, 0)
        shared_keys[7] = _hash(17, x % 16 // 4, 0, 0, 0)
        shared_keys[8] = _hash(18, stage, room, x // 8, y // 32)
        shared_keys[9] = _hash(19, x // 32, 0, 0, 0)
        for index, column in enumerate(extra_columns):
            if row[column]:
                position_keys[_BASE_TILE_COUNT + index] = _hash(20, index, row[column], action, direction)
                shared_keys[_BASE_TILE_COUNT + index] = _hash(21, index, row[column], 0, 0)

        used_mask = 0
        for rank in range(_SPRITE_COUNT):
            sprite_row = _find_nearest_sprite(sprites[env], x, y, used_mask)
            if sprite_row == 0:
                break
            used_mask |= 1 << sprite_row
            sprite = sprites[env, sprite_row]
            dx, dy, pattern = sprite[0] - x, sprite[1] - y, sprite[2]
            vx, vy = _estimate_direction(sprite, previous_sprites)
            offset = POSITION_TILES + 3 * rank
            if abs(dx) >= _RANGE_X or abs(dy) >= _RANGE_Y:
                shared_keys[offset] = _hash(27, dx // 32, dy // 32, vx, vy)
                continue
            sprite_keys[2 * rank] = _hash(22, _hash(direction, pattern, vx, 0, 0), dx // 8, dy // 16, 0)
            sprite_keys[2 * rank + 1] = _hash(23, grid_cell, (dx + 4) // 8, dy // 16, vx)
            shared_keys[offset] = _hash(24, dx // 4, dy // 16, 0, 0)
            shared_keys[offset + 1] = _hash(25, pattern, dx // 16, dy // 8, 0)
            shared_keys[offset + 2] = _hash(26, (dx + 8) // 16, dy // 16, vx, vy)

        for column, key in enumerate(keys):
            row_count = LINEAR_ROWS if column < _LINEAR_END else SHARED_ROWS
            out[env, column] = 1 + key % (row_count - 1) if key else 0
