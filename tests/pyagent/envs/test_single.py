import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import openmsx_plugin
from pyagent.emulator.protocol import pack_input
from pyagent.errors import InputError, MsxError
from tests.pyagent.envs.trajectories import (
    LEFT,
    NOOP,
    RIGHT,
    get_ram_checksum,
    run_actions,
    run_to_episode_end,
    sample_actions,
)

FRAME_COUNTER = 0xD201 - 0xC000
PLAYER_X = 0xD221 - 0xC000


def get_player_column(frame):
    """The middle of the leftmost sprite below the HUD, in the game's pixels."""
    columns = np.flatnonzero((frame[14:] >= 160).any(axis=0))
    return (columns[columns < columns[0] + 7].mean() + 0.5) * 256 / 84


@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker_passes(env):
    check_env(env.unwrapped)


def test_the_spaces_and_the_actions_are_as_documented(env):
    assert (env.observation_space.shape, env.observation_space.dtype) == ((4, 84, 84), np.uint8)
    assert " ".join(env.unwrapped.get_action_meanings()) == (
        "NOOP RIGHT LEFT UP DOWN ATTACK RIGHT_JUMP LEFT_JUMP RIGHT_JUMP_ATTACK LEFT_JUMP_ATTACK CROUCH_ATTACK"
    )


def test_a_new_process_gives_the_same_episode_and_imports_no_torch(env):
    script = """
import sys, gymnasium, pyagent
from tests.pyagent.envs.trajectories import run_actions, sample_actions
env = gymnasium.make("MSX/Keep-v0")
env.reset(seed=7)
print(run_actions(env, sample_actions(200)))
assert not {"torch", "training"} & set(sys.modules)
"""
    root = openmsx_plugin.TCL_DIRECTORY.parents[1]
    output = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True, timeout=120)
    env.reset(seed=7)
    assert output.strip() == str(run_actions(env, sample_actions(200)))


@pytest.mark.parametrize("obs_type", ["none", "ram", "rgb"])
def test_the_trajectory_does_not_depend_on_obs_type_or_on_other_envs(env, make_env, obs_type):
    other = make_env(obs_type=obs_type, frame_stack=1)
    env.reset(seed=1), other.reset(seed=1)
    for action in sample_actions(450):
        assert env.step(action)[1:] == other.step(action)[1:]
    assert get_ram_checksum(env) == get_ram_checksum(other)


@pytest.mark.parametrize("vram_path", ["debugger"], indirect=True)
def test_episodes_do_not_depend_on_how_vram_is_read(env, make_env, vram_path):
    other = make_env()
    for seed in range(3):
        assert (env.reset(seed=seed)[0] == other.reset(seed=seed)[0]).all()
        assert run_actions(env, sample_actions(250, seed)) == run_actions(other, sample_actions(250, seed))


def test_many_steps_in_one_request_are_the_same_as_one_at_a_time(env):
    emulator = env.unwrapped.emulator
    inputs = [
        pack_input(bytes.fromhex(emulator.game.actions[action].keys), 4) for action in sample_actions(300)
    ]
    emulator.reset(3)
    expected = b"".join(emulator.step(item).records for item in inputs), get_ram_checksum(env)
    emulator.reset(3)
    assert (emulator.step(b"".join(inputs)).records, get_ram_checksum(env)) == expected


def test_different_seeds_and_later_resets_give_different_episodes(env):
    checksums = set()
    for seed in (0, None, 1, 2):
        env.reset(seed=seed)
        checksums.add(run_actions(env, sample_actions(60))[1])
    assert len(checksums) == 4


def test_the_observation_after_right_shows_the_move(make_env):
    env = make_env(repeat_action_probability=0)
    before, start = env.reset(seed=0)
    after, *_, info = env.step(RIGHT)
    assert info["x"] > start["x"]
    assert get_player_column(after[-1]) > get_player_column(before[-1])
    assert (after[:-1] == before[1:]).all()


