"""Plans each rollout: its stage, its length and its keys, from the search's recent progress."""

import random
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel, NonNegativeInt

from training.config.search import SearchConfig
from training.exploration.archive import Archive


class RolloutPlan(NamedTuple):
    stage: int
    by_novelty: bool
    step_count: int
    max_wait_steps: int
    use_all_actions: bool
    continue_after_death: bool


class StrategyState(BaseModel):
    """The strategy as archive.bin stores it; the field names are keys of that format."""

    stalled: tuple[NonNegativeInt, tuple[int, int]]  # stalled rollouts, then (frontier, region count)
    deaths: NonNegativeInt
    fine: list[int]


class SearchStrategy:
    def __init__(self, archive: Archive, config: SearchConfig, generator: random.Random) -> None:
        self._archive = archive
        self._config = config
        self._generator = generator
        self.stalled_rollouts = 0  # in the frontier stage, since it last gained a region
        self.max_deaths = 0
        self.fine_stages: set[int] = set()
        self._coverage = (0, 0)  # the frontier and its region count when the stall began
        self._failed_backtracks: Counter[int] = Counter()  # by stage, since its crossing last improved
        escalation = config.escalation
        levels = (
            (escalation.long_rollouts_after, "waits and longer rollouts"),
            (escalation.fine_cells_after, "finer cells"),
            (escalation.all_actions_after, "keys outside the action set"),
        )
        self._levels = [(threshold, text) for threshold, text in levels if threshold]

    def get_state(self) -> StrategyState:
        return StrategyState(
            stalled=(self.stalled_rollouts, self._coverage),
            deaths=self.max_deaths,
            fine=sorted(self.fine_stages),
        )

    def set_state(self, state: StrategyState) -> None:
        self.stalled_rollouts, self._coverage = state.stalled
        self.max_deaths, self.fine_stages = state.deaths, set(state.fine)

    def describe_new_escalation(self) -> str:
        """Name the escalation levels whose threshold is the current stall length; usually none."""
        return " and ".join(text for threshold, text in self._levels if threshold == self.stalled_rollouts)

    def record_improved_entrance(self, stage: int) -> None:
        self._failed_backtracks[stage - 1] = self._failed_backtracks[stage] = 0

    def plan_search_rollout(self) -> RolloutPlan:
        """Plan a rollout in the frontier stage, or in an earlier one that loses resources."""
        archive, generator, escalation = self._archive, self._generator, self._config.escalation
        frontier = archive.frontier
        if (coverage := (frontier, len(archive.regions[frontier]))) != self._coverage:
            self._coverage, self.stalled_rollouts = coverage, 0
        if weights := self._compute_backtrack_weights():
            probability = sum(weights.values()) * (1 + self._get_level(self.stalled_rollouts))
            if generator.random() < min(self._config.backtracking.max_probability, probability):
                (stage,) = generator.choices(list(weights), list(weights.values()))
                self._failed_backtracks[stage] += 1
                return self.plan_rollout(stage)
        self.stalled_rollouts += 1
        if 0 < escalation.fine_cells_after <= self.stalled_rollouts:
            self.fine_stages.add(frontier)
        if escalation.extra_death_interval and self.stalled_rollouts % escalation.extra_death_interval == 0:
            resource = archive.get_best_entry().resources[0]
            self.max_deaths += 0 < resource < archive.max_resource * escalation.low_resource_fraction
        return self.plan_rollout(frontier, self.stalled_rollouts)

    def plan_rollout(self, stage: int, stalled_rollouts: int = 0) -> RolloutPlan:
        """Plan a rollout in `stage`, at the escalation level that `stalled_rollouts` has reached."""
        draw, config = self._generator.random, self._config
        rollout, escalation = config.rollout, config.escalation
        is_stalled = 0 < escalation.long_rollouts_after <= stalled_rollouts
        is_long = is_stalled and draw() < escalation.long_probability
        max_wait_steps = rollout.max_wait_steps * self._get_level(stalled_rollouts)
        has_all_actions = 0 < escalation.all_actions_after <= stalled_rollouts
        is_crossed = stage + 1 in self._archive.entrances
        return RolloutPlan(
            stage=stage,
            by_novelty=not is_crossed and draw() < config.selection.novelty_probability,
            step_count=rollout.steps * (rollout.long_multiplier if is_long else 1),
            max_wait_steps=max_wait_steps if is_stalled and draw() < escalation.wait_probability else 0,
            use_all_actions=has_all_actions and draw() < escalation.all_actions_probability,
            continue_after_death=self.max_deaths > 0 and draw() < escalation.continue_after_death_probability,
        )

    def _get_level(self, stalled_rollouts: int) -> int:
        return sum(stalled_rollouts >= threshold for threshold, _ in self._levels)

    def _compute_backtrack_weights(self) -> dict[int, float]:
        """Weight each stage since the last refill by the share of the first resource lost in it."""
        archive, config = self._archive, self._config.backtracking
        weights: dict[int, float] = {}
        for next_stage, stage in pairwise(sorted(archive.entrances, reverse=True)):
            remaining = archive.entrances[next_stage].resources[0]
            if remaining >= archive.max_resource:
                break
            if (loss := archive.entrances[stage].resources[0] - remaining) > 0 and stage in archive.stages:
                decay = 1 + self._failed_backtracks[stage] / config.decay_rollouts
                weights[stage] = config.loss_weight * loss / archive.max_resource / decay
        return weights
