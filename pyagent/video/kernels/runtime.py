"""Kernel compilation, and the work buffers that the kernels share.

A line kernel writes `palette_lut[colour]` for each pixel. If the LUT holds luminances, the result is a grey
line; if it is the identity, a line of palette indices. No kernel checks bounds: the caller passes a message
of exactly the size for which the plan was built.
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pyagent.compilation import compile_cached
from pyagent.video import grid

type Bytes = NDArray[np.uint8]
type Plan = NDArray[np.int32]
type Words = NDArray[np.int64]

# Rows of the byte buffer.
PALETTE, PALETTE_LUT, RESOLVED_LUT, PACKED_LUT, LINE, SUMS = range(6)
# Offsets in the word buffer: the sprite count of each line, eight slots a line, and one line's spans.
COUNTS, SLOTS, SPANS = 0, grid.MAX_LINES, 9 * grid.MAX_LINES

# numba compiles int() of a byte to a byte, which would cause a second specialisation or an overflow.
as_int = cast(Callable[[Any], int], np.int64)

# numba's cache detects a change in a kernel's own file, but not in the kernels and constants that it imports.
_SOURCE_CRC = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py")))))


def compile_function[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on the first call, and cache the result on disk if numba finds a writable directory."""
    function.__qualname__ += f"_{_SOURCE_CRC:08x}"  # part of the names of its cache files
    return compile_cached(function, error_model="numpy", **options)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that allocates nothing. Reference counting would cost more than drawing a line."""
    return compile_function(function, _nrt=False)


def allocate_buffers() -> tuple[Bytes, Words]:
    """Return the work buffers for the frame kernels. They hold no state between calls."""
    return np.zeros((SUMS + 1, 1024), dtype=np.uint8), np.zeros(SPANS + grid.WIDTH + 1, dtype=np.int64)