def test_the_first_observation_after_a_reset_or_a_restore_shows_that_state(env):
    first, start = env.reset(seed=0)
    for _ in range(20):
        moved_observation, *_, moved_info = env.step(RIGHT)
    state = env.unwrapped.clone_state()
    run_actions(env, [RIGHT] * 80)
    assert (env.unwrapped.restore_state(state) == moved_observation).all()
    run_actions(env, [RIGHT] * 80)
    observation, info = env.reset(options={"state": state})
    assert (observation == moved_observation[-1]).all() and info["x"] == moved_info["x"]
    assert (env.reset(seed=0)[0] == first).all()
    assert get_player_column(first[0]) == pytest.approx(start["x"], abs=5)
    assert get_player_column(observation[0]) == pytest.approx(moved_info["x"], abs=7)


@pytest.mark.usefixtures("vram_path")
def test_a_restored_state_gives_the_same_trajectory_in_any_env(env, make_env):
    env.reset(seed=5)
    run_actions(env, [RIGHT] * 70)
    state = env.unwrapped.clone_state()
    # RIGHT is still held, and the positions to the left have already been rewarded.
    actions = [LEFT, NOOP] * 4 + [LEFT] * 30 + sample_actions(120)
    expected = run_actions(env, actions)
    assert not any(info["rewards"]["new_room"] for *_, info in expected[0][:38])
    other = make_env()
    other.reset(seed=9)
    for item in (env, other):
        item.unwrapped.restore_state(state)
        assert run_actions(item, actions) == expected


def test_a_reset_to_a_state_clears_the_reward_history(env):
    env.reset(seed=5)
    run_actions(env, [RIGHT] * 70)
    _, info = env.reset(options={"state": env.unwrapped.clone_state()})
    assert (info["room"], info["rooms"]) == (1, 1)
    assert sum(info["rewards"]["new_room"] for *_, info in run_actions(env, [LEFT] * 40)[0]) == 1


def test_changing_an_observation_does_not_change_the_next(env):
    observation, _ = env.reset(seed=0)
    original = observation.copy()
    observation[:] = 0
    assert (env.step(NOOP)[0][:-1] == original[1:]).all()


@pytest.mark.parametrize(
    ("machine", "frameskip"),
    [("C-BIOS_MSX2_JP", 1), ("C-BIOS_MSX2_JP", 4), ("C-BIOS_MSX2", 4), ("C-BIOS_MSX2", 13)],
)
def test_a_step_is_exactly_its_frames(make_env, machine, frameskip):
    env = make_env(machine=machine, frameskip=frameskip, obs_type="ram", frame_stack=1)
    env.reset(seed=0)
    counters = np.array([env.step(step % 3)[0][0, FRAME_COUNTER] for step in range(150)])
    drift = np.diff(counters).cumsum(dtype=int) - frameskip * np.arange(1, 150)
    # The game counts at about the frame boundary: sometimes just before it, sometimes just after.
    assert np.ptp(drift) <= 1 and abs(drift).max() <= 1
    # C-BIOS_MSX2 runs at 50 Hz in C-BIOS 0.28, and at 60 Hz from 0.29.
    rates = [60] if machine == "C-BIOS_MSX2_JP" else [50, 60]
    assert env.metadata["render_fps"] in [rate / frameskip for rate in rates]


@pytest.mark.parametrize("probability", [0, 0.25, 1])
def test_each_frame_keeps_the_keys_of_the_last_with_the_sticky_probability(make_env, probability):
    emulator = make_env(repeat_action_probability=probability).unwrapped.emulator
    keys = [bytes.fromhex(action.keys) for action in emulator.game.actions]
    emulator.reset(0)
    # All different from the step before, unless a whole step has stuck.
    inputs = b"".join(pack_input(keys[3 + step % 3], 2) for step in range(1500))
    emulator.configure(stuck_steps=0)
    delays = emulator.codec.decode_records(emulator.step(inputs))["delay"]
    expected = [1 - probability, probability * (1 - probability), probability**2]
    assert np.bincount(delays, minlength=3) / 1500 == pytest.approx(expected, abs=0.03)


def test_a_sticky_key_reaches_the_game_late(make_env):
    def measure_distance(probability):
        env = make_env(repeat_action_probability=probability)
        _, start = env.reset(seed=0)
        return run_actions(env, [RIGHT] * 5)[0][-1][-1]["x"] - start["x"]

    assert measure_distance(1) == 0 and measure_distance(0) >= 18


