"""Exports a movie as an openMSX replay (.omr), which needs no plugin, and shows one in a window."""

import json
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import openmsx_plugin
from pyagent.emulator.client import EmulatorStatus
from pyagent.emulator.process import EmulatorProcess
from pyagent.emulator.rom import Rom
from pyagent.errors import EmulatorLost, InputError, MsxError
from pyagent.movies.redaction import redact_openmsx_file
from pyagent.movies.spans import Excerpt

_START_TIMEOUT_SECONDS = 60
_REPLAY_FILE = "movie.omr"


def export_omr(excerpt: Excerpt, rom: Rom, program: Path | None = None) -> bytes:
    return redact_openmsx_file(record_omr(excerpt, rom, program), rom)


def record_omr(excerpt: Excerpt, rom: Rom, program: Path | None = None) -> bytes:
    """Return a replay of `excerpt` that the openMSX `program` has played back to the expected memory."""
    emulator = excerpt.emulator
    (state, _), (_, expected) = [
        (emulator.clone(), emulator.get_status()) for _ in excerpt.play(stepwise=False)
    ]
    # The plugin's VRAM read at each step delays the command engine up to openMSX 22.0, and the replay needs a
    # write in its place. In later builds only the write has that effect. Development builds of both kinds
    # report the same version, so the playback decides.
    for imitate_reads in (True, False):
        replay, status = _record_and_play_back(excerpt, state, rom, program, imitate_reads=imitate_reads)
        if status == expected:
            return replay
    raise MsxError("openMSX's own replay of this movie ends with different memory. Export it as MP4.")


def require_screen(advice: str) -> None:
    """Without a display, openMSX can run invisibly and never exit."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError(f"there is no screen to open a window on. {advice}")


def show_omr(replay: bytes, rom: Rom, program: Path | None, *, speed: float, scale: int | None) -> None:
    """Play `replay` with the user's own settings, until it ends or the window is closed."""
    share_directory = openmsx_plugin.get_user_share_directory()
    with tempfile.TemporaryDirectory(prefix="openmsx-rl-") as name:
        home = Path(name)
        (home / _REPLAY_FILE).write_bytes(replay)
        variables = {"SPEED": round(100 * speed), "SCALE": scale or 0}
        user_data = share_directory if share_directory.is_dir() else None
        script = _get_script_path("window.tcl")
        _wait_for_exit(EmulatorProcess(program, script, variables, rom=rom, home=home, user_data=user_data))


def _record_and_play_back(
    excerpt: Excerpt, state: bytes, rom: Rom, program: Path | None, *, imitate_reads: bool
) -> tuple[bytes, EmulatorStatus]:
    with tempfile.TemporaryDirectory(prefix="openmsx-rl-") as name:
        home = Path(name)
        (home / "state").write_bytes(state)
        (home / "inputs").write_bytes(excerpt.inputs)
        variables = {"IMITATE_READS": int(imitate_reads)}
        script = _get_script_path("export.tcl")
        process = EmulatorProcess(program, script, variables, rom=rom, headless=True, home=home)
        _wait_for_exit(process, _START_TIMEOUT_SECONDS + excerpt.seconds)
        return (home / _REPLAY_FILE).read_bytes(), EmulatorStatus(
            **json.loads((home / "status").read_bytes())
        )


def _get_script_path(name: str) -> Path:
    return openmsx_plugin.TCL_DIRECTORY / "replay" / name


def _wait_for_exit(process: EmulatorProcess, timeout: float | None = None) -> None:
    with closing(process):
        exit_code = process.wait(timeout)
        if exit_code is None:
            raise EmulatorLost(f"openMSX did not finish within {timeout:.0f} seconds")
        if exit_code:
            raise EmulatorLost(process.get_exit_reason())
