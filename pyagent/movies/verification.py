"""Checks a movie's claimed result against variables, frames and a saved state, and writes the evidence."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

from PIL import Image
from pydantic import BaseModel

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.game import Game
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.emulator.rom import open_rom
from pyagent.errors import InputError
from pyagent.files import write_atomically
from pyagent.movie import Header, Movie, Result
from pyagent.movies.clips import encode_png
from pyagent.movies.origin import INSTALLED_PREFIX, setup_for
from pyagent.movies.playback import Playback
from pyagent.movies.redaction import redact_home, redact_openmsx_file
from pyagent.movies.replay import DesyncError
from pyagent.movies.snapshots import GOAL, MovieSnapshot, ReplayVerifier

RESULT_FILE = "verdict.json"
STATE_FILE = "state.oms"
# These say why a recording stopped, and claim no event of the game.
_TRUNCATION_REASONS = {"death", "stage_cleared", "time_limit", "stuck"}
# A game file can require 60 frames to confirm a variable's value.
_CONFIRM_FRAMES = 64


class CheckResult(BaseModel):
    outcome: Literal["confirmed", "failed", "unchecked"]
    detail: str


class VerificationResult(BaseModel):
    verified: bool = False
    problem: str | None = None  # why it is not verified
    movie_sha256: str
    claim: Result | None = None
    ran: dict[str, str] = {}  # the replay's game, ROM, machine and openMSX, and a game file from a run
    checks: dict[str, CheckResult] = {}
    moments: dict[str, dict[str, int]] = {}  # the game state at each milestone


def verify_movie(
    path: Path, setup: Setup, evidence_directory: Path, run_directory: Path | None = None
) -> VerificationResult:
    """A movie that is damaged, desyncs or claims too much is not verified. An emulator error raises."""
    with path.open("rb") as file:
        result = VerificationResult(movie_sha256=hashlib.file_digest(file, "sha256").hexdigest())
    try:
        _run_checks(Movie.load(path), setup, evidence_directory, run_directory, result)
    except (InputError, DesyncError) as error:
        result.problem = redact_home(str(error))
    else:
        failures = (check.detail for check in result.checks.values() if check.outcome == "failed")
        result.problem = next(failures, None)
    result.verified = result.problem is None
    write_atomically(evidence_directory / RESULT_FILE, result.model_dump_json(indent=2).encode())
    return result


def _run_checks(
    movie: Movie,
    user_setup: Setup,
    evidence_directory: Path,
    run_directory: Path | None,
    result: VerificationResult,
) -> None:
    result.claim = claim = movie.result
    if movie.header.state:
        raise InputError(
            "the movie starts from an embedded state and not from power-on, so it proves nothing"
        )
    if claim is None:
        raise InputError(f"{movie.describe_incomplete()}, so it claims nothing")
    setup = setup_for(movie.header, user_setup, run_directory)
    if not user_setup.game and not str(setup.game).startswith(INSTALLED_PREFIX):
        setup = _prefer_installed_game(setup, movie.header)
        if not str(setup.game).startswith(INSTALLED_PREFIX):
            result.ran["game_file"] = redact_home(str(setup.game))
    with Emulator.launch(setup) as emulator:
        game = emulator.game
        result.ran |= Header.from_emulator(emulator).model_dump(
            include={"game", "rom_sha1", "machine", "openmsx"}
        )
        if not user_setup.game:
            _require_matching_game(game, movie.header)
        verifier = ReplayVerifier(emulator, movie)
        milestone = GOAL if claim.finished else str(game.stages[0] + claim.stages_cleared)
        verifier.wait_for_frame(milestone)
    snapshots = verifier.snapshots
    for name, snapshot in snapshots.items():
        result.moments[name] = {"step": snapshot.step, "frame": snapshot.status.frames, **snapshot.values}
        png = encode_png(Image.fromarray(snapshot.frame))
        write_atomically(evidence_directory / _get_frame_file_name(name), png)
    checks = result.checks
    checks["variables"] = _check_variables(verifier, claim, game)
    if milestone in snapshots:
        checks["picture"] = _check_frames(snapshots, milestone)
        checks["state"] = _check_state(
            snapshots[milestone], milestone, setup, evidence_directory / STATE_FILE
        )
    else:
        checks["picture"] = checks["state"] = _create_failure(
            f"{_format_milestone(milestone)} was never played"
        )


def _prefer_installed_game(setup: Setup, header: Header) -> Setup:
    """A run may be untrusted, so its game file applies only if no installed file covers the game or ROM."""
    installed_setup = replace(setup, game=INSTALLED_PREFIX + header.game)
    with Emulator.launch(installed_setup) as emulator:
        game = emulator.game
    is_installed = game.name.lower() == header.game.lower() or header.rom_sha1 in game.roms
    return installed_setup if is_installed else setup


def _require_matching_game(game: Game, header: Header) -> None:
    """A movie must not choose its rules: one game's addresses hold arbitrary values in another's memory."""
    if game.name.lower() != header.game.lower():
        raise InputError(f"the movie is of {header.game}, which is not installed. Name its file with --game.")
    if game.roms and header.rom_sha1 not in game.roms:
        raise InputError(
            f"the movie's ROM (SHA-1 {header.rom_sha1[:8]}) is not one that the game file of {game.title} "
            "lists. To verify it with that file anyway, name the file with --game."
        )


def _check_variables(verifier: ReplayVerifier, claim: Result, game: Game) -> CheckResult:
    if verifier.furthest_stage is None:
        return _create_failure("no real game is ever played in the movie")
    finished = GOAL in verifier.end_reasons
    cleared = game.count_cleared_stages(verifier.furthest_stage, finished)
    actual = _format_progress(cleared, finished)
    if (cleared, finished) != (claim.stages_cleared, claim.finished):
        claimed = _format_progress(claim.stages_cleared, claim.finished)
        return _create_failure(f"the movie claims {claimed}, but has {actual}")
    if claim.reason in set(game.reasons) - _TRUNCATION_REASONS - verifier.end_reasons - {""}:
        return _create_failure(f"the movie claims to end in {claim.reason}, which never happens")
    for stage, step in claim.stage_starts.items():
        if verifier.stages[step : step + 1] != [stage]:
            return _create_failure(f"the movie claims to be in stage {stage} after {step} inputs, and is not")
    return CheckResult(outcome="confirmed", detail=actual)


def _check_frames(snapshots: dict[str, MovieSnapshot], milestone: str) -> CheckResult:
    for name, snapshot in snapshots.items():
        if snapshot.frame_matches is False:
            return _create_failure(
                f"{_format_milestone(name)} never matches its `shows` line: see {_get_frame_file_name(name)}"
            )
    file_name = _get_frame_file_name(milestone)
    if snapshots[milestone].frame_matches is None:
        detail = f"the game file has no `shows` line for {_format_milestone(milestone)}: see {file_name}"
        return CheckResult(outcome="unchecked", detail=detail)
    return CheckResult(outcome="confirmed", detail=f"{file_name} matches the game file's `shows` line")


def _check_state(snapshot: MovieSnapshot, milestone: str, setup: Setup, path: Path) -> CheckResult:
    """Load only openMSX's part of the state in a second emulator, whose plugin has not seen the replay."""
    assert setup.rom
    write_atomically(path, redact_openmsx_file(_split_state(snapshot.state)[1], open_rom(setup.rom)))
    label = _format_milestone(milestone)
    with Emulator.launch(setup) as emulator:
        fresh_plugin_state, _ = _split_state(emulator.clone())
        playback = Playback(emulator, emulator.restore(fresh_plugin_state + path.read_bytes()))
        if emulator.get_status().checksum != snapshot.status.checksum:
            return _create_failure(f"{path.name} does not hold the memory of the replay")
        playback.begin_episode()
        for _ in range(_CONFIRM_FRAMES):
            playback.step(pack_input(NO_KEYS, 1, 0))
            in_stage = playback.playing and str(playback.values["stage"]) == milestone
            if in_stage or playback.end_reason == milestone:
                return CheckResult(outcome="confirmed", detail=f"{path.name} opens at {label}")
    return _create_failure(f"{path.name} does not open at {label}")


def _split_state(state: bytes) -> tuple[bytes, bytes]:
    """Return the plugin's part of `state`, and openMSX's."""
    size = 4 + int.from_bytes(state[:4], "little")
    return state[:size], state[size:]


def _format_progress(cleared: int, finished: bool) -> str:
    return f"{cleared} stage{'s' * (cleared != 1)} cleared" + " and the game finished" * finished


def _format_milestone(milestone: str) -> str:
    return "the goal" if milestone == GOAL else f"stage {milestone}"


def _get_frame_file_name(milestone: str) -> str:
    return f"{GOAL}.png" if milestone == GOAL else f"stage-{milestone}.png"


def _create_failure(detail: str) -> CheckResult:
    return CheckResult(outcome="failed", detail=detail)
