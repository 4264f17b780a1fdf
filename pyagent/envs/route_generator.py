"""Generates a route with a bundled policy, for an emulator timing on which no bundled route replays.

Each stage's inputs depend only on the state at its start and on fixed seeds. A route that was extended in
several calls therefore equals one generated in a single call, and concurrent processes need no lock.
"""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import platformdirs

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import TERMINATED, TRUNCATED, StepRecord, pack_input
from pyagent.errors import InputError, MsxError
from pyagent.movie import Chunk, Header, Movie, Result
from pyagent.movies.recorder import InputRecorder
from pyagent.movies.replay import DesyncError, replay, run_boot_sequence
from pyagent.policy import FRAME_STACK, Policy, sample_actions
from pyagent.video.grid import FrameFormat
from pyagent.video.observations import VideoObservationBuilder

# Part of the cache key. Increment it when the same policy and emulator would give another route.
GENERATOR_VERSION = 1
MAX_ATTEMPTS = 40  # per stage
MAX_ATTEMPT_STEPS = 10_000

_logger = logging.getLogger(__name__)
# By cache path. Avoids repeating the work within a process when the cache directory is not writable.
_unsaved_routes: dict[Path, Movie] = {}


class RouteGenerationError(MsxError):
    """The policy cannot produce a route on this emulator."""


class _Segment(NamedTuple):
    """The inputs from one stage's start to the next one's, or to the game's goal."""

    chunks: list[Chunk]
    final_record: StepRecord
    final_state: bytes


