"""Where a policy fails and takes damage in a stage, by section of distance from the goal."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np

from training.config.curriculum import DEFAULT_CURRICULUM, CurriculumConfig
from training.curriculum.tasks import (
    EXIT_GOAL_ID,
    AttemptSegment,
    DamageEvent,
    Float64Array,
    GoalTask,
    LifeResult,
    StageTasks,
)


class SectionStatistics:
    """One policy's results in one task. Section 0 is nearest to the goal."""

    def __init__(self, task: GoalTask, config: CurriculumConfig = DEFAULT_CURRICULUM) -> None:
        self.task = task
        self._config, self._start_config, self._reward_config = (
            config.statistics,
            config.starts,
            config.rewards,
        )
        section_length = self._config.section_length
        self._start_sections = np.minimum(task.start_distances, task.length).astype(int) // section_length
        # Checkpoints store these three rows.
        self.counts = np.zeros((3, int(task.length) // section_length + 1))
        self._attempts, self._failures, self._damage = self.counts

    @property
    def success(self) -> float:
        """The probability that one life covers the whole task. Untried sections lower it."""
        config = self._config
        decay = np.exp(-self._compute_nearby_attempts() / config.prior_decay_attempts)
        failures = self._failures + config.prior_failure_rate * config.prior_attempts * decay
        return float(np.prod(1 - failures / (self._attempts + config.prior_attempts)))

    @property
    def damage(self) -> float:
        """The fraction of full health lost over the whole task."""
        return float((self._damage / (self._attempts + 1)).sum())

    def record_segment(self, segment: AttemptSegment) -> None:
        config, last_section = self._config, len(self._attempts) - 1
        if segment.min_distance // config.section_length > last_section + config.lookahead_sections:
            return
        end, start = self._get_section(segment.min_distance), self._get_section(segment.start_distance)
        start -= config.warm_up_sections if start < last_section else 0
        if end > start or (not segment.is_representative and self._attempts[start] >= config.min_attempts):
            return
        self.counts[:, end : start + 1] *= 1 - 1 / config.window
        self._attempts[end : start + 1] += 1
        self._failures[end] += segment.failed

    def record_damage(self, event: DamageEvent) -> None:
        self._damage[self._get_section(event.distance)] += event.health_fraction

    def compute_start_probabilities(self) -> Float64Array:
        """Return a probability for each start state, highest just before failures and damage."""
        prior, prioritized_fraction = self._config.prior_attempts, self._start_config.prioritized_fraction
        priorities = (self._failures + self._damage) / (self._attempts + prior)
        priorities += self._start_config.untried_priority / (self._compute_nearby_attempts() + prior)
        upcoming = np.convolve(priorities, np.ones(self._config.lookahead_sections))[self._start_sections]
        # A section's probability must not depend on how many start states it has.
        uniform = 1 / np.bincount(self._start_sections)[self._start_sections]
        probabilities = prioritized_fraction * normalize_weights(upcoming * uniform)
        probabilities += (1 - prioritized_fraction) * normalize_weights(uniform)
        return probabilities

    def compute_failure_penalties(self) -> Float64Array:
        """Return each section's penalty, which rises as failures near it become rare.

        A fixed penalty either stops an untrained policy from trying, or lets a trained one take risks.
        """
        config, radius = self._reward_config, self._reward_config.penalty_radius
        rates = (self._failures + config.prior_failure_rate) / (self._attempts + 1)
        nearby_rates = np.convolve(rates, np.ones(2 * radius + 1))[radius : radius + len(rates)]
        return np.clip(config.expected_penalty / nearby_rates, config.min_penalty, config.max_penalty)

    def _get_section(self, distance: float) -> int:
        return min(int(distance) // self._config.section_length, len(self._attempts) - 1)

    def _compute_nearby_attempts(self) -> Float64Array:
        """A section that no attempt enters, as at the far end of a branch, takes the next ones' mean."""
        width = self._config.lookahead_sections
        means = np.convolve(self._attempts, np.ones(width) / width)[: len(self._attempts)]
        return np.maximum(self._attempts, means)


class StageStatistics:
    """One policy's results in a stage: its lives in real episodes, and the sections of every task."""

    def __init__(self, stage_tasks: StageTasks, config: CurriculumConfig = DEFAULT_CURRICULUM) -> None:
        self.stage_tasks = stage_tasks
        self.by_goal = {
            goal_id: SectionStatistics(task, config) for goal_id, task in stage_tasks.tasks.items()
        }
        self._decay = 1 - 1 / config.statistics.life_window
        self._life_totals = np.zeros(3)  # decaying sums of lives, of those that cleared, and of damage

    @property
    def life_count(self) -> float:
        """The recent lives of real episodes."""
        return float(self._life_totals[0])

    @property
    def success(self) -> float:
        """The fraction of those that cleared the stage, with the sections' estimate as one more life.

        With goals besides the exit, it is the mean of that and of their estimates.
        """
        estimates = {goal_id: each.success for goal_id, each in self.by_goal.items()}
        estimates[EXIT_GOAL_ID] = (self._life_totals[1] + estimates[EXIT_GOAL_ID]) / (self.life_count + 1)
        return fmean(estimates.values())

    @property
    def damage(self) -> float:
        """The mean fraction of full health that one of those lives lost."""
        return float(self._life_totals[2] + self.by_goal[EXIT_GOAL_ID].damage) / (self.life_count + 1)

    def record_life(self, life: LifeResult) -> None:
        self._life_totals = self._decay * self._life_totals + (1, life.cleared, life.damage)

    def state_dict(self) -> dict[str, Any]:
        sections = {goal_id: statistics.counts.tolist() for goal_id, statistics in self.by_goal.items()}
        return {"sections": sections, "lives": self._life_totals.tolist()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Sections are numbered from the goal, so the counts still apply after the graph has grown."""
        self._life_totals[:] = state.get("lives", 0)
        sections = state.get("sections", {})
        for goal_id in sections.keys() & self.by_goal.keys():
            counts, saved_counts = self.by_goal[goal_id].counts, np.array(sections[goal_id])
            counts[:, : saved_counts.shape[1]] = saved_counts[:, : counts.shape[1]]


def normalize_weights(weights: Float64Array) -> Float64Array:
    return weights / float(weights.sum())
