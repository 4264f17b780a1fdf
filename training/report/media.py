"""Renders the maps and clips of a report, which need an emulator, within a time limit."""

import random
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from pyagent.emulator.client import Emulator, Setup
from pyagent.errors import InputError, MsxError
from pyagent.movie import Movie
from pyagent.movies.clips import mp4
from pyagent.movies.origin import setup_for
from pyagent.movies.replay import DesyncError
from pyagent.movies.spans import Excerpt
from training.exploration.archive import Archive
from training.exploration.graph import TransitionGraph
from training.exploration.storage import load_archive
from training.report.clip_selection import ClipSelection, select_clips
from training.report.maps import StageMap, build_stage_maps
from training.report.run_data import RunData
from training.report.summary import get_top_failure
from training.report.tracks import Track, Tracker
from training.run.directory import ARCHIVE_FILE

_ROUTE_SHARE = 0.4  # of the time, when there are episodes too
_ENCODING_SECONDS = 0.7  # for a clip


class Clip(NamedTuple):
    title: str
    caption: str
    mp4: bytes


@dataclass
class ReplayMedia:
    maps: list[StageMap] = field(default_factory=list)
    clips: list[Clip] = field(default_factory=list)
    episodes: int = 0  # on the maps
    has_position: bool = False
    omissions: list[str] = field(default_factory=list)


def render_media(run_data: RunData, setup: Setup | None, seconds: float) -> ReplayMedia:
    """A failure omits only its own part, which is named in `omissions`."""
    if not run_data.route and not run_data.episodes:
        return ReplayMedia(omissions=["Maps and clips: the run has no route or evaluation to replay."])
    if setup is None or seconds <= 0:
        return ReplayMedia(omissions=["Maps and clips: nothing was replayed. `msxrl report` adds them."])
    return _MediaRenderer(run_data, seconds).render(setup)


