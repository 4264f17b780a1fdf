"""Splits an instruction into subgoals. It reads the game state, so its play counts as assisted."""

from collections import deque
from collections.abc import Iterable

from pyagent.emulator.game import Phrase
from pyagent.goals.goal_map import EXIT, GameState, Goal, GoalDistances, GoalMap, StageGoalMap

_MAX_DETOUR = 40  # the path cost that a subgoal may add to the shortest path
_MAX_FAILURES = 3  # after which a goal of an instruction is dropped
_LOCATE_TIMEOUT_STEPS = 30  # to enter a mapped cell, after which the goal itself is the subgoal


def compute_step_limit(distance: int) -> int:
    """Return the steps after which a goal has failed. `distance` is a path cost, which exceeds real steps."""
    return 300 + 2 * distance


class Planner:
    """`number` is the policy's goal input. With no instruction it is 0, the stage's exit."""

    def __init__(self, goal_map: GoalMap, phrases: tuple[Phrase, ...]) -> None:
        self._goal_map = goal_map
        self._phrases = phrases
        self._goals: deque[Goal] = deque()
        self._subgoal: Goal | None = None  # None until it is selected
        self._remaining_steps = self._failure_count = 0
        self._stage = self._deaths = 0
        self._reason = "no instruction"
        self.number = 0
        self.caption = self._format_caption(EXIT)

    def set_goals(self, goals: Iterable[Goal], game_state: GameState) -> None:
        """Replace the current instruction with `goals`."""
        self._goals = deque(goals)
        self._stage, self._deaths, self._failure_count = game_state["stage"], game_state["deaths"], 0
        self._schedule_replan("told")
        self.update_goal(game_state)

    def update_goal(self, game_state: GameState) -> None:
        """Call after each step. It replans only when a goal is reached or has failed."""
        if not self._goals:
            return
        self._remaining_steps -= 1
        if game_state["stage"] != self._stage:
            self._stage = game_state["stage"]
            self._pop_goal("done" if self._goals[0] == EXIT else "the stage ended before")
        elif game_state["deaths"] != self._deaths:
            self._deaths = game_state["deaths"]
            self._record_failure("a life was lost")
        elif self._subgoal and self._remaining_steps <= 0:
            self._record_failure("it took too long")
        elif self._subgoal and self._subgoal != self._goals[0] and self._subgoal.is_reached(game_state):
            self._schedule_replan(f"done: {self._subgoal.format_phrase(self._phrases)}")
        while self._goals and game_state["playing"]:
            if self._goals[0].is_reached(game_state):
                self._pop_goal("done")
            elif self._subgoal or self._select_subgoal(game_state):
                break

    def _select_subgoal(self, game_state: GameState) -> bool:
        """Return False if the goal is unreachable and was dropped."""
        stage = self._goal_map.stages.get(self._stage)
        target = stage and stage.get_distances(self._goals[0])
        if not (stage and target):
            self._pop_goal("not learnt in this stage")
            return False
        cell = self._goal_map.find_cell(game_state)
        if cell is not None and target.distances[cell] < 0:
            self._pop_goal("no path known from here")
            return False
        if cell is not None:
            target = find_nearest_subgoal(stage, target, cell)
        if cell is not None or self._remaining_steps <= 0:
            self._subgoal = target.goal
            self._remaining_steps = compute_step_limit(
                max(target.distances) if cell is None else target.distances[cell]
            )
        self.number, self.caption = target.number, self._format_caption(target.goal)
        return True

    def _record_failure(self, reason: str) -> None:
        self._failure_count += 1
        if self._failure_count < _MAX_FAILURES:
            self._schedule_replan(reason)
        else:
            self._pop_goal(f"{reason}, so given up")

    def _pop_goal(self, reason: str) -> None:
        self._failure_count = 0
        self._schedule_replan(f"{reason}: {self._goals.popleft().format_phrase(self._phrases)}")
        self.number, self.caption = 0, self._format_caption(EXIT)

    def _schedule_replan(self, reason: str) -> None:
        self._subgoal, self._reason, self._remaining_steps = None, reason, _LOCATE_TIMEOUT_STEPS

    def _format_caption(self, subgoal: Goal) -> str:
        if not self._goals:
            return f"goal: play on ({self._reason})"
        suffix = "" if subgoal == self._goals[0] else f", to {self._goals[0].format_phrase(self._phrases)}"
        return f"goal: {subgoal.format_phrase(self._phrases)}{suffix} ({self._reason})"


def find_nearest_subgoal(stage: StageGoalMap, target: GoalDistances, cell: int) -> GoalDistances:
    """Return the nearest goal whose path ends on the path to `target`.

    The next room may not qualify, since its nearest entrance can be on another floor.
    """

    def is_on_path(other: GoalDistances) -> bool:
        arrival = other.arrivals[cell]
        if other.distances[cell] <= 0 or arrival < 0:
            return False
        remaining_distance = target.distances[arrival]
        return (
            0 <= remaining_distance < target.distances[cell]
            and other.distances[cell] + remaining_distance <= target.distances[cell] + _MAX_DETOUR
        )

    return min(
        [target, *filter(is_on_path, stage.goal_distances)], key=lambda candidate: candidate.distances[cell]
    )
