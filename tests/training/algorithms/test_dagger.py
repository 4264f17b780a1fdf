import copy

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from pyagent.policy import Policy
from tests.training.toy_envs import CueRecallEnvs, create_collector, create_metadata
from training.algorithms.dagger import Distillation
from training.algorithms.replay_buffer import ReplayBuffer
from training.config.learning import DistillationConfig
from training.models.actor_critic import PixelNetwork
from training.models.device import has_bfloat16
from training.models.onnx_io import Exporter

METADATA = create_metadata(3)


class GoalCueEnvs(CueRecallEnvs):
    """The cue is further back than a replayed sequence is long. Goal 1 requires a third action instead."""

    LENGTH = 2 * DistillationConfig().sequence_length + 1

    def observe(self):
        goals = np.arange(self.count) % 2
        values = (
            np.eye(3, dtype=np.float32)[np.where(goals, 2, self.sides)]
            * (self.steps == self.LENGTH - 1)[:, None]
        )
        cells = np.zeros((self.count, 6), np.int64)
        cells[:, 5] = self.sides
        extras = {"values": values, "stage": np.zeros(self.count, np.int32), "cell": cells, "goal": goals}
        return super().observe() | extras

    def apply_actions(self, actions):
        goal_actions = np.where(actions == 2, self.sides, -1)
        return super().apply_actions(np.where(np.arange(self.count) % 2, goal_actions, actions))


def label_steps(observations):
    return 2 * torch.from_numpy(observations["values"])


def create_distillation(**overrides):
    torch.manual_seed(0)
    student = PixelNetwork(3)
    student.accept_goals()
    student.bfloat16_encoder = has_bfloat16(torch.device("cpu"))
    config = DistillationConfig(**{"replay_capacity": 2000} | overrides)
    return student, Distillation(student, label_steps, 6, np.random.default_rng(0), config, (2, 3, 4))


def test_a_student_learns_to_remember_a_cue_and_to_follow_its_goal():
    student, distillation = create_distillation()
    envs, exporter = GoalCueEnvs(8), Exporter(student)
    collector = create_collector(envs)
    for _ in range(200):
        distillation.learn(collector.collect_rollout(Policy(exporter.export(METADATA)), 0, 32))
        if len(envs.successes) > 50 and np.mean(envs.successes[-50:]) > 0.9:
            break
    assert np.mean(envs.successes[-50:]) > 0.9


@pytest.fixture(scope="module")
def rollout():
    policy = Policy(Exporter(PixelNetwork(3)).export(METADATA))
    return create_collector(GoalCueEnvs(2)).collect_rollout(policy, 0, 32)


def distil_once(rollout, **overrides):
    student, distillation = create_distillation(replay_capacity=8, batch_size=4, replay_ratio=1, **overrides)
    distillation.start_phase()
    assert np.isfinite(list(distillation.learn(rollout).values())).all()
    return Exporter(student).export(METADATA)


def test_distillation_is_deterministic_for_a_seed(rollout):
    assert distil_once(rollout) == distil_once(rollout)


@pytest.mark.parametrize(
    "override",
    [
        {"adaptive_temperature": False},
        {"logit_scale": 1},
        {"auxiliary_weight": 0},
        {"ema_max_window": 1},
        {"prioritized_replay": False},
        {"blank_state_sequences": 0},
    ],
    ids=str,
)
def test_disabling_a_mechanism_changes_the_policy(rollout, override):
    assert distil_once(rollout, **override) != distil_once(rollout)


@pytest.mark.parametrize(("prioritized", "expected"), [(True, 3 * 0.5 / (3 * 0.5 + 7 * 0.1)), (False, 1 / 8)])
def test_replay_samples_by_loss_and_failure(rollout, prioritized, expected):
    config = DistillationConfig(replay_capacity=8, prioritized_replay=prioritized)
    buffer, rollout = ReplayBuffer(config, np.random.default_rng(0)), copy.deepcopy(rollout)
    rollout.rewards[3, 1] = -1
    buffer.add_rollout(rollout)
    buffer.update_losses(np.arange(8), 0.4 * (np.arange(8) == 1))
    assert np.mean(buffer.sample_slots(20_000) == 1) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("override", [{"rollout_length": 12}, {"blank_state_sequences": 32}])
def test_inconsistent_sizes_are_rejected(override):
    with pytest.raises(ValidationError, match=next(iter(override))):
        DistillationConfig(**override)
