"""The Gymnasium environment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import EzPickle
from numpy.typing import NDArray

from pyagent.emulator.protocol import RECORD_HEADER_FIELDS, TERMINATED, TRUNCATED, StepResponse
from pyagent.envs import named_states
from pyagent.envs.config import EnvConfig
from pyagent.envs.core import EnvCore, open_env_group, require_env_state
from pyagent.envs.seat import EnvState
from pyagent.errors import InputError, MsxError, PluginError
from pyagent.system import CorePinning

type Observation = NDArray[np.uint8]
type Info = dict[str, Any]


def sample_episode_seed(generator: np.random.Generator) -> int:
    return int(generator.integers(2**63))


def get_state_option(options: dict[str, Any] | None) -> Any:
    """Return the "state" in the `options` of `reset`, or None."""
    if unknown := set(options or ()) - {"state"}:
        raise InputError(f"unknown reset option {min(unknown)!r}; expected 'state'")
    return (options or {}).get("state")


class MsxEnv(gymnasium.Env[Observation, np.int64], EzPickle):
    """One game in one headless openMSX. The keyword arguments are the fields of `EnvConfig`."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, **arguments: Any) -> None:
        (env_core,), _ = open_env_group(EnvConfig.parse(arguments), 1)
        self._initialize(env_core, arguments, CorePinning(env_core.emulator.thread_ids))

    @classmethod
    def from_env_core(cls, env_core: EnvCore, arguments: dict[str, Any]) -> Self:
        """Return a vector env's sub-environment, on an `env_core` that was opened with `arguments`."""
        env = cls.__new__(cls)
        env._initialize(env_core, arguments, CorePinning(()))
        return env

    def _initialize(self, env_core: EnvCore, arguments: dict[str, Any], pinning: CorePinning) -> None:
        EzPickle.__init__(self, **arguments)
        config = EnvConfig.parse(arguments)
        self._env_core = env_core
        self._pinning = pinning
        self.emulator = env_core.emulator
        self.game = self.emulator.game
        self.observation_space = spaces.Box(0, 255, env_core.copy_observation().shape, np.uint8)
        self.action_space = spaces.Discrete(len(env_core.actions))
        self.render_mode = config.render_mode
        render_fps = self.emulator.get_status().frame_rate / config.frameskip
        self.metadata = {**self.metadata, "render_fps": render_fps}
        # Indices into an unpacked record, which is faster to use than a `StepRecord`.
        values_index = RECORD_HEADER_FIELDS + len(self.game.weights)
        self._info_indices = [(name, values_index + index) for name, index in self.game.info_columns.items()]
        self._reward_indices = list(
            zip(self.game.weights, range(RECORD_HEADER_FIELDS, values_index), strict=True)
        )
        self._reasons = [reason or None for reason in self.game.reasons]
        # True while the emulator may be ahead of the frame stack, so an exception there leaves it set.
        self.needs_reset = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        if (state := get_state_option(options)) is not None:
            require_env_state(state)
        super().reset(seed=seed)

        def request(state: EnvState | None) -> StepResponse:
            self._env_core.send_reset(sample_episode_seed(self.np_random), state)
            return self._env_core.receive()

        observation, *_, info = self._build_step_result(self._run_request(request, state))
        return observation, info

    def step(self, action: np.int64 | int) -> tuple[Observation, float, bool, bool, Info]:
        inputs = self._env_core.encode_action(action)
        self.require_consistent_state()
        return self._build_step_result(self._run_request(self._env_core.run_step, inputs))

    def render(self) -> Any:
        return self._env_core.render() if self.render_mode else None

    def close(self) -> None:
        self.emulator.close()

    def clone_state(self) -> EnvState:
        self.require_consistent_state()
        return self._env_core.clone()

    def restore_state(self, state: EnvState) -> Observation:
        """Continue the episode that `state` was cloned from, and return its observation."""
        require_env_state(state)
        self._run_request(self._env_core.restore, state)
        return self._env_core.copy_observation()

    def save_state(self, name: str, *, overwrite: bool = False) -> Path:
        """Store the current state as a start for `state=name` and `load_state`, and return its file."""
        self.require_consistent_state()
        return named_states.save_state(self.emulator, name, overwrite=overwrite)

    def load_state(self, state: str | Path) -> None:
        """Start every later episode at this named state or movie. Call `reset` next."""
        self.needs_reset = True
        named_states.play_to_state(self.emulator, state)
        self.emulator.set_initial_state()
        self.emulator.configure(random_start=False)

    def get_action_meanings(self) -> list[str]:
        return [action.name for action in self._env_core.actions]

    def require_consistent_state(self) -> None:
        if self.needs_reset:
            self.emulator.connection.require_open()
            raise MsxError(
                "the env's state is unknown after load_state(), or after a step(), reset() or "
                "restore_state() that was interrupted or failed. Call reset() or restore_state() first."
            )

    def _run_request[T](self, request: Callable[[T], StepResponse], argument: T) -> StepResponse:
        """Run a `request` that changes the emulator's state, with the emulator pinned to this core."""
        self.emulator.connection.require_open()  # a forked child must not pin its parent's emulator
        needed_reset, self.needs_reset = self.needs_reset, True
        try:
            with self._pinning:
                response = request(argument)
        except PluginError:
            self.needs_reset = needed_reset  # a refused request changes nothing
            raise
        except BaseException:
            self._pinning.restore_affinity()
            raise
        self.needs_reset = False
        return response

    def _build_step_result(self, response: StepResponse) -> tuple[Observation, float, bool, bool, Info]:
        fields = self.emulator.codec.record.unpack(response.records)
        status, reason_code, _, room_count = fields[:RECORD_HEADER_FIELDS]
        info: Info = {name: fields[index] for name, index in self._info_indices}
        info["rooms"] = room_count
        info["rewards"] = rewards = {name: fields[index] for name, index in self._reward_indices}
        info["reason"] = self._reasons[reason_code]
        if status:
            info["signals"] = self.emulator.codec.decode_signals(response)
        # The next stack is built from the core's array, and the caller may modify the returned one.
        observation = self._env_core.copy_observation()
        return observation, sum(rewards.values()), status == TERMINATED, status == TRUNCATED, info
