"""Steps per second of the explorer, of PPO, and of sb3-contrib's RecurrentPPO on our env."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import gymnasium
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv

from pyagent.emulator.client import Setup
from pyagent.system import get_cpu_count
from training.config.settings import Settings
from training.models.actor_critic import PixelNetwork

from .commands import build_command, train_ppo
from .stepping import make_env

ENV_COUNT = 16


def measure_explorer(setup: Setup, seconds: float) -> float:
    """Return steps per second and core."""
    with tempfile.TemporaryDirectory() as directory:
        command = build_command(setup, "explore", "--json", "--minutes", seconds / 60, "--run", directory)
        output = subprocess.run(command, capture_output=True, check=True).stdout
    return float(json.loads(output)["steps_per_second"]) / get_cpu_count()


def measure_ppo(setup: Setup, seconds: float) -> float:
    """Return steps per second after the first update."""
    with tempfile.TemporaryDirectory() as directory:
        first, *_, last = train_ppo(setup, Path(directory), ENV_COUNT, seconds)
    return float((last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"]))


class _PixelEncoder(BaseFeaturesExtractor):
    def __init__(self, space: gymnasium.Space[object]) -> None:
        network = PixelNetwork(1)
        super().__init__(space, network.feature_size)
        self.layers = torch.nn.Sequential(
            network.convolutions, torch.nn.Flatten(), network.features, network.norm, torch.nn.ReLU()
        )
        # Stable-Baselines3 cannot initialise channels-last weights.
        self.layers.to(memory_format=torch.contiguous_format)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.layers(observations)
        return features


@contextmanager
def open_recurrent_ppo(setup: Setup, seed: int = 0) -> Iterator[RecurrentPPO]:
    """Yield the baseline on our env, with our network and hyperparameters."""
    defaults = Settings()
    rollout_steps = ENV_COUNT * defaults.ppo.rollout_length
    with closing(DummyVecEnv([lambda: make_env(setup)] * ENV_COUNT)) as envs:
        model = RecurrentPPO(
            "CnnLstmPolicy",
            envs,
            n_steps=defaults.ppo.rollout_length,
            batch_size=rollout_steps // defaults.ppo.minibatches,
            n_epochs=defaults.ppo.epochs,
            learning_rate=defaults.ppo.learning_rate,
            ent_coef=defaults.ppo.entropy_weight,
            seed=seed,
            policy_kwargs={
                "features_extractor_class": _PixelEncoder,
                "net_arch": [],
                "lstm_hidden_size": defaults.memory,
                "shared_lstm": True,
                "enable_critic_lstm": False,
            },
        )
        # The default logger creates a directory at each call of `learn`.
        model.set_logger(Logger(None, []))
        yield model


def measure_recurrent_ppo(setup: Setup, seconds: float) -> float:
    """Return steps per second after the first update."""
    with open_recurrent_ppo(setup) as model:
        rollout_steps = model.n_envs * model.n_steps
        model.learn(rollout_steps)
        start_time, initial_steps = time.perf_counter(), model.num_timesteps
        while time.perf_counter() - start_time < seconds:
            model.learn(rollout_steps, reset_num_timesteps=False)
        return (model.num_timesteps - initial_steps) / (time.perf_counter() - start_time)
