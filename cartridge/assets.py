"""Generates C source from each cartridge's art and maps."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from cartridge import art
from cartridge.grids import BuildError, Grid
from cartridge.stages import (
    BOSSES,
    COLUMN_COUNT,
    ENEMIES,
    ITEMS,
    PROPS,
    ROW_COUNT,
    MapRules,
    RoomSource,
    Stage,
    read_stages,
)

# The order of the terrain enum in keep/keep.h.
AIR, STONE, STAIRS_RIGHT, STAIRS_LEFT, LANDING_RIGHT, LANDING_LEFT, ROCK, DOOR_TOP, DOOR_BOTTOM = range(9)
PILLAR, WINDOW, SPIKES = range(9, 12)
TERRAIN = {"#": STONE, "/": STAIRS_RIGHT, "\\": STAIRS_LEFT, "^": ROCK, "|": PILLAR, "w": WINDOW}
PLATFORM_CLOCK_MASKS = {"-": 0, "=": 1, "~": 3}
HUD_HEIGHT = 32
FONT_CHARACTERS = [chr(code) for code in range(ord(" "), ord("Z") + 1)]
FONT_PATH = Path(__file__).parent / "font.txt"


def generate_engine_assets(sources: Sequence[Path], rules: MapRules) -> dict[str, str]:
    """Return the generated files of a game on Keep's engine, by file name.

    The art is that of all `sources`, in order. The maps are those of the last.
    """
    tiles = [image for source in sources for image in art.read_images(source / "art" / "tiles.txt")]
    sprites = [image for source in sources for image in art.read_images(source / "art" / "sprites.txt")]
    font = art.read_font(FONT_PATH)
    stages = read_stages(sources[-1] / "stages", rules)
    themes = [tile.name.removesuffix("_worn") for tile in tiles if tile.name.endswith("_worn")]
    for stage_index, stage in enumerate(stages):
        if stage.theme not in themes:
            raise BuildError(f"stage {stage_index}: unknown theme {stage.theme!r}, expected one of {themes}")
    sheet = art.encode_tile_sheet(tiles)
    glyph_indices = [list(font).index(character) if character in font else 0 for character in FONT_CHARACTERS]
    tables = {
        f"u8 tile_sheet[{len(sheet)}]": _format_list(sheet),
        "Cel cels[CELS]": _format_list(map(_format_sprite, sprites)),
        "u8 font[GLYPHS][8]": _format_list(map(_format_list, font.values())),
        f"u8 glyph_of[{len(glyph_indices)}]": _format_list(glyph_indices),
        f"Stage stages[{len(stages)}]": _format_list(
            _format_stage(stage_index, stage) for stage_index, stage in enumerate(stages)
        ),
    }
    header = [
        f"enum {_format_list(f'TILE_{tile.name.upper()}' for tile in tiles)};",
        f"enum {_format_list([*(f'CEL_{sprite.name.upper()}' for sprite in sprites), 'CELS'])};",
        f"#define GLYPHS {len(font)}",
        f"#define LAST_STAGE {len(stages) - 1}",
        *(f"extern const {name};" for name in tables),
    ]
    code = [
        '#include "keep.h"',
        *(line for stage_index, stage in enumerate(stages) for line in _format_rooms(stage_index, stage)),
        *(f"const {name} = {value};" for name, value in tables.items()),
    ]
    return {"assets.h": "\n".join([*header, ""]), "assets.c": "\n".join([*code, ""])}


def generate_catch_assets(source: Path) -> dict[str, str]:
    """Return the text of Catch's generated header, by file name."""
    images = art.read_images(source / "art.txt")
    font = art.read_font(FONT_PATH)
    patterns = [
        art.encode_sprite_pattern([[pixel != "." for pixel in row] for row in image.rows]) for image in images
    ]
    glyphs = [font.get(character, font[" "]) for character in FONT_CHARACTERS]
    header = [
        f"enum {_format_list(f'PICTURE_{image.name.upper()}' for image in images)};",
        f"static const u8 pictures[] = {_format_list(b''.join(patterns))};",
        f"static const u8 font[] = {_format_list(b''.join(glyphs))};",
    ]
    return {"assets.h": "\n".join([*header, ""])}


