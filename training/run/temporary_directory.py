"""One directory for all the temporary files of a run, so that those of a killed run can be found."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import filelock

_PREFIX = "openmsx-rl-run-"


class RunTemporaryDirectory:
    """This process's temporary directory until it is closed. It first removes those of dead processes."""

    def __init__(self) -> None:
        for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/locked"):
            with suppress(OSError):  # includes filelock.Timeout
                with filelock.FileLock(marker.with_name("lock"), blocking=False):
                    pass
                shutil.rmtree(marker.parent)
        self._previous_tempdir = tempfile.tempdir
        self._path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._lock = filelock.FileLock(self._path / "lock", thread_local=False)
        self._lock.acquire()
        (self._path / "locked").touch()
        tempfile.tempdir = str(self._path)

    def close(self) -> None:
        tempfile.tempdir = self._previous_tempdir
        self._lock.release()
        shutil.rmtree(self._path, ignore_errors=True)
