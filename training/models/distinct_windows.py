"""Convolutions on the CPU that evaluate each distinct input window of a batch once.

Most of a game's frame repeats, in time and within the frame. The results and gradients are those of dense
convolutions, up to rounding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pyagent.compilation import compile_cached
from training.models.row_gather import gather_rows

# Of the first layer's windows. Above it, as in a scrolling scene, dense convolutions are faster.
_MAX_DISTINCT_FRACTION = 0.25
# Of the hash, one for each element of a window.
_MULTIPLIERS = np.random.default_rng(0).integers(2**32, size=64, dtype=np.uint32) | np.uint32(1)


class ConvolutionLayer(NamedTuple):
    filters: Tensor  # (output channel, input channel, size, size)
    bias: Tensor | None
    stride: int


def convolve_distinct_windows(observations: Tensor, layers: Sequence[ConvolutionLayer]) -> Tensor | None:
    """Apply `layers`, each with a ReLU, to uint8 `observations` (time, env, 4, height, width).

    Return channels-last feature maps (time * env, features), or None if too few windows repeat.
    """
    # A grid element is a pixel's four channels at first, and then a row of the previous layer's `outputs`.
    grids = observations.flatten(0, 1).permute(0, 2, 3, 1).contiguous().numpy().view(np.int32)[..., 0]
    outputs = None
    for filters, bias, stride in layers:
        max_fraction = _MAX_DISTINCT_FRACTION if outputs is None else 1.0
        windows, grids = _find_distinct_windows(
            grids, observations.shape[1], filters.shape[-1], stride, max_fraction, _MULTIPLIERS
        )
        if not len(windows):
            return None
        if outputs is None:
            inputs = torch.from_numpy(windows.view(np.uint8)).float()
        else:
            inputs = gather_rows(outputs, windows)
        outputs = nn.functional.linear(inputs, filters.permute(0, 2, 3, 1).flatten(1), bias).relu_()
    assert outputs is not None
    return gather_rows(outputs, grids)


@compile_cached
def _find_distinct_windows(
    grids: NDArray[np.int32],
    env_count: int,
    size: int,
    stride: int,
    max_fraction: float,
    multipliers: NDArray[np.uint32],
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the distinct windows (row, size * size) of square `grids`, and the row of each window.

    Row 0 is padding. No windows are returned if more than `max_fraction` of them are distinct.
    """
    grid_count, width, _ = grids.shape
    output_width, area = (width - size) // stride + 1, size * size
    rows = np.empty((grid_count, output_width, output_width), np.int32)
    max_count = int(max_fraction * rows.size)
    windows = np.empty((max_count + 2, area), np.int32)
    windows[0] = 0
    hash_bits = int(np.log2(max_count + 1)) + 2
    table = np.zeros(1 << hash_bits, np.int32)  # of rows, with linear probing
    changes = np.ones(width, np.int32)  # of each column of a band, since the env's previous step
    count = 0
    # Unsigned indices spare numba's check for negative ones, which prevents vectorisation.
    for grid in range(grid_count):
        for y in range(output_width):
            if grid >= env_count:
                changes[:] = 0
                for line in range(y * stride, y * stride + size):
                    for column in range(width):
                        changes[column] |= grids[grid, line, column] ^ grids[grid - env_count, line, column]
            for x in range(output_width):
                difference = 0
                for column in range(size):
                    difference |= changes[np.uintp(x * stride + column)]
                if not difference:
                    rows[grid, y, x] = rows[grid - env_count, y, x]
                    continue
                candidate = np.uintp(count + 1)
                for line in range(size):
                    for column in range(size):
                        windows[candidate, np.uintp(line * size + column)] = grids[
                            grid, np.uintp(y * stride + line), np.uintp(x * stride + column)
                        ]
                digest = np.uint64(0)
                for index in range(area):
                    digest += np.uint64(np.uint32(windows[candidate, index])) * np.uint64(multipliers[index])
                slot = np.int64(digest * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - hash_bits))
                while table[slot]:
                    row, mismatch = np.uintp(table[slot]), 0
                    for index in range(area):
                        mismatch |= windows[row, index] ^ windows[candidate, index]
                    if not mismatch:
                        break
                    slot = (slot + 1) & (len(table) - 1)
                if not table[slot]:
                    if count == max_count:
                        return windows[:0], rows
                    count += 1
                    table[slot] = count
                rows[grid, y, x] = table[slot]
    return windows[: count + 1], rows
