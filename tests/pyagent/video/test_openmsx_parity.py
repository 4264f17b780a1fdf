"""The decoder and the capture, compared with openMSX's own renderer."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pyagent.emulator.client import Emulator, Setup
from pyagent.video.camera import Camera, View
from pyagent.video.capture import from_screenshot
from pyagent.video.vdp import Chip, Display, Mode
from tests.pyagent.video.renderer import run_openmsx, start_x_server, take_screenshots
from tests.pyagent.video.scenes import MSX1_MODES, MSX2_MODES, make_random_scene

SEEDS = 16
CASES = [("C-BIOS_MSX2_JP", mode) for mode in MSX2_MODES] + [("C-BIOS_MSX1_JP", mode) for mode in MSX1_MODES]


@pytest.fixture(scope="module")
def display():
    with start_x_server() as name:
        yield name


@pytest.fixture(scope="module")
def release():
    with Emulator.launch(Setup()) as emulator:
        return int(re.search(r"\d+", emulator.version)[0])


def count_mismatches(scene, png, release, any_palette=False):
    """With `any_palette`, each decoded colour only has to map to one colour of the screenshot."""
    camera = Camera(View("rgb"), chip=replace(scene.chip, openmsx_release=release))
    ours = camera.render_native(scene.pack_video(camera))
    theirs = np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))[28:452:2, 64:576]
    if any_palette:
        pairs = np.unique((ours @ [1, 1 << 8, 1 << 16]) << 24 | theirs[:, ::2] @ [1, 1 << 8, 1 << 16])
        return len(pairs) - len(np.unique(pairs >> 24))
    return np.count_nonzero((ours.repeat(512 // ours.shape[1], axis=1) != theirs).any(axis=2))


@pytest.mark.parametrize(("machine", "mode"), CASES, ids=lambda value: getattr(value, "name", value))
def test_every_pixel_is_what_openmsx_draws(machine, mode, display, release, tmp_path):
    scenes = [make_random_scene(mode, seed, "MSX1" in machine) for seed in range(SEEDS)]
    scenes.append(scenes[0].with_register(1, scenes[0].registers[1] & ~0x40))  # blanked
    shots = take_screenshots(scenes, machine, tmp_path, display)
    mismatches = [
        count_mismatches(scene, shot[640], release) for scene, shot in zip(scenes, shots, strict=True)
    ]
    assert mismatches == [0] * len(scenes)


@pytest.fixture(scope="module")
def machine_xml(tmp_path_factory, display):
    directory = tmp_path_factory.mktemp("machine")
    script = (
        "file copy $::env(OPENMSX_SYSTEM_DATA)/machines/C-BIOS_MSX1_JP.xml $::directory\nafter time 0 exit"
    )
    run_openmsx(script, "C-BIOS_MSX1_JP", directory, {"SDL_VIDEODRIVER": "x11", "DISPLAY": display})
    return Path(directory, "C-BIOS_MSX1_JP.xml").read_text()


@pytest.mark.parametrize("name", ["TMS9118", "T6950NTSC", "T7937ANTSC", "YM2220NTSC", "V9938"])
def test_each_chip_with_16_kb_addresses_its_tables_as_in_openmsx(
    name, machine_xml, display, release, tmp_path
):
    path = tmp_path / "home" / "share" / "machines" / "custom.xml"
    path.parent.mkdir(parents=True)
    path.write_text(re.sub(r"<version>TMS\w+<", f"<version>{name}<", machine_xml))
    chip = Chip(name, 0x4000)
    modes = [Mode.SCREEN2] * 8 if chip.msx1 else [Mode.SCREEN2, Mode.SCREEN4, Mode.TEXT80, Mode.SCREEN5] * 2
    scenes = [replace(make_random_scene(mode, seed, msx1=True), chip=chip) for seed, mode in enumerate(modes)]
    shots = take_screenshots(scenes, "custom", tmp_path, display)
    for scene, shot in zip(scenes, shots, strict=True):
        assert count_mismatches(scene, shot[640], release, any_palette=chip.msx1) == 0


def test_a_screenshot_of_either_size_gives_the_decoders_frame(display, tmp_path):
    scenes = [make_random_scene(mode, 1) for mode in MSX2_MODES]
    shots = take_screenshots(scenes, "C-BIOS_MSX2", tmp_path, display, small=True)
    for scene, shot in zip(scenes, shots, strict=True):
        # Halving a 512-pixel line rounds at a different point.
        rounding = 2 if Display.from_registers(scene.registers).width == 512 else 0
        for view in (View("rgb"), View("grayscale", bright_sprites=False)):
            for png in shot.values():
                out = np.empty(view.shape, dtype=np.uint8)
                from_screenshot(png, scene.registers, view, out)
                assert np.abs(out.astype(int) - scene.render(view)).max() <= rounding


STEP_THROUGH_BACKDROPS = r"""
proc step {n} {
    screenshot -raw $::directory/$n.png
    debug write {VDP regs} 7 $n
    # Fall behind real time, as when the agent is slow.
    set until [expr {[openmsx_info realtime] + 0.002}]
    while {[openmsx_info realtime] < $until} {}
    if {$n == 15} exit else {after_frames 1 8 [list step [incr n]]}
}
after time 0.5 {
    freeze_processor
    debug write {VDP regs} 1 0x80
    after_frames 1 8 {step 0}
}
"""


def test_stepping_captures_the_frame_just_finished(display, release, tmp_path):
    # The SDL renderer, which needs no X server, is absent from release 20 on.
    environment = (
        {"SDL_VIDEODRIVER": "dummy"} if release < 20 else {"SDL_VIDEODRIVER": "x11", "DISPLAY": display}
    )
    run_openmsx(STEP_THROUGH_BACKDROPS, "C-BIOS_MSX1_JP", tmp_path, environment)
    blanked = make_random_scene(Mode.SCREEN1, 0, msx1=True).with_register(1, 0x80)
    out = np.empty(View("rgb").shape, dtype=np.uint8)
    for backdrop in range(15):
        from_screenshot((tmp_path / f"{backdrop + 1}.png").read_bytes(), blanked.registers, View("rgb"), out)
        assert (out == blanked.with_register(7, backdrop).render(View("rgb"))).all()
