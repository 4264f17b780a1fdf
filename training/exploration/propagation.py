"""Plans a path along known transitions, to spread a gain in progress, inventory or health."""

import math
import random

import numpy as np

from pyagent.state.cells import hash_positions
from training.config.search import PropagationConfig
from training.exploration.archive import Archive, ArchiveEntry


def plan_propagation(
    archive: Archive,
    entry: ArchiveEntry,
    config: PropagationConfig,
    generator: random.Random,
) -> dict[int, bytes]:
    """Return the inputs of each cell on the path, by key. It is empty if no path is long enough.

    The path leads to one of the farthest positions that a breadth-first search finds.
    """
    cell = entry.cell
    transitions, known_cells = archive.transition_inputs[cell.stage], archive.known_cells[cell.stage]
    start = int(hash_positions(np.array(cell), archive.inventory_coordinates))
    offset = cell.key - start

    def get_cell_key(position: int) -> int:
        """The hash is linear modulo 2 ** 64, so the entry's progress and inventory add a constant."""
        return (position + offset + (1 << 63)) % (1 << 64) - (1 << 63)

    parents, farthest, length = {start: start}, [start], 0
    while length < config.max_path_cells:
        positions = []
        for origin in farthest:
            for target in transitions.get(origin, ()):
                is_gain = known_cells.get(get_cell_key(target), -math.inf) < entry.resources[0]
                if target not in parents and (is_gain or length < config.max_reached_cells):
                    parents[target] = origin
                    positions.append(target)
        if not positions:
            break
        farthest, length = positions, length + 1
    inputs_by_cell = {}
    target = generator.choice(farthest) if length >= config.min_path_cells else start
    while target != start:
        origin = parents[target]
        inputs_by_cell[get_cell_key(origin)], target = transitions[origin][target].shortest, origin
    return inputs_by_cell
