"""Memory for emulated kernels: poisoned, and guarded to detect out-of-bounds accesses.

An allocation ends within 16 bytes of an inaccessible guard page, and another guard page precedes
it. The unused bytes of its own pages are red zones, whose pattern is checked after each launch.
"""

import ctypes
import mmap
import weakref
from collections import deque

import numpy as np

from support.emulator import EmulatorError
from support.emulator.build import IS_ASAN_ENABLED

_ALIGNMENT = 16
_PAGE_SIZE = mmap.PAGESIZE
_PROT_NONE = 0
# Both are NaN as floats and far out of range as indices.
POISON = 0x7FFDA5A5
_RED_ZONE_PATTERN = 0x7FFEC3C3

# Freed memory stays unreadable for a while, so that a stale address faults and is not reused.
_quarantine: deque[mmap.mmap] = deque(maxlen=512)


class Allocation:
    """A guarded block of `nbytes` bytes. NumPy arrays that view it keep it alive."""

    def __init__(self, nbytes: int) -> None:
        usable_size = -(-nbytes // _PAGE_SIZE) * _PAGE_SIZE + _PAGE_SIZE
        mapping = mmap.mmap(-1, usable_size + 2 * _PAGE_SIZE, flags=mmap.MAP_PRIVATE)
        pages = np.frombuffer(mapping, np.uint8, usable_size, _PAGE_SIZE)
        base_address = pages.ctypes.data
        _protect_pages(base_address - _PAGE_SIZE, _PAGE_SIZE)
        _protect_pages(base_address + usable_size, _PAGE_SIZE)

        start = (usable_size - nbytes) // _ALIGNMENT * _ALIGNMENT
        pages.view(np.uint32)[:] = _RED_ZONE_PATTERN
        pages[start:].view(np.uint32)[: -(-nbytes // 4)] = POISON
        self._red_zones = (pages[:start], pages[start + nbytes :])
        self._expected_red_zones = self._read_red_zones()
        self.address = base_address + start
        self.nbytes = nbytes
        if IS_ASAN_ENABLED:
            for red_zone in self._red_zones:
                _call_c_function("__asan_poison_memory_region", red_zone.ctypes.data, red_zone.size)
        weakref.finalize(self, _free_mapping, mapping, base_address, usable_size).atexit = False

    @property
    def __array_interface__(self) -> dict[str, object]:
        return {
            "version": 3,
            "typestr": "|u1",
            "shape": (self.nbytes,),
            "data": (self.address, False),
        }

    def check_red_zones(self, kernel_name: str) -> None:
        # AddressSanitizer checks the red zones itself, and would report these reads.
        if not IS_ASAN_ENABLED and self._read_red_zones() != self._expected_red_zones:
            self._expected_red_zones = self._read_red_zones()
            raise EmulatorError(f"{kernel_name} wrote out of bounds of {self.nbytes} bytes")

    def _read_red_zones(self) -> list[bytes]:
        return [red_zone.tobytes() for red_zone in self._red_zones]


def _free_mapping(mapping: mmap.mmap, base_address: int, usable_size: int) -> None:
    if IS_ASAN_ENABLED:
        _call_c_function("__asan_unpoison_memory_region", base_address, usable_size)
    _protect_pages(base_address, usable_size)
    mapping.madvise(mmap.MADV_DONTNEED)
    _quarantine.append(mapping)


def _protect_pages(address: int, size: int) -> None:
    if _call_c_function("mprotect", address, size, _PROT_NONE):
        raise OSError(f"mprotect failed for {size} bytes at {address:#x}")


def _call_c_function(function: str, *arguments: int) -> int:
    return getattr(ctypes.pythonapi, function)(*map(ctypes.c_size_t, arguments))
