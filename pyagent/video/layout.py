"""Which video memory a frame needs, and the offset of each part in the plugin's message.

A table register is not a base that the VDP adds to. Its bits are ANDed with the index, so clearing a low
one mirrors the table. The finest such mirror is 64 bytes, so tables are located in chunks of that size.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pyagent.video import grid
from pyagent.video.vdp import PALETTE_BYTES, REGISTER_COUNT, Display, Mode

HEADER_BYTES = REGISTER_COUNT + PALETTE_BYTES
CHUNK = 64
# One more `debug read_block` (0.2 microseconds) costs as much as this many bytes (6 ns each).
READ_COST = 32

# Rows of a plan. Those from NAMES on hold offsets into the message.
PARAMETERS, SAMPLED, BOXES, NAMES, PATTERNS, COLOURS, LINES, ODD_LINES, SPRITES, ODD_SPRITES = range(10)
# Entries of the PARAMETERS row.
MODE, HEIGHT, WIDTH, BLANK, MSX1, TRANSPARENT, SCROLL, BLINK, SPRITE_MODE, PLANAR = range(10)
SPRITES_TRANSPARENT, TEXT_MARGIN = range(10, 12)
# Entries of the SPRITES rows. The colours take four, of eight sprites each.
SPRITE_ATTRIBUTES, SPRITE_PATTERNS, SPRITE_COLOURS = range(3)

# Reads from memory that is not installed give 0xFF. This is as long as the longest segment.
_UNCONNECTED_MEMORY = b"\xff" * 2048
_ODD_PLANE = 0x10000
_SAMPLED_LINES = {lines: grid.compute_sampled_lines(lines) for lines in (192, 212)}
_LINE_BOXES = {lines: grid.compute_box_indices(lines) for lines in (192, 212)}

# A row and an entry of the plan, then the physical address and the length of what it points to.
_Segment = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class Layout:
    ranges: tuple[tuple[int, int], ...]  # (address, length) in physical video memory, ascending
    size: int  # bytes in the whole message
    plan: NDArray[np.int32]  # (10, MAX_LINES): the parameters and offsets for the kernels
    padding: bytes  # to append to the message, in place of memory that is not installed

    @cached_property
    def plan_without_sprites(self) -> NDArray[np.int32]:
        plan = self.plan.copy()
        plan[PARAMETERS, SPRITE_MODE] = 0
        return plan


def build_layout(display: Display, *, every_line: bool, sprites: bool, max_gap: int = READ_COST) -> Layout:
    """Return the layout for every display line, or for only the sampled ones.

    Ranges that are at most `max_gap` bytes apart are merged.
    """
    sprite_mode = display.sprite_mode if sprites else 0
    lines = list(range(display.lines)) if every_line else _SAMPLED_LINES[display.lines].tolist()
    segments = _locate_background(display, lines) + (_locate_sprites(display) if sprite_mode else [])
    vram_bytes = display.chip.vram_bytes
    spans = [(address, length) for _, _, address, length in segments if address < vram_bytes]
    ranges = _merge_ranges(spans, max_gap)
    size = HEADER_BYTES + sum(length for _, length in ranges)
    unconnected = [(row, entry) for row, entry, address, _ in segments if address >= vram_bytes]

    plan = np.zeros((ODD_SPRITES + 1, grid.MAX_LINES), dtype=np.int32)
    parameters = {
        MODE: display.mode,
        HEIGHT: display.lines,
        WIDTH: display.width,
        BLANK: display.blank,
        MSX1: display.chip.msx1,
        TRANSPARENT: display.background_transparent,
        SPRITES_TRANSPARENT: display.sprites_transparent,
        TEXT_MARGIN: display.chip.text_margin,
        SCROLL: display.scroll,
        BLINK: display.blink_held,
        SPRITE_MODE: sprite_mode,
        PLANAR: display.planar,
    }
    plan[PARAMETERS, list(parameters)] = list(parameters.values())
    plan[SAMPLED, : grid.SIDE] = _SAMPLED_LINES[display.lines]
    plan[BOXES, : display.lines] = _LINE_BOXES[display.lines]
    if ranges:
        rows, entries, addresses, _ = np.array(segments).T
        starts, lengths = np.array(ranges).T
        offsets = HEADER_BYTES + np.cumsum(lengths) - lengths
        range_indices = np.searchsorted(starts, addresses, side="right") - 1
        plan[rows, entries] = offsets[range_indices] + addresses - starts[range_indices]
    for row, entry in unconnected:
        plan[row, entry] = size
    return Layout(ranges, size, plan, _UNCONNECTED_MEMORY if unconnected else b"")


def _merge_ranges(spans: list[tuple[int, int]], max_gap: int) -> tuple[tuple[int, int], ...]:
    """Return the cheapest reads that cover the spans."""
    reads: list[list[int]] = []
    for address, length in sorted(spans):
        if reads and address - reads[-1][1] <= max_gap:
            reads[-1][1] = max(reads[-1][1], address + length)
        else:
            reads.append([address, address + length])
    return tuple((start, end - start) for start, end in reads)


def _get_entry_address(register: int, shift: int, index_bits: int, index: int) -> int:
    """Return the address of an entry in a table whose register gives the address bits from `shift` up."""
    return (register << shift | (1 << shift) - 1) & (-1 << index_bits | index)


def _locate_background(display: Display, lines: list[int]) -> list[_Segment]:
    if display.blank:
        return []
    if display.bitmap:
        return _locate_bitmap(display, lines)
    return _locate_text(display) if display.text else _locate_tiles(display, lines)


def _locate_bitmap(display: Display, lines: list[int]) -> list[_Segment]:
    page = display.registers[2] & (0x3F if display.planar else 0x7F)
    if display.blink_held:
        page &= ~0x20
    mask, scroll = (page << 10 | 0x3FF) & display.address_mask, display.scroll
    segments = [(LINES, y, mask & (0x18000 | (y + scroll & 255) << 7), 128) for y in lines]
    if display.planar:
        segments += [(ODD_LINES, y, address | _ODD_PLANE, 128) for _, y, address, _ in segments]
    return segments


def _locate_chunks(
    display: Display, row: int, register: int, shift: int, index_bits: int, indices: range | set[int]
) -> list[_Segment]:
    mask = display.address_mask
    return [
        (row, i // CHUNK, _get_entry_address(register, shift, index_bits, i) & mask, CHUNK) for i in indices
    ]


def _locate_text(display: Display) -> list[_Segment]:
    r = display.registers
    rows = -(-display.lines // 8)
    segments = _locate_chunks(display, PATTERNS, r[4], 11, 11, range(0, 2048, CHUNK))
    if display.mode is Mode.TEXT40:
        # The names count from 0xC00 and wrap at 4 KB.
        for i in range(0, rows * 40, CHUNK):
            address = _get_entry_address(r[2], 10, 12, i + 0xC00 & 0xFFF) & display.address_mask
            segments.append((NAMES, i // CHUNK, address, CHUNK))
        return segments
    if display.blink_held:
        segments += _locate_chunks(display, COLOURS, r[10] << 8 | r[3], 6, 9, range(0, rows * 10, CHUNK))
    return segments + _locate_chunks(display, NAMES, r[2], 10, 12, range(0, rows * 80, CHUNK))


def _locate_tiles(display: Display, lines: list[int]) -> list[_Segment]:
    r = display.registers
    scrolled = [y + display.scroll & 255 for y in lines]
    colours = r[10] << 8 | r[3]
    segments = _locate_chunks(display, NAMES, r[2], 10, 10, {y // 16 * CHUNK for y in scrolled})
    if display.mode in (Mode.SCREEN1, Mode.SCREEN3):
        if display.mode is Mode.SCREEN1:
            segments += _locate_chunks(display, COLOURS, colours, 6, 6, {0})
        return segments + _locate_chunks(display, PATTERNS, r[4], 11, 11, range(0, 2048, CHUNK))
    banks = {y // 64 for y in scrolled}
    indices = {bank * 2048 + i for bank in banks for i in range(0, 2048, CHUNK)}
    patterns = r[4] << 5 | (r[3] & 0x1F if display.chip.mirrors_patterns_with_colours else 0x1F)
    if not display.chip.mirrors_screen2_banks:
        patterns, colours = patterns | 0x60, colours | 0x60
    segments += _locate_chunks(display, PATTERNS, patterns, 6, 13, indices)
    return segments + _locate_chunks(display, COLOURS, colours, 6, 13, indices)


def _locate_sprites(display: Display) -> list[_Segment]:
    r = display.registers
    attributes = r[11] << 8 | r[5]
    tables = [(SPRITE_PATTERNS, r[6] << 11, 2048)]
    if display.sprite_mode == 1:
        tables.append((SPRITE_ATTRIBUTES, attributes << 7, 128))
    else:
        tables.append((SPRITE_ATTRIBUTES, _get_entry_address(attributes, 7, 10, 512), 128))
        tables += [
            (SPRITE_COLOURS + i, _get_entry_address(attributes, 7, 10, i * 128), 128) for i in range(4)
        ]
    segments = []
    for entry, address, length in tables:
        if display.planar:
            even = odd = (address & 0x1FFFF) >> 1 & display.address_mask
            odd |= _ODD_PLANE
            length //= 2
        else:
            even = odd = address & display.address_mask
        segments += [(SPRITES, entry, even, length), (ODD_SPRITES, entry, odd, length)]
    return segments
