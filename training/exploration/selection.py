"""Selects the archive entries that rollouts start from."""

import math
import random
from collections.abc import Iterator

import numpy as np

from pyagent.state.cells import Floats, compute_min_distance_by_position
from training.config.search import CellSelectionConfig, ExpansionConfig
from training.exploration.archive import (
    RESOURCE,
    VISITS,
    VISITS_SINCE_IMPROVEMENT,
    Archive,
    ArchiveEntry,
    ProgressBucket,
)


class CellSelector:
    """Selection for the search: from one pool of a stage's entries, whatever their progress."""

    def __init__(self, archive: Archive, config: CellSelectionConfig, generator: random.Random) -> None:
        self._archive = archive
        self._config = config
        self._generator = generator

    def select_entry(self, stage: int, *, by_novelty: bool) -> ArchiveEntry:
        """Sample with weight exp(weight * resource share) / (1 + count) ** count_exponent, and count it.

        The count is all visits if `by_novelty`, and otherwise the visits since the resources improved.
        """
        config = self._config
        scale = (
            config.novelty_resource_weight if by_novelty else config.resource_weight
        ) / self._archive.max_resource
        count_column = VISITS if by_novelty else VISITS_SINCE_IMPROVEMENT
        inventory_id = self._select_inventory(stage)
        kind = count_column, inventory_id

        def scan_bucket(bucket: ProgressBucket) -> Floats:
            """Return the cumulative weights of its entries."""
            counts = bucket.counts[: len(bucket.entries)]
            weights = (
                np.exp(scale * counts[:, RESOURCE]) / (1 + counts[:, count_column]) ** config.count_exponent
            )
            if inventory_id is not None:
                weights *= bucket.inventory_ids[: len(weights)] == inventory_id
            bucket.weight_bounds[kind] = float((cumulative := weights.cumsum())[-1])
            return cumulative

        # Rejection sampling from the buckets' bounds, so that a selection scans few of them.
        buckets, factors = zip(*self._weight_buckets(stage, inventory_id), strict=True)
        while True:
            bounds = [each.weight_bounds.get(kind) or scan_bucket(each)[-1] for each in buckets]
            (index,) = self._generator.choices(range(len(buckets)), np.multiply(factors, bounds).tolist())
            bucket: ProgressBucket = buckets[index]
            if self._generator.random() * bounds[index] <= (cumulative := scan_bucket(bucket))[-1]:
                break
        entry = bucket.entries[int(cumulative.searchsorted(self._generator.random() * cumulative[-1]))]
        bucket.counts[entry.row, VISITS:] += 1
        bucket.selection_count += 1
        self._archive.inventory_selection_counts[stage][int(bucket.inventory_ids[entry.row])] += 1
        entry.selection_count += 1
        return entry

    def _select_inventory(self, stage: int) -> int | None:
        """Return the id of the inventory class that this selection is restricted to, or None."""
        config, counts = self._config, self._archive.inventory_selection_counts[stage]
        if len(counts) < 2 or self._generator.random() >= config.inventory_probability:
            return None
        weights = [(config.inventory_count_offset + count) ** -2 for count in counts.values()]
        return self._generator.choices(list(counts), weights)[0]

    def _weight_buckets(self, stage: int, inventory_id: int | None) -> Iterator[tuple[ProgressBucket, float]]:
        """Yield the class's buckets, each with the factor that applies to its entries' weights."""
        config = self._config
        tolerance = config.resource_tolerance * self._archive.max_resource
        factors: dict[int, float] = {}  # by the best resource of later buckets
        for _, bucket in sorted(self._archive.stages[stage].items(), reverse=True):
            resource = (
                bucket.best_resource if inventory_id is None else bucket.best_resources.get(inventory_id)
            )
            if resource is None:
                continue
            factor = math.prod(each for later, each in factors.items() if later + tolerance >= resource)
            yield bucket, max(factor, config.min_superseded_weight)
            factors[resource] = factors.get(resource, 1) * (
                config.superseded_by_hit_weight if bucket.follows_hit else config.superseded_weight
            )


def select_expansion_entries(
    entries: list[ArchiveEntry],
    to_exit: Floats,
    detours: Floats,
    rollout_count: int,
    config: ExpansionConfig,
    generator: random.Random,
) -> list[ArchiveEntry]:
    """Return the next starts of a graph expansion after `rollout_count` rollouts; none when it is complete.

    Where a variable is random, the search has crossed only one branch. A cell is disconnected if it has no
    path to the exit while another at the same position has one. Those nearest the exit are preferred.
    """
    position_distances = compute_min_distance_by_position(np.array([each.cell for each in entries]), to_exit)
    disconnected = np.isinf(to_exit) & np.isfinite(position_distances)
    selection_counts = np.array([each.selection_count for each in entries])
    is_within_limit = rollout_count < config.max_rollouts_per_cell * len(entries)
    # A stage crossed only with a death has no path at all, so the first pass continues until it finds one.
    if rollout_count < config.min_rollouts_per_cell * len(entries) or (
        is_within_limit and np.isinf(to_exit).all()
    ):
        weights = np.where(np.isfinite(to_exit), 1 / (1 + detours / config.detour_scale), 1.0)
    elif is_within_limit and disconnected.mean() > config.max_disconnected_fraction:
        behind = np.where(disconnected, position_distances - position_distances[disconnected].min(), np.inf)
        weights = (
            np.array([max(each.resources[0], 1) for each in entries]) / (config.distance_offset + behind) ** 2
        )
    else:
        return []
    weights = weights / (1 + selection_counts) + 1e-12
    return generator.choices(entries, weights.tolist(), k=config.batch_size)
