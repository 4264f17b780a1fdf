"""The trainer's side of the rollout workers."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pyagent.errors import MsxError
from training.run.events import EventCode, LogEvent
from training.sampling.messages import Job as Job
from training.sampling.messages import (
    RolloutRequest,
    RolloutResponse,
    WorkerFailure,
    WorkerMessage,
    decode_message,
    encode_message,
)
from training.sampling.rollout import Rollout
from training.sampling.worker_pool import WorkerHandle, WorkerPool

WORKER_LOST = "worker_lost"  # the end reason of a lost worker's episodes
MAX_FAILED_STARTS = 5  # consecutive
_POLL_SECONDS = 0.2
# Longer than a worker takes to detect a hung emulator.
_RESPONSE_TIMEOUT_SECONDS = 15.0
# Until a job's first rollout, before which a new installation compiles its kernels.
_STARTUP_TIMEOUT_SECONDS = 60.0
# Either timeout grows to this multiple of the longest recent wait.
_SLOW_WAIT_FACTOR = 4
_RECENT_WAITS_PER_WORKER = 8
_MAX_FAULTS_PER_MINUTE = 20


class Batch(NamedTuple):
    rollout: Rollout
    task_statistics: list[bytes]  # one encoded message from each worker, if the job has a task
    lag: int  # policy versions between the oldest that acted and the newest
    lost_episode_count: int  # truncated by the loss of a worker since the previous batch


@dataclass
class _WorkerState:
    env_count: int
    handle: WorkerHandle
    failed_starts: int  # consecutive predecessors that returned no rollout
    is_connected: bool = False
    responded_job_id: int = 0  # of the latest rollout; 0 before the first
    error: str = ""
    job_id: int = 0  # of the latest request
    policy_version: int = -1  # of the latest request
    outstanding_count: int = 0  # requests of the current job whose rollouts are not yet in a batch
    silent_seconds: float = 0.0
    unsent_requests: deque[bytes] = field(default_factory=deque)
    responses: deque[RolloutResponse] = field(default_factory=deque)


class Sampler:
    """Keeps `max_lag` + 1 requests with each worker, which therefore collects while the trainer learns.

    A worker's requests depend only on the sequence of calls to this class, and it executes all of them, also
    those of a superseded job. So the batches do not depend on timing, unless a worker or emulator is lost.
    """

    def __init__(
        self,
        worker_pool: WorkerPool,
        worker_count: int,
        env_count: int,
        max_lag: int,
        generator: np.random.Generator,
        log_event: LogEvent,
    ) -> None:
        """`generator` seeds the workers. `log_event` receives each fault that the sampler recovers from."""
        self._max_lag = max_lag
        self._generator = generator
        self._log_event = log_event
        self._worker_pool = worker_pool
        self._job: Job | None = None
        self._job_id = 0
        self._policy = b""
        self._policy_version = 0
        self._task_update: bytes | None = None
        self._recent_waits = deque([0.0], _RECENT_WAITS_PER_WORKER * worker_count)
        self._lost_episode_count = 0
        # The loss of one node can take nearly every worker.
        self._fault_times: deque[float] = deque(maxlen=max(_MAX_FAULTS_PER_MINUTE, worker_count + 4))
        shards = np.array_split(np.arange(env_count), min(worker_count, env_count))
        self._workers = [self._start_worker(len(shard)) for shard in shards]

    def assign_job(self, job: Job) -> None:
        """Start new episodes under `job` at the next `publish_policy`. Earlier rollouts are discarded."""
        self._job = job
        self._job_id += 1
        self._lost_episode_count = 0
        for worker in self._workers:
            worker.outstanding_count = 0
            worker.responses.clear()

    def publish_policy(self, model: bytes | None, task_update: object = None) -> None:
        """Request rollouts from the ONNX `model`, or from the previous one if it is None."""
        if model is not None:
            self._policy = model
            self._policy_version += 1
        self._task_update = None if task_update is None else encode_message(task_update)
        encoded_requests: dict[tuple[int, int], bytes] = {}
        for worker in self._workers:
            self._request_rollouts(worker, encoded_requests)

    def gather_batch(self, should_stop: Callable[[], bool]) -> Batch | None:
        """Return one rollout from each worker, joined in a fixed order, or None once `should_stop` holds."""
        while not all(worker.responses for worker in self._workers):
            if should_stop():
                return None
            start_time = time.monotonic()
            if received := self._worker_pool.receive_message(_POLL_SECONDS):
                self._handle_message(*received)
            # The cap keeps a suspended host from timing its workers out.
            self._replace_lost_workers(min(time.monotonic() - start_time, _POLL_SECONDS))
        responses = [worker.responses.popleft() for worker in self._workers]
        for worker in self._workers:
            worker.outstanding_count -= 1
        rollout = Rollout.concatenate([response.rollout for response in responses])
        statistics = [each.task_statistics for each in responses if each.task_statistics is not None]
        lost_episode_count, self._lost_episode_count = self._lost_episode_count, 0
        lag = self._policy_version - int(rollout.version.min())
        return Batch(rollout, statistics, lag, lost_episode_count)

    def close(self) -> None:
        self._worker_pool.close()

    def _start_worker(self, env_count: int, failed_starts: int = 0) -> _WorkerState:
        handle = self._worker_pool.start_worker(env_count, int(self._generator.integers(2**63)))
        return _WorkerState(env_count, handle, failed_starts)

    def _request_rollouts(self, worker: _WorkerState, encoded_requests: dict[tuple[int, int], bytes]) -> None:
        """Workers with the same job and policy version share an entry of `encoded_requests`."""
        while self._job and worker.outstanding_count <= self._max_lag:
            if (key := (worker.job_id, worker.policy_version)) not in encoded_requests:
                request = RolloutRequest(
                    job_id=self._job_id,
                    job=self._job if worker.job_id != self._job_id else None,
                    policy_version=self._policy_version,
                    policy=self._policy if worker.policy_version != self._policy_version else None,
                    task_update=self._task_update,
                )
                encoded_requests[key] = encode_message(request)
            worker.unsent_requests.append(encoded_requests[key])
            worker.job_id, worker.policy_version = self._job_id, self._policy_version
            worker.outstanding_count += 1
        self._flush_requests(worker)

    def _flush_requests(self, worker: _WorkerState) -> None:
        while worker.is_connected and worker.unsent_requests:
            worker.handle.send_request(worker.unsent_requests.popleft())

    def _handle_message(self, sender: WorkerHandle | None, data: bytes | memoryview) -> None:
        worker = next((each for each in self._workers if each.handle is sender), None)
        if worker is None:
            return
        message = decode_message(WorkerMessage, data).body
        wait_seconds, worker.silent_seconds = worker.silent_seconds, 0.0
        if isinstance(message, WorkerFailure):
            worker.error = message.error
        elif isinstance(message, RolloutResponse):
            worker.responded_job_id = message.job_id
            for fault in message.emulator_faults:
                self._record_fault(EventCode.EMULATOR_REPLACED, f"an emulator was replaced: {fault}")
            if not message.emulator_faults:
                self._recent_waits.append(wait_seconds)
            if message.job_id == self._job_id:
                worker.responses.append(message)
        else:
            worker.is_connected = True
            self._flush_requests(worker)

    def _replace_lost_workers(self, elapsed_seconds: float) -> None:
        slow_timeout = _SLOW_WAIT_FACTOR * max(self._recent_waits)
        for index, worker in enumerate(self._workers):
            worker.silent_seconds += 0 if worker.responses else elapsed_seconds
            # The startup timeout doubles with each failed start, in case rollouts are only slow.
            startup_timeout = _STARTUP_TIMEOUT_SECONDS * 2**worker.failed_starts
            timeout = (
                _RESPONSE_TIMEOUT_SECONDS if worker.responded_job_id == self._job_id else startup_timeout
            )
            cause = worker.error or worker.handle.get_exit_reason()
            if cause or worker.silent_seconds > max(timeout, slow_timeout):
                self._workers[index] = self._replace_worker(worker, cause or "it hung")
                self._request_rollouts(self._workers[index], {})

    def _replace_worker(self, worker: _WorkerState, cause: str) -> _WorkerState:
        worker.handle.stop_worker()
        failed_starts = 0 if worker.responded_job_id else worker.failed_starts + 1
        if failed_starts == MAX_FAILED_STARTS:
            raise MsxError(f"a rollout worker failed {failed_starts} times in a row: {cause}")
        self._record_fault(
            EventCode.WORKER_REPLACED,
            f"a worker was replaced, and its {worker.env_count} episodes truncated: {cause}",
        )
        self._lost_episode_count += worker.env_count if worker.responded_job_id else 0
        return self._start_worker(worker.env_count, failed_starts)

    def _record_fault(self, code: EventCode, fault: str) -> None:
        self._log_event(code, fault)
        times = self._fault_times
        times.append(time.monotonic())
        if len(times) == times.maxlen and times[-1] - times[0] < 60:
            raise MsxError(f"stopping after {len(times)} faults within a minute. The last: {fault}")
