import pytest

from pyagent.emulator.game import Phrase
from pyagent.goals import planner as planning
from pyagent.goals.goal_map import EXIT, Goal, GoalDistances, GoalMap, StageGoalMap
from pyagent.goals.planner import Planner, compute_step_limit

PHRASES = (Phrase(text="go to room #", coordinate="room", value=None),)
# Room 0 leads to a dead end downstairs in room 1, and by room 2 to its upper floor, and on to room 3.
CELLS = [(0, 0), (1, 0), (2, 0), (1, 1), (3, 1)]


def create_room_goal(number):
    return Goal("room", number)


def create_distances(goal, number, distances, arrivals):
    return GoalDistances(goal=goal, number=number, distances=distances, rooms=[0] * 5, arrivals=arrivals)


def create_state(cell, **changes):
    game_state = {"stage": 1, "deaths": 0, "steady": 1, "playing": 1}
    return game_state | {"room": CELLS[cell][0], "y": 16 * CELLS[cell][1]} | changes


@pytest.fixture
def planner():
    goal_distances = [
        create_distances(EXIT, 0, [400, 450, 300, 200, 100], [-1] * 5),
        create_distances(create_room_goal(0), 7, [0, 50, 100, -1, -1], [0] * 5),
        create_distances(create_room_goal(1), 8, [50, 0, 100, 0, 100], [1, 1, 3, 3, 3]),
        create_distances(create_room_goal(2), 9, [100, 150, 0, -1, -1], [2] * 5),
        create_distances(create_room_goal(3), 10, [300, 350, 200, 100, 0], [4] * 5),
    ]
    return Planner(
        GoalMap(
            units={"room": 1, "y": 16}, stages={1: StageGoalMap(cells=CELLS, goal_distances=goal_distances)}
        ),
        PHRASES,
    )


def test_a_far_goal_is_split_into_subgoals_that_skip_the_dead_end(planner):
    planner.set_goals([create_room_goal(3)], create_state(0))
    numbers = [planner.number]
    for cell in (2, 3):
        planner.update_goal(create_state(cell))
        numbers.append(planner.number)
    assert numbers == [9, 8, 10]
    planner.update_goal(create_state(4))
    assert (planner.number, planner.caption) == (0, "goal: play on (done: go to room 3)")


def test_the_caption_says_what_the_goal_is_for_and_why_it_changed(planner):
    planner.set_goals([create_room_goal(3)], create_state(0))
    planner.update_goal(create_state(2))
    assert planner.caption == "goal: go to room 1, to go to room 3 (done: go to room 2)"


def test_goals_are_pursued_in_order_and_a_reached_one_is_skipped(planner):
    planner.set_goals([create_room_goal(0), create_room_goal(1), create_room_goal(0)], create_state(0))
    assert planner.number == 8
    planner.update_goal(create_state(1))
    assert planner.number == 7


def test_it_replans_only_when_a_goal_is_reached_or_has_failed(planner, monkeypatch):
    calls, find_subgoal = [], planning.find_nearest_subgoal
    monkeypatch.setattr(
        planning, "find_nearest_subgoal", lambda *arguments: calls.append(1) or find_subgoal(*arguments)
    )
    planner.set_goals([create_room_goal(2)], create_state(0))
    for _ in range(compute_step_limit(100) - 1):
        planner.update_goal(create_state(0))
    assert len(calls) == 1
    planner.update_goal(create_state(0))
    assert len(calls) == 2
    assert "took too long" in planner.caption


def test_a_goal_is_given_up_after_three_lost_lives(planner):
    planner.set_goals([create_room_goal(2)], create_state(0))
    for deaths in (1, 2):
        planner.update_goal(create_state(0, deaths=deaths))
        assert planner.number == 9
    planner.update_goal(create_state(0, deaths=3))
    assert planner.number == 0
    assert "given up" in planner.caption


@pytest.mark.parametrize(
    ("goal", "reason"), [(create_room_goal(0), "no path known"), (create_room_goal(77), "not learnt")]
)
def test_an_impossible_goal_is_dropped_with_its_reason(planner, goal, reason):
    planner.set_goals([goal], create_state(4))
    assert planner.number == 0
    assert reason in planner.caption


def test_off_the_map_it_targets_the_goal_itself(planner):
    planner.set_goals([create_room_goal(3)], create_state(0, steady=0))
    assert planner.number == 10
    planner.update_goal(create_state(0))
    assert planner.number == 9


def test_a_goal_map_that_does_not_fit_its_cells_is_rejected():
    with pytest.raises(ValueError, match="does not fit"):
        StageGoalMap(cells=CELLS, goal_distances=[create_distances(create_room_goal(1), 1, [0] * 5, [9] * 5)])
