import itertools

import numpy as np

from pyagent.state.cells import Cell
from training.config.search import GraphConfig
from training.exploration.graph import EXIT, TransitionGraph


def build_corridor():
    """Three rooms of two cells, with keys on both sides of EXIT. The last room is a one-way drop."""
    graph, keys = TransitionGraph(), [-3, -2, -1, 1, 2, 3]
    for index, key in enumerate(keys):
        graph.add_node(key, (0, 0, index // 2, index % 2, 0))
    for index, (origin, target) in enumerate(zip(keys, [*keys[1:], EXIT], strict=True)):
        graph.record_edge(0, origin, target, 5, has_damage=False)
        if index < 3:
            graph.record_edge(0, target, origin, 5, has_damage=False)
    return graph


def test_paths_lead_to_the_exit_or_to_the_nearest_cell_of_a_goal():
    to_exit = build_corridor().compute_paths(0)
    assert to_exit.distances.tolist() == [120, 100, 80, 60, 40, 20]
    assert to_exit.next_rows.tolist() == [1, 2, 3, 4, 5, 5]
    to_room = build_corridor().compute_paths(0, lambda cell: cell.room == 0)
    assert to_room.distances.tolist() == [0, 0, 20, 40, np.inf, np.inf]
    assert to_room.find_end_rows().tolist() == [0, 1, 1, 1, 4, 5]


def test_edge_costs_come_from_the_config():
    graph = TransitionGraph(GraphConfig(edge_cost=1, uncertainty_cost=6, damage_cost=50))
    for key in (1, 2):
        graph.add_node(key, (0, 0, 0, key, 0))
    graph.record_edge(0, 1, 2, 4, has_damage=True)
    for steps in (9, 7):
        graph.record_edge(0, 2, EXIT, steps, has_damage=False)
    assert graph.compute_paths(0).distances.tolist() == [4 + 1 + 50 + 11, 7 + 1 + 6 / 2]


def build_fork(config):
    """A sign in cell 0 says 1 or 2. Cells 1 to 4 are a corridor, and then 1 goes up and 2 goes down."""
    graph = TransitionGraph(config)

    def add_cell(x, y, sign):
        key = 100 * sign + 10 * y + x + 1
        graph.add_node(key, (0, 0, 0, x, y, sign))
        return key

    for sign, turn in ((1, 0), (2, 2)):
        path = [
            add_cell(0, 1, 0),
            *(add_cell(x, 1, sign) for x in range(1, 5)),
            add_cell(4, turn, sign),
            EXIT,
        ]
        for origin, target in itertools.pairwise(path):
            graph.record_edge(0, origin, target, 5, has_damage=False)
    # The search happened to jump over cell 2, with one sign only.
    graph.record_edge(0, add_cell(1, 1, 1), add_cell(3, 1, 1), 10, has_damage=False)
    return graph.compute_paths(0)


def get_next_positions(paths):
    """By (x, y, sign): the next cell's x and y, and whether the sign is masked."""
    return {
        tuple(cell[3:]): (*paths.cells[row, 3:5].tolist(), bool(mask[-1]))
        for cell, row, mask in zip(
            paths.cells.tolist(), paths.next_rows, paths.masked_coordinates, strict=True
        )
    }


def test_a_sign_does_not_affect_the_path_before_the_fork():
    positions = get_next_positions(build_fork(GraphConfig()))
    for x in (1, 2, 3):
        assert positions[x, 1, 1] == positions[x, 1, 2] == (x + 1, 1, True)
    assert [positions[4, 1, sign] for sign in (1, 2)] == [(4, 0, False), (4, 2, False)]


def test_without_masking_each_sign_has_its_own_shortest_path():
    positions = get_next_positions(build_fork(GraphConfig(mask_persistent_variables=False)))
    assert [positions[1, 1, sign] for sign in (1, 2)] == [(3, 1, False), (2, 1, False)]


def test_a_variable_that_play_can_change_back_is_never_masked():
    graph = TransitionGraph()
    for x, stairs in itertools.product(range(3), range(2)):
        graph.add_node(1 + 2 * x + stairs, (0, 0, 0, x, 0, stairs))
    for key in range(1, 7):
        graph.record_edge(0, key, key + 2 if key < 5 else EXIT, 5, has_damage=False)
    assert graph.compute_paths(0).masked_coordinates.any()
    graph.record_edge(0, 1, 2, 5, has_damage=False)
    graph.record_edge(0, 2, 1, 5, has_damage=False)
    assert not graph.compute_paths(0).masked_coordinates.any()


def test_a_longer_branch_is_no_detour():
    graph, entrance = TransitionGraph(), Cell((0, 0, 0, 0, 0, 0))
    short, long, loop = (Cell((0, 0, 0, x, 0, sign)) for x, sign in ((1, 1), (1, 2), (2, 2)))
    for cell in entrance, short, long, loop:
        graph.add_node(cell.key, cell)
    for origin, target, steps in (entrance, short, 5), (entrance, long, 90), (long, loop, 5), (loop, long, 5):
        graph.record_edge(0, origin.key, target.key, steps, has_damage=False)
    graph.record_edge(0, short.key, short.key, 5, has_damage=False)
    for cell in short, long:
        graph.record_edge(0, cell.key, EXIT, 5, has_damage=False)
    distances = graph.compute_distances(entrance)
    detours = dict(zip(distances.keys.tolist(), distances.detours.tolist(), strict=True))
    assert [detours[cell.key] for cell in (entrance, short, long, loop)] == [0, 0, 0, 2 * (5 + 3 + 12)]
