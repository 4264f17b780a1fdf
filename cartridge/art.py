"""Encodes text images as VDP tile, sprite and font data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cartridge.grids import BuildError, Grid, read_grid_file

# A character's index in this string is its palette index.
COLOURS = ".123456WYRSBGOPK"
MAX_TILE_COUNT = 32


def read_images(path: Path) -> list[Grid]:
    """Return a file's 16 x 16 images, then a mirrored copy of each one named in its `mirror` setting."""
    grid_file = read_grid_file(path, 16, 16)
    for image in grid_file.grids:
        image.require_characters(COLOURS)
    return grid_file.grids + [
        replace(image, name=f"{image.name}_mirrored", rows=tuple(row[::-1] for row in image.rows))
        for image in grid_file.grids
        if image.name in grid_file.settings.get("mirror", "").split()
    ]


def read_font(path: Path) -> dict[str, bytes]:
    """Return eight bytes for each character, with strokes widened by one pixel."""
    font = {" ": bytes(8)}
    for glyph in read_grid_file(path, 5, 7).grids:
        glyph.require_characters(".#")
        rows = [_pack_bits([pixel == "#" for pixel in row]) for row in glyph.rows]
        font[glyph.name] = bytes([*(row << 3 | row << 2 for row in rows), 0])
    return font


def encode_tile_sheet(tiles: Sequence[Grid]) -> bytes:
    """Return SCREEN 5 scanlines that contain `tiles`, 16 to a row."""
    if len(tiles) > MAX_TILE_COUNT:
        raise BuildError(f"{tiles[0].path}: at most {MAX_TILE_COUNT} tiles fit, found {len(tiles)}")
    text = "".join(
        "".join(tile.rows[y] for tile in tiles[first : first + 16]).ljust(256, ".")
        for first in range(0, MAX_TILE_COUNT, 16)
        for y in range(16)
    )
    pixels = [COLOURS.index(pixel) for pixel in text]
    return bytes(left << 4 | right for left, right in zip(pixels[::2], pixels[1::2], strict=True))


def encode_sprite_pattern(pixels: Sequence[Sequence[bool]]) -> bytes:
    """Return a 16 x 16 sprite in VDP order: the left half from top to bottom, then the right."""
    return bytes(_pack_bits(row[left : left + 8]) for left in (0, 8) for row in pixels)


def encode_sprite_layers(image: Grid) -> list[tuple[bytes, bytes]]:
    """Return the pattern and line colours of each of the one or two mode-2 sprites that draw `image`."""
    line_colours = [sorted(set(row) - {"."}, key=COLOURS.index) for row in image.rows]
    for y, line in enumerate(line_colours):
        if len(line) > 2:
            raise image.make_error(f"a sprite has at most two colours on a line, found {', '.join(line)}", y)
    layers = []
    for layer in range(max(map(len, line_colours))):
        layer_colours = [line[layer] if layer < len(line) else None for line in line_colours]
        pixels = [
            [pixel == colour for pixel in row] for row, colour in zip(image.rows, layer_colours, strict=True)
        ]
        layers.append(
            (encode_sprite_pattern(pixels), bytes(COLOURS.index(colour or ".") for colour in layer_colours))
        )
    return layers


def _pack_bits(pixels: Sequence[bool]) -> int:
    return sum(pixel << bit_index for bit_index, pixel in enumerate(reversed(pixels)))
