"""Tiny runs that really have each problem: a toy corridor, through the real learner and metrics.

`python -m tests.training.report.failure_fixtures [NAME...]` records their rows again, in rows/.
"""

import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from pyagent.policy import Policy
from tests.training.toy_envs import FrameStackEnvs, create_collector, create_metadata
from training.algorithms.ppo import Ppo
from training.callbacks import MetricsCallback
from training.config.learning import PpoConfig
from training.models.actor_critic import PixelNetwork
from training.models.onnx_io import Exporter
from training.run.budget import Budget, Deadline
from training.run.directory import METRICS_FILE
from training.run.metrics import MetricsWriter
from training.run.rows import Phase
from training.sampling.collector import StepOutcome
from training.sampling.sampler import Batch

ROWS = Path(__file__).parent / "rows"
LEFT, RIGHT, ATTACK = range(3)
ROOMS, TIME_LIMIT = 11, 24


@dataclass(frozen=True)
class FailureFixture:
    weights: dict = field(default_factory=dict)  # the user's own
    ppo: dict = field(default_factory=dict)
    fatal_room: int | None = None
    reward_noise: float = 0.0  # the spread of a reward that nothing on screen predicts
    saturated_lstm: bool = False  # its output gates start saturated, where no gradient reaches them


FAILURE_FIXTURES = {
    "healthy": FailureFixture(),
    # Each move costs more than a room pays, and there is no entropy bonus.
    "collapse": FailureFixture({"move": -2}, {"entropy_weight": 0, "learning_rate": 3e-3}),
    "blind-critic": FailureFixture(reward_noise=30),
    "dead-lstm": FailureFixture(saturated_lstm=True),
    "instant-ends": FailureFixture(fatal_room=0),
    # Room 1 has a candle that never runs out.
    "farming": FailureFixture({"score": 10}),
    # The corridor has no key.
    "silent-reward": FailureFixture({"key": 10}),
}


class Corridor(FrameStackEnvs):
    """Rooms in a row, with the goal in the last. A frame shows the room, furthest room and time."""

    def __init__(self, count, fixture):
        self.fixture = fixture
        usual = {
            "new_room": 1,
            "stage": 5,
            "score": 0,
            "move": 0,
            "key": 0,
            "reward_noise": fixture.reward_noise,
        }
        self.weights = usual | fixture.weights
        self.room, self.furthest = np.zeros((2, count), int)
        self.earned = np.zeros((count, len(self.weights)))
        super().__init__(count)

    def start_episode(self, i):
        self.room[i] = self.furthest[i] = self.earned[i] = 0

    def render_frame(self, i):
        frame = np.zeros((84, 84), np.uint8)
        for row, width in enumerate((7 * self.room[i], 7 * self.furthest[i], 3 * self.steps[i])):
            frame[28 * row : 28 * row + 28, : width + 4] = 255
        return frame

    def apply_actions(self, actions):
        self.died = self.room == self.fixture.fatal_room
        self.room = np.maximum(0, self.room + (actions == RIGHT) - (actions == LEFT))
        new, self.furthest = self.room > self.furthest, np.maximum(self.room, self.furthest)
        self.won = self.room == ROOMS - 1
        noise, never = self.generator.normal(size=self.count), np.zeros(self.count)
        candle = (actions == ATTACK) & (self.room == 1)
        events = np.stack([new, self.won, candle, actions != ATTACK, never, noise], axis=1)
        rewards = events * list(self.weights.values())
        self.earned += rewards
        # The time is on screen, so its end is the game's own.
        ended = self.won | self.died | (self.steps == TIME_LIMIT)
        return StepOutcome(rewards.sum(axis=1).astype(np.float32), ended, never.astype(bool))

    def restart_episodes(self, indices):
        episodes = [
            {
                "steps": int(self.steps[i]),
                "reason": "goal" if self.won[i] else "death" if self.died[i] else "game_over",
                "rooms": int(self.furthest[i]) + 1,
                "stages_cleared": int(self.won[i]),
                "rewards": dict(zip(self.weights, self.earned[i].tolist(), strict=True)),
            }
            for i in indices
            if self.steps[i]
        ]
        super().restart_episodes(indices)
        return episodes


def train_fixture(fixture, run, updates=40):
    """Returns the rows, one for each update."""
    torch.manual_seed(0)
    network = PixelNetwork(3, "small", 32)
    if fixture.saturated_lstm:
        network.lstm.bias_ih_l0.data[-32:] = -30
    ppo = Ppo(network, PpoConfig(minibatches=2, **fixture.ppo), np.random.default_rng(0))
    collector, exporter = create_collector(Corridor(8, fixture)), Exporter(network)
    writer, steps = MetricsWriter(run, 0, ["goal"]), 0
    callback = MetricsCallback(writer, Budget(Deadline(), None, lambda: steps))
    callback.on_phase_start(Phase.PPO, "", steps)
    for update in range(updates):
        rollout = collector.collect_rollout(
            Policy(exporter.export(create_metadata(3))), update, TIME_LIMIT + 1
        )
        steps += rollout.steps
        callback.on_batch(Batch(rollout, [], 0, 0), steps)
        callback.on_metrics(ppo.learn(rollout))
        callback.on_checkpoint(steps)
    return list(writer.recent_rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name in sys.argv[1:] or FAILURE_FIXTURES:
        with tempfile.TemporaryDirectory() as run:
            train_fixture(FAILURE_FIXTURES[name], Path(run))
            shutil.copy(Path(run) / METRICS_FILE, ROWS / f"{name}.jsonl")
