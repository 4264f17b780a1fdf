"""Atomic writes, size-limited reads and output directories."""

import os
import time
import uuid
from pathlib import Path

from pyagent.errors import InputError

PARTIAL_SUFFIX = ".partial"


def write_atomically(path: Path, data: bytes) -> None:
    """After a crash or a power cut, `path` holds either its previous content or all of `data`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        with partial_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def read_limited(path: Path, description: str, max_bytes: int) -> bytes:
    if not path.is_file():
        raise InputError(f"{description} not found: {path}")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is over the limit of {max_bytes >> 20} MiB for a {description}")
    return path.read_bytes()


def create_output_directory(name: str) -> Path:
    """Create a new, timestamped directory under runs/, and return it."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    Path("runs").mkdir(exist_ok=True)
    attempt = 1
    while True:
        directory = Path("runs") / (stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            directory.mkdir()
        except FileExistsError:
            attempt += 1
        else:
            return directory
