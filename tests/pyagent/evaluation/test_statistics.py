import pytest

from pyagent.cli.eval import format_scores
from pyagent.evaluation.statistics import (
    UNFINISHED_REASONS,
    EpisodeResult,
    Scores,
    compute_scores,
    compute_wilson_interval,
)


@pytest.mark.parametrize(
    ("successes", "trials", "expected"),
    [(0, 10, (0, 0.2775)), (81, 263, (0.2553, 0.3662)), (20, 20, (0.8389, 1)), (0, 0, (0, 1))],
)
def test_wilson_interval_matches_published_values(successes, trials, expected):
    assert compute_wilson_interval(successes, trials) == pytest.approx(expected, abs=1e-4)


def test_each_stage_is_scored_among_the_episodes_that_reached_it():
    scores = compute_scores(
        [
            EpisodeResult(0, first_stage=0, stage=0, reason="stuck", room=2),
            EpisodeResult(1, first_stage=0, stage=1, reason="game_over", keys_taken=[1]),
            EpisodeResult(2, first_stage=0, stage=1, reason="game_over"),
            EpisodeResult(3, first_stage=0, stage=1, reason="goal", keys_taken=[1]),
        ]
    )
    assert (scores.success_rate, scores.mean_stages_cleared) == (0.25, 1.0)
    assert scores.interval == compute_wilson_interval(1, 4)
    assert [(stage.reached, stage.cleared, stage.in_a_row_rate) for stage in scores.stages] == [
        (4, 3, 0.75),
        (3, 1, 0.25),
    ]
    assert scores.stages[1].key_rate == pytest.approx(2 / 3)
    assert scores.endings[0].model_dump() == {"stage": 1, "room": 0, "reason": "game_over", "episodes": 2}
    assert format_scores(scores).startswith("4 episodes: success 25% (95% interval 5% to 70%), 1.00 stages")


def test_a_single_stage_succeeds_at_its_exit_and_the_next_is_not_scored():
    scores = compute_scores([EpisodeResult(0, 2, 3, "stage_cleared"), EpisodeResult(1, 2, 2, "death")])
    assert scores.success_rate == 0.5
    assert [stage.stage for stage in scores.stages] == [2]


@pytest.mark.parametrize("reason", UNFINISHED_REASONS)
def test_rates_are_null_when_no_episode_finished(reason):
    scores = compute_scores([EpisodeResult(0, 0, 1, reason), EpisodeResult(1, 0, 0, reason)])
    assert (scores.unfinished, scores.success_rate, scores.mean_return, scores.endings) == (2, None, None, [])
    assert scores.interval == pytest.approx((0, 1))
    assert [(s.stage, s.reached, s.cleared, s.unfinished, s.in_a_row_rate) for s in scores.stages] == [
        (0, 1, 1, 1, 1)
    ]
    assert "none finished, so the success rate is unknown; at least 0.50 stages" in format_scores(scores)


def test_an_early_failure_among_unfinished_episodes_does_not_narrow_the_interval():
    unfinished = [EpisodeResult(number, 0, 5, "out_of_time", reward=90) for number in range(1, 16)]
    scores = compute_scores([EpisodeResult(0, 0, 1, "game_over", reward=7), *unfinished])
    assert scores.interval == (compute_wilson_interval(0, 16)[0], compute_wilson_interval(15, 16)[1])
    assert (scores.mean_return, scores.stages_cleared_lower_bound) == (7, 76 / 16)
    text = format_scores(scores)
    assert "15 unfinished: 0 of the 1 finished succeeded (95% interval 0% to 99%" in text
    assert "success 0%" not in text and "out_of_time" not in text


def test_no_episodes_give_null_rates():
    assert "unknown" in format_scores(compute_scores([]))


def test_legacy_scores_are_recomputed_without_their_unfinished_episodes():
    reasons = ["goal", "game_over", "out_of_time", "emulator_lost"]
    stage = {"interval": [0, 0], "key_rate": 0}
    legacy = Scores.model_validate(
        {
            "episodes": 4,
            "success_rate": 0.25,
            "interval": [0.05, 0.7],
            **{"mean_stages_cleared": 1.25, "mean_return": 1, "mean_rooms": 1, "mean_steps": 1},
            "reasons": dict.fromkeys(reasons, 1),
            "stages": [
                {"stage": 0, "reached": 4, "cleared": 4, "success_rate": 1, "in_a_row_rate": 1, **stage},
                {"stage": 1, "reached": 3, "cleared": 1, "success_rate": 0.3, "in_a_row_rate": 0.25, **stage},
            ],
            "endings": [{"stage": 1, "room": 0, "reason": reason, "episodes": 1} for reason in reasons[1:]],
        }
    )
    expected = compute_scores([EpisodeResult(0, 0, 1, reason) for reason in reasons])
    means = dict.fromkeys(("mean_stages_cleared", "mean_return", "mean_rooms", "mean_steps"))
    assert legacy.model_dump() == expected.model_dump() | means
    assert Scores.model_validate_json(expected.model_dump_json()).model_dump() == expected.model_dump()
