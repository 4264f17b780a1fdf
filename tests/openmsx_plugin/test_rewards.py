"""Scripted players, written into RAM at Vampire Killer's addresses."""

import pytest

from pyagent.emulator.protocol import RUNNING, TERMINATED, TRUNCATED

ADDRESSES = {
    **{"state": 0xC000, "mode": 0xC002, "score": 0xC405, "lives": 0xC410, "health": 0xC415},
    **{"hearts": 0xC417, "boss_health": 0xC418, "pose": 0xC420, "y": 0xC425, "x": 0xC427},
    **{"block": 0xC470, "block_kind": 0xC474, "key": 0xC701, "ending": 0xCE40, "map": 0xCF38},
    **{"stage": 0xD000, "room": 0xD001},
}
FRAMES = 3600


def bcd(number):
    return int(str(number % 100), 16)


class ScriptedPlayer:
    def __init__(self):
        self.frames = []
        self.x = 16
        self.wait(8, state=5, mode=0x40, lives=2, health=32, boss_health=128, stage=1, x=16, y=192)

    def wait(self, frames, **changes):
        self.x = changes.get("x", self.x)
        self.frames += [{ADDRESSES[name]: value for name, value in changes.items()}] + [{}] * (frames - 1)
        return self

    def walk(self, goal):
        while self.x != goal:
            self.wait(1, x=self.x + (1 if goal > self.x else -1))
        return self

    def leave(self, edge, room):
        return self.walk(edge).wait(1, x=256 - edge).wait(20, state=9, room=room).wait(12, state=5)

    def die(self, lives):
        self.wait(180, pose=6).wait(26, state=6, key=0, hearts=5, room=0, health=32)
        return self.wait(40, state=4, lives=lives, pose=0, x=16, boss_health=128).wait(12, state=5)

    def until(self, frames):
        return self.wait(max(1, frames - len(self.frames)))


def clear_stage():
    player = ScriptedPlayer().leave(246, 1).walk(100).wait(8, key=1).leave(246, 2).walk(228).wait(167, key=0)
    return player.wait(40, state=4, stage=2, room=0, x=16).wait(8, state=5)


def alternate_rooms():
    player = ScriptedPlayer()
    while len(player.frames) < FRAMES:
        player.leave(246, 1).leave(10, 0)
    return player


def farm_respawning_block():
    player = ScriptedPlayer()
    for lap in range(1, 25):
        player.wait(4, block=1, block_kind=2).walk(220).wait(20, block=0, score=bcd(lap), hearts=bcd(lap))
        player.leave(246, 1).leave(10, 0)
    return player


def lose_all_lives():
    return ScriptedPlayer().die(1).die(0).wait(180, pose=6).wait(8, state=7)


def farm_key_by_dying():
    return (
        ScriptedPlayer().walk(40).wait(8, key=1).die(1).walk(40).wait(8, key=1).die(0).walk(40).wait(8, key=1)
    )


@pytest.fixture(scope="module")
def emulator(scripted_ram):
    with scripted_ram.launch("vampire_killer") as emulator:
        yield emulator


@pytest.fixture
def play(scripted_ram, emulator):
    def play(player, **settings):
        defaults = {"max_steps": 27000, "stuck_steps": 1000, "end_on_death": 0, "end_on_stage": 0}
        emulator.configure(**defaults | {"weights": emulator.game.weights} | settings)
        return scripted_ram.play(emulator, player.frames, skip=4)

    return play


@pytest.mark.parametrize(
    "exploit", [alternate_rooms, farm_respawning_block, lose_all_lives, farm_key_by_dying, ScriptedPlayer]
)
def test_reward_farming_earns_less_than_one_stage_of_progress(play, exploit):
    assert play(exploit().until(FRAMES)).total < play(clear_stage().until(FRAMES)).total / 2


@pytest.mark.parametrize("exploit", [alternate_rooms, farm_respawning_block])
def test_after_its_first_laps_reward_farming_only_loses(play, exploit):
    episode = play(exploit())
    assert (sum(episode.rewards.values())[episode.frames > 600] < 0).all()
    assert len(episode.get_reward_frames("new_room")) == 1
    assert len(episode.get_reward_frames("back_and_forth")) > 20


