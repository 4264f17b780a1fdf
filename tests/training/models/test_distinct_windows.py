import numpy as np
import pytest
import torch

from training.models.actor_critic import ENCODER_SHAPES, PixelNetwork
from training.models.distinct_windows import ConvolutionLayer, convolve_distinct_windows


def create_observations(length, env_count):
    """Each env has its own floor, a sprite that moves, and single pixels that change in one channel."""
    generator = np.random.default_rng(0)
    pixels = np.zeros((length, env_count, 84, 84, 4), np.uint8)
    pixels[:, :, 78:] = generator.integers(256, size=(1, env_count, 6, 84, 1))
    for t, env in np.ndindex(length, env_count):
        pixels[t, env, 30:36, 5 * t : 5 * t + 6] = generator.integers(256, size=(6, 6, 4))
        pixels[t, env, *generator.integers((84, 84, 4))] += 1
        pixels[t, env, 83, 83, 3] = t
    return torch.from_numpy(pixels).permute(0, 1, 4, 2, 3)


def get_layers(network):
    return [ConvolutionLayer(each.weight, each.bias, each.stride[0]) for each in network.convolutions[::2]]


@pytest.mark.parametrize("encoder", ENCODER_SHAPES)
@pytest.mark.parametrize(("length", "env_count"), [(1, 1), (1, 4), (6, 1), (5, 3)])
def test_outputs_and_gradients_are_those_of_dense_convolutions(encoder, length, env_count):
    torch.manual_seed(0)
    network, observations = PixelNetwork(3, encoder), create_observations(length, env_count)
    parameters = list(network.convolutions.parameters())
    for parameter in parameters:  # biases start at zero
        parameter.data += 0.02 * torch.randn_like(parameter)
    expected = network.convolutions(observations.flatten(0, 1).float()).permute(0, 2, 3, 1).flatten(1)
    actual = convolve_distinct_windows(observations, get_layers(network))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)
    output_gradient = torch.randn_like(expected)
    for actual_gradient, expected_gradient in zip(
        *(torch.autograd.grad(each, parameters, output_gradient) for each in (actual, expected)), strict=True
    ):
        assert (actual_gradient - expected_gradient).norm() < 1e-3 * expected_gradient.norm()


def test_frames_with_few_repeated_windows_are_left_to_dense_convolutions():
    noise = torch.from_numpy(np.random.default_rng(0).integers(256, size=(2, 2, 4, 84, 84), dtype=np.uint8))
    assert convolve_distinct_windows(noise, get_layers(PixelNetwork(3))) is None
