"""`msxrl record`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from pyagent.cli.arguments import GameOptions, parse_arguments, print_result
from pyagent.play.session import SessionConfig, run_session


@dataclass(frozen=True)
class RecordOptions(GameOptions):
    """Record your own play as a movie, on keyboard or joystick, until the game ends or the window closes."""

    movie: tyro.conf.Positional[Path | None] = None
    """A file that does not exist yet. The default is a new one under runs/."""
    wait: bool = False
    """Open no window: wait for `rl connect` from an openMSX of your own."""
    restart: bool = False
    """With --wait, record from power-on even if a game is under way."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(RecordOptions, "record", arguments)
    movie = options.movie or Path("runs") / f"demo-{time.strftime('%Y%m%d-%H%M%S')}.movie"
    config = SessionConfig(f"Recording {movie.name}", None, movie, None, restart=options.restart)
    result = run_session(config, None if options.wait else options.setup)
    print_result(options.json, vars(result), result.describe())
    return 0
