"""Hyperparameters of the curriculum. Distances are path costs in the transition graph, in env steps."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from training.config.base import Count, Fraction, NonNegative, Positive, Section

_PositiveInt = Annotated[int, Field(ge=1, le=1 << 20)]
_NonNegativeInt = Annotated[int, Field(ge=0, le=4096)]


class StartConfig(Section):
    """Which archived states become start states, and how often each is sampled."""

    states_per_stage: Count = 300
    """Archived states kept for each stage, besides its entrance."""
    resource_exponent: Annotated[float, Field(ge=0, le=16)] = 2.0
    """An archive entry's weight is its first resource to this power."""
    detour_scale: Positive = 25
    """Distance off the shortest path that halves an entry's weight, when the exit is the only goal."""
    max_detour: NonNegative = 1000
    """Longer detours are weighted as this one."""
    max_rewind_steps: _NonNegativeInt = 12
    """Start states are rewound by fewer steps than this, a third of them by none; 0 disables rewinding."""
    episode_fraction: Fraction = 0.25
    """Fraction of the steps that are in real episodes, from a stage's entrance."""
    max_epsilon: Fraction = 0.1
    """Each short attempt of the teacher draws its probability of a random action, up to this."""
    focus_fraction: Fraction = 0.6
    """Fraction of the attempts that a new stage gets, besides its share of the others."""
    prioritized_fraction: Fraction = 0.6
    """Fraction of attempts that start just before sections with failures or damage; 0 samples uniformly."""
    untried_priority: Positive = 0.01
    """Priority of a section with one attempt and no failure, where a certain failure has 1."""
    min_task_weight: Positive = 0.1
    """Weight of a mastered stage or task, where one that always fails has 1 more."""
    damage_weight: NonNegative = 0.3
    """Weight added to a stage that costs full health."""


class SnapshotConfig(Section):
    """States captured from the policy's own attempts, which replace archived start states."""

    enabled: bool = True
    """Capture snapshots and start from them."""
    teacher_fraction: Fraction = 0.6
    """Fraction of the teacher's short attempts that start from a snapshot, where there is one."""
    student_fraction: Fraction = 0.9
    """The same for the student."""
    entrance_fraction: Fraction = 0.5
    """The same for real episodes, which then carry the health that the policy arrived with."""
    region_width: Count = 3
    """Width, in cells, of the regions by which snapshots are stored."""
    region_height: Count = 2
    """Height of those regions, in cells."""
    count_per_region: Count = 4
    """Snapshots kept for each region."""
    max_count: _PositiveInt = 6400
    """Snapshots kept by each worker for the teacher, and as many for the student. Keep's take 16 KB each."""
    refresh_uses: Count = 3
    """Starts in a region after which it accepts a new snapshot."""
    capture_probability: Fraction = 0.15
    """Probability of a capture at each step in such a region, so that not all are at its edge."""
    min_health_fraction: Fraction = 0.5
    """Short attempts give snapshots only above this fraction of full health."""


class AttemptConfig(Section):
    """When an attempt ends."""

    short_steps: _PositiveInt = 100
    """Steps after which an attempt from inside a stage is truncated, at its next lowest distance."""
    episode_steps: _PositiveInt = 1200
    """Steps after which a real episode ends, at its next death or exit."""
    stall_steps: _PositiveInt = 250
    """Steps without a new lowest distance after which a short attempt has failed."""
    episode_stall_steps: _PositiveInt = 500
    """The same for a real episode."""
    unsteady_step_weight: Annotated[float, Field(gt=0, le=1)] = 0.25
    """What a step counts towards stall_steps while the player is not steady, as in a cut scene."""
    setback_distance: Positive = 80
    """A rise in distance of more than this in one step, as in a long fall, is a failure."""
    branch_tolerance: Fraction = 0.25
    """No failure if a `place` variable explains the rise to within this fraction of setback_distance."""


class RewardConfig(Section):
    """The shaped reward of the teacher."""

    distance_per_reward: Positive = 20
    """Fall in distance that earns a reward of 1."""
    goal_reward: float = 10.0
    """Reward for the goal or the exit. Below the value of steady progress, a teacher would avoid them."""
    progress_reward: float = 0.25
    """Reward for each point of the game's progress variable."""
    damage_penalty: NonNegative = 8.0
    """Penalty for losing full health, charged in proportion."""
    expected_penalty: Positive = 1.5
    """The penalty for a death or setback is this, divided by the sum of nearby sections' failure rates."""
    penalty_radius: _NonNegativeInt = 2
    """Sections on each side that count as nearby."""
    prior_failure_rate: Annotated[float, Field(gt=0, le=1)] = 0.5
    """Failure rate of an untried section."""
    min_penalty: NonNegative = 2.0
    """Lower bound of that penalty."""
    max_penalty: NonNegative = 30.0
    """Its upper bound. With equal bounds the penalty is fixed."""

    @model_validator(mode="after")
    def _check_penalty_bounds(self) -> Self:
        if self.min_penalty > self.max_penalty:
            raise ValueError(f"min_penalty {self.min_penalty} exceeds max_penalty {self.max_penalty}")
        return self


class FeatureConfig(Section):
    """The teacher's input."""

    hide_branch_variables: bool = True
    """Show a teacher a branch variable only in the cells where the branches' paths differ."""


class StatisticsConfig(Section):
    """A policy's results in each stage, and in each section of a task."""

    section_length: Count = 16
    """Distance covered by one section."""
    window: Annotated[int, Field(ge=2, le=1 << 20)] = 60
    """Recent attempts over which a section's counts are averaged."""
    life_window: Annotated[int, Field(ge=2, le=1 << 20)] = 20
    """Recent lives of real episodes over which a stage's success and damage are averaged."""
    min_attempts: _NonNegativeInt = 8
    """Below this many attempts, a section also counts those that began without the LSTM's state."""
    warm_up_sections: _NonNegativeInt = 1
    """Sections at the start of an attempt that are not counted, since a start state may be unrecoverable."""
    lookahead_sections: Count = 4
    """Sections that an attempt is expected to cross from its start."""
    prior_attempts: Positive = 0.1
    """Pseudo-count added to each section's attempts."""
    prior_failure_rate: Fraction = 0.5
    """Failure rate of an untried section."""
    prior_decay_attempts: Positive = 4
    """Nearby attempts over which that rate falls by a factor of e."""


class CurriculumConfig(Section):
    """Start states, shaped rewards and teacher features."""

    starts: StartConfig = StartConfig()
    snapshots: SnapshotConfig = SnapshotConfig()
    attempts: AttemptConfig = AttemptConfig()
    rewards: RewardConfig = RewardConfig()
    features: FeatureConfig = FeatureConfig()
    statistics: StatisticsConfig = StatisticsConfig()


DEFAULT_CURRICULUM = CurriculumConfig()
