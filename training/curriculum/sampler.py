"""The trainer's side of the curriculum: the job for the workers, and the distribution of start states."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pyagent.emulator.game import Game
from pyagent.envs.config import EnvConfig
from pyagent.state.distance_field import DistanceField
from pyagent.state.features import list_own_variables
from pyagent.state.observer import StateMap
from training.config.curriculum import DEFAULT_CURRICULUM, CurriculumConfig
from training.curriculum.statistics import StageStatistics, normalize_weights
from training.curriculum.tasks import (
    EXIT_GOAL_ID,
    AttemptStatistics,
    CurriculumUpdate,
    Float64Array,
    TaskConfig,
    TaskStart,
)
from training.sampling.messages import Job, decode_message, encode_message


def compute_expected_stages(successes: Sequence[float], life_count: int) -> float:
    """Return the mean number of stages that a game clears, if one life clears each with its probability."""
    arrivals, total = np.eye(life_count)[0], 0.0  # by the number of lives lost
    for success in successes:
        for lost in range(1, life_count):
            arrivals[lost] += arrivals[lost - 1] * (1 - success)
        arrivals *= success
        total += arrivals.sum()
    return total


class CurriculumSampler:
    """The stages on which one policy trains together. It updates the `StageStatistics` that it is given."""

    def __init__(
        self,
        stages: Mapping[int, StageStatistics],
        config: CurriculumConfig = DEFAULT_CURRICULUM,
        *,
        life_count: int = 1,
        focus_stage: int | None = None,
        penalty_stages: Mapping[int, StageStatistics] | None = None,
    ) -> None:
        """`penalty_stages` set the failure penalties, if another policy learns from the rewards."""
        self._penalty_stages = penalty_stages or stages
        self._stages = dict(sorted(stages.items()))
        self._config, self._life_count, self._focus_stage = config, life_count, focus_stage

    def build_job(
        self, game: Game, env_config: EnvConfig, rollout_length: int, *, student: bool, released: bool = False
    ) -> Job:
        """This replaces the end conditions of `env_config`. `released` adds version 1 teachers' tiles."""
        states: list[bytes] = []
        region_keys, starts, entrances, goals = [], [], [], {}
        for statistics in self._stages.values():
            entrances.append(TaskStart(len(states), EXIT_GOAL_ID))
            for goal_id, task in statistics.stage_tasks.tasks.items():
                goals[goal_id] = task.goal
                starts += [TaskStart(len(states) + index, goal_id) for index in task.state_indices.tolist()]
            states += statistics.stage_tasks.states
            region_keys += statistics.stage_tasks.region_keys
        task_config = TaskConfig(
            config=self._config,
            is_student=student,
            has_released_teachers=released,
            stages=list(self._stages),
            goals=goals,
            state_map=self.build_state_map(game),
            states=states,
            region_keys=region_keys,
            starts=starts,
            entrances=entrances,
            initial_update=self.build_update(),
        )
        overrides = {"max_steps": 0, "stuck_steps": 0, "terminal_on_life_loss": False}
        return Job(env_config.model_copy(update=overrides), rollout_length, encode_message(task_config))

    def build_state_map(self, game: Game, *, exit_only: bool = False) -> StateMap:
        fields = (
            (goal_id, task.distance_field)
            for statistics in self._stages.values()
            for goal_id, task in statistics.stage_tasks.tasks.items()
            if goal_id == EXIT_GOAL_ID or not exit_only
        )
        return StateMap(list_own_variables(game), game.place, DistanceField.merge_fields(fields))

    def build_update(self) -> CurriculumUpdate:
        stage_probabilities, parts = self.compute_stage_probabilities(), []
        for probability, statistics in zip(stage_probabilities, self._stages.values(), strict=True):
            tasks = statistics.by_goal.values()
            weights = np.array([1 + self._config.starts.min_task_weight - each.success for each in tasks])
            for weight, each in zip(normalize_weights(weights), tasks, strict=True):
                parts.append(probability * weight * each.compute_start_probabilities())
        penalties = {
            stage: {goal_id: each.compute_failure_penalties() for goal_id, each in statistics.by_goal.items()}
            for stage, statistics in self._penalty_stages.items()
        }
        return CurriculumUpdate(normalize_weights(np.concatenate(parts)), stage_probabilities, penalties)

    def compute_stage_probabilities(self) -> Float64Array:
        """Weight each stage by the stages that a whole game would gain if it never failed, and by its damage.

        Mastered stages keep a weight, so that they are not forgotten.
        """
        config, statistics = self._config.starts, list(self._stages.values())
        successes = [each.success for each in statistics]
        gains = np.array(
            [
                compute_expected_stages([*successes[:index], 1, *successes[index + 1 :]], self._life_count)
                for index in range(len(successes))
            ]
        ) - compute_expected_stages(successes, self._life_count)
        failures, damages = 1 - np.array(successes), np.array([each.damage for each in statistics])
        # The gains keep the scale of the failure rates, and only shift weight between the stages.
        weights = failures + failures.sum() * normalize_weights(gains.clip(min=1e-9))
        probabilities = normalize_weights(
            weights / 2 + config.damage_weight * damages + config.min_task_weight
        )
        if self._focus_stage is None:
            return probabilities
        probabilities *= 1 - config.focus_fraction
        probabilities[list(self._stages).index(self._focus_stage)] += config.focus_fraction
        return probabilities

    def record_statistics(self, messages: Iterable[bytes]) -> None:
        """`messages` is a batch's `task_statistics`."""
        for message in messages:
            statistics = decode_message(AttemptStatistics, message)
            for event in statistics.damage_events:
                self._stages[event.stage].by_goal[event.goal_id].record_damage(event)
            for segment in statistics.segments:
                self._stages[segment.stage].by_goal[segment.goal_id].record_segment(segment)
            for life in statistics.lives:
                self._stages[life.stage].record_life(life)
