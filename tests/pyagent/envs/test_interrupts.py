"""KeyboardInterrupt at every point of a call, and fork."""

import itertools
import multiprocessing
import os
import pickle
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import pyagent
from pyagent.envs.single import MsxEnv
from pyagent.envs.vector import MsxVectorEnv
from pyagent.errors import MsxError
from tests.pyagent.envs.trajectories import RIGHT

INSTRUCTION, LINE = sys.monitoring.events.INSTRUCTION, sys.monitoring.events.LINE
TOOL_ID = 4
# Each interrupt costs a reset, so the vector env skips the code that the single env's cases cover.
SCOPES = {
    ("single", "step"): (INSTRUCTION, ["envs", "emulator/connection.py", "emulator/client.py", "system.py"]),
    ("vector", "step"): (LINE, ["envs/vector.py", "emulator/connection.py"]),
    ("vector", "reset"): (LINE, ["envs/vector.py"]),
    ("vector", "restore_state"): (LINE, ["envs/vector.py"]),
    ("vector", "clone_state"): (LINE, ["envs"]),
    ("vector", "render"): (LINE, ["envs", "video/observations.py"]),
}
KEYWORDS = {"render_mode": "rgb_array", "frameskip": 2, "noop_max": 2, "repeat_action_probability": 0}


def call_with_interrupt(function, event, paths, event_index):
    """Raise KeyboardInterrupt at one `event` in pyagent's `paths`. Return whether the call reached it."""
    counter = itertools.count()
    prefixes = tuple(str(Path(pyagent.__file__).parent / path) for path in paths)

    def on_event(code, _):
        if not code.co_filename.startswith(prefixes):
            return sys.monitoring.DISABLE
        if next(counter) == event_index:
            raise KeyboardInterrupt
        return None

    sys.monitoring.use_tool_id(TOOL_ID, "interrupt")
    sys.monitoring.register_callback(TOOL_ID, event, on_event)
    sys.monitoring.set_events(TOOL_ID, event)
    try:
        function()
    except KeyboardInterrupt:
        return True
    finally:
        sys.monitoring.free_tool_id(TOOL_ID)
    return False


@pytest.fixture(scope="module")
def cases():
    """An env and its action, by name. The generic game adds the room detector and its requests."""
    with MsxEnv(game="generic", **KEYWORDS) as single, closing(MsxVectorEnv(2, **KEYWORDS)) as vector:
        yield {"single": (single, RIGHT), "vector": (vector, np.array([RIGHT, RIGHT]))}


@pytest.mark.parametrize("method", ["step", "reset", "clone_state", "restore_state", "render"])
@pytest.mark.parametrize("name", ["single", "vector"])
def test_after_an_interrupt_a_step_is_correct_or_asks_for_a_reset(cases, name, method):
    env, action = cases[name]
    env.reset(seed=1)
    env.step(action)
    state = env.clone_state()
    call = {
        "step": lambda: env.step(action),
        "reset": lambda: env.reset(seed=1),
        "restore_state": lambda: env.restore_state(state),
    }.get(method) or getattr(env, method)

    def begin_episode():
        return pickle.dumps((env.reset(seed=0), env.step(action)))

    expected_start = begin_episode()
    without_call = pickle.dumps(env.step(action))
    begin_episode()
    call()
    with_call = pickle.dumps(env.step(action))
    begin_episode()
    affinity = os.sched_getaffinity(0)
    event, paths = SCOPES.get((name, method), (LINE, [""]))
    sys.monitoring.restart_events()
    errors = set()
    for event_index in itertools.count():
        if not call_with_interrupt(call, event, paths, event_index):
            break
        assert os.sched_getaffinity(0) == affinity
        try:
            assert pickle.dumps(env.step(action)) in (without_call, with_call)
        except MsxError as error:
            errors.add(str(error))
        assert begin_episode() == expected_start
    assert event_index > 10
    assert ["Call reset()" in error for error in errors] == [True] * (method not in ("clone_state", "render"))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("name", ["single", "vector"])
def test_a_forked_child_gets_an_error_and_cannot_harm_the_parent(cases, name):
    env, action = cases[name]
    env.reset(seed=0)
    state = env.clone_state()
    expected = pickle.dumps(env.step(action))
    env.reset(seed=0)

    def use_in_child():
        calls = (
            lambda: env.step(action),
            env.reset,
            env.render,
            env.clone_state,
            lambda: env.restore_state(state),
        )
        for call in calls:
            with pytest.raises(MsxError, match="inherited through fork"):
                call()
        env.close()

    child = multiprocessing.get_context("fork").Process(target=use_in_child)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
    assert pickle.dumps(env.step(action)) == expected
    env.reset(seed=0)
