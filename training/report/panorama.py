"""Joins the frames of a room that scrolls into one picture."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

type Point = tuple[int, int]

# A view that would extend the picture past this is left out, as a wrong scroll position would.
_MAX_PIXELS = 1 << 22
# A pixel's quality. A frame can lag behind the scroll position, so a still view replaces a moving one.
_UNSEEN, _MOVING, _STILL = range(3)


class Panorama:
    def __init__(self, box: tuple[int, int, int, int]) -> None:
        """`box` is the left, top, width and height of the part of a frame that scrolls."""
        self._box = box
        self.origin: Point = (0, 0)  # the position in the room of the top left pixel
        self._canvas = np.zeros((0, 0, 4), np.uint8)  # RGB, then the quality
        self._previous_position: Point | None = None

    @property
    def pixels(self) -> NDArray[np.uint8]:
        """Shaped (height, width, 3), and black where no view has been."""
        return self._canvas[..., :3]

    def add_view(self, position: Point, capture_frame: Callable[[], NDArray[np.uint8]]) -> None:
        """Call this at each step. `position` is that of the box in the room."""
        quality = _STILL if position == self._previous_position else _MOVING
        self._previous_position = position
        if not self._extend_canvas(position):
            return
        left, top, width, height = self._box
        x, y = position[0] - self.origin[0], position[1] - self.origin[1]
        region = self._canvas[y : y + height, x : x + width]
        if (is_improved := region[..., 3] < quality).any():
            region[is_improved, :3] = capture_frame()[top : top + height, left : left + width][is_improved]
            region[is_improved, 3] = quality

    def _extend_canvas(self, position: Point) -> bool:
        """Return whether the canvas now covers the view at `position`."""
        old_origin = np.array(self.origin if self._canvas.size else position)
        old_end = old_origin + self._canvas.shape[1::-1]
        origin, end = np.minimum(old_origin, position), np.maximum(old_end, np.add(position, self._box[2:]))
        if int(end[0] - origin[0]) * int(end[1] - origin[1]) > _MAX_PIXELS:
            return False
        (left, top), (right, bottom) = old_origin - origin, end - old_end
        if left or top or right or bottom:
            self._canvas = np.pad(
                self._canvas, ((top, bottom), (left, right), (0, 0)), constant_values=_UNSEEN
            )
            self.origin = int(origin[0]), int(origin[1])
        return True
