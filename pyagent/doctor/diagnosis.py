"""Runs the checks, and collects their results."""

import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import openmsx_plugin
from openmsx_plugin.install import is_installed
from pyagent.doctor.probes import estimate_pixels_per_unit, find_menu_keys, sample_positions
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.process import find_openmsx
from pyagent.emulator.protocol import pack_input
from pyagent.envs.config import DEFAULT_FRAMESKIP
from pyagent.envs.single import MsxEnv
from pyagent.envs.starts import play_to_start
from pyagent.errors import MsxError, get_install_command
from pyagent.files import create_output_directory, write_atomically
from pyagent.movies.clips import encode_png
from pyagent.movies.export import require_screen
from pyagent.video.observations import ScreenshotObservationBuilder

_DETERMINISM_STEPS = 300
_HELD_STEPS = 8
_POSITION_STEPS = 600
# An isometric axis is within this factor of the screen's, and a tile is outside it.
_MAX_SCALE_ERROR = 3
_MAX_PIXELS_PER_FRAME = 16


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str  # what was found, or what to do
    required: bool = True


@dataclass
class Diagnosis:
    checks: list[Check] = field(default_factory=list)
    # From random play: the steps with a nonzero reward by component, and the episode count by end reason.
    rewards: dict[str, int] = field(default_factory=dict)
    endings: dict[str, int] = field(default_factory=dict)
    variables: dict[str, tuple[int, int]] = field(default_factory=dict)  # minimum and maximum
    pictures: list[Path] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks if check.required)


def check_installation(setup: Setup) -> Diagnosis:
    scripts_directory = openmsx_plugin.get_user_share_directory() / "scripts"
    has_plugin = is_installed()
    has_train_extra = all(find_spec(module) for module in ("torch", "onnx"))
    plugin_advice = "not installed from this copy. For `rl` in openMSX's console, run: msxrl install-plugin"
    train_advice = f"not installed. For training, run: {get_install_command('train')}"
    return Diagnosis(
        [
            *_check_emulator(setup),
            _run_optional_check(
                "screen", lambda: require_screen("`play` and `record` need one."), "available"
            ),
            Check(
                "plugin",
                has_plugin,
                f"in {scripts_directory}" if has_plugin else plugin_advice,
                required=False,
            ),
            Check(
                "train extra",
                has_train_extra,
                "installed" if has_train_extra else train_advice,
                required=False,
            ),
        ]
    )


def check_game(setup: Setup, steps: int, seed: int, picture_directory: Path | None = None) -> Diagnosis:
    """Check the game of `setup`, ending with `steps` random steps.

    The default `picture_directory` is a new one under runs/.
    """
    diagnosis = Diagnosis()
    check_name = "starts"
    try:
        with MsxEnv(**vars(setup), render_mode="rgb_array") as env:
            diagnosis.checks.append(_check_start(env, seed))
            diagnosis.pictures = _save_pictures(
                env, seed, picture_directory or create_output_directory("doctor")
            )
            check_name = "repeats"
            with MsxEnv(**vars(setup), obs_type="none") as second_env:
                diagnosis.checks.append(_check_determinism(env, second_env, seed))
                check_name = "responds"
                diagnosis.checks.append(_check_input_response(env, seed))
                check_name = "no menu"
                diagnosis.checks.append(_check_menu(second_env))
                check_name = "position"
                if env.game.has_position:
                    diagnosis.checks.append(_check_position(second_env, seed))
                check_name = "plays"
                _run_random_play(second_env, steps, seed, diagnosis)
    except MsxError as error:
        diagnosis.checks.append(Check(check_name, False, str(error)))
    return diagnosis


