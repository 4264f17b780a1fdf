"""Split screens, on a cartridge whose line interrupt changes the page and the backdrop."""

import numpy as np
import pytest

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.envs.config import EnvConfig
from pyagent.envs.core import EnvCore
from pyagent.video import direct
from tests.pyagent.envs.trajectories import read_machine_xml

SPLIT_LINE = 100
STEP = pack_input(NO_KEYS, 2, 0)
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)


def assemble_output(port, *values):
    return b"".join(bytes((0x3E, value, 0xD3, port)) for value in values)  # ld a,value; out (port),a


def assemble_register_writes(values):
    return b"".join(assemble_output(0x99, value, 0x80 | number) for number, value in values.items())


def assemble_wait(status_register, mask):
    """Poll a status register, which also clears its interrupt: in a,(99h); and mask; jr z,-6."""
    return assemble_register_writes({15: status_register}) + bytes((0xDB, 0x99, 0xE6, mask, 0x28, 0xFA))


def assemble_fill(page, byte):
    """Fill a page of SCREEN 5: ld bc,8000h; then ld a,byte; out (98h),a; dec bc; ld a,b; or c; jr nz,-9."""
    set_address = assemble_register_writes({14: 2 * page}) + assemble_output(0x99, 0, 0x40)
    return set_address + bytes((0x01, 0x00, 0x80, 0x3E, byte, 0xD3, 0x98, 0x0B, 0x78, 0xB1, 0x20, 0xF7))


def build_rom():
    """Page 0 is red. Below the split, page 1 shows columns of green and of the backdrop, which turns blue."""
    setup = b"AB\x10\x40" + bytes(12) + b"\xf3"  # di
    setup += assemble_register_writes({0: 0x16, 1: 0x60, 8: 0x0A, 9: 0x80, 16: 1, 19: SPLIT_LINE, 23: 0})
    setup += assemble_output(0x9A, 0x70, 0, 0, 7, 0x07, 0) + assemble_fill(0, 0x11) + assemble_fill(1, 0x20)
    loop = assemble_wait(1, 0x01) + assemble_register_writes({2: 0x3F, 7: 3})
    loop += assemble_wait(0, 0x80) + assemble_register_writes({2: 0x1F, 7: 1})
    return (setup + loop + b"\xc3" + (0x4000 + len(setup)).to_bytes(2, "little")).ljust(0x4000, b"\0")


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    (rom := tmp_path_factory.mktemp("splits") / "split.rom").write_bytes(build_rom())
    with Emulator.launch(Setup(rom=rom, machine="C-BIOS_MSX2_JP")) as emulator:
        emulator.step(pack_input(NO_KEYS, 250, 0) * 2)
        yield emulator


@pytest.mark.parametrize("is_direct", [True, False], ids=["direct", "debugger"])
def test_the_rows_below_a_line_interrupt_have_its_settings_also_after_a_restore(
    emulator, monkeypatch, is_direct
):
    if not is_direct:
        monkeypatch.setattr(direct, "is_supported", lambda _: False)
    expected = np.full((212, 256, 3), RED, np.uint8)
    expected[SPLIT_LINE + 2 :] = np.tile([GREEN, BLUE], (128, 1))
    rows = np.arange(212) != SPLIT_LINE + 1  # openMSX's renderer shows the change in the middle of this line
    env_core = EnvCore(emulator, EnvConfig(obs_type="rgb", render_mode="rgb_array"))
    for _ in range(2):
        env_core.run_step(STEP)
        assert (env_core.observation[-1] == expected)[rows].all()
        assert (env_core.observation[-1] == env_core.render()).all()
        emulator.restore(emulator.clone())


@pytest.mark.parametrize(("version", "expected_rows"), [(1, [[]]), (2, [[40], [41]])])
def test_a_grey_frame_of_version_2_changes_at_the_split(emulator, version, expected_rows):
    env_core = EnvCore(emulator, EnvConfig(observation_version=version))
    env_core.run_step(STEP)
    assert (np.flatnonzero(np.diff(env_core.observation[-1, :, 0])) + 1).tolist() in expected_rows


def test_recording_splits_does_not_change_the_machine(emulator):
    def run_steps(splits):
        emulator.configure(splits=splits)
        emulator.restore(state)
        emulator.step(STEP * 5)
        return len(emulator.read_splits()), read_machine_xml(emulator)

    state = emulator.clone()
    (size_without, expected), (size_with, actual) = run_steps(False), run_steps(True)
    assert (size_without, size_with, actual) == (0, 2 * 62, expected)