def test_a_block_that_comes_back_pays_once(play):
    episode = play(farm_respawning_block())
    assert len(episode.get_reward_frames("pickup")) == 1
    assert len(episode.get_changes("blocks")) > 40


def test_score_pays_by_the_point_only_when_it_is_given_a_weight(play):
    assert not play(farm_respawning_block()).get_reward_frames("score")
    assert play(farm_respawning_block(), weights={"score": 0.5}).rewards["score"].sum() == 12


def test_a_player_who_is_paid_for_scoring_is_not_stuck(play):
    assert play(farm_respawning_block(), stuck_steps=200).reason == "stuck"
    assert play(farm_respawning_block(), stuck_steps=200, weights={"score": 0.5}).status == RUNNING


def test_progress_pays_each_component_its_weight(play):
    episode = play(clear_stage())
    totals = {name: rewards.sum() for name, rewards in episode.rewards.items() if rewards.any()}
    grid_cells = 15 + (7 + 10) + (15 + 1) + 1 - 1  # a key or a door makes every square new again
    steps = len(episode.frames) - 1
    expected = {"new_room": 3, "key": 5, "door": 3, "stage": 5, "new_position": grid_cells * 0.05}
    assert totals == pytest.approx(expected | {"step": -0.001 * steps})


def test_dying_costs_and_wins_nothing_back(play):
    episode = play(lose_all_lives())
    assert len(episode.get_reward_frames("death")) == 3
    assert {name for name, rewards in episode.rewards.items() if rewards.any()} == {"step", "death"}
    assert (episode.status, episode.reason) == (TERMINATED, "game_over")


def test_a_key_lost_in_death_is_no_door_and_pays_only_once(play):
    episode = play(farm_key_by_dying())
    assert (len(episode.get_reward_frames("key")), episode.get_reward_frames("door")) == (1, [])


def test_being_sent_back_by_a_death_is_not_going_back_and_forth(play):
    assert not play(ScriptedPlayer().leave(246, 1).leave(10, 0).leave(246, 1).die(1)).get_reward_frames(
        "back_and_forth"
    )[1:]


def test_damage_costs_by_the_point_and_healing_pays_nothing(play):
    episode = play(ScriptedPlayer().wait(8, health=28).wait(8, health=32).wait(8, health=30))
    assert episode.rewards["damage"].sum() == pytest.approx(-6 * 0.02)


def test_a_boss_pays_only_for_health_that_it_has_never_lost_before(play):
    player = ScriptedPlayer().wait(8, boss_health=100).wait(100, pose=6).wait(80, boss_health=0).die(1)
    episode = play(player.wait(8, boss_health=110).wait(8, boss_health=90))
    assert episode.rewards["boss_damage"].sum() == pytest.approx(38 * 0.05)


def test_a_hit_that_lands_while_the_position_is_scratch_still_pays(play):
    episode = play(ScriptedPlayer().wait(1, boss_health=120, x=244).wait(16, x=16))
    assert episode.get_reward_frames("boss_damage") == [8]
    assert set(episode["x"]) == {16}


def test_standing_still_is_cut_as_stuck_and_costs(play):
    episode = play(ScriptedPlayer().until(4200))
    assert (episode.status, episode.reason, len(episode.frames) - 1) == (TRUNCATED, "stuck", 1000)
    assert episode.total == pytest.approx(-2)


def test_nothing_on_the_map_screen_is_a_position(play):
    episode = play(ScriptedPlayer().wait(40, map=1, x=200, room=3).wait(12, map=0, x=16, room=0))
    assert (episode.get_rooms(), set(episode["x"])) == ({(1, 0)}, {16})
    assert episode["playing"][-1] and not episode["playing"][5]


def test_the_ending_is_the_goal_and_pays_as_a_stage(play):
    episode = play(ScriptedPlayer().wait(1, ending=1).wait(39, ending=0).wait(40, ending=1))
    assert (episode.status, episode.reason, episode.get_reward_frames("stage")) == (TERMINATED, "goal", [52])


def test_an_episode_can_end_at_the_first_death_or_the_first_stage(play):
    death, stage = play(lose_all_lives(), end_on_death=1), play(clear_stage(), end_on_stage=1)
    assert (death.status, death.reason, len(death.get_reward_frames("death"))) == (TERMINATED, "death", 1)
    assert (stage.status, stage.reason, stage["stage"][-1]) == (TERMINATED, "stage_cleared", 2)
