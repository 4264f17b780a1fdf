"""Decides when a new stage starts, and limits the length of each phase."""

from collections.abc import Callable, Collection

from training.config.schedule import ScheduleConfig
from training.run.budget import Budget


class StageScheduler:
    def __init__(self, config: ScheduleConfig, budget: Budget, last_stage: int) -> None:
        self._config, self._budget, self._last_stage = config, budget, last_stage
        self._reserved = config.consolidation_fraction * budget.remaining
        self._initial_remaining = self.remaining

    @property
    def remaining(self) -> float:
        """The amount of the budget before the consolidation."""
        return max(0.0, self._budget.remaining - self._reserved)

    @property
    def teacher_learning_rate_fraction(self) -> float:
        decay_length = self._config.teacher_decay_fraction * self._initial_remaining
        fraction = self.remaining / decay_length if self.remaining < decay_length else 1
        return max(self._config.final_learning_rate_fraction, fraction)

    def should_start_stage(self, stage: int, teacher_successes: Collection[float]) -> bool:
        """A budget that cannot cover every stage goes to those that a game would otherwise not get past."""
        if not teacher_successes:
            return True
        stage_count = self._budget.convert_to_steps(self.remaining) / self._config.steps_per_stage
        is_passable = min(teacher_successes) >= self._config.advance_success
        return stage_count > self._last_stage - stage + 1 or (is_passable and stage_count >= 0.5)

    def create_limit(self, fraction: float) -> Callable[[], bool]:
        """Returns a test that holds once `fraction` of the remaining budget is spent."""
        allowance = max(fraction * self.remaining, self._config.min_phase_fraction * self._budget.total)
        end = max(0.0, self.remaining - allowance)
        return lambda: self.remaining <= end

    def create_iteration_limit(self, stage: int | None, *, student: bool) -> Callable[[], bool]:
        """Returns the limit of a phase on the new `stage`, or with None on all stages alike."""
        config = self._config
        share = config.student_fraction if student else 1 - config.student_fraction
        stage_share = 0 if stage is None else config.new_stage_fraction / max(1, self._last_stage - stage + 1)
        has_had_share, is_at_end = (
            self.create_limit(share * stage_share),
            self.create_limit(1 if student else share),
        )
        end_steps = self._budget.get_step_count() + share * config.steps_per_stage
        return lambda: is_at_end() or (has_had_share() and self._budget.get_step_count() >= end_steps)
