"""Parses stage maps and validates the connections between their rooms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cartridge.grids import BuildError, Grid, read_grid_file

COLUMN_COUNT, ROW_COUNT = 16, 11

SOLID = "#^D"
STAIRS = {"/": 1, "\\": -1}  # the column step for each row climbed
PROPS = {
    "i": ("CANDLE", "NONE"),
    "g": ("CANDLE", "GEM"),
    "c": ("CANDLE", "CHAIN"),
    "a": ("CANDLE", "AMULET"),
    "B": ("BLOCK", "NONE"),
    "G": ("BLOCK", "GEM"),
    "M": ("BLOCK", "MEAT"),
    "K": ("BLOCK", "KEY"),
    "C": ("CHEST", "CROSS"),
    "V": ("VENDOR", "CHAIN"),
}
ITEMS = {"k": "KEY", "q": "SMALL_KEY"}
BOSSES = {"X": "GARGOYLE", "Y": "WARDEN", "L": "LICH"}
ENEMIES = {"z": "GHOUL", "b": "BAT", "s": "SKELETON", "o": "WISP", **BOSSES}
ENGINE_CHARACTERS = ".|wSk=~?FigcBGMKzbsoXY" + SOLID + "".join(STAIRS)
TRACK_PATTERN = re.compile("-+|=+|~+")

# The sizes of the tables in keep/ram.h.
MAX_PROPS, MAX_ITEMS, MAX_ENEMIES, MAX_PLATFORMS = 8, 4, 4, 2


@dataclass(frozen=True)
class MapRules:
    """The constraints on one cartridge's maps."""

    stage_count: int
    characters: str
    keyless_stages: tuple[int, ...]  # their doors open without a key
    key_counts: tuple[int, ...]  # the valid numbers of stage keys in every other stage


KEEP_RULES = MapRules(7, ENGINE_CHARACTERS + "a", keyless_stages=(0,), key_counts=(1,))
CRYPT_RULES = MapRules(5, ENGINE_CHARACTERS + "qCVL-", keyless_stages=(), key_counts=(1, 2))


@dataclass(frozen=True)
class RoomSource:
    """One screen, with the room numbers of its neighbours. A floor wraps around from right to left."""

    number: int
    grid: Grid
    left: int
    right: int
    above: int | None
    below: int | None

    def find_cells(self, characters: str) -> list[tuple[int, int]]:
        """Return the (column, row) of each cell that contains one of `characters`."""
        rows = self.grid.rows
        return [(x, y) for y in range(ROW_COUNT) for x in range(COLUMN_COUNT) if rows[y][x] in characters]

    def get_cell(self, x: int, y: int) -> str:
        """Return the character in column `x` and row `y`, or '.' outside the room."""
        return self.grid.rows[y][x] if 0 <= x < COLUMN_COUNT and 0 <= y < ROW_COUNT else "."

    def is_landing(self, x: int, y: int) -> bool:
        """Return whether the cell is the top step of a staircase, which is also solid floor."""
        step = self.get_cell(x, y)
        return step in STAIRS and y > 0 and self.get_cell(x + STAIRS[step], y - 1) != step

    def is_solid(self, x: int, y: int) -> bool:
        return self.get_cell(x, y) in SOLID or self.is_landing(x, y)

    def find_tracks(self) -> Iterator[tuple[int, int, str]]:
        """Yield the column, row and text of each platform's track."""
        for y, row in enumerate(self.grid.rows):
            for track in TRACK_PATTERN.finditer(row):
                yield track.start(), y, track.group()


@dataclass(frozen=True)
class Stage:
    name: str
    theme: str
    palette: list[str]  # three wall colours, then three stone colours, as red, green and blue digits
    rooms: list[RoomSource]  # in order of number

    def find_rooms(self, characters: str) -> list[RoomSource]:
        """Return each room once for every cell in it that contains one of `characters`."""
        return [room for room in self.rooms for _ in room.find_cells(characters)]


def read_stages(directory: Path, rules: MapRules) -> list[Stage]:
    return [read_stage(directory, index, rules) for index in range(rules.stage_count)]


