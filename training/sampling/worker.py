"""A rollout worker, which returns a rollout for each request, and its main loop as a local process."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Protocol

import numpy as np
import zmq
from numba.core import event

from pyagent.envs.config import EnvConfig
from pyagent.errors import MsxError
from pyagent.policy import Floats, Policy
from pyagent.system import lower_priority, set_batch_scheduling, siblings_use_all_cores
from training.sampling.collector import BatchedEnv, Collector
from training.sampling.env_pool import EnvPool
from training.sampling.messages import (
    Heartbeat,
    Job,
    RolloutRequest,
    RolloutResponse,
    WorkerConfig,
    WorkerFailure,
    WorkerMessage,
    decode_message,
    encode_message,
)

HEARTBEAT = encode_message(WorkerMessage(Heartbeat()))
_HEARTBEAT_SECONDS = 2.0


class TaskEnv(BatchedEnv, Protocol):
    """Envs with the trainer's own rules. Updates and statistics are encoded messages of the task's types."""

    def apply_update(self, update: bytes) -> None: ...

    def pop_statistics(self) -> bytes:
        """Return the statistics gathered since the previous call."""

    def sync_recurrent_state(self, recurrent_state: Floats) -> None:
        """Read, and possibly overwrite, the policy's state before each step."""


type TaskFactory = Callable[[EnvPool, bytes], TaskEnv]  # takes `Job.task_config`


class RolloutWorker:
    """Emulators and a policy, independent of the transport."""

    def __init__(
        self,
        create_task: TaskFactory,
        env_count: int,
        seed: int,
        *,
        adapt_env_config: Callable[[EnvConfig], EnvConfig] = lambda env_config: env_config,
        should_pin: Callable[[], bool] = lambda: False,
        report_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """`should_pin` is called at each job, and `report_progress` at each step."""
        self._create_task = create_task
        self._env_count = env_count
        self._generator = np.random.default_rng(seed)
        self._adapt_env_config = adapt_env_config
        self._should_pin = should_pin
        self._report_progress = report_progress
        self._env_pool: EnvPool | None = None
        self._task: TaskEnv | None = None
        self._failure: WorkerFailure | None = None

    def handle_request(self, request: bytes) -> bytes:
        """Return an encoded `WorkerMessage`: a rollout or, from the first error on, that error."""
        if self._failure is None:
            try:
                response = self._collect_rollout(decode_message(RolloutRequest, request))
                return encode_message(WorkerMessage(response))
            except MsxError as error:
                self._failure = WorkerFailure(str(error))
            except Exception:
                self._failure = WorkerFailure(traceback.format_exc())
        return encode_message(WorkerMessage(self._failure))

    def close(self) -> None:
        if self._env_pool:
            self._env_pool.close()

    def _start_job(self, job: Job) -> None:
        env_config = self._adapt_env_config(job.env_config)
        env_pool = self._env_pool = self._env_pool or EnvPool(env_config, self._env_count, self._generator)
        env_pool.reconfigure(env_config)
        if self._should_pin():
            env_pool.pin_to_one_core()
        if job.task_config is None:
            self._task = None
            env_pool.reset_envs(list(range(self._env_count)))
        else:
            self._task = self._create_task(env_pool, job.task_config)
        self._collector = Collector(self._task or env_pool, self._generator, self._prepare_step)
        self._rollout_length = job.rollout_length

    def _prepare_step(self, recurrent_state: Floats) -> None:
        self._report_progress()
        if self._task:
            self._task.sync_recurrent_state(recurrent_state)

    def _collect_rollout(self, request: RolloutRequest) -> RolloutResponse:
        if request.job:
            self._start_job(request.job)
        if request.policy:
            self._policy = Policy(request.policy)
        env_pool, task = self._env_pool, self._task
        assert env_pool is not None
        if task and request.task_update:
            task.apply_update(request.task_update)
        rollout = self._collector.collect_rollout(self._policy, request.policy_version, self._rollout_length)
        faults, env_pool.faults = env_pool.faults, []
        return RolloutResponse(request.job_id, rollout, task.pop_statistics() if task else None, faults)


class _HeartbeatSender(event.Listener):
    """Reports progress in steps and in numba's compiler, so that a slow worker is not replaced as hung."""

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self._socket = socket
        self.sent_time = time.monotonic()

    def send_if_due(self, _: object = None) -> None:
        if time.monotonic() - self.sent_time > _HEARTBEAT_SECONDS:
            self._socket.send(HEARTBEAT)
            self.sent_time = time.monotonic()

    on_start = on_end = send_if_due


def serve_requests(create_task: TaskFactory) -> None:
    """Read a hexadecimal `WorkerConfig` line from standard input, and serve until that input closes."""
    set_batch_scheduling(os.getpid())
    # Otherwise the trainer is scheduled after all the emulators, and then leaves the other cores idle.
    lower_priority()
    config = decode_message(WorkerConfig, bytes.fromhex(sys.stdin.readline()))
    threading.Thread(target=_exit_with_trainer, daemon=True).start()
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
    socket.routing_id = config.secret.encode()
    socket.connect(config.address)
    socket.send(HEARTBEAT)
    heartbeat = _HeartbeatSender(socket)
    event.register("numba:run_pass", heartbeat)  # type: ignore[no-untyped-call]
    worker = RolloutWorker(
        create_task,
        config.env_count,
        config.seed,
        should_pin=siblings_use_all_cores,
        report_progress=heartbeat.send_if_due,
    )
    while True:
        request = socket.recv()
        heartbeat.sent_time = time.monotonic()
        socket.send(worker.handle_request(request), copy=False)


def _exit_with_trainer() -> None:
    sys.stdin.read()
    # Each emulator cleans up and exits when its connection closes.
    os._exit(0)
