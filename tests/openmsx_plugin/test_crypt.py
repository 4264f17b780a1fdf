"""Crypt's mechanisms and game file, on the real cartridge and on a build with one-room stages."""

import hashlib
import shutil
from itertools import groupby, pairwise

import pytest

from cartridge.build import CARTRIDGES, main
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import pack_input

CRYPT = CARTRIDGES["crypt"]
GAME_FILE = CRYPT.rom.with_suffix(".tcl")
TEST_VARIABLES = """
variable boss_x 0xD2C1
variable boss_phase 0xD2C5
variable left_platform 0xD301
variable right_platform 0xD309
"""
HIDDEN, APPEARING, VULNERABLE = range(3)
SHOP_STATE = 11

# The two rows above the floor of each stage. The player starts with the key, next to the door.
CROSS_STAGE, SHOP_STAGE, GHOUL_STAGE, BOSS_STAGE = 1, 2, 3, 4
TEST_STAGES = [
    ("Dk.............#", "DS.............#"),
    ("Dk........###B.#", "DS..C..q..######"),
    ("Dk.ggg.........#", "DS..........V..#"),
    ("Dk.............#", "DS.......z.....#"),
    ("Dk.............# #.......L......#", "DS.............# #..............#"),
]


class ScriptedPlayer:
    """Plays named actions. `state` has the values after the last step, and `history` those of every step."""

    def __init__(self, emulator, savestate=b""):
        self.emulator = emulator
        self.keys = {action.name: bytes.fromhex(action.keys) for action in emulator.game.actions}
        self.history = []
        self._record(emulator.reset(0, wait=False, state=savestate))

    def _record(self, response):
        game = self.emulator.game
        for record in self.emulator.codec.decode_records(response):
            self.state = dict(zip(game.columns, record["values"].tolist(), strict=True))
            self.history.append(self.state)

    def play(self, action, step_count=1, frame_count=4):
        self._record(self.emulator.step(pack_input(self.keys[action], frame_count, 0) * step_count))

    def play_until(self, action, predicate):
        for _ in range(600):
            if predicate(self.state):
                return
            self.play(action)
        pytest.fail(f"the predicate is still false after 600 steps of {action}: {self.state}")

    def get_values(self, name):
        return [state[name] for state in self.history]

    def get_changes(self, name):
        return [value for value, _ in groupby(self.get_values(name))]


@pytest.fixture(scope="module")
def extended_game_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("crypt") / "extended.tcl"
    path.write_text(GAME_FILE.read_text() + TEST_VARIABLES)
    return str(path)


@pytest.fixture(scope="module")
def start_stage(tmp_path_factory, extended_game_file):
    """Builds Crypt with TEST_STAGES. Yields a function that returns a ScriptedPlayer at a stage's start."""
    directory = tmp_path_factory.mktemp("changed")
    source = shutil.copytree(CRYPT.source, directory / "crypt")
    for index, rows in enumerate(TEST_STAGES):
        rooms = range(len(rows[0].split()))
        floor, walls = (" ".join(row for _ in rooms) for row in ("#" * 16, "#" + "." * 14 + "#"))
        header = ["name: TEST", "theme: cave", "palette: 001 112 123 233 345 567", " ".join(map(str, rooms))]
        (source / "stages" / f"{index}.txt").write_text(
            "\n".join([*header, floor, *[walls] * 7, *rows, floor])
        )
    # Without fireballs, the boss tests do not depend on the random numbers.
    lich = source / "lich.c"
    lich.write_text(lich.read_text().replace("MIN_FIREBALL_DISTANCE 56", "MIN_FIREBALL_DISTANCE 254"))
    rom = directory / "output" / "crypt.rom"
    main(["crypt", "--source", str(source), "--output", str(rom), "--first-stage", str(CROSS_STAGE)])
    with Emulator.launch(Setup(rom=rom, game=extended_game_file)) as emulator:
        emulator.configure(stuck_steps=0)
        player, savestates = ScriptedPlayer(emulator), {}
        assert player.state["stage"] == CROSS_STAGE
        for index in range(CROSS_STAGE, len(TEST_STAGES)):
            player.play_until("NOOP", lambda state, index=index: state["stage"] == index and state["playing"])
            savestates[index] = emulator.clone()
            player.play("LEFT", 8)
        yield lambda index: ScriptedPlayer(emulator, savestates[index])


@pytest.fixture
def player_with_cross(start_stage):
    player = start_stage(CROSS_STAGE)
    player.play_until("RIGHT", lambda state: state["small_key"])
    player.play_until("LEFT", lambda state: state["cross"])
    player.play_until("RIGHT", lambda state: state["x"] >= 150)
    return player


@pytest.fixture
def player_at_boss(start_stage):
    player = start_stage(BOSS_STAGE)
    player.play_until("LEFT", lambda state: state["boss"] and state["playing"])
    return player


def approach_boss(player):
    """Waits for the next appearance, and stops in whip range, facing the boss, as he becomes vulnerable."""
    player.play_until("NOOP", lambda state: state["boss_phase"] == APPEARING)
    while True:
        offset = player.state["boss_x"] - player.state["x"]
        towards, away = ("RIGHT", "LEFT") if offset > 0 else ("LEFT", "RIGHT")
        if abs(offset) < 22:
            player.play(away)
        elif abs(offset) > 36 or player.state["facing"] != (offset < 0):
            player.play(towards)
        elif player.state["boss_phase"] == APPEARING or player.state["pose"]:
            player.play("NOOP")
        else:
            return


def attack_at_top_of_jump(player):
    for action, step_count in [("UP", 1), ("NOOP", 1), ("ATTACK", 1), ("NOOP", 8)]:
        player.play(action, step_count)


