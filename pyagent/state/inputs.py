"""Gives a policy of either kind its observations during one episode."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pyagent.emulator.game import Game
from pyagent.envs.core import EnvCore
from pyagent.policy import Observations, Policy
from pyagent.state.observer import StateMap, StateObserver
from pyagent.state.sprites import SPRITE_DETAIL
from pyagent.state.stored_map import load_state_map

# Called once after the reset and after each step, with the previous action. Arrays have one row.
type Observe = Callable[[int], Observations]
# Called before an episode's reset.
type ObserverFactory = Callable[[EnvCore], Observe]


def create_pixel_observer(env_core: EnvCore) -> Observe:
    return lambda _: {"pictures": env_core.observation[None]}


def get_observer_factory(policy: Policy, game: Game) -> ObserverFactory:
    if not policy.metadata.plays_from_state:
        return create_pixel_observer
    return partial(_create_state_observer, load_state_map(policy, game))


def _create_state_observer(state_map: StateMap, env_core: EnvCore) -> Observe:
    emulator, zero, is_reset = env_core.emulator, np.zeros(1, np.int64), True
    observer = StateObserver(emulator.game, state_map, 1)
    emulator.configure(sprites=SPRITE_DETAIL)

    def observe(previous_action: int) -> Observations:
        nonlocal is_reset
        values = emulator.codec.decode_records(env_core.response)["values"]
        observer.update_envs(zero, [env_core], values, zero + previous_action, zero, is_reset=is_reset)
        is_reset = False
        return observer.encoder.observations

    return observe
