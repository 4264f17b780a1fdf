"""Start scripts and events, on Catch."""

from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import INPUT, NO_KEYS, pack_input
from pyagent.envs.single import MsxEnv
from pyagent.errors import PluginError
from tests.openmsx_plugin.scripted_ram import EpisodeLog

ROOT = Path(__file__).parents[2]
CATCH_ROM = ROOT / "cartridge" / "catch" / "catch.rom"
CATCH = (ROOT / "examples" / "catch.tcl").read_text()
SPACE, LEFT = (bytes(8) + bytes((mask, 0, 0)) for mask in (0x01, 0x10))


@pytest.fixture
def make_setup(tmp_path):
    def make_setup(text, rom=CATCH_ROM):
        (tmp_path / "game.tcl").write_text(text)
        return Setup(rom=rom, game=str(tmp_path / "game.tcl"))

    return make_setup


def expand_frames(inputs):
    return [bytes(keys) for keys, frames, _ in np.frombuffer(inputs, INPUT) for _ in range(frames)]


def test_a_start_script_runs_its_commands_in_order(make_setup):
    text = """variable basket 0xD004; variable fruit_y 0xD006
        start {state == 1} -confirm 10 -script {
            # The boot; then the title.
            wait 300
            tap SPACE ;# starts the game
            wait until {fruit_y == 60}
            hold LEFT 10; tap LEFT until {basket < 60}
        }"""
    with Emulator.launch(make_setup(CATCH + text)) as emulator:
        frames = expand_frames(emulator.start())
        values = emulator.codec.decode_record(emulator.reset(0, wait=False)).values
        emulator.power_on()
        replay = emulator.step(b"".join(pack_input(keys, 1, 0) for keys in frames))
        fruit_heights = EpisodeLog(emulator, [replay])["fruit_y"]
    assert frames[:324] == [NO_KEYS] * 300 + [SPACE] * 8 + [NO_KEYS] * 16
    # The basket starts at 128, and moves 3 pixels a frame.
    assert (values["basket"], frames.count(SPACE)) == (59, 8)
    runs = [(keys, len(list(run))) for keys, run in groupby(frames[frames.index(LEFT) :])]
    assert runs[:2] == [(LEFT, 10 + 8), (NO_KEYS, 16)]
    # The last tap's release, then the confirmation and the 2 frames that every start adds.
    assert runs[3:] == [(NO_KEYS, 8 + 10 + 2)]
    assert fruit_heights[frames.index(LEFT) - 1] == 60


def test_each_seed_has_its_own_start_and_evaluation_shares_none_with_training(make_setup):
    setup = make_setup(CATCH + "start {state == 1} -script {wait 260; wait 0 9; tap SPACE; wait 0 4}")
    with Emulator.launch(setup) as emulator:
        minimum = len(expand_frames(emulator.start()))
        emulator.configure(random_start=True, start_wait=0)

        def get_start(seed):
            emulator.reset(seed)
            return emulator.get_status()

        training, evaluation = ([get_start(first + seed) for seed in range(8)] for first in (0, 2**63))
        assert get_start(3) == training[3]
        emulator.start(3)
        assert emulator.get_status() == training[3]
    for parity, starts in enumerate((training, evaluation)):
        added_frames = {start.frames - minimum for start in starts}
        assert len(added_frames) > 2 and added_frames <= set(range(parity, 14, 2))


def test_the_envs_seed_chooses_the_start_unless_random_start_is_off(make_setup):
    setup = make_setup(
        CATCH + "variable fruit_x 0xD005; start {state == 1} -tap SPACE -script {wait 260 360}"
    )
    for random_start in (True, False):
        with MsxEnv(**vars(setup), obs_type="none", noop_max=0, random_start=random_start) as env:
            first_fruits = {env.reset(seed=seed)[1]["fruit_x"] for seed in range(5)}
        assert (len(first_fruits) > 1) == random_start


def test_a_script_that_times_out_names_its_condition(make_setup):
    setup = make_setup(CATCH + "start {state == 1} -script {wait 3600; wait 3590; wait until {lives == 9}}")
    with Emulator.launch(setup) as emulator, pytest.raises(PluginError, match=r"\{lives == 9\} never held"):
        emulator.start()


def test_events_are_counted_between_reads_of_ram_and_after_a_restore(make_setup, tmp_path):
    rom = tmp_path / "brief.rom"
    rom.write_bytes(
        bytes.fromhex(
            "4142 1040 000000000000000000000000"  # header: start at 4010
            "fb 76 3e07 3200c0 3200c0"  # wait for a frame; write 7 twice
            "3a1d40"  # read the byte at 401D as data
            "af 3200c0 18ed"  # 401D: write 0; repeat
        ).ljust(0x4000, b"\xff")
    )
    text = """format 1; variable state 0xC000
        event seven write 0xC000 {value == 7}; event any write 0xC000; event cleared execute 0x401D
        start {seven}; action NOOP {}; reward seven 0.5"""
    with Emulator.launch(make_setup(text, rom)) as emulator:
        emulator.start()
        for _ in range(2):
            emulator.reset(0, wait=False)
            episode = EpisodeLog(emulator, [emulator.step(pack_input(NO_KEYS, 4, 0) * 3)])
            counts = [episode[name].tolist() for name in ("state", "seven", "any", "cleared")]
            assert counts == [[0] * 3, [8] * 3, [12] * 3, [4] * 3]
            assert episode.rewards["seven"].tolist() == [4] * 3
