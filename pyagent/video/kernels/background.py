"""Kernels that draw one line of the display without its sprites, in any screen mode."""

import numpy as np

from pyagent.video import grid
from pyagent.video.kernels.palette import split_colour
from pyagent.video.kernels.runtime import (
    LINE,
    PACKED_LUT,
    PALETTE_LUT,
    RESOLVED_LUT,
    Bytes,
    Plan,
    as_int,
    kernel,
)
from pyagent.video.layout import (
    BLANK,
    BLINK,
    COLOURS,
    HEIGHT,
    LINES,
    MODE,
    NAMES,
    ODD_LINES,
    PARAMETERS,
    PATTERNS,
    SCROLL,
    TEXT_MARGIN,
    WIDTH,
)
from pyagent.video.vdp import Mode

_TEXT40, _TEXT80 = int(Mode.TEXT40), int(Mode.TEXT80)
_SCREEN1, _SCREEN3, _SCREEN5 = int(Mode.SCREEN1), int(Mode.SCREEN3), int(Mode.SCREEN5)
_SCREEN6, _SCREEN8 = int(Mode.SCREEN6), int(Mode.SCREEN8)

# For each pattern byte, its eight pixels as a byte mask.
_PIXEL_MASKS = (grid.BITS * np.uint8(255)).view(np.uint64).ravel()
_EVERY_BYTE = np.uint64(0x0101010101010101)


@kernel
def _read_entry(video: Bytes, plan: Plan, table: int, index: int) -> int:
    return as_int(video[np.uint32(plan[table, np.uint32(index >> 6)] + (index & 63))])


@kernel
def _draw_backdrop_line(video: Bytes, plan: Plan, work: Bytes) -> None:
    even, odd = split_colour(plan, as_int(video[7]))
    left, right, line = work[PALETTE_LUT, even], work[PALETTE_LUT, odd], work[LINE]
    for x in range(256):
        line[2 * x] = left
        line[2 * x + 1] = right


@kernel
def _draw_text_line(video: Bytes, plan: Plan, y: int, work: Bytes) -> None:
    _draw_backdrop_line(video, plan, work)
    scale = plan[PARAMETERS, WIDTH] // 256
    row = y + plan[PARAMETERS, SCROLL] & 7
    for column in range(40 * scale):
        cell = (y >> 3) * 40 * scale + column
        pattern = _read_entry(video, plan, PATTERNS, 8 * _read_entry(video, plan, NAMES, cell) + row)
        foreground, background = work[RESOLVED_LUT, video[7] >> 4], work[RESOLVED_LUT, video[7] & 15]
        if (
            scale == 2
            and plan[PARAMETERS, BLINK]
            and _read_entry(video, plan, COLOURS, cell >> 3) << (cell & 7) & 0x80
        ):
            background = work[PALETTE_LUT, video[12] & 15]
            foreground = work[PALETTE_LUT, video[12] >> 4] if video[12] >> 4 else background
        left = plan[PARAMETERS, TEXT_MARGIN] * scale + 6 * column
        for x in range(6):
            work[LINE, np.uint32(left + x)] = background ^ (foreground ^ background) * (pattern >> 7 - x & 1)


@kernel
def _draw_tile_line(video: Bytes, plan: Plan, y: int, work: Bytes) -> None:
    mode, resolved_lut, tiles = plan[PARAMETERS, MODE], work[RESOLVED_LUT], work[LINE].view(np.uint64)
    y = y + plan[PARAMETERS, SCROLL] & 255
    names = video[np.uint32(plan[NAMES, np.uint32(y >> 4)] + (y & 8) * 4) :]  # a chunk holds two rows
    for column in range(32):
        name = as_int(names[column])
        if mode == _SCREEN1:
            pattern = _read_entry(video, plan, PATTERNS, 8 * name + (y & 7))
            colours = _read_entry(video, plan, COLOURS, name >> 3)
        elif mode == _SCREEN3:
            pattern = 0xF0
            colours = _read_entry(video, plan, PATTERNS, 8 * name + (y >> 2 & 7))
        else:
            index = (y >> 6) * 2048 + 8 * name + (y & 7)
            pattern = _read_entry(video, plan, PATTERNS, index)
            colours = _read_entry(video, plan, COLOURS, index)
        mask = _PIXEL_MASKS[pattern]
        tiles[column] = (
            resolved_lut[colours >> 4] * _EVERY_BYTE & mask | resolved_lut[colours & 15] * _EVERY_BYTE & ~mask
        )


@kernel
def _draw_bitmap_line(video: Bytes, plan: Plan, y: int, work: Bytes) -> None:
    mode, line = plan[PARAMETERS, MODE], work[LINE]
    even, odd = video[plan[LINES, y] :], video[plan[ODD_LINES, y] :]
    if mode == _SCREEN8:
        palette_lut = work[PALETTE_LUT]
        for x in range(128):
            line[2 * x] = palette_lut[even[x]]
            line[2 * x + 1] = palette_lut[odd[x]]
    elif mode == _SCREEN6:
        quads, packed_quads = line.view(np.uint32), work[PACKED_LUT].view(np.uint32)
        for x in range(128):
            quads[x] = packed_quads[even[x]]
    else:
        pairs, packed_pairs = line.view(np.uint16), work[PACKED_LUT].view(np.uint16)
        if mode == _SCREEN5:
            for x in range(128):
                pairs[x] = packed_pairs[even[x]]
        else:
            for x in range(128):
                pairs[2 * x] = packed_pairs[even[x]]
                pairs[2 * x + 1] = packed_pairs[odd[x]]


@kernel
def draw_background_line(video: Bytes, plan: Plan, y: int, work: Bytes) -> None:
    """Draw display line y, or the backdrop when that lies in the border."""
    mode = plan[PARAMETERS, MODE]
    if plan[PARAMETERS, BLANK] or not 0 <= y < plan[PARAMETERS, HEIGHT]:
        _draw_backdrop_line(video, plan, work)
    elif mode >= _SCREEN5:
        _draw_bitmap_line(video, plan, y, work)
    elif mode in (_TEXT40, _TEXT80):
        _draw_text_line(video, plan, y, work)
    else:
        _draw_tile_line(video, plan, y, work)
