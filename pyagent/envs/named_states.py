"""Named start states. Each is a movie in the user's directory for the game, and stands for its last frame."""

import re
from pathlib import Path

import openmsx_plugin
from pyagent.emulator.client import Emulator
from pyagent.errors import InputError
from pyagent.movie import Header, Movie, Result
from pyagent.movies.replay import replay

_SUFFIX = ".movie"
_NAME = re.compile(r"\w[\w .-]{0,99}")


def get_state_directory(game: str) -> Path:
    return openmsx_plugin.get_user_games_directory() / game


def list_states(game: str) -> dict[str, Path]:
    """Return the movies of the game file `game` by name."""
    paths = get_state_directory(game).glob(f"*{_SUFFIX}", case_sensitive=False)
    return {path.stem: path for path in sorted(paths)}


def save_state(emulator: Emulator, name: str, *, overwrite: bool) -> Path:
    """Store the emulator's current state under `name`, and return its file."""
    if not _NAME.fullmatch(name):
        raise InputError(f"expected a state name of letters, digits, spaces, '.', '_' and '-', got {name!r}")
    game = emulator.game.name
    if (path := _find_state(game, name)) and not overwrite:
        raise InputError(f"the state {name!r} exists already, as {path}. Pass overwrite=True to replace it.")
    path = path or get_state_directory(game) / f"{name}{_SUFFIX}"
    header = Header.from_emulator(emulator, emulator.clone())
    Movie(header, [], Result(stages_cleared=0, finished=False)).save(path)
    return path


def play_to_state(emulator: Emulator, state: str | Path) -> None:
    """`state` is a name, or else the path of a movie.

    A movie that embeds an openMSX state can make openMSX write files, so only a name may refer to one.
    """
    game = emulator.game
    named_path = _find_state(game.name, state) if isinstance(state, str) else None
    if not (path := named_path or Path(state).expanduser()).is_file():
        raise InputError(
            f"{str(state)!r} is neither a movie nor a state of {game.title}; expected one of: "
            f"{', '.join(list_states(game.name)) or 'none so far'} (in {get_state_directory(game.name)})"
        )
    movie = Movie.load(path)
    if movie.header.state and not named_path:
        raise InputError(
            f"{path} embeds an openMSX state, which can make openMSX read and write your files. If you trust "
            f"it, copy it to {get_state_directory(game.name)} and pass its name."
        )
    if movie.result and movie.result.reason in ("goal", "game_over"):
        raise InputError(f"{path} ends with {movie.result.reason}, where no episode can start")
    replay(emulator, movie, trust_state=True)


def _find_state(game: str, name: str) -> Path | None:
    """An exact match comes first, then one in another letter case."""
    states = list_states(game)
    folded_matches = (path for each, path in states.items() if each.casefold() == name.casefold())
    return states.get(name) or next(folded_matches, None)
