"""Numbered checkpoints, each whole or absent, of which the last few are kept."""

import io
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from pyagent.errors import InputError
from pyagent.files import read_limited, write_atomically
from training.run.directory import CHECKPOINT_DIRECTORY

VERSION = 2  # version 1 has a teacher for each stage, which training.released reads
KEPT_COUNT = 3
MAX_BYTES = 1 << 30


class Checkpoints:
    def __init__(self, run_directory: Path) -> None:
        self._directory = run_directory / CHECKPOINT_DIRECTORY

    def save(self, parts: Mapping[str, Any]) -> None:
        """`parts` holds tensors, numbers and strings, in dicts and lists."""
        buffer = io.BytesIO()
        torch.save({"version": VERSION, "parts": dict(parts)}, buffer)
        paths = self._list_newest_first()
        number = int(paths[0].stem) + 1 if paths else 1
        write_atomically(self._directory / f"{number:08}.pt", buffer.getvalue())
        for path in paths[KEPT_COUNT - 1 :]:
            path.unlink()

    def load(self, report_damage: Callable[[str], None]) -> dict[str, Any]:
        """Returns the parts of the newest undamaged checkpoint, or nothing if the run has no checkpoint."""
        paths = self._list_newest_first()
        for path in paths:
            data = read_limited(path, "checkpoint", MAX_BYTES)
            try:
                with zipfile.ZipFile(io.BytesIO(data)) as archive:
                    if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES or archive.testzip():
                        raise ValueError("it fails the checks of size and CRC")
                content = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
                version, parts = content["version"], dict(content["parts"])
            except Exception as error:  # zipfile and the unpickler have no common exception class
                report_damage(
                    f"checkpoint {path.name} is damaged, so an earlier one is used: {str(error)[:200]}"
                )
                continue
            if version not in (1, VERSION):
                raise InputError(f"{path} has format {version}, and this openmsx-rl reads 1 to {VERSION}")
            if not parts:
                raise InputError(f"{path} has no parts")
            return parts
        if paths:
            raise InputError(
                f"every checkpoint in {self._directory} is damaged. Move that directory away to resume from "
                "the run's newest policy."
            )
        return {}

    def _list_newest_first(self) -> list[Path]:
        return sorted(self._directory.glob(f"{'[0-9]' * 8}.pt"), reverse=True)