def _format_list(values: Iterable[object]) -> str:
    return "{" + ", ".join("NO_ROOM" if value is None else str(value) for value in values) + "}"


def _format_sprite(image: Grid) -> str:
    layers = art.encode_sprite_layers(image)
    if not layers:
        raise image.make_error("a sprite cannot be empty")
    patterns, colours = (b"".join(part) for part in zip(*layers, strict=True))
    return _format_list([_format_list(patterns), _format_list(colours), len(layers)])


def _get_cell_position(column: int, row: int) -> tuple[int, int]:
    """Return the centre of a cell's lower edge, in screen pixels."""
    return 16 * column + 8, HUD_HEIGHT + 16 * (row + 1)


def _format_stage(stage_index: int, stage: Stage) -> str:
    (start,) = stage.find_rooms("S")
    boss_room = next((room.number for room in stage.find_rooms("".join(BOSSES))), None)
    palette = [byte for rgb in stage.palette for byte in (f"0x{rgb[0]}{rgb[2]}", rgb[1])]
    start_fields = [start.number, *_get_cell_position(*start.find_cells("S")[0]), boss_room]
    theme = f"TILE_{stage.theme.upper()}"
    return _format_list(
        [f'"{stage.name}"', f"rooms_{stage_index}", *start_fields, theme, _format_list(palette)]
    )


def _format_rooms(stage_index: int, stage: Stage) -> Iterator[str]:
    records = []
    for room in stage.rooms:
        terrain, objects = f"terrain_{stage_index}_{room.number}", f"things_{stage_index}_{room.number}"
        yield f"static const u8 {terrain}[] = {_format_list(_encode_terrain_runs(room))};"
        yield f"static const Thing {objects}[] = {_format_list(map(_format_list, _list_objects(room)))};"
        records.append(_format_list([room.left, room.right, room.above, room.below, terrain, objects]))
    yield f"static const Room rooms_{stage_index}[] = {_format_list(records)};"


def _get_terrain(room: RoomSource, x: int, y: int) -> int:
    character = room.get_cell(x, y)
    if room.is_landing(x, y):
        return LANDING_RIGHT if character == "/" else LANDING_LEFT
    if character == "D":
        return DOOR_TOP if room.get_cell(x, y + 1) == "D" else DOOR_BOTTOM
    return TERRAIN.get(character, SPIKES if y == ROW_COUNT - 1 and room.below is None else AIR)


def _encode_terrain_runs(room: RoomSource) -> Iterator[int]:
    for terrain, cells in groupby(
        _get_terrain(room, x, y) for y in range(ROW_COUNT) for x in range(COLUMN_COUNT)
    ):
        for remaining in range(len(list(cells)), 0, -16):
            yield (min(remaining, 16) - 1) << 4 | terrain


def _list_objects(room: RoomSource) -> Iterator[tuple[str | int, ...]]:
    for character, (kind, content) in PROPS.items():
        for cell in room.find_cells(character):
            yield "THING_PROP", *_get_cell_position(*cell), f"PROP_{kind}", f"ITEM_{content}"
    for character, kind in ENEMIES.items():
        for cell in room.find_cells(character):
            yield "THING_ENEMY", *_get_cell_position(*cell), f"ENEMY_{kind}"
    for character, kind in ITEMS.items():
        for cell in room.find_cells(character):
            yield "THING_ITEM", *_get_cell_position(*cell), f"ITEM_{kind}"
    for x, y, track in room.find_tracks():
        yield "THING_PLATFORM", *_get_cell_position(x, y), PLATFORM_CLOCK_MASKS[track[0]], len(track)
    for cell in room.find_cells("?"):
        yield "THING_SIGN", *_get_cell_position(*cell)
    if room.find_cells("F"):
        yield ("THING_FORK",)
    yield ("THING_END",)
