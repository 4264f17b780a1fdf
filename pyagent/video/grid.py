"""The sampling grid that maps display pixels to the pixels of an observation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SIDE = 84
WIDTH = 256
MAX_LINES = 212
WHOLE_FRAME = (0, 0, WIDTH, MAX_LINES)
# A version is added when the same video memory would give a policy a different observation.
OBSERVATION_VERSIONS = (1, 2)
# For each pattern byte, its eight pixels from the left.
BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)


def compute_edges(length: int, box_count: int = SIDE) -> NDArray[np.int64]:
    """Return the `box_count` + 1 bounds of the boxes that cover `length` source pixels."""
    return np.arange(box_count + 1, dtype=np.int64) * length // box_count


def compute_box_indices(length: int) -> NDArray[np.int64]:
    """Return the index of the box that contains each source pixel."""
    return np.repeat(np.arange(SIDE, dtype=np.int64), np.diff(compute_edges(length)))


def compute_sampled_lines(lines: int) -> NDArray[np.int64]:
    """Return the display line at the middle of each output row."""
    return (2 * np.arange(SIDE, dtype=np.int64) + 1) * lines // (2 * SIDE)


@dataclass(frozen=True)
class FrameFormat:
    """Which part of the display a frame shows, at which size, and by which version of the contract."""

    version: int = 1
    size: tuple[int, int] | None = None  # height and width; the default is the view's own
    crop: tuple[int, int, int, int] | None = None  # x, y, width and height, in the (212, 256) RGB frame

    def __post_init__(self) -> None:
        if self.version not in OBSERVATION_VERSIONS:
            raise ValueError(f"expected an observation version in {OBSERVATION_VERSIONS}, got {self.version}")
        if self.version == 1 and (self.size or self.crop):
            raise ValueError("observation version 1 has a fixed size and no crop")
        x, y, width, height = self.crop or WHOLE_FRAME
        if not (0 <= x < x + width <= WIDTH and 0 <= y < y + height <= MAX_LINES):
            raise ValueError(
                f"expected a crop (x, y, width, height) within {WIDTH}x{MAX_LINES} pixels, got {self.crop}"
            )
        if self.size and not (1 <= self.size[0] <= height and 1 <= self.size[1] <= width):
            raise ValueError(f"expected a size (height, width) up to ({height}, {width}), got {self.size}")

    def get_shape(self, rgb: bool) -> tuple[int, ...]:
        _, _, width, height = self.crop or WHOLE_FRAME
        if rgb:
            return (*(self.size or (height, width)), 3)
        return self.size or (min(SIDE, height), min(SIDE, width))

    def compute_box_edges(self, lines: int, rgb: bool) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the row and column bounds of the output pixels in the RGB frame, for a display of `lines`.

        With no crop, a grey frame covers only the active display, unless it has more rows than that.
        """
        rows, columns, *_ = self.get_shape(rgb)
        active_display = (0, (MAX_LINES - lines) // 2, WIDTH, lines)
        x, y, width, height = self.crop or (WHOLE_FRAME if rgb or rows > lines else active_display)
        return y + compute_edges(height, rows), x + compute_edges(width, columns)

    def resize_frame(self, frame: NDArray[np.integer], lines: int, out: NDArray[np.uint8]) -> None:
        """Average a (212, 256) or (212, 256, 3) `frame` over each pixel of `out`."""
        rgb = frame.ndim == 3
        rows, columns = self.compute_box_edges(lines, rgb)
        sums = np.add.reduceat(frame[: rows[-1], : columns[-1]], rows[:-1], axis=0, dtype=np.int32)
        sums = np.add.reduceat(sums, columns[:-1], axis=1)
        areas = np.outer(np.diff(rows), np.diff(columns)).reshape(*out.shape[:2], *[1] * rgb)
        out[:] = (sums + areas // 2) // areas


# Movies store frames in this format.
VERSION_1 = FrameFormat()
