"""The fast path that reads VRAM from the emulator's memory, compared with `debug read_block`."""

import shlex
import struct
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from pyagent.emulator import memory
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.process import find_openmsx
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.envs.config import EnvConfig
from pyagent.envs.core import EnvCore
from pyagent.errors import PluginError
from pyagent.video import direct
from pyagent.video.grid import FrameFormat
from pyagent.video.observations import VideoObservationBuilder
from pyagent.video.vdp import Mode
from tests.pyagent.envs.trajectories import read_machine_xml, sample_actions
from tests.pyagent.video.scenes import MSX1_MODES, MSX2_MODES, make_random_scene

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fast path needs process_vm_readv")

LMMV, LMMM, LMCM, HMMM = 0x80, 0x90, 0xA0, 0xD0
# A cartridge that disables interrupts and loops, so that only the test changes the VDP.
IDLE_ROM = (b"AB\x10\x40" + bytes(12) + b"\xf3\x18\xfe").ljust(0x4000, b"\0")
# At the end of a step, this evaluates and deletes the file at `path`.
HOOK_SCRIPT = """
proc run_hook {args} {
    if {![file exists {%(path)s}]} return
    source {%(path)s}
    file delete {%(path)s}
}
trace add execution ::rl::video::touch_vram enter run_hook
"""


@pytest.fixture(scope="module")
def emulator():
    with Emulator.launch(Setup()) as emulator:
        emulator.start()
        yield emulator


def write_wrapper(directory, command_format):
    path = directory / "openmsx"
    path.write_text(f"#!/bin/sh\n{command_format.format(shlex.quote(find_openmsx()))}\n")
    path.chmod(0o755)
    return path


def check_frame(env_core, response, kind="grayscale", version=1):
    """Compare the latest frame with one from `debug read_block`. Return whether the fast path was used."""
    expected = VideoObservationBuilder(env_core.emulator, kind, FrameFormat(version)).capture_frame()
    assert (env_core.observation[-1] == expected).all()
    return len(response.observed) == direct.OBSERVATION_BYTES


def run_episodes(emulator, episode_count=2):
    """Check every frame of some short episodes, and return whether each came from the fast path."""
    env_core, used_fast_path = EnvCore(emulator, EnvConfig()), []
    for seed in range(episode_count):
        env_core.send_reset(seed)
        used_fast_path.append(check_frame(env_core, env_core.receive()))
        for action in sample_actions(3, seed):
            used_fast_path.append(check_frame(env_core, env_core.run_step(env_core.inputs[action])))
    return used_fast_path


@contextmanager
def launch_idle_machine(machine, directory):
    """Yield an emulator, and a function that schedules (debuggable, address, bytes) writes after a step."""
    script, hook, rom = directory / "script.tcl", directory / "hook.tcl", directory / "idle.rom"
    script.write_text(HOOK_SCRIPT % {"path": hook})
    rom.write_bytes(IDLE_ROM)

    def schedule_writes(*writes):
        line = "debug write_block {%s} %d [binary decode hex %s]\n"
        hook.write_text("".join(line % (name, address, data.hex()) for name, address, data in writes))

    wrapper = write_wrapper(directory, f'exec {{}} "$@" -script {shlex.quote(str(script))}')
    with Emulator.launch(Setup(rom=rom, machine=machine, openmsx=wrapper)) as emulator:
        emulator.step(pack_input(NO_KEYS, 250, 0) * 2)
        yield emulator, schedule_writes


def list_scene_writes(scene):
    registers = scene.registers[:8] if scene.chip.msx1 else scene.registers
    return ("VDP regs", 0, registers), ("VDP palette", 0, scene.palette), ("physical VRAM", 0, scene.memory)


@pytest.mark.parametrize("machine", ["C-BIOS_MSX1_JP", "C-BIOS_MSX2_JP"])
def test_every_pixel_of_every_mode_is_the_same_on_both_paths(machine, tmp_path):
    msx1 = "MSX1" in machine
    scenes = [
        make_random_scene(mode, seed, msx1)
        for mode in (MSX1_MODES if msx1 else MSX2_MODES)
        for seed in (1, 2)
    ]
    if not msx1:  # with the VR bit clear, the odd plane is a mirror
        scenes.append(scenes[-1].with_register(8, 0))
    with launch_idle_machine(machine, tmp_path) as (emulator, schedule_writes):
        for kind, version in (("grayscale", 1), ("grayscale", 2), ("rgb", 1)):
            env_core, frames = EnvCore(emulator, EnvConfig(obs_type=kind, observation_version=version)), set()
            for scene in scenes:
                schedule_writes(*list_scene_writes(scene))
                assert check_frame(env_core, env_core.run_step(env_core.inputs[0]), kind, version)
                frames.add(env_core.observation[-1].tobytes())
            assert len(frames) == len(scenes)


