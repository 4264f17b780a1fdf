import os
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from pyagent.envs.config import EnvConfig
from pyagent.evaluation.statistics import EMULATOR_LOST
from training.sampling.env_pool import EnvPool


def test_a_crashed_emulator_is_replaced_and_its_episode_truncated_with_that_reason():
    env_pool = EnvPool(EnvConfig(), 2, np.random.default_rng(0))
    try:
        env_pool.reset_envs([0, 1])
        actions = np.ones(2, np.int64)
        env_pool.step(actions)
        psutil.Process(env_pool.env_cores[1].emulator.process.pid).kill()
        outcome = env_pool.step(actions)
        assert (outcome.truncated.tolist(), outcome.terminated.tolist()) == ([False, True], [False, False])
        assert [episode["reason"] for episode in env_pool.restart_episodes([1])] == [EMULATOR_LOST]
        assert not env_pool.step(actions).truncated.any()
        assert len(env_pool.faults) == 1
    finally:
        env_pool.close()


def test_an_emulator_that_is_lost_while_a_state_is_saved_costs_one_episode():
    with closing(EnvPool(EnvConfig(), 2, np.random.default_rng(0))) as env_pool:
        env_pool.reset_envs([0, 1])
        actions = np.ones(2, np.int64)
        psutil.Process(env_pool.env_cores[0].emulator.process.pid).kill()
        assert env_pool.clone_state(0) is None
        assert env_pool.step(actions).truncated.tolist() == [True, False]
        assert [episode["reason"] for episode in env_pool.restart_episodes([0])] == [EMULATOR_LOST]
        psutil.Process(env_pool.env_cores[1].emulator.process.pid).kill()
        assert env_pool.clone_state(1) is None
        env_pool.reset_envs([1])
        assert not env_pool.step(actions).truncated.any()
        assert len(env_pool.faults) == 2


def test_rooms_and_rewards_are_counted_from_zero_in_each_episode():
    env_pool = EnvPool(
        EnvConfig(max_steps=100, repeat_action_probability=0, noop_max=0), 1, np.random.default_rng(0)
    )
    try:
        env_pool.reset_envs([0])
        episodes = []
        for _ in range(200):
            if env_pool.step(np.ones(1, np.int64)).truncated[0]:
                episodes += env_pool.restart_episodes([0])
    finally:
        env_pool.close()
    first, second = episodes
    assert first == second
    assert (first["rooms"], first["reason"], first["rewards"]["new_room"]) == (2, "time_limit", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux moves threads between cores")
def test_pinned_emulators_and_their_replacements_leave_the_callers_affinity_unchanged():
    allowed = os.sched_getaffinity(0)
    with closing(EnvPool(EnvConfig(obs_type="none"), 2, np.random.default_rng(0))) as env_pool:
        env_pool.pin_to_one_core()
        env_pool.reset_envs([0, 1])
        psutil.Process(env_pool.env_cores[1].emulator.process.pid).kill()
        env_pool.step(np.ones(2, np.int64))
        env_pool.restart_episodes([1])
        first, second = (
            os.sched_getaffinity(env_core.emulator.process.pid) for env_core in env_pool.env_cores
        )
    assert first == second <= allowed == os.sched_getaffinity(0)
    assert len(first) == 1
