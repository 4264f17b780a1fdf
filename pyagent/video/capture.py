"""Observations from openMSX's own renderer, for games that change the display in mid-frame."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pyagent.video import grid
from pyagent.video.camera import View
from pyagent.video.vdp import LUMA_WEIGHTS, Display

# Where the 256x212 display lies in a 320x240 screenshot.
_LEFT, _TOP = 32, 14
_SIZES = ((320, 240), (640, 480))
_COLUMN_EDGES = grid.compute_edges(grid.WIDTH)
_COLUMN_WIDTHS = np.diff(_COLUMN_EDGES)


def from_screenshot(png: bytes, registers: bytes, view: View, out: NDArray[np.uint8]) -> None:
    """Turn a `screenshot -raw` into `out`, of `view.shape`. The registers give the number of lines.

    A screenshot does not separate sprites from background, so every grey view is plain luminance.
    """
    if out.shape != view.shape or out.dtype != np.uint8:
        raise ValueError(f"expected a uint8 frame of shape {view.shape}, got {out.dtype} {out.shape}")
    lines = Display.from_registers(registers).lines
    display = _crop_display(png)
    if view.kind == "rgb" and out.shape == display.shape:
        out[:] = display
        return
    if view.frame_format.version > 1:
        frame = display if view.kind == "rgb" else display @ np.array(LUMA_WEIGHTS) >> 8
        view.frame_format.resize_frame(frame, lines, out)
        return
    sampled = display[(grid.MAX_LINES - lines) // 2 + grid.compute_sampled_lines(lines)]
    luminance = sampled @ np.array(LUMA_WEIGHTS) >> 8
    sums = np.add.reduceat(luminance, _COLUMN_EDGES[:-1], axis=1)
    out[:] = (sums + _COLUMN_WIDTHS // 2) // _COLUMN_WIDTHS


def _crop_display(png: bytes) -> NDArray[np.uint8]:
    """Return the (212, 256, 3) centre of a screenshot."""
    try:
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            if image.size not in _SIZES:
                width, height = image.size
                raise ValueError(f"expected a screenshot of 320x240 or 640x480, got {width}x{height}")
            pixels = np.asarray(image.convert("RGB"))
    except (OSError, SyntaxError) as error:  # Pillow reports a bad checksum as a SyntaxError
        raise ValueError(f"the screenshot is not a readable PNG: {error}") from error
    if len(pixels) == 480:
        pixels = (pixels[::2, ::2].astype(np.uint16) + pixels[::2, 1::2] >> 1).astype(np.uint8)
    return pixels[_TOP : _TOP + grid.MAX_LINES, _LEFT : _LEFT + grid.WIDTH]
