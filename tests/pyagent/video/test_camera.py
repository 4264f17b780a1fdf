import os
import subprocess
import sys
import zlib
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from pyagent.video.camera import Camera, View
from pyagent.video.grid import FrameFormat
from pyagent.video.observations import create_camera
from pyagent.video.vdp import TMS99X8A, V9938, Display, Mode
from tests.pyagent.video.scenes import MSX2_MODES, Scene, make_random_scene

BRIGHT, PLAIN = View("grayscale"), View("grayscale", bright_sprites=False)
BACKGROUND, RGB = View("background"), View("rgb")
VIEWS = (BRIGHT, PLAIN, BACKGROUND, RGB)
SCREEN5 = bytes.fromhex("06 42 1f 00 00 ef 0f 00 08 80").ljust(28, b"\0")
every_mode = pytest.mark.parametrize("mode", MSX2_MODES, ids=lambda mode: mode.name)


def get_native_luminance(scene):
    """The active display, from the picture that is checked against openMSX."""
    camera = Camera(RGB)
    border = (212 - Display.from_registers(scene.registers).lines) // 2
    return (
        camera.render_native(scene.pack_video(camera))[border : 212 - border] @ np.array([77, 150, 29]) // 256
    )


def list_boxes(length):
    return [slice(*ends) for ends in pairwise(i * length // 84 for i in range(85))]


def downsample(luminance):
    rows = luminance[[int((i + 0.5) * len(luminance) / 84) for i in range(84)]]
    if rows.shape[1] == 512:
        rows = (rows[:, ::2] + rows[:, 1::2] + 1) // 2
    return np.stack([np.floor(rows[:, box].mean(axis=1) + 0.5) for box in list_boxes(256)], axis=1)


def disable_sprites(scene):
    return scene.with_register(8, scene.registers[8] | 0x02)


@every_mode
def test_grey_frames_average_the_middle_line_of_each_row(mode):
    for seed in range(8):
        scene = make_random_scene(mode, seed)
        assert (scene.render(PLAIN) == downsample(get_native_luminance(scene))).all()
        assert (scene.render(BACKGROUND) == downsample(get_native_luminance(disable_sprites(scene)))).all()


@every_mode
def test_bright_frames_are_sprites_over_the_background_at_half_brightness(mode):
    for seed in range(8):
        scene = make_random_scene(mode, seed)
        picture, sprites = scene.render(BRIGHT), scene.render(BRIGHT) >= 160
        assert (picture == scene.render(BACKGROUND) // 2)[~sprites].all()
        differs = get_native_luminance(scene) != get_native_luminance(disable_sprites(scene))
        rows = np.stack([differs[box].any(axis=0) for box in list_boxes(len(differs))])
        rows = rows.reshape(84, 256, -1).any(axis=2)
        assert sprites[np.stack([rows[:, box].any(axis=1) for box in list_boxes(256)], axis=1)].all()


@pytest.mark.parametrize(("colour", "brightness"), [(1, 160), (2, 188), (15, 255)])
def test_a_sprite_of_one_pixel_lights_exactly_its_own_box(colour, brightness):
    palette = bytes(4) + b"\x70\x00" + bytes(24) + b"\x77\x07"  # black, but for red 2 and white 15
    memory = bytearray(0x20000)
    memory[0x7800], memory[0x7400], memory[0x7604] = 0x80, colour, 216
    for x in range(256):
        y = x % 212
        memory[0x7600:0x7602] = (y - 1) % 256, x
        expected = np.zeros((84, 84))
        expected[((y + 1) * 84 - 1) // 212, ((x + 1) * 84 - 1) // 256] = brightness
        assert (Scene(SCREEN5, palette, bytes(memory)).render(BRIGHT) == expected).all()


@pytest.mark.parametrize("mode", [Mode.TEXT80, Mode.SCREEN6, Mode.SCREEN7])
def test_rgb_halves_wide_modes_by_averaging(mode):
    scene, camera = make_random_scene(mode, 1), Camera(RGB)
    native = camera.render_native(scene.pack_video(camera)).astype(int)
    assert (scene.render(RGB) == (native[:, ::2] + native[:, 1::2]) // 2).all()


@pytest.mark.parametrize(("version", "checksum"), [(1, 2155117788), (2, 3960512303)])
def test_the_observation_changes_only_with_its_version(version, checksum):
    memory = bytes(i * i // 7 + i // 128 & 255 for i in range(0x20000))
    picture = Scene(SCREEN5, memory[100:132], memory).render(View(frame_format=FrameFormat(version)))
    assert zlib.crc32(picture.tobytes()) == checksum


def test_screen5_reads_84_lines_and_the_sprite_tables():
    lines = Camera(BACKGROUND).ranges(SCREEN5)
    assert [length for _, length in lines] == [128] * 84
    assert Camera(BRIGHT).ranges(SCREEN5) == [*lines, (0x7400, 640), (0x7800, 2048)]
    assert Camera(RGB).ranges(SCREEN5)[0] == (0, 212 * 128)


def test_a_blank_screen_and_an_undefined_mode_show_the_backdrop_and_read_nothing():
    scene = make_random_scene(Mode.SCREEN5, 0).with_register(7, 15)
    scene = replace(scene, palette=bytes(30) + b"\x77\x07")
    for register1 in (0x00, 0x50):
        assert Camera(RGB).ranges(scene.with_register(1, register1).registers) == []
        assert (scene.with_register(1, register1).render(RGB) == 255).all()


def test_yjk_is_shown_as_screen8():
    scene = make_random_scene(Mode.SCREEN8, 0)
    assert (scene.with_register(25, 0x08).render(RGB) == scene.render(RGB)).all()


@every_mode
def test_ranges_depend_only_on_the_registers_that_the_plugin_watches(mode):
    scene = other = make_random_scene(mode, 0)
    for register in (7, *range(14, 23), 24, 26, 27):
        other = other.with_register(register, scene.registers[register] ^ 0xFF)
    for view in VIEWS:
        assert Camera(view).ranges(other.registers) == Camera(view).ranges(scene.registers)


@pytest.mark.parametrize("view", VIEWS)
def test_a_frame_does_not_depend_on_those_before_it(view):
    camera, out = Camera(view), np.empty(view.shape, dtype=np.uint8)
    scenes = [make_random_scene(mode, seed) for seed in range(3) for mode in MSX2_MODES]
    for scene in scenes + scenes[::-1]:
        camera.picture(memoryview(bytearray(scene.pack_video(camera))), out)
        assert (out == scene.render(view)).all()


def test_frames_stay_right_when_layouts_are_evicted():
    camera, out = Camera(BACKGROUND), np.empty((84, 84), dtype=np.uint8)
    scene = make_random_scene(Mode.SCREEN5, 0)
    for i in range(700):
        camera.ranges(scene.with_register(23, i % 256).with_register(3, i // 256).registers)
    assert len(camera._layouts) < 700
    camera.picture(scene.pack_video(camera), out)
    assert (out == scene.render(BACKGROUND)).all()


@pytest.mark.parametrize("mode", [Mode.TEXT40, Mode.TEXT80, Mode.SCREEN3, Mode.SCREEN1])
def test_release_22_ignores_the_tp_bit_in_text_and_multicolour_modes(mode):
    scene = disable_sprites(make_random_scene(mode, 0)).with_register(7, 0x05)
    opaque = scene.with_register(8, scene.registers[8] | 0x20)
    assert (opaque.render(RGB) != scene.render(RGB)).any()
    frame = replace(opaque, chip=replace(V9938, openmsx_release=22)).render(RGB)
    assert (frame == (opaque if mode is Mode.SCREEN1 else scene).render(RGB)).all()


@pytest.mark.parametrize("vdp", ["TMS9918A", "T6950PAL", "V9938"])
def test_every_view_follows_the_chip_and_only_rgb_follows_the_release(vdp):
    game = SimpleNamespace(sprites="bright")
    emulator = SimpleNamespace(game=game, vdp=vdp, vram_bytes=0x4000, version="openMSX 22.0")
    assert create_camera(emulator, "grayscale").chip == replace(TMS99X8A, name=vdp)
    assert create_camera(emulator, "rgb").chip == replace(TMS99X8A, name=vdp, openmsx_release=22)


def test_kernels_load_when_no_cache_directory_is_writable():
    variables = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator", "XDG_CACHE_HOME": os.devnull}
    code = "import pyagent.video.camera, pyagent.video.rooms"
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, check=True)


def draw_arbitrary_registers():
    rng = np.random.default_rng(0)
    for i in range(1500):
        msx1 = i % 5 == 0
        registers = bytearray(rng.bytes(28))
        registers[1] = registers[1] & (0xFF if i % 3 == 0 else 0xE7) | 0x40
        memory = rng.bytes(0x4000 if msx1 else 0x20000) if i % 7 else b"\xff" * 0x20000
        scene = Scene(bytes(registers), rng.bytes(32), memory, TMS99X8A if msx1 else V9938)
        view = VIEWS[i % 4]
        if i % 64 >= 60:
            x, y = rng.integers(200, size=2).tolist()
            view = replace(
                view, frame_format=FrameFormat(2, crop=(x, y, 256 - x, 212 - y) if i % 3 else None)
            )
        ranges = Camera(view, msx1).ranges(scene.registers)
        assert all(at + length <= (0x4000 if msx1 else 0x20000) for at, length in ranges)
        scene.render(view)


def test_no_register_values_reach_outside_an_array(tmp_path):
    code = "from tests.pyagent.video.test_camera import draw_arbitrary_registers as draw; draw()"
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    subprocess.run([sys.executable, "-c", code], env=checked, cwd=Path(__file__).parents[3], check=True)


def test_video_of_the_wrong_length_is_rejected():
    camera, out = Camera(BRIGHT), np.empty((84, 84), dtype=np.uint8)
    video = make_random_scene(Mode.SCREEN5, 0).pack_video(camera)
    for wrong in (b"", video[:40], video[:-1], video + b"\0"):
        with pytest.raises(ValueError, match=f"bytes of video.* got {len(wrong)}"):
            camera.picture(wrong, out)
    with pytest.raises(ValueError, match="28 VDP registers"):
        camera.ranges(video[:8])


@pytest.mark.parametrize("out", [np.empty((80, 84), np.uint8), np.empty((84, 84), np.float32)])
def test_an_array_of_the_wrong_shape_or_type_is_rejected(out):
    with pytest.raises(ValueError, match="uint8 frame of shape"):
        Camera(BRIGHT).picture(bytes(60), out)


def test_an_unknown_kind_of_view_is_rejected():
    with pytest.raises(ValueError, match="'ram'"):
        View("ram")
