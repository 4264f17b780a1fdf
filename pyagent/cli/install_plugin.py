"""`msxrl install-plugin`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from openmsx_plugin import CONSOLE_KEY
from openmsx_plugin.install import install
from pyagent.cli.arguments import parse_arguments, print_result


@dataclass(frozen=True)
class InstallOptions:
    """Add the `rl` command to your openMSX. It is safe to repeat."""

    json: bool = False
    """Print the result as one JSON object, and nothing else on standard output."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(InstallOptions, "install-plugin", arguments)
    # -P keeps the directory where openMSX was started off the import path. The plugin reads UTF-8.
    files = install([sys.executable, "-P", "-X", "utf8", "-m", "pyagent"])
    text = f"Installed in {files[0].parent}. Start openMSX, press {CONSOLE_KEY} and type: help rl"
    print_result(options.json, {"files": files}, text)
    return 0
