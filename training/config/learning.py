"""Hyperparameters of the learning algorithms."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from training.config.base import Count, Fraction, NonNegative, Positive, Section

NonNegativeCount = Annotated[int, Field(ge=0)]
AtLeastOne = Annotated[float, Field(ge=1)]

DEFAULT_MAX_TEMPERATURE = 1.5
REFERENCE_ENV_COUNT = 16


def scale_to_env_count(count: int, env_count: int, minimum: int = 1) -> int:
    """Reduce a `count` per env, down to `minimum`, to keep the total that REFERENCE_ENV_COUNT envs give."""
    return min(count, max(minimum, round(count * REFERENCE_ENV_COUNT / env_count)))


class PpoConfig(Section):
    """PPO from pixels."""

    rollout_length: Count = 64
    """Steps of each env in one update; gradients flow back through all of them."""
    epochs: Count = 2
    """Passes over each rollout."""
    minibatches: Count = 4
    """Gradient steps in each pass."""
    learning_rate: Positive = 7e-4
    """Adam's initial learning rate."""
    gamma: Fraction = 0.99
    """Discount factor per step."""
    gae_lambda: Fraction = 0.95
    """Lambda of generalised advantage estimation."""
    clip: Positive = 0.2
    """Clipping range of the probability ratio around 1."""
    entropy_weight: NonNegative = 0.01
    """Weight of the entropy bonus."""
    value_weight: Positive = 0.5
    """Weight of the value loss."""
    max_grad_norm: Positive = 0.5
    """Gradients are clipped to this norm."""
    adam_epsilon: Positive = 1e-6
    """Adam's epsilon."""
    final_learning_rate_fraction: Fraction = 0.1
    """The learning rate decays linearly with the budget, down to this fraction; 1 disables the decay."""
    critic_warmup_updates: NonNegativeCount = 20
    """Updates that train only the critic when the policy is pretrained; 0 disables them."""
    warmup_updates: Count = 1000
    """Updates, after the critic's warm-up, over which a pretrained policy's learning rate rises."""
    warmup_initial_fraction: Fraction = 0.1
    """Fraction of the learning rate at which that rise starts; 1 disables the warm-up."""


class TeacherConfig(Section):
    """Q-learning of the teacher."""

    rollout_length: Count = 128
    """Steps of each env between exports. Above 16 envs it falls in proportion."""
    min_rollout_length: Count = 64
    """Limit of that fall, since exports are slow."""
    replay_ratio: Positive = 12.0
    """Mean number of times that each step is trained on. Above 16 envs it falls in proportion, down to 2."""
    replay_capacity: Annotated[int, Field(ge=1, le=1 << 26)] = 1_000_000
    """Steps in the replay buffer. One takes about 470 bytes."""
    min_replay_steps: PositiveInt = 2000
    """Steps that the buffer needs before the first update."""
    sequence_length: Count = 16
    """Steps in each replayed sequence, which bound the length of a return."""
    batch_size: Count = 256
    """Steps in each gradient step."""
    minibatches: Count = 16
    """Gradient steps for which one sample's returns stay fixed."""
    gamma: Fraction = 0.98
    """Discount factor per step."""
    trace_decay: Fraction = 0.8
    """Lambda of Retrace."""
    munchausen_scale: Fraction = 0.9
    """Weight of an action's log probability in its reward; 0 gives soft Q-learning."""
    entropy_temperature: Positive = 0.03
    """Temperature of the soft values."""
    temperature: Positive = 0.05
    """The teacher plays the softmax of its action values over this."""
    huber_delta: Positive = 1.0
    """Errors beyond this have a linear loss."""
    learning_rate: Positive = 1e-3
    """Adam's learning rate for the dense layers."""
    tile_learning_rate: Positive = 4e-3
    """RMSprop's learning rate for the tile tables."""
    tile_weight_decay: NonNegative = 0.1
    """Decoupled weight decay of the rows that a batch uses."""
    adam_epsilon: Positive = 2e-5
    """Epsilon of both optimisers. It limits the step size of the rarest tiles."""
    priority_exponent: Fraction = 0.5
    """Sequences, and steps within them, are sampled by their error to this power; 0 samples uniformly."""
    priority_offset: Positive = 0.05
    """Added to a step's error."""
    importance_exponent: Fraction = 0.7
    """How far the loss undoes the priorities of sequences."""
    recent_fraction: Fraction = 0.25
    """Fraction of the sequences that are sampled from the last recent_steps."""
    recent_steps: PositiveInt = 12_000
    """See recent_fraction."""
    ema_max_window: Count = 12
    """Maximum window, in samples, of the moving average of the weights; 1 disables averaging."""


