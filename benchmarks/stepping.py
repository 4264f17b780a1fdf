"""Steps per second of our envs and of ALE's."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import ale_py
import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.system import get_cpu_count

from .bare import FRAMESKIP, STEP_COUNT

ENVS_PER_CORE = 4
_ALE_ENV_ID = "ALE/MontezumaRevenge-v5"
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def measure_call_rate(function: Callable[[], object], seconds: float, warmup_calls: int = 20) -> float:
    """Return calls per second."""
    for _ in range(warmup_calls):
        function()
    start_time, call_count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start_time) < seconds:
        function()
        call_count += 1
    return call_count / elapsed


def make_env(setup: Setup, **options: Any) -> gymnasium.Env[Any, Any]:
    return gymnasium.make("MSX/Keep-v0", expected_game=None, **vars(setup), **options)


def make_vector_env(setup: Setup, env_count: int) -> VectorEnv[Any, Any, Any]:
    return gymnasium.make_vec("MSX/Keep-v0", env_count, expected_game=None, **vars(setup))


def measure_env(env: gymnasium.Env[Any, Any], seconds: float) -> float:
    """Return steps per second with random actions, resets included, and close `env`."""
    action_count = env.action_space.n  # type: ignore[attr-defined]
    actions = iter(np.random.default_rng(0).integers(action_count, size=10**6).tolist())
    with closing(env):
        env.reset(seed=0)
        return measure_call_rate(lambda: any(env.step(next(actions))[2:4]) and env.reset(), seconds)


def measure_vector_env(envs: VectorEnv[Any, Any, Any], seconds: float) -> float:
    """Return the steps per second of all envs together, with random actions."""
    generator, env_count = np.random.default_rng(0), envs.num_envs
    envs.reset(seed=0)
    action_count = envs.single_action_space.n  # type: ignore[attr-defined]
    return env_count * measure_call_rate(
        lambda: envs.step(generator.integers(action_count, size=env_count)), seconds
    )


def measure_ale_env(seconds: float) -> float:
    env = gymnasium.wrappers.AtariPreprocessing(gymnasium.make(_ALE_ENV_ID, frameskip=1))
    return measure_env(gymnasium.wrappers.FrameStackObservation(env, 4), seconds)


def measure_msx_vector_env(setup: Setup, seconds: float) -> float:
    with closing(make_vector_env(setup, ENVS_PER_CORE * get_cpu_count())) as envs:
        return measure_vector_env(envs, seconds)


def measure_ale_vector_env(seconds: float) -> float:
    core_count = get_cpu_count()
    with closing(gymnasium.make_vec(_ALE_ENV_ID, ENVS_PER_CORE * core_count, num_threads=core_count)) as envs:
        return measure_vector_env(envs, seconds)


def measure_batched_steps(setup: Setup) -> float:
    """Return steps per second on the workload of `measure_bare_openmsx`, at 100 steps a request."""
    with Emulator.launch(setup) as emulator:
        emulator.configure(stuck_steps=0)
        emulator.reset(0, wait=False)
        start_time, step_count = time.perf_counter(), 0
        while step_count < STEP_COUNT:
            step_count += len(
                emulator.codec.decode_records(emulator.step(pack_input(NO_KEYS, FRAMESKIP) * 100))
            )
        return step_count / (time.perf_counter() - start_time)


def measure_resets(setup: Setup, seconds: float) -> float:
    with closing(make_env(setup)) as env:
        return measure_call_rate(env.reset, seconds, warmup_calls=3)
