"""Kernels that compute which sprite pixels are visible on each line."""

import numpy as np

from pyagent.video import grid
from pyagent.video.kernels.palette import split_colour
from pyagent.video.kernels.runtime import (
    COUNTS,
    PALETTE_LUT,
    SLOTS,
    SPANS,
    Bytes,
    Plan,
    Words,
    as_int,
    kernel,
)
from pyagent.video.layout import (
    HEIGHT,
    MODE,
    PARAMETERS,
    PLANAR,
    SCROLL,
    SPRITE_ATTRIBUTES,
    SPRITE_COLOURS,
    SPRITE_MODE,
    SPRITE_PATTERNS,
    SPRITES,
    SPRITES_TRANSPARENT,
)
from pyagent.video.vdp import SCREEN8_SPRITE_COLOURS, Mode

_SCREEN8 = int(Mode.SCREEN8)
# For each pattern byte, its pixels as bits with the leftmost lowest.
_LEFT_FIRST = grid.BITS @ (1 << np.arange(8, dtype=np.int64))
_LEFT_FIRST_DOUBLED = grid.BITS @ (3 << 2 * np.arange(8, dtype=np.int64))


@kernel
def _read_sprite_entry(video: Bytes, plan: Plan, table: int, index: int) -> int:
    start = plan[SPRITES + (index & 1), np.uint32(table)]
    return as_int(video[np.uint32(start + (index >> plan[PARAMETERS, PLANAR]))])


@kernel
def list_sprites(video: Bytes, plan: Plan, words: Words) -> None:
    """Put each sprite's rows in the slots of their lines, as the VDP does, until a line is full.

    A slot is `pixels << 16 | x << 8 | colour byte`, with the leftmost pixel lowest and all on the screen.
    """
    for y in range(grid.MAX_LINES):
        words[COUNTS + y] = 0
    mode = plan[PARAMETERS, SPRITE_MODE]
    if mode == 0:
        return
    large, magnified = video[1] >> 1 & 1, video[1] & 1
    expansion_lut = _LEFT_FIRST_DOUBLED if magnified else _LEFT_FIRST
    for sprite in range(32):
        top = _read_sprite_entry(video, plan, SPRITE_ATTRIBUTES, 4 * sprite)
        if top == (208 if mode == 1 else 216):
            break
        left = _read_sprite_entry(video, plan, SPRITE_ATTRIBUTES, 4 * sprite + 1)
        name = _read_sprite_entry(video, plan, SPRITE_ATTRIBUTES, 4 * sprite + 2) & (0xFC if large else 0xFF)
        colour = _read_sprite_entry(video, plan, SPRITE_ATTRIBUTES, 4 * sprite + 3) & 0x8F
        for line in range(8 << large << magnified):
            y = top + 1 + line - plan[PARAMETERS, SCROLL] & 255
            if y >= plan[PARAMETERS, HEIGHT] or words[COUNTS + y] == 4 * mode:
                continue
            row = line >> magnified
            if mode == 2:
                colour = _read_sprite_entry(
                    video, plan, SPRITE_COLOURS + (sprite >> 3), 16 * (sprite & 7) + row
                )
            pixels = expansion_lut[_read_sprite_entry(video, plan, SPRITE_PATTERNS, 8 * name + row)]
            if large:
                right_half = expansion_lut[
                    _read_sprite_entry(video, plan, SPRITE_PATTERNS, 8 * name + row + 16)
                ]
                pixels |= right_half << (8 << magnified)
            x = left - 32 if colour & 0x80 else left
            if x < 0:
                pixels, x = pixels >> -x, 0
            elif x > 224:
                pixels &= (1 << 256 - x) - 1
            words[np.uint32(SLOTS + 8 * y + words[COUNTS + y])] = pixels << 16 | x << 8 | colour
            words[COUNTS + y] += 1


@kernel
def _align_pixels(slot: int, x: int) -> int:
    """Return a slot's pixel mask, shifted so that bit 0 is column x."""
    distance = (slot >> 8 & 255) - x
    if 0 <= distance < 32:
        return slot >> 16 << distance
    return slot >> 16 >> -distance if -32 < distance < 0 else 0


@kernel
def resolve_sprite_line(plan: Plan, y: int, words: Words) -> int:
    """Resolve priority and colour mixing on a line, and return the number of spans that result.

    A span has the form of a slot, and one colour. No two share a pixel, so there are 256 at most.
    """
    slots, spans = words[SLOTS + 8 * y :], words[SPANS:]
    count, total, first = words[COUNTS + y], 0, 0
    # A mixing (CC) sprite shows only after a plain one on the same line.
    while first < count and slots[first] & 0x40:
        first += 1
    visible_mask = 0
    for i in range(first, count):
        slot = slots[np.uint32(i)]
        x, colour, pixels = slot >> 8 & 255, slot & 15, slot >> 16
        if colour == 0 and plan[PARAMETERS, SPRITES_TRANSPARENT]:
            continue
        for j in range(i):
            if visible_mask >> j & 1:
                pixels &= ~_align_pixels(slots[j], x)
        visible_mask |= 1 << i
        if pixels == 0:
            continue
        first_span = total
        spans[np.uint32(total)] = pixels << 16 | x << 8 | colour
        total += 1
        for j in range(i + 1, count):
            other = slots[np.uint32(j)]
            if not other & 0x40:
                break
            overlap = (_align_pixels(other, x) & 0xFFFFFFFF) << 16
            for k in range(first_span, total):
                span = spans[np.uint32(k)]
                if span & ~overlap < 1 << 16:
                    spans[np.uint32(k)] = span | other & 15
                elif span & overlap:
                    spans[np.uint32(k)] = span & ~overlap
                    spans[np.uint32(total)] = span & (overlap | 0xFFFF) | other & 15
                    total += 1
    return total


@kernel
def look_up_sprite_colour(plan: Plan, colour: int, work: Bytes) -> tuple[int, int]:
    if plan[PARAMETERS, MODE] == _SCREEN8:
        colour = as_int(SCREEN8_SPRITE_COLOURS[colour])
    even, odd = split_colour(plan, colour)
    return work[PALETTE_LUT, even], work[PALETTE_LUT, odd]