@pytest.mark.usefixtures("vram_path")
def test_rgb_is_what_render_shows_and_ram_is_the_top_16_kib(env, make_env):
    env.reset(seed=0)
    rgb, _ = make_env(obs_type="rgb", frame_stack=2).reset(seed=0)
    ram, info = make_env(obs_type="ram").reset(seed=0)
    assert (rgb.shape, ram.shape) == ((2, 212, 256, 3), (4, 0x4000))
    assert (rgb == env.render()).all() and rgb.any()
    assert ram[-1, PLAYER_X] == info["x"]


def test_the_full_action_space_adds_every_other_combination(env, make_env):
    full = make_env(full_action_space=True)
    meanings = full.unwrapped.get_action_meanings()
    assert meanings[:11] == env.unwrapped.get_action_meanings()
    assert len(set(meanings)) == full.action_space.n == 18
    _, start = full.reset(seed=0)
    assert run_actions(full, [meanings.index("RIGHT+SPACE")] * 12)[0][-1][-1]["x"] > start["x"]


def test_the_reward_is_the_sum_of_components_that_can_be_reweighted(make_env):
    env = make_env(rewards={"new_room": 10, "step": 0})
    env.reset(seed=0)
    steps, _ = run_actions(env, [RIGHT] * 70)
    assert all(reward == pytest.approx(sum(info["rewards"].values())) for _, reward, *_, info in steps)
    assert max(info["rewards"]["new_room"] for *_, info in steps) == 10
    assert min(reward for _, reward, *_ in steps) == 0


@pytest.mark.parametrize(("limit", "reason"), [("max_steps", "time_limit"), ("stuck_steps", "stuck")])
def test_step_limits_truncate_and_add_the_raw_signals(make_env, limit, reason):
    env = make_env(**{limit: 25})
    for _ in range(2):
        assert env.reset()[1]["reason"] is None
        steps, terminated, truncated, info = run_to_episode_end(env, NOOP)
        assert (steps, terminated, truncated, info["reason"]) == (25, False, True, reason)
        assert info["signals"]["state"] == 5


def test_a_stage_ends_at_its_exit(make_env):
    env = make_env(stage=0, obs_type="none")
    env.reset(seed=0)
    _, terminated, truncated, info = run_to_episode_end(env, RIGHT)
    assert (terminated, truncated, info["reason"], info["stage"]) == (True, False, "stage_cleared", 1)


def test_an_episode_can_end_at_the_first_death(make_env):
    env = make_env(terminal_on_life_loss=True, obs_type="none", stuck_steps=0)
    env.reset(seed=0)
    _, terminated, _, info = run_to_episode_end(
        env, lambda step: LEFT if step > 320 and step % 225 > 125 else RIGHT
    )
    assert (terminated, info["reason"], info["deaths"], info["lives"]) == (True, "death", 1, 2)


@pytest.mark.parametrize("action", [11, -1, 1.0, "RIGHT", None, [1]])
def test_an_invalid_action_is_refused_and_runs_no_frame(env, action):
    env.reset(seed=0)
    env.step(NOOP)
    before = get_ram_checksum(env)
    with pytest.raises(InputError, match="expected an action from 0 to 10, got"):
        env.step(action)
    assert get_ram_checksum(env) == before


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Keep", {"frame_skip": 4}, "unknown keyword 'frame_skip'; expected one of: .*frameskip"),
        ("Keep", {"frameskip": 0}, "frameskip: .* greater than or equal to 1"),
        ("Keep", {"obs_type": "grey"}, "obs_type: .*'grayscale'"),
        ("Keep", {"rewards": {"keys": 1}}, "unknown reward 'keys'; expected one of: step"),
        ("Keep", {"stage": 7}, "Keep has stages 0 to 6, not 7"),
        ("Keep", {"machine": "ZX81"}, 'no machine "ZX81"'),
        ("Keep", {"rom": "nowhere.rom"}, "ROM not found: nowhere.rom"),
        ("VampireKiller", {}, "Vampire Killer is not bundled: pass your own copy as rom="),
        ("VampireKiller", {"rom": openmsx_plugin.KEEP_ROM}, "keep.rom is not Vampire Killer: its SHA-1 is"),
    ],
)
def test_an_invalid_keyword_or_rom_is_a_clear_error(make_env, name, options, message):
    with pytest.raises(MsxError, match=message):
        make_env(name, **options)


