"""Plays from power-on to the state in which episodes start."""

from pathlib import Path

from pyagent.bundled import find_policy_path, list_route_paths
from pyagent.emulator.client import Emulator
from pyagent.errors import InputError
from pyagent.movie import Chunk, Movie
from pyagent.movies.replay import DesyncError, replay, run_boot_sequence

ROUTE_FILE = "route.movie"


def play_to_start(emulator: Emulator, stage: int | None, route: Path | None) -> list[Chunk]:
    """Play to the start of the game or of `stage`, and return the inputs.

    `route` is a movie, a run directory, or None for a bundled or generated route.
    """
    first_stage, last_stage = emulator.game.stages
    if stage is None or stage == first_stage:
        return run_boot_sequence(emulator)
    if not first_stage <= stage <= last_stage:
        raise InputError(f"{emulator.game.title} has stages {first_stage} to {last_stage}, not {stage}")
    return _replay_route(emulator, stage, route, whole_stage=False)[0]


def follow_route(emulator: Emulator, stage: int, route: Path | None) -> tuple[list[Chunk], Movie]:
    """Play to the start of `stage`, and return those inputs and the route.

    The route replays on this emulator to the end of `stage`, or to its own end if that comes first.
    """
    _, movie = _replay_route(emulator, stage, route, whole_stage=True)
    assert movie.result
    return replay(emulator, movie, movie.result.stage_starts[stage]), movie


def _replay_route(
    emulator: Emulator, stage: int, route: Path | None, *, whole_stage: bool
) -> tuple[list[Chunk], Movie]:
    """Replay the first route that matches its checksums to the start of `stage`, or to its end."""
    target_stage = stage + whole_stage
    problem = f"starting at stage {stage} requires a route to it, and there is none"
    for path in _list_route_candidates(emulator.game.name, route):
        if not path.is_file():
            problem += f" at {path}"
            continue
        movie = Movie.load(path)
        if route is None and movie.header.rom_sha1 != emulator.rom_sha1:
            continue
        if movie.result is None or stage not in movie.result.stage_starts:
            problem = f"the route {path} does not reach stage {stage}"
            continue
        try:
            return replay(emulator, movie, movie.result.stage_starts.get(target_stage)), movie
        except DesyncError as error:
            problem = f"the route {path} does not fit this set-up: {error}"
    if route is None and (policy_path := find_policy_path(emulator.game.name)):
        # Imported here because it loads ONNX Runtime, which an env does not otherwise need.
        from pyagent.envs.route_generator import RouteGenerationError, RouteGenerator

        try:
            return RouteGenerator(emulator, policy_path).play_to_stage(target_stage)
        except RouteGenerationError as error:
            problem = f"no bundled route fits this set-up, and {error}"
    raise InputError(
        f"{problem}. Find a route with `msxrl explore --run DIR`, which resumes if DIR exists, "
        "then pass that directory (--run, or route= in Python)."
    )


def _list_route_candidates(game: str, route: Path | None) -> list[Path]:
    if route is None:
        return list_route_paths(game)
    return [route / ROUTE_FILE if route.is_dir() else route]
