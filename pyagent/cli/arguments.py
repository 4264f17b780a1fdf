"""Parses a command's options, checks its output path and prints its result."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro

from pyagent.emulator.client import Setup
from pyagent.errors import InputError


@dataclass(frozen=True, kw_only=True)
class GameOptions(Setup):
    json: bool = False
    """Print the result as one JSON object, and nothing else on standard output."""

    @property
    def setup(self) -> Setup:
        return Setup(rom=self.rom, game=self.game, machine=self.machine, openmsx=self.openmsx)


def parse_arguments[Options](
    options_type: type[Options], command: str, arguments: Sequence[str], default: Options | None = None
) -> Options:
    return tyro.cli(
        options_type,
        prog=f"msxrl {command}",
        args=list(arguments),
        default=default or tyro.MISSING_NONPROP,
    )


def check_output(path: Path, inputs: Iterable[Path | str | None], *, overwrite: bool) -> None:
    """Raise if --out `path` is one of `inputs`, a directory, or an existing file without `overwrite`."""
    if not path.exists():
        return
    input_paths = (Path(name).expanduser() for name in inputs if name)
    if any(input_path.exists() and path.samefile(input_path) for input_path in input_paths):
        raise InputError(f"{path} is an input of this command. Choose another name for --out.")
    if path.is_dir():
        raise InputError(f"{path} is a directory; expected a file name for --out")
    if not overwrite:
        raise InputError(f"{path} exists. Choose another name, or add --overwrite.")


def print_result(as_json: bool, result: Mapping[str, Any], text: str) -> None:
    print(json.dumps(result, default=str) if as_json else text)
