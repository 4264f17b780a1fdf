"""Builds a stage's tasks and its goal map from the search's transition graph and archive."""

from collections.abc import Callable, Mapping

import numpy as np

from pyagent.goals.goal_map import EXIT, Goal, GoalDistances, StageGoalMap
from pyagent.state.cells import ROOM, Ints, hash_cells
from pyagent.state.distance_field import DistanceField
from training.config.curriculum import DEFAULT_CURRICULUM, CurriculumConfig, StartConfig
from training.curriculum.path_features import build_distance_field
from training.curriculum.snapshots import compute_region_keys
from training.curriculum.tasks import EXIT_GOAL_ID, Float64Array, GoalTask, StageTasks
from training.exploration.archive import ArchiveEntry
from training.exploration.explorer import Explorer
from training.exploration.graph import Paths


def list_goals(explorer: Explorer, stage: int) -> list[Goal]:
    """Return the goals that have a phrase in the game file, and hold in some but not all cells of `stage`."""
    names = explorer.updater.cells.names
    cells = [dict(zip(names, cell, strict=True)) for cell in explorer.graph.cells.get(stage, {}).values()]
    goals = {
        Goal(phrase.coordinate, cell[phrase.coordinate] if phrase.value is None else phrase.value)
        for phrase in explorer.game.phrases
        if phrase.coordinate != EXIT.coordinate
        for cell in cells
    }
    return sorted(goal for goal in goals if len({goal.is_reached(cell) for cell in cells}) == 2)


def build_stage_tasks(
    explorer: Explorer,
    stage: int,
    goals: Mapping[int, Goal],
    generator: np.random.Generator,
    should_stop: Callable[[], bool],
    config: CurriculumConfig = DEFAULT_CURRICULUM,
) -> StageTasks | None:
    """Return None if no start state has a path to the exit, or once `should_stop` holds.

    `goals` is by goal id, and includes the exit. A goal that no start state can reach gets no task.
    """
    if not explorer.has_exit_path(stage):
        return None
    sampled_entries = _sample_entries(explorer, stage, len(goals) == 1, generator, config.starts)
    entries = [explorer.archive.entrances[stage], *sampled_entries]
    cells = np.array([entry.cell for entry in entries])
    tasks = {}
    for goal_id, goal in goals.items():
        field = build_distance_field(
            _compute_paths(explorer, stage, goal), config.features.hide_branch_variables
        )
        if task := _build_goal_task(goal, field, cells):
            tasks[goal_id] = task
    if EXIT_GOAL_ID not in tasks:
        return None
    # The entry at the edge of a gap is the earliest arrival, but the trajectory that crossed it had waited.
    rewinds = np.zeros(len(entries), int)
    if limit := config.starts.max_rewind_steps:
        rewinds[1:] = np.maximum(generator.integers(-limit // 2, limit, len(sampled_entries)), 0)
    nodes = [entry.node.rewind(steps) for entry, steps in zip(entries, rewinds.tolist(), strict=True)]
    states = []
    for state in explorer.restore_states(nodes):
        if should_stop():
            return None
        states.append(state)
    return StageTasks(states, compute_region_keys(cells, config.snapshots), tasks)


def compute_longest_branch(distances: Float64Array, branch_offsets: Float64Array) -> float:
    """The entrance, at index 0, has the shortest branch's distance. A task covers the other branches too."""
    return float(distances[distances - branch_offsets <= distances[0]].max())


def build_goal_map(explorer: Explorer, stage: int, goals: Mapping[int, Goal]) -> StageGoalMap:
    goal_distances = []
    for goal_id, goal in goals.items():
        paths = _compute_paths(explorer, stage, goal)
        room_changes = np.zeros(len(paths.keys), int)
        for row in np.argsort(paths.distances):
            next_row = paths.next_rows[row]
            room_changes[row] = room_changes[next_row] + (
                paths.cells[row, ROOM] != paths.cells[next_row, ROOM]
            )
        goal_distances.append(
            GoalDistances(
                goal=goal,
                number=goal_id,
                distances=np.nan_to_num(paths.distances, posinf=-1).round().astype(int).tolist(),
                rooms=room_changes.tolist(),
                arrivals=[-1] * len(room_changes) if goal == EXIT else paths.find_end_rows().tolist(),
            )
        )
    return StageGoalMap(cells=paths.cells.tolist(), goal_distances=goal_distances)


def _compute_paths(explorer: Explorer, stage: int, goal: Goal) -> Paths:
    names = explorer.updater.cells.names
    is_goal = None if goal == EXIT else lambda cell: goal.is_reached(dict(zip(names, cell, strict=True)))
    return explorer.graph.compute_paths(stage, is_goal)


def _sample_entries(
    explorer: Explorer, stage: int, exit_only: bool, generator: np.random.Generator, config: StartConfig
) -> list[ArchiveEntry]:
    """With `exit_only`, the entries have a path to the exit, and most are near the shortest one."""
    entries, exit_distances, detours = explorer.locate_entries(stage)
    weights = np.array([max(entry.resources[0], 1) for entry in entries], float) ** config.resource_exponent
    if exit_only:
        weights *= np.isfinite(exit_distances) / (
            1 + np.fmin(detours, config.max_detour) / config.detour_scale
        )
    if not (count := min(config.states_per_stage, int(np.count_nonzero(weights)))):
        return []
    return [
        entries[row]
        for row in generator.choice(len(entries), count, replace=False, p=weights / weights.sum())
    ]


def _build_goal_task(goal: Goal, field: DistanceField, start_cells: Ints) -> GoalTask | None:
    if not len(field.keys):
        return None
    rows, on_graph = field.find(hash_cells(start_cells))
    distances = np.where(on_graph, field.distances[rows], 0)
    length = distances.max()
    if goal == EXIT:
        # If the only crossing includes a death, the graph has no path from the entrance.
        distances[0] = distances[0] or length
        length = compute_longest_branch(distances, on_graph * field.branch_offsets[rows])
    state_indices = np.flatnonzero(distances)
    return GoalTask(goal, field, state_indices, distances[state_indices], length) if length else None
