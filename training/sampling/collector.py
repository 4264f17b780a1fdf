"""Runs a policy over a batch of envs, with one recurrent state for each."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pyagent.policy import Floats, Observations, Policy, sample_actions
from training.sampling.rollout import FRAME_HISTORY, EpisodeSummary, Rollout


class StepOutcome(NamedTuple):
    """The result of one step. Each array is shaped (env,)."""

    rewards: Floats
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]


class BatchedEnv(Protocol):
    """A batch of envs that have been reset."""

    count: int

    def observe(self) -> Observations:
        """Return arrays with a row for each env. An env whose episode has ended gives its final one.

        An array "epsilon" is each env's probability of a uniformly random action.
        """

    def step(self, actions: NDArray[np.int64]) -> StepOutcome: ...

    def restart_episodes(self, env_indices: list[int]) -> list[EpisodeSummary]:
        """Reset these envs, and return the summaries of their previous episodes."""


class Collector:
    """Episodes and recurrent states continue across rollouts and across policies."""

    def __init__(
        self,
        envs: BatchedEnv,
        generator: np.random.Generator,
        before_step: Callable[[Floats], None] = lambda _: None,
    ) -> None:
        """`before_step` receives the recurrent state, and may overwrite it."""
        self._envs = envs
        self._before_step = before_step
        self._generator = generator
        self._starts = np.ones(envs.count, bool)
        self._actions = np.zeros(envs.count, np.int64)
        self._state: Floats = np.zeros(0, np.float32)
        self._observations = envs.observe()

    def collect_rollout(self, policy: Policy, version: int, length: int) -> Rollout:
        env_count = self._envs.count
        if self._state.shape != (initial_state := policy.create_initial_state(env_count)).shape:
            self._state = initial_state
        rollout = self._allocate_rollout(version, length)
        uniforms = self._generator.random((length, env_count))
        for t in range(length):
            for name, observation in self._observations.items():
                if name == "pictures":
                    rollout.observations[name][t + FRAME_HISTORY] = observation[:, -1]
                else:
                    rollout.observations[name][t] = observation
            self._before_step(self._state)
            rollout.state[t] = self._state
            rollout.starts[t], rollout.previous_actions[t] = self._starts, self._actions
            logits, rollout.values[t], self._state = policy.run(
                self._observations, self._actions, self._state
            )
            if "epsilon" in self._observations:
                logits = _mix_with_uniform(logits, self._observations["epsilon"][:, None])
            self._actions, rollout.log_probs[t] = sample_actions(logits, uniforms[t])
            rollout.actions[t] = self._actions
            rollout.rewards[t], rollout.terminated[t], rollout.truncated[t] = self._envs.step(self._actions)
            self._observations = self._envs.observe()
            self._starts = rollout.terminated[t] | rollout.truncated[t]
            if self._starts.any():
                self._restart_episodes(policy, rollout, t)
        last_values = policy.run(self._observations, self._actions, self._state).value
        next_values = np.concatenate([rollout.values[1:], last_values[None]])
        np.copyto(rollout.next_values, next_values, where=~(rollout.terminated | rollout.truncated))
        return rollout

    def _restart_episodes(self, policy: Policy, rollout: Rollout, t: int) -> None:
        if (truncated := rollout.truncated[t]).any():
            final_observations = {name: array[truncated] for name, array in self._observations.items()}
            output = policy.run(final_observations, self._actions[truncated], self._state[truncated])
            rollout.next_values[t, truncated] = output.value
        rollout.episodes += self._envs.restart_episodes(np.flatnonzero(self._starts).tolist())
        self._observations = self._envs.observe()
        self._state[self._starts] = 0
        self._actions[self._starts] = 0

    def _allocate_rollout(self, version: int, length: int) -> Rollout:
        shape = (length, self._envs.count)
        observations: dict[str, NDArray[Any]] = {}
        for name, array in self._observations.items():
            if name == "pictures":
                observations[name] = np.empty(
                    (length + FRAME_HISTORY, len(array), *array.shape[2:]), array.dtype
                )
                observations[name][:FRAME_HISTORY] = array[:, :FRAME_HISTORY].swapaxes(0, 1)
            else:
                observations[name] = np.empty((length, *array.shape), array.dtype)
        return Rollout(
            observations=observations,
            starts=np.zeros(shape, bool),
            previous_actions=np.zeros(shape, np.int64),
            actions=np.zeros(shape, np.int64),
            log_probs=np.zeros(shape, np.float32),
            values=np.zeros(shape, np.float32),
            rewards=np.zeros(shape, np.float32),
            terminated=np.zeros(shape, bool),
            truncated=np.zeros(shape, bool),
            next_values=np.zeros(shape, np.float32),
            state=np.zeros((length, *self._state.shape), np.float32),
            version=np.full((1, shape[1]), version, np.int64),
            episodes=[],
        )


def _mix_with_uniform(logits: Floats, epsilons: NDArray[np.float64]) -> Floats:
    weights = np.exp(logits - logits.max(1, keepdims=True))
    probabilities = (1 - epsilons) * weights / weights.sum(1, keepdims=True) + epsilons / logits.shape[1]
    mixed_logits: Floats = np.log(probabilities + 1e-30).astype(np.float32)
    return mixed_logits
