import json

from pyagent.evaluation.statistics import EpisodeResult, compute_scores
from tests.training.report.conftest import open_event_log
from training.report.run_data import RunData
from training.report.summary import summarize_explorer, summarize_policy
from training.run.events import EventCode


def test_an_evaluation_gives_the_answer_and_what_blocks_the_policy(run):
    summary = summarize_policy(RunData.load(run))
    assert summary.headline == "The policy clears 1.00 stages on average"
    assert summary.basis == "Fair evaluation: 2 episodes of policy.onnx from power-on."
    assert summary.details[1:] == [
        "Stage 1 blocks it most: 0 of the 2 episodes that reach it clear it.",
        "The most frequent failure is stuck in stage 1, room 1: 2 of 2.",
    ]


def test_the_games_own_score_is_given_with_its_spread_beside_random_play(run):
    policy, random = (
        [EpisodeResult(0, 0, 0, "game_over", score=score) for score in scores]
        for scores in ((10, 20, 30), (1, 3, 5))
    )
    (run / "evaluation" / "scores.json").write_text(compute_scores(policy, random).model_dump_json())
    summary = summarize_policy(RunData.load(run))
    assert summary.headline == "The policy scores 20.0 on average"
    assert "score 20.0 +/- 10.0; random play 3.0 +/- 2.0" in summary.details[0]
    random[0].reason = "out_of_time"
    assert compute_scores(policy, random).random_mean_score is None


def test_episodes_out_of_time_are_not_failures(run):
    cut = compute_scores([EpisodeResult(number=0, first_stage=0, stage=1, reason="out_of_time")])
    (run / "evaluation" / "scores.json").write_text(cut.model_dump_json())
    details = " ".join(summarize_policy(RunData.load(run)).details)
    assert "1 of 1 episodes were unfinished" in details
    assert "blocks" not in details
    assert "frequent failure" not in details


def test_a_resumed_run_answers_with_an_estimate_and_dates_its_evaluation(run):
    row = {"steps": 1, "seconds": 1, "student/success_0": 0.8, "student/success_1": 0.5}
    (run / "metrics.jsonl").write_text(json.dumps(row) + "\n")
    open_event_log(run).write(EventCode.RUN_RESUMED, "continued")
    summary = summarize_policy(RunData.load(run))
    assert summary.headline == "One life clears about 1.2 stages"
    assert summary.basis.startswith("Estimate from the curriculum")
    assert "earlier policy" in summary.details[-1]


def test_plain_ppo_under_way_answers_from_its_training_episodes(run, ppo_rows):
    run_data = RunData.load(run)
    run_data.rows, run_data.scores = ppo_rows, None
    summary = summarize_policy(run_data)
    assert summary.basis.startswith("Estimate from training")
    assert "The most frequent end is stuck" in summary.details[-1]


def test_the_explorer_is_blocked_only_by_stalls_in_its_last_stage(run):
    summary = summarize_explorer(RunData.load(run))
    assert summary.headline == "The route clears 1 stage"
    assert summary.details[-1] == "Last search event: the search is stuck in stage 1."
    open_event_log(run).write(EventCode.STAGE_REACHED, "reached stage 2")
    assert "not stalled" in summarize_explorer(RunData.load(run)).details[-1]
