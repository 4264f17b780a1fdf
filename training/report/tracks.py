"""Replays movies to learn where the player went, and what the rooms look like."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import INPUT, NO_KEYS, pack_input
from pyagent.movie import CHUNK_STEPS, Movie
from pyagent.movies.playback import Playback, create_frame_source
from pyagent.movies.replay import go_to_movie_start, verify_checksum
from pyagent.video.observations import VideoObservationBuilder
from pyagent.video.rooms import Rooms
from training.report.panorama import Panorama

# A room's frame is taken this many steps after entering it, or later if it is still blank.
_DRAW_DELAY_STEPS, _MAX_DRAW_STEPS = 8, 64


class TrackPoint(NamedTuple):
    stage: int
    room: int
    x: int
    y: int
    progress: int
    deaths: int  # so far
    frame: int  # since power-on


@dataclass
class Track:
    """The steps of a movie in which the player was in play."""

    name: str
    movie: Movie
    points: list[TrackPoint] = field(default_factory=list)
    deaths: list[TrackPoint] = field(default_factory=list)
    complete: bool = False  # whether the replay got to the end
    frame_rate: int = 60
    replay_seconds: float = 0.0

    @property
    def reason(self) -> str | None:
        return self.movie.result.reason if self.movie.result else None


class Tracker:
    def __init__(self, emulator: Emulator) -> None:
        self.frames: dict[tuple[int, int], NDArray[np.uint8]] = {}  # (stage, room) -> (212, 256, 3)
        self.panoramas: dict[tuple[int, int], Panorama] = {}  # of the same rooms, in a game that scrolls
        self._drawn: set[tuple[int, int]] = set()
        self._emulator = emulator
        self._capture_frame = create_frame_source(emulator, "rgb")
        # One recogniser for all movies, so that they agree on the rooms' numbers.
        self._rooms = Rooms() if emulator.game.rooms == "picture" else None
        self._background = VideoObservationBuilder(emulator, "background")

    def replay(
        self, name: str, movie: Movie, player: str, should_stop: Callable[[], bool], *, capture: bool = True
    ) -> Track:
        """Record the steps that `player` took, and with `capture` the rooms' frames.

        Raises DesyncError if the replay differs.
        """
        emulator, track, start_time = self._emulator, Track(name, movie), time.monotonic()
        playback = Playback(emulator, go_to_movie_start(emulator, movie.header))
        frame = deaths = steps_in_room = 0
        for chunk in movie.chunks:
            if should_stop():
                return track
            frames = chunk.frames
            for step, packed in enumerate(chunk.split_inputs(), 1):
                playback.step(packed)
                values = playback.values
                if values["deaths"] > deaths and track.points:
                    track.deaths.append(track.points[-1])
                deaths = values["deaths"]
                if chunk.player != player or not playback.playing:
                    steps_in_room = 0
                    continue
                room = (
                    values["room"]
                    if self._rooms is None
                    else max(0, self._rooms.see(self._background.capture_frame()))
                )
                frame_index = frame + frames * step // chunk.steps
                point = TrackPoint(
                    values["stage"], room, values["x"], values["y"], values["progress"], deaths, frame_index
                )
                steps_in_room = steps_in_room + 1 if track.points and track.points[-1][:2] == point[:2] else 1
                if capture:
                    self._capture_room((point.stage, room), steps_in_room, values)
                track.points.append(point)
            verify_checksum(emulator, movie.header, chunk)
            frame += frames
        track.complete, track.frame_rate = True, emulator.get_status().frame_rate
        track.replay_seconds = time.monotonic() - start_time
        return track

    def visit_room(self, room: tuple[int, int], inputs: bytes, should_stop: Callable[[], bool]) -> None:
        """Capture `room` after `inputs` from power-on. Nothing is captured if they lead elsewhere."""
        emulator, chunk_bytes = self._emulator, CHUNK_STEPS * INPUT.itemsize
        emulator.power_on()
        for offset in range(0, len(inputs), chunk_bytes):
            if should_stop():
                return
            emulator.step(inputs[offset : offset + chunk_bytes])
        for steps_in_room in range(1, _MAX_DRAW_STEPS + 1):
            values = emulator.codec.decode_record(emulator.step(pack_input(NO_KEYS, 4, 0))).values
            if (values["stage"], values["room"]) != room or room in self._drawn:
                return
            self._capture_room(room, steps_in_room, values)

    def _capture_room(self, room: tuple[int, int], steps_in_room: int, values: Mapping[str, int]) -> None:
        if room not in self._drawn and (steps_in_room >= _DRAW_DELAY_STEPS or room not in self.frames):
            self.frames[room] = frame = self._capture_frame()
            is_blank = (frame == frame[0, 0]).all()
            if steps_in_room >= (_MAX_DRAW_STEPS if is_blank else _DRAW_DELAY_STEPS):
                self._drawn.add(room)
        game = self._emulator.game
        if game.scroll and room in self._drawn and steps_in_room >= _DRAW_DELAY_STEPS:
            if room not in self.panoramas:
                self.panoramas[room] = Panorama(game.scroll_box)
            x, y = (values[name] for name in game.scroll)
            self.panoramas[room].add_view((x, y), self._capture_frame)
