"""Errors whose message is meant for the user."""

from collections.abc import Callable
from contextlib import suppress

from pydantic import ValidationError

# Consecutive emulator launches for one piece of work, before EmulatorLost is raised.
MAX_LAUNCHES = 3


class MsxError(RuntimeError):
    """An error that the user can correct. The command line prints it without a traceback."""


class InputError(MsxError, ValueError):
    """A file, setting or argument is not what was expected."""


class PluginError(MsxError):
    """The plugin refused a request, or Tcl raised an error. The emulator is still usable."""


class EmulatorLost(MsxError):
    """openMSX has exited or timed out."""


def get_install_command(extra: str) -> str:
    return f'pip install "openmsx-rl[{extra}]"'  # cmd.exe does not treat single quotes as quotes


def retry_on_disconnect[T](launch: Callable[[], T]) -> T:
    """Call `launch`, which starts its own emulators, up to MAX_LAUNCHES times on EmulatorLost."""
    for _ in range(MAX_LAUNCHES - 1):
        with suppress(EmulatorLost):
            return launch()
    return launch()


def format_validation_error(error: ValidationError) -> str:
    """Return all field errors as one line, without pydantic's URLs."""
    return "; ".join(
        f"{'.'.join(map(str, item['loc']))}: {item['msg']}".removeprefix(": ") for item in error.errors()
    )
