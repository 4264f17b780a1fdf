"""A prioritised replay buffer of short sequences, each stored with the recurrent state that preceded it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyagent.movie import FRAME_SHAPE
from training.algorithms.slots import allocate_slots, sample_by_priority
from training.config.learning import DistillationConfig
from training.sampling.rollout import FRAME_HISTORY, Rollout


class ReplayBuffer:
    def __init__(self, config: DistillationConfig, generator: np.random.Generator) -> None:
        self._config = config
        self._generator = generator
        self._size = 0
        capacity = config.replay_capacity
        self._priority_factors = np.zeros(capacity)
        self._losses = np.zeros(capacity)  # when each sequence was last sampled
        # Each is shaped (time, slot, ...): the observations, "previous_actions", "starts" and "state".
        # np.ones commits the frames' memory now, so a machine with too little fails early in a run.
        self.arrays: dict[str, NDArray[Any]] = {
            "pictures": np.ones((FRAME_HISTORY + config.sequence_length, capacity, *FRAME_SHAPE), np.uint8)
        }

    def add_rollout(self, rollout: Rollout) -> NDArray[np.int64]:
        """Return the slots that it was stored in."""
        config, length = self._config, self._config.sequence_length
        stack_indices, env_indices = rollout.compute_stack_indices(), np.arange(rollout.actions.shape[1])
        frames = rollout.observations["pictures"]
        initial_loss = 1.0
        if self._size:
            initial_loss = config.initial_priority_scale * float(self._losses[: self._size].mean())
        all_slots = []
        for start in range(0, len(stack_indices) - length + 1, length):
            steps = slice(start, start + length)
            history = frames[stack_indices[start, :, :FRAME_HISTORY].T, env_indices]
            slots = self._store_sequences(
                {name: array[steps] for name, array in rollout.observations.items()}
                | {
                    "pictures": np.concatenate([history, frames[FRAME_HISTORY:][steps]]),
                    "previous_actions": rollout.previous_actions[steps],
                    # The stored history and state already reflect a start in the first row.
                    "starts": rollout.starts[steps] & (np.arange(length) > 0)[:, None],
                    "state": rollout.state[start][None],
                }
            )
            min_rewards = rollout.rewards[start : start + config.failure_horizon].min(axis=0)
            failed = min_rewards < config.failure_reward_threshold
            self._priority_factors[slots] = np.where(failed, config.failure_priority, 1)
            self._losses[slots] = initial_loss
            all_slots.append(slots)
        return np.concatenate(all_slots)

    def sample_slots(self, count: int) -> NDArray[np.int64]:
        """Sample with replacement, in proportion to priority factor * (loss + config.priority_offset)."""
        if not self._config.prioritized_replay:
            return self._generator.integers(self._size, size=count)
        priorities = self._priority_factors * (self._losses + self._config.priority_offset)
        return sample_by_priority(priorities[: self._size], count, self._generator)

    def update_losses(self, slots: NDArray[np.int64], losses: NDArray[np.float32]) -> None:
        self._losses[slots] = losses

    def _store_sequences(self, arrays: dict[str, NDArray[Any]]) -> NDArray[np.int64]:
        capacity = self._config.replay_capacity
        slots = allocate_slots(arrays["starts"].shape[1], self._size, capacity, self._generator)
        self._size = min(capacity, self._size + len(slots))
        for name, array in arrays.items():
            if name not in self.arrays:
                self.arrays[name] = np.zeros((len(array), capacity, *array.shape[2:]), array.dtype)
            self.arrays[name][:, slots] = array
        return slots