def test_vram_is_found_again_after_every_kind_of_machine_switch(emulator):
    assert all(run_episodes(emulator, 10))
    env_core = EnvCore(emulator, EnvConfig())
    state = env_core.clone()
    for switch_machine in (lambda: emulator.restore(state.machine), emulator.power_on, emulator.start):
        switch_machine()
        for _ in range(2):
            assert check_frame(env_core, env_core.run_step(pack_input(env_core.inputs[1][:11], 20)))


def test_during_a_vdp_command_a_tag_leaves_the_same_machine_as_a_read(tmp_path):
    def run_frames(state, access_vram):
        emulator.restore(state)
        for _ in range(2):
            emulator.step(pack_input(NO_KEYS, 1, 0))
            access_vram()
        return read_machine_xml(emulator)

    # The sprite tables are at address 0, so that the tag also notifies the sprite checker.
    scene = make_random_scene(Mode.SCREEN5, 1).with_register(8, 0x08).with_register(6, 0)
    with launch_idle_machine("C-BIOS_MSX2_JP", tmp_path) as (emulator, schedule_writes):
        schedule_writes(*list_scene_writes(scene))
        emulator.step(pack_input(NO_KEYS, 1, 0))
        for command in (LMMV, LMMM, LMCM, HMMM):
            # Source and destination, width and height, colour, direction and command, in registers 32 to 46.
            arguments = struct.pack("<6H3B", 0, 512, 0, 0, 256, 512, 5, 0, command)
            schedule_writes(("VDP regs", 32, arguments))
            emulator.step(pack_input(NO_KEYS, 1, 0))
            state = emulator.clone()
            expected = run_frames(state, lambda: emulator.read_video([(0, 8)]))
            assert b"<CMD>%d</CMD>" % command in expected
            assert run_frames(state, lambda: emulator.tag_vram(b"8 bytes!")) == expected
        with pytest.raises(PluginError, match="expected a tag of 8 bytes"):
            emulator.tag_vram(b"short")


def deny_access(monkeypatch):
    monkeypatch.setattr(memory, "_process_vm_readv", lambda *_: -1)


def find_no_address(monkeypatch):
    monkeypatch.setattr(memory, "find_word", lambda *_: None)


def find_a_wrong_address(monkeypatch):
    find_word = memory.find_word
    monkeypatch.setattr(memory, "find_word", lambda *arguments: find_word(*arguments) - 8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("inject_fault", [deny_access, find_no_address, find_a_wrong_address])
def test_a_failure_falls_back_silently_with_the_same_frames(emulator, monkeypatch, capfd, inject_fault):
    inject_fault(monkeypatch)
    assert not any(run_episodes(emulator)[1:])
    assert capfd.readouterr() == ("", "")


def test_losing_access_in_an_episode_falls_back(emulator, monkeypatch):
    env_core = EnvCore(emulator, EnvConfig())
    env_core.send_reset(0)
    env_core.receive()
    deny_access(monkeypatch)
    assert [check_frame(env_core, env_core.run_step(env_core.inputs[1])) for _ in range(2)] == [True, False]


def test_behind_a_wrapper_no_memory_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_process_vm_readv", lambda *_: pytest.fail("memory was read"))
    with Emulator.launch(Setup(openmsx=write_wrapper(tmp_path, '{} "$@"\nexit'))) as emulator:
        assert not any(run_episodes(emulator)[1:])


@pytest.mark.parametrize(
    ("version", "process", "expected"),
    [
        ("openMSX 18.0", object(), True),
        ("openMSX 21.0-52-g1a2b3c4", object(), True),
        ("openMSX 22.0", object(), True),
        ("openMSX 22.0-1-g1a2b3c4", object(), False),
        ("openMSX 23.0", object(), False),
        ("openMSX 18.0", None, False),
    ],
)
def test_it_is_tried_only_on_a_child_process_whose_timing_a_tag_cannot_change(version, process, expected):
    assert direct.is_supported(SimpleNamespace(version=version, process=process)) is expected


def test_a_read_that_does_not_fit_its_destination_is_refused(emulator):
    with pytest.raises(ValueError, match="at least 9 bytes"):
        memory.MemoryRead(emulator.process.pid, [(0, 9)], np.empty(8, np.uint8))
