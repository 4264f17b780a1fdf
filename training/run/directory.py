"""A run directory, which one process owns at a time."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import filelock

from pyagent.envs.starts import ROUTE_FILE
from pyagent.errors import InputError
from pyagent.files import PARTIAL_SUFFIX, read_limited, write_atomically

VERSION = 1
SETTINGS_FILE = "settings.toml"
IDENTITY_FILE = "run.json"
POLICY_FILE = "policy.onnx"
LATEST_POLICY_FILE = "latest.onnx"
STATE_POLICY_FILE = "state-policy.onnx"
LATEST_ROUTE_FILE = "latest.movie"
ARCHIVE_FILE = "archive.bin"
MAP_FILE = "map.json"
REPORT_FILE = "report.html"
METRICS_FILE = "metrics.jsonl"
EVENTS_FILE = "events.jsonl"
TENSORBOARD_DIRECTORY = "tensorboard"
CHECKPOINT_DIRECTORY = "checkpoints"
EVALUATION_DIRECTORY = "evaluation"
_LOCK_FILE = "lock"
# Writing to these follows a symbolic link. The other files are replaced by a rename, which follows none.
_WRITTEN_IN_PLACE = (
    METRICS_FILE,
    EVENTS_FILE,
    TENSORBOARD_DIRECTORY,
    CHECKPOINT_DIRECTORY,
    EVALUATION_DIRECTORY,
)
_REPLACED = (
    SETTINGS_FILE,
    POLICY_FILE,
    LATEST_POLICY_FILE,
    STATE_POLICY_FILE,
    ROUTE_FILE,
    LATEST_ROUTE_FILE,
    ARCHIVE_FILE,
    MAP_FILE,
    REPORT_FILE,
)
_MAX_IDENTITY_BYTES = 1 << 20

type Identity = Mapping[str, str | int]


def read_identity(run_directory: Path) -> Identity:
    """Returns what the run's files depend on, which is nothing for a new run."""
    path = run_directory / IDENTITY_FILE
    if not path.exists():
        return {}
    try:
        identity = dict(json.loads(read_limited(path, "file of a run", _MAX_IDENTITY_BYTES)))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if "format" not in identity:
        raise InputError(f"{run_directory} is not a run, and a run would overwrite its {IDENTITY_FILE}")
    return identity


class RunDirectory:
    """Until `write_identity` is called it changes nothing, and `close` removes a directory that it made."""

    def __init__(self, path: Path, *, is_new: bool = False) -> None:
        """`is_new` says that the caller has just made the directory."""
        self.path = path.expanduser()
        self._is_new = is_new or not self.path.exists()
        self._refuse_foreign_files()
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(self.path / _LOCK_FILE)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another process is using the run {self.path}") from None

    @property
    def route_path(self) -> Path | None:
        return path if (path := self.path / ROUTE_FILE).exists() else None

    def check_identity(self, expected: Identity) -> None:
        stored = read_identity(self.path)
        differences = [
            f"{key} {stored[key]}, not {value}"
            for key, value in {"format": VERSION, **expected}.items()
            if stored.get(key, value) != value
        ]
        if differences:
            raise InputError(f"the run {self.path} has {'; and '.join(differences)}. Use another --run.")

    def write_identity(self, entries: Identity) -> None:
        """Adds `entries` to the stored ones, and removes the partial files of a killed process."""
        stored = read_identity(self.path)
        if stored:
            for partial_file in self.path.glob(f"**/*.????????{PARTIAL_SUFFIX}"):
                partial_file.unlink()
        identity = {"format": VERSION, **stored, **entries}
        write_atomically(self.path / IDENTITY_FILE, json.dumps(identity, indent=1).encode())

    def close(self) -> None:
        self._lock.release()
        if not (self.path / IDENTITY_FILE).exists():
            with suppress(OSError):
                (self.path / _LOCK_FILE).unlink(missing_ok=True)
                if self._is_new:
                    self.path.rmdir()

    def _refuse_foreign_files(self) -> None:
        for name in (_LOCK_FILE, *_WRITTEN_IN_PLACE):
            if (self.path / name).is_symlink():
                raise InputError(f"{self.path / name} is a link, and a run writes only in its own directory")
        if read_identity(self.path):
            return
        names = [name for name in (*_REPLACED, *_WRITTEN_IN_PLACE) if (self.path / name).exists()]
        # A process that was killed before it wrote anything leaves an empty lock file.
        if (lock_path := self.path / _LOCK_FILE).exists() and lock_path.stat().st_size:
            names.append(_LOCK_FILE)
        if names:
            raise InputError(f"{self.path} is not a run, and a run would overwrite its {names[0]}")
