"""The Tcl plugin that runs inside openMSX, the game files, and where to find them."""

import os
import sys
from pathlib import Path

import platformdirs

TCL_DIRECTORY = Path(__file__).parent / "tcl"
GAMES_DIRECTORY = Path(__file__).parent / "games"
KEEP_ROM = GAMES_DIRECTORY / "keep.rom"


def list_bundled_roms() -> dict[str, Path]:
    """Return the ROMs of our own games, by game name."""
    return {path.stem: path for path in GAMES_DIRECTORY.glob("*.rom")}


# The key that opens openMSX's console.
CONSOLE_KEY = "Cmd+L" if sys.platform == "darwin" else "F10"


def get_user_share_directory() -> Path:
    """The `share` directory of the user's own openMSX: their scripts, machines and system ROMs."""
    if data := os.environ.get("OPENMSX_USER_DATA"):
        return Path(data)
    # Windows may keep Documents anywhere, such as in OneDrive.
    home = (
        platformdirs.user_documents_path() / "openMSX"
        if sys.platform == "win32"
        else Path.home() / ".openMSX"
    )
    return Path(os.environ.get("OPENMSX_HOME") or home) / "share"


def get_user_games_directory() -> Path:
    """The directory for the user's own game files."""
    return get_user_share_directory() / "rl" / "games"


def list_game_files() -> dict[str, Path]:
    """Return the installed game files by name. A user's file replaces a bundled one of the same name."""
    return {
        path.stem.lower(): path
        for directory in (GAMES_DIRECTORY, get_user_games_directory())
        for path in sorted(directory.glob("*.tcl", case_sensitive=False))
    }
