"""The teacher's learner: Munchausen Q-learning on Retrace returns, from a replay buffer.

It is off-policy, so a rare failure is learnt from many times, the student's play is data too, and the
exploration noise does not lower the values.
"""

import copy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from pyagent.compilation import compile_cached
from pyagent.policy import Floats
from training.algorithms.optimizer import DivergenceError, Optimizer, update_ema
from training.algorithms.slots import sample_by_priority
from training.algorithms.transition_buffer import Arrays, TransitionBuffer
from training.config.learning import TeacherConfig
from training.models.teacher import INPUT_NAMES, TABLES, Teacher, split_tiles
from training.models.tile_table import TileOptimizer

_FORWARD_BATCH_SIZE = 1024  # stays in the processor's cache
_MAX_GRAD_NORM = 10.0


def compute_returns(action_values: Floats, sequences: Arrays, config: TeacherConfig) -> Floats:
    """Return the targets (sequence, time) of all steps but the last. `action_values` covers every step."""
    return _compute_retrace(
        action_values,
        sequences["actions"],
        sequences["log_probs"],
        sequences["rewards"],
        sequences["terminal"],
        sequences["valid"],
        config.gamma,
        config.trace_decay,
        config.entropy_temperature,
        config.munchausen_scale,
        config.temperature,
    )


class QLearning:
    """The teacher's weights are the moving average of an online network's.

    Each update computes the returns of a sample of sequences once, and then fits them in minibatches. Those
    fixed returns replace a target network.
    """

    def __init__(self, teacher: Teacher, config: TeacherConfig, generator: np.random.Generator) -> None:
        self.buffer = TransitionBuffer(config, generator)
        self._teacher, self._config, self._generator = teacher, config, generator
        self._sample_credit = 0.0
        self._update_count = 0
        self.reset_online_network()

    def reset_online_network(self) -> None:
        """Continue from the teacher's weights, with new optimisers."""
        config = self._config
        self._online = copy.deepcopy(self._teacher)
        self._optimizer = Optimizer(self._online, config.learning_rate, _MAX_GRAD_NORM, config.adam_epsilon)
        self._tile_optimizers = [
            TileOptimizer(self._online.get_buffer(name), rectify=rectify) for name, rectify in TABLES.items()
        ]

    def learn(self, sample_count: float, learning_rate_fraction: float) -> dict[str, float]:
        """Train on `sample_count` steps of the buffer, in whole updates. The remainder carries over."""
        config, metrics = self._config, {}
        if self.buffer.size * config.sequence_length >= config.min_replay_steps:
            self._sample_credit += sample_count
        while self._sample_credit >= config.batch_size * config.minibatches:
            self._sample_credit -= config.batch_size * config.minibatches
            metrics = self._run_update(learning_rate_fraction)
        return metrics

    def _run_update(self, learning_rate_fraction: float) -> dict[str, float]:
        config, length = self._config, self._config.sequence_length
        sample_count = config.batch_size * config.minibatches
        slots, sequence_weights = self.buffer.sample_slots(max(1, sample_count // length))
        sequences = {name: array[slots] for name, array in self.buffer.arrays.items()}
        action_values = self._compute_action_values(sequences)
        returns = compute_returns(action_values, sequences, config)
        taken_values = np.take_along_axis(action_values, sequences["actions"][..., None], 2)[:, :-1, 0]
        valid = sequences["valid"][:, :-1]
        errors = np.abs(returns - taken_values) * valid
        if not np.isfinite(errors).all():
            raise DivergenceError("the teacher's action values are not finite")
        self.buffer.update_errors(slots, np.sqrt(np.square(errors).mean(1)))

        priorities = (
            (errors.astype(np.float64) + config.priority_offset) * valid
        ).ravel() ** config.priority_exponent
        chosen = sample_by_priority(priorities, sample_count, self._generator)
        rows, times = np.divmod(chosen, length)
        weights = (sequence_weights[rows] / priorities[chosen]).astype(np.float32)
        samples = {name: sequences[name][rows, times] for name in (*INPUT_NAMES, "actions")}
        samples |= {"returns": returns[rows, times], "weights": weights / weights.mean()}
        self._optimizer.set_learning_rate(learning_rate_fraction * config.learning_rate)
        for start in range(0, sample_count, config.batch_size):
            batch = {name: array[start : start + config.batch_size] for name, array in samples.items()}
            self._train_batch(batch, learning_rate_fraction)
        self._update_count += 1
        update_ema(self._teacher, self._online, self._update_count / 10, config.ema_max_window)
        return {"teacher/td_error": float(errors.mean()), "teacher/value": float(action_values.max(2).mean())}

    @torch.no_grad()
    def _compute_action_values(self, sequences: Arrays) -> Floats:
        inputs = {name: sequences[name].reshape(-1, sequences[name].shape[-1]) for name in INPUT_NAMES}
        parts = [
            self._online({name: array[start : start + _FORWARD_BATCH_SIZE] for name, array in inputs.items()})
            for start in range(0, len(inputs["tiles"]), _FORWARD_BATCH_SIZE)
        ]
        return torch.cat(parts).numpy().reshape(*sequences["actions"].shape, -1)

    def _train_batch(self, batch: Arrays, learning_rate_fraction: float) -> None:
        config, groups = self._config, split_tiles(batch["tiles"])
        embeddings = [each.requires_grad_() for each in self._online.embed_groups(groups)]
        actions, returns, weights = (
            torch.from_numpy(batch[name]) for name in ("actions", "returns", "weights")
        )
        values = self._online(batch, embeddings).gather(1, actions[:, None])[:, 0]
        losses = nn.functional.huber_loss(values, returns, reduction="none", delta=config.huber_delta)
        self._optimizer.step((losses * weights).mean(), extra_inputs=embeddings)
        learning_rate = learning_rate_fraction * config.tile_learning_rate
        for optimizer, tiles, embedding in zip(self._tile_optimizers, groups, embeddings, strict=True):
            assert embedding.grad is not None
            optimizer.step(
                tiles, embedding.grad, learning_rate, config.tile_weight_decay, config.adam_epsilon
            )


@compile_cached
def _compute_retrace(
    action_values: Floats,
    actions: NDArray[np.int64],
    behaviour_log_probs: Floats,
    rewards: Floats,
    terminal: NDArray[np.bool_],
    valid: NDArray[np.bool_],
    gamma: float,
    trace_decay: float,
    entropy_temperature: float,
    munchausen_scale: float,
    temperature: float,
) -> Floats:
    sequence_count, step_count, action_count = action_values.shape
    returns = np.zeros((sequence_count, step_count - 1), np.float32)
    for row in range(sequence_count):
        next_return = 0.0
        for t in range(step_count - 1, -1, -1):
            best, total = action_values[row, t].max(), 0.0
            for action in range(action_count):
                total += np.exp((action_values[row, t, action] - best) / entropy_temperature)
            value, taken = best + entropy_temperature * np.log(total), action_values[row, t, actions[row, t]]
            correction = 0.0
            if t < step_count - 1 and valid[row, t]:
                # The Munchausen term widens the gaps between actions, which noise would otherwise hide.
                target = rewards[row, t] + munchausen_scale * max(taken - value, -1.0)
                returns[row, t] = target + (0.0 if terminal[row, t] else gamma * next_return)
                ratio = np.exp(min((taken - value) / temperature - behaviour_log_probs[row, t], 0.0))
                correction = trace_decay * ratio * (returns[row, t] - taken)
            next_return = value + correction
    return returns
