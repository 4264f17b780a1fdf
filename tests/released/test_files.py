"""Released policies, movies, states, game files, archives and maps open and give their released results."""

import json
import pickle
import random
import tarfile
import zlib
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import pytest

from pyagent.emulator.client import Emulator, Setup
from pyagent.movie import Movie
from tests.training.runs import run_main
from training.config.search import SearchConfig
from training.exploration.archive import Archive
from training.exploration.graph import TransitionGraph
from training.exploration.storage import load_archive, save_map

DATA = Path(__file__).parent / "data"
CATCH_ROM = "cartridge/catch/catch.rom"


@pytest.mark.parametrize("name", ["keep.onnx", "keep-goals.onnx"])
def test_a_policy_clears_the_first_maze(name, capsys, tmp_path):
    scores = run_main(capsys, "eval", DATA / name, "--stage", 1, "--episodes", 3, "--movies", tmp_path)
    assert scores["success_rate"] > 0.6


def test_the_movie_from_power_on_is_read_whole_and_written_the_same(tmp_path):
    movie = Movie.load(DATA / "power-on.movie")
    assert (movie.result.finished, movie.result.stages_cleared) == (True, 7)
    movie.save(tmp_path / "copy.movie")
    assert (tmp_path / "copy.movie").read_bytes() == (DATA / "power-on.movie").read_bytes()


@pytest.mark.usefixtures("released_timing")
def test_the_movie_from_power_on_is_verified(capsys, tmp_path):
    assert run_main(capsys, "verify", DATA / "power-on.movie", "--evidence", tmp_path)["verified"]


@pytest.mark.usefixtures("released_timing")
def test_the_movie_from_mid_game_replays(capsys, tmp_path):
    result = run_main(
        capsys, "replay", DATA / "mid-game.movie", "--trust-state", "--out", tmp_path / "clip.gif"
    )
    assert result["seconds"] == pytest.approx(80 * 4 / 60, abs=0.05)


@pytest.mark.usefixtures("released_timing")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [("keep", {"id": "MSX/Keep-v0"}), ("generic", {"id": "MSX/Generic-v0", "rom": CATCH_ROM})],
)
def test_a_pickled_state_leads_where_it_did(name, arguments):
    expected = json.loads((DATA / "states.json").read_text())[name]
    with closing(gym.make(**arguments, observation_version=1).unwrapped) as env:
        env.restore_state(pickle.loads((DATA / f"{name}-state.pickle").read_bytes()))
        steps = [env.step(action) for action in expected["actions"]]
        assert env.emulator.get_status().checksum == expected["checksum"]
    observation, *_, info = steps[-1]
    assert zlib.crc32(observation.tobytes()) == expected["observation_crc"]
    assert sum(step[1] for step in steps) == pytest.approx(expected["reward"])
    assert info.items() >= expected["info"].items()


@pytest.mark.parametrize(
    ("name", "title", "variable"),
    [
        ("keep", "Keep", "boss_health"),
        ("vampire_killer", "Vampire Killer", "blocks"),
        ("catch", "Catch", "score"),
    ],
)
def test_a_game_file_is_read(name, title, variable):
    with Emulator.launch(Setup(game=str(DATA / f"{name}.tcl"), rom=Path(CATCH_ROM))) as emulator:
        assert emulator.game.title == title
        assert variable in emulator.game.variables


def test_the_generic_game_file_starts_a_cartridge():
    with closing(gym.make("MSX/Generic-v0", rom=CATCH_ROM, game=DATA / "generic.tcl")) as env:
        assert env.reset(seed=0)[1]["playing"]


def test_the_archive_gives_the_stored_map(tmp_path):
    with tarfile.open(DATA / "staged-run.tar.xz") as files:
        files.extractall(
            tmp_path, [files.getmember(f"staged/{name}") for name in ("archive.bin", "map.json")]
        )
    archive, graph = Archive(random.Random(), SearchConfig()), TransitionGraph(SearchConfig().graph)
    load_archive(tmp_path / "staged" / "archive.bin", archive, graph)
    expected = json.loads((tmp_path / "staged" / "map.json").read_text())
    save_map(tmp_path / "map.json", expected["game"], expected["coordinates"], archive, graph)
    assert json.loads((tmp_path / "map.json").read_text()) == expected
