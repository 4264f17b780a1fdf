"""A stage's tasks, and the messages that describe them to the workers and report on them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyagent.goals.goal_map import Goal
from pyagent.state.distance_field import DistanceField
from pyagent.state.observer import StateMap
from training.config.curriculum import CurriculumConfig

EXIT_GOAL_ID = 0
type Float64Array = NDArray[np.float64]


@dataclass(frozen=True)
class GoalTask:
    """Reaching one goal in one stage."""

    goal: Goal
    distance_field: DistanceField
    state_indices: NDArray[np.intp]  # into `StageTasks.states`. For the exit, the entrance is first.
    start_distances: Float64Array  # of each of those states
    length: float  # the distance that a full attempt covers


@dataclass(frozen=True)
class StageTasks:
    states: list[bytes]  # emulator states. The entrance is first.
    region_keys: list[int]  # of each state
    tasks: dict[int, GoalTask]  # by goal id, always with EXIT_GOAL_ID


class TaskStart(NamedTuple):
    state_index: int  # into `TaskConfig.states`
    goal_id: int


@dataclass(frozen=True)
class CurriculumUpdate:
    """Sent with each rollout request."""

    start_probabilities: Float64Array  # of each of `TaskConfig.starts`
    entrance_probabilities: Float64Array  # of each of `TaskConfig.entrances`
    failure_penalties: dict[int, dict[int, Float64Array]]  # by stage, goal id and section


@dataclass(frozen=True)
class TaskConfig:
    """Sent once with a job."""

    config: CurriculumConfig
    is_student: bool
    has_released_teachers: bool
    stages: list[int]
    goals: dict[int, Goal]
    state_map: StateMap
    states: list[bytes]
    region_keys: list[int]  # of each state
    starts: list[TaskStart]  # of short attempts
    entrances: list[TaskStart]  # of real episodes
    initial_update: CurriculumUpdate


class AttemptSegment(NamedTuple):
    """The distances that one life covered in one task."""

    stage: int
    goal_id: int
    start_distance: float
    min_distance: float
    failed: bool
    is_representative: bool = True  # see `Attempt`


class DamageEvent(NamedTuple):
    stage: int
    goal_id: int
    distance: float
    health_fraction: float


class LifeResult(NamedTuple):
    """One life of a real episode in one stage, from its entrance."""

    stage: int
    cleared: bool
    damage: float  # as a fraction of full health


@dataclass(frozen=True)
class AttemptStatistics:
    """Returned with each rollout."""

    segments: list[AttemptSegment] = field(default_factory=list)
    damage_events: list[DamageEvent] = field(default_factory=list)
    lives: list[LifeResult] = field(default_factory=list)