class _MediaRenderer:
    def __init__(self, run_data: RunData, seconds: float) -> None:
        self._run_data, self._seconds = run_data, seconds
        self._deadline = time.monotonic() + seconds
        self._top_failure = get_top_failure(run_data.scores) if run_data.scores else None
        self._media = ReplayMedia()
        self._route: Track | None = None
        self._episodes: list[Track] = []
        self._mapped_episodes: list[Track] = []
        self._has_random_levels = False

    def render(self, setup: Setup) -> ReplayMedia:
        media, movies, route = self._media, self._load_movies(), self._run_data.route
        if not (first := route or next(iter(movies.values()), None)):
            return media
        tracker = None
        try:
            with Emulator.launch(setup_for(first.header, setup, self._run_data.path)) as emulator:
                media.has_position = emulator.game.has_position
                # A later stage starts where the route enters it, so all of its episodes have one level.
                is_first_stage = self._run_data.settings.stage in (None, emulator.game.stages[0])
                self._has_random_levels = emulator.game.random_start and is_first_stage
                tracker = Tracker(emulator)
                if route:
                    self._replay_route(tracker, route, (1 - _ROUTE_SHARE) * self._seconds if movies else 0)
                self._replay_episodes(tracker, movies)
                self._render_clips(emulator)
                if self._route:
                    self._visit_searched_rooms(tracker)
        except (MsxError, OSError) as error:
            media.omissions.append(f"Replays for maps and clips, which stopped: {error}")
        if tracker:
            media.maps = build_stage_maps(
                self._route, self._mapped_episodes, tracker.frames, tracker.panoramas
            )
            media.episodes = len(self._mapped_episodes)
        if unmapped_count := len(self._episodes) - media.episodes:
            media.omissions.append(
                f"The marks of {unmapped_count} episodes, since each has a start of its own."
            )
        return media

    @property
    def _remaining_seconds(self) -> float:
        return self._deadline - time.monotonic()

    def _load_movies(self) -> dict[str, Movie]:
        """Load the episodes, with the two likeliest to be clips first in case time runs out."""
        movies = {}
        for path in self._run_data.episodes:
            try:
                movies[path.name] = Movie.load(path)
            except (InputError, OSError) as error:
                self._media.omissions.append(f"An episode: {error}")
        results = {name: movie.result for name, movie in movies.items() if movie.result}
        best = sorted(results, key=lambda name: -results[name].stages_cleared)
        typical = [
            name for name in results if self._top_failure and results[name].reason == self._top_failure.reason
        ]
        return {name: movies[name] for name in [*best[:1], *typical[:1], *movies]}

    def _replay_route(self, tracker: Tracker, route: Movie, reserved_seconds: float) -> None:
        try:
            self._route = tracker.replay(
                "the route", route, "explorer", lambda: self._remaining_seconds <= reserved_seconds
            )
        except DesyncError as error:
            self._media.omissions.append(f"The route: {error}")
        else:
            if not self._route.complete:
                self._media.omissions.append("The later part of the route, for lack of time.")

    def _replay_episodes(self, tracker: Tracker, movies: dict[str, Movie]) -> None:
        reserved_seconds, pending_count = 0.0, len(movies)

        def should_stop() -> bool:
            return self._remaining_seconds <= reserved_seconds

        for name, movie in movies.items():
            if should_stop():
                break
            is_mapped = not (self._has_random_levels and tracker.frames)
            try:
                track = tracker.replay(name, movie, "policy", should_stop, capture=is_mapped)
            except DesyncError as error:
                self._media.omissions.append(f"{name}: {error}")
            else:
                # A partial episode overweights its first rooms, so it is used only if there is no other.
                if track.complete or (track.points and not self._episodes):
                    self._episodes.append(track)
                    if is_mapped:
                        self._mapped_episodes.append(track)
                if not track.complete:
                    break
                reserved_seconds = min(
                    sum(map(_estimate_seconds, select_clips(self._episodes, self._top_failure))),
                    self._seconds / 2,
                )
            pending_count -= 1
        if pending_count:
            self._media.omissions.append(
                f"{pending_count} of {len(movies)} episodes, for lack of time. "
                "`msxrl report --seconds` adds time."
            )

    def _visit_searched_rooms(self, tracker: Tracker) -> None:
        """Replay the archive's shortest trajectory to each room that no movie has entered."""
        if not (path := self._run_data.path / ARCHIVE_FILE).is_file():
            return
        if self._remaining_seconds <= 0:
            self._media.omissions.append("Rooms that only the search entered, for lack of time.")
            return
        archive = Archive(random.Random())
        try:
            load_archive(path, archive, TransitionGraph())
        except InputError as error:
            self._media.omissions.append(f"Rooms that only the search entered: {error}")
            return
        entries = sorted(archive.entries.values(), key=lambda entry: -entry.node.steps)
        nodes = {(entry.cell.stage, entry.cell.room): entry.node for entry in entries}
        for room in sorted(nodes.keys() - tracker.frames.keys()):
            if self._remaining_seconds > 0:
                tracker.visit_room(
                    room, nodes[room].get_inputs_from_power_on(), lambda: self._remaining_seconds <= 0
                )
        if missing_count := len(nodes.keys() - tracker.frames.keys()):
            cause = "for lack of time" if self._remaining_seconds <= 0 else "whose replay ended elsewhere"
            self._media.omissions.append(f"{missing_count} rooms that only the search entered, {cause}.")

    def _render_clips(self, emulator: Emulator) -> None:
        selections = select_clips(self._episodes, self._top_failure)
        if not selections:
            self._media.omissions.append("Clips: no episode of an evaluation was replayed to its end.")
        for selection in selections:
            # A replay can overrun the reserved time by one chunk, hence the tolerance.
            if _estimate_seconds(selection) > self._remaining_seconds + 0.1 * self._seconds:
                self._media.omissions.append(f"The clip of {selection.title.lower()}, for lack of time.")
            else:
                clip = mp4(Excerpt(emulator, selection.track.movie, selection.span), scale=1)
                self._media.clips.append(Clip(selection.title, selection.caption, clip))


def _estimate_seconds(selection: ClipSelection) -> float:
    """Return an upper bound in seconds: a clip is replayed from power-on."""
    return selection.track.replay_seconds + _ENCODING_SECONDS
