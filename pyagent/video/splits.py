"""Split screens: the parts of a frame that a game's line interrupts give other registers or colours."""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from pyagent.video.layout import HEADER_BYTES
from pyagent.video.vdp import REGISTER_COUNT

_BAND = struct.Struct(f"<h{HEADER_BYTES}s")  # its last line, its registers and its palette
_LINE_INTERRUPT_BIT = 0x10  # of register 0
# The header's bytes that can differ between bands. Register 9 holds the line count of the whole frame.
_BAND_INDICES = (*range(9), *range(10, 14), 23, *range(REGISTER_COUNT, HEADER_BYTES))


class Split(NamedTuple):
    first_line: int  # of the active display
    header: bytes  # the registers and the palette from that line down


def has_line_interrupts(header: bytes | memoryview) -> bool:
    return bool(header[0] & _LINE_INTERRUPT_BIT)


def iterate_splits(header: bytes, packed_bands: memoryview, line_count: int) -> Iterator[Split]:
    """Yield the changes that the previous frame made in mid-display, applied to the current `header`.

    The game has already prepared video memory and the top of the display for the next frame, so a setting
    comes from the previous frame only where that frame changed it.
    """
    bands = list(_BAND.iter_unpack(packed_bands))
    previous_header = header
    for (last_line, _), (_, recorded) in pairwise(bands):
        if last_line + 1 >= line_count:
            break
        merged, top = bytearray(header), bands[0][1]
        for index in _BAND_INDICES:
            if recorded[index] != top[index]:
                merged[index] = recorded[index]
        if merged != previous_header:
            previous_header = bytes(merged)
            yield Split(last_line + 1, previous_header)
