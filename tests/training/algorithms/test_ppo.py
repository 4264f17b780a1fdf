import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pyagent.policy import Policy
from tests.training.toy_envs import CueRecallEnvs, NoiseEnvs, create_collector, create_metadata, export_policy
from training.algorithms.batching import build_batch
from training.algorithms.optimizer import DivergenceError
from training.algorithms.ppo import Ppo, compute_advantages, compute_learning_rate
from training.config.learning import PpoConfig
from training.models.actor_critic import PixelNetwork
from training.models.device import limit_torch_threads
from training.models.onnx_io import Exporter


def create_rollout(rewards, values, next_values, terminated=(), truncated=()):
    rows = np.arange(len(rewards))[:, None]
    return SimpleNamespace(
        rewards=np.array(rewards, np.float32)[:, None],
        values=np.array(values, np.float32)[:, None],
        next_values=np.array(next_values, np.float32)[:, None],
        terminated=np.isin(rows, terminated),
        truncated=np.isin(rows, truncated),
    )


def create_network():
    """Return a network whose action probabilities are far from uniform."""
    torch.manual_seed(0)
    network = PixelNetwork(5, hidden_size=32)
    network.actor.weight.data *= 100
    return network


@pytest.mark.parametrize(
    ("ending", "expected"), [({}, 6.5), ({"truncated": [0]}, 6.5), ({"terminated": [0]}, 2)]
)
def test_only_a_terminated_step_does_not_bootstrap(ending, expected):
    rollout = create_rollout([2], [0], [5], **ending)
    assert compute_advantages(rollout, 0.9, 0.95)[0, 0] == pytest.approx(expected)


def test_gae_matches_values_computed_by_hand():
    # With gamma = lambda = 0.5 the TD errors are 1+1-1, 2-2, 0+2-3, 1+4-4, 3+1-5 and 0+3-2.
    # Nothing propagates back over the termination at row 1 or the truncation at row 3.
    rollout = create_rollout(
        [1, 2, 0, 1, 3, 0], [1, 2, 3, 4, 5, 2], [2, 9, 4, 8, 2, 6], terminated=[1], truncated=[3]
    )
    assert compute_advantages(rollout, 0.5, 0.5)[:, 0].tolist() == [1, 0, -0.75, 1, -0.75, 1]


@pytest.mark.parametrize(
    ("progress", "warmup_update", "expected"),
    [(0, None, 1), (0.25, None, 0.75), (1, None, 0.1), (0, 20, 0.1), (0, 520, 0.55), (0.5, 5000, 0.5)],
)
def test_the_learning_rate_warms_up_and_decays(progress, warmup_update, expected):
    config = PpoConfig(learning_rate=1)
    assert compute_learning_rate(config, progress, warmup_update) == pytest.approx(expected)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.05)])
def test_without_lag_the_first_ratio_is_one(bfloat16, tolerance):
    network = create_network()
    network.bfloat16_encoder = bfloat16
    collector, policy = create_collector(NoiseEnvs(3)), export_policy(network)
    collector.collect_rollout(policy, 0, 20)
    rollout = collector.collect_rollout(policy, 0, 30)
    assert rollout.starts[1:].any()
    assert rollout.state.any()
    logits, _ = network.unroll(build_batch(rollout, np.arange(3), network))
    log_probs = logits.log_softmax(-1).gather(-1, torch.tensor(rollout.actions)[..., None])[..., 0]
    np.testing.assert_allclose(np.exp(log_probs.detach().numpy() - rollout.log_probs), 1, atol=tolerance)


def test_gradients_flow_back_through_time_but_not_past_an_episode_start():
    network = create_network()
    rollout = create_collector(NoiseEnvs(1)).collect_rollout(export_policy(network), 0, 12)
    rollout.starts[:] = np.arange(12)[:, None] == 4
    batch = build_batch(rollout, np.arange(1), network)
    frames = batch.observations.float().requires_grad_()
    network.unroll(batch._replace(observations=frames))[1][9].sum().backward()
    assert frames.grad.flatten(1).any(1).tolist() == [4 <= t <= 9 for t in range(12)]


def test_critic_warmup_changes_only_the_critic():
    network = create_network()
    initial = {name: each.clone() for name, each in network.state_dict().items()}
    rollout = create_collector(NoiseEnvs(2)).collect_rollout(export_policy(network), 0, 8)
    Ppo(network, PpoConfig(), np.random.default_rng(0)).learn(rollout, critic_only=True)
    changed = {name for name, each in network.state_dict().items() if not torch.equal(each, initial[name])}
    assert changed == {"critic.weight", "critic.bias"}


def test_a_loss_that_is_not_finite_changes_no_weight():
    network = create_network()
    rollout = create_collector(NoiseEnvs(2)).collect_rollout(export_policy(network), 0, 8)
    invalid_rollout = dataclasses.replace(rollout, rewards=rollout.rewards * np.nan)
    with pytest.raises(DivergenceError):
        Ppo(network, PpoConfig(), np.random.default_rng(0)).learn(invalid_rollout)
    assert all(each.isfinite().all() for each in network.parameters())


@pytest.mark.parametrize("worker_count", [2, 4])
def test_an_update_is_deterministic_for_a_seed_and_a_worker_count(worker_count):
    def train_policy():
        network = create_network()
        rollout = create_collector(NoiseEnvs(4)).collect_rollout(export_policy(network), 0, 16)
        Ppo(network, PpoConfig(epochs=1, minibatches=2), np.random.default_rng(0)).learn(rollout)
        return Exporter(network).export(create_metadata(5))

    limit_torch_threads(worker_count)
    assert torch.get_num_threads() == worker_count // 2
    assert train_policy() == train_policy()


def train_on_cue_recall(hidden_size):
    """Return the final success rate."""
    torch.manual_seed(0)
    network = PixelNetwork(2, hidden_size=hidden_size)
    # The previous action could otherwise carry the cue.
    network.previous_action.weight.data.zero_()
    network.previous_action.weight.register_hook(torch.zeros_like)
    envs = CueRecallEnvs(16)
    collector, exporter = create_collector(envs), Exporter(network)
    ppo = Ppo(network, PpoConfig(minibatches=2, learning_rate=1e-3), np.random.default_rng(0))
    for _ in range(70):
        # Not a multiple of the episode length, so the state has to carry across rollouts.
        ppo.learn(collector.collect_rollout(Policy(exporter.export(create_metadata(2))), 0, 16))
    return np.mean(envs.successes[-300:])


def test_ppo_solves_a_memory_task_only_with_the_lstm():
    assert train_on_cue_recall(32) > 0.9
    assert train_on_cue_recall(0) < 0.62
