"""Rollout workers as Ray actors. They exchange the same encoded messages as local workers."""

import os
from collections import deque
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from pyagent.envs.starts import ROUTE_FILE
from pyagent.system import set_batch_scheduling
from training.cluster.job_bundle import JobBundle, create_job_directory
from training.cluster.nodes import Actor, NodePool
from training.curriculum.env import create_task_factory
from training.sampling.worker import HEARTBEAT, RolloutWorker
from training.sampling.worker_pool import WorkerHandle

_FETCH_TIMEOUT_SECONDS = 60


class RolloutActor:
    def __init__(self, bundle: JobBundle, route: bytes | None, env_count: int, seed: int) -> None:
        set_batch_scheduling(os.getpid())
        self._directory = create_job_directory()
        route_path = Path(self._directory.name, ROUTE_FILE)
        if route:
            route_path.write_bytes(route)
        node_files = vars(bundle.unpack_files(route_path.parent)) | {"route": route_path if route else None}
        self._worker = RolloutWorker(
            create_task_factory(),
            env_count,
            seed,
            adapt_env_config=lambda env_config: env_config.model_copy(update=node_files),
        )

    def get_heartbeat(self) -> bytes:
        return HEARTBEAT

    def handle_request(self, request: bytes) -> bytes:
        return self._worker.handle_request(request)

    def close(self) -> None:
        self._worker.close()
        self._directory.cleanup()


class _RayWorkerHandle:
    def __init__(self, nodes: NodePool, actor: Actor) -> None:
        self._nodes, self.actor = nodes, actor
        self.pending_results: deque[Any] = deque([actor.handle.get_heartbeat.remote()])
        self.is_stopped = False
        self._exit_reason: str | None = None

    def send_request(self, request: bytes) -> None:
        if not self._exit_reason:
            self.pending_results.append(self.actor.handle.handle_request.remote(request))

    def fetch_message(self) -> bytes | None:
        """Return the oldest pending result, or None if the actor is lost."""
        try:
            message: bytes = ray.get(self.pending_results.popleft(), timeout=_FETCH_TIMEOUT_SECONDS)
        except RayError as error:
            self._exit_reason = self._nodes.record_actor_loss(self.actor, error)
            self.pending_results.clear()
            return None
        return message

    def get_exit_reason(self) -> str | None:
        return self._exit_reason

    def stop_worker(self) -> None:
        self.is_stopped = True
        self.pending_results.clear()
        self._nodes.kill_actor(self.actor)


class RayWorkerPool:
    def __init__(self, nodes: NodePool, route: Path | None) -> None:
        """`route` is the run's route movie, for jobs that start at a stage."""
        self._nodes = nodes
        self._route = route.read_bytes() if route else None
        self._handles: list[_RayWorkerHandle] = []

    def start_worker(self, env_count: int, seed: int) -> WorkerHandle:
        actor = self._nodes.start_actor(RolloutActor, self._route, env_count, seed)
        self._handles = [each for each in self._handles if not each.is_stopped]
        self._handles.append(_RayWorkerHandle(self._nodes, actor))
        return self._handles[-1]

    def receive_message(self, timeout: float) -> tuple[WorkerHandle, bytes] | None:
        senders = {each.pending_results[0]: each for each in self._handles if each.pending_results}
        ready, _ = ray.wait(list(senders), timeout=timeout)
        if ready and (message := senders[ready[0]].fetch_message()):
            return senders[ready[0]], message
        return None

    def close(self) -> None:
        self._nodes.close_actors([each.actor for each in self._handles if not each.is_stopped])