class RouteGenerator:
    """Uses the caller's emulator. It changes none of its settings, and the route depends on none of them."""

    def __init__(self, emulator: Emulator, policy_path: Path) -> None:
        self._emulator = emulator
        self._policy_path = policy_path
        self._boot_chunks = run_boot_sequence(emulator)
        # The boot checksums tell apart system ROMs, which the header does not name.
        identity = (
            GENERATOR_VERSION,
            Header.from_emulator(emulator),
            [chunk.checksum for chunk in self._boot_chunks],
        )
        key = hashlib.sha256(repr(identity).encode() + policy_path.read_bytes()).hexdigest()[:24]
        self._cache_path = get_cache_directory() / f"{key}.movie"

    def play_to_stage(self, stage: int) -> tuple[list[Chunk], Movie]:
        """Play from power-on to the start of `stage`, and return those inputs and the route.

        The stage after the last one stands for the game's goal.
        """
        if cached := self._load_cached_route():
            with suppress(DesyncError):
                return self._extend_and_replay(cached, stage)
        stage_starts = {self._emulator.game.stages[0]: _count_steps(self._boot_chunks)}
        result = Result(stages_cleared=0, finished=False, stage_starts=stage_starts)
        try:
            return self._extend_and_replay(
                Movie(Header.from_emulator(self._emulator), self._boot_chunks, result), stage
            )
        except DesyncError as error:
            raise RouteGenerationError(f"a generated route does not replay: {error}") from error

    def _extend_and_replay(self, route: Movie, stage: int) -> tuple[list[Chunk], Movie]:
        if not _reaches_stage(route, stage):
            route = self._extend_route(route, stage)
        assert route.result
        return replay(self._emulator, route, route.result.stage_starts.get(stage)), route

    def _extend_route(self, route: Movie, stage: int) -> Movie:
        emulator, game = self._emulator, self._emulator.game
        policy = Policy.load(self._policy_path)
        if emulator.rom_sha1 not in (policy.metadata.rom_sha1, *game.roms):
            raise RouteGenerationError(f"{self._policy_path.name} was trained on another ROM")
        replay(emulator, route)
        state = emulator.clone()
        while not _reaches_stage(route, stage):
            assert route.result
            stage_starts = dict(route.result.stage_starts)
            current_stage = max(stage_starts)
            if route.result.finished or current_stage > stage:
                raise RouteGenerationError(f"{self._policy_path.name} skips stage {stage}")
            _logger.info("Generating a route through stage %d with %s", current_stage, self._policy_path.name)
            segment_chunks, record, state = self._clear_stage(policy, current_stage, state)
            chunks, finished = route.chunks + segment_chunks, record.reason == "goal"
            if not finished:
                stage_starts[record.values["stage"]] = _count_steps(chunks)
            result = Result(
                stages_cleared=game.count_cleared_stages(max(stage_starts), finished),
                finished=finished,
                reason="goal" if finished else None,
                stage_starts=stage_starts,
            )
            route = Movie(route.header, chunks, result)
            self._save_route(route)
        return route

    def _clear_stage(self, policy: Policy, stage: int, state: bytes) -> _Segment:
        """Return the first attempt from `state` that clears the stage without a death."""
        for attempt in range(MAX_ATTEMPTS):
            rng = np.random.default_rng([stage, attempt])
            if segment := self._run_attempt(policy, self._begin_episode(state), rng):
                return segment
        raise RouteGenerationError(
            f"{self._policy_path.name} did not clear stage {stage} in {MAX_ATTEMPTS} attempts"
        )

    def _run_attempt(
        self, policy: Policy, initial_record: StepRecord, rng: np.random.Generator
    ) -> _Segment | None:
        """Play until the player is steady in a later stage, or reaches the goal. Return None on failure."""
        emulator, metadata = self._emulator, policy.metadata
        inputs = [
            pack_input(bytes.fromhex(action.keys), metadata.frameskip, 0) for action in metadata.actions
        ]
        recorder = InputRecorder(emulator, "policy")
        frame_format = FrameFormat(metadata.observation_version)
        capture_frame = VideoObservationBuilder(emulator, "grayscale", frame_format).capture_frame
        frames = [capture_frame()] * FRAME_STACK
        action, recurrent_state = np.zeros(1, np.int64), policy.create_initial_state(1)
        for _ in range(MAX_ATTEMPT_STEPS):
            logits, _, recurrent_state = policy.run({"pictures": np.array([frames])}, action, recurrent_state)
            action, _ = sample_actions(logits, rng.random(1))
            record = emulator.codec.decode_record(emulator.step(inputs[action[0]]))
            recorder.add(inputs[action[0]], record.delay)
            values = record.values
            if values["deaths"] > initial_record.values["deaths"]:
                return None
            if record.reason == "goal" or (
                values["stage"] > initial_record.values["stage"] and values["steady"]
            ):
                recorder.flush_chunk()
                return _Segment(recorder.chunks, record, emulator.clone())
            if record.status == TERMINATED and record.reason != "stage_cleared":
                return None
            if record.status == TRUNCATED:
                # The caller's step limits do not apply here, and only a running episode reports the goal.
                self._begin_episode(emulator.clone())
            frames = [*frames[1:], capture_frame()]
        return None

    def _begin_episode(self, state: bytes) -> StepRecord:
        return self._emulator.codec.decode_record(self._emulator.reset(0, wait=False, state=state))

    def _load_cached_route(self) -> Movie | None:
        if route := _unsaved_routes.get(self._cache_path):
            return route
        with suppress(InputError, OSError):
            route = Movie.load(self._cache_path)
        return route if route and route.result and route.result.stage_starts else None

    def _save_route(self, route: Movie) -> None:
        cached = self._load_cached_route()
        if cached and cached.chunks[: len(route.chunks)] == route.chunks:
            return  # another process has generated at least as much
        try:
            route.save(self._cache_path)
            _unsaved_routes.pop(self._cache_path, None)
        except OSError:
            _unsaved_routes[self._cache_path] = route


def get_cache_directory() -> Path:
    return platformdirs.user_cache_path("openmsx-rl") / "routes"


def _count_steps(chunks: list[Chunk]) -> int:
    return sum(chunk.steps for chunk in chunks)


def _reaches_stage(route: Movie, stage: int) -> bool:
    assert route.result
    stage_starts = route.result.stage_starts
    return stage in stage_starts or (route.result.finished and stage == max(stage_starts) + 1)
