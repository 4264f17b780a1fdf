import pytest

from training.config.curriculum import DEFAULT_CURRICULUM
from training.curriculum.rewards import Attempt, GraphPosition, PlayerState, RewardShaper
from training.curriculum.tasks import AttemptSegment, LifeResult

START = PlayerState(stage=1, health=32, deaths=0, progress=0, steady=1)
PENALTY = 7.0
REWARDS, LIMITS = DEFAULT_CURRICULUM.rewards, DEFAULT_CURRICULUM.attempts


def start_attempt(goal_id=0, *, is_episode=False, stages=(1,)):
    """Return the attempt, its statistics, and a function that takes one step."""
    shaper, attempt = RewardShaper(stages), Attempt(START, goal_id, is_episode, True)
    shaper.failure_penalties = {1: {goal_id: [PENALTY]}}
    attempt.update_position(GraphPosition(200))

    def step(position=None, **changes):
        return shaper.advance_attempt(attempt, START._replace(**changes), position, goal_reached=False).reward

    return attempt, shaper.statistics, step


def test_the_reward_follows_the_distance_and_is_zero_off_the_graph():
    _, _, step = start_attempt()
    rewards = [step(GraphPosition(180)), step(None), step(GraphPosition(190))]
    assert rewards == [20 / REWARDS.distance_per_reward, 0, -10 / REWARDS.distance_per_reward]


def test_damage_is_charged_as_a_fraction_of_the_highest_health():
    _, _, step = start_attempt()
    assert [step(health=health) for health in (30, 28, 64, 62)] == [-0.5, -0.5, 0, -0.25]


@pytest.mark.parametrize("is_episode", [False, True])
@pytest.mark.parametrize(
    ("deaths", "position", "reason"),
    [
        (1, None, "death"),
        (0, GraphPosition(201 + LIMITS.setback_distance, place_variables=[1]), "setback"),
        (0, GraphPosition(500, branch_offset=300), "setback"),
    ],
)
def test_a_failure_ends_an_attempt_unless_it_is_a_real_episode(deaths, position, reason, is_episode):
    attempt, statistics, step = start_attempt(is_episode=is_episode)
    assert step(position, deaths=deaths) == -PENALTY
    assert attempt.end_reason == ("" if is_episode else reason)
    assert statistics.segments == [AttemptSegment(1, 0, 200, 200, failed=True)]


def test_a_switch_to_a_longer_branch_is_no_failure_and_costs_nothing():
    attempt, statistics, step = start_attempt()
    rewards = [step(GraphPosition(distance, 300, [2])) for distance in (500, 480)]
    assert (rewards, attempt.end_reason) == ([0, 20 / REWARDS.distance_per_reward], "")
    assert statistics.segments == [AttemptSegment(1, 0, 200, 200, failed=False)]


@pytest.mark.parametrize(
    ("goal_id", "reward", "reason"), [(0, REWARDS.goal_reward, "stage_cleared"), (5, -PENALTY, "setback")]
)
def test_leaving_the_stage_is_rewarded_only_if_that_is_the_goal(goal_id, reward, reason):
    attempt, _, step = start_attempt(goal_id)
    assert (step(stage=2), attempt.end_reason) == (reward, reason)


def test_a_start_state_that_was_already_leaving_the_stage_is_not_counted():
    _, statistics, step = start_attempt(goal_id=5)
    step(stage=2)
    assert not statistics.segments


@pytest.mark.parametrize(
    ("speed", "expected"),
    [(0, ("stuck", LIMITS.stall_steps, True)), (1, ("time_limit", LIMITS.short_steps, False))],
)
def test_a_stall_is_a_failure_and_the_step_limit_is_not(speed, expected):
    attempt, statistics, step = start_attempt()
    while not attempt.end_reason:
        step(GraphPosition(attempt.distance - speed))
    assert (attempt.end_reason, attempt.step_count, statistics.segments[0].failed) == expected


def test_a_real_episode_reports_each_life_once_and_carries_its_health_into_the_next_stage():
    attempt, statistics, step = start_attempt(is_episode=True, stages=(1, 2))
    step(GraphPosition(190), health=24)
    step(health=24, deaths=1)
    step(health=0, deaths=1)
    step(GraphPosition(200), deaths=1)
    step(GraphPosition(100), health=28, deaths=1)
    step(stage=2, health=28, deaths=1)
    step(GraphPosition(900), stage=2, health=28, deaths=1)
    assert not attempt.end_reason
    while not attempt.end_reason:
        step(stage=2, health=26, deaths=1)
    assert statistics.lives == [
        LifeResult(1, False, 0.25),
        LifeResult(1, True, 0.125),
        LifeResult(2, False, 0.0625),
    ]
