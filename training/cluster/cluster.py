"""A run's interface to a Ray cluster: its CPU count, and factories of workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyagent.emulator.client import Emulator, Setup
from training.cluster.exploration_workers import RemoteExplorationWorker
from training.cluster.job_bundle import JobBundle
from training.cluster.nodes import NodePool, connect_to_cluster
from training.cluster.rollout_workers import RayWorkerPool
from training.exploration.workers import ExplorationWorker
from training.sampling.worker_pool import WorkerPool

# More workers than this saturate one trainer or one archive: see docs/clusters.md.
_MAX_CPUS = 64


class Cluster:
    def __init__(self, nodes: NodePool) -> None:
        self._nodes = nodes
        self.cpu_count = min(nodes.cpu_count, _MAX_CPUS)

    def create_worker_pool(self, route: Path | None) -> WorkerPool:
        return RayWorkerPool(self._nodes, route)

    def create_exploration_workers(self, count: int) -> list[ExplorationWorker]:
        return [RemoteExplorationWorker(self._nodes) for _ in range(count)]


@contextmanager
def open_cluster(address: str, setup: Setup, emulator: Emulator) -> Iterator[Cluster]:
    """Every node must run the game with the versions of `emulator`, which was launched with `setup`."""
    with connect_to_cluster(address, JobBundle.from_emulator(setup, emulator)) as nodes:
        yield Cluster(nodes)
