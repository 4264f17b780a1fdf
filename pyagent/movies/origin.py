"""Finds the ROM, game file and machine that a movie or a policy was made with."""

import tomllib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel

from pyagent.emulator.client import Setup
from pyagent.emulator.rom import find_rom, open_rom
from pyagent.errors import InputError
from pyagent.files import read_limited

RUN_IDENTITY_FILE = "run.json"
RUN_SETTINGS_FILE = "settings.toml"
# The plugin never takes a game with this prefix for a path. If none has the name, the ROM's hash decides.
INSTALLED_PREFIX = "installed:"
_MAX_SETTINGS_BYTES = 1 << 20


class Origin(Protocol):
    """A movie's `Header`, or a policy's `PolicyMetadata`."""

    @property
    def game(self) -> str: ...
    @property
    def rom_sha1(self) -> str: ...
    @property
    def machine(self) -> str: ...


class _RunFiles(BaseModel):
    """The files that a run's settings name. `openmsx` is excluded: a run must not choose a program."""

    rom: Path | None = None
    game: Path | None = None


def find_run_directory(path: Path, run: Path | None = None) -> Path | None:
    """Return `run` if given, else the run that holds the file `path`, directly or in a subdirectory."""
    if run:
        if not run.expanduser().exists():
            raise InputError(f"--run {run} does not exist")
        return run.expanduser()
    parents = path.expanduser().resolve().parents[:2]
    return next((parent for parent in parents if (parent / RUN_IDENTITY_FILE).is_file()), None)


def setup_for(header: Origin, setup: Setup, run_directory: Path | None = None) -> Setup:
    """Return `setup` with the ROM, game and machine that it leaves unset taken from `header`.

    The ROM is found by its SHA-1, among those opened before or in the settings of `run_directory`. The game
    is the run's game file, or else the installed one with the header's name.
    """
    run_files = _read_run_files(run_directory) if run_directory else _RunFiles()
    game = INSTALLED_PREFIX + header.game
    if (path := run_files.game) and path.stem.lower() == header.game.lower() and path.is_file():
        game = str(path.absolute())
    return replace(
        setup,
        rom=setup.rom or _find_matching_rom(header, run_files.rom),
        game=setup.game or game,
        machine=setup.machine or header.machine,
    )


def _read_run_files(run_directory: Path) -> _RunFiles:
    """A run without readable settings names no files, and its ROM may still be found by SHA-1."""
    try:
        data = read_limited(run_directory / RUN_SETTINGS_FILE, "settings file", _MAX_SETTINGS_BYTES)
        files = _RunFiles.model_validate(tomllib.loads(data.decode("utf-8-sig")))
        return _RunFiles(rom=files.rom, game=files.game and files.game.expanduser())
    except OSError, ValueError, RuntimeError:
        return _RunFiles()


def _find_matching_rom(header: Origin, run_rom: Path | None) -> Path:
    if path := find_rom(header.rom_sha1):
        return path
    with suppress(InputError):
        if run_rom and open_rom(run_rom).sha1 == header.rom_sha1:
            return run_rom
    hint = f" The run's {run_rom} is missing or has another SHA-1." if run_rom else ""
    raise InputError(
        f"the ROM of {header.game} (SHA-1 {header.rom_sha1}) was not found.{hint} Name it with --rom."
    )
