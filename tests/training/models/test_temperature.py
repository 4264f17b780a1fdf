import numpy as np
import pytest
import torch

from tests.training.toy_envs import NoiseEnvs, create_collector, export_policy
from training.algorithms.batching import build_batch
from training.models.actor_critic import PixelNetwork


def compute_logit_scales(max_temperature, frame_indices):
    """Return an exported policy's logit scale at each step of a sequence of random frames."""
    torch.manual_seed(0)
    network = PixelNetwork(3)
    network.lstm.bias_hh_l0.data[:] = 0
    network.actor.weight.data[:], network.actor.bias.data[:] = 0, 1
    network.set_max_temperature(max_temperature)
    policy = export_policy(network)
    bright = np.random.default_rng(0).random((max(frame_indices) + 1, 1, 4, 84, 84)) < 0.05
    frames = 255 * bright.astype(np.uint8)
    state, scales = policy.create_initial_state(1), []
    for index in frame_indices:
        logits, _, state = policy.run({"pictures": frames[index]}, np.zeros(1, np.int64), state)
        scales.append(logits[0, 0])
    return np.array(scales)


@pytest.mark.parametrize("loop", [[0], [0] * 10 + [1] * 10])
def test_a_loop_raises_the_temperature_until_the_frame_changes(loop):
    scales = compute_logit_scales(6, loop * (800 // len(loop)) + [2] * 40)
    assert (scales[:200] == 1).all()
    assert scales[700:800].mean() < 0.25
    assert scales.min() == pytest.approx(1 / 6)
    assert scales[-1] == 1


def test_a_policy_that_progresses_keeps_its_temperature():
    assert (compute_logit_scales(6, np.arange(800) // 80) == 1).all()


def test_a_max_temperature_of_one_disables_the_adaptation():
    assert (compute_logit_scales(1, [0] * 800) == 1).all()


def test_training_reproduces_the_probabilities_of_a_policy_with_a_raised_temperature(monkeypatch):
    monkeypatch.setattr("training.models.temperature.GAP_THRESHOLD", 3.0)
    torch.manual_seed(0)
    network = PixelNetwork(3)
    network.actor.weight.data *= 100
    network.set_max_temperature(6)
    rollout = create_collector(NoiseEnvs(2)).collect_rollout(export_policy(network), 0, 50)
    batch = build_batch(rollout, np.arange(2), network)

    def compute_error(batch):
        log_probs = network.unroll(batch)[0].detach().log_softmax(-1).numpy()
        selected = np.take_along_axis(log_probs, rollout.actions[..., None], -1)[..., 0]
        return np.abs(selected - rollout.log_probs).max()

    assert compute_error(batch) < 1e-4 < 0.01 < compute_error(batch._replace(running_means=None))
