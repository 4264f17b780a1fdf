"""traces/ holds the real game's RAM: a frame number, then a column for each address, whenever one changed."""

import csv
import gzip
from functools import cache
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import pyagent  # noqa: F401
from pyagent.emulator.protocol import NO_KEYS, RUNNING, TERMINATED, pack_input
from tests.openmsx_plugin.scripted_ram import EpisodeLog

PLAY_STARTS = 1051
RELEASED_GAME_FILE = Path(__file__).parents[1] / "released" / "data" / "vampire_killer.tcl"
STEP_TIMINGS = pytest.mark.parametrize(
    "timing",
    [(1, 0), (4, 0), (4, 1), (4, 2), (4, 3)],
    ids=lambda timing: f"skip {timing[0]}, phase {timing[1]}",
    indirect=True,
)


@cache
def trace(name):
    with gzip.open(Path(__file__).parent / "traces" / f"{name}.csv.gz", "rt") as file:
        header, *rows = csv.reader(file)
    frames = [{} for _ in range(int(rows[-1][0]) + 1)]
    before = [None] * len(header)
    for row in rows:
        columns = list(zip(header, row, before, strict=True))[1:]
        frames[int(row[0])] = {int(address, 16): int(new) for address, new, old in columns if new != old}
        before = row
    return frames


def follow_within_two_steps(frames, expected_frames):
    """Confirming a reading takes two steps at most."""
    return len(frames) == len(expected_frames) and all(
        0 <= a - b < 8 for a, b in zip(frames, expected_frames, strict=True)
    )


def get_change_frames(episode, name, value):
    return [frame for frame, new in episode.get_changes(name) if new == value]


@pytest.fixture(scope="module")
def emulator(scripted_ram):
    with scripted_ram.launch("vampire_killer") as emulator:
        yield emulator


