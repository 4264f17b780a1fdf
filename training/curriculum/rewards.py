"""The shaped reward of each step, the end conditions of an attempt, and its statistics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from training.config.curriculum import DEFAULT_CURRICULUM, CurriculumConfig
from training.curriculum.tasks import (
    EXIT_GOAL_ID,
    AttemptSegment,
    AttemptStatistics,
    DamageEvent,
    Float64Array,
    LifeResult,
)

TRUNCATION_REASONS = ("stuck", "time_limit")


class PlayerState(NamedTuple):
    """Columns of a step record, under their own names."""

    stage: int
    health: int
    deaths: int
    progress: int
    steady: int


class GraphPosition(NamedTuple):
    """The player's cell in the `DistanceField`."""

    distance: float
    branch_offset: float = 0.0
    place_variables: Sequence[int] = ()


@dataclass(slots=True)
class Attempt:
    player: PlayerState  # the latest
    goal_id: int
    is_episode: bool  # a real one: from a stage's entrance, with no noise, through failures and exits
    # If false, the attempt counts only in sections with fewer than `StatisticsConfig.min_attempts`.
    is_representative: bool
    start_distance: float | None = None  # of the current segment, once the player has been on the graph
    min_distance: float = 0.0
    position: GraphPosition | None = None  # the latest
    step_count: int = 0
    stalled_steps: float = 0
    life_damage: float = 0  # in this stage, as a fraction of full health
    is_life_counted: bool = False  # from a death or an exit until the player is next on the graph
    end_reason: str = ""

    @property
    def distance(self) -> float:
        return self.position.distance if self.position else 0.0

    def update_position(self, position: GraphPosition | None) -> float:
        """Return the fall in distance. `position` is None off the graph."""
        if position is None:
            return 0.0
        gain = 0.0 if self.start_distance is None else self.distance - position.distance
        self.position = position
        if self.start_distance is None or position.distance < self.min_distance:
            self.min_distance, self.stalled_steps = position.distance, 0
        if self.start_distance is None:
            self.start_distance = position.distance
        return gain


class ShapedStep(NamedTuple):
    reward: float
    is_terminal: bool = False  # after a failure or a goal, no later reward counts towards the step's value


