import copy
import pickle
from contextlib import closing
from itertools import combinations

import numpy as np
import psutil
import pytest
from gymnasium.vector import AutoresetMode

from pyagent.errors import InputError
from tests.pyagent.envs.trajectories import NOOP, RIGHT, sample_actions


def assert_equal_trees(actual, reference):
    if isinstance(reference, dict):
        assert actual.keys() == reference.keys()
        actual, reference = [actual[key] for key in reference], list(reference.values())
    if isinstance(reference, list | tuple) or getattr(reference, "dtype", None) == np.dtype(object):
        for item, expected in zip(actual, reference, strict=True):
            assert_equal_trees(item, expected)
    else:
        assert np.array_equal(actual, reference) and np.asarray(actual).dtype == np.asarray(reference).dtype


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)
def test_it_steps_as_gymnasiums_own_vector_env_does(make_vector_env, mode):
    limits = {"max_steps": 17, "stuck_steps": 6}
    actual = make_vector_env(3, autoreset_mode=mode, **limits)
    reference = make_vector_env(
        3, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **limits
    )
    assert type(actual).__name__ == "MsxVectorEnv" and actual.metadata["autoreset_mode"] == mode
    assert (actual.observation_space, actual.action_space) == (
        reference.observation_space,
        reference.action_space,
    )
    assert_equal_trees(actual.reset(seed=4), reference.reset(seed=4))
    endings = set()
    for action in sample_actions(45):
        actions = np.array([NOOP, RIGHT, action])
        result = actual.step(actions)
        assert_equal_trees(result, reference.step(actions))
        ended = result[2] | result[3]
        endings.add(tuple(ended))
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(InputError, match="autoreset is disabled"):
                actual.step(actions)
            assert_equal_trees(
                actual.reset(options={"reset_mask": ended}), reference.reset(options={"reset_mask": ended})
            )
    assert len(endings) >= 3


def test_states_restore_every_env_or_start_one_each(make_vector_env):
    envs = make_vector_env(2, render_mode="rgb_array")
    envs.reset(seed=[1, 2])
    for _ in range(10):
        *_, info = envs.step([NOOP, RIGHT])
    states = envs.clone_state()
    expected = [envs.step([action, action]) for action in sample_actions(10)]
    envs.restore_state(states)
    assert_equal_trees([envs.step([action, action]) for action in sample_actions(10)], expected)
    assert_equal_trees(envs.reset(options={"state": states[::-1]})[1]["x"], info["x"][::-1])
    assert [frame.shape for frame in envs.render()] == [(212, 256, 3)] * 2


def test_misuse_is_refused_and_steps_no_env(make_vector_env):
    envs = make_vector_env(2, noop_max=0, repeat_action_probability=0)
    with pytest.raises(InputError, match=r"expected reset\(\) before step\(\)"):
        envs.step([NOOP, NOOP])
    with pytest.raises(InputError, match="for each of the 2 envs"):
        envs.reset(seed=[1])
    envs.reset()
    with pytest.raises(InputError, match="expected 2 actions"):
        envs.step([RIGHT])
    with pytest.raises(InputError, match="from 0 to 10, got 11"):
        envs.step([RIGHT, 11])
    observations, *_ = envs.step([RIGHT, RIGHT])
    assert (observations[0] == observations[1]).all()


def test_gymnasiums_time_limit_keyword_truncates(make_vector_env):
    envs = make_vector_env(1, max_episode_steps=2)
    envs.reset()
    assert [envs.step([NOOP])[3][0] for _ in range(3)] == [False, True, False]


def test_seeds_and_attributes_behave_as_in_gymnasiums_vector_env(make_vector_env):
    results = []
    for envs in (make_vector_env(2), make_vector_env(2, vectorization_mode="sync")):
        envs.reset(seed=7)
        assert envs.np_random_seed == (7, 8)
        envs.reset(seed=[None, 3])
        assert envs.np_random_seed == (7, 3)
        draws = [generator.random() for generator in envs.np_random]
        envs.set_attr("np_random", [np.random.default_rng(1), np.random.default_rng(2)])
        envs.set_attr("label", "same")
        assert (envs.np_random_seed, envs.get_attr("label")) == ((-1, -1), ("same", "same"))
        with pytest.raises(ValueError, match="2"):
            envs.set_attr("label", [1])
        envs.reset()
        single_steps = envs.call("step", RIGHT)
        results.append((draws, envs.call("get_action_meanings"), single_steps, envs.step([RIGHT, NOOP])))
    assert_equal_trees(*results)


def test_no_two_info_arrays_share_memory(make_vector_env):
    def list_arrays(info):
        return [
            array
            for value in info.values()
            for array in (list_arrays(value) if isinstance(value, dict) else [value])
        ]

    envs = make_vector_env(2, max_steps=1, autoreset_mode="SameStep")
    mask = np.ones(2, bool)
    _, reset_info = envs.reset(options={"reset_mask": mask})
    *_, terminated, truncated, info = envs.step([NOOP, NOOP])
    assert "_signals" in info["final_info"]
    arrays = [mask, terminated, truncated, *list_arrays(reset_info), *list_arrays(info)]
    assert not any(np.shares_memory(*pair) for pair in combinations(arrays, 2))


def test_a_copy_has_its_own_emulators_and_close_stops_them(make_vector_env):
    envs = make_vector_env(2, frame_stack=1, max_episode_steps=1)
    envs.reset(seed=0)
    expected = envs.step([NOOP, RIGHT])
    for other in (copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))):
        with closing(other):
            other.reset(seed=0)
            assert_equal_trees(other.step([NOOP, RIGHT]), expected)
        assert not any(psutil.pid_exists(emulator.process.pid) for emulator in other.get_attr("emulator"))
    assert not envs.step([NOOP, RIGHT])[3].any()
