"""The optional fast path on Linux, which copies VRAM straight from the emulator's memory.

openMSX's `debug read_block` computes a VDP access slot for each byte, which is 40% of a step.
"""

import re
import secrets

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator import memory
from pyagent.emulator.client import Emulator
from pyagent.video.layout import HEADER_BYTES, Layout

# The "header" observation is the registers, the palette and the u32 count of machine switches.
OBSERVATION_BYTES = HEADER_BYTES + 4
# The kernel pins the pages of each range separately, which costs as much as copying this many bytes.
MAX_GAP = 4096
_CHECK_BYTES = 256  # of each range
_MAX_KNOWN_ADDRESSES = 64
_MAX_READS = 512
# After this release a debugger's write delays the command engine and its read does not, so a tag would change
# the game's timing. `debug read_block` is fast there.
_LAST_RELEASE = (22, 0, "")
# With the VR bit of register 8 clear, the VDP and `debug read_block` drive only 15 address bits.
_VR_REGISTER, _VR_BIT, _VR0_ADDRESS_MASK = 8, 0x08, 0x7FFF


def is_supported(emulator: Emulator) -> bool:
    """Whether the fast path is worth trying: on Linux, for a headless emulator that this process started."""
    # A development build appends a dash and its revision to the previous release.
    version = re.search(r"(\d+)\.(\d+)(-?)", emulator.version)
    if not version or emulator.process is None or not memory.is_supported():
        return False
    return (int(version[1]), int(version[2]), version[3]) <= _LAST_RELEASE


class DirectVramReader:
    """Each machine has its own VRAM buffer, so it is located and checked again after every switch."""

    def __init__(self, emulator: Emulator) -> None:
        assert emulator.process
        self._emulator = emulator
        self._pid = emulator.process.pid
        self._buffer = np.empty(HEADER_BYTES + emulator.vram_bytes + MAX_GAP, np.uint8)
        self._header = self._buffer.data[:HEADER_BYTES]
        self._switch_count = b""  # of the machine whose VRAM is at the first of `_known_addresses`
        self._known_addresses: list[int] = []  # malloc reuses a few; the most recent is first
        self._reads: dict[Layout, tuple[memory.MemoryRead, NDArray[np.uint8]]] = {}

    def read_message(self, observed: memoryview, layout: Layout) -> NDArray[np.uint8]:
        """Return the message for `layout`, padding included, or raise OSError if that is not possible.

        `observed` is the "header" observation of the latest request. The next call overwrites the result.
        """
        if layout.ranges and observed[HEADER_BYTES:] != self._switch_count:
            self._switch_count = b""
            self._locate_vram(layout, observed)
            self._switch_count = bytes(observed[HEADER_BYTES:])
        read, message = self._reads.get(layout) or self._prepare_read(layout, observed)
        self._header[:] = observed[:HEADER_BYTES]
        read.copy_ranges()
        if layout.padding:
            self._buffer.data[layout.size : len(message)] = layout.padding
        return message

    def _locate_vram(self, layout: Layout, observed: memoryview) -> None:
        """Find a random tag in the emulator's memory, then compare what is there with `debug read_block`."""
        self._reads.clear()
        tag = secrets.token_bytes(memory.WORD_BYTES)
        if (pid := self._emulator.tag_vram(tag)) != self._pid:
            raise OSError(f"openMSX is process {pid}, behind the wrapper {self._pid}")
        if (address := memory.find_word(pid, tag, self._known_addresses)) is None:
            raise OSError(f"VRAM was not found in process {pid}")
        others = [known for known in self._known_addresses if known != address]
        self._known_addresses = [address, *others[: _MAX_KNOWN_ADDRESSES - 1]]
        ranges = [(0, len(tag)), *[(start, min(length, _CHECK_BYTES)) for start, length in layout.ranges]]
        expected = self._emulator.read_video(ranges)[HEADER_BYTES:]  # this request also removes the tag
        if memory.read_ranges(pid, self._translate_ranges(ranges, observed)) != expected:
            raise OSError(f"the memory at {address:#x} differs from `debug read_block`")

    def _prepare_read(
        self, layout: Layout, observed: memoryview
    ) -> tuple[memory.MemoryRead, NDArray[np.uint8]]:
        if len(self._reads) == _MAX_READS:
            self._reads.clear()
        ranges = self._translate_ranges(list(layout.ranges), observed)
        message = self._buffer[: layout.size + len(layout.padding)]
        message.flags.writeable = False  # as the kernels are compiled for
        self._reads[layout] = memory.MemoryRead(self._pid, ranges, self._buffer.data[HEADER_BYTES:]), message
        return self._reads[layout]

    def _translate_ranges(self, ranges: list[tuple[int, int]], observed: memoryview) -> list[tuple[int, int]]:
        """Return VRAM `ranges` as ranges in the emulator's address space."""
        mask = -1 if observed[_VR_REGISTER] & _VR_BIT else _VR0_ADDRESS_MASK
        return [(self._known_addresses[0] + (start & mask), length) for start, length in ranges]
