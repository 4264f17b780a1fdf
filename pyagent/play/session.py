"""A play or record session, from the connection to its result."""

import json
import secrets
import sys
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from openmsx_plugin import CONSOLE_KEY, TCL_DIRECTORY
from pyagent.emulator.client import Setup, build_game_variables, open_setup_rom
from pyagent.emulator.connection import Connection, SessionClosed
from pyagent.emulator.process import EmulatorProcess
from pyagent.errors import EmulatorLost, InputError, MsxError
from pyagent.movie import FRAME_SHAPE
from pyagent.movies.export import require_screen
from pyagent.play.console import ConsoleEmulator
from pyagent.play.episode import InteractiveEpisode
from pyagent.policy import FRAME_STACK, Policy
from pyagent.state.features import compile_features
from pyagent.video.camera import Camera, View
from pyagent.video.grid import FrameFormat
from pyagent.video.layout import HEADER_BYTES
from pyagent.video.vdp import REGISTER_COUNT

_WINDOW_TIMEOUT = 60.0
_CONNECT_TIMEOUT = 600.0
_ENDING_SECONDS = 3.0
_CLOSE_GRACE_SECONDS = 3.0
_FREE_PLAY_SECONDS = 24 * 3600.0


@dataclass(frozen=True)
class SessionConfig:
    caption: str
    policy: Policy | None  # if None, the human plays
    movie: Path | None
    seed: int | None  # if None, a random one
    restart: bool  # from power-on, even if a game is in progress


@dataclass(frozen=True)
class SessionResult:
    cause: str  # why the session ended
    reason: str | None  # why the episode did, if it did
    seed: int
    steps: int
    reward: float
    stages_cleared: int
    latency_ms: dict[str, float]  # from frame to action: median and p99
    movie: Path | None

    def describe(self) -> str:
        score = f"{self.steps} steps, {self.stages_cleared} stages cleared, return {self.reward:.1f}"
        lines = [f"{score}: {self.cause}"]
        if times := self.latency_ms:
            lines.append(f"Frame to action: median {times['median']} ms, 99th percentile {times['p99']} ms")
        return "\n".join(lines + ([f"Movie: {self.movie}"] if self.movie else []))


def run_session(config: SessionConfig, setup: Setup | None) -> SessionResult:
    """Plays one episode in a window opened for `setup`. If it is None, waits for `rl connect`."""
    if config.movie and config.movie.expanduser().exists():
        raise InputError(f"{config.movie} exists already, and a recording would overwrite it")
    _warm_up(config.policy)
    with ExitStack() as stack:
        connection = stack.enter_context(closing(Connection()))
        address = f"127.0.0.1:{connection.port}/{connection.secret}"
        if setup is None:
            prompt = f"In the openMSX console ({CONSOLE_KEY}), type: rl connect {address}"
            print(prompt, file=sys.stderr, flush=True)
            return _run_episode(ConsoleEmulator(connection, connection.handshake(_CONNECT_TIMEOUT)), config)
        require_screen("To see a policy play, export a movie of `msxrl eval` with `msxrl replay --out`.")
        script = TCL_DIRECTORY / "console" / "window.tcl"
        variables = {**build_game_variables(setup), "ADDRESS": address}
        window = EmulatorProcess(setup.openmsx, script, variables, rom=open_setup_rom(setup))
        stack.callback(window.close, grace_seconds=_CLOSE_GRACE_SECONDS)
        connection.get_exit_reason = window.get_exit_reason
        result = _run_episode(ConsoleEmulator(connection, connection.handshake(_WINDOW_TIMEOUT)), config)
        window.wait(_ENDING_SECONDS if result.reason else _FREE_PLAY_SECONDS)
        return result


def _run_episode(console: ConsoleEmulator, config: SessionConfig) -> SessionResult:
    seed = secrets.randbelow(1_000_000) if config.seed is None else config.seed
    episode = None
    try:
        console.set_caption(config.caption)
        with closing(episode := InteractiveEpisode(console, config.policy, seed)):
            episode.begin(config.restart or not console.under_way, config.movie)
            episode.play()
        console.end_session(f"the episode ended: {episode.reason}")
        raise EmulatorLost("the plugin did not end the session")
    except SessionClosed as close_message:
        close_fields = json.loads(str(close_message))
        if episode is None:
            raise MsxError(close_fields["cause"]) from None
    except (MsxError, OSError) as error:
        with suppress(MsxError):
            console.end_session(str(error))
        raise
    movie = config.movie if config.movie and config.movie.expanduser().exists() else None
    cleared = episode.result.stages_cleared
    return SessionResult(
        close_fields["cause"],
        episode.reason,
        seed,
        episode.steps,
        episode.reward,
        cleared,
        close_fields["latency_ms"],
        movie,
    )


def _warm_up(policy: Policy | None) -> None:
    """First calls compile and allocate for longer than the plugin would wait."""
    for version in {1, policy.metadata.observation_version if policy else 1}:
        camera = Camera(View(frame_format=FrameFormat(version)))
        size = HEADER_BYTES + sum(length for _, length in camera.ranges(bytes(REGISTER_COUNT)))
        camera.picture(bytes(size), np.empty(camera.shape, np.uint8))
    if policy and policy.metadata.plays_from_state:
        compile_features()
    elif policy:
        if policy.inputs != ("pictures",):
            raise InputError(f"expected a policy that sees pictures; this one takes {policy.inputs}")
        pictures = np.zeros((1, FRAME_STACK, *FRAME_SHAPE), np.uint8)
        policy.run({"pictures": pictures}, np.zeros(1, np.int64), policy.create_initial_state(1))
