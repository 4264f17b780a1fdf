"""A route through Keep that replays on the openMSX under test."""

import atexit
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from pyagent.bundled import list_route_paths
from pyagent.emulator.client import Emulator, Setup
from pyagent.envs.starts import ROUTE_FILE, follow_route
from pyagent.movie import Movie
from pyagent.movies.replay import DesyncError, replay


@cache
def get_route_path():
    """Return a movie from power-on to the ending, with `stage_starts`. Its length depends on the emulator."""
    with Emulator.launch(Setup()) as emulator:
        first_stage, last_stage = emulator.game.stages
        for path in list_route_paths(emulator.game.name):
            movie = Movie.load(path)
            with suppress(DesyncError):
                replay(emulator, movie, movie.result.stage_starts[first_stage + 1])
                return path
        _, movie = follow_route(emulator, last_stage, None)
    directory = tempfile.TemporaryDirectory()
    atexit.register(directory.cleanup)
    movie.save(path := Path(directory.name, ROUTE_FILE))
    return path
