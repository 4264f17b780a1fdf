"""The bundled routes and policy match the bundled game, and stage starts work when no route replays."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import gymnasium as gym
import pytest

from pyagent.bundled import get_model_path, list_route_paths
from pyagent.cli.main import main
from pyagent.emulator.client import Emulator, Setup
from pyagent.envs import route_generator
from pyagent.envs.starts import follow_route, play_to_start
from pyagent.errors import InputError
from pyagent.movie import Movie
from pyagent.movies.replay import DesyncError, replay
from tests.routes import get_route_path


def run_msxrl(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def get_initial_stage(**keywords):
    with closing(gym.make("MSX/Keep-v0", **keywords)) as env:
        _, info = env.reset(seed=0)
    assert (info["playing"], info["keys"]) == (1, 0)
    return info["stage"]


def corrupt_checksum(source, destination, chunk_index=0):
    movie = Movie.load(source)
    movie.chunks[chunk_index] = movie.chunks[chunk_index].model_copy(update={"checksum": 0})
    movie.save(destination)


@pytest.fixture(scope="module")
def emulator():
    with Emulator.launch(Setup()) as launched:
        yield launched


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    """Replace the bundled files with the policy and a route that replays nowhere, and empty the cache."""
    get_route_path()  # caches its result before the bundled files are replaced
    directory = tmp_path / "models"
    corrupt_checksum(get_model_path("keep-route.movie"), directory / "keep-route-other.movie")
    shutil.copy(get_model_path("keep.onnx"), directory)
    monkeypatch.setattr("pyagent.bundled.get_model_path", directory.joinpath)
    monkeypatch.setattr(route_generator, "get_cache_directory", lambda: tmp_path / "cache")
    return directory


def test_the_route_finishes_the_game(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Movie.load(get_route_path()).result.finished
    assert run_msxrl(capsys, "verify", get_route_path())["verified"]


def test_the_winning_episode_replays_exactly_where_the_route_with_its_timing_does(emulator):
    movie = Movie.load(get_model_path("keep-win.movie"))
    assert movie.result.finished
    if get_route_path().name == "keep-route.movie":
        assert replay(emulator, movie) == movie.chunks
    else:
        with pytest.raises(DesyncError):
            replay(emulator, movie)


def test_the_vampire_killer_route_is_listed_under_its_game_name():
    (path,) = list_route_paths("vampire_killer")
    movie = Movie.load(path)
    assert (movie.header.game, movie.header.state) == ("vampire_killer", None)
    assert movie.result.finished
    assert list(movie.result.stage_starts) == list(range(19))


def test_an_env_starts_at_the_last_stage():
    assert get_initial_stage(stage=6) == 6


def test_the_bundled_route_that_replays_is_preferred_to_generating_one(model_directory, tmp_path):
    shutil.copy(get_route_path(), model_directory / "keep-route.movie")
    assert get_initial_stage(stage=1) == 1
    assert not (tmp_path / "cache").exists()


def test_an_explicit_route_that_does_not_replay_is_an_error(model_directory, emulator):
    with pytest.raises(InputError, match=r"does not fit this set-up.*msxrl explore"):
        play_to_start(emulator, 1, model_directory / "keep-route-other.movie")


def test_a_policy_that_fails_is_an_error_that_names_the_stage(model_directory, emulator, monkeypatch):
    monkeypatch.setattr(route_generator, "MAX_ATTEMPTS", 2)
    monkeypatch.setattr(route_generator, "MAX_ATTEMPT_STEPS", 3)
    with pytest.raises(InputError, match=r"did not clear stage 0 in 2 attempts.*msxrl explore"):
        play_to_start(emulator, 1, None)


def test_a_generated_route_is_shared_repaired_extended_and_reused(
    model_directory, emulator, tmp_path, monkeypatch
):
    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(get_initial_stage, stage=1, max_steps=limit) for limit in (0, 100)]
    assert [future.result() for future in futures] == [1, 1]
    (path,) = (tmp_path / "cache").iterdir()
    first_chunks = Movie.load(path).chunks

    corrupt_checksum(path, path, chunk_index=-1)
    assert play_to_start(emulator, 1, None) == first_chunks == Movie.load(path).chunks

    chunks, movie = follow_route(emulator, 1, None)
    assert chunks == first_chunks
    assert list(movie.result.stage_starts) == [0, 1, 2]

    monkeypatch.setattr(route_generator, "MAX_ATTEMPTS", 0)
    assert get_initial_stage(stage=2) == 2


def test_a_route_is_generated_once_when_the_cache_is_not_writable(
    model_directory, emulator, tmp_path, monkeypatch
):
    (tmp_path / "cache").write_text("a file in place of the directory")
    chunks = play_to_start(emulator, 1, None)
    monkeypatch.setattr(route_generator, "MAX_ATTEMPTS", 0)
    assert play_to_start(emulator, 1, None) == chunks


def test_the_policy_clears_the_first_maze_and_a_seed_fixes_each_episode(capsys, tmp_path):
    policy = get_model_path("keep.onnx")
    scores = run_msxrl(capsys, "eval", policy, "--stage", 1, "--episodes", 6, "--movies", tmp_path / "six")
    assert scores["success_rate"] > 0.8
    run_msxrl(capsys, "eval", policy, "--stage", 1, "--episodes", 1, "--movies", tmp_path / "one")
    first, second, *_ = (Movie.load(path).inputs for path in sorted((tmp_path / "six").iterdir()))
    assert Movie.load(tmp_path / "one" / "episode-0000.movie").inputs == first != second


def test_the_policy_is_refused_for_another_rom_by_name(capsys):
    assert main(["eval", str(get_model_path("keep.onnx")), "--rom", "cartridge/catch/catch.rom"]) == 1
    assert "trained on keep" in capsys.readouterr().err
