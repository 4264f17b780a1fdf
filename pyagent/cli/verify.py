"""`msxrl verify`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from pyagent.cli.arguments import GameOptions, parse_arguments, print_result
from pyagent.errors import InputError
from pyagent.files import create_output_directory
from pyagent.movies.origin import find_run_directory
from pyagent.movies.verification import verify_movie


@dataclass(frozen=True)
class VerifyOptions(GameOptions):
    """Replay a movie from power-on and check its result. The ROM, game and machine default to the movie's."""

    movie: tyro.conf.Positional[Path]
    """A .movie file."""
    evidence: Path | None = None
    """An empty directory for verdict.json, the frames and the state. The default is a new one under runs/."""
    run: Path | None = None
    """The run that supplies the ROM and the game file. The default is the movie's own run."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(VerifyOptions, "verify", arguments)
    if not options.movie.is_file():
        raise InputError(f"movie not found: {options.movie}")
    if options.evidence and options.evidence.exists() and any(options.evidence.iterdir()):
        raise InputError(f"--evidence {options.evidence} is not empty. Choose another directory.")
    run_directory = find_run_directory(options.movie, options.run)
    evidence_directory = options.evidence or create_output_directory("verify")
    result = verify_movie(options.movie, options.setup, evidence_directory, run_directory)
    lines = [
        "Verified." if result.verified else f"Not verified: {result.problem}",
        *(f"  {name:<11}{check.outcome:<11}{check.detail}" for name, check in result.checks.items()),
    ]
    if game_file := result.ran.get("game_file"):
        lines.append(f"Rules: the run's game file, {game_file}")
    lines.append(f"Evidence: {evidence_directory}")
    fields = result.model_dump(exclude={"moments"}) | {"evidence": evidence_directory}
    print_result(options.json, fields, "\n".join(lines))
    return 0 if result.verified else 1
