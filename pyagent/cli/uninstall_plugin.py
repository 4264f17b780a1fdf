"""`msxrl uninstall-plugin`."""

from collections.abc import Sequence
from dataclasses import dataclass

from openmsx_plugin.install import uninstall
from pyagent.cli.arguments import parse_arguments, print_result


@dataclass(frozen=True)
class UninstallOptions:
    """Remove the `rl` command from your openMSX. Your game files stay."""

    json: bool = False
    """Print the result as one JSON object, and nothing else on standard output."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(UninstallOptions, "uninstall-plugin", arguments)
    files = uninstall()
    text = f"Removed from {files[0].parent}." if files else "The plugin was not installed."
    print_result(options.json, {"files": files}, text)
    return 0
