"""Scores a policy on random goals, from random positions on a route."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Self, override

from pydantic import BaseModel

from pyagent.emulator.client import Setup
from pyagent.emulator.protocol import INPUT
from pyagent.envs.config import EnvConfig
from pyagent.envs.core import EnvCore
from pyagent.envs.seat import EnvState
from pyagent.envs.starts import follow_route
from pyagent.errors import InputError
from pyagent.evaluation.batch import BatchEpisode, EnvBatch
from pyagent.evaluation.runner import MAX_PARALLEL_ENVS, create_episode_rng
from pyagent.evaluation.statistics import (
    SUCCESS_REASONS,
    UNFINISHED_REASONS,
    Interval,
    compute_success_interval,
)
from pyagent.goals.goal_map import EXIT, GoalDistances, GoalMap
from pyagent.goals.planner import Planner, compute_step_limit
from pyagent.policy import Policy

# The policy's input: the goal itself, the planner's subgoals or, as a control, another goal.
type GoalMode = Literal["pixels_only", "assisted", "wrong_goal"]
GOAL_MODES: tuple[GoalMode, ...] = ("pixels_only", "assisted", "wrong_goal")
MIN_ROOM_DISTANCE = 2
_MAX_STARTS = 100


class GoalScore(BaseModel):
    episodes: int
    unfinished: int
    success_rate: float | None  # among finished episodes
    interval: Interval
    reasons: dict[str, int]

    @classmethod
    def from_reasons(cls, reasons: Counter[str]) -> Self:
        unfinished = sum(reasons[reason] for reason in UNFINISHED_REASONS)
        finished = reasons.total() - unfinished
        return cls(
            episodes=reasons.total(),
            unfinished=unfinished,
            success_rate=reasons["reached"] / finished if finished else None,
            interval=compute_success_interval(reasons["reached"], finished, unfinished),
            reasons=dict(reasons.most_common()),
        )


class _GoalStart(NamedTuple):
    state: EnvState
    cell: int
    targets: list[GoalDistances]  # the goals that are at least MIN_ROOM_DISTANCE away


class _GoalEpisode(BatchEpisode):
    def __init__(
        self,
        number: int,
        env_core: EnvCore,
        seed: int,
        mode: GoalMode,
        starts: list[_GoalStart],
        goal_map: GoalMap,
        stage: int,
    ) -> None:
        generator, self._plugin_seed = create_episode_rng(seed, number)
        super().__init__(number, env_core, generator)
        self._start = start = starts[generator.integers(len(starts))]
        self._target = target = start.targets[generator.integers(len(start.targets))]
        others = [
            other
            for other in goal_map.stages[stage].goal_distances
            if other is not target and other.distances[start.cell] > 0
        ] or [target]
        # Drawn in every mode, so that the modes share their random numbers.
        wrong_target = others[generator.integers(len(others))]
        self.goal = (wrong_target if mode == "wrong_goal" else target).number
        self._planner = Planner(goal_map, env_core.emulator.game.phrases) if mode == "assisted" else None
        self._remaining_steps = compute_step_limit(target.distances[start.cell])

    @override
    def reset(self) -> None:
        self.env_core.send_reset(self._plugin_seed, self._start.state, wait=True)
        record = self.env_core.emulator.codec.decode_record(self.env_core.receive())
        if self._planner:
            self._planner.set_goals([self._target.goal], record.values)
            self.goal = self._planner.number

    @override
    def receive_step(self, action: int) -> None:
        record = self.env_core.emulator.codec.decode_record(self.env_core.receive())
        goal = self._target.goal
        self._remaining_steps -= 1
        if goal.is_reached(record.values) or (goal == EXIT and record.reason in SUCCESS_REASONS):
            self.reason = "reached"
        else:
            self.reason = record.reason or ("" if self._remaining_steps else "time_limit")
        if self._planner:
            self._planner.update_goal(record.values)
            self.goal = self._planner.number


class GoalEvaluator:
    """Emulators that score the goals of one `stage`, with one life an episode."""

    def __init__(self, policy: Policy, setup: Setup, count: int, stage: int, route: Path | None) -> None:
        config = EnvConfig.from_setup(
            setup, stage=stage, route=route, frameskip=policy.metadata.frameskip, stuck_steps=0
        )
        self._policy, self._stage, self._route = policy, stage, route
        self._batch = EnvBatch(config, min(count, MAX_PARALLEL_ENVS), policy.metadata)
        try:
            self._goal_map = GoalMap.from_policy(policy, self._batch.game.columns)
            self._starts = self._batch.run_with_retry(self._collect_starts)
        except BaseException:
            self.close()
            raise

    def play(self, episode_count: int, seed: int, mode: GoalMode) -> Iterator[str]:
        """Yield each episode's end reason. A `seed` gives the same starts and goals in every `mode`."""
        create_episode = partial(
            _GoalEpisode,
            seed=seed,
            mode=mode,
            starts=self._starts,
            goal_map=self._goal_map,
            stage=self._stage,
        )
        episodes = self._batch.run_episodes(self._policy, episode_count, create_episode)
        return (episode.reason for episode in episodes)

    def close(self) -> None:
        self._batch.close()

    def _collect_starts(self, env_core: EnvCore) -> list[_GoalStart]:
        """Return states spread evenly over the cells that the route visits in the stage."""
        emulator, size = env_core.emulator, INPUT.itemsize
        boot_chunks, movie = follow_route(emulator, self._stage, self._route)
        inputs = movie.inputs[sum(len(chunk.inputs) for chunk in boot_chunks) :]
        stage_start = env_core.clone()
        first_visits: dict[int, int] = {}  # cell -> number of inputs that lead to it
        for step in range(len(inputs) // size):
            values = emulator.codec.decode_record(
                emulator.step(inputs[step * size : (step + 1) * size])
            ).values
            if values["stage"] != self._stage:
                break
            if (cell := self._goal_map.find_cell(values)) is not None and self._list_targets(cell):
                first_visits.setdefault(cell, step + 1)
        if not first_visits:
            raise InputError(f"no goal in stage {self._stage} is {MIN_ROOM_DISTANCE} rooms from the route")
        env_core.restore(stage_start)
        starts, played_count = [], 0
        for cell, step_count in list(first_visits.items())[:: math.ceil(len(first_visits) / _MAX_STARTS)]:
            emulator.step(inputs[played_count * size : step_count * size])
            starts.append(_GoalStart(env_core.clone(), cell, self._list_targets(cell)))
            played_count = step_count
        return starts

    def _list_targets(self, cell: int) -> list[GoalDistances]:
        return [
            target
            for target in self._goal_map.stages[self._stage].goal_distances
            if target.distances[cell] > 0 and target.rooms[cell] >= MIN_ROOM_DISTANCE
        ]