class DistillationConfig(Section):
    """DAgger, from the teacher to the pixel policy."""

    rollout_length: Count = 32
    """Steps of each env in one rollout; a multiple of sequence_length."""
    export_interval: Count = 4
    """Rollouts between exports of the student, which are slow. Above 16 envs it falls in proportion."""
    learning_rate: Positive = 1e-3
    """Adam's learning rate."""
    max_grad_norm: Positive = 1.0
    """Gradients are clipped to this norm."""
    adam_epsilon: Positive = 1e-6
    """Adam's epsilon."""
    batch_size: Count = 32
    """Sequences in each gradient step."""
    sequence_length: Count = 8
    """Steps in each replayed sequence; gradients flow back through all of them."""
    replay_ratio: Positive = 4.0
    """Mean number of times that each collected step is trained on."""
    replay_capacity: Annotated[int, Field(ge=1, le=1_000_000)] = 10_000
    """Sequences in the replay buffer. One of 8 steps takes 85 KB."""
    prioritized_replay: bool = True
    """Sample sequences by their last loss and by failure_priority; otherwise uniformly."""
    priority_offset: Positive = 0.1
    """Added to a sequence's loss to give its priority."""
    initial_priority_scale: NonNegative = 2.0
    """A new sequence's loss is taken to be this multiple of the buffer's mean."""
    failure_priority: Positive = 3.0
    """Priority factor of a sequence that precedes a failure; 1 disables it."""
    failure_reward_threshold: float = -0.45
    """A reward below this is a failure."""
    failure_horizon: Count = 16
    """Steps, from a sequence's start, in which a failure counts."""
    teacher_temperature: Positive = 0.15
    """The targets are the softmax of the teacher's action values over this."""
    logit_scale: AtLeastOne = 4.0
    """The student plays with logits this many times those that were fitted; 1 disables the scaling."""
    adaptive_temperature: bool = True
    """Raise the student's temperature while its LSTM output shows that it is in a loop."""
    max_temperature: Positive = DEFAULT_MAX_TEMPERATURE
    """Limit of the adaptive temperature, where 1 is the temperature of the fitted logits."""
    blank_state_sequences: NonNegativeCount = 2
    """Sequences of each batch that start from a zero LSTM state, as in a mid-game takeover; 0 for none."""
    auxiliary_weight: NonNegative = 0.1
    """Weight of the loss for predicting the player's cell; 0 disables it."""
    auxiliary_class_count: Count = 16
    """Each coordinate of the cell is predicted modulo this."""
    value_weight: NonNegative = 0.01
    """Weight of the critic's loss against the teacher's values."""
    ema_max_window: Count = 100
    """Maximum window, in gradient steps, of the moving average of the weights; 1 disables averaging."""
    ema_window_fraction: Fraction = 0.05
    """Below that maximum, the window is 1 + this fraction of the gradient steps taken."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.rollout_length % self.sequence_length:
            raise ValueError(
                f"rollout_length ({self.rollout_length}) must be a multiple of "
                f"sequence_length ({self.sequence_length})"
            )
        if self.blank_state_sequences >= self.batch_size:
            raise ValueError(
                f"blank_state_sequences ({self.blank_state_sequences}) must be less than "
                f"batch_size ({self.batch_size})"
            )
        return self
