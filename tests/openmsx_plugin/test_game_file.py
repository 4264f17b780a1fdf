import hashlib
import re

import pytest

import openmsx_plugin
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import TERMINATED
from pyagent.errors import PluginError

HEADER = "format 1\nvariable state 0xC000\nstart {state == 5}\naction NOOP {}\n"
KEEP = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text()
KEEP_SHA1 = hashlib.sha1(openmsx_plugin.KEEP_ROM.read_bytes()).hexdigest()


def load_game(game=None, **setup):
    with Emulator.launch(Setup(game=game and str(game), **setup)) as emulator:
        return emulator.game


@pytest.fixture
def write(tmp_path):
    def write(text, name="game.tcl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write


@pytest.fixture
def play(scripted_ram, write):
    """Takes declarations and a dict of frame -> changes. The episode's entry 0 is frame 4."""

    def play(text, changes, frames=40):
        with scripted_ram.launch(write(HEADER + text)) as emulator:
            return scripted_ram.play(emulator, [changes.get(frame, {}) for frame in range(frames)])

    return play


def test_keeps_game_file_has_the_hash_of_the_bundled_rom():
    assert load_game("keep").roms == (KEEP_SHA1,)
    assert load_game().name == "keep"


def test_numbers_are_read_in_each_encoding(play):
    expected = {
        "0xC100": 0x12,
        "49408": 0x12,
        "0xC100 -bytes 2": 0x3412,
        "0xC100 -bytes 2 -order big": 0x1234,
        "0xC100 -bytes 4": 0x78563412,
        "0xC100 -bcd": 12,
        "0xC100 -bytes 3 -bcd": 563412,
        "0xC100 -bytes 3 -bcd -order big": 123456,
        "0xC104": 254,
        "0xC104 -signed": -2,
        "0xC100 -signed": 0x12,
        "0xC103 -bytes 2 -signed": 0xFE78 - 0x10000,
        "0xC102 -mask 0x04": 1,
        "0xC102 -mask 0x08": 0,
        "0xC102 -mask 0xF0": 5,
        "0xC100 -bytes 2 -mask 0x0FF0": 0x41,
        "0xC100 -bytes 2 -order big -mask 0x0FF0": 0x23,
        "0xC100 -bytes 2 -bcd -mask 0x0FFF": 412,
        "0xDF00": 9,
    }
    text = "".join(f"variable v{i} {words}\n" for i, words in enumerate(expected))
    episode = play(text, {0: dict(enumerate([0x12, 0x34, 0x56, 0x78, 0xFE], 0xC100)) | {0xDF00: 9}})
    assert {words: episode[f"v{i}"][-1] for i, words in enumerate(expected)} == expected


def test_a_count_is_of_the_records_that_pass_its_test(play):
    text = "table things 0xC100 3 4 {on 0 kind 2}\ncount bats things {on && kind == 7}\ncount all things {on}"
    records = [1, 0, 7, 0, 0, 0, 7, 0, 9, 7, 2, 7, 1, 0, 7, 0]  # the fourth lies outside the table
    episode = play(text, {0: dict(enumerate(records, 0xC100)), 10: {0xC104: 1}})
    assert (episode["bats"][0], episode["all"][0], episode.get_changes("bats")) == (1, 2, [(10, 2)])


def test_expressions_follow_c_and_a_leading_zero_is_not_octal(play):
    expected = {"1 + state * 2": 11, "state / 2": 2, "state % 3": 2, "state >> 1": 2, "010 - state": 5}
    expected |= {"state & 4 | 0x10": 20, "!state ? 7 : -state": -5, "(state^1)>=4&&state!=6": 1}
    text = "".join(f"derive d{i} {{{formula}}}\n" for i, formula in enumerate(expected))
    episode = play(text + "progress {d0 + 1}", {0: {0xC000: 5}})
    assert {formula: episode[f"d{i}"][-1] for i, formula in enumerate(expected)} == expected
    assert episode["progress"][-1] == 12


def test_a_value_is_accepted_only_when_and_as_long_as_declared(play):
    text = "variable raw 0xC100\nvariable gated 0xC100 -when {state == 5}\nvariable slow 0xC100 -confirm 3"
    episode = play(text, {10: {0xC100: 1}, 13: {0xC100: 0}, 20: {0xC100: 2}, 30: {0xC000: 5}})
    assert episode.get_changes("raw") == [(10, 1), (13, 0), (20, 2)]
    assert episode.get_changes("gated") == [(30, 2)]
    assert episode.get_changes("slow") == [(23, 2)]


def test_outside_a_game_values_hold_still_and_no_goal_is_reached(play):
    text = "variable won 0xC100\nin_game {state == 4 || state == 5}\n"
    text += "goal {won}\nplaying {state == 5}\nsteady {!won}"
    episode = play(text, {10: {0xC100: 1}, 15: {0xC100: 0, 0xC000: 4}, 20: {0xC000: 5}, 30: {0xC100: 1}})
    assert episode.get_changes("won") == [(30, 1)]
    assert episode.get_changes("playing") == [(22, 1)]
    assert episode.get_changes("steady") == [(22, 1), (30, 0)]
    assert (episode.reason, episode.frames[-1]) == ("goal", 30)


def test_an_end_terminates_with_its_own_reason_once_confirmed(play):
    episode = play(
        "end timed_out {state == 7} -confirm 2", {10: {0xC000: 7}, 12: {0xC000: 5}, 20: {0xC000: 7}}
    )
    assert (episode.status, episode.reason, episode.frames[-1]) == (TERMINATED, "timed_out", 22)


def test_with_no_dying_condition_a_death_is_a_fall_in_lives(play):
    episode = play(
        "variable lives 0xC100\nreward death -7", {0: {0xC100: 3}, 10: {0xC100: 2}, 20: {0xC100: 4}}
    )
    assert (episode.get_reward_frames("death"), episode.rewards["death"].sum()) == ([10], -7)


@pytest.mark.parametrize(
    ("speed", "arrival"), [("", 12), ("speed 100", 10), ("speed 4 -confirm 20", 30)], ids=str
)
def test_a_move_beyond_the_speed_has_to_last(play, speed, arrival):
    episode = play(f"variable x 0xC100\nvariable y 0xC101\n{speed}", {10: {0xC100: 100}})
    assert episode.get_changes("x") == [(arrival, 100)]


def test_a_room_is_not_paired_with_a_stage_that_awaits_confirmation(play):
    episode = play("variable stage 0xC100 -confirm 9\nvariable room 0xC101", {10: {0xC100: 1, 0xC101: 6}})
    assert episode.get_rooms() == {(0, 0), (1, 6)}


def test_the_description_has_what_was_declared(write):
    text = """title "Île au trésor"; rom ABCDEF0123456789abcdef0123456789ABCDEF01
        machine c-bios_msx1 ;# a comment
        mapper Normal
        stages 1 9
        action fire_left {space left}
        buttons {SPACE}
        reward score 0.25
        place {state doors}
        resources \\
            {state}
        shows 2 8 16 32 4 0xDEADBEEF
        shows goal 0 0 256 212 1
        picture -sprites plain -rooms
    """
    with Emulator.launch(Setup(game=str(write(HEADER + text)))) as emulator:
        game = emulator.game
        assert (emulator.machine, emulator.msx1) == ("C-BIOS_MSX1", True)
    assert (game.title, game.roms, game.stages) == (
        "Île au trésor",
        (2 * "abcdef0123456789" + "abcdef01",),
        (1, 9),
    )
    assert (game.actions[1].name, game.actions[1].keys) == ("FIRE_LEFT", "0000000000000000110000")
    assert len({action.keys for action in game.all_actions}) == len(game.all_actions) == 18
    assert (game.weights["score"], game.place, game.resources) == (0.25, ("state", "doors"), ("state",))
    assert game.shows == {"2": (8, 16, 32, 4, 0xDEADBEEF), "goal": (0, 0, 256, 212, 1)}
    assert (game.sprites, game.rooms, game.capture) == ("plain", "picture", "memory")


def test_a_weight_is_decimal_however_it_is_written(write):
    weights = load_game(write(HEADER + "reward key 010\nreward door -.5\nreward score 9e-1")).weights
    assert (weights["key"], weights["door"], weights["score"]) == (10, -0.5, 0.9)


def test_start_taps_the_keys_that_it_names(write):
    with (
        Emulator.launch(
            Setup(game=str(write(KEEP + "start {real_game && state == 5} -tap {ESC}")))
        ) as emulator,
        pytest.raises(
            PluginError, match=r"did not start .* \{real_game && state == 5\} never held.* state=\d"
        ),
    ):
        emulator.start()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("varaible x 1", r'"varaible" is not allowed in a game file; expected one of: action, '),
        ("variable x", r"expected: variable name address \?options\?"),
        ("variable x C425", r'expected a number from 0 to 65535 \(hexadecimal starts with 0x\), got "C425"'),
        ("variable x $C425", "hexadecimal starts with 0x"),
        ("variable x 0xFFFF -bytes 2", "expected a number from 0 to 65534"),
        ("variable x 1 -big", 'expected one of: -bytes, .*got "-big"'),
        ("variable x 1 -bytes", "expected a value after -bytes"),
        ("variable x 1 -bcd -signed", "expected -signed without -bcd"),
        ("variable x 1 # across", 'expected ";#" before a comment'),
        ("variable x 1", "expected both of the variables x and y"),
        ("variable state 1", 'the name "state" is reserved or already declared'),
        ("variable {a b} 1", "expected a name of letters"),
        ("table t 1 2 4 {on 4}", "expected a number from 0 to 3"),
        ("table t 1 2 4 {on}", "expected fields as names and offsets"),
        ("derive room {deaths}", 'unexpected "deaths" in .* one of: state'),
        ("reward stat_rise 1", "NAME_rise or NAME_fall"),
        ("start {1} -script {repeat 5}", 'unexpected "repeat 5" in the script; expected one of: wait FRAMES'),
        ("symbols ../game.sym", "expected the name of a .sym, .noi or .map file in the game file's"),
        ("playing {stat == 5}", 'unexpected "stat" in .* one of: state'),
        ("playing {state ==}", "is not a complete expression"),
        ("playing {state) || (1}", "is not a complete expression"),
        ("progress {8 / state}", "expected a constant above 0 after /"),
        ("progress {8 >> 1 - state}", "expected a constant above 0 after /"),
        ("playing {state == 5", "expected a closing brace"),
        ("end stuck {state}", "is reserved"),
        ("action FIRE {TRIGGER}", 'unknown key "TRIGGER"; expected one of: '),
        ("reward keys 1", "expected one of: step, death"),
        ("reward key NaN", "expected a number such as -0.5"),
        ('phrase "go on then" exit', 'without the word "then"'),
        ('phrase "go to #" room 3', "either one # in the phrase or a value"),
        ('phrase "heal" state 1', "expected one of: exit, room, progress"),
        ("rom 1234", "expected a SHA-1"),
        ("format 2", "expected format 1"),
    ],
    ids=lambda text: text[:30],
)
def test_an_error_names_the_file_the_line_and_what_was_expected(write, line, expected):
    path = write(f"{HEADER}\n# A comment.\n{line}\n")
    with pytest.raises(PluginError, match=f"^{re.escape(str(path))}:7: .*{expected}"):
        load_game(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "format 1"),
        ("title Mine", '"format 1" before'),
        ("format 1\naction NOOP {}", "start {state == 5}"),
    ],
)
def test_a_file_that_lacks_a_needed_line_is_told_which(write, text, expected):
    with pytest.raises(PluginError, match=f"expected.*{re.escape(expected)}"):
        load_game(write(text))


