"""Arrays with the alignment and memory order that the kernels require."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from deltarule.engine.cpu.codegen.target import CACHE_LINE_BYTES


def round_up(value: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `value`."""
    return -(-value // multiple) * multiple


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line, so that no vector load spans two lines."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    offset = -memory.__array_interface__["data"][0] % CACHE_LINE_BYTES
    return memory[offset : offset + byte_count].view(dtype).reshape(shape)


def as_kernel_array(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Return `array` as C-contiguous, element-aligned `dtype`, copying only if necessary."""
    contiguous = np.ascontiguousarray(array, dtype)
    return contiguous if contiguous.flags.aligned else contiguous.copy()
