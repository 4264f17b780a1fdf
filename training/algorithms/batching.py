"""Conversion of rollout arrays to training batches."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyagent.compilation import compile_cached
from training.models.network import LSTM_ROWS, Network, SequenceBatch
from training.sampling.rollout import Rollout


def to_tensor(array: NDArray[Any], network: Network) -> Tensor:
    """Return `array` on the device of `network`."""
    return torch.from_numpy(array).to(next(network.parameters()).device)


def build_batch(rollout: Rollout, env_indices: NDArray[np.int64], network: Network) -> SequenceBatch:
    """Return the inputs of `network` for some envs of a rollout that it collected."""
    stack_indices = rollout.compute_stack_indices()[:, env_indices]
    observations = stack_frames(rollout.observations["pictures"], stack_indices, env_indices, network)
    running_means = None
    if network.adapts_temperature:
        running_means = to_tensor(rollout.state[:, env_indices, LSTM_ROWS:], network)
    return SequenceBatch(
        observations,
        to_tensor(rollout.previous_actions[:, env_indices], network),
        to_tensor(rollout.starts[:, env_indices], network),
        to_tensor(rollout.state[0, env_indices, :LSTM_ROWS], network),
        running_means=running_means,
    )


def stack_frames(
    frames: NDArray[np.uint8],
    stack_indices: NDArray[np.int64],
    env_indices: NDArray[np.int64],
    network: Network,
) -> Tensor:
    """Return observations (time, len(env_indices), FRAME_STACK, 84, 84) from `frames` (row, env, 84, 84).

    `stack_indices` (time, len(env_indices), FRAME_STACK) holds the rows of each observation.
    """
    flattened = frames.reshape(*frames.shape[:2], -1)
    flattened.flags.writeable = False  # like a deserialised array, so that numba compiles one signature
    stacks = _interleave_frames(flattened, np.ascontiguousarray(stack_indices), env_indices).view(np.uint8)
    return to_tensor(stacks.reshape(*stacks.shape[:2], *frames.shape[2:], -1), network).permute(0, 1, 4, 2, 3)


@compile_cached
def _interleave_frames(
    frames: NDArray[np.uint8], stack_indices: NDArray[np.int64], env_indices: NDArray[np.int64]
) -> NDArray[np.uint32]:
    """Pack four frames' pixels into each word: the channels-last layout of the convolutions."""
    stacks = np.empty((len(stack_indices), len(env_indices), frames.shape[2]), np.uint32)
    for t in range(len(stack_indices)):
        for column, env in enumerate(env_indices):
            row, stack = stack_indices[t, column], stacks[t, column]
            a, b, c, d = frames[row[0], env], frames[row[1], env], frames[row[2], env], frames[row[3], env]
            for pixel in range(len(stack)):
                stack[pixel] = a[pixel] | b[pixel] << 8 | c[pixel] << 16 | d[pixel] << 24
    return stacks
