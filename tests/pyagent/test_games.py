"""Installed game files: their lookup, their Gymnasium ids and `msxrl games`."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import openmsx_plugin
from pyagent.cli.main import main

ROOT = Path(__file__).parents[2]
CATCH_ROM = ROOT / "cartridge" / "catch" / "catch.rom"


@pytest.fixture(autouse=True)
def _install_game_files(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENMSX_HOME", str(tmp_path))
    directory = openmsx_plugin.get_user_games_directory()
    directory.mkdir(parents=True)
    (directory / "My catch.TCL").write_text((ROOT / "examples" / "catch.tcl").read_text() + "license MIT")
    (directory / "broken.tcl").write_text("nonsense")


def test_the_generic_id_finds_a_game_file_by_hash():
    with gymnasium.make("MSX/Generic-v0", rom=CATCH_ROM) as env:
        assert env.reset(seed=0)[1]["lives"] == 3


def test_an_installed_game_file_has_an_id():
    code = "import gymnasium, pyagent; print(gymnasium.spec('MSX/MyCatch-v0').kwargs['expected_game'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "my catch"


def test_games_lists_every_file_and_all_bundled_ones_load(capsys):
    assert main(["games", "--json"]) == 0
    games = {game["name"]: game for game in json.loads(capsys.readouterr().out)["games"]}
    assert [name for name, game in games.items() if game["error"]] == ["broken"]
    assert [games["my catch"][key] for key in ("id", "title", "license")] == [
        "MSX/MyCatch-v0",
        "Catch",
        "MIT",
    ]
    assert games["vampire_killer"]["id"] == "MSX/VampireKiller-v0"
    assert games["keep"]["rom"] == str(openmsx_plugin.KEEP_ROM)