@pytest.fixture(scope="module")
def timing(request, emulator):
    skip, phase = request.param
    emulator.configure(max_steps=0, stuck_steps=4000 // skip)
    return skip, phase


@pytest.fixture(scope="module")
def run(scripted_ram, emulator, timing):
    return scripted_ram.play(
        emulator, trace("power-on-to-stage-4"), skip=timing[0], begin=PLAY_STARTS + 3 + timing[1]
    )


@STEP_TIMINGS
class TestFromPowerOnToStage4:
    def test_each_stage_begins_when_it_did_and_pays_once(self, run):
        assert [stage for _, stage in run.get_changes("stage")] == [1, 2, 3, 4]
        assert follow_within_two_steps(run.get_reward_frames("stage"), [2746, 6416, 11353, 20341])
        assert run.status == RUNNING

    def test_each_key_is_seen_taken_and_used(self, run):
        assert follow_within_two_steps(get_change_frames(run, "key_in_view", 1), [3732, 8501, 12574])
        assert follow_within_two_steps(run.get_reward_frames("key"), [3847, 8689, 12665])
        assert follow_within_two_steps(run.get_reward_frames("door"), [6249, 11186, 15602])

    def test_a_used_key_is_progress_and_not_a_lost_one(self, run):
        assert (np.diff(run["progress"])[np.diff(run["stage"]) == 0] >= 0).all()
        assert (run["doors"][(run.frames > 15610) & (run.frames < 20341)] == 1).all()

    def test_the_boss_appears_and_all_of_its_health_is_paid_for(self, run):
        assert follow_within_two_steps(get_change_frames(run, "boss", 1), [15771])
        assert follow_within_two_steps(get_change_frames(run, "boss_health", 0), [19106])
        assert run.rewards["boss_damage"].sum() == pytest.approx(128 * 0.05)

    def test_there_is_no_false_room(self, run):
        rooms = {0: (0, 1, 2), 1: (0, 2, 3, 6, 7), 2: (0, 1, 4, 5), 3: (0, 2, 3, 4, 5), 4: (0,)}
        assert run.get_rooms() == {(stage, room) for stage in rooms for room in rooms[stage]}
        assert len(run.get_reward_frames("new_room")) == run.rooms - 1 == 17

    def test_no_wrapped_or_scratch_position_is_believed(self, run, timing):
        assert run.get_max_displacement() <= 8 * timing[0] + 16
        assert run["playing"].mean() > 0.94

    def test_no_life_is_won_or_lost(self, run):
        assert set(run["lives"]) == {2}
        assert not run["deaths"].any()

    def test_damage_is_the_health_that_was_lost(self, run):
        health = [frame[0xC415] for frame in trace("power-on-to-stage-4")[638:] if 0xC415 in frame]
        assert run.rewards["damage"].sum() == pytest.approx(0.02 * np.minimum(np.diff(health), 0).sum())


@STEP_TIMINGS
def test_a_death_counts_once_and_play_resumes_with_a_life_less(scripted_ram, emulator, timing):
    episode = scripted_ram.play(emulator, trace("death"), skip=timing[0], begin=4 + timing[1])
    assert follow_within_two_steps(get_change_frames(episode, "health", 0), [233])
    assert follow_within_two_steps(episode.get_reward_frames("death"), [310])
    assert follow_within_two_steps(get_change_frames(episode, "playing", 1)[:1], [558])
    assert [lives for _, lives in episode.get_changes("lives")] == [1]
    assert episode.status == RUNNING
    assert episode.get_rooms() == {(4, 2), (4, 0)}
    for component in ("new_room", "new_position", "pickup", "door", "boss_damage", "back_and_forth"):
        assert not [frame for frame in episode.get_reward_frames(component) if 310 <= frame < 558]


@STEP_TIMINGS
def test_the_last_death_is_game_over(scripted_ram, emulator, timing):
    episode = scripted_ram.play(emulator, trace("game-over-and-demo"), skip=timing[0], begin=4 + timing[1])
    assert follow_within_two_steps(episode.get_reward_frames("death"), [241])
    assert (episode.status, episode.reason) == (TERMINATED, "game_over")
    assert follow_within_two_steps([episode.frames[-1]], [425])


@STEP_TIMINGS
def test_the_logo_and_the_demo_earn_and_cost_nothing(scripted_ram, emulator, timing):
    frames = trace("game-over-and-demo")
    scripted_ram.play(emulator, frames, skip=timing[0], begin=4 + timing[1])
    step = pack_input(NO_KEYS, timing[0], 0)
    after = EpisodeLog(emulator, [emulator.step(step) for _ in range((len(frames) - 425) // timing[0])])
    assert not any(rewards.any() for rewards in after.rewards.values())
    assert (set(after["stage"]), set(after["keys"]), set(after["deaths"])) == ({4}, {0}, {1})


def test_the_env_starts_when_real_play_does(scripted_ram):
    scripted_ram.write(trace("power-on-to-stage-4"))
    with gymnasium.make(
        "MSX/VampireKiller-v0", game="vampire_killer", openmsx=scripted_ram.program, noop_max=0
    ) as env:
        _, info = env.reset(seed=0)
        assert follow_within_two_steps([env.unwrapped.emulator.get_status().frames], [PLAY_STARTS])
    expected = {"stage": 0, "room": 0, "lives": 2, "health": 32, "keys": 0, "deaths": 0, "playing": 1}
    assert {name: info[name] for name in expected} == expected


@pytest.fixture(scope="module")
def last_stages(scripted_ram):
    with scripted_ram.launch("vampire_killer") as emulator:
        emulator.configure(max_steps=0, stuck_steps=0)
        assert emulator.game.inventory == ("weapon", "chest_key")
        assert set(emulator.game.inventory) < set(emulator.game.place)
        assert len(emulator.game.shows) == 20
        return scripted_ram.play(emulator, trace("stage-17-to-ending") + [{}] * 8, skip=4)


class TestFromStage17ToTheEnding:
    def test_stages_keys_doors_and_the_goal_are_rewarded_when_they_occur(self, last_stages):
        assert follow_within_two_steps(last_stages.get_reward_frames("stage"), [14492, 39848])
        assert follow_within_two_steps(last_stages.get_reward_frames("key"), [9960, 21512])
        assert follow_within_two_steps(last_stages.get_reward_frames("door"), [14328, 26508])
        assert (last_stages.reason, last_stages["deaths"].max()) == ("goal", 0)

    def test_the_inventory_follows_the_chest_key_and_the_thrown_weapon(self, last_stages):
        assert last_stages.get_changes("weapon")[:2] == [(3868, 4), (13856, 0)]
        assert last_stages.get_changes("chest_key")[:2] == [(1196, 1), (3792, 0)]

    def test_each_hit_on_either_boss_form_is_rewarded_and_is_progress(self, last_stages):
        hit_frames = last_stages.get_reward_frames("boss_damage")
        assert len(hit_frames) == 28
        assert last_stages.rewards["boss_damage"].sum() == pytest.approx(2 * 128 * 0.05)
        changes = [change for change in last_stages.get_changes("progress") if change[0] > 26508]
        assert [frame for frame, _ in changes] == hit_frames
        assert (np.diff([progress for _, progress in changes]) > 0).all()

    def test_the_block_layout_identifies_which_blocks_stand(self, last_stages):
        # Each frame has one block: the same in the first two, and another in the third.
        layouts = dict(zip(last_stages.frames, last_stages["block_layout"], strict=True))
        assert layouts[3100] == layouts[6400] != layouts[9200]


def test_a_state_made_with_the_released_game_file_restores_with_the_new_values(scripted_ram):
    with scripted_ram.launch(RELEASED_GAME_FILE) as emulator:
        before = scripted_ram.play(emulator, trace("stage-17-to-ending")[:1300], skip=4)
        state, old_columns = emulator.clone(), emulator.game.columns
    with scripted_ram.launch("vampire_killer") as emulator:
        values = emulator.codec.decode_record(emulator.restore(state)).values
    assert [values[name] for name in old_columns] == [before[name][-1] for name in old_columns]
    assert values["chest_key"] == 1
