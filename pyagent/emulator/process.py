"""Finds, starts and stops the openMSX process."""

import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

import openmsx_plugin
from pyagent.emulator.rom import Rom
from pyagent.errors import InputError
from pyagent.system import kill_descendants, set_batch_scheduling

_INSTALL_PATHS = ("/Applications/openMSX.app/Contents/MacOS/openmsx", r"C:\Program Files\openMSX\openmsx.exe")
_LOG_TAIL_LINES = 8
_KILL_POLL_SECONDS = 0.1
_IS_WINDOWS = sys.platform == "win32"
_SYSTEM_CODE_PAGE = "mbcs"

# Popen arguments for a child that must not receive Ctrl-C, because its parent stops it.
NEW_PROCESS_GROUP: dict[str, Any] = {"process_group": 0}
_NO_CONSOLE: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    NEW_PROCESS_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    _NO_CONSOLE = {"creationflags": subprocess.DETACHED_PROCESS}

# On Windows, openMSX reopens stdout and stderr on its parent's console, if the parent has one. This script
# is a parent without one, so crash messages reach the log.
_LAUNCHER_SCRIPT = """
import subprocess, sys
flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
streams = dict(stdin=subprocess.DEVNULL, stdout=sys.stdout, stderr=sys.stdout)
sys.exit(subprocess.call(sys.argv[1:], creationflags=flags, **streams))
"""

HEADLESS = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    # SDL would poll for new joysticks after every frame.
    "SDL_AUTO_UPDATE_JOYSTICKS": "0",
    "SDL_AUTO_UPDATE_SENSORS": "0",
    # Each restored machine enumerates MIDI ports, and ALSA would parse its whole configuration.
    "ALSA_CONFIG_PATH": os.devnull,
}


def find_openmsx(program: str | Path | None = None) -> str:
    """Return the path of `program`, else of $MSXRL_OPENMSX, else of the installed openMSX."""
    program = program or os.environ.get("MSXRL_OPENMSX")
    for candidate in [program] if program else ["openmsx", *_INSTALL_PATHS]:
        if path := shutil.which(Path(candidate).expanduser()):
            return str(Path(path).absolute())
    raise InputError(
        f"openMSX was not found ({program or 'openmsx on the PATH'}). Install it with C-BIOS, for example "
        "`sudo apt install openmsx cbios` or `brew install openmsx`, or name the program with --openmsx."
    )


def build_plugin_environment(variables: Mapping[str, object]) -> dict[str, str]:
    """Return `variables` and the plugin's directories, each named MSXRL_NAME."""
    variables = {
        "PLUGIN": openmsx_plugin.TCL_DIRECTORY,
        "GAMES": openmsx_plugin.get_user_games_directory().absolute(),
        "SYSTEM_ROMS": openmsx_plugin.get_user_share_directory().absolute() / "systemroms",
        **variables,
    }
    return {f"MSXRL_{name}": str(value) for name, value in variables.items()}


def get_exit_reason(popen: subprocess.Popen[bytes], log: IO[bytes]) -> str | None:
    """Return the exit code and the end of the log as a message, or None while the process runs."""
    if (code := popen.poll()) is None:
        return None
    log.seek(0)
    lines = log.read().decode(errors="replace").splitlines()[-_LOG_TAIL_LINES:]
    tail = " ".join(line for line in lines if "ALSA" not in line and "sequencer" not in line)
    return f"openMSX ended with exit code {code}. {tail}".strip()