class RewardShaper:
    """An attempt continues after an exit into one of `stages`."""

    def __init__(self, stages: Sequence[int], config: CurriculumConfig = DEFAULT_CURRICULUM) -> None:
        self._stages = stages
        self._rewards, self._limits = config.rewards, config.attempts
        self.full_health = 1  # the highest value of `health` so far
        self.failure_penalties: Mapping[int, Mapping[int, Float64Array]] = {}  # as in `CurriculumUpdate`
        self._section_length = config.statistics.section_length
        self.statistics = AttemptStatistics()

    def record_health(self, health: int) -> None:
        self.full_health = max(self.full_health, health)

    def advance_attempt(
        self,
        attempt: Attempt,
        player: PlayerState,
        position: GraphPosition | None,
        *,
        goal_reached: bool,
        is_game_over: bool = False,
    ) -> ShapedStep:
        """Also set `attempt.end_reason` if the attempt has ended.

        `goal_reached` means the game's ending or, for a goal other than the exit, that goal.
        """
        previous = attempt.player
        if previous.stage not in self._stages:  # the start state was rewound into the previous stage
            attempt.player, attempt.end_reason = player, "time_limit"
            return ShapedStep(0.0)
        if previous.steady:
            self.record_health(previous.health)
        attempt.step_count += 1
        attempt.stalled_steps += 1 if player.steady else self._limits.unsteady_step_weight
        damage_penalty = self._record_damage(attempt, player) if player.health < previous.health else 0.0
        if player.deaths > previous.deaths or (is_game_over and not goal_reached):
            self._end_life(attempt, cleared=False, reason="death")
            step = self._record_failure(attempt, "death")
        elif player.stage != previous.stage and attempt.goal_id != EXIT_GOAL_ID:
            # A start state may already be leaving the stage, as in a door animation.
            if attempt.min_distance == attempt.start_distance:
                attempt.start_distance = None
            step = self._record_failure(attempt, "setback")
        elif goal_reached or player.stage != previous.stage:
            attempt.min_distance = 0.0
            self._end_segment(attempt, failed=False)
            self._end_life(attempt, cleared=True, reason="stage_cleared")
            if goal_reached or player.stage not in self._stages:
                attempt.end_reason = "stage_cleared" if attempt.goal_id == EXIT_GOAL_ID else "arrived"
            step = ShapedStep(self._rewards.goal_reward, True)
        else:
            step = self._advance_within_stage(attempt, player, position)
        attempt.player = player
        return ShapedStep(step.reward - damage_penalty, step.is_terminal)

    def _record_damage(self, attempt: Attempt, player: PlayerState) -> float:
        """Return the penalty."""
        previous = attempt.player
        fraction = (previous.health - player.health) / max(self.full_health, previous.health)
        attempt.life_damage += fraction
        if attempt.is_representative:
            event = DamageEvent(previous.stage, attempt.goal_id, attempt.distance, fraction)
            self.statistics.damage_events.append(event)
        return self._rewards.damage_penalty * fraction

    def _advance_within_stage(
        self, attempt: Attempt, player: PlayerState, position: GraphPosition | None
    ) -> ShapedStep:
        reward, limits = 0.0, self._limits
        if player.progress > attempt.player.progress and attempt.goal_id == EXIT_GOAL_ID:
            reward = self._rewards.progress_reward * (player.progress - attempt.player.progress)
            attempt.stalled_steps = 0
        if position and attempt.is_life_counted:
            attempt.is_life_counted, attempt.life_damage = False, 0
        if position and attempt.position and self._is_longer_branch(attempt.position, position):
            self._end_segment(attempt, failed=False)
        gain = attempt.update_position(position)
        if gain < -limits.setback_distance:
            return self._record_failure(attempt, "setback")
        if attempt.stalled_steps >= (
            limits.episode_stall_steps if attempt.is_episode else limits.stall_steps
        ):
            self._end_segment(attempt, failed=True)
            self._end_life(attempt, cleared=False, reason="stuck")
            attempt.end_reason = "stuck"
        elif not (attempt.is_episode or attempt.stalled_steps) and attempt.step_count >= limits.short_steps:
            self._end_segment(attempt, failed=False)
            attempt.end_reason = "time_limit"
        return ShapedStep(reward + gain / self._rewards.distance_per_reward)

    def _is_longer_branch(self, previous: GraphPosition, current: GraphPosition) -> bool:
        """Whether a setback is due to a `place` variable and not to the position, as after reading a sign."""
        if current.place_variables == previous.place_variables:
            return False
        rise, threshold = current.distance - previous.distance, self._limits.setback_distance
        unexplained_rise = rise - (current.branch_offset - previous.branch_offset)
        return rise > threshold and unexplained_rise < self._limits.branch_tolerance * threshold

    def _record_failure(self, attempt: Attempt, reason: str) -> ShapedStep:
        self._end_segment(attempt, failed=True)
        if not attempt.is_episode:
            attempt.end_reason = reason
        penalties = self.failure_penalties[attempt.player.stage][attempt.goal_id]
        section = min(int(attempt.min_distance) // self._section_length, len(penalties) - 1)
        return ShapedStep(-float(penalties[section]), True)

    def _end_life(self, attempt: Attempt, *, cleared: bool, reason: str) -> None:
        if not attempt.is_episode:
            return
        if cleared or not attempt.is_life_counted:
            self.statistics.lives.append(LifeResult(attempt.player.stage, cleared, attempt.life_damage))
        attempt.is_life_counted, attempt.stalled_steps = True, 0
        if attempt.step_count >= self._limits.episode_steps:
            attempt.end_reason = reason

    def _end_segment(self, attempt: Attempt, *, failed: bool) -> None:
        if attempt.start_distance is not None:
            self.statistics.segments.append(
                AttemptSegment(
                    attempt.player.stage,
                    attempt.goal_id,
                    attempt.start_distance,
                    attempt.min_distance,
                    failed,
                    attempt.is_representative,
                )
            )
        attempt.start_distance = None
