"""A file of JSON objects, one on each line, with a size limit."""

import json
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyagent.files import read_limited, write_atomically

MAX_BYTES = 32 << 20

type Entry = dict[str, Any]


class JsonLinesFile:
    """At MAX_BYTES, it drops every other line of its older half."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()

    def read_entries(self, predicate: Callable[[Entry], bool] = lambda _: True) -> list[Entry]:
        """Skips a line that a crash or a full disk has truncated, and one on which `predicate` raises."""
        entries = []
        for line in self._read_lines():
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                if isinstance(entry := json.loads(line), dict) and predicate(entry):
                    entries.append(entry)
        return entries

    def retain_entries(self, predicate: Callable[[Entry], bool] = lambda _: True) -> list[Entry]:
        """Rewrites the file with the result of `read_entries`, and returns that."""
        entries = self.read_entries(predicate)
        if self._path.exists():
            write_atomically(self._path, b"".join(map(_encode_entry, entries)))
        return entries

    def append(self, entry: Mapping[str, Any]) -> None:
        with self._lock:
            with self._path.open("ab") as file:
                file.write(_encode_entry(entry))
                is_full = file.tell() > MAX_BYTES
            if is_full:
                lines = self._read_lines()
                del lines[1 : len(lines) // 2 : 2]
                write_atomically(self._path, b"".join(lines))

    def sync(self) -> None:
        """Flushes the appended lines to the disk."""
        with self._path.open("ab") as file:
            os.fsync(file.fileno())

    def _read_lines(self) -> list[bytes]:
        return read_limited(self._path, "log", 2 * MAX_BYTES).splitlines(True) if self._path.exists() else []


def _encode_entry(entry: Mapping[str, Any]) -> bytes:
    return json.dumps(entry).encode() + b"\n"
