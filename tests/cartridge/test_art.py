from pathlib import Path

import pytest

from cartridge.art import encode_sprite_layers, encode_tile_sheet
from cartridge.grids import BuildError, Grid


def make_image(*rows):
    padded = [row.ljust(16, ".") for row in [*rows, *[""] * (16 - len(rows))]]
    return Grid("sample", tuple(padded), Path("art.txt"), 10)


def test_two_colours_on_a_line_become_two_sprites():
    (first, first_colours), (second, second_colours) = encode_sprite_layers(
        make_image("WR.............W", "Y")
    )
    assert (first[0], first[16], first[1]) == (0x80, 0x01, 0x80)
    assert (second[0], second[16], second[1]) == (0x40, 0x00, 0x00)
    assert (first_colours[:2], second_colours[:2]) == (bytes([7, 8]), bytes([9, 0]))


def test_a_third_colour_on_a_line_is_an_error_at_that_line():
    with pytest.raises(BuildError, match=r"art\.txt:11: sample: .*two colours"):
        encode_sprite_layers(make_image("W", "WRY"))


def test_tiles_are_packed_side_by_side_at_two_pixels_per_byte():
    sheet = encode_tile_sheet([make_image("12"), make_image("", "KW")])
    assert {address: byte for address, byte in enumerate(sheet) if byte} == {0: 0x12, 128 + 8: 0xF7}
