"""Keep's traps, met by playing the real cartridge."""

import pytest

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import NO_KEYS, TERMINATED, pack_input
from tests.openmsx_plugin.scripted_ram import EpisodeLog


@pytest.fixture(scope="module")
def emulator():
    with Emulator.launch(Setup()) as emulator:
        emulator.configure(stuck_steps=0)
        yield emulator


def play(emulator, moves, skip=4, phase=0):
    """`moves` are actions, each with a number of frames."""
    keys = {action.name: bytes.fromhex(action.keys) for action in emulator.game.actions}
    inputs = pack_input(NO_KEYS, 4 + phase, 0)
    inputs += b"".join(pack_input(keys[name], skip, 0) * (frames // skip) for name, frames in moves)
    return EpisodeLog(emulator, [emulator.reset(0, wait=False), emulator.step(inputs)])


@pytest.mark.parametrize(("skip", "phase"), [(1, 0), (4, 0), (4, 1), (4, 2), (4, 3)])
def test_the_walk_into_stage_1_shows_no_false_room_position_or_life(emulator, skip, phase):
    episode = play(emulator, [("RIGHT", 1240)], skip, phase)
    assert episode.get_rooms() == {(0, 0), (0, 1), (0, 2), (1, 0)}
    assert episode.get_max_displacement() <= 16
    assert set(episode["lives"]) == {2}
    assert len(episode.get_reward_frames("stage")) == 1
    assert (
        not episode.get_reward_frames("door")
        and not episode.get_reward_frames("death")
        and not episode.get_reward_frames("boss_damage")
    )


def test_three_deaths_are_counted_once_each_and_end_the_game(emulator):
    episode = play(emulator, [("RIGHT", 1240), *[("RIGHT", 500), ("LEFT", 400)] * 40])
    assert (episode.status, episode.reason) == (TERMINATED, "game_over")
    assert len(episode.get_reward_frames("death")) == 3
    assert [lives for _, lives in episode.get_changes("lives")] == [1, 0]


def test_whipping_candles_that_come_back_earns_less_than_walking_on(emulator):
    whips = [("ATTACK", 8), ("NOOP", 16)]
    lap = [("RIGHT", 8), *whips] * 20 + [("LEFT", 8), *whips] * 20
    exploit = play(emulator, [("RIGHT", 160), *lap * 4])
    assert len(exploit.get_changes("score")) > len(exploit.get_reward_frames("pickup")) > 0
    assert exploit.total < play(emulator, [("RIGHT", 1240)]).total / 2