def test_the_game_file_lists_the_rom_and_has_the_actions_of_keep():
    def read_actions(path):
        return [line for line in path.read_text().splitlines() if line.startswith("action ")]

    assert f"rom {hashlib.sha1(CRYPT.rom.read_bytes()).hexdigest()}" in GAME_FILE.read_text()
    assert read_actions(GAME_FILE) == read_actions(GAME_FILE.with_name("keep.tcl")) != []


def test_the_platforms_have_different_periods_and_meet_every_640_frames(extended_game_file):
    with Emulator.launch(Setup(rom=CRYPT.rom, game=extended_game_file)) as emulator:
        player = ScriptedPlayer(emulator)
        player.play_until("RIGHT", lambda state: state["room"] == 1)
        player.history.clear()
        player.play("DOWN", 1400, frame_count=1)  # the bats pass over a crouching player
    left, right = player.get_values("left_platform"), player.get_values("right_platform")

    def get_period(positions):
        arrivals = [i for i, (x, next_x) in enumerate(pairwise(positions)) if x < next_x == max(positions)]
        (period,) = {later - earlier for earlier, later in pairwise(arrivals)}
        return period

    assert (get_period(left), get_period(right)) == (128, 160)
    # A jump lasts 40 frames and covers 40 pixels. The player can stand 19 pixels from a platform's centre.
    takeoffs = [frame for frame in range(640) if right[frame + 40] - left[frame] <= 40 + 2 * 19]
    assert 20 <= len(takeoffs) <= 64
    assert takeoffs[0] > 300


def test_the_chest_opens_only_with_the_small_key_and_consumes_it(start_stage):
    player = start_stage(CROSS_STAGE)
    player.play("RIGHT", 4)
    player.play("CROUCH_ATTACK", 5)
    player.play_until("RIGHT", lambda state: state["small_key"])
    player.play_until("LEFT", lambda state: state["x"] < 40)
    items = zip(player.get_values("small_key"), player.get_values("cross"), strict=True)
    assert [pair for pair, _ in groupby(items) if any(pair)] == [(1, 0), (0, 1)]


def test_the_whip_does_not_reach_the_block_behind_the_wall(start_stage):
    player = start_stage(CROSS_STAGE)
    player.play_until("RIGHT", lambda state: state["x"] == 153)
    player.play("ATTACK", 20)
    assert set(player.get_values("block_layout")) == {player.state["block_layout"]} != {0}


def test_the_cross_breaks_the_block_behind_the_wall_and_is_caught(player_with_cross):
    player_with_cross.play("ATTACK", 30)
    assert player_with_cross.get_changes("cross_phase") == [0, 1, 2, 0]
    assert (player_with_cross.state["block_layout"], player_with_cross.state["cross"]) == (0, 1)


def test_a_missed_catch_loses_the_cross(player_with_cross):
    player_with_cross.play("ATTACK", 15)
    player_with_cross.play("UP", 35)
    assert player_with_cross.get_changes("cross") == [0, 1, 0]


def test_the_shop_stops_play_until_a_player_without_gems_leaves(start_stage):
    player = start_stage(SHOP_STAGE)
    player.play_until("RIGHT", lambda state: state["state"] == SHOP_STATE)
    for action in ("RIGHT", "ATTACK", "LEFT_JUMP"):
        player.play(action, 50)
        assert (player.state["state"], player.state["playing"], player.state["chain"]) == (SHOP_STATE, 0, 0)
    player.play("DOWN", 4)
    player.play_until("RIGHT", lambda state: state["x"] > 228)
    assert player.get_changes("state") == [5, SHOP_STATE, 5]


def test_three_gems_buy_the_chain(start_stage):
    player = start_stage(SHOP_STAGE)
    for _ in range(4):
        player.play("RIGHT", 3)
        player.play("ATTACK", 5)
    player.play_until("RIGHT", lambda state: state["state"] == SHOP_STATE)
    player.play("NOOP", 4)
    player.play("ATTACK", 4)
    assert player.get_changes("gems") == [0, 1, 2, 3, 0]
    assert (player.state["chain"], player.state["playing"]) == (1, 1)


def test_health_is_not_refilled_between_stages(start_stage):
    player = start_stage(GHOUL_STAGE)
    player.play_until("NOOP", lambda state: state["health"] < 32)
    player.play_until("LEFT", lambda state: state["stage"] > GHOUL_STAGE and state["playing"])
    assert player.state["health"] == min(player.get_values("health")) < 32


@pytest.mark.parametrize("action", ["ATTACK", "RIGHT_JUMP_ATTACK", "LEFT_JUMP_ATTACK"])
def test_an_attack_below_the_top_of_a_jump_misses_the_boss(player_at_boss, action):
    approach_boss(player_at_boss)
    player_at_boss.play(action, 12)
    assert player_at_boss.state["boss_health"] == 128


def test_the_boss_vanishes_after_each_hit_and_returns_in_a_second_form(player_at_boss):
    player = player_at_boss
    player.history.clear()
    while player.state["boss_health"]:
        assert len(player.history) < 4000 and not player.state["deaths"]
        approach_boss(player)
        attack_at_top_of_jump(player)
    player.play_until("RIGHT", lambda state: state["boss_form"])
    player.play("NOOP", 2)
    assert player.get_changes("boss_health") == [*range(128, 0, -6), 0, 128]
    cutscene = [state for state in player.history if not state["boss_health"]]
    assert len(cutscene) >= 88
    assert len({state["x"] for state in cutscene[10:-1]}) == 1
    phases = [(phase, len(list(steps))) for phase, steps in groupby(player.get_values("boss_phase"))]
    assert min(step_count for phase, step_count in phases[1:] if phase == HIDDEN) >= 42
    progress = player.get_changes("progress")
    assert progress == sorted(progress) and len(progress) == 1 + 22
