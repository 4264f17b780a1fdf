"""A rollout's stop rule, on a walk to the right from the start of Keep."""

import numpy as np
import pytest

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import pack_input
from pyagent.state.cells import CellEncoder, hash_cells
from training.config.search import RandomRolloutConfig
from training.exploration.tasks import ExplorationTask, Guide, RolloutRequest, run_task

CONFIG = RandomRolloutConfig(settle_steps=())


@pytest.fixture(scope="module")
def emulator():
    with Emulator.launch(Setup()) as emulator:
        yield emulator


@pytest.fixture(scope="module")
def walk_right(emulator):
    emulator.start()
    state = emulator.clone()
    keys = next(action.keys for action in emulator.game.actions if action.name == "RIGHT")
    inputs = pack_input(bytes.fromhex(keys), 4, 0) * 150

    def walk_right(step_count, **fields):
        request = RolloutRequest(inputs, step_count, CONFIG, **fields)
        return run_task(emulator, ExplorationTask(state, [], b"", request)).records["values"]

    return walk_right


def test_a_rollout_stops_in_the_batch_of_its_first_damage(emulator, walk_right):
    health = walk_right(150)[:, emulator.game.columns.index("health")]
    damage_step = np.flatnonzero(np.diff(health) < 0)[0] + 1
    step_count = len(walk_right(150, stop_at_damage=True)) - 1
    assert damage_step <= step_count < damage_step + CONFIG.batch_steps < len(health)


def test_a_rollout_is_extended_only_by_a_new_or_improved_cell(emulator, walk_right):
    keys = hash_cells(CellEncoder(emulator.game).encode(walk_right(150))).tolist()
    known_cells = dict.fromkeys(keys, 32)
    assert len(walk_right(12, known_cells=known_cells)) == 1 + 12
    expected = 1 + keys.index(keys[12], 1) + CONFIG.extension_steps
    assert len(walk_right(12, known_cells=known_cells | {keys[12]: 31})) == expected
    assert len(walk_right(12, known_cells={})) > 100


def test_a_guided_rollout_plays_the_inputs_of_each_cell_that_it_reaches(emulator, walk_right):
    values, x_column = walk_right(45), emulator.game.columns.index("x")
    left = next(action.keys for action in emulator.game.actions if action.name == "LEFT")
    turning_key = int(hash_cells(CellEncoder(emulator.game).encode(values))[30])
    guide = Guide({turning_key: pack_input(bytes.fromhex(left), 4, 0) * 2}, 0, 0, 1, 0)
    assert walk_right(45, guide=guide)[:, x_column].max() <= values[30, x_column] < values[-1, x_column]