HOST_ACCESS = [
    "exec touch TARGET",
    "title [open TARGET w]",
    "::tcl::file::mkdir TARGET",
    "interp invokehidden {} open TARGET w",
    "playing {[open TARGET w]}",
    "start {1} -script {wait until {[open TARGET w]}}",
    "event hit write 0xC000 {[open TARGET w]}",
    "title $::env(MSXRL_SECRET)",
    "debug write memory 0xC000 1",
]
UNBOUNDED = [
    "while 1 {}",
    "title [string repeat x 2000000000]",
    "derive huge {9 ** 9 ** 9}",
    "title " + "[" * 60000,
    "title " + "$a(" * 20000,
    "title " + "[title " * 240 + "]" * 240,
    "title {" + "\n" * 60000,
    "playing {" + "(" * 900 + "1" + ")" * 900 + "}",
    "".join(f"variable v{i} {i}\n" for i in range(100)),
    "#\n" * 40000,
]


@pytest.mark.parametrize("text", HOST_ACCESS + UNBOUNDED, ids=lambda text: text[:24].replace("\n", " "))
def test_a_file_that_reaches_for_the_host_or_has_no_bounds_is_refused(write, tmp_path, text):
    target = tmp_path / "touched"
    with pytest.raises(PluginError, match=r"game\.tcl:"):
        load_game(write(HEADER + text.replace("TARGET", str(target))))
    assert not target.exists()


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("\ufeff" + KEEP.replace("\n", "\r\n"), "keep.tcl"),
        (KEEP.upper().replace("TITLE KEEP", "title Keep"), "KEEP.TCL"),
        (KEEP.replace(" ", "\t").strip(), "mes jeux/château [1] $x/keep.tcl"),
    ],
    ids=["BOM and CRLF", "upper case", "tabs, and an odd path"],
)
def test_how_a_file_was_saved_makes_no_difference(write, text, name):
    assert load_game(write(text, name)) == load_game("keep")


