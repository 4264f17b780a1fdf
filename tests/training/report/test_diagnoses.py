import json
import math
import subprocess
import sys

import pytest

from tests.training.report.failure_fixtures import FAILURE_FIXTURES, ROWS, train_fixture
from training.report.diagnoses import diagnose

FLAT = {
    "episode/rooms": 7,
    "episode/stages_cleared": 1,
    "rewards/new_room": 6,
    "rewards/key": 5,
    "rewards/door": 0,
    "rewards/stage": 5,
}


def override_metrics(rows, metrics):
    return [row | metrics for row in rows]


def ramp_reward(rows, reward):
    """Each row earns more of one reward than the last, and gets no further."""
    return [
        row | FLAT | {f"rewards/{reward}": 2 * i, "episode/return": 30 + 2 * i}
        for i, row in enumerate(rows[1:])
    ]


def test_healthy_runs_show_no_problem_at_any_time(ppo_rows, staged_rows):
    for rows in (ppo_rows, staged_rows):
        assert not [text for end in range(len(rows) + 1) for text in diagnose(rows[:end])]


EXPECTED_DIAGNOSES = {
    "healthy": [],
    "collapse": ["Entropy collapse"],
    "blind-critic": ["The critic explains nothing"],
    "dead-lstm": ["Dead LSTM"],
    # With one step to live, it also soon settles on its best move.
    "instant-ends": ["Entropy collapse", "Episodes end at once"],
    "farming": ["Farming"],
    "silent-reward": ["A reward never fires"],
}


def names(rows, weights=None):
    return [text.split(":")[0] for text in diagnose(rows, weights)]


def load_rows(fixture):
    return [json.loads(line) for line in (ROWS / f"{fixture}.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("fixture", FAILURE_FIXTURES)
def test_a_run_is_told_of_the_problem_that_it_has_and_never_of_another(fixture):
    rows, weights = load_rows(fixture), FAILURE_FIXTURES[fixture].weights
    assert names(rows, weights) == EXPECTED_DIAGNOSES[fixture]
    assert {name for end in range(len(rows)) for name in names(rows[:end], weights)} <= {
        *EXPECTED_DIAGNOSES[fixture]
    }


def test_todays_learner_and_metrics_still_make_rows_like_the_recorded_ones(tmp_path):
    rows = train_fixture(FAILURE_FIXTURES["dead-lstm"], tmp_path, updates=12)
    assert names(rows) == ["Dead LSTM"]
    assert load_rows("dead-lstm")[11].keys() - rows[-1].keys() <= {"reasons/game_over"}


@pytest.mark.parametrize("fixture", ["instant-ends", "farming", "silent-reward"])
def test_curriculum_episodes_are_not_judged_as_whole_ones(fixture):
    assert not diagnose(
        override_metrics(load_rows(fixture), {"phase": "distil"}), FAILURE_FIXTURES[fixture].weights
    )


@pytest.mark.parametrize(
    ("metrics", "problem"),
    [({"charts/hidden_norm": 11.314}, "Dead LSTM"), ({"rewards/stage": 0}, "A reward never fires: stage")],
)
def test_a_frozen_state_or_an_unpaid_event_is_named_alone(ppo_rows, metrics, problem):
    (text,) = diagnose(override_metrics(ppo_rows, metrics))
    assert text.startswith(problem)


def test_farming_names_the_reward(ppo_rows):
    (text,) = diagnose(ramp_reward(ppo_rows, "score"))
    assert text.startswith("Farming")
    assert "reward score" in text


def test_a_return_that_rises_with_progress_is_no_farming(ppo_rows):
    assert not diagnose(ramp_reward(ppo_rows, "boss_damage"))
    further = [row | {"episode/rooms": 7 + i} for i, row in enumerate(ramp_reward(ppo_rows, "score"))]
    assert not diagnose(further)


def test_a_rising_score_in_a_game_of_one_room_is_no_farming(ppo_rows):
    assert not diagnose([row | {"episode/rooms": 1} for row in ramp_reward(ppo_rows, "score")])


def test_a_run_that_earns_nothing_is_told_so(ppo_rows):
    nothing = {name: 0 for name in ppo_rows[-1] if name.startswith("rewards/")}
    (text,) = diagnose(override_metrics(ppo_rows, nothing))
    assert "no episode has earned anything" in text


def test_the_users_weights_decide_which_silence_matters(ppo_rows):
    (text,) = diagnose(ppo_rows, {"score": 0.5, "key": 10})
    assert "score is always 0" in text
    assert not diagnose(override_metrics(ppo_rows, {"rewards/stage": 0}), {"stage": 0})


def test_a_policy_that_wins_or_is_being_polished_may_have_low_entropy(ppo_rows):
    assert not diagnose(override_metrics(ppo_rows, {"losses/entropy": 0.02, "reasons/goal": 1}))
    assert not diagnose(override_metrics(ppo_rows, {"losses/entropy": 0.02, "phase": "polish"}))


def test_teachers_are_not_judged_as_ppo_but_a_students_memory_is(staged_rows):
    assert not diagnose(
        override_metrics(staged_rows, {"teacher/entropy": 0.01, "teacher/explained_variance": 0})
    )
    (text,) = diagnose(override_metrics(staged_rows, {"charts/hidden_norm": 0}))
    assert text.startswith("Dead LSTM")


def test_a_problem_that_has_passed_is_not_named(ppo_rows):
    assert not diagnose(override_metrics(ppo_rows, {"losses/entropy": 0.02}) + ppo_rows)


def test_metrics_that_are_not_numbers_are_ignored(ppo_rows):
    assert not diagnose(override_metrics(ppo_rows, {"losses/entropy": math.nan, "charts/hidden_norm": "x"}))


def test_diagnoses_load_no_plotting_library_and_the_page_no_torch():
    code = (
        "import sys, training.report.diagnoses; assert 'matplotlib' not in sys.modules;"
        "import training.report.page; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
