"""Validates movies, and loads the usable ones as episodes with a summary."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.rom import find_rom
from pyagent.errors import InputError
from pyagent.movie import POLICY_PLAYERS, Chunk, Header, Player, Result, read_parts
from pyagent.policy import PolicyMetadata
from training.cloning.episodes import EpisodeBuilder, FrameStore, LabelledEpisode
from training.cloning.steps import StepReader

# A movie's demonstrator is the first of these that plays in it. So a human's corrections are labelled but not
# the play that they correct, and a policy's stage but not the explorer's route to that stage.
DEMONSTRATOR_PRIORITY: tuple[Player, ...] = ("person", "policy", "state_policy", "explorer")


class DemonstrationSummary(BaseModel):
    """It serialises to the keys of `msxrl clone --json`."""

    model_config = ConfigDict(serialize_by_alias=True)

    movie_count: int = Field(default=0, serialization_alias="movies")  # not rejected
    episode_count: int = Field(default=0, serialization_alias="episodes")
    step_count: int = Field(default=0, serialization_alias="steps")
    labelled_count: int = Field(default=0, serialization_alias="taught")
    movies_by_demonstrator: dict[str, int] = Field(default={}, serialization_alias="teachers")
    rooms_by_stage: dict[int, list[int]] = Field(default={}, serialization_alias="rooms")
    action_counts: dict[str, int] = Field(default={}, serialization_alias="actions")
    excluded_counts: dict[str, int] = Field(default={}, serialization_alias="left_out")  # steps, by reason
    unmapped_counts: dict[str, int] = Field(default={}, serialization_alias="unmapped")  # steps, by keys
    rejections: dict[str, str] = Field(default={}, serialization_alias="refused")  # the reason, by movie
    warnings: dict[str, list[str]] = {}  # by movie


@dataclass(frozen=True)
class Demonstrations:
    episodes: list[LabelledEpisode]
    frame_store: FrameStore
    metadata: PolicyMetadata
    summary: DemonstrationSummary


class _MovieScan(NamedTuple):
    header: Header
    demonstrator: Player
    has_frames: bool  # for the demonstrator's steps
    has_result: bool
    input_digest: bytes


def infer_rom(paths: Iterable[Path], setup: Setup) -> Setup:
    """Unless `setup` names a ROM, select the previously seen ROM that most of the movies were recorded on."""
    if setup.rom:
        return setup
    movie_counts: Counter[str] = Counter()
    for path in paths:
        with suppress(InputError, OSError):  # `load_demonstrations` reports these
            movie_counts[_read_header(path).rom_sha1] += 1
    roms = (find_rom(rom_sha1) for rom_sha1, _ in movie_counts.most_common())
    return replace(setup, rom=next(filter(None, roms), None))


def load_demonstrations(
    paths: Iterable[Path],
    setup: Setup,
    frame_store: FrameStore,
    *,
    frameskip: int = 4,
    trust_state: bool = False,
) -> Demonstrations:
    """`setup` selects the game. Each movie replays on its own machine, unless `setup` names one."""
    with closing(_EmulatorCache(setup)) as emulators:
        game = emulators.primary.game
        builder = EpisodeBuilder(game, frameskip, frame_store)
        summary = DemonstrationSummary()
        paths_by_digest: dict[bytes, Path] = {}
        demonstrators: Counter[str] = Counter()
        for path in paths:
            try:
                scan = _scan_movie(path)
                _check_rom(scan, emulators.primary)
                if scan.input_digest in paths_by_digest:
                    raise InputError(f"it has the same inputs as {paths_by_digest[scan.input_digest]}")
            except (InputError, OSError) as error:
                summary.rejections[str(path)] = str(error)
                continue
            paths_by_digest[scan.input_digest] = path
            demonstrators[scan.demonstrator] += 1
            warnings = _add_movie(path, scan, builder, emulators.get_emulator, trust_state)
            if scan.header.game != game.name:
                warnings.append(f"it was recorded with the game file {scan.header.game}, not {game.name}")
            if warnings:
                summary.warnings[str(path)] = warnings
        # The metadata names the machine of the last replay.
        emulators.current.start()
        metadata = PolicyMetadata.from_emulator(emulators.current, frameskip, game.actions)
    counts = count_actions(builder.episodes, len(game.actions))
    summary.movie_count, summary.episode_count = len(paths_by_digest), len(builder.episodes)
    summary.step_count, summary.labelled_count = builder.step_count, sum(counts)
    summary.movies_by_demonstrator = dict(demonstrators)
    summary.action_counts = {action.name: count for action, count in zip(game.actions, counts, strict=True)}
    summary.excluded_counts = dict(builder.excluded_counts.most_common())
    summary.unmapped_counts = dict(builder.unmapped_counts.most_common())
    for stage, room in sorted(builder.rooms):
        summary.rooms_by_stage.setdefault(stage, []).append(room)
    return Demonstrations(builder.episodes, frame_store, metadata, summary)


def count_actions(episodes: list[LabelledEpisode], action_count: int) -> list[int]:
    """Return the number of labelled steps of each action."""
    counts = np.zeros(action_count, np.int64)
    for episode in episodes:
        counts += np.bincount(episode.actions[episode.labelled], minlength=action_count)
    return [int(count) for count in counts]


def _read_header(path: Path) -> Header:
    header = next(read_parts(path))
    assert isinstance(header, Header)
    return header


def _scan_movie(path: Path) -> _MovieScan:
    """Read the whole movie, so that corruption is detected before any of it is used."""
    header = _read_header(path)
    digest = hashlib.sha256(header.state or b"")
    has_frames: dict[Player, bool] = {}
    has_result = False
    for part in read_parts(path):
        has_result = isinstance(part, Result)
        if isinstance(part, Chunk):
            digest.update(part.inputs)
            if part.pictures:
                part.decode_frames()
            has_frames[part.player] = has_frames.get(part.player) or bool(part.pictures)
    for player in DEMONSTRATOR_PRIORITY:
        if player in has_frames:
            return _MovieScan(header, player, has_frames[player], has_result, digest.digest())
    raise InputError("it has no steps by a human, a policy or the explorer")


def _check_rom(scan: _MovieScan, emulator: Emulator) -> None:
    """Stored frames of another build of a known game are usable. Inputs alone need the identical ROM."""
    header, game = scan.header, emulator.game
    same_game_frames = scan.has_frames and game.roms and header.game == game.name
    if header.rom_sha1 != emulator.rom_sha1 and not same_game_frames:
        raise InputError(
            f"it was recorded on {header.game} (SHA-1 {header.rom_sha1[:8]}), but the ROM is {game.name} "
            f"(SHA-1 {emulator.rom_sha1[:8]}). Specify its ROM with --rom."
        )


def _add_movie(
    path: Path,
    scan: _MovieScan,
    builder: EpisodeBuilder,
    get_emulator: Callable[[Header], Emulator],
    trust_state: bool,
) -> list[str]:
    """Add the movie's episodes to `builder`, and return warnings."""
    reader = StepReader(path, scan.header, get_emulator, trust_state=trust_state)
    initial_count = len(builder.episodes)
    builder.add_steps(reader.read_steps({scan.demonstrator, *POLICY_PLAYERS}), scan.demonstrator)
    warnings = [] if scan.has_result else ["it has no result, so it may be truncated"]
    if reader.replay_error and scan.has_frames:
        warnings.append(f"its stored frames are used, including menus and deaths: {reader.replay_error}")
    elif reader.replay_error:
        warnings.append(f"it has no frames, so only the part that replays is used: {reader.replay_error}")
    if len(builder.episodes) == initial_count:
        warnings.append("none of its steps is labelled")
    return warnings


class _EmulatorCache:
    """Holds the emulator that `setup` describes, and at most one more for a movie of another machine."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.primary = self.current = Emulator.launch(setup)

    def get_emulator(self, header: Header) -> Emulator:
        machine = self._setup.machine or header.machine
        if machine.lower() != self.current.machine.lower():
            is_primary = machine.lower() == self.primary.machine.lower()
            emulator = self.primary if is_primary else Emulator.launch(replace(self._setup, machine=machine))
            if self.current is not self.primary:
                self.current.close()
            self.current = emulator
        return self.current

    def close(self) -> None:
        self.current.close()
        self.primary.close()
