"""Searches a stage again along its transition graph, for a healthier or shorter route."""

import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyagent.emulator.game import Game
from pyagent.state.cells import Cell, hash_positions
from training.config.search import SearchConfig
from training.exploration.archive import VISITS_SINCE_IMPROVEMENT, Archive, ArchiveEntry
from training.exploration.graph import EXIT, TransitionGraph
from training.exploration.updater import ArchiveUpdater


class Fight(NamedTuple):
    """Where a boss fight begins."""

    progress: int
    room: int

    @classmethod
    def find(cls, archive: Archive, stage: int) -> Fight | None:
        """Return None if no entry of `stage` follows a hit."""
        buckets = archive.stages[stage]
        hit_progress = min((progress for progress, each in buckets.items() if each.follows_hit), default=0)
        earlier = [progress for progress in buckets if progress < hit_progress]
        return cls(max(earlier), buckets[hit_progress].entries[0].cell.room) if earlier else None

    def contains(self, cell: Cell) -> bool:
        return (cell.progress, cell.room) == self


class RouteRefiner:
    """Weighted A* from the entrance of `stage` to `fight`, or to the next stage, with an archive of its own.

    It runs before the search goes further, because inputs after a changed route would no longer work.
    """

    def __init__(
        self,
        game: Game,
        archive: Archive,
        graph: TransitionGraph,
        config: SearchConfig,
        generator: random.Random,
        stage: int,
        fight: Fight | None,
    ) -> None:
        self.stage, self._fight = stage, fight
        self._main_archive, self._graph, self._generator = archive, graph, generator
        self._config = config.refinement
        self._archive = Archive(generator, config, archive.inventory_coordinates)
        self._archive.transition_inputs = archive.transition_inputs
        self.updater = ArchiveUpdater(game, self._archive, graph, config)
        entrance = replace(archive.entrances[stage], selection_count=0)
        self._archive.add_entry(entrance.cell.key, entrance)
        self._archive.record_entrance(entrance)
        original = self._find_arrival(archive)
        length = original.node.steps - entrance.node.steps if original else 0
        self.remaining_steps = self._max_steps = self._config.max_steps_ratio * length
        # An entry with less could not give a better crossing, short of finding a refill.
        self._min_resource = min(each.resources[0] for each in (entrance, original or entrance))
        self.inputs_by_cell: dict[int, bytes] = {}  # of the first transition on each cell's path to the goal
        self._distances: dict[tuple[int, ...], float] = {}  # by cell
        self._selection_count = 0

    def select_entry(self) -> ArchiveEntry | None:
        """Return the entry with the least cost, or None when the refinement is over."""
        if self.remaining_steps <= 0 or self._has_improved():
            return None
        config = self._config
        if self._selection_count % config.refresh_rollouts == 0:
            self._compute_paths()
        self._selection_count += 1
        distance_weight = (
            config.final_distance_weight
            + (config.distance_weight - config.final_distance_weight) * self.remaining_steps / self._max_steps
        )
        resource_cost = config.resource_cost / self._main_archive.max_resource
        costs = [
            (
                entry.node.steps
                + distance_weight * distance
                + config.selection_cost * visits
                - resource_cost * entry.resources[0],
                entry,
            )
            for bucket in self._archive.stages[self.stage].values()
            for entry, visits in zip(
                bucket.entries, bucket.counts[:, VISITS_SINCE_IMPROVEMENT].tolist(), strict=False
            )
            if (distance := self._distances.get(entry.cell)) and entry.resources[0] >= self._min_resource
        ]
        if not costs:
            return None
        _, entry = min(costs, key=lambda pair: pair[0])
        self._archive.get_bucket(entry.cell).counts[entry.row, VISITS_SINCE_IMPROVEMENT] += 1
        entry.selection_count += 1
        return entry

    def should_guide(self, entry: ArchiveEntry) -> bool:
        """Sample the kind of rollout. Where guided ones have failed, the obstacle needs random inputs."""
        visits = self._archive.get_bucket(entry.cell).counts[entry.row, VISITS_SINCE_IMPROVEMENT]
        probability = self._config.guided_probability / (1 + visits / self._config.guided_decay_visits)
        return not entry.jump_inputs and bool(self._generator.random() < probability)

    def apply_result(self) -> None:
        """If the goal was reached with a better rank, replace the main archive's entries from there on."""
        arrival, main = self._find_arrival(self._archive), self._main_archive
        if not (arrival and self._has_improved()):
            return
        cell = arrival.cell
        main.remove_entries(cell.stage, cell.progress if self._fight else min(main.stages[cell.stage]))
        if self._fight:
            # Counting the start of the fight as a hit lets its rollouts reuse the inputs of the first one.
            arrival = replace(arrival, hit_step=arrival.node.steps)
        else:
            main.record_entrance(arrival)
        main.add_entry(cell.key, replace(arrival, selection_count=0, jump_inputs=b""))

    def _find_arrival(self, archive: Archive) -> ArchiveEntry | None:
        if self._fight:
            bucket = archive.stages[self.stage].get(self._fight.progress)
            entries = [each for each in bucket.entries if self._fight.contains(each.cell)] if bucket else []
            return max(entries, key=lambda entry: entry.rank, default=None)
        stage = self._main_archive.frontier
        return archive.entrances.get(stage) if stage > self.stage and stage in archive.stages else None

    def _has_improved(self) -> bool:
        arrival, original = self._find_arrival(self._archive), self._find_arrival(self._main_archive)
        return bool(arrival and original and arrival.rank > original.rank)

    def _compute_paths(self) -> None:
        paths = self._graph.compute_paths(self.stage, self._fight.contains if self._fight else None)
        positions = hash_positions(paths.cells, self.updater.cells.inventory_coordinates).tolist()
        transitions = self._archive.transition_inputs[self.stage]
        # New dictionaries, because tasks in flight hold the previous ones.
        self._distances, self.inputs_by_cell = {}, {}
        for row in np.flatnonzero(np.isfinite(paths.distances)).tolist():
            self._distances[tuple(paths.cells[row].tolist())] = float(paths.distances[row])
            next_row = paths.next_rows[row]
            if inputs := transitions.get(positions[row], {}).get(
                EXIT if next_row == row else positions[next_row]
            ):
                use_shortest = self._generator.random() < self._config.shortest_inputs_probability
                self.inputs_by_cell[int(paths.keys[row])] = inputs.shortest if use_shortest else inputs.latest
