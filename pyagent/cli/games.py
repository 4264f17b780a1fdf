"""`msxrl games`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import openmsx_plugin
from pyagent import get_env_id
from pyagent.cli.arguments import parse_arguments, print_result
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.rom import find_rom
from pyagent.envs.named_states import list_states
from pyagent.errors import PluginError


@dataclass(frozen=True)
class GamesOptions:
    """List the installed game files, with each one's Gymnasium id and where to get its ROM."""

    openmsx: Path | None = None
    """The openMSX program, if it is not $MSXRL_OPENMSX or on the PATH."""
    json: bool = False
    """Print the result as one JSON object, and nothing else on standard output."""


@dataclass(frozen=True)
class GameEntry:
    name: str
    id: str
    file: Path
    title: str = ""
    author: str = ""
    license: str = ""
    homepage: str = ""
    rom: Path | None = None  # a bundled or previously opened copy
    states: tuple[str, ...] = ()  # the names of its start states
    error: str | None = None  # why the file does not load


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(GamesOptions, "games", arguments)
    entries = [
        _load_entry(name, path, options.openmsx) for name, path in openmsx_plugin.list_game_files().items()
    ]
    text = "\n".join(map(_format_entry, entries))
    print_result(options.json, {"games": [asdict(entry) for entry in entries]}, text)
    return 0


def _load_entry(name: str, path: Path, openmsx: Path | None) -> GameEntry:
    """Only the plugin parses game files, so this launches it, with a bundled ROM and machine."""
    try:
        with Emulator.launch(Setup(game=str(path), machine="C-BIOS_MSX2_JP", openmsx=openmsx)) as emulator:
            game = emulator.game
    except PluginError as error:
        return GameEntry(name, get_env_id(name), path, error=str(error))
    rom = next(filter(None, map(find_rom, game.roms)), None)
    credit = game.title, game.author, game.license, game.homepage
    return GameEntry(name, get_env_id(name), path, *credit, rom, tuple(list_states(name)))


def _format_entry(entry: GameEntry) -> str:
    credit = ", ".join(filter(None, (entry.title, entry.author and f"by {entry.author}", entry.license)))
    lines = [f"{entry.name:<18} {entry.id:<23} {entry.error or credit}"]
    lines += [f"{'':<43}{entry.homepage}"] * bool(entry.homepage)
    lines += [f"{'':<43}states: {', '.join(entry.states)}"] * bool(entry.states)
    return "\n".join(lines)
