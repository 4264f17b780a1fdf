"""The teacher's prioritised replay buffer, of sequences that overlap by one step."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from training.algorithms.slots import allocate_slots, sample_by_priority
from training.config.learning import TeacherConfig
from training.models.teacher import INPUT_NAMES
from training.sampling.rollout import Rollout

type Arrays = dict[str, NDArray[Any]]


class TransitionBuffer:
    """Arrays are shaped (slot, config.sequence_length + 1, ...). A sequence's last step is only a successor.

    A step is "terminal" if no value follows it, and "valid" unless its successor is unknown.
    """

    def __init__(self, config: TeacherConfig, generator: np.random.Generator) -> None:
        self._config, self._generator = config, generator
        self._capacity = max(1, config.replay_capacity // config.sequence_length)
        self._priorities = np.zeros(self._capacity)
        self._recent_slots: deque[int] = deque(maxlen=max(1, config.recent_steps // config.sequence_length))
        self._tail: Arrays = {}  # (time, env, ...): the steps that do not fill a sequence yet
        self.arrays: Arrays = {}
        self.size = 0

    def add_rollout(self, rollout: Rollout) -> None:
        """`rollout` continues the previous one, except where it has a start."""
        observations, length = rollout.observations, self._config.sequence_length
        steps: Arrays = {
            **{name: observations[name] for name in INPUT_NAMES},
            "tiles": observations["tiles"].astype(np.uint16),
            "actions": rollout.actions,
            "log_probs": rollout.log_probs,
            "rewards": rollout.rewards,
            "terminal": rollout.terminated,
            "starts": rollout.starts,
            "follows_terminal": observations["follows_terminal"],
        }
        if self._tail:
            steps = {name: np.concatenate([self._tail[name], array]) for name, array in steps.items()}
        start = 0
        while start + length < len(steps["actions"]):
            sequences = {
                name: array[start : start + length + 1].swapaxes(0, 1) for name, array in steps.items()
            }
            next_starts, next_follows = (
                np.roll(sequences.pop(name), -1, 1) for name in ("starts", "follows_terminal")
            )
            sequences["terminal"] = sequences["terminal"] | next_follows
            sequences["valid"] = sequences["terminal"] | ~next_starts
            self._store_sequences(sequences)
            start += length
        self._tail = {name: array[start:] for name, array in steps.items()}

    def sample_slots(self, count: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return slots, and the importance weights that partly undo their priorities."""
        config, generator = self._config, self._generator
        recent_count = round(config.recent_fraction * count)
        prioritized = sample_by_priority(self._priorities[: self.size], count - recent_count, generator)
        slots = np.concatenate([prioritized, generator.choice(np.array(self._recent_slots), recent_count)])
        return slots, self._priorities[slots] ** -config.importance_exponent

    def update_errors(self, slots: NDArray[np.int64], errors: NDArray[np.floating]) -> None:
        self._priorities[slots] = (errors + 1e-3) ** self._config.priority_exponent

    def _store_sequences(self, sequences: Arrays) -> None:
        slots = allocate_slots(len(sequences["actions"]), self.size, self._capacity, self._generator)
        self._priorities[slots] = self._priorities.max() or 1
        self.size = min(self._capacity, self.size + len(slots))
        self._recent_slots.extend(slots.tolist())
        for name, array in sequences.items():
            if name not in self.arrays:
                # np.ones commits the memory now, so a machine with too little fails early in a run.
                self.arrays[name] = np.ones((self._capacity, *array.shape[1:]), array.dtype)
            self.arrays[name][slots] = array
