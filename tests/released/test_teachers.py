"""The per-stage teachers of version 1 checkpoints give the outputs that they gave."""

import zlib
from types import SimpleNamespace

import numpy as np

from pyagent.state.distance_field import PATH_FEATURE_COUNT
from training.released.tiles import ReleasedTileCoder


def test_tiles_are_those_that_version_1_teachers_were_trained_on():
    generator, checksum, env_count = np.random.default_rng(0), 0, 16
    for variable_count in (2, 12):
        columns = ["stage", "room", "x", "y", "playing", *(f"v{index}" for index in range(variable_count))]
        coder = ReleasedTileCoder(SimpleNamespace(columns=columns, place=["v0", "v1"]), env_count)
        for step in range(8):
            values = generator.integers(0, 200, (env_count, len(columns))).astype(np.int32)
            sprite_tables = np.frombuffer(generator.bytes(env_count * 130), np.uint8).reshape(env_count, -1)
            paths = generator.integers(-2, 4, (env_count, PATH_FEATURE_COUNT))
            actions = generator.integers(0, 11, env_count)
            coder.update_tiles(np.arange(env_count), step == 0, values, sprite_tables, paths, actions)
            checksum = zlib.crc32(coder.tiles.tobytes(), checksum)
    assert checksum == 3094258923
