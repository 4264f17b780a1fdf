"""The checks of a training run that need no torch, and the choice of its method."""

from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from pyagent.emulator.client import Emulator
from pyagent.emulator.game import Game
from pyagent.envs.starts import ROUTE_FILE, play_to_start
from pyagent.errors import InputError
from pyagent.policy import Policy
from training.config.settings import Settings
from training.launch import Launch, launch_run
from training.run.budget import Deadline
from training.run.directory import POLICY_FILE, STATE_POLICY_FILE


def has_stages(game: Game) -> bool:
    return "stage" in game.variables or "goal" in game.reasons


def supports_staged_method(game: Game) -> bool:
    return game.has_position and has_stages(game)


def uses_staged_method(settings: Settings, game: Game) -> bool:
    return settings.method == "auto" and supports_staged_method(game)


def launch_training(settings: Settings, deadline: Deadline) -> AbstractContextManager[Launch]:
    return launch_run(settings, deadline, partial(_check_game, settings))


def _check_game(settings: Settings, emulator: Emulator) -> None:
    game = emulator.game
    emulator.configure(weights=settings.rewards)
    if settings.goals and not (supports_staged_method(game) and game.phrases):
        raise InputError(
            f"--goals needs the player's position, an exit and phrases, and the game file of {game.title} "
            "lacks one of them. See docs/instructions.md."
        )
    if settings.init and Policy.load(settings.init).metadata.uses_full_action_space(emulator):
        raise InputError(f"{settings.init} uses the full action space, and training uses the game file's")
    if settings.transfer:
        _check_transfer(settings.transfer.expanduser(), game)
    if settings.stage is not None:
        route = settings.run and settings.run.expanduser() / ROUTE_FILE
        play_to_start(emulator, settings.stage, route if route and route.exists() else None)


def _check_transfer(run_directory: Path, game: Game) -> None:
    """Raise unless the run's policies press the same keys as `game`. A run of plain PPO has only one."""
    paths = [run_directory / name for name in (POLICY_FILE, STATE_POLICY_FILE)]
    for path in paths if paths[1].exists() else paths[:1]:
        actions = Policy.load(path).metadata.actions
        if [action.keys for action in actions] != [action.keys for action in game.actions]:
            names, expected = (" ".join(action.name for action in each) for each in (actions, game.actions))
            raise InputError(f"--transfer: {path} has the actions {names}; expected the keys of {expected}")
