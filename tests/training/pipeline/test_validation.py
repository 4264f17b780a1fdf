import shutil
from types import SimpleNamespace

import pytest

from pyagent.bundled import get_model_path
from pyagent.errors import EmulatorLost
from training.config.schedule import ValidationConfig
from training.pipeline.validation import Comparison, PolicySelector, compare_results

CURRENT, CANDIDATE = get_model_path("keep.onnx"), get_model_path("keep-goals.onnx")


def create_results(stages, rewards=(0, 0, 0, 0), finished=True):
    return [
        SimpleNamespace(stages_cleared=count, reward=reward, finished=finished, steps=1000)
        for count, reward in zip(stages, rewards, strict=True)
    ]


@pytest.mark.parametrize(
    ("candidate", "current", "expected"),
    [
        (([3, 3, 3, 3],), ([2, 3, 3, 3], [9] * 4), Comparison.AT_LEAST_AS_GOOD),
        (([2, 3, 3, 3], [9] * 4), ([3, 3, 3, 3],), Comparison.SLIGHTLY_WORSE),
        (([1, 1, 1, 1],), ([7, 7, 7, 6],), Comparison.WORSE),
        (([3] * 4, [9, 11, 9, 10]), ([3] * 4, [9, 11, 9, 11]), Comparison.AT_LEAST_AS_GOOD),
        (([3] * 4, [1, 2, 1, 2]), ([3] * 4, [9, 11, 9, 11]), Comparison.WORSE),
        (([0] * 4, [9, 11, 9, 10]), ([0] * 4, [9, 11, 9, 11]), Comparison.SLIGHTLY_WORSE),
        (([0] * 4, [9, 11, 9, 11]), ([0] * 4, [9, 11, 9, 11]), Comparison.AT_LEAST_AS_GOOD),
        (([2] * 4,), ([1] * 4, [0] * 4, False), Comparison.UNDECIDED),
        (([2] * 4, [0] * 4, False), ([1] * 4,), Comparison.AT_LEAST_AS_GOOD),
        (([1] * 4, [0] * 4, False), ([2] * 4,), Comparison.UNDECIDED),
        (([0] * 4, [5] * 4, False), ([0] * 4,), Comparison.UNDECIDED),
    ],
)
def test_stages_decide_then_the_return_and_unfinished_episodes_give_only_a_lower_bound(
    candidate, current, expected
):
    assert compare_results(create_results(*candidate), create_results(*current), tolerance=2) is expected


def create_selector(tmp_path, get_stages, start_stages=(None,)):
    """`get_stages(is_candidate, stage, round_index)` gives the stages that four episodes clear."""

    def open_evaluation(policy, stage):
        def play(count, seed, should_stop):
            return [
                (result, None)
                for result in create_results(get_stages(policy.takes_goals, stage, seed % 2**32))
            ]

        return SimpleNamespace(play=play, close=lambda: None)

    path = shutil.copy(CURRENT, tmp_path / "policy.onnx")
    return PolicySelector(
        path,
        ValidationConfig(episode_count=4),
        0,
        start_stages,
        open_evaluation,
        lambda: False,
        lambda *_: None,
    )


def test_a_close_comparison_gets_more_rounds(tmp_path):
    selector = create_selector(
        tmp_path, lambda is_candidate, _, index: [3, 3, 3, 3 - (is_candidate == (index == 0))]
    )
    assert selector.submit_policy(CANDIDATE.read_bytes())
    assert selector.path.read_bytes() == CANDIDATE.read_bytes()
    assert selector.interval_steps == 16_000 / ValidationConfig().max_overhead


def test_a_policy_that_gains_one_stage_and_forgets_the_game_is_rejected(tmp_path):
    def get_stages(is_candidate, stage, _):
        return [int(is_candidate) if stage == 5 else 7 * (not is_candidate)] * 4

    selector = create_selector(tmp_path, get_stages, [5, None])
    assert not selector.submit_policy(CANDIDATE.read_bytes())
    assert selector.path.read_bytes() == CURRENT.read_bytes()


def test_a_validation_that_loses_its_emulators_keeps_the_policy(tmp_path):
    def raise_lost(*_):
        raise EmulatorLost("it crashed")

    selector = create_selector(tmp_path, raise_lost)
    assert not selector.submit_policy(CANDIDATE.read_bytes())
    assert selector.path.read_bytes() == CURRENT.read_bytes()
