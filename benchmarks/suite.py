"""Random play, sb3-contrib's RecurrentPPO and our default method on other games, at equal wall time.

python -m msxrl_benchmarks.suite c-runner.rom dgtl-inv.rom --minutes 20
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
import torch
import tyro
from numpy.typing import NDArray
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.utils import ConstantSchedule

from pyagent.emulator.client import Setup
from pyagent.errors import InputError, MsxError
from pyagent.evaluation.runner import Evaluation
from pyagent.evaluation.statistics import EpisodeResult
from pyagent.files import create_output_directory
from pyagent.policy import Floats, Observations, Policy, PolicyOutput
from training.algorithms.ppo import compute_learning_rate
from training.config.learning import PpoConfig

from .commands import build_command
from .learning import open_recurrent_ppo

_PLAYERS = ("random play", "sb3-contrib", "default")


@dataclass(frozen=True)
class SuiteOptions:
    """Train both methods on each ROM in turn, and score them and random play in the same episodes."""

    roms: tyro.conf.Positional[tuple[Path, ...]]
    """Cartridges that have game files."""
    minutes: float = 20
    """Wall time of each method on each game, start-up included."""
    episodes: int = 32
    """Episodes of each player."""
    max_steps: int = 27_000
    """Episodes are truncated here."""
    seed: int = 0
    """Seeds both methods and the episodes."""


class BaselineActor:
    def __init__(self, model: RecurrentPPO) -> None:
        self._policy: Any = model.policy

    def create_initial_state(self, batch: int) -> Floats:
        return np.zeros((batch, 2, self._policy.lstm_output_dim), np.float32)

    @torch.no_grad()
    def run(self, observations: Observations, _actions: NDArray[np.int64], state: Floats) -> PolicyOutput:
        """Its own interface does not return the LSTM's state together with the logits."""
        policy = self._policy
        features = policy.extract_features(torch.tensor(observations["pictures"], device=policy.device))
        hidden, cell = torch.tensor(state, device=policy.device).permute(1, 0, 2)[:, None].contiguous()
        output, next_state = policy.lstm_actor(torch.as_tensor(features)[None], (hidden, cell))
        logits = policy.action_net(output[0]).cpu().numpy()
        return PolicyOutput(logits, logits[:, 0], torch.cat(next_state).permute(1, 0, 2).cpu().numpy())


def compare_on_game(setup: Setup, options: SuiteOptions, run_directory: Path) -> dict[str, Any]:
    """Return each player's steps of training, and its score or, in a game with none, its return."""
    arguments = "--json", "--run", run_directory, "--minutes", options.minutes, "--seed", options.seed
    process = subprocess.run(build_command(setup, "train", *arguments), stdout=subprocess.PIPE, check=False)
    if process.returncode:
        raise MsxError(f"msxrl train failed on {setup.rom}")
    result = json.loads(process.stdout)
    end_time = time.monotonic() + 60 * options.minutes
    with open_recurrent_ppo(setup, options.seed) as model:
        while (remaining_seconds := end_time - time.monotonic()) > 0:
            progress = 1 - remaining_seconds / (60 * options.minutes)
            model.lr_schedule = ConstantSchedule(compute_learning_rate(PpoConfig(), progress))
            model.learn(model.n_envs * model.n_steps, reset_num_timesteps=False)
    policy, count, seed = Policy.load(Path(result["policy"])), options.episodes, options.seed
    with closing(Evaluation(policy, setup, count, max_steps=options.max_steps)) as evaluation:
        players = (
            (0, evaluation.play_random(count, seed)),
            (model.num_timesteps, evaluation.play_baseline(BaselineActor(model), count, seed)),
            (result["steps"], (episode for episode, _ in evaluation.play(count, seed))),
        )
        return {
            "game": evaluation.game.title,
            "measure": "score" if evaluation.game.has_score else "return",
        } | {
            name: {"steps": steps, **_summarize_episodes(episodes)}
            for name, (steps, episodes) in zip(_PLAYERS, players, strict=True)
        }


def format_row(row: dict[str, Any]) -> str:
    cells = [
        "{mean:,.1f} ± {deviation:,.1f}".format(**row[name])
        + f" ({row[name]['steps']:,} steps)" * bool(row[name]["steps"])
        for name in _PLAYERS
    ]
    return f"| {row['game']} | {row['measure']} | {' | '.join(cells)} |"


def _summarize_episodes(episodes: Iterable[EpisodeResult]) -> dict[str, float]:
    values = [each.reward if each.score is None else each.score for each in episodes if each.finished]
    return {"mean": fmean(values), "deviation": stdev(values)}


def main(arguments: list[str]) -> int:
    options = tyro.cli(SuiteOptions, args=arguments)
    try:
        if options.minutes <= 0 or options.episodes < 2 or options.max_steps < 1:
            raise InputError(
                "expected --minutes above 0, --episodes of 2 or more, and --max-steps of 1 or more"
            )
        directory = create_output_directory("suite")
        print(f"| game | measure | {' | '.join(_PLAYERS)} |\n{'|---' * (2 + len(_PLAYERS))}|")
        for index, rom in enumerate(options.roms):
            row = compare_on_game(Setup(rom=rom), options, directory / f"{index}-{rom.stem}")
            print(format_row(row), flush=True)
    except (MsxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