class EmulatorProcess:
    """An openMSX that runs one start-up script. It is killed on `close`, garbage collection or exit."""

    def __init__(
        self,
        program: str | Path | None,
        script: Path,
        variables: Mapping[str, object],
        *,
        rom: Rom | None = None,
        headless: bool = False,
        home: Path | None = None,
        user_data: Path | None = None,
    ) -> None:
        """Start `program`. The script reads `variables` from its environment as MSXRL_NAME.

        `rom` sets MSXRL_ROM and MSXRL_SHA1. `home` (MSXRL_FOLDER) receives every file that openMSX writes;
        the default is a temporary directory if `headless`, and otherwise the user's own openMSX home. With
        a home, `user_data` is the directory of settings and scripts; the default is a new one that holds
        only the user's machine definitions.
        """
        command = [find_openmsx(program), "-script", str(script)]
        self._rom = rom
        with ExitStack() as stack:
            directory = Path(tempfile.mkdtemp(prefix="openmsx-rl-"))
            stack.callback(shutil.rmtree, directory, ignore_errors=True)
            self._log = stack.enter_context((directory / "log.txt").open("a+b", buffering=0))
            variables = {"LOG": directory / "log.txt", **variables}
            environment = os.environ | (HEADLESS if headless else {})
            home = home.absolute() if home else directory if headless else None
            if home:
                variables["FOLDER"] = home
                environment |= _prepare_home(home, user_data)
            if rom:
                # A state embeds its ROM's path. If that file is gone, openMSX searches share/software by
                # SHA-1, so states from other hosts load, and the cache can be cleared at any time.
                private_copy = rom.write_copy((home or directory) / "share" / "software")
                variables |= {"ROM": rom.write_to_cache() or private_copy, "SHA1": rom.sha1}
            options = NEW_PROCESS_GROUP if headless else {}
            if _IS_WINDOWS:
                # A virtual environment's python.exe starts a child, which would open a console.
                interpreter = getattr(sys, "_base_executable", sys.executable)
                command = [interpreter, "-I", "-S", "-c", _LAUNCHER_SCRIPT, *command]
                options = {**_NO_CONSOLE, "cwd": home}
                if (game := Path(str(variables.get("GAME", "")))).is_file():
                    variables["GAME"] = game.absolute()
            self._popen = subprocess.Popen(
                command,
                env=environment | build_plugin_environment(variables),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                **options,
            )
            stack.callback(_kill_process, self._popen)
            self._finalizer = weakref.finalize(self, _close_if_owner, os.getpid(), stack.pop_all())
        self.pid = self._popen.pid
        if headless:
            set_batch_scheduling(self.pid)

    def get_exit_reason(self) -> str | None:
        return get_exit_reason(self._popen, self._log)

    def wait(self, timeout: float | None = None) -> int | None:
        """Return the exit code, or None if the process still runs after `timeout` seconds."""
        with suppress(subprocess.TimeoutExpired):
            return self._popen.wait(timeout)
        return None

    def restore_rom_file(self) -> None:
        """Write MSXRL_ROM again if the cache has been cleared. A power-on loads it by path."""
        if self._rom:
            self._rom.write_to_cache()

    def clear_log(self) -> None:
        """Every restore can log warnings, which would fill the disk in a long run."""
        self._log.truncate(0)
        self._log.seek(0)  # on Windows, the child writes at this offset even in append mode

    def close(self, grace_seconds: float = 0) -> None:
        """Kill the process and delete its temporary files, after SIGTERM and `grace_seconds` if given."""
        if grace_seconds and not _IS_WINDOWS:
            self._popen.terminate()
            self.wait(grace_seconds)
        self._finalizer()


def _prepare_home(home: Path, user_data: Path | None) -> dict[str, str]:
    """Return the environment variables that isolate openMSX in `home`."""
    if user_data is None:
        user_data = home / "share"
        if (machines := openmsx_plugin.get_user_share_directory() / "machines").is_dir():
            shutil.copytree(machines, user_data / "machines", dirs_exist_ok=True)
    return {
        "OPENMSX_HOME": _format_for_getenv(home, home),
        "OPENMSX_USER_DATA": _format_for_getenv(user_data.absolute(), home),
        # openMSX creates a control socket here that evaluates any Tcl. An invalid directory disables it.
        "TMPDIR": os.devnull,
    }


def _format_for_getenv(path: Path, working_directory: Path) -> str:
    """Return `path` as the value of a variable that openMSX's C++ code reads.

    On Windows, `getenv` returns bytes in the system code page, and openMSX decodes them as UTF-8. A relative
    path omits the user name, and any other non-ASCII character is passed as its UTF-8 bytes. Tcl's `env`
    and the command line are Unicode, and need neither.
    """
    if not _IS_WINDOWS:
        return str(path)
    if path.anchor == working_directory.anchor:
        path = Path(os.path.relpath(path, working_directory))
    return str(path).encode().decode(_SYSTEM_CODE_PAGE, errors="replace")


def _kill_process(popen: subprocess.Popen[bytes]) -> None:
    # The launcher exits after its child, which it may not have started yet.
    while _IS_WINDOWS and popen.poll() is None:
        kill_descendants(popen.pid)
        with suppress(subprocess.TimeoutExpired):
            popen.wait(_KILL_POLL_SECONDS)
    popen.kill()
    popen.wait()


def _close_if_owner(owner_pid: int, resources: ExitStack) -> None:
    # A forked child inherits the finalizer, but the process and its files belong to the parent.
    if os.getpid() == owner_pid:
        resources.close()
