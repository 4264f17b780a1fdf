"""The best known trajectory to each cell."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyagent.state.cells import Cell
from training.config.search import SearchConfig
from training.exploration.trajectories import TrajectoryNode

# The game file's resources in order, then the negated death count. A greater tuple is better.
type Resources = tuple[int, ...]
# Columns of ProgressBucket.counts.
RESOURCE, VISITS, VISITS_SINCE_IMPROVEMENT = range(3)
_DEFAULT_CONFIG = SearchConfig()


@dataclass(slots=True)
class ArchiveEntry:
    cell: Cell
    node: TrajectoryNode
    resources: Resources
    selection_count: int = 0
    row: int = 0  # index in its bucket
    action_weights: bytes = b""  # of the rollout that found it
    jump_inputs: bytes = b""  # from `node` to a cell in mid-air, which is then the entry's key
    hit_step: int = 0  # of the last hit on a boss, counted from power-on; 0 if there is none in this fight

    @property
    def rank(self) -> tuple[Resources, int]:
        """Greater is better: more resources, then fewer steps."""
        return self.resources, -self.node.steps


class TransitionInputs(NamedTuple):
    """Inputs that led from one position to another without damage."""

    shortest: bytes
    latest: bytes


class ProgressBucket:
    """The entries of one stage at one progress value."""

    def __init__(self, progress: int) -> None:
        self.progress = progress
        self.entries: list[ArchiveEntry] = []
        self.counts = np.zeros((64, 3))  # a row for each entry, then spare capacity
        self.inventory_ids = np.zeros(64, int)  # rows as in `counts`
        self.best_resources: dict[int, int] = {}  # the greatest first resource, by inventory id
        # By kind of selection: an upper bound of the entries' total weight, which visits only lower.
        self.weight_bounds: dict[tuple[int, int | None], float] = {}
        self.follows_hit = False  # whether a hit on a boss gave this progress
        self.best_resource = 0
        self.selection_count = 0  # since best_resource last rose


class Archive:
    def __init__(
        self,
        generator: random.Random,
        config: SearchConfig = _DEFAULT_CONFIG,
        inventory_coordinates: Sequence[int] = (),
    ) -> None:
        self._generator = generator
        self._config = config.archive
        self._region_size = config.escalation.region_size
        self.entries: dict[int, ArchiveEntry] = {}  # by cell key
        self.stages: dict[int, dict[int, ProgressBucket]] = {}  # by stage, then by progress
        self.entrances: dict[int, ArchiveEntry] = {}  # the best arrival in each stage
        self.winner: ArchiveEntry | None = None  # the first entry that finished the game
        self.max_resource = 1  # the greatest observed value of the first resource
        self.regions: dict[int, set[tuple[int, ...]]] = {}  # by stage; coarse cells that measure a stall
        # By stage, then by the key of an entry's cell: the greatest first resource.
        self.known_cells: defaultdict[int, dict[int, int]] = defaultdict(dict)
        # By stage, then by the position key of the origin, then by that of the target or EXIT.
        self.transition_inputs: defaultdict[int, dict[int, dict[int, TransitionInputs]]] = defaultdict(dict)
        self.hit_inputs: dict[int, list[bytes]] = {}  # by stage; the inputs before each of the latest hits
        # By stage, then by inventory id.
        self.inventory_selection_counts: defaultdict[int, dict[int, float]] = defaultdict(dict)
        self._inventory_ids: dict[tuple[int, ...], int] = {}
        self.inventory_coordinates = inventory_coordinates

    @property
    def frontier(self) -> int:
        """The last stage reached."""
        return max(self.stages)

    def get_bucket(self, cell: Cell) -> ProgressBucket:
        return self.stages[cell.stage][cell.progress]

    def get_best_entry(self) -> ArchiveEntry:
        """Return the entry whose trajectory is the route."""
        buckets = self.stages[self.frontier]
        return self.winner or max(buckets[max(buckets)].entries, key=lambda entry: entry.rank)

    def list_best_entries(self, stage: int) -> list[ArchiveEntry]:
        """Return one entry for each cell. Fine cells, boss phases and fatal jumps give a cell several."""
        best: dict[Cell, ArchiveEntry] = {}
        for bucket in self.stages[stage].values():
            for entry in bucket.entries:
                if entry.cell not in best or entry.rank > best[entry.cell].rank:
                    best[entry.cell] = entry
        return list(best.values())

    def record_visit(self, key: int, resources: Resources, step_count: int) -> bool:
        """Count a trajectory that passes through cell `key`, and return whether it should be stored."""
        if (current := self.entries.get(key)) is None:
            return True
        config, counts = self._config, self.get_bucket(current.cell).counts
        counts[current.row, VISITS] += config.pass_through_weight
        if resources != current.resources:
            return resources > current.resources
        counts[current.row, VISITS_SINCE_IMPROVEMENT] += config.pass_through_weight
        # An often selected entry may lead to unavoidable damage, or be out of phase with a platform.
        is_stale = (
            current.selection_count >= config.replacement_min_selections
            and self._generator.random() < config.replacement_probability
        )
        return is_stale or (step_count < current.node.steps and not current.selection_count)

    def add_entry(self, key: int, entry: ArchiveEntry, *, enforce_limit: bool = True) -> None:
        """Store `entry`, replacing any with the same `key`. A full bucket ignores a new key."""
        cell = entry.cell
        buckets = self.stages.setdefault(cell.stage, {})
        bucket = buckets.get(cell.progress) or buckets.setdefault(
            cell.progress, ProgressBucket(cell.progress)
        )
        inventory = tuple(cell[index] for index in self.inventory_coordinates if index < len(cell))
        inventory_id = self._inventory_ids.setdefault(inventory, len(self._inventory_ids))
        if current := self.entries.get(key):
            entry.row = current.row
            bucket.entries[entry.row] = entry
            if entry.resources > current.resources:
                # The improved entry is then selected soon, which propagates the gain to later cells.
                bucket.counts[entry.row, VISITS_SINCE_IMPROVEMENT] = 0
        elif len(bucket.entries) < self._config.max_cells_per_bucket or not enforce_limit:
            entry.row = len(bucket.entries)
            bucket.entries.append(entry)
            if entry.row == len(bucket.counts):
                bucket.counts = np.concatenate([bucket.counts, np.zeros_like(bucket.counts)])
                bucket.inventory_ids = np.tile(bucket.inventory_ids, 2)
            bucket.inventory_ids[entry.row] = inventory_id
            selection_counts = self.inventory_selection_counts[cell.stage]
            selection_counts[inventory_id] = selection_counts.get(inventory_id, 0) / 2
            region = (cell.progress, cell.room, cell.x // self._region_size, cell.y // self._region_size)
            self.regions.setdefault(cell.stage, set()).add(region)
        else:
            return
        self.entries[key] = entry
        bucket.weight_bounds.clear()
        bucket.counts[entry.row, RESOURCE] = resource = entry.resources[0]
        known, cell_key = self.known_cells[cell.stage], cell.key
        known[cell_key] = max(resource, known.get(cell_key, resource))
        bucket.best_resources[inventory_id] = max(resource, bucket.best_resources.get(inventory_id, resource))
        bucket.follows_hit |= entry.hit_step > 0
        if resource > bucket.best_resource:
            bucket.best_resource, bucket.selection_count = resource, 0
            self.max_resource = max(self.max_resource, resource)

    def remove_entries(self, stage: int, min_progress: int) -> None:
        """Remove the entries of `stage` that have at least `min_progress`. The caller then adds others."""
        for key, entry in list(self.entries.items()):
            if entry.cell.stage == stage and entry.cell.progress >= min_progress:
                del self.entries[key]
                self.known_cells[stage].pop(entry.cell.key, None)
        buckets = {progress: each for progress, each in self.stages[stage].items() if progress < min_progress}
        self.stages[stage] = buckets
        self.regions[stage] = {region for region in self.regions[stage] if region[0] < min_progress}
        self.inventory_selection_counts[stage] = {
            id_: 0 for each in buckets.values() for id_ in each.best_resources
        }

    def record_entrance(self, entry: ArchiveEntry) -> bool:
        """Record an arrival in a stage, and return whether it has more resources than any before."""
        current = self.entrances.get(entry.cell.stage)
        if current is None or entry.rank > current.rank:
            self.entrances[entry.cell.stage] = entry
        return current is None or entry.resources > current.resources
