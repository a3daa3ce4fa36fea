"""Arrays adjacent to an inaccessible page, so that an out-of-bounds access is a segfault."""

import ctypes
import mmap

import numpy as np

from deltarule.engine.cpu.memory.allocation import round_up

PROT_NONE = 0


def allocate_guarded_zeros(shape, dtype, at_end):
    """Return zeros that end at a guard page if `at_end` is set, and otherwise start at one."""
    byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    accessible_bytes = round_up(byte_count, mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, accessible_bytes + 2 * mmap.PAGESIZE), np.uint8)
    for guard_offset in (0, mmap.PAGESIZE + accessible_bytes):
        address = ctypes.c_void_p(memory.ctypes.data + guard_offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), PROT_NONE) == 0
    offset = mmap.PAGESIZE + (accessible_bytes - byte_count if at_end else 0)
    return memory[offset : offset + byte_count].view(dtype).reshape(shape)


def copy_with_guard_pages(array, at_end):
    """Return a guarded copy of `array`, or None if `array` is None."""
    if array is None:
        return None
    copy = allocate_guarded_zeros(array.shape, array.dtype, at_end)
    copy[:] = array
    return copy
