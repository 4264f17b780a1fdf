"""Paths of the policies and routes that are installed with the package."""

import glob
from importlib.resources import files
from pathlib import Path


def get_model_path(name: str) -> Path:
    return Path(str(files("msxrl_models") / name))


def list_route_paths(game: str) -> list[Path]:
    """Return the game's bundled routes. Each replays only with the emulator timing that recorded it."""
    return sorted(get_model_path("").glob(f"{glob.escape(game)}-route*.movie"))


def find_policy_path(game: str) -> Path | None:
    """Return the bundled policy that plays the whole game, or None if there is none."""
    path = get_model_path(f"{game}.onnx")
    return path if path.is_file() else None
