import numpy as np
import pytest

from pyagent.envs.seat import EnvState
from training.config.curriculum import SnapshotConfig
from training.curriculum.snapshots import Snapshot, SnapshotStore


@pytest.mark.parametrize("state_size", [1, 20 << 20])
def test_eviction_shrinks_every_region_before_removing_the_least_used_at_any_state_size(state_size):
    store, generator = SnapshotStore(SnapshotConfig(max_count=6)), np.random.default_rng(0)
    state = EnvState(bytes(state_size))

    def add_snapshots(region_key, *labels):
        for label in labels:
            store.add_snapshot(region_key, Snapshot(state, label))

    def sample_labels(region_key):
        return {store.sample_snapshot(region_key, 1, generator).recurrent_state for _ in range(50)}

    add_snapshots(0, 1, 2, 3, 4, 5)
    assert sample_labels(0) == {2, 3, 4, 5}
    for region_key in range(1, 6):
        add_snapshots(region_key, 10 * region_key)
    assert sample_labels(0) == {5}
    add_snapshots(6, 60)
    assert [region_key for region_key in range(7) if region_key not in store] == [1]


@pytest.mark.parametrize("enabled", [True, False])
def test_snapshots_are_captured_only_if_enabled(enabled):
    assert SnapshotStore(SnapshotConfig(enabled=enabled)).should_capture(0, 0.0) == enabled
