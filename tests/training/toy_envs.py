"""Toy envs, and functions that collect rollouts from them without an emulator."""

import numpy as np
import pytest
import torch

from pyagent.emulator.game import Action
from pyagent.policy import Policy, PolicyMetadata
from pyagent.state.features import MOTION_SIZE, TERRAIN_SIZE, count_tiles
from training.models.onnx_io import Exporter
from training.sampling.collector import Collector, StepOutcome

TILE_COUNT = count_tiles(1)


@pytest.fixture(autouse=True)
def use_one_thread():
    """On a busy machine, thread synchronisation makes small batches many times slower."""
    torch.set_num_threads(1)


def create_state_observations(count):
    return {
        "tiles": np.zeros((count, TILE_COUNT), np.int32),
        "motion": np.zeros((count, MOTION_SIZE), np.float32),
        "terrain": np.zeros((count, TERRAIN_SIZE), np.uint8),
    }


def create_metadata(action_count):
    return PolicyMetadata(
        game="toy",
        rom_sha1="0" * 40,
        machine="none",
        frame_rate=60,
        frameskip=4,
        actions=tuple(Action(name=f"A{number}", keys="00" * 11) for number in range(action_count)),
        observation="toy",
    )


def export_policy(network):
    return Policy(Exporter(network).export(create_metadata(network.action_count)))


def create_collector(envs, seed=0):
    return Collector(envs, np.random.default_rng(seed))


class FrameStackEnvs:
    """Envs that render one frame a step. Subclasses define `frame`, `act` and optionally `begin`."""

    def __init__(self, count, seed=0):
        self.count = count
        self.generator = np.random.default_rng(seed)
        self.stacks = np.zeros((count, 4, 84, 84), np.uint8)
        self.steps = np.zeros(count, int)
        self.restart_episodes(list(range(count)))

    def observe(self):
        return {"pictures": self.stacks.copy()}

    def step(self, actions):
        self.steps += 1
        outcome = self.apply_actions(actions)
        self.stacks[:, :-1] = self.stacks[:, 1:]
        self.stacks[:, -1] = [self.render_frame(index) for index in range(self.count)]
        return outcome

    def restart_episodes(self, indices):
        for index in indices:
            self.steps[index] = 0
            self.start_episode(index)
            self.stacks[index] = self.render_frame(index)
        return []

    def start_episode(self, index):
        pass


class NoiseEnvs(FrameStackEnvs):
    """Random frames. Episodes terminate and truncate at random."""

    def render_frame(self, index):
        return self.generator.integers(256, size=(84, 84), dtype=np.uint8)

    def apply_actions(self, actions):
        samples = self.generator.random(self.count)
        return StepOutcome(samples.astype(np.float32), samples < 0.06, samples > 0.94)


class CueRecallEnvs(FrameStackEnvs):
    """The first frame is bright on one side. After it has left the stack, that side's action is rewarded."""

    LENGTH = 7

    def __init__(self, count):
        self.sides = np.zeros(count, int)
        self.successes = []
        super().__init__(count)

    def start_episode(self, index):
        self.sides[index] = self.generator.integers(2)

    def render_frame(self, index):
        frame = np.zeros((84, 84), np.uint8)
        if self.steps[index] == 0:
            frame[:, 42 * self.sides[index] :][:, :42] = 255
        elif self.steps[index] == self.LENGTH - 1:
            frame[:20] = 255
        return frame

    def apply_actions(self, actions):
        terminated = self.steps == self.LENGTH
        correct = terminated & (actions == self.sides)
        self.successes += correct[terminated].tolist()
        return StepOutcome(correct.astype(np.float32), terminated, np.zeros(self.count, bool))
