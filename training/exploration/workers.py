"""A pool of emulators that run the search's tasks."""

import queue
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Protocol

from pyagent.emulator.client import Emulator, Setup
from pyagent.errors import MAX_LAUNCHES, EmulatorLost, retry_on_disconnect


class ExplorationWorker(Protocol):
    def execute[T](self, work: Callable[[Emulator], T]) -> T:
        """Call `work` with the worker's emulator. Raises EmulatorLost if the worker must be replaced."""

    def close(self) -> None: ...


class LocalExplorationWorker:
    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator

    def execute[T](self, work: Callable[[Emulator], T]) -> T:
        return work(self._emulator)

    def close(self) -> None:
        self._emulator.close()


def launch_local_workers(setup: Setup, count: int) -> list[ExplorationWorker]:
    emulators = retry_on_disconnect(partial(Emulator.launch_many, setup, count))
    return [LocalExplorationWorker(emulator) for emulator in emulators]


class ExplorationWorkerPool:
    """One thread for each worker. A thread spends nearly all its time waiting, without the GIL."""

    def __init__(
        self,
        launch_workers: Callable[[int], Sequence[ExplorationWorker]],
        worker_count: int,
        report_replacement: Callable[[str], None],
    ) -> None:
        self.worker_count = worker_count
        self._launch_workers = launch_workers
        self._report_replacement = report_replacement
        self._idle_workers: queue.SimpleQueue[ExplorationWorker] = queue.SimpleQueue()
        for worker in launch_workers(worker_count):
            self._idle_workers.put(worker)
        self._executor = ThreadPoolExecutor(worker_count)

    def submit[T](self, work: Callable[[Emulator], T]) -> Future[T]:
        """`work` is repeated on a new emulator if its own is lost. It must be picklable, for a cluster."""
        return self._executor.submit(self._run_with_retries, work)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        while not self._idle_workers.empty():
            self._idle_workers.get().close()

    def _run_with_retries[T](self, work: Callable[[Emulator], T]) -> T:
        worker = self._idle_workers.get()
        try:
            for _ in range(MAX_LAUNCHES - 1):
                try:
                    return worker.execute(work)
                except EmulatorLost as error:
                    self._report_replacement(f"an emulator was replaced: {error}")
                    worker.close()
                    (worker,) = self._launch_workers(1)
            return worker.execute(work)
        finally:
            self._idle_workers.put(worker)
