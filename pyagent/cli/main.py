"""Dispatches to a command, and turns its errors into messages and exit codes."""

import importlib
import sys
from collections.abc import Sequence
from importlib.metadata import version

from pyagent.errors import MsxError, get_install_command

# Each is a module of this package with a function `run(arguments)`. Only the chosen one is imported, so
# start-up is quick and a missing extra affects only its own commands.
COMMANDS = {
    "train": "learn to play a game, and write a policy",
    "eval": "score a policy under the fair-play rules",
    "explore": "search for a route through a game, with no network",
    "play": "watch a policy play in an openMSX window",
    "record": "record your own play as a movie",
    "replay": "show a movie, or export it as MP4, GIF or an openMSX replay",
    "verify": "confirm what a movie claims, in a fresh emulator",
    "clone": "train a policy on recorded play",
    "report": "write a run's report as one HTML file",
    "bench": "measure speed beside ALE",
    "doctor": "check the set-up, and a game file",
    "games": "list the installed game files",
    "install-plugin": "add the `rl` command to your openMSX",
    "uninstall-plugin": "remove the `rl` command from your openMSX",
}
_MODULES_BY_EXTRA = {
    "train": ("torch", "onnx", "filelock", "scipy", "tensorboard", "tomli_w", "matplotlib", "jinja2"),
    "bench": ("ale_py", "cv2", "sb3_contrib"),
    "cluster": ("ray",),
}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *command_arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command == "--version":
        print(version("openmsx-rl"))
        return 0
    if command in ("-h", "--help"):
        print(_format_usage())
        return 0
    if command not in COMMANDS:
        print(f"error: unknown command {command!r}\n\n{_format_usage()}", file=sys.stderr)
        return 2
    try:
        return int(importlib.import_module(f"pyagent.cli.{command.replace('-', '_')}").run(command_arguments))
    except ModuleNotFoundError as error:
        for extra, modules in _MODULES_BY_EXTRA.items():
            if error.name in modules:
                extra = "bench" if command == "bench" else extra
                command += " --ray" if extra == "cluster" else ""
                return _report_error(
                    f"`msxrl {command}` needs the {extra} extra: {get_install_command(extra)}"
                )
        raise
    except (MsxError, OSError) as error:
        return _report_error(str(error))
    except KeyboardInterrupt:
        return 130


def _format_usage() -> str:
    lines = "".join(f"\n  {name:<18}{description}" for name, description in COMMANDS.items())
    return f"usage: msxrl COMMAND [options]\n{lines}\n\n`msxrl COMMAND --help` lists a command's options."


def _report_error(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return 1
