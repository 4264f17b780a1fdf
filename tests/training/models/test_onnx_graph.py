from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from pyagent.policy import MAX_GOALS, Policy
from tests.training.toy_envs import (
    TILE_COUNT,
    NoiseEnvs,
    create_collector,
    create_metadata,
    create_state_observations,
    export_policy,
)
from training.algorithms.batching import build_batch
from training.models.actor_critic import PixelNetwork
from training.models.network import LSTM_ROWS
from training.models.onnx_io import Exporter, load_network
from training.models.teacher import Teacher

RELEASED_DIRECTORY = Path(__file__).parents[2] / "released" / "data"

pytestmark = pytest.mark.filterwarnings("error")


class NoiseWithGoals(NoiseEnvs):
    def observe(self):
        return super().observe() | {"goal": self.generator.integers(MAX_GOALS, size=self.count)}


@pytest.mark.parametrize(
    ("batch_size", "encoder", "hidden_size", "takes_goals"),
    [
        (1, "nature", 64, False),
        (7, "small", 128, False),
        (2, "small", 0, False),
        (3, "small", 16, True),
        (2, "nature", 0, True),
        (2, "patch", 16, True),
    ],
)
def test_onnx_runtime_and_pytorch_agree_across_resets(batch_size, encoder, hidden_size, takes_goals):
    torch.manual_seed(0)
    network = PixelNetwork(11, encoder, hidden_size)
    if takes_goals:
        network.accept_goals()
    network.actor.weight.data *= 100
    for parameter in network.parameters():  # biases and goal embeddings start at zero
        parameter.data += 0.02 * torch.randn_like(parameter)
    onnx.checker.check_model(Exporter(network).export(create_metadata(11)), full_check=True)
    rollout = create_collector(NoiseWithGoals(batch_size)).collect_rollout(export_policy(network), 0, 60)
    assert rollout.starts[1:].sum() > 3
    batch = build_batch(rollout, np.arange(batch_size), network)
    with torch.no_grad():
        logits, values = network.unroll(batch._replace(goals=torch.tensor(rollout.observations["goal"])))
    log_probs = logits.log_softmax(-1).gather(-1, torch.tensor(rollout.actions)[..., None])[..., 0]
    np.testing.assert_allclose(log_probs, rollout.log_probs, atol=1e-4)
    np.testing.assert_allclose(values, rollout.values, atol=1e-4)


@pytest.mark.parametrize("batch_size", [1, 6])
def test_onnx_runtime_and_pytorch_agree_on_a_teacher(batch_size):
    torch.manual_seed(0)
    teacher, generator = Teacher(4, TILE_COUNT, 0.5), np.random.default_rng(0)
    teacher.position_table[1:].normal_(std=0.2)
    observations = {
        name: generator.integers(1, 200, array.shape).astype(array.dtype)
        for name, array in create_state_observations(batch_size).items()
    }
    observations["tiles"][:, 1:3] = observations["tiles"][:, 14:30] = 0  # two objects are absent
    onnx.checker.check_model(Exporter(teacher).export(create_metadata(4)), full_check=True)
    policy = export_policy(teacher)
    output = policy.run(observations, np.zeros(batch_size, np.int64), policy.create_initial_state(batch_size))
    values = teacher(observations).detach()
    np.testing.assert_allclose(output.logits, values / 0.5, atol=1e-4)
    np.testing.assert_allclose(output.value, values.amax(1), atol=1e-4)


@pytest.mark.parametrize("name", ["keep.onnx", "keep-goals.onnx"])
def test_a_released_policy_is_unchanged_by_import_and_export(name):
    network, metadata = load_network(RELEASED_DIRECTORY / name)
    exported = Exporter(network).export(metadata)
    old_weights, new_weights = (
        {each.name: (list(each.dims), each.raw_data) for each in model.graph.initializer}
        for model in (onnx.load(RELEASED_DIRECTORY / name), onnx.load_from_string(exported))
    )
    assert new_weights == old_weights
    released, policy = Policy.load(RELEASED_DIRECTORY / name), Policy(exported)
    generator = np.random.default_rng(0)
    frames = generator.integers(256, size=(5, 4, 84, 84), dtype=np.uint8)
    state = generator.uniform(-1, 1, released.create_initial_state(5).shape).astype(np.float32)
    # Gaps between the running means that give logit scales from the floor up to 1.
    state[:, LSTM_ROWS] = state[:, LSTM_ROWS + 1] * np.array([1, 1.04, 1.06, 1.08, 2])[:, None]
    inputs = {"pictures": frames, "goal": np.arange(5)}, np.arange(5), state
    for actual, expected in zip(policy.run(*inputs), released.run(*inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


def test_the_bfloat16_encoder_approximates_the_policy_file():
    torch.manual_seed(0)
    network = PixelNetwork(3)
    rollout = create_collector(NoiseEnvs(2)).collect_rollout(export_policy(network), 0, 8)
    network.bfloat16_encoder = True
    _, values = network.unroll(build_batch(rollout, np.arange(2), network))
    assert rollout.values.std() > 0.01
    np.testing.assert_allclose(values.detach(), rollout.values, atol=0.003)
