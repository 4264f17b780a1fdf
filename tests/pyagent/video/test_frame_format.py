"""Observation version 2, sizes and crops, against the RGB frame that is checked against openMSX."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from pyagent.video.camera import View
from pyagent.video.grid import FrameFormat
from pyagent.video.vdp import LUMA_WEIGHTS, TMS99X8A, Display, Mode
from tests.pyagent.video.scenes import MSX2_MODES, Scene, make_random_scene

BRIGHT = View(frame_format=FrameFormat(2))
NATIVE = FrameFormat(2, (212, 256))
FORMATS = [
    FrameFormat(2),
    FrameFormat(2, (96, 128)),
    FrameFormat(2, (7, 3), (37, 5, 150, 201)),
    FrameFormat(2, crop=(216, 190, 40, 22)),
]
SCREEN2_REGISTERS = bytes.fromhex("02 c0 0e ff 03 76 07 01").ljust(28, b"\0")


def reduce_boxes(frame, frame_format, scene, reduce):
    """Return `reduce` of each output pixel's box of a (212, 256) `frame`."""
    lines = Display.from_registers(scene.registers).lines
    rows, columns = frame_format.get_shape(rgb=False)
    x, y, width, height = frame_format.crop or (0, (212 - lines) // 2, 256, lines)
    row_bands = [frame[y + i * height // rows : y + (i + 1) * height // rows] for i in range(rows)]
    bounds = list(pairwise(x + i * width // columns for i in range(columns + 1)))
    return np.array(
        [[reduce(band[:, left:right].ravel().tolist()) for left, right in bounds] for band in row_bands]
    )


def make_tile_scene(pattern, foreground=15, background=1, cell=100):
    """A SCREEN 2 display of `background`, with no sprites and one tile of `pattern` in its first third."""
    memory = bytearray(0x4000)
    memory[0x2000:0x3800] = bytes([foreground << 4 | background]) * 0x1800
    memory[8:16], memory[0x3800 + cell], memory[0x3B00] = pattern, 1, 208
    return Scene(SCREEN2_REGISTERS, bytes(32), bytes(memory), TMS99X8A)


@pytest.mark.parametrize("mode", MSX2_MODES, ids=lambda mode: mode.name)
def test_a_pixel_is_the_mean_of_its_box_or_its_brightest_sprite_pixel(mode):
    scene = make_random_scene(mode, 1)
    plain = scene.render(View(bright_sprites=False, frame_format=NATIVE))
    background = scene.render(View("background", frame_format=NATIVE)) * (159 / 255)
    bright = scene.render(View(frame_format=NATIVE))
    for frame_format in FORMATS:
        expected = reduce_boxes(plain, frame_format, scene, lambda box: sum(box) / len(box))
        assert (
            scene.render(View(bright_sprites=False, frame_format=frame_format)) == (expected + 0.5) // 1
        ).all()
        sprites = reduce_boxes(bright, frame_format, scene, max)
        means = reduce_boxes(background, frame_format, scene, lambda box: sum(box) / len(box))
        expected = np.where(sprites >= 160, sprites, means)
        assert np.abs(scene.render(View(frame_format=frame_format)) - expected).max() < 0.501


@pytest.mark.parametrize("mode", [Mode.TEXT40, Mode.SCREEN2, Mode.SCREEN5], ids=lambda mode: mode.name)
def test_at_native_size_each_colour_has_its_own_level_in_order_of_luminance(mode):
    scene = make_random_scene(mode, 1, msx1=mode is Mode.SCREEN2)
    rgb = scene.render(View("rgb")).reshape(-1, 3)
    grey = scene.render(View(bright_sprites=False, frame_format=NATIVE)).ravel()
    rows = np.unique(np.column_stack([grey, rgb]).astype(int), axis=0)
    assert len(rows) == len(np.unique(rgb, axis=0)) > 1
    assert np.diff(rows[:, 0]).min() >= 10
    assert np.diff(rows[:, 1:] @ LUMA_WEIGHTS >> 8).min() >= 0


def test_a_line_of_one_pixel_shows_at_every_height_and_version_1_drops_most():
    def count_visible(view):
        empty = make_tile_scene(bytes(8)).render(view).astype(int)
        scenes = [
            make_tile_scene(b"\0" * y + b"\xff" + b"\0" * (7 - y), cell=32 * row + 4)
            for row in range(8)
            for y in range(8)
        ]
        return sum((scene.render(view) - empty).max() >= 40 for scene in scenes)

    assert (count_visible(View()), count_visible(BRIGHT)) == (28, 64)


def test_a_tile_shows_on_every_background_of_another_colour():
    def measure_least_contrast(view):
        pairs = [(tile, ground) for tile in range(1, 16) for ground in range(1, tile)]
        return min(np.ptp(make_tile_scene(b"\xff" * 8, *pair).render(view)) for pair in pairs)

    assert measure_least_contrast(View()) == 0
    assert measure_least_contrast(BRIGHT) >= 6


def test_an_rgb_frame_is_cropped_and_averaged():
    scene = make_random_scene(Mode.SCREEN5, 1)
    whole, cropped = scene.render(View("rgb")), FrameFormat(2, crop=(10, 20, 60, 40))
    assert (scene.render(View("rgb", frame_format=cropped)) == whole[20:60, 10:70]).all()
    halved = scene.render(View("rgb", frame_format=replace(cropped, size=(20, 30))))
    assert (halved == (whole[20:60, 10:70].reshape(20, 2, 30, 2, 3).sum(axis=(1, 3)) + 2) // 4).all()
