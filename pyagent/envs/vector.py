"""The native vector environment: one Python thread that drives concurrent emulators."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle, seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from pyagent.emulator.protocol import TERMINATED, TRUNCATED, StepResponse
from pyagent.envs.config import EnvConfig
from pyagent.envs.core import open_env_group, require_env_state
from pyagent.envs.seat import EnvState
from pyagent.envs.single import Info, MsxEnv, Observation, get_state_option, sample_episode_seed
from pyagent.errors import InputError

MAX_ENVS = 1024
type Mask = NDArray[np.bool_]


class MsxVectorEnv(VectorEnv[Observation, Any, Any], EzPickle):
    """Behaves as Gymnasium's SyncVectorEnv over `MsxEnv`s, in each of its autoreset modes."""

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **arguments: Any,
    ) -> None:
        EzPickle.__init__(self, num_envs, autoreset_mode, max_episode_steps, **arguments)
        if max_episode_steps is not None:  # make_vec applies no TimeLimit wrapper to a native vector env
            arguments["max_steps"] = max_episode_steps
        if not 1 <= num_envs <= MAX_ENVS:
            raise InputError(f"expected 1 to {MAX_ENVS} envs, got {num_envs}")
        self._mode = AutoresetMode(autoreset_mode)
        self._env_cores, _ = open_env_group(EnvConfig.parse(arguments), num_envs)
        self.envs = [MsxEnv.from_env_core(env_core, arguments) for env_core in self._env_cores]
        first = self.envs[0]
        self.game = first.game
        self.num_envs = num_envs
        self.render_mode = first.render_mode
        self.metadata = {**first.metadata, "autoreset_mode": self._mode}
        self.single_observation_space, self.single_action_space = first.observation_space, first.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._observations_shape = (num_envs, *self._env_cores[0].copy_observation().shape)
        self._codec = first.emulator.codec
        self._info_columns = self.game.info_columns
        self._reasons = np.array([reason or None for reason in self.game.reasons], dtype=object)
        self._responses: list[StepResponse] = []  # the latest of each env; empty until the first reset
        self._ended: Mask = np.zeros(num_envs, bool)

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """`options` may hold one "state" for all envs or a list of them, and Gymnasium's "reset_mask"."""
        options = dict(options or {})
        mask = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)), bool)
        state = get_state_option(options)
        states = state if isinstance(state, list | tuple) else [state] * self.num_envs
        states = [None if state is None else require_env_state(state) for state in states]
        if seed is None or isinstance(seed, int | np.integer):
            seed = [None if seed is None else int(seed) + index for index in range(self.num_envs)]
        if {len(mask), len(states), len(seed)} != {self.num_envs} or not (self._responses or mask.all()):
            raise InputError(
                f"expected a seed, a state and a reset_mask for each of the {self.num_envs} envs"
            )
        indices = np.flatnonzero(mask).tolist()
        for index in indices:
            if seed[index] is not None:
                env = self.envs[index]
                env._np_random, env._np_random_seed = seeding.np_random(seed[index])
        self._set_needs_reset(indices, True)
        self._reset_envs(mask, states)
        self._set_needs_reset(indices, False)
        return self._stack_observations(), self._build_info(self._decode_records(), mask)

    def step(self, actions: Any) -> tuple[Observation, NDArray[np.float64], Mask, Mask, Info]:
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,):
            raise InputError(f"expected {self.num_envs} actions, got an array of shape {actions.shape}")
        for env in self.envs:
            env.require_consistent_state()
        if not self._responses:
            raise InputError("expected reset() before step()")
        if self._mode is AutoresetMode.DISABLED and self._ended.any():
            raise InputError(
                f"autoreset is disabled, and env {self._ended.argmax()} has ended: "
                "expected reset(options={'reset_mask': ...}) before step()"
            )
        # Encoded first, so that an invalid action steps no env.
        inputs = [self._env_cores[0].encode_action(action) for action in actions.tolist()]
        is_resetting = (self._ended & (self._mode is AutoresetMode.NEXT_STEP)).tolist()
        self._set_needs_reset(range(self.num_envs), True)
        for index, env_core in enumerate(self._env_cores):
            if is_resetting[index]:
                env_core.send_reset(sample_episode_seed(self.envs[index].np_random))
            else:
                env_core.emulator.send_step(inputs[index])
        self._responses = [env_core.receive() for env_core in self._env_cores]
        records = self._decode_records()
        status = records["status"]
        self._ended = status != 0
        full_mask = np.ones(self.num_envs, bool)
        if self._mode is AutoresetMode.SAME_STEP and self._ended.any():
            final_info = self._build_final_info(records)
            self._reset_envs(self._ended, [None] * self.num_envs)
            info = self._build_info(self._decode_records(), full_mask) | final_info
        else:
            info = self._build_info(records, full_mask)
        self._set_needs_reset(range(self.num_envs), False)
        rewards = records["rewards"].sum(axis=1, dtype=np.float64)
        return self._stack_observations(), rewards, status == TERMINATED, status == TRUNCATED, info

    def render(self) -> Any:
        return self.call("render") if self.render_mode else None

    def close_extras(self, **_: Any) -> None:
        for env in self.envs:
            env.close()

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        """Return the attribute `name` of each sub-environment or, if it is callable, the call's result."""
        attributes = [env.get_wrapper_attr(name) for env in self.envs]
        return tuple(value(*arguments, **keywords) if callable(value) else value for value in attributes)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """`values` is a list or tuple with an item for each sub-environment, or one value for all."""
        if not isinstance(values, list | tuple):
            values = [values] * self.num_envs
        if len(values) != self.num_envs:
            raise InputError(f"expected {self.num_envs} values for {name!r}, got {len(values)}")
        for env, value in zip(self.envs, values, strict=True):
            env.set_wrapper_attr(name, value)

    def clone_state(self) -> list[EnvState]:
        return [env.clone_state() for env in self.envs]

    def restore_state(self, states: Sequence[EnvState]) -> Observation:
        if len(states) != self.num_envs:
            raise InputError(f"expected {self.num_envs} states, got {len(states)}")
        states = [require_env_state(state) for state in states]
        self._set_needs_reset(range(self.num_envs), True)
        self._responses = [
            env_core.restore(state) for env_core, state in zip(self._env_cores, states, strict=True)
        ]
        self._ended = self._decode_records()["status"] != 0
        self._set_needs_reset(range(self.num_envs), False)
        return self._stack_observations()

    def get_action_meanings(self) -> list[str]:
        return self.envs[0].get_action_meanings()

    def _set_needs_reset(self, indices: Iterable[int], needs_reset: bool) -> None:
        for index in indices:
            self.envs[index].needs_reset = needs_reset

    def _reset_envs(self, mask: Mask, states: Sequence[EnvState | None]) -> None:
        indices = np.flatnonzero(mask).tolist()
        for index in indices:
            self._env_cores[index].send_reset(sample_episode_seed(self.envs[index].np_random), states[index])
        responses = {index: self._env_cores[index].receive() for index in indices}
        self._responses = list((dict(enumerate(self._responses)) | responses).values())
        self._ended = self._ended & ~mask

    def _stack_observations(self) -> Observation:
        stacks = np.array([env_core.observation for env_core in self._env_cores])
        return stacks.reshape(self._observations_shape)

    def _decode_records(self) -> NDArray[np.void]:
        return np.frombuffer(b"".join([response.records for response in self._responses]), self._codec.dtype)

    def _build_final_info(self, records: NDArray[np.void]) -> Info:
        """Return the info keys that same-step autoreset adds for the envs that have ended."""
        observations = np.full(self.num_envs, None, object)
        for index in np.flatnonzero(self._ended).tolist():
            observations[index] = self._env_cores[index].copy_observation()
        info = {"final_obs": observations, "final_info": self._build_info(records, self._ended)}
        return _add_masks(info, self._ended)

    def _build_info(self, records: NDArray[np.void], mask: Mask) -> Info:
        if not mask.all():
            records = records.copy()
            records[~mask] = 0
        values = records["values"].T.astype(np.int64)
        info: Info = {name: values[column] for name, column in self._info_columns.items()}
        info["rooms"] = records["rooms"].astype(np.int64)
        info["reason"] = self._reasons[records["reason"]]
        rewards = dict(zip(self.game.weights, records["rewards"].T.astype(np.float64), strict=True))
        info["rewards"] = _add_masks(rewards, mask)
        info = _add_masks(info, mask)
        if (ended := mask & (records["status"] != 0)).any():
            rows = np.array(
                [np.frombuffer(response.signals, "<i4") for response in self._responses], np.int64
            )
            rows[~ended] = 0
            signals = dict(zip(self.game.signals, rows.T, strict=True))
            info |= _add_masks({"signals": _add_masks(signals, ended)}, ended)
        return info


def _add_masks(info: Info, mask: Mask) -> Info:
    """Add "_key" for each key: Gymnasium's mask of the envs that have it. Wrappers modify masks in place."""
    return info | {f"_{name}": mask.copy() for name in info}
