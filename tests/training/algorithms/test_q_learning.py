import copy

import numpy as np
import pytest
import torch

from tests.training.toy_envs import TILE_COUNT, create_collector, create_state_observations, export_policy
from training.algorithms.optimizer import DivergenceError
from training.algorithms.q_learning import QLearning, compute_returns
from training.algorithms.transition_buffer import TransitionBuffer
from training.config.learning import TeacherConfig, scale_to_env_count
from training.models.teacher import Teacher
from training.models.tile_table import TileOptimizer, embed_tiles
from training.sampling.collector import StepOutcome

CONFIG = TeacherConfig(replay_capacity=8000, min_replay_steps=1, batch_size=64, minibatches=4)


class CorridorEnvs:
    """Action 1 advances, and the fifth advance is rewarded. Action 2 is fatal. It truncates at 9 steps."""

    def __init__(self, count, epsilon=0.5):
        self.count, self.epsilon = count, epsilon
        self.positions, self.steps = np.zeros((2, count), int)

    def observe(self):
        observations = create_state_observations(self.count)
        observations["tiles"][:, 0] = observations["tiles"][:, -13] = 1 + self.positions
        return observations | {
            "epsilon": np.full(self.count, self.epsilon),
            "follows_terminal": self.steps < 0,
        }

    def step(self, actions):
        self.positions += actions == 1
        self.steps += 1
        rewards = np.float32(self.positions == 5) - (actions == 2)
        terminated = (self.positions == 5) | (actions == 2)
        return StepOutcome(rewards.astype(np.float32), terminated, ~terminated & (self.steps == 9))

    def restart_episodes(self, indices):
        self.positions[indices] = self.steps[indices] = 0
        return []


@pytest.fixture(scope="module")
def teacher():
    torch.manual_seed(0)
    return Teacher(3, TILE_COUNT, CONFIG.temperature)


@pytest.fixture(scope="module")
def rollout(teacher):
    return create_collector(CorridorEnvs(16, epsilon=1)).collect_rollout(export_policy(teacher), 0, 400)


def test_the_values_of_the_best_policy_are_learnt_from_random_play(teacher, rollout):
    teacher = copy.deepcopy(teacher)
    learner = QLearning(teacher, CONFIG, np.random.default_rng(0))
    learner.buffer.add_rollout(rollout)
    learner.learn(60_000, 1)
    envs = CorridorEnvs(5)
    envs.positions[:] = range(5)
    values = teacher(envs.observe()).detach()
    assert values.argmax(1).tolist() == [1] * 5
    assert values.amax(1).tolist() == pytest.approx(CONFIG.gamma ** np.arange(4, -1, -1), abs=0.15)


@pytest.mark.parametrize(
    ("second_action", "terminal", "valid", "expected"),
    [
        (0, False, True, 1 + 0.5 * (4 + 0.8 * (2 + 0.5 * 6 - 4))),
        (1, False, True, 1 + 0.5 * 4),  # the trace stops at an action that the policy would not take
        (0, True, True, 1 + 0.5 * (4 + 0.8 * (2 - 4))),
        (0, False, False, 1 + 0.5 * 4),
    ],
)
def test_returns_match_those_worked_out_by_hand(second_action, terminal, valid, expected):
    action_values = np.array([[[3, 0], [4, 0], [6, 0]]], np.float32)
    sequences = {
        "actions": np.array([[0, second_action, 0]]),
        "log_probs": np.zeros((1, 3), np.float32),
        "rewards": np.array([[1, 2, 99]], np.float32),
        "terminal": np.array([[False, terminal, False]]),
        "valid": np.array([[True, valid, True]]),
    }
    assert compute_returns(action_values, sequences, TeacherConfig(gamma=0.5))[0, 0] == pytest.approx(
        expected
    )


def test_sequences_continue_across_rollouts_and_skip_steps_with_no_successor(teacher):
    buffer = TransitionBuffer(CONFIG, np.random.default_rng(0))
    collector, policy = create_collector(CorridorEnvs(1, epsilon=0.1)), export_policy(teacher)
    rollouts = [collector.collect_rollout(policy, 0, 13) for _ in range(25)]
    for each in rollouts:
        buffer.add_rollout(each)
    assert buffer.size == 20
    for name, source in (("actions", "actions"), ("terminal", "terminated"), ("valid", "truncated")):
        expected = np.concatenate([getattr(each, source) for each in rollouts])[:320, 0]
        actual = buffer.arrays[name][:20, :-1].ravel()
        assert (~actual if name == "valid" else actual).tolist() == expected.tolist()


@pytest.mark.parametrize("source", ["input", "loss"])
def test_a_loss_that_is_not_finite_changes_no_weight(teacher, rollout, source, monkeypatch):
    trained, rollout = copy.deepcopy(teacher), copy.deepcopy(rollout)
    if source == "input":
        rollout.observations["motion"][:] = np.nan
    else:
        monkeypatch.setattr("torch.nn.functional.huber_loss", lambda values, *_, **__: values * np.nan)
    learner = QLearning(trained, CONFIG, np.random.default_rng(0))
    learner.buffer.add_rollout(rollout)
    with pytest.raises(DivergenceError):
        learner.learn(256, 1)
    torch.testing.assert_close(trained.state_dict(), teacher.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("rectify", [False, True])
def test_a_tile_table_agrees_with_autograd(rectify):
    torch.manual_seed(0)
    table, upstream = torch.randn(9, 4), torch.randn(5, 4)
    table[0] = 0
    tiles = np.random.default_rng(0).integers(1, 8, (5, 3, 2), dtype=np.int32)
    tiles[0, 1], tiles[1, 2, 1] = 0, 0
    reference = table.clone().requires_grad_()
    sums = torch.nn.functional.embedding(torch.tensor(tiles), reference, padding_idx=0).sum(2)
    expected = (sums.relu() if rectify else sums).sum(1)
    torch.testing.assert_close(embed_tiles(table, tiles, rectify=rectify), expected)
    expected.backward(upstream)
    TileOptimizer(table, rectify=rectify).step(tiles, upstream, 0.1, 0, 1e-9)
    steps = reference.grad / (reference.grad.square().mean(1, keepdim=True).sqrt() + 1e-9)
    torch.testing.assert_close(table, reference - 0.1 * steps)


@pytest.mark.parametrize(
    ("length", "env_count", "expected"), [(96, 2, 96), (96, 16, 96), (96, 32, 48), (96, 128, 24), (8, 128, 8)]
)
def test_more_envs_shorten_a_rollout_down_to_the_minimum(length, env_count, expected):
    assert scale_to_env_count(length, env_count, 24) == expected
