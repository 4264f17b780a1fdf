"""Reads the memory of a child process with Linux's process_vm_readv."""

import ctypes
import os
import sys
from collections.abc import Buffer, Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

WORD_BYTES = 8
_SCAN_BYTES = 1 << 18  # small enough to stay in the L2 cache between the copy and the comparison

# PyDLL keeps the GIL, which costs less than releasing it for a copy of a few microseconds.
_process_vm_readv: Callable[..., int] | None = None
if sys.platform == "linux":
    _process_vm_readv = getattr(ctypes.PyDLL(None, use_errno=True), "process_vm_readv", None)


def is_supported() -> bool:
    return _process_vm_readv is not None


class MemoryRead:
    """A prepared copy of the (address, length) `ranges` of process `pid` to the start of `destination`."""

    def __init__(self, pid: int, ranges: Sequence[tuple[int, int]], destination: Buffer) -> None:
        self._size = sum(length for _, length in ranges)
        if self._size > memoryview(destination).nbytes:
            raise ValueError(f"expected a destination of at least {self._size} bytes")
        # The kernel writes to the buffer by address, and this export keeps it allocated.
        self._destination = ctypes.c_char.from_buffer(destination)
        # A struct iovec is a pointer and a size_t.
        local = (ctypes.c_size_t * 2)(ctypes.addressof(self._destination), self._size)
        remote = (ctypes.c_size_t * (2 * len(ranges)))(*[number for pair in ranges for number in pair])
        to_ulong = ctypes.c_ulong
        self._arguments = (pid, local, to_ulong(1), remote, to_ulong(len(ranges)), to_ulong(0))

    def copy_ranges(self) -> None:
        """Raise OSError if access is denied, or if a range is not mapped."""
        assert _process_vm_readv
        if (size := _process_vm_readv(*self._arguments)) != self._size:
            cause = os.strerror(ctypes.get_errno()) if size < 0 else f"got {size} bytes"
            raise OSError(f"cannot read {self._size} bytes of process {self._arguments[0]}: {cause}")


def read_ranges(pid: int, ranges: Sequence[tuple[int, int]]) -> bytearray:
    contents = bytearray(sum(length for _, length in ranges))
    MemoryRead(pid, ranges, contents).copy_ranges()
    return contents


def find_word(pid: int, word: bytes, likely_addresses: Sequence[int]) -> int | None:
    """Return an aligned address at which the heap of process `pid` holds `word`, or None.

    `likely_addresses` are tried first. They need not be mapped.
    """
    for address in likely_addresses:
        with suppress(OSError):
            if read_ranges(pid, [(address, WORD_BYTES)]) == word:
                return address
    value = np.frombuffer(word, np.uint64)[0]
    for address, length in _iterate_scan_ranges(pid):
        with suppress(OSError):
            matches = np.frombuffer(read_ranges(pid, [(address, length)]), np.uint64) == value
            if matches[index := int(matches.argmax())]:
                return address + index * WORD_BYTES
    return None


def _iterate_scan_ranges(pid: int) -> Iterator[tuple[int, int]]:
    """Yield the heap in parts, then the other anonymous mappings from the smallest up."""
    mappings = []
    for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines():
        bounds, permissions, _, _, inode, *name = line.split()
        if permissions == b"rw-p" and inode == b"0":
            start, end = (int(bound, 16) for bound in bounds.split(b"-"))
            mappings.append((name != [b"[heap]"], end - start, start))
    for _, size, start in sorted(mappings):
        for offset in range(0, size, _SCAN_BYTES):
            yield start + offset, min(_SCAN_BYTES, size - offset)
