"""CPU affinity, scheduling priority and process trees."""

import ctypes
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def set_batch_scheduling(pid: int) -> None:
    """On Linux, stop process `pid` from preempting a sender that has more requests to send."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(pid, os.SCHED_BATCH, os.sched_param(0))


def lower_priority() -> None:
    """Lower the priority of this process and of its future children."""
    with suppress(OSError, psutil.Error):
        if sys.platform == "win32":
            psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            os.nice(10)


def siblings_use_all_cores() -> bool:
    """Whether this process's parent runs its command at least once for each core."""
    with suppress(psutil.Error):
        if parent := (process := psutil.Process()).parent():
            return sum(child.cmdline() == process.cmdline() for child in parent.children()) >= get_cpu_count()
    return False


def get_thread_ids(pid: int) -> set[int]:
    with suppress(psutil.Error):
        return {thread.id for thread in psutil.Process(pid).threads()}
    return set()


class CorePinning:
    """Inside this context, the calling thread and `thread_ids` share the caller's current core. Linux only.

    A synchronous request and reply is a third faster on one core than on two, which each go idle. The
    caller's affinity is restored on exit, so the kernel still balances processes over cores.
    """

    def __init__(self, thread_ids: Iterable[int]) -> None:
        self._thread_ids = list(thread_ids)
        self._core = -1
        self._saved_affinity: set[int] | None = None

    if sys.platform == "linux":
        _get_current_core = ctypes.PyDLL(None).sched_getcpu

        def __enter__(self) -> None:
            if not self._thread_ids:
                return
            # After an interrupted exit, the thread is still pinned and the saved affinity still applies.
            self._saved_affinity = self._saved_affinity or os.sched_getaffinity(0)
            if (core := self._get_current_core()) != self._core:
                for thread_id in self._thread_ids:
                    with suppress(ProcessLookupError):
                        os.sched_setaffinity(thread_id, (core,))
                self._core = core
            os.sched_setaffinity(0, (core,))

        def restore_affinity(self) -> None:
            """Idempotent. Call it on KeyboardInterrupt, which can skip or abort `__exit__`."""
            if self._saved_affinity:
                os.sched_setaffinity(0, self._saved_affinity)
                self._saved_affinity = None

    else:

        def __enter__(self) -> None:
            pass

        def restore_affinity(self) -> None:
            pass

    def __exit__(self, *_: object) -> None:
        self.restore_affinity()


def kill_descendants(pid: int) -> None:
    """Kill the process tree below `pid`. A hung process does not exit when its parent does."""
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
