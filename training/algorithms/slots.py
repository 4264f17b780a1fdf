"""The allocation and sampling of a replay buffer's slots."""

import numpy as np
from numpy.typing import NDArray


def allocate_slots(count: int, size: int, capacity: int, generator: np.random.Generator) -> NDArray[np.int64]:
    """Return the slots after the first `size`, and random ones once the buffer is full.

    Random replacement retains some sequences of earlier stages.
    """
    slots = size + np.arange(count)
    return np.where(slots < capacity, slots, generator.integers(capacity, size=count))


def sample_by_priority(
    priorities: NDArray[np.float64], count: int, generator: np.random.Generator
) -> NDArray[np.int64]:
    """Sample indices with replacement, in proportion to `priorities`."""
    cumulative = priorities.cumsum()
    indices: NDArray[np.int64] = cumulative.searchsorted(generator.random(count) * cumulative[-1], "right")
    return indices
