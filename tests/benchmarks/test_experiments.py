import json
from functools import partial
from unittest.mock import Mock

import pytest
from msxrl_benchmarks.experiments.__main__ import main
from msxrl_benchmarks.experiments.table import format_table, summarize_trials
from msxrl_benchmarks.experiments.tasks import Experiment, _measure_phase

from training.config.settings import Settings
from training.run.rows import Phase


def run_experiment(capsys, output, *arguments):
    assert main([*map(str, arguments), "--stage", "0", "--output", str(output), "--json"]) == 0
    return json.loads(capsys.readouterr().out)["trials"]


def test_the_table_gives_means_with_t_intervals():
    summary = summarize_trials({"default": [{"success": 0.5, "steps": 100}, {"success": 0.7, "steps": 300}]})
    # t(0.975, 1) is 12.706, and the standard errors are 0.1 and 100.
    assert "| default | 0.60 ± 1.27 | 200 ± 1,271 |" in format_table(summary, 2)


def test_a_variant_changes_the_search_and_a_repeated_command_runs_no_trial(capsys, tmp_path, monkeypatch):
    arguments = ["search", "--seeds", 1, "--steps", 30_000, "--variants", "search.rollout.steps = 96"]
    trials = run_experiment(capsys, tmp_path, *arguments)
    (default,), (variant,) = trials.values()
    assert default["success"] == variant["success"] == 1
    assert default["steps"] != variant["steps"]
    monkeypatch.delattr(Experiment, "run_task")
    assert run_experiment(capsys, tmp_path, *arguments) == trials


def test_distillation_starts_from_a_stored_teacher_and_is_scored_in_real_episodes(
    capsys, tmp_path, monkeypatch
):
    small = {
        "envs": 4,
        "search": {"expansion": {"min_rollouts_per_cell": 0.2}},
        "curriculum": {"starts": {"states_per_stage": 10}},
        "distillation": {"replay_capacity": 200},
        "teacher": {"replay_capacity": 4000, "replay_ratio": 2},
    }
    monkeypatch.setattr("msxrl_benchmarks.experiments.__main__.Settings", partial(Settings, **small))
    arguments = ["distil", "--seeds", 1, "--steps", 300, "--teacher-steps", 3000, "--episodes", 1]
    (trial,) = run_experiment(capsys, tmp_path, *arguments, "--target", 1)["default"]
    assert trial["success"] in (0, 1)
    assert trial["steps/s"] > 0 < trial["CPU ms/step"]
    assert trial["steps"] == 3 * 4 * 32  # whole rollouts of each env
    assert len(list(tmp_path.glob("*/teacher-3000-*/state-policy.onnx"))) == 1


def test_a_phase_stops_at_its_target():
    context, statistics = Mock(**{"trainer.steps": 0, "budget.deadline.interrupted": False}), Mock(success=0)

    def train(should_stop):
        while not should_stop():
            context.trainer.steps += 100
            statistics.success += 0.25

    assert _measure_phase(context, Phase.TEACH, train, statistics, 0.7)["steps"] == 300


@pytest.mark.parametrize(
    ("variant", "message"), [("gamma", "expected a variant"), ("ppo.gama = 1", "ppo.gama")]
)
def test_a_mistaken_variant_is_named(variant, message, capsys):
    assert main(["search", "--variants", variant]) == 1
    assert message in capsys.readouterr().err
