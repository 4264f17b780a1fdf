import zlib

import numpy as np
import pytest

from pyagent.emulator.game import Game
from pyagent.state import features
from pyagent.state.distance_field import HIDDEN_MASK_COLUMN, PATH_FEATURE_COUNT
from pyagent.state.features import FeatureEncoder
from pyagent.state.sprites import OBJECT_LIST_SHAPE, SPRITE_TABLE_BYTES, list_objects

FIXED = {"stage": 0, "room": 1, "x": 100, "y": 100, "health": 32, "steady": 1, "playing": 1}
OBJECTS = slice(
    features.POSITION_TILES, features.POSITION_TILES + features.OBJECT_COUNT * features.TILES_PER_OBJECT
)


def build_table(*sprites):
    """Each sprite is its left, top, pattern number and the byte that fills its 16x16 pattern."""
    table = np.zeros(SPRITE_TABLE_BYTES, np.uint8)
    table[128:132] = 216, 0, 2, 0x80
    for slot, (left, top, name, fill) in enumerate(sprites):
        table[4 * slot : 4 * slot + 3] = top, left, name
        table[132 + 8 * name :][:32] = fill
    table[4 * len(sprites)] = 216
    return np.frombuffer(table.tobytes(), np.uint8)


def encode_steps(*steps, hidden_mask=0, scroll=(), frame=None):
    """Each step is changes to the variables, and a sprite table. Returns the last observation."""
    names = tuple(FIXED | steps[0][0])
    variables = names[len(FIXED) :]
    game = Game.model_construct(columns=names, scroll=scroll)
    encoder, zero = FeatureEncoder(game, variables, () if scroll else variables, 1), np.zeros(1, np.int64)
    paths = np.zeros((1, PATH_FEATURE_COUNT), np.int64)
    paths[0, HIDDEN_MASK_COLUMN] = hidden_mask
    frames = np.zeros((1, 84, 84), np.uint8) if frame is None else frame[None]
    for index, (changes, table) in enumerate(steps):
        values = np.array([list((FIXED | changes).values())], np.int32)
        arguments = values, table[None], frames, paths, np.zeros(1), np.ones(1, bool), zero
        encoder.update_observations(zero, index == 0, *arguments)
    return {name: array[0] for name, array in encoder.observations.items()}


def encode_objects(*steps, **options):
    return encode_steps(*steps, **options)["tiles"][OBJECTS].tolist()


def test_sprites_at_one_position_are_one_object_and_blank_or_hidden_ones_are_none():
    out = np.zeros(OBJECT_LIST_SHAPE, np.int64)
    table = build_table((10, 20, 0, 1), (10, 20, 4, 2), (30, 40, 8, 0), (50, 217, 12, 3), (60, 70, 16, 4))
    assert out[: list_objects(table, out), :2].tolist() == [[10, 20], [60, 70]]


def test_an_object_is_identified_by_its_pixels_and_not_by_its_pattern_number():
    def encode(name, fill):
        return encode_objects(({}, build_table((120, 80, name, fill))))

    assert encode(0, 7) == encode(40, 7) != encode(0, 9)


def test_each_speed_of_an_object_has_its_own_tiles():
    last = ({}, build_table((120, 80, 0, 1)))
    tiles = [encode_objects(({}, build_table((120 - speed, 80, 0, 1))), last) for speed in range(-4, 5)]
    assert len(np.unique(tiles, axis=0)) == 9


def test_objects_look_the_same_in_a_scrolled_world_and_scrolling_is_not_their_motion():
    def create_step(x, left):
        return {"x": x, "left": left, "top": 0}, build_table((x + 20 - left, 80, 0, 1))

    expected = encode_objects(create_step(100, 0), create_step(100, 0), scroll=("left", "top"))
    assert encode_objects(create_step(900, 792), create_step(900, 800), scroll=("left", "top")) == expected


def test_a_hidden_variable_changes_no_tile_and_the_others_do():
    def encode(first, second, hidden_mask):
        return encode_steps(({"a": first, "b": second}, build_table()), hidden_mask=hidden_mask)[
            "tiles"
        ].tolist()

    assert encode(0, 1, 0b00) != encode(0, 2, 0b00)
    assert encode(0, 1, 0b10) == encode(0, 2, 0b10) != encode(1, 1, 0b10)


@pytest.mark.parametrize("x", [60, 180])
def test_the_terrain_is_centred_on_the_player(x):
    frame = np.zeros((84, 84), np.uint8)
    frame[39:42, x * 84 // 256 :][:, :3] = 90  # 8 pixels at (x, 100)
    terrain = encode_steps(({"x": x}, build_table()), frame=frame)["terrain"].reshape(12, 12)
    assert np.argwhere(terrain == 90).tolist() == [[7, 6]]


def test_the_features_are_those_that_stored_policies_were_trained_on():
    steps = [({"x": 90 + 3 * step, "pose": step}, build_table((120 - step, 80, 4, 7))) for step in range(3)]
    observation = encode_steps(*steps, frame=np.arange(84 * 84).astype(np.uint8).reshape(84, 84))
    assert zlib.crc32(observation["tiles"].tobytes() + observation["terrain"].tobytes()) == 2097873935
