"""Exploration workers as Ray actors."""

from collections.abc import Callable
from pathlib import Path

import ray
from ray.exceptions import RayError, RayTaskError

from pyagent.emulator.client import Emulator
from pyagent.errors import EmulatorLost, MsxError
from training.cluster.job_bundle import JobBundle, create_job_directory
from training.cluster.nodes import NodePool
from training.exploration.workers import LocalExplorationWorker

# The emulator's connection has its own timeouts. This one is for a hung actor on a live node.
_TASK_TIMEOUT_SECONDS = 600


class ExplorationActor:
    def __init__(self, bundle: JobBundle) -> None:
        self._directory = create_job_directory()
        self._worker = LocalExplorationWorker(
            Emulator.launch(bundle.unpack_files(Path(self._directory.name)))
        )

    def execute[Result](self, work: Callable[[Emulator], Result]) -> Result:
        return self._worker.execute(work)

    def close(self) -> None:
        self._worker.close()
        self._directory.cleanup()


class RemoteExplorationWorker:
    def __init__(self, nodes: NodePool) -> None:
        self._nodes = nodes
        self._actor = nodes.start_actor(ExplorationActor)
        self._is_lost = False

    def execute[Result](self, work: Callable[[Emulator], Result]) -> Result:
        try:
            result: Result = ray.get(self._actor.handle.execute.remote(work), timeout=_TASK_TIMEOUT_SECONDS)
        except RayTaskError as error:
            if isinstance(error.cause, MsxError):
                raise error.cause from None
            raise
        except RayError as error:
            self._is_lost = True
            raise EmulatorLost(self._nodes.record_actor_loss(self._actor, error)) from error
        return result

    def close(self) -> None:
        if self._is_lost:
            self._nodes.kill_actor(self._actor)
        else:
            self._nodes.close_actors([self._actor])
