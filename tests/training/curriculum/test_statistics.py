import numpy as np
import pytest

from pyagent.goals.goal_map import EXIT
from training.config.curriculum import DEFAULT_CURRICULUM, CurriculumConfig
from training.curriculum.sampler import CurriculumSampler, compute_expected_stages
from training.curriculum.statistics import StageStatistics
from training.curriculum.tasks import AttemptSegment, GoalTask, LifeResult, StageTasks

HAZARD_DISTANCE = 100


def create_statistics(length=320.0, config=DEFAULT_CURRICULUM):
    distances = np.arange(length, 0, -8)
    task = GoalTask(EXIT, None, np.arange(len(distances)), distances, length)
    return StageStatistics(StageTasks([b""] * len(distances), [0] * len(distances), {0: task}), config)


def simulate_attempts(failure_rate, config=DEFAULT_CURRICULUM):
    """Short attempts from uniform starts, which fail at HAZARD_DISTANCE with `failure_rate`."""
    statistics, generator = create_statistics(config=config), np.random.default_rng(0)
    for start in generator.uniform(0, 330, 3000):
        failed = start - 100 < HAZARD_DISTANCE < start and generator.random() < failure_rate
        end = HAZARD_DISTANCE if failed else max(0, start - 100)
        statistics.by_goal[0].record_segment(AttemptSegment(0, 0, start, end, failed))
    return statistics


def test_an_untried_task_has_no_success():
    assert create_statistics().success < 0.01


@pytest.mark.parametrize("failure_rate", [0, 0.3, 0.9])
def test_short_attempts_estimate_the_success_of_the_whole_task(failure_rate):
    assert simulate_attempts(failure_rate).success == pytest.approx(1 - failure_rate, abs=0.1)


def test_far_sections_that_no_attempt_enters_neither_lower_success_nor_attract_starts():
    sections = create_statistics().by_goal[0]
    for _ in range(100):
        sections.record_segment(AttemptSegment(0, 0, 300, 0, failed=False))
    assert not sections.counts[0, -2:].any()
    assert sections.success > 0.9
    assert sections.compute_start_probabilities()[:3].sum() < 0.25


def test_most_starts_are_just_before_the_failures():
    sections = simulate_attempts(0.5).by_goal[0]
    is_before = (sections.task.start_distances >= 96) & (sections.task.start_distances < 160)
    assert is_before.mean() == 0.2
    assert sections.compute_start_probabilities()[is_before].sum() > 0.55
    assert sections.compute_start_probabilities().min() > 0


def test_a_mastered_stage_keeps_a_small_probability():
    sampler = CurriculumSampler({0: simulate_attempts(0), 1: simulate_attempts(0.8)})
    probabilities = sampler.build_update().start_probabilities
    assert 0.05 < probabilities[: len(probabilities) // 2].sum() < 0.2


def test_the_penalty_is_lowest_near_the_failures_unless_it_is_fixed():
    penalties = simulate_attempts(0.9).by_goal[0].compute_failure_penalties()
    assert (penalties[HAZARD_DISTANCE // 16], penalties[12]) == (2, 30)
    config = CurriculumConfig(rewards={"min_penalty": 5, "max_penalty": 5})
    assert set(simulate_attempts(0.9, config).by_goal[0].compute_failure_penalties()) == {5}


@pytest.mark.parametrize("length", [320.0, 288.0])
def test_stored_counts_also_load_into_a_shorter_task(length):
    saved, loaded = simulate_attempts(0.5), create_statistics(length)
    loaded.load_state_dict(saved.state_dict())
    assert loaded.success == pytest.approx(saved.success, abs=0.01)
    assert len({each.by_goal[0].compute_failure_penalties().argmin() for each in (saved, loaded)}) == 1


def test_unrepresentative_attempts_count_only_in_untried_sections():
    untried, tried = create_statistics(), simulate_attempts(0)
    expected_success = tried.success
    for _ in range(20):
        untried.by_goal[0].record_segment(AttemptSegment(0, 0, 320, 0, False, is_representative=False))
        tried.by_goal[0].record_segment(AttemptSegment(0, 0, 200, 100, True, is_representative=False))
    assert untried.success > 0.95
    assert tried.success == expected_success


def test_real_lives_outweigh_the_estimate_and_are_stored():
    statistics, loaded = simulate_attempts(0.9), create_statistics()
    for _ in range(40):
        statistics.record_life(LifeResult(0, True, 0.25))
    loaded.load_state_dict(statistics.state_dict())
    assert (loaded.success, loaded.damage) == (pytest.approx(0.95, abs=0.02), pytest.approx(0.24, abs=0.01))


@pytest.mark.parametrize(("life_count", "expected"), [(1, 0.5 + 0.25), (2, 0.75 + 0.5)])
def test_expected_stages_count_the_spare_lives(life_count, expected):
    assert compute_expected_stages([0.5, 0.5], life_count) == expected


def test_of_two_equally_weak_stages_the_earlier_limits_games_more_unless_the_later_is_the_focus():
    stages = {stage: simulate_attempts(0.8) for stage in range(2)}
    assert CurriculumSampler(stages, life_count=3).compute_stage_probabilities()[0] > 0.55
    assert CurriculumSampler(stages, life_count=3, focus_stage=1).compute_stage_probabilities()[1] > 0.7


def test_a_lower_penalty_bound_above_the_upper_one_is_refused():
    with pytest.raises(ValueError, match=r"min_penalty 6\S* exceeds max_penalty 5"):
        CurriculumConfig(rewards={"min_penalty": 6, "max_penalty": 5})
