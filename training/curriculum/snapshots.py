"""Snapshots of the policy's own attempts, which replace the archived start states.

They keep the start states varied and on-policy, and they include the student's recurrent state. From an
archived state just before a fork, a student could not know what an earlier sign showed.
"""

from collections import Counter, OrderedDict, deque
from typing import NamedTuple

import numpy as np

from pyagent.envs.seat import EnvState
from pyagent.policy import Floats
from pyagent.state.cells import Ints, Y, hash_cells
from training.config.curriculum import SnapshotConfig


def compute_region_keys(cells: Ints, config: SnapshotConfig) -> list[int]:
    """A region is a rectangle of cells with the same stage, progress and room."""
    keys: list[int] = hash_cells(
        cells[:, : Y + 1] // (1, 1, 1, config.region_width, config.region_height)
    ).tolist()
    return keys


class Snapshot(NamedTuple):
    state: EnvState
    recurrent_state: Floats


class SnapshotStore:
    """The limit is a count. One in bytes would not be reproducible, since a state holds dates and paths."""

    def __init__(self, config: SnapshotConfig) -> None:
        self._config = config
        self._regions: OrderedDict[int, deque[Snapshot]] = OrderedDict()  # least recently used first
        self._use_counts: Counter[int] = Counter()  # since each region's latest snapshot
        self._count = 0

    def __contains__(self, region_key: int) -> bool:
        return region_key in self._regions

    def sample_snapshot(
        self, region_key: int, probability: float, generator: np.random.Generator
    ) -> Snapshot | None:
        """Return one of the region's snapshots with this `probability`, if it has any."""
        if region_key not in self._regions:
            return None
        self._regions.move_to_end(region_key)
        self._use_counts[region_key] += 1
        snapshots = self._regions[region_key]
        return snapshots[generator.integers(len(snapshots))] if generator.random() < probability else None

    def should_capture(self, region_key: int, uniform: float) -> bool:
        """`uniform` is a random number in [0, 1)."""
        if uniform >= self._config.capture_probability or not self._config.enabled:
            return False
        snapshot_count = len(self._regions.get(region_key, ()))
        return self._use_counts[region_key] >= min(snapshot_count, self._config.refresh_uses)

    def add_snapshot(self, region_key: int, snapshot: Snapshot) -> None:
        """At the limit, every region shrinks to one snapshot before any is removed."""
        self._regions.setdefault(region_key, deque()).append(snapshot)
        self._count += 1
        del self._use_counts[region_key]
        if len(self._regions[region_key]) > self._config.count_per_region:
            self._evict_oldest(region_key)
        if self._count > self._config.max_count:
            self._evict_oldest(max(self._regions, key=lambda key: len(self._regions[key])))

    def _evict_oldest(self, region_key: int) -> None:
        self._regions[region_key].popleft()
        self._count -= 1
        if not self._regions[region_key]:
            del self._regions[region_key], self._use_counts[region_key]
