"""Detects rooms in background frames, for a game with no game file. docs/pictures.md gives the rules."""

import zlib
from dataclasses import dataclass
from typing import Any, Self

import msgpack
import numpy as np
from numpy.typing import NDArray

from pyagent.video import grid, similarity
from pyagent.video.kernels.runtime import Bytes
from pyagent.video.similarity import PLAYFIELD_SHAPE, THUMBNAIL_SHAPE, Offset

NO_ROOM = -1
MAX_ROOMS = 2048
NEW_ROOM_STEPS = 6  # steps that a new room must show
KNOWN_ROOM_STEPS = 2  # steps that a known room must show
HALF_DRAWN_ROOM_STEPS = 30  # steps, when the lower part of the screen is still empty

# In cells, of a thumbnail's 560.
_TOLERANCE = 18  # a change this small leaves the room the same
_MAX_VOLATILE = 140
_MIN_DETAIL = 12  # with fewer distinct cells, the screen is blank

_MAX_CANDIDATES = 4  # so an animation of up to four phases can be confirmed
_LOWER_PART = slice(50, None)  # rows of the frame
_ROOM_SPACING = np.array(
    [42, 30]
)  # half a playfield, right and down: a scroll this far leads to another room
_FORMAT = 1
_MAX_DUMP_BYTES = 1 << 23

_ROOM = np.dtype(
    [
        ("thumbnail", np.uint8, THUMBNAIL_SHAPE),
        ("volatile", np.bool_, THUMBNAIL_SHAPE),  # cells seen to change during a stay
        ("area", "<i4"),  # the first of the rooms that scrolling joins to this one
        ("position", "<i4", 2),  # in that area
    ]
)


@dataclass
class _Candidate:
    """A frame that differs from the current room, and is not yet confirmed as another room."""

    thumbnail: Bytes
    offset: Offset = (0, 0)
    steps: int = 1


