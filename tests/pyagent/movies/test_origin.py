import json
import shutil
from pathlib import Path

import pytest

import openmsx_plugin
from pyagent.bundled import get_model_path
from pyagent.cli.main import main
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.rom import open_rom
from pyagent.errors import InputError
from pyagent.movie import Header, Movie, Result
from pyagent.movies.origin import find_run_directory, setup_for
from pyagent.movies.replay import run_boot_sequence
from pyagent.policy import Policy


@pytest.fixture
def run_directory(tmp_path, monkeypatch):
    """A run of a ROM that is not bundled or cached, with a game file that is not installed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("castle.rom").write_bytes(openmsx_plugin.KEEP_ROM.read_bytes()[:-1] + b"\x5a")
    sha1, keep_sha1 = open_rom(Path("castle.rom")).sha1, open_rom(openmsx_plugin.KEEP_ROM).sha1
    source = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text()
    Path("castle.tcl").write_text(source.replace(keep_sha1, sha1))
    with Emulator.launch(Setup(rom=Path("castle.rom"), game="castle.tcl")) as emulator:
        movie = Movie(
            Header.from_emulator(emulator),
            run_boot_sequence(emulator),
            Result(stages_cleared=0, finished=False),
        )
    movie.save(Path("run/evaluation/a.movie"))
    Path("run/run.json").write_text("{}")
    Path("run/settings.toml").write_text('rom = "castle.rom"\ngame = "castle.tcl"\nopenmsx = "other-program"')
    shutil.rmtree("cache")
    return tmp_path / "run"


def test_the_rom_comes_from_the_run_and_then_from_its_hash(run_directory):
    path = run_directory / "evaluation" / "a.movie"
    header = Movie.load(path).header
    with pytest.raises(InputError, match=rf"ROM of castle \(SHA-1 {header.rom_sha1}\).*--rom"):
        setup_for(header, Setup())
    assert setup_for(header, Setup(), find_run_directory(path)) == Setup(
        rom=Path("castle.rom"), game=str(Path("castle.tcl").absolute()), machine=header.machine
    )
    Path("castle.rom").unlink()
    assert open_rom(setup_for(header, Setup()).rom).sha1 == header.rom_sha1


def test_replay_verify_and_eval_need_no_rom_or_game_option(run_directory, capsys, monkeypatch):
    assert main(["verify", "run/evaluation/a.movie", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ran"]["game_file"].endswith("castle.tcl")
    shutil.copy("run/evaluation/a.movie", "copy.movie")
    assert main(["replay", "copy.movie", "--run", "run", "--out", "a.gif", "--end", "0.1"]) == 0

    policy, header = Policy.load(get_model_path("keep.onnx")), Movie.load(Path("copy.movie")).header
    policy.metadata = policy.metadata.model_copy(update={"game": "castle", "rom_sha1": header.rom_sha1})
    monkeypatch.setattr(Policy, "load", lambda _: policy)
    assert main(["eval", "run/policy.onnx", "--stage", "0", "--episodes", "1", "--movies", "movies"]) == 0
    assert Movie.load(Path("movies/episode-0000.movie")).header == header
