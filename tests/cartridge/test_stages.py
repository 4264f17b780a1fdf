import pytest

from cartridge.build import CARTRIDGES
from cartridge.grids import BuildError
from cartridge.stages import COLUMN_COUNT, CRYPT_RULES, KEEP_RULES, ROW_COUNT, read_stage, read_stages

STAGE_DIRECTORY = CARTRIDGES["keep"].source / "stages"
STAGES = read_stages(STAGE_DIRECTORY, KEEP_RULES)


def find_stages(characters):
    return [number for number, stage in enumerate(STAGES) if stage.find_rooms(characters)]


def find_pit_columns(room):
    return [x for x in range(COLUMN_COUNT) if room.below is None and not room.is_solid(x, ROW_COUNT - 1)]


def test_the_stages_have_the_documented_room_counts():
    assert [len(stage.rooms) for stage in STAGES] == [3, 8, 6, 6, 8, 9, 12]


def test_every_stage_has_its_own_palette():
    assert len({tuple(stage.palette) for stage in STAGES}) == len(STAGES)


@pytest.mark.parametrize("stage", STAGES[1:], ids=lambda stage: stage.name)
def test_no_opening_joins_the_room_of_the_key_to_that_of_the_door_or_the_start(stage):
    (key,), (start,), (door, _) = (stage.find_rooms(characters) for characters in ("Kk", "S", "D"))
    adjacent_rooms = {key.number}
    for x, neighbour in [(0, key.left), (COLUMN_COUNT - 1, key.right)]:
        if not all(key.is_solid(x, y) for y in range(ROW_COUNT)):
            adjacent_rooms.add(neighbour)
    for y, neighbour in [(0, key.above), (ROW_COUNT - 1, key.below)]:
        if set(key.grid.rows[y]) != {"#"}:
            adjacent_rooms.add(neighbour)
    assert len(adjacent_rooms) > 1
    assert adjacent_rooms.isdisjoint({start.number, door.number})


def test_keys_are_in_blocks_except_the_last_which_lies_behind_low_ones():
    assert find_stages("K") == [1, 2, 3, 4, 5]
    (room,) = STAGES[6].find_rooms("k")
    blocks = room.find_cells("B")
    assert len(blocks) == 4
    assert all(room.is_solid(x, y + 1) and room.is_solid(x, y - 2) for x, y in blocks)


def test_bosses_end_stages_3_and_6_and_meat_is_rare():
    assert find_stages("XY") == [3, 6]
    assert sum(len(stage.find_rooms("M")) for stage in STAGES) == 3


def test_pits_and_platforms_begin_in_stage_2():
    pits = [number for number, stage in enumerate(STAGES) if any(map(find_pit_columns, stage.rooms))]
    assert pits == [2, 3, 4, 5, 6]
    assert find_stages("=~")[0] == 2


def test_stage_2_has_its_key_beyond_a_gap_with_a_platform_and_bats():
    (room,) = STAGES[2].find_rooms("K")
    ((x, _, track),) = room.find_tracks()
    assert find_pit_columns(room) == list(range(x, x + 5))
    assert room.find_cells("K")[0][0] > x + len(track)
    assert room.find_cells("b")


def test_stage_4_has_a_low_rock_over_its_slow_platform():
    room = STAGES[4].find_rooms("~")[0]
    assert room.find_cells("^")
    assert all(room.get_cell(x, y + 2) == "~" for x, y in room.find_cells("^"))


def test_the_fork_is_symmetrical_and_lies_just_below_the_only_sign():
    assert find_stages("?") == [5]
    (sign,) = STAGES[5].find_rooms("?")
    fork = STAGES[5].rooms[sign.below]
    assert fork.find_cells("F")
    assert all(row == row[::-1] for row in fork.grid.rows)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("...|.S......|...", "...|.S......|..", r"1\.txt:28: 0: expected 16 columns, found 15"),
        ("...|.S......|...", "...|.S..Q...|...", r"1\.txt:28: room 0: unknown character 'Q'"),
        ("...|.S......|...", "...|........|...", r"expected 1 start \(S\), found 0"),
        ("...|.S......|...", "#..|.S......|...", "room 3: column 15 opens into a wall of room 0"),
        ("...|.S......|...", ".iiiiSiiii..|...", "at most 8 candles and blocks fit, found 10"),
        ("...|....i...|...", "...|....z...|...", "the z in column 8 has no floor"),
        ("##########/#####", "################", "do not continue in the room above"),
        ("#.......i....... ", "", "expected 4 grids side by side, found 3"),
        ("K", "B", r"expected 1 key \(K or k\), found 0"),
        ("4   ", "9   ", "expected rooms numbered 0 to 7"),
        ("palette: 112", "palette: 912", "six colours"),
    ],
)
def test_a_malformed_map_is_an_error_that_names_the_location_and_cause(tmp_path, old, new, message):
    path = tmp_path / "1.txt"
    path.write_text((STAGE_DIRECTORY / "1.txt").read_text().replace(old, new, 1))
    with pytest.raises(BuildError, match=message):
        read_stage(tmp_path, 1, KEEP_RULES)


CRYPT_STAGES = read_stages(CARTRIDGES["crypt"].source / "stages", CRYPT_RULES)


def test_crypt_has_bats_over_a_gap_with_two_tracks_of_different_lengths():
    room = CRYPT_STAGES[0].find_rooms("-")[0]
    assert [len(track) for _, _, track in room.find_tracks()] == [5, 6]
    assert len(find_pit_columns(room)) == 13
    assert room.find_cells("b")


def test_crypts_visible_key_is_on_a_storey_with_a_pit_and_no_stairs_or_door():
    stage = CRYPT_STAGES[1]
    (key_room,) = stage.find_rooms("k")
    floor_rooms = [room for room in stage.rooms if room.below is None]
    assert key_room in floor_rooms
    assert all(y > 5 for _, y in key_room.find_cells("k"))
    assert all(y < 5 for room in floor_rooms for _, y in room.find_cells("/\\D"))
    assert any(map(find_pit_columns, floor_rooms))
    assert stage.find_rooms("K")[0] not in floor_rooms


def test_crypts_small_key_chest_and_block_are_in_one_stage():
    assert [len(CRYPT_STAGES[2].find_rooms(character)) for character in "qCkB"] == [1, 1, 1, 1]


def test_crypt_has_no_meat_and_a_shop_in_its_gauntlet():
    assert not any(stage.find_rooms("M") for stage in CRYPT_STAGES)
    assert len(CRYPT_STAGES[3].find_rooms("V")) == 1
    assert len({room.number for room in CRYPT_STAGES[3].find_rooms("zsob")}) == 7


def test_crypts_map_characters_are_rejected_in_keep(tmp_path):
    (tmp_path / "1.txt").write_text((STAGE_DIRECTORY / "1.txt").read_text().replace(".S.", ".Sq"))
    with pytest.raises(BuildError, match="unknown character 'q'"):
        read_stage(tmp_path, 1, KEEP_RULES)


def test_a_map_with_a_byte_order_mark_and_crlf_gives_the_same_stage(tmp_path):
    text = (STAGE_DIRECTORY / "1.txt").read_text()
    (tmp_path / "1.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    stage = read_stage(tmp_path, 1, KEEP_RULES)
    assert stage.name == STAGES[1].name
    assert [room.grid.rows for room in stage.rooms] == [room.grid.rows for room in STAGES[1].rooms]
