"""Cartridges with no game file."""

from collections import Counter
from itertools import groupby

import pytest

import openmsx_plugin
from tests.pyagent.envs.trajectories import LEFT, RIGHT, run_actions

CATCH = openmsx_plugin.TCL_DIRECTORY.parents[1] / "cartridge" / "catch" / "catch.rom"


def read_ram(observation, address):
    return int(observation[-1, address - 0xC000])


def build_noisy_cartridge(mask):
    """Ten seconds of noise from the R register, then a game that shows these bits of the cursor keys' row."""
    return bytes.fromhex(
        "4142 1040 000000000000000000000000"  # header: start at 4010
        "af 3200c0 115802"  # playing = 0; de = 600 frames
        "fb 76 3e08 cd4101 47 10fe"  # wait for a frame; delay by the key row's value
        "ed5f 210018 cd4d00 1b 7a b3 20e9"  # show R; repeat while de lasts
        "3e01 3200c0"  # playing = 1
        f"fb 76 3e08 cd4101 e6{mask:02x} 210118 cd4d00 18ef"  # show the keys, forever
    ).ljust(0x4000, b"\xff")


@pytest.mark.parametrize("machine", ["C-BIOS_MSX2_JP", "C-BIOS_MSX2"])
def test_keep_starts_in_a_real_game_and_not_in_its_demo(make_env, machine):
    ram, _ = make_env("Generic", game="generic", machine=machine, obs_type="ram").reset(seed=0)
    assert (
        read_ram(ram, 0xD200),
        read_ram(ram, 0xD203) & 8,
        read_ram(ram, 0xD218),
        read_ram(ram, 0xD215),
    ) == (5, 8, 0, 32)


@pytest.mark.parametrize("machine", ["C-BIOS_MSX2_JP", "C-BIOS_MSX1"])
def test_catch_starts_in_play_with_all_its_lives(make_env, machine):
    ram, _ = make_env("Generic", rom=CATCH, machine=machine, obs_type="ram", noop_max=0).reset(seed=0)
    assert (read_ram(ram, 0xD000), read_ram(ram, 0xD001)) == (1, 3)


@pytest.mark.parametrize("mask", [0x90, 0x60], ids=["left and right", "only up and down"])
def test_random_numbers_that_depend_on_the_keys_are_not_detected_as_play(make_env, tmp_path, mask):
    rom = tmp_path / "noisy.rom"
    rom.write_bytes(build_noisy_cartridge(mask))
    env = make_env("Generic", rom=rom, obs_type="ram")
    assert read_ram(env.reset(seed=0)[0], 0xC000) == 1
    assert env.unwrapped.emulator.get_status().frames < 1200


def test_detected_rooms_match_keeps_rooms_and_are_the_only_reward(make_env):
    frame_env, ram_env = make_env(game="generic"), make_env(game="generic", obs_type="ram", frame_stack=1)
    frame_env.reset(seed=0), ram_env.reset(seed=0)
    pairs = Counter()
    total_reward = 0
    for action in [RIGHT] * 140 + [LEFT] * 120 + [RIGHT] * 440:
        _, reward, *_, info = frame_env.step(action)
        ram, *_, same_info = ram_env.step(action)
        assert info == same_info
        total_reward += reward
        if read_ram(ram, 0xD200) == 5:
            pairs[read_ram(ram, 0xD218), read_ram(ram, 0xD219), info["room"]] += 1
    # A room is recognised a few steps late.
    stable_pairs = [pair for pair, steps in pairs.items() if steps > 16]
    true_rooms = {pair[:2] for pair in pairs}
    assert len(stable_pairs) == len({room for *_, room in stable_pairs}) == len(true_rooms) >= 5
    assert total_reward + 1 == info["rooms"] == len(true_rooms)


def test_recognised_rooms_are_part_of_a_state(make_env):
    env = make_env(game="generic")
    env.reset(seed=0)
    run_actions(env, [RIGHT] * 80)
    state = env.unwrapped.clone_state()
    actions = [LEFT] * 50 + [RIGHT] * 130
    expected = run_actions(env, actions)
    assert [room for room, _ in groupby(info["room"] for *_, info in expected[0])] == [1, 0, 1, 2]
    env.reset(seed=1)
    env.unwrapped.restore_state(state)
    assert run_actions(env, actions) == expected


def test_a_step_in_a_known_room_is_one_request(make_env, monkeypatch):
    env = make_env(game="generic")
    env.reset(seed=0)
    run_actions(env, [RIGHT] * 10)
    connection, verbs = env.unwrapped.emulator.connection, []
    send = connection.send
    monkeypatch.setattr(connection, "send", lambda verb, payload: (verbs.append(verb), send(verb, payload)))
    for _ in range(10):
        env.step(RIGHT)
    assert verbs == [b"step"] * 10


def test_the_default_observation_is_version_2(make_env):
    default, first, second = (
        make_env("Generic", game="generic", observation_version=version).reset(seed=0)[0]
        for version in (None, 1, 2)
    )
    assert (default == second).all() and (default != first).any()
