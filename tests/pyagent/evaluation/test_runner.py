import itertools
import os
import re
import signal
from contextlib import closing

import pytest

import openmsx_plugin
from pyagent.bundled import get_model_path
from pyagent.emulator.client import Emulator, Setup
from pyagent.envs.core import EnvCore
from pyagent.errors import MAX_LAUNCHES
from pyagent.evaluation.runner import Evaluation
from pyagent.movies.replay import replay
from pyagent.policy import Policy

MAX_STEPS = 20


@pytest.fixture(scope="module")
def policy():
    return Policy.load(get_model_path("keep.onnx"))


@pytest.fixture(scope="module")
def evaluation(policy):
    with closing(Evaluation(policy, Setup(), 2, rewards={"step": -100}, max_steps=MAX_STEPS)) as evaluation:
        yield evaluation


@pytest.fixture(scope="module")
def expected(evaluation):
    return play_sorted(evaluation, 3)


def play_sorted(evaluation, episode_count, *arguments, **options):
    episodes = evaluation.play(episode_count, 0, *arguments, **options)
    return sorted(episodes, key=lambda episode: episode[0].number)


def test_an_episode_has_the_points_that_it_gained_and_random_play_is_seeded(policy, tmp_path):
    keep = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text()
    text = re.sub(r"variable score .*", "derive score {1000 + x}", keep)
    (tmp_path / "keep.tcl").write_text(text)
    setup = Setup(game=str(tmp_path / "keep.tcl"))
    with closing(Evaluation(policy, setup, 2, max_steps=MAX_STEPS)) as evaluation:
        results = [result for result, _ in evaluation.play(2, 0)]
        baseline = list(evaluation.play_random(2, 0))
        assert list(evaluation.play_random(2, 0)) == baseline != results
    (initial_x,) = {result.x - result.score for result in results + baseline}
    assert 0 < initial_x < 256 and all(result.score for result in results)


def test_the_movie_of_a_random_start_replays_from_power_on(policy, tmp_path):
    keep = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text()
    (tmp_path / "keep.tcl").write_text(
        keep
        + "start {real_game && state == 5} -script {tap SPACE until {real_game && state == 5}; wait 0 99}"
    )
    setup = Setup(game=str(tmp_path / "keep.tcl"))
    with closing(Evaluation(policy, setup, 1, max_steps=MAX_STEPS)) as evaluation:
        movies = [movie for _, movie in evaluation.play(2, 0)]
    first, second = (
        sum(chunk.frames for chunk in movie.chunks if chunk.player == "title") for movie in movies
    )
    assert first != second
    with Emulator.launch(setup) as emulator:
        assert replay(emulator, movies[1]) == movies[1].chunks


def kill_emulator_at_steps(monkeypatch, step_indices):
    send_step, counter = EnvCore.send_step, itertools.count()

    def kill_and_send_step(env_core, action):
        if next(counter) in step_indices:
            os.kill(env_core.emulator.process.pid, signal.SIGKILL)
        send_step(env_core, action)

    monkeypatch.setattr(EnvCore, "send_step", kill_and_send_step)


def test_rewards_and_max_steps_apply(expected):
    for result, _ in expected:
        assert (result.steps, result.reason, result.finished) == (MAX_STEPS, "time_limit", True)
        assert result.reward == pytest.approx(-100 * MAX_STEPS, abs=10)


@pytest.mark.parametrize(
    ("address", "expected_stages"), [("0xD215", []), ("0xD221", [0])], ids=["health", "x"]
)
def test_a_key_is_taken_only_when_the_count_rises(policy, tmp_path, address, expected_stages):
    """Both variables stand in for a key count that is positive at the start, and only x rises."""
    source = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text()
    game_file = tmp_path / "keys.tcl"
    game_file.write_text(re.sub(r"(?m)^variable keys .*", f"variable keys {address}", source))
    with closing(Evaluation(policy, Setup(game=str(game_file)), 1, max_steps=MAX_STEPS)) as evaluation:
        ((result, _),) = play_sorted(evaluation, 1)
    assert result.keys_taken == expected_stages


def test_a_policy_keeps_its_observation_version_whatever_the_game_file_declares(policy, expected, tmp_path):
    source = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text()
    (game_file := tmp_path / "keep.tcl").write_text(source + "picture -version 2\n")
    options = {"rewards": {"step": -100}, "max_steps": MAX_STEPS}
    with closing(Evaluation(policy, Setup(game=str(game_file)), 1, **options)) as evaluation:
        assert play_sorted(evaluation, 1)[0] == expected[0]


def test_stopped_episodes_are_unfinished(evaluation):
    counter = itertools.count()
    episodes = play_sorted(evaluation, 3, lambda: next(counter) == 5)
    assert [(result.steps, result.finished) for result, _ in episodes] == [(5, False)] * 2


def test_a_lost_emulator_does_not_change_the_results(evaluation, expected, monkeypatch):
    kill_emulator_at_steps(monkeypatch, {9})
    assert play_sorted(evaluation, 3) == expected


def test_an_episode_that_loses_every_emulator_is_unfinished(evaluation, monkeypatch):
    kill_emulator_at_steps(monkeypatch, range(MAX_LAUNCHES))
    ((result, movie),) = play_sorted(evaluation, 1)
    assert (result.reason, result.finished, movie.result) == ("emulator_lost", False, None)
