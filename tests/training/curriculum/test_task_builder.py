import numpy as np
import pytest

from pyagent.goals.goal_map import EXIT, Goal
from pyagent.state.cells import ROOM
from training.config.curriculum import CurriculumConfig
from training.curriculum.sampler import CurriculumSampler
from training.curriculum.statistics import StageStatistics
from training.curriculum.task_builder import build_stage_tasks, compute_longest_branch
from training.exploration.graph import TransitionGraph

GOAL_SETS = [{0: EXIT}, {0: EXIT, 1: Goal("room", 1)}]


def build_tasks(explorer, goals, stage=0, **start_options):
    config = CurriculumConfig(starts={"states_per_stage": 6, **start_options})
    return build_stage_tasks(explorer, stage, goals, np.random.default_rng(0), lambda: False, config)


def keep_edges(explorer, monkeypatch, is_kept):
    """Replace the graph with one that has only the edges of stage 0 whose source cell `is_kept`."""
    graph, cells = TransitionGraph(), explorer.graph.cells[0]
    graph.cells[0] = cells
    graph.edges[0] = {ends: edge for ends, edge in explorer.graph.edges[0].items() if is_kept(cells[ends[0]])}
    monkeypatch.setattr(explorer, "graph", graph)


def test_a_task_covers_the_longer_branch_but_not_a_wrong_turn():
    entrance, short_branch, long_branch, wrong_turn = (100, 0), (90, 0), (130, 40), (170, 0)
    assert (
        compute_longest_branch(*np.array([entrance, short_branch, long_branch, wrong_turn], float).T) == 130
    )


@pytest.mark.parametrize("goals", GOAL_SETS)
def test_a_stage_with_no_path_to_its_exit_has_no_tasks(explorer, monkeypatch, goals):
    assert build_tasks(explorer, goals, stage=5) is None
    keep_edges(explorer, monkeypatch, lambda cell: cell[ROOM] == 0)
    assert build_tasks(explorer, goals) is None


def test_a_crossing_that_a_death_interrupts_is_learnable_from_after_the_death(explorer, monkeypatch):
    keep_edges(explorer, monkeypatch, lambda cell: cell[ROOM] != 0)
    statistics = StageStatistics(build_tasks(explorer, {0: EXIT}))
    probabilities = CurriculumSampler({0: statistics}).build_update().start_probabilities
    assert (len(probabilities), probabilities.sum()) == (7, pytest.approx(1))
    assert 0 <= statistics.success < 1


def test_an_unreachable_goal_gets_no_task(explorer):
    assert build_tasks(explorer, {0: EXIT, 1: Goal("room", 99)}, states_per_stage=20).tasks.keys() == {0}


@pytest.mark.parametrize("max_rewind_steps", [0, 12])
def test_start_states_are_archive_entries_unless_they_are_rewound(explorer, monkeypatch, max_rewind_steps):
    monkeypatch.setattr(explorer, "restore_states", iter)
    nodes = build_tasks(explorer, {0: EXIT}, max_rewind_steps=max_rewind_steps).states[1:]
    archived_ids = {id(entry.node) for entry in explorer.archive.entries.values()}
    assert all(id(node) in archived_ids for node in nodes) == (max_rewind_steps == 0)