def _check_emulator(setup: Setup) -> list[Check]:
    try:
        program = Check("openMSX", True, find_openmsx(setup.openmsx))
    except MsxError as error:
        return [Check("openMSX", False, str(error))]
    name = setup.machine or "C-BIOS"
    try:
        with Emulator.launch(setup) as emulator:
            emulator.start()
            detail = f"{emulator.game.title} starts on {emulator.machine} in {emulator.version}"
            return [program, Check(name, True, detail), *_check_capabilities(emulator)]
    except MsxError as error:
        advice = "" if setup.machine else " If C-BIOS is missing, install it: `sudo apt install cbios`."
        return [program, Check(name, False, f"{error}{advice}")]


def _check_capabilities(emulator: Emulator) -> list[Check]:
    """Probe the features that depend on the versions of openMSX and C-BIOS."""
    stage = emulator.game.stages[0] + 1
    return [
        _run_optional_check(
            "stage starts", lambda: play_to_start(emulator, stage, None), "a later stage can be reached"
        ),
        _run_optional_check(
            "split screens",
            lambda: emulator.configure(observe=ScreenshotObservationBuilder.source),
            "a game file may use `picture -capture renderer`",
        ),
    ]


def _run_optional_check(name: str, probe: Callable[[], object], success_detail: str) -> Check:
    try:
        probe()
    except MsxError as error:
        return Check(name, False, str(error), required=False)
    return Check(name, True, success_detail, required=False)


def _check_start(env: MsxEnv, seed: int) -> Check:
    frames = env.emulator.get_status().frames
    if frames >= env.game.max_start_frames:
        advice = "Give a game file a `start` condition or script."
        return Check(
            "starts", False, f"the start timed out at frame {frames}, with no sign of play. {advice}"
        )
    env.reset(seed=seed)
    *_, info = env.step(0)
    if info["reason"]:
        return Check(
            "starts", False, f"the first step ends with {info['reason']}. Signals: {info['signals']}"
        )
    if not info["playing"]:
        return Check("starts", False, "`start` held, but a step later `in_game` and `playing` do not")
    game = env.game
    return Check("starts", True, f"{game.title} ({game.name}) on {env.emulator.machine}, at frame {frames}")


def _save_pictures(env: MsxEnv, seed: int, directory: Path) -> list[Path]:
    observation, _ = env.reset(seed=seed)
    frames = {directory / "start.png": env.render(), directory / "observation.png": observation[-1]}
    for path, frame in frames.items():
        write_atomically(path, encode_png(Image.fromarray(frame)))
    return list(frames)


def _check_menu(env: MsxEnv) -> Check:
    if keys := find_menu_keys(env.emulator):
        problem = f"the start looks like a menu: it stays still until {keys} replaces the screen"
        return Check("no menu", False, f"{problem}. Give a game file a `start` condition or script.")
    return Check("no menu", True, "SPACE does not replace the screen at the start")


def _check_position(env: MsxEnv, seed: int) -> Check:
    actions = [env.game.actions[action] for action in _sample_actions(env, _POSITION_STEPS, seed)]
    inputs = [pack_input(bytes.fromhex(action.keys), DEFAULT_FRAMESKIP) for action in actions]
    positions, sprites = sample_positions(env.emulator, inputs, seed)
    moves = abs(np.diff(positions, axis=0)).max(axis=1)
    if not moves.any():
        return Check(
            "position", False, f"x and y are constant in {len(inputs)} steps. Check their addresses."
        )
    advice = "expected pixels. Convert it with `derive`."
    scales = {
        name: scale
        for axis, name in enumerate("xy")
        if (scale := estimate_pixels_per_unit(positions[:, axis], sprites[..., axis]))
    }
    for name, scale in scales.items():
        if not 1 / _MAX_SCALE_ERROR <= scale <= _MAX_SCALE_ERROR:
            return Check("position", False, f"a unit of {name} moves a sprite {scale:.2g} pixels; {advice}")
    if (speed := np.median(moves[moves > 0]) / DEFAULT_FRAMESKIP) > _MAX_PIXELS_PER_FRAME:
        return Check("position", False, f"a typical move is {speed:.0f} units a frame; {advice}")
    if not scales:
        return Check(
            "position", False, "no sprite follows x or y, so their unit is unchecked", required=False
        )
    measured = ", ".join(f"{name} {scale:.2g}" for name, scale in scales.items())
    return Check("position", True, f"pixels that a sprite moves per unit: {measured}")