class Rooms:
    """Numbers the rooms of a game, in order of first appearance."""

    def __init__(self) -> None:
        self._rooms: NDArray[Any] = np.zeros(0, dtype=_ROOM)
        self._room = NO_ROOM
        self._offset: Offset = (0, 0)  # of the view from the room's thumbnail
        self._playfield = b""  # the last that showed the current room
        self._candidates: list[_Candidate] = []

    def __len__(self) -> int:
        return len(self._rooms)

    def see(self, background: NDArray[np.uint8]) -> int:
        """Take a step's (84, 84) "background" frame and return the room, or NO_ROOM before the first."""
        if background.shape != (grid.SIDE, grid.SIDE) or background.dtype != np.uint8:
            raise ValueError(f"expected a uint8 (84, 84) frame, got {background.dtype} {background.shape}")
        playfield = background[similarity.PLAYFIELD_ROWS].tobytes()
        if playfield == self._playfield:
            self._candidates.clear()
            return self._room
        blurred = similarity.blur_playfield(_as_array(playfield))
        thumbnail = similarity.make_thumbnail(blurred)
        if self._room != NO_ROOM and self._track_current_room(thumbnail, blurred):
            self._playfield = playfield
            self._candidates.clear()
        elif _is_blank(thumbnail) or self._is_flash(playfield):
            self._candidates.clear()
        else:
            lower = background[_LOWER_PART]
            required_steps = HALF_DRAWN_ROOM_STEPS if lower.min() == lower.max() else NEW_ROOM_STEPS
            if self._try_enter_room(self._update_candidates(thumbnail, blurred), thumbnail, required_steps):
                self._playfield = playfield
                self._candidates.clear()
        return self._room

    def _is_flash(self, playfield: bytes) -> bool:
        return bool(self._playfield) and similarity.is_recoloured(
            _as_array(self._playfield), _as_array(playfield)
        )

    def _track_current_room(self, thumbnail: Bytes, blurred: Bytes) -> bool:
        """Whether the frame is the current room or a scroll of it. Follows the scroll if so."""
        reference, volatile = self._rooms["thumbnail"][self._room], self._rooms["volatile"][self._room]
        newly_changed = similarity.find_changed_cells(reference, thumbnail) & ~volatile
        changes = np.count_nonzero(newly_changed)
        if changes == 0:
            self._offset = (0, 0)
            return True
        offset = similarity.track_scroll(reference, blurred, self._offset)
        if offset is not None:
            self._scroll_to(offset, thumbnail)
            return True
        if changes > _TOLERANCE:
            return False
        if np.count_nonzero(volatile) + changes <= _MAX_VOLATILE:
            volatile |= newly_changed
        self._offset = (0, 0)
        return True

    def _scroll_to(self, offset: Offset, thumbnail: Bytes) -> None:
        self._offset = offset
        if (np.abs(offset) < _ROOM_SPACING).all():
            return
        area = int(self._rooms["area"][self._room])
        position = self._rooms["position"][self._room] + offset
        offsets = position - self._rooms["position"]
        distances = np.where(
            self._rooms["area"] == area, (np.abs(offsets) / _ROOM_SPACING).max(axis=1), np.inf
        )
        nearest = int(distances.argmin())
        # Hysteresis, so that moving to and fro at a border does not alternate between two rooms.
        if distances[nearest] < 0.75:
            self._room, self._offset = nearest, (int(offsets[nearest, 0]), int(offsets[nearest, 1]))
        elif len(self) < MAX_ROOMS:
            self._room, self._offset = self._add_room(thumbnail, area, position), (0, 0)

    def _update_candidates(self, thumbnail: Bytes, blurred: Bytes) -> _Candidate:
        """Count a step for the candidate that the frame shows, which may be a new one."""
        for candidate in self._candidates:
            # A third of the tolerance: a screen that is being drawn slowly must not count as stable.
            if (
                np.count_nonzero(similarity.find_changed_cells(candidate.thumbnail, thumbnail))
                <= _TOLERANCE // 3
            ):
                candidate.offset = (0, 0)
                candidate.steps += 1
                return candidate
        for candidate in self._candidates:
            if _is_wipe(candidate.thumbnail, thumbnail):
                continue
            offset = similarity.track_scroll(candidate.thumbnail, blurred, candidate.offset)
            if offset is not None:
                candidate.offset = offset
                candidate.steps += 1
                return candidate
        self._candidates = [*self._candidates[1 - _MAX_CANDIDATES :], _Candidate(thumbnail)]
        return self._candidates[-1]

    def _try_enter_room(self, candidate: _Candidate, thumbnail: Bytes, required_steps: int) -> bool:
        """Move to the candidate's room if it has been stable long enough."""
        room = self._find_known_room(candidate.thumbnail) if candidate.steps == KNOWN_ROOM_STEPS else NO_ROOM
        # A fast scroll carries the candidate off the screen before it can be confirmed.
        is_confirmed = candidate.steps >= required_steps or (np.abs(candidate.offset) >= _ROOM_SPACING).any()
        if room == NO_ROOM and is_confirmed and len(self) < MAX_ROOMS:
            room = self._add_room(candidate.thumbnail, len(self), np.zeros(2, dtype=np.int32))
        if room != NO_ROOM:
            self._room = room
            self._scroll_to(candidate.offset, thumbnail)
        return room != NO_ROOM

    def _find_known_room(self, thumbnail: Bytes) -> int:
        changed = similarity.find_changed_cells(self._rooms["thumbnail"], thumbnail)
        matches = np.flatnonzero((changed & ~self._rooms["volatile"]).sum(axis=(1, 2)) <= _TOLERANCE)
        return int(matches[changed[matches].sum(axis=(1, 2)).argmin()]) if len(matches) else NO_ROOM

    def _add_room(self, thumbnail: Bytes, area: int, position: NDArray[np.int32]) -> int:
        room = np.array([(thumbnail, False, area, position)], dtype=_ROOM)
        self._rooms = np.concatenate([self._rooms, room])
        return len(self) - 1

    def dump(self) -> bytes:
        """Serialise the whole state, for `load`."""
        candidates = [(c.thumbnail.tobytes(), c.offset, c.steps) for c in self._candidates]
        state = (_FORMAT, self._rooms.tobytes(), self._room, self._offset, self._playfield, candidates)
        return zlib.compress(msgpack.packb(state), 1)

    @classmethod
    def load(cls, data: bytes) -> Self:
        rooms = cls()
        try:
            state = msgpack.unpackb(zlib.decompressobj().decompress(data, _MAX_DUMP_BYTES))
            version, table, room, offset, playfield, candidates = state
            if version != _FORMAT:
                raise ValueError(f"expected format {_FORMAT}, got {version}")
            rooms._rooms = np.frombuffer(table, dtype=_ROOM).copy()
            rooms._room, rooms._offset = int(room), _as_offset(offset)
            rooms._playfield = _as_array(playfield).tobytes() if playfield else b""
            rooms._candidates = [
                _Candidate(
                    np.frombuffer(s, np.uint8).reshape(THUMBNAIL_SHAPE).copy(), _as_offset(o), int(steps)
                )
                for s, o, steps in candidates
            ]
            if not NO_ROOM <= rooms._room < len(rooms) <= MAX_ROOMS:
                raise ValueError(f"room {room} of {len(rooms)} is out of range")
        except (ValueError, TypeError, OverflowError, zlib.error) as error:
            raise ValueError(f"not a dump of rooms: {error}") from error
        return rooms


def _as_array(playfield: bytes) -> Bytes:
    return np.frombuffer(playfield, dtype=np.uint8).reshape(PLAYFIELD_SHAPE)


def _as_offset(pair: list[int]) -> Offset:
    right, down = np.array(pair, dtype=np.int16).tolist()
    return int(right), int(down)


def _is_blank(thumbnail: Bytes) -> bool:
    return _count_distinct_cells(thumbnail) < _MIN_DETAIL


def _is_wipe(before: Bytes, after: Bytes) -> bool:
    """Whether a blank area is being drawn on. The edge that moves down it would be detected as a scroll."""
    covered = before[similarity.find_changed_cells(before, after)]
    return 3 * _count_distinct_cells(covered) < covered.size


def _count_distinct_cells(cells: Bytes) -> int:
    """Count the cells that differ from the most frequent grey level."""
    mode_level = np.array(np.bincount(cells.ravel(), minlength=1).argmax(), dtype=np.uint8)
    return int(np.count_nonzero(similarity.find_changed_cells(cells, mode_level)))
