import subprocess
import sys

import pytest

from pyagent.bundled import get_model_path
from pyagent.cli.main import main
from pyagent.emulator.game import Game
from pyagent.errors import InputError
from pyagent.movie import Movie
from pyagent.policy import Policy
from pyagent.state.stored_map import STATE_MAP_KEY, load_state_map
from tests.training.runs import run_main

STATE_POLICY = get_model_path("keep-state.onnx")


def test_eval_names_a_state_policy_as_such_and_its_movies_verify(tmp_path, capsys):
    scores = run_main(capsys, "eval", STATE_POLICY, "--stage", 1, "--episodes", 2, "--movies", tmp_path)
    assert (scores["plays_from"], scores["success_rate"]) == ("game_state", 1)
    path = tmp_path / "episode-0000.movie"
    assert Movie.load(path).chunks[-1].player == "state_policy"
    assert main(["verify", str(path), "--evidence", str(tmp_path / "evidence")]) == 0


def test_it_plays_without_torch(tmp_path):
    script = "import sys; from pyagent.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    arguments = ["eval", STATE_POLICY, "--stage", "0", "--episodes", "1", "--movies", tmp_path]
    assert "Playing from game state" in subprocess.check_output(
        [sys.executable, "-c", script, *arguments], text=True
    )


def test_a_missing_variable_or_a_damaged_map_is_named():
    policy, game = Policy.load(STATE_POLICY), Game.model_construct(columns=("x", "y"))
    with pytest.raises(InputError, match="needs the variable blocks"):
        load_state_map(policy, game)
    text = policy.properties[STATE_MAP_KEY]
    for damaged in (text[:100], text[:-42] + '"}', '{"variables": [], "place": [], "cells": ""}'):
        policy.properties = {STATE_MAP_KEY: damaged}
        with pytest.raises(InputError, match="map is damaged"):
            load_state_map(policy, game)


def test_it_cannot_initialise_a_pixel_policy(tmp_path, capsys):
    assert main(["train", "--init", str(STATE_POLICY), "--run", str(tmp_path / "run")]) == 1
    assert "plays from game state" in capsys.readouterr().err
