"""Runs a policy's episodes in a batch of emulators, and restarts those whose emulator is lost."""

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pyagent.envs.config import EnvConfig
from pyagent.envs.core import EnvCore, open_env_group
from pyagent.errors import MAX_LAUNCHES, EmulatorLost, retry_on_disconnect
from pyagent.evaluation.statistics import EMULATOR_LOST, OUT_OF_TIME
from pyagent.policy import Floats, Observations, PolicyMetadata, PolicyOutput, sample_actions
from pyagent.state.inputs import Observe, ObserverFactory, create_pixel_observer


class Actor(Protocol):
    """What a batch needs of a `Policy`."""

    def create_initial_state(self, batch: int, /) -> Floats: ...

    def run(
        self, observations: Observations, actions: NDArray[np.int64], state: Floats, /
    ) -> PolicyOutput: ...


class RandomPolicy:
    """Gives each action the same probability at every step."""

    def __init__(self, action_count: int) -> None:
        self._action_count = action_count

    def create_initial_state(self, batch: int) -> Floats:
        return np.zeros((batch, 0, 0), np.float32)

    def run(self, _observations: Observations, _actions: NDArray[np.int64], state: Floats) -> PolicyOutput:
        logits = np.zeros((len(state), self._action_count), np.float32)
        return PolicyOutput(logits, logits[:, 0], state)


class BatchEpisode(ABC):
    """One attempt at an episode. All of its randomness must follow from `generator`."""

    def __init__(self, number: int, env_core: EnvCore, generator: np.random.Generator) -> None:
        self.number = number
        self.env_core = env_core
        self.generator = generator
        self.goal = 0  # the policy's goal input
        self.reason = ""  # empty while the episode runs

    @abstractmethod
    def reset(self) -> None:
        """Put `env_core` at the episode's first step."""

    @abstractmethod
    def receive_step(self, action: int) -> None:
        """Wait for the step that was sent with `action`, and set `reason` if it ends the episode."""

    def stop(self) -> None:  # noqa: B027
        """Called once `reason` is set, unless the emulator is lost."""


class EnvBatch:
    """Environments with the same start state."""

    def __init__(self, config: EnvConfig, count: int, metadata: PolicyMetadata) -> None:
        config = config.model_copy(update={"observation_version": metadata.observation_version})
        self._open_group = partial(
            open_env_group, config, needs_full_action_space=metadata.uses_full_action_space
        )
        env_cores, self.boot_chunks = retry_on_disconnect(partial(self._open_group, count))
        self._env_cores = dict(enumerate(env_cores))  # a lost emulator's index is absent until it is needed
        self._count = count
        self.game = env_cores[0].emulator.game

    def get_env_core(self, index: int) -> EnvCore:
        if index not in self._env_cores:
            self._env_cores[index] = retry_on_disconnect(partial(self._open_group, 1)).env_cores[0]
        return self._env_cores[index]

    def run_with_retry[T](self, function: Callable[[EnvCore], T]) -> T:
        """Call `function` on the first environment, and again on a new one if its emulator is lost."""

        def attempt() -> T:
            try:
                return function(self.get_env_core(0))
            except EmulatorLost:
                self._discard_env_core(0)
                raise

        return retry_on_disconnect(attempt)

    def run_episodes[Episode: BatchEpisode](
        self,
        policy: Actor,
        episode_count: int,
        create_episode: Callable[[int, EnvCore], Episode],
        should_stop: Callable[[], bool] = lambda: False,
        *,
        reset_state: bool = False,
        create_observer: ObserverFactory = create_pixel_observer,
    ) -> Iterator[Episode]:
        """Yield episodes as they end. `reset_state` zeroes the recurrent state before every step.

        `should_stop` is called before each step. Once it is true, running episodes end as OUT_OF_TIME and no
        more start. An episode that loses its emulator restarts, and ends as EMULATOR_LOST after MAX_LAUNCHES
        attempts. EmulatorLost is raised only if no replacement emulator starts.
        """
        pending = deque(range(episode_count))
        running: dict[int, Episode] = {}  # by environment index
        observers: dict[int, Observe] = {}
        ended: deque[Episode] = deque()
        attempt_counts = Counter[int]()
        state = policy.create_initial_state(self._count)
        previous_actions = np.zeros(self._count, np.int64)

        @contextmanager
        def handle_loss(index: int, *, restart: bool = True) -> Iterator[Episode]:
            episode = running[index]
            try:
                yield episode
                if episode.reason:
                    episode.stop()
                    ended.append(running.pop(index))
            except EmulatorLost:
                self._discard_env_core(index)
                del running[index]
                if restart and attempt_counts[episode.number] < MAX_LAUNCHES:
                    pending.appendleft(episode.number)
                else:
                    episode.reason = EMULATOR_LOST
                    ended.append(episode)

        while True:
            for index in range(self._count):
                while pending and index not in running:
                    attempt_counts[number := pending.popleft()] += 1
                    running[index] = create_episode(number, self.get_env_core(index))
                    state[index], previous_actions[index] = 0, 0
                    with handle_loss(index) as episode:
                        observers[index] = create_observer(episode.env_core)
                        episode.reset()
            if not running or should_stop():
                break
            indices = list(running)
            rows = [observers[index](previous_actions[index]) for index in indices]
            observations = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
            observations["goal"] = np.array([episode.goal for episode in running.values()], np.int64)
            output = policy.run(observations, previous_actions[indices], state[indices])
            uniforms = np.array([episode.generator.random() for episode in running.values()])
            previous_actions[indices], _ = sample_actions(output.logits, uniforms)
            state[indices] = 0 if reset_state else output.state
            actions = previous_actions.tolist()
            for index in indices:
                with handle_loss(index) as episode:
                    episode.env_core.send_step(actions[index])
            for index in list(running):
                with handle_loss(index) as episode:
                    episode.receive_step(actions[index])
            while ended:
                yield ended.popleft()
        for index in list(running):
            with handle_loss(index, restart=False) as episode:
                episode.reason = OUT_OF_TIME
        yield from ended

    def close(self) -> None:
        for index in list(self._env_cores):
            self._discard_env_core(index)

    def _discard_env_core(self, index: int) -> None:
        if env_core := self._env_cores.pop(index, None):
            env_core.emulator.close()