def _check_determinism(env: MsxEnv, second_env: MsxEnv, seed: int) -> Check:
    actions = _sample_actions(env, _DETERMINISM_STEPS, seed)
    env.reset(seed=seed)
    second_env.reset(seed=seed)
    state = env.clone_state()
    frame_checksums, *trajectory = _run_actions(env, actions)
    if list(_run_actions(second_env, actions)[1:]) != trajectory:
        return Check("repeats", False, "a second emulator diverged. Does the game read the clock?")
    env.restore_state(state)
    if _run_actions(env, actions) != (frame_checksums, *trajectory):
        return Check("repeats", False, "after a restore, the same actions diverged")
    return Check("repeats", True, f"{len(actions)} steps, in a second emulator and after a restore")


def _check_input_response(env: MsxEnv, seed: int) -> Check:
    env.reset(seed=seed)
    state = env.clone_state()
    frame_checksums = {}
    for action, name in enumerate(env.get_action_meanings()):
        env.restore_state(state)
        frame_checksums[name] = _run_actions(env, [action] * _HELD_STEPS)[0]
    first, *others = frame_checksums
    ineffective = [name for name in others if frame_checksums[name] == frame_checksums[first]]
    if ineffective == others:
        return Check("responds", False, "every action gives the same frame. Has play begun?")
    effective_count = len(others) - len(ineffective)
    detail = f"{effective_count} of {len(others)} actions give a different frame from {first} at the start"
    return Check("responds", True, detail + (f" (not {', '.join(ineffective)})" if ineffective else ""))


def _run_random_play(env: MsxEnv, steps: int, seed: int, diagnosis: Diagnosis) -> None:
    rewards: Counter[str] = Counter()
    endings: Counter[str] = Counter()
    _, info = env.reset(seed=seed)
    ranges = {name: (info[name], info[name]) for name in env.game.variables}
    stages = {info.get("stage", 0)}
    for action in _sample_actions(env, steps, seed):
        *_, info = env.step(action)
        if info["playing"] and not info["reason"]:
            stages.add(info.get("stage", 0))
        rewards.update(name for name, reward in info["rewards"].items() if reward)
        ranges = {name: (min(low, info[name]), max(high, info[name])) for name, (low, high) in ranges.items()}
        if info["reason"]:
            endings[info["reason"]] += 1
            env.reset()
    diagnosis.rewards = {name: rewards[name] for name, weight in env.game.weights.items() if weight}
    diagnosis.endings = {reason: endings[reason] for reason in env.game.reasons if reason}
    diagnosis.variables = ranges
    if "stage" in ranges:
        first, last = env.game.stages
        detail = f"`stage` is {min(stages)} to {max(stages)} in play, and `stages` declares {first} to {last}"
        diagnosis.checks.append(Check("stages", first <= min(stages) and max(stages) <= last, detail))


def _run_actions(env: MsxEnv, actions: list[int]) -> tuple[list[int], list[dict[str, Any]], int]:
    """Return each step's observation checksum, each step's info, and the final RAM checksum."""
    steps = [env.step(action) for action in actions]
    frame_checksums = [zlib.crc32(step[0].tobytes()) for step in steps]
    return frame_checksums, [step[-1] for step in steps], env.emulator.get_status().checksum


def _sample_actions(env: MsxEnv, steps: int, seed: int) -> list[int]:
    """Repeat each action for 10 steps on average, since independent actions barely move the player."""
    generator = np.random.default_rng(seed)
    indices = generator.integers(len(env.get_action_meanings()), size=steps)
    return [int(action) for action in np.repeat(indices, generator.geometric(0.1, steps))[:steps]]