def test_the_users_directory_comes_first_and_a_broken_file_there_harms_no_other(write, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENMSX_HOME", str(tmp_path / "René's openMSX"))
    directory = openmsx_plugin.get_user_games_directory()
    write("nonsense {", directory / "broken.tcl")
    assert load_game().name == "keep"
    write(f"{HEADER}rom {KEEP_SHA1.upper()}", directory / "My Game.tcl")
    assert load_game().name == load_game("my game").name == "my game"
    with pytest.raises(PluginError, match=r"neither a game file nor a known game\. Known: broken, .*my game"):
        load_game("castle")


def test_a_sum_adds_an_expression_over_the_records(play):
    text = "table things 0xC100 2 2 {on 0 size 1}\nsum total things {on ? size * 2 : 0}"
    episode = play(text, {0: dict(enumerate([1, 5, 0, 7, 1, 9], 0xC100)), 10: {0xC102: 1}})
    assert (episode["total"][0], episode.get_changes("total")) == (10, [(10, 24)])


def test_fixed_names_can_be_computed_and_are_then_validated(play):
    text = """variable tile 0xC100; variable pixel 0xC101; variable section 0xC102; variable y 0xC103
        derive x {tile * 8 + pixel}
        derive stage {section * 4 + 1} -confirm 3"""
    # At frame 10 the tile has been updated, and the pixel not yet.
    changes = {0: {0xC100: 100, 0xC101: 7}, 10: {0xC100: 101}, 11: {0xC101: 0}, 20: {0xC102: 2}}
    episode = play(text, changes | {30: {0xC100: 0}, 31: {0xC100: 101}})
    assert (episode["x"][0], episode["x"][-1], episode["x"].min()) == (807, 808, 807)
    assert (episode.get_changes("stage"), episode.get_reward_frames("stage")) == ([(23, 9)], [23])


def test_a_rise_a_fall_and_an_ending_can_be_rewarded(play):
    text = """variable coins 0xC100; derive rich {coins > 4}
        end key {state == 6}; end game_over {state == 7}
        reward coins_rise 0.5; reward coins_fall -2; reward rich_rise 3; reward game_over -10; reward key 9"""
    episode = play(text, {0: {0xC100: 1}, 10: {0xC100: 5}, 20: {0xC100: 2}, 30: {0xC000: 7}})
    fired = {
        component: (episode.get_reward_frames(component), rewards.sum())
        for component, rewards in episode.rewards.items()
        if component != "step" and rewards.any()
    }
    assert fired == {
        "coins_rise": ([10], 2),
        "rich_rise": ([10], 3),
        "coins_fall": ([20], -6),
        "game_over": ([30], -10),
    }


def test_addresses_are_found_by_name_in_each_kind_of_symbol_file(play, write):
    lines = {
        "glass": "glass: equ 0C100H",
        "sjasm.local": "sjasm.local: EQU 0x0000C101",
        "pasmo": "PASMO\t\tEQU 0C102H",
        "tniasm": "tniasm: %equ 49411",
        "z88dk": "_z88dk                = $C104 ; addr, public, , game_c",
        "noice": "DEF _noice 0xC105",
        "linker": "     0000C106  _linker                            main",
        "banked": "00:c107 banked",
        "glass+8": "; a comment",
    }
    write("\ufeff" + "\r\n".join(lines.values()), "my game.sym")
    text = "symbols {my game.sym}\n" + "".join(f"variable v{i} {name}\n" for i, name in enumerate(lines))
    episode = play(text, {0: {0xC100 + i: 10 + i for i in range(len(lines))}})
    assert [episode[f"v{i}"][-1] for i in range(len(lines))] == list(range(10, 10 + len(lines)))
    with pytest.raises(PluginError, match=r'game\.tcl:6: expected one symbol named "glas"'):
        load_game(write(HEADER + "symbols {my game.sym}\nvariable v glas"))


def test_every_key_of_the_matrix_has_a_name(write):
    with pytest.raises(PluginError, match="expected one of: ") as error:
        load_game(write(HEADER + "action A {?}"))
    names = str(error.value).split("expected one of: ")[1].split()
    text = f"action all {{{' '.join(names)}}}\naction some {{MINUS SLASH KP0 KP_PERIOD}}"
    _, every, some = load_game(write(HEADER + text)).actions
    assert (every.keys, some.keys) == ("ff" * 11, "0004100000000000000880")


def test_an_installed_name_is_never_treated_as_a_path(write):
    assert load_game("installed:Generic").name == "generic"
    with Emulator.launch(Setup(game=f"installed:{write(HEADER)}")) as emulator:
        assert emulator.game_file == (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").resolve()
