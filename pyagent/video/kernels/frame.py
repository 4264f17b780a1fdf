"""Kernels that compose grey and RGB frames from background lines and sprites."""

import numpy as np

from pyagent.video import grid
from pyagent.video.kernels.background import draw_background_line
from pyagent.video.kernels.palette import build_resolved_luts, load_palette
from pyagent.video.kernels.runtime import (
    COUNTS,
    LINE,
    PALETTE,
    PALETTE_LUT,
    RESOLVED_LUT,
    SPANS,
    SUMS,
    Bytes,
    Plan,
    Words,
    as_int,
    kernel,
)
from pyagent.video.kernels.sprites import list_sprites, look_up_sprite_colour, resolve_sprite_line
from pyagent.video.layout import BOXES, HEIGHT, PARAMETERS, SAMPLED, WIDTH
from pyagent.video.vdp import LUMA_WEIGHTS

_COLUMN_EDGES = grid.compute_edges(grid.WIDTH)
_COLUMN_BOXES = grid.compute_box_indices(grid.WIDTH)
MIN_SPRITE_BRIGHTNESS = 160


@kernel
def draw_line(video: Bytes, plan: Plan, y: int, work: Bytes, words: Words) -> None:
    """Draw display line y with its sprites, which `list_sprites` has listed."""
    draw_background_line(video, plan, y, work)
    if not 0 <= y < plan[PARAMETERS, HEIGHT] or words[COUNTS + y] == 0:
        return
    line, wide = work[LINE], plan[PARAMETERS, WIDTH] == 512
    for i in range(resolve_sprite_line(plan, y, words)):
        span = words[SPANS + i]
        even, odd = look_up_sprite_colour(plan, span & 15, work)
        x, pixels = span >> 8 & 255, span >> 16
        while pixels:
            if pixels & 1 and wide:
                line[2 * x], line[2 * x + 1] = even, odd
            elif pixels & 1:
                line[x] = even
            x, pixels = x + 1, pixels >> 1


@kernel
def _downsample_line(plan: Plan, work: Bytes, shift: int, row: Bytes) -> None:
    """Average the line over each output pixel."""
    line = work[LINE]
    if plan[PARAMETERS, WIDTH] == 512:
        wide, line = line, work[SUMS]
        for x in range(256):
            line[x] = wide[2 * x] + wide[2 * x + 1] + 1 >> 1
    # Each quarter of the line is twenty boxes of three pixels, then one of four.
    for quarter in range(4):
        for box in range(20):
            x = 64 * quarter + 3 * box
            row[21 * quarter + box] = (line[x] + line[x + 1] + line[x + 2] + 1) * 21846 >> 16 + shift
        x = 64 * quarter + 60
        row[21 * quarter + 20] = line[x] + line[x + 1] + line[x + 2] + line[x + 3] + 2 >> 2 + shift


@kernel
def load_luminances(video: Bytes, plan: Plan, work: Bytes) -> int:
    """Fill the palette and its LUT, and return the number of colours."""
    palette = work[PALETTE]
    red, green, blue = LUMA_WEIGHTS
    colour_count = load_palette(video, plan, palette)
    for c in range(colour_count):
        work[PALETTE_LUT, c] = (
            red * palette[3 * c] + green * palette[3 * c + 1] + blue * palette[3 * c + 2] >> 8
        )
    return colour_count


@kernel
def load_sprite_levels(plan: Plan, work: Bytes) -> None:
    """Overwrite the resolved LUT with the level of each colour of a bright sprite."""
    brightness = work[RESOLVED_LUT]
    for colour in range(16):
        even, odd = look_up_sprite_colour(plan, colour, work)
        brightness[colour] = MIN_SPRITE_BRIGHTNESS + (max(even, odd) * (256 - MIN_SPRITE_BRIGHTNESS) >> 8)


@kernel
def _overlay_sprites(plan: Plan, work: Bytes, words: Words, out: Bytes) -> None:
    """Raise each output pixel to the brightest sprite pixel in its box."""
    load_sprite_levels(plan, work)
    brightness = work[RESOLVED_LUT]
    for y in range(plan[PARAMETERS, HEIGHT]):
        if words[COUNTS + y] == 0:
            continue
        row = out[plan[BOXES, y]]
        for i in range(resolve_sprite_line(plan, y, words)):
            span = words[SPANS + i]
            x, value = span >> 8 & 255, brightness[span & 15]
            box = np.uint64(_COLUMN_BOXES[x])
            pixels = span >> 16 << x - _COLUMN_EDGES[box]
            while pixels:
                width = _COLUMN_EDGES[box + np.uint64(1)] - _COLUMN_EDGES[box]
                row[box] = max(row[box], value * (pixels & (1 << width) - 1 != 0))
                pixels >>= width
                box += np.uint64(1)


@kernel
def draw_grey(video: Bytes, plan: Plan, bright: bool, work: Bytes, words: Words, out: Bytes) -> None:
    """Draw the (84, 84) frame of observation version 1."""
    load_luminances(video, plan, work)
    build_resolved_luts(video, plan, work)
    list_sprites(video, plan, words)
    for row in range(grid.SIDE):
        y = as_int(plan[SAMPLED, row])
        if bright:
            draw_background_line(video, plan, y, work)
        else:
            draw_line(video, plan, y, work, words)
        _downsample_line(plan, work, 1 if bright else 0, out[row])
    if bright:
        _overlay_sprites(plan, work, words, out)


@kernel
def draw_rgb(video: Bytes, plan: Plan, work: Bytes, words: Words, out: Bytes) -> None:
    """Draw a (212, width, 3) frame, where the width is the mode's own or 256."""
    palette, line = work[PALETTE], work[LINE]
    for colour in range(load_palette(video, plan, palette)):
        work[PALETTE_LUT, colour] = colour
    build_resolved_luts(video, plan, work)
    list_sprites(video, plan, words)
    border = (grid.MAX_LINES - plan[PARAMETERS, HEIGHT]) // 2
    for y in range(grid.MAX_LINES):
        draw_line(video, plan, y - border, work, words)
        if out.shape[1] == plan[PARAMETERS, WIDTH]:
            for x in range(out.shape[1]):
                for channel in range(3):
                    out[y, x, channel] = palette[3 * line[x] + channel]
        else:
            for x in range(256):
                left, right = 3 * line[2 * x], 3 * line[2 * x + 1]
                for channel in range(3):
                    out[y, x, channel] = palette[left + channel] + palette[right + channel] >> 1
