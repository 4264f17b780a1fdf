"""The kernel for grey frames of observation version 2, in which every display pixel counts."""

import numpy as np
from numpy.typing import NDArray

from pyagent.video import grid
from pyagent.video.kernels.background import draw_background_line
from pyagent.video.kernels.frame import MIN_SPRITE_BRIGHTNESS, draw_line, load_luminances, load_sprite_levels
from pyagent.video.kernels.palette import build_resolved_luts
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
from pyagent.video.kernels.sprites import list_sprites, resolve_sprite_line
from pyagent.video.layout import HEIGHT, PARAMETERS, WIDTH

# Rows of the geometry table: the bounds of the output pixels, and the output column of each display column.
type Geometry = NDArray[np.int32]
_ROW_EDGES, _COLUMN_EDGES, _COLUMN_BOXES = range(3)
# The least difference in grey level between two different colours of a 16-colour palette.
COLOUR_SEPARATION = 10
_MAX_SPRITE_WIDTH = 32
_RECIPROCALS = 1 / np.arange(grid.WIDTH + 1).clip(1)


def build_geometry(frame_format: grid.FrameFormat, lines: int) -> Geometry:
    rows, columns = frame_format.compute_box_edges(lines, rgb=False)
    geometry = np.zeros((_COLUMN_BOXES + 1, grid.WIDTH + 1), np.int32)
    geometry[_ROW_EDGES, : len(rows)] = rows - (grid.MAX_LINES - lines) // 2
    geometry[_COLUMN_EDGES, : len(columns)] = columns
    geometry[_COLUMN_BOXES, columns[0] : columns[-1]] = np.arange(len(columns) - 1).repeat(np.diff(columns))
    return geometry


@kernel
def _separate_colours(work: Bytes, words: Words) -> None:
    """Mix each of 16 luminances with its rank. Several of an MSX1's colours have the same luminance."""
    palette, levels, keys = work[PALETTE], work[PALETTE_LUT], words[SPANS:]
    for c in range(16):
        colour = as_int(palette[3 * c]) << 16 | as_int(palette[3 * c + 1]) << 8 | as_int(palette[3 * c + 2])
        keys[c] = as_int(levels[c]) << 24 | colour
    for c in range(16):
        rank = 0
        for other in range(16):
            rank += keys[other] < keys[c]
        levels[c] = as_int(levels[c]) * (255 - 15 * COLOUR_SEPARATION) // 255 + rank * COLOUR_SEPARATION


@kernel
def _overlay_sprite_line(
    plan: Plan, geometry: Geometry, y: int, levels: Bytes, words: Words, row: Bytes
) -> None:
    """Raise each pixel of `row` to the brightest sprite pixel of line y in its box."""
    edges = geometry[_COLUMN_EDGES]
    left, right = as_int(edges[0]), as_int(edges[len(row)])
    for i in range(resolve_sprite_line(plan, y, words)):
        span = words[SPANS + i]
        x, level, pixels = span >> 8 & 255, levels[span & 15], span >> 16
        if x < left:
            x, pixels = left, pixels >> min(left - x, _MAX_SPRITE_WIDTH)
        while pixels and x < right:
            box = np.uint32(geometry[_COLUMN_BOXES, x])
            width = min(edges[box + np.uint32(1)] - x, _MAX_SPRITE_WIDTH)
            if pixels & (1 << width) - 1:
                row[box] = max(row[box], level)
            x, pixels = x + width, pixels >> width


@kernel
def draw_grey_area(
    video: Bytes, plan: Plan, geometry: Geometry, bright: bool, work: Bytes, words: Words, out: Bytes
) -> None:
    """Draw the frame for which `geometry` was built. `plan` must locate every line."""
    if load_luminances(video, plan, work) == 16:
        _separate_colours(work, words)
    build_resolved_luts(video, plan, work)
    list_sprites(video, plan, words)
    line, sums, prefix_sums = work[LINE], work[SUMS].view(np.uint16), words[SPANS:]
    row_edges, column_edges = geometry[_ROW_EDGES], geometry[_COLUMN_EDGES]
    # With bright sprites, the background's levels lie below those of the sprites.
    scale = (MIN_SPRITE_BRIGHTNESS - 1) / 255 if bright else 1.0
    for row in range(out.shape[0]):
        for x in range(grid.WIDTH):
            sums[x] = 0
        for y in range(as_int(row_edges[row]), as_int(row_edges[row + 1])):
            if bright:
                draw_background_line(video, plan, y, work)
            else:
                draw_line(video, plan, y, work, words)
            if plan[PARAMETERS, WIDTH] == 512:
                for x in range(grid.WIDTH):
                    sums[x] += line[2 * x] + line[2 * x + 1] + 1 >> 1
            else:
                for x in range(grid.WIDTH):
                    sums[x] += line[x]
        row_scale, pixels = scale / (row_edges[row + 1] - row_edges[row]), out[row]
        total = prefix_sums[0] = 0
        for x in range(grid.WIDTH):
            total += sums[x]
            prefix_sums[x + 1] = total
        for column in range(len(pixels)):
            left, right = np.uint32(column_edges[column]), np.uint32(column_edges[column + 1])
            mean = (prefix_sums[right] - prefix_sums[left]) * row_scale * _RECIPROCALS[right - left]
            # The small excess over a half rounds ties up, whatever the floating-point error.
            pixels[column] = as_int(mean + 0.5000001)
    if bright:
        load_sprite_levels(plan, work)
        levels = work[RESOLVED_LUT]
        for row in range(out.shape[0]):
            for y in range(max(0, row_edges[row]), as_int(min(plan[PARAMETERS, HEIGHT], row_edges[row + 1]))):
                if words[COUNTS + y]:
                    _overlay_sprite_line(plan, geometry, y, levels, words, out[row])