def test_a_state_of_another_machine_or_no_state_at_all_is_refused(env, make_env):
    env.reset(seed=0)
    expected = run_actions(env, [RIGHT] * 3)
    env.reset(seed=0)
    foreign_state = make_env(machine="C-BIOS_MSX2").unwrapped.clone_state()
    with pytest.raises(MsxError, match=r"made with .*C-BIOS_MSX2 .*runs .*C-BIOS_MSX2_JP"):
        env.unwrapped.restore_state(foreign_state)
    with pytest.raises(MsxError, match="made with"):
        env.reset(options={"state": foreign_state})
    with pytest.raises(InputError, match=r"expected a state from clone_state\(\), got bytes"):
        env.reset(options={"state": b"state"})
    with pytest.raises(InputError, match="unknown reset option 'stage'"):
        env.reset(options={"stage": 1})
    assert run_actions(env, [RIGHT] * 3) == expected


def test_the_screenshot_equals_the_decoded_frame_and_survives_a_restore(env, make_env, tmp_path):
    game = tmp_path / "screenshot.tcl"
    game.write_text((openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text() + "picture -capture renderer\n")
    if not env.unwrapped.emulator.version.startswith(("openMSX 18", "openMSX 19")):
        with pytest.raises(MsxError, match="only openMSX 18 and 19"):
            make_env(game=game)
        return
    screenshot_env, vram_env = (make_env(game=item, obs_type="rgb", frame_stack=1) for item in (game, "keep"))
    screenshot_env.reset(seed=0), vram_env.reset(seed=0)
    # The renderer shows the frame that has just been drawn, and memory is already changing for the next.
    for action in [RIGHT] * 8 + [NOOP] * 4:
        (frame, *result), (expected, *expected_result) = screenshot_env.step(action), vram_env.step(action)
        assert result == expected_result
    assert (frame == expected).all()
    state = screenshot_env.unwrapped.clone_state()
    expected_trajectory = run_actions(screenshot_env, sample_actions(12))
    assert (screenshot_env.reset(options={"state": state})[0] == frame).all()
    screenshot_env.unwrapped.restore_state(state)
    assert run_actions(screenshot_env, sample_actions(12)) == expected_trajectory


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["deepcopy", "pickle"]
)
def test_a_copy_has_the_same_keywords_and_its_own_emulator(env, duplicate):
    env.reset(seed=2)
    with duplicate(env) as other:
        other.reset(seed=2)
        assert other.render().shape == (212, 256, 3)
        expected = run_actions(other, sample_actions(10))
    assert run_actions(env, sample_actions(10)) == expected


def test_size_crop_and_no_stack_give_the_documented_shapes_in_single_and_vector_envs(
    env, make_env, make_vector_env
):
    env.reset(seed=0)
    cropped = make_env(obs_type="rgb", crop=(8, 40, 200, 100), frame_stack=None)
    assert (cropped.reset(seed=0)[0] == env.render()[40:140, 8:208]).all()
    assert cropped.step(RIGHT)[0].shape == cropped.observation_space.shape == (100, 200, 3)
    envs = make_vector_env(2, screen_size=(96, 128), frame_stack=None, max_steps=1, autoreset_mode="SameStep")
    envs.reset(seed=0)
    observations, *_, info = envs.step([RIGHT, LEFT])
    assert (
        observations.shape == envs.observation_space.shape == (2, *info["final_obs"][0].shape) == (2, 96, 128)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"screen_size": 0}, r"expected a size \(height, width\) up to \(212, 256\)"),
        ({"screen_size": 84, "crop": (0, 0, 256, 50)}, r"up to \(50, 256\)"),
        ({"crop": (200, 0, 57, 10)}, "within 256x212 pixels"),
        ({"observation_version": 3}, "expected an observation version"),
        ({"observation_version": 1, "screen_size": 64}, "version 1 has a fixed size"),
        ({"obs_type": "ram", "screen_size": 64}, "obs_type is 'ram'"),
    ],
)
def test_an_invalid_frame_format_is_refused(make_env, options, message):
    with pytest.raises(InputError, match=message):
        make_env(**options)
