"""Hyperparameters of the staged method's schedule, and of the choice of policy.onnx.

A fraction of the budget is in steps with --steps, and in seconds otherwise.
"""

from typing import Annotated

from pydantic import Field, PositiveInt

from training.config.base import Count, Fraction, NonNegative, Positive, Section


class ScheduleConfig(Section):
    """Which stage is trained next, and when each phase ends."""

    search_fraction: Fraction = 0.5
    """The most that one search phase may take of the remaining budget."""
    expansion_fraction: Fraction = 0.1
    """The same for the expansion of a crossed stage's graph."""
    min_phase_fraction: Fraction = 0.02
    """No phase's limit is below this fraction of the whole budget."""
    steps_per_stage: PositiveInt = 250_000
    """Steps that any iteration may take. With this many for each new stage, every stage is started."""
    new_stage_fraction: Fraction = 0.6
    """A new stage's iteration may take this fraction of the remaining budget, over the stages to come."""
    student_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.25
    """The student's share of an iteration. A fallback phase of PPO takes as much of the remaining budget."""
    advance_success: Fraction = 0.5
    """With fewer steps, a new stage starts only when the teacher has this success in every earlier one."""
    min_lives: NonNegative = 8
    """Recent lives of real episodes that a success rate needs before it ends a phase."""
    teacher_target_success: Fraction = 0.85
    """The teacher's phase on a new stage ends at this success."""
    teacher_target_damage: NonNegative = 0.25
    """Its damage, as a fraction of full health, must also be at most this."""
    student_success_margin: Fraction = 0.1
    """Distillation of a new stage ends when the student's success is this close to the teacher's."""
    teacher_decay_fraction: Fraction = 0.4
    """The teacher's learning rate falls over this last part of the iterations; 0 turns that off."""
    consolidation_fraction: Fraction = 0.16
    """The last part of the budget, which distils every stage with a falling learning rate; 0 turns it off."""
    final_learning_rate_fraction: Fraction = 0.05
    """The fraction of a learning rate at which either fall stops."""


class ValidationConfig(Section):
    """Real episodes, which decide whether the newest policy replaces policy.onnx."""

    episode_count: Annotated[int, Field(ge=2, le=4096)] = 16
    """For each policy, in each round."""
    max_rounds: Count = 3
    """Another round is played while the newest policy is behind by less than the tolerance."""
    tolerance: NonNegative = 2
    """Standard errors within which two means are too close to tell apart."""
    min_interval_steps: PositiveInt = 50_000
    """Training steps between validations, at least."""
    max_overhead: Positive = 0.05
    """The interval grows so that validation makes at most this fraction of training's steps."""
    max_steps: PositiveInt = 27_000
    """Validation truncates episodes here."""
    max_steps_without_stages: PositiveInt = 2_000
    """The same in a game with no stages and no goal, where a good policy's episodes need not end."""
