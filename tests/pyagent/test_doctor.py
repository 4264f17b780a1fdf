import json
import re
from pathlib import Path

import pytest
from PIL import Image

import openmsx_plugin
from openmsx_plugin.install import install
from pyagent.cli.main import main

ROOT = Path(__file__).parents[2]
KEEP = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text()
CATCH_ROM = ROOT / "cartridge" / "catch" / "catch.rom"
CATCH = (ROOT / "examples" / "catch.tcl").read_text()


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_doctor(capsys):
    def run_doctor(*arguments):
        code = main(["doctor", "--json", *map(str, arguments)])
        result = json.loads(capsys.readouterr().out)
        assert code == (not result["ok"])
        return result | {"checks": {check["name"]: check for check in result["checks"]}}

    return run_doctor


def test_a_missing_plugin_is_a_note_and_not_a_failure(run_doctor, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENMSX_HOME", str(tmp_path))
    monkeypatch.setenv("DISPLAY", ":0")
    result = run_doctor()
    passed = {name: check["ok"] for name, check in result["checks"].items()}
    has_headless_renderer = re.search(r"openMSX 1[89]\.", result["checks"]["C-BIOS"]["detail"])
    expected_notes = ["plugin"] if has_headless_renderer else ["split screens", "plugin"]
    assert result["ok"] and [name for name in passed if not passed[name]] == expected_notes
    assert {"openMSX", "C-BIOS", "stage starts", "split screens", "screen", "train extra"} < passed.keys()
    assert "msxrl install-plugin" in result["checks"]["plugin"]["detail"]
    install(["msxrl"])
    assert run_doctor()["checks"]["plugin"]["ok"]
    monkeypatch.setattr("openmsx_plugin.install.TCL_DIRECTORY", tmp_path / "moved")
    assert not run_doctor()["checks"]["plugin"]["ok"]


def test_a_route_that_does_not_replay_is_a_note_and_not_a_failure(run_doctor, monkeypatch):
    # With the bundled policy, a new route would be generated.
    monkeypatch.setattr("pyagent.envs.starts.find_policy_path", lambda _: None)
    result = run_doctor("--machine", "C-BIOS_MSX2")
    assert result["ok"] and not result["checks"]["stage starts"]["ok"]
    assert "recorded on C-BIOS_MSX2_JP" in result["checks"]["stage starts"]["detail"]


def test_without_openmsx_it_fails_and_says_how_to_install_it(run_doctor, tmp_path):
    result = run_doctor("--openmsx", tmp_path / "openmsx")
    assert not result["ok"] and "apt install openmsx" in result["checks"]["openMSX"]["detail"]


def test_keep_passes_and_the_output_lists_fired_and_unfired_rewards(capsys):
    assert main(["doctor", "--rom", str(openmsx_plugin.KEEP_ROM), "--steps", "500"]) == 0
    lines = dict(line.strip().split(": ", 1) for line in capsys.readouterr().out.splitlines() if ": " in line)
    assert {
        "ok    starts",
        "ok    repeats",
        "ok    responds",
        "ok    no menu",
        "ok    stages",
    } <= lines.keys()
    assert lines["ok    position"].endswith("x 1, y 1")
    start, observation = map(Image.open, lines["Pictures"].split(", "))
    assert (start.size, observation.size) == ((256, 212), (84, 84))
    assert len(start.getcolors()) > 2 and len(observation.getcolors()) > 2
    assert (
        lines["rewards that fired"].startswith("step 500, ") and "new_position" in lines["rewards that fired"]
    )
    assert "boss_damage" in lines["rewards that never did"] and "goal" in lines["endings that never did"]


@pytest.mark.parametrize(
    ("text", "failure", "detail"),
    [
        (KEEP + "variable", "starts", "game.tcl:"),
        (KEEP + "end lost {state == 5}", "starts", "the first step ends with lost"),
        (KEEP + "playing {state == 1}", "starts", "`playing` do not"),
        (
            "format 1\nvariable state 0xD200\nstart {state == 3}\naction NOOP {}\naction RIGHT {RIGHT}",
            "responds",
            "every action gives the same frame",
        ),
    ],
    ids=["a broken file", "an ending that always holds", "never playing", "a start in the intro"],
)
def test_a_fault_in_a_game_file_fails_its_check(run_doctor, tmp_path, text, failure, detail):
    (tmp_path / "game.tcl").write_text(text)
    result = run_doctor("--game", tmp_path / "game.tcl", "--steps", 3)
    assert not result["ok"] and not result["checks"][failure]["ok"]
    assert detail in result["checks"][failure]["detail"]
    assert result["endings"].get("lost", 3) == 3


@pytest.mark.parametrize(
    ("rom", "text", "failures"),
    [
        (
            CATCH_ROM,
            CATCH
            + "variable basket 0xD004; derive x {basket / 8}; derive y {0}; derive stage {lives}; stages 0 2",
            {"position": r"a unit of x moves a sprite [6-9]", "stages": r"is 3 to 3 .* declares 0 to 2"},
        ),
        (
            openmsx_plugin.KEEP_ROM,
            """format 1; variable state 0xD200
            start {state == 1} -tap {} -confirm 60; action NOOP {}; action LEFT {LEFT}""",
            {"no menu": "until SPACE replaces", "responds": "same frame"},
        ),
    ],
    ids=["tile units and a stage out of range", "a start in the title"],
)
def test_each_false_declaration_fails_its_check(run_doctor, tmp_path, rom, text, failures):
    (tmp_path / "game.tcl").write_text(text)
    checks = run_doctor("--rom", rom, "--game", "game.tcl", "--steps", 3)["checks"]
    assert {name for name, check in checks.items() if not check["ok"]} == failures.keys()
    for name, pattern in failures.items():
        assert checks[name]["required"] and re.search(pattern, checks[name]["detail"])


def test_a_responsive_start_that_times_out_fails(run_doctor, tmp_path):
    (tmp_path / "game.tcl").write_text(CATCH + "start responsive -tap ESC -script {wait 3590}")
    check = run_doctor("--rom", CATCH_ROM, "--game", "game.tcl", "--steps", 3)["checks"]["starts"]
    assert not check["ok"] and "timed out" in check["detail"]


def test_the_manuals_first_game_file_works_on_catch(run_doctor, tmp_path):
    manual = (ROOT / "docs" / "game-files.md").read_text()
    (tmp_path / "game.tcl").write_text(manual.split("```tcl")[1].split("```")[0])
    result = run_doctor("--rom", CATCH_ROM, "--game", tmp_path / "game.tcl", "--steps", 600)
    assert result["ok"] and result["rewards"]["score"] > 0
    assert result["rewards"]["death"] >= 3 * result["endings"]["game_over"] > 0
