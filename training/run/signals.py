"""Turns a stop signal into an orderly save, and forces the exit if the work is blocked."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from training.run.budget import Deadline

# Seconds after the signal. On a busy machine, Python can take over a second more to exit.
_SAVE_TIMEOUT, _EXIT_TIMEOUT = 2.0, 3.3


def _list_stop_signals() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []
    # Closing the terminal sends SIGHUP, or SIGBREAK on Windows. `nohup` ignores it, and that has to hold.
    hangups = [number for number in signal.Signals if number.name in ("SIGHUP", "SIGBREAK")]
    return [signal.SIGINT, signal.SIGTERM, *(n for n in hangups if signal.getsignal(n) != signal.SIG_IGN)]


@contextmanager
def handle_stop_signals(
    deadline: Deadline, save: Callable[[], None], force_exit: Callable[[], None]
) -> Iterator[None]:
    """A stop signal interrupts `deadline`, so that the work saves and ends as usual.

    If the block does not end in time, a watchdog thread calls `save` and then `force_exit`.
    """
    requested, finished = threading.Event(), threading.Event()

    def request_stop(*_: object) -> None:
        if not deadline.interrupted:
            deadline.interrupted = True
            requested.set()

    def run_watchdog() -> None:
        requested.wait()
        exit_time = time.monotonic() + _EXIT_TIMEOUT
        try:
            if not finished.wait(_SAVE_TIMEOUT):
                save()
        finally:
            if not finished.wait(exit_time - time.monotonic()):
                force_exit()

    previous_handlers = {number: signal.signal(number, request_stop) for number in _list_stop_signals()}
    threading.Thread(target=run_watchdog, daemon=True).start()
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        finished.set()
        requested.set()
