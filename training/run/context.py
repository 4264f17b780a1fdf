"""The resources of a command that works in a run directory."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyagent.errors import MsxError
from pyagent.files import create_output_directory
from pyagent.policy import PolicyMetadata
from pyagent.system import kill_descendants
from training.run.budget import Deadline
from training.run.directory import Identity, RunDirectory
from training.run.display import StatusDisplay
from training.run.events import EventLog
from training.run.signals import handle_stop_signals
from training.run.temporary_directory import RunTemporaryDirectory

SAVE_INTERVAL_SECONDS = 45  # so that a power cut loses under a minute
_INTERRUPTED_EXIT_CODE = 130


@dataclass
class Run:
    """A command makes all its checks, then calls `begin`. Until then the directory is as it was."""

    directory: RunDirectory
    deadline: Deadline
    display: StatusDisplay
    events: EventLog
    identity: Identity
    _save: Callable[[], None] = lambda: None

    def begin(self, save: Callable[[], None]) -> None:
        """`save` is called from another thread if the work is blocked after a stop signal."""
        self.directory.write_identity(self.identity)
        self.events.open()
        self._save = save

    def save(self) -> None:
        self._save()


@contextmanager
def open_run(
    path: Path | None, default_name: str, metadata: PolicyMetadata, deadline: Deadline
) -> Iterator[Run]:
    """Locks the run at `path`, or a new one named after `default_name`, and handles stop signals.

    Refuses a run whose game, ROM or machine is not that of `metadata`.
    """
    with ExitStack() as stack:
        directory = RunDirectory(path or create_output_directory(default_name), is_new=path is None)
        stack.callback(directory.close)
        identity = {"game": metadata.game, "ROM SHA-1": metadata.rom_sha1, "machine": metadata.machine}
        directory.check_identity(identity)
        display = stack.enter_context(closing(StatusDisplay(deadline)))
        temporary_directory = stack.enter_context(closing(RunTemporaryDirectory()))
        run = Run(directory, deadline, display, EventLog(directory.path, display.print_line), identity)

        def force_exit() -> None:
            try:
                kill_descendants(os.getpid())
                temporary_directory.close()
                display.close()
                display.print_line(
                    f"stopped without waiting for pending work; resume with --run {directory.path}"
                )
            finally:
                os._exit(_INTERRUPTED_EXIT_CODE)

        try:
            with handle_stop_signals(deadline, run.save, force_exit):
                yield run
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise MsxError(
                f"the disk is full. The last save is whole: free some space, "
                f"and resume with --run {directory.path}"
            ) from error
