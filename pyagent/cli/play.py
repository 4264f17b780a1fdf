"""`msxrl play`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from pyagent.bundled import get_model_path
from pyagent.cli.arguments import GameOptions, parse_arguments, print_result
from pyagent.errors import InputError
from pyagent.movies.origin import find_run_directory, setup_for
from pyagent.play.session import SessionConfig, run_session
from pyagent.policy import Policy


@dataclass(frozen=True)
class PlayOptions(GameOptions):
    """Watch a policy play one episode in an openMSX window. F6 takes over, and F8 hides the overlay."""

    policy: tyro.conf.Positional[Path | None] = None
    """An .onnx file from `msxrl train`. The default is the bundled one, for Keep."""
    seed: int | None = None
    """Play the first episode of `msxrl eval` with this seed, from power-on."""
    record: Path | None = None
    """Save the episode as a movie, with your corrections marked as yours."""
    wait: bool = False
    """Open no window: wait for `rl connect` from an openMSX of your own."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(PlayOptions, "play", arguments)
    if (options.seed or 0) < 0:
        raise InputError("expected a seed of 0 or more")
    path = options.policy or get_model_path("keep.onnx")
    policy = Policy.load(path)
    caption = f"{path.name} (from game state)" if policy.metadata.plays_from_state else path.name
    config = SessionConfig(caption, policy, options.record, options.seed, restart=options.seed is not None)
    setup = None if options.wait else setup_for(policy.metadata, options.setup, find_run_directory(path))
    result = run_session(config, setup)
    print_result(options.json, vars(result), result.describe())
    return 0