def read_stage(directory: Path, index: int, rules: MapRules) -> Stage:
    """Parse and validate the map of stage `index`, the file `index`.txt in `directory`."""
    path = directory / f"{index}.txt"
    grid_file = read_grid_file(path, COLUMN_COUNT, ROW_COUNT)
    for setting, pattern, expected in [
        ("name", r"[A-Z0-9 .-]{1,30}", "up to 30 upper-case characters"),
        ("theme", r"[a-z]+", "the name of a tile"),
        ("palette", r"[0-7]{3}( [0-7]{3}){5}", "six colours such as 123"),
    ]:
        if not re.fullmatch(pattern, grid_file.settings.get(setting, "")):
            raise BuildError(f"{path}: expected a line '{setting}: ' with {expected}")
    rooms = _link_rooms(path, grid_file.bands)
    stage = Stage(
        grid_file.settings["name"], grid_file.settings["theme"], grid_file.settings["palette"].split(), rooms
    )
    for room in rooms:
        room.grid.require_characters(rules.characters)
    for room in rooms:
        _check_contents(room)
        _check_edges(room, rooms)
        _check_stairs(room, rooms)
    for description, characters, allowed_counts in [
        ("start (S)", "S", [1]),
        ("key (K or k)", "Kk", [0] if index in rules.keyless_stages else rules.key_counts),
        ("door cells (D)", "D", [2]),
        ("boss", "".join(BOSSES), [0, 1]),
        ("sign (?), for the fork", "?", [int(bool(stage.find_rooms("F")))]),
    ]:
        if (count := len(stage.find_rooms(characters))) not in allowed_counts:
            raise BuildError(
                f"{path}: expected {' or '.join(map(str, allowed_counts))} {description}, found {count}"
            )
    return stage


def _link_rooms(path: Path, floors: list[list[Grid]]) -> list[RoomSource]:
    names = [grid.name for floor in floors for grid in floor]
    if sorted(names) != sorted(map(str, range(len(names)))):
        raise BuildError(f"{path}: expected rooms numbered 0 to {len(names) - 1}, found {' '.join(names)}")
    numbers = {(x, y): int(grid.name) for y, floor in enumerate(floors) for x, grid in enumerate(floor)}
    rooms = [
        RoomSource(
            number,
            replace(floors[y][x], name=f"room {number}"),
            left=numbers[(x - 1) % len(floors[y]), y],
            right=numbers[(x + 1) % len(floors[y]), y],
            above=numbers.get((x, y - 1)),
            below=numbers.get((x, y + 1)),
        )
        for (x, y), number in numbers.items()
    ]
    return sorted(rooms, key=lambda room: room.number)


def _check_contents(room: RoomSource) -> None:
    for description, count, limit in [
        ("candles and blocks", len(room.find_cells("".join(PROPS))), MAX_PROPS),
        ("items", len(room.find_cells("gcaGMKkqC")), MAX_ITEMS),
        (
            "enemies",
            len(room.find_cells("".join(ENEMIES))),
            1 if room.find_cells("".join(BOSSES)) else MAX_ENEMIES,
        ),
        ("platforms", len(list(room.find_tracks())), MAX_PLATFORMS),
    ]:
        if count > limit:
            raise room.grid.make_error(f"at most {limit} {description} fit, found {count}")
    for x, y in room.find_cells("SzsCV"):
        if not room.is_solid(x, y + 1):
            raise room.grid.make_error(f"the {room.get_cell(x, y)} in column {x} has no floor under it", y)
    for x, y in room.find_cells("D"):
        if x not in (0, COLUMN_COUNT - 1) or "D" not in (room.get_cell(x, y - 1), room.get_cell(x, y + 1)):
            raise room.grid.make_error("a door is two cells high, in the first or the last column", y)
    for x, y, track in room.find_tracks():
        if len(track) < 3:
            raise room.grid.make_error(f"the track in column {x} needs at least 3 cells", y)


def _check_edges(room: RoomSource, rooms: list[RoomSource]) -> None:
    for x, neighbour in [(0, rooms[room.left]), (COLUMN_COUNT - 1, rooms[room.right])]:
        for y in range(ROW_COUNT):
            if not room.is_solid(x, y) and neighbour.is_solid(COLUMN_COUNT - 1 - x, y):
                raise room.grid.make_error(f"column {x} opens into a wall of room {neighbour.number}", y)
    if room.below is not None:
        for x in range(COLUMN_COUNT):
            if not room.is_solid(x, ROW_COUNT - 1) and rooms[room.below].is_solid(x, 0):
                raise room.grid.make_error(
                    f"column {x} drops into the ceiling of room {room.below}", ROW_COUNT - 1
                )


def _check_stairs(room: RoomSource, rooms: list[RoomSource]) -> None:
    for step, column_step in STAIRS.items():
        for x, y in room.find_cells(step):
            if x in (0, COLUMN_COUNT - 1):
                raise room.grid.make_error("stairs cannot be in the first or the last column", y)
            if y == 0 and (
                room.above is None or rooms[room.above].get_cell(x + column_step, ROW_COUNT - 1) != step
            ):
                raise room.grid.make_error(f"the stairs in column {x} do not continue in the room above", y)
            if y == ROW_COUNT - 1:
                if room.below is None or rooms[room.below].get_cell(x - column_step, 0) != step:
                    raise room.grid.make_error(
                        f"the stairs in column {x} do not continue in the room below", y
                    )
            elif room.get_cell(x - column_step, y + 1) != step and not room.is_solid(x - column_step, y + 1):
                raise room.grid.make_error(f"the stairs in column {x} have no floor at their foot", y)
