"""Lays a stage's rooms out on a grid, from the edges by which the player left and entered them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from training.report.tracks import TrackPoint

type Offset = tuple[int, int]  # columns to the right, and rows down
type RoomOffsets = dict[tuple[int, int], Offset]  # two rooms -> where the second lies from the first


def infer_room_offsets(
    paths: Sequence[Sequence[TrackPoint]], size: tuple[int, int]
) -> dict[int, RoomOffsets]:
    """By stage. A player who walks off one edge of a room of `size` comes on at the opposite one.

    A door or a death moves the player in some other way, and says nothing of where rooms lie.
    """
    votes: dict[tuple[int, int, int], Counter[Offset]] = defaultdict(Counter)
    for path in paths:
        for a, b in pairwise(path):
            if a.room == b.room or (a.stage, a.deaths) != (b.stage, b.deaths):
                continue
            across, down = (a.x - b.x) / size[0], (a.y - b.y) / size[1]
            if (abs(across) > 0.5) != (abs(down) > 0.5):
                right, below = (int(each > 0.5) - int(each < -0.5) for each in (across, down))
                votes[a.stage, a.room, b.room][right, below] += 1
                votes[a.stage, b.room, a.room][-right, -below] += 1
    found: dict[int, RoomOffsets] = defaultdict(dict)
    for (stage, first, second), offsets in votes.items():
        found[stage][first, second] = offsets.most_common(1)[0][0]
    return found


def group_rooms(rooms: Iterable[int], offsets: Mapping[tuple[int, int], Offset]) -> list[dict[int, Offset]]:
    """Groups of rooms that adjoin, each with its rooms' positions from (0, 0). No two rooms share a position.

    A floor that wraps round has to be cut somewhere, and is cut where the rooms' numbers differ most.
    """
    unplaced, groups = sorted(rooms), []
    while unplaced:
        placed = {unplaced.pop(0): (0, 0)}
        while options := [
            (abs(a - b), b, position)
            for (a, b), (right, down) in offsets.items()
            if a in placed
            and b in unplaced
            and (position := (placed[a][0] + right, placed[a][1] + down)) not in placed.values()
        ]:
            _, room, position = min(options)
            placed[room] = position
            unplaced.remove(room)
        left, top = map(min, zip(*placed.values(), strict=True))
        groups.append({room: (column - left, row - top) for room, (column, row) in placed.items()})
    return groups
