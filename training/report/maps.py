"""Each stage as its rooms' frames, with where the policy goes, dies and gets stuck."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pyagent.movies.clips import encode_png
from pyagent.video.grid import MAX_LINES, WIDTH
from training.report.layout import group_rooms, infer_room_offsets
from training.report.panorama import Panorama, Point
from training.report.tracks import Track, TrackPoint

MAX_ROOMS = 64  # of a stage
_HEATMAP_CELL_PIXELS = 8  # pixels
_HEATMAP_COLOUR = (255, 150, 0)
_STUCK_REASONS = ("stuck", "time_limit")
_ROUTE_STRIDE = 3  # steps between the corners of its line


@dataclass
class Room:
    """Its points are pixels of its frame."""

    number: int = 0
    column: int = 0
    row: int = 0
    width: int = WIDTH
    height: int = MAX_LINES
    frame: bytes = b""  # PNG
    heat: bytes = b""  # PNG, to stretch over the frame
    visits: list[Point] = field(default_factory=list)  # one for each step of the policy
    deaths: list[Point] = field(default_factory=list)
    stuck: list[Point] = field(default_factory=list)
    route: list[list[Point]] = field(default_factory=list)


class StageMap(NamedTuple):
    stage: int
    components: list[list[Room]]
    hidden: int  # rooms past MAX_ROOMS


def build_stage_maps(
    route: Track | None,
    episodes: Sequence[Track],
    frames: Mapping[tuple[int, int], NDArray[np.uint8]],
    panoramas: Mapping[tuple[int, int], Panorama],
) -> list[StageMap]:
    """Every room in `frames` is mapped. One that is also in `panoramas` shows that instead."""
    paths = [track.points for track in [*episodes, *([route] if route else [])]]
    # Positions are screen pixels unless they do not fit in a byte, and are then scaled to the frame.
    right = max((point.x for path in paths for point in path), default=0)
    bottom = max((point.y for path in paths for point in path), default=0)
    size = (WIDTH if right < 256 else right + 1, MAX_LINES if bottom < 256 else bottom + 1)

    def to_point(point: TrackPoint) -> Point:
        if panorama := panoramas.get((point.stage, point.room)):
            x, y = point.x - panorama.origin[0], point.y - panorama.origin[1]
        else:
            x, y = point.x * WIDTH // size[0], point.y * MAX_LINES // size[1]
        room = stages[point.stage][point.room]
        return min(max(x, 0), room.width - 1), min(max(y, 0), room.height - 1)

    pictures = {**frames, **{key: panorama.pixels for key, panorama in panoramas.items()}}
    stages: dict[int, dict[int, Room]] = defaultdict(dict)
    for (stage, number), picture in pictures.items():
        stages[stage][number] = Room(number, width=picture.shape[1], height=picture.shape[0])
    for track in episodes:
        for point in track.points:
            stages[point.stage][point.room].visits.append(to_point(point))
        for point in track.deaths:
            stages[point.stage][point.room].deaths.append(to_point(point))
        for point in track.points[-1:] if track.complete and track.reason in _STUCK_REASONS else []:
            stages[point.stage][point.room].stuck.append(to_point(point))
    for (stage, number, _), points in groupby(route.points if route else [], lambda s: (*s[:2], s.deaths)):
        pixels = list(map(to_point, points))
        stages[stage][number].route.append([*pixels[::_ROUTE_STRIDE], pixels[-1]])

    # Rooms that scroll have sizes of their own, and stand apart.
    offsets, maps = {} if panoramas else infer_room_offsets(paths, size), []
    for stage, rooms in sorted(stages.items()):
        shown = sorted(rooms, key=lambda number: -len(rooms[number].visits))[:MAX_ROOMS]
        counts = {number: _count_visits(rooms[number]) for number in shown}
        max_count = max(each.max() for each in counts.values())
        groups = group_rooms(shown, offsets.get(stage, {}))
        for number, grid_position in (item for group in groups for item in group.items()):
            room = rooms[number]
            room.column, room.row = grid_position
            room.frame = encode_png(Image.fromarray(pictures[stage, number]).quantize())
            room.heat = _render_heatmap(counts[number], max_count) if room.visits else b""
        maps.append(StageMap(stage, [[rooms[n] for n in group] for group in groups], len(rooms) - len(shown)))
    return maps


def _count_visits(room: Room) -> NDArray[np.float64]:
    """Steps in each cell, shaped (rows, columns)."""
    x, y = np.array(room.visits).reshape(-1, 2).T
    shape = [max(1, side // _HEATMAP_CELL_PIXELS) for side in (room.height, room.width)]
    counts: NDArray[np.float64] = np.histogram2d(y, x, shape, [(0, room.height), (0, room.width)])[0]
    return counts


def _render_heatmap(counts: NDArray[np.float64], max_count: float) -> bytes:
    image = Image.new("RGB", counts.shape[::-1], _HEATMAP_COLOUR)
    opacity = np.where(counts, 40 + 200 * np.log1p(counts) / np.log1p(max_count), 0)
    image.putalpha(Image.fromarray(opacity.astype(np.uint8)))
    return encode_png(image)
