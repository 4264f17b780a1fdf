import random

import numpy as np

from pyagent.state.cells import Cell
from training.config.search import ExpansionConfig
from training.exploration.archive import ArchiveEntry
from training.exploration.selection import select_expansion_entries
from training.exploration.trajectories import TrajectoryNode

# Two branches: ten cells with sign 1, then five with sign 2.
CELLS = [Cell((0, 0, 0, x, 0, sign)) for sign in (1, 2) for x in range(10 if sign == 1 else 5)]


def select_entries(to_exit, rollout_count=30, **fields):
    entries = [ArchiveEntry(cell, TrajectoryNode(None, b""), (1,)) for cell in CELLS]
    return select_expansion_entries(
        entries, np.array(to_exit), np.zeros(15), rollout_count, ExpansionConfig(**fields), random.Random(0)
    )


def test_an_expansion_continues_at_the_head_of_a_disconnected_branch():
    entries = select_entries([1000.0 - 100 * x for x in range(10)] + [np.inf] * 5)
    assert {entry.cell[-1] for entry in entries} == {2}
    assert sum(entry.cell.x == 4 for entry in entries) > 0.8 * len(entries)
    assert not select_entries([1.0] * 15)


def test_an_expansion_continues_up_to_its_limit_while_no_cell_has_a_path_to_the_exit():
    assert len({entry.cell for entry in select_entries([np.inf] * 15)}) > 10
    assert not select_entries([np.inf] * 15, rollout_count=25 * 15)


def test_an_expansion_can_be_disabled():
    assert not select_entries([np.inf] * 15, 0, min_rollouts_per_cell=0, max_rollouts_per_cell=0)
