"""A branchless Fisher-Yates shuffle that makes the same swaps as NumPy's in half the time."""

import numpy as np

from deltarule.array_types import IntArray
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.matrix_view import get_pointer

MAX_NUMPY_LENGTH = 2000  # NumPy shuffles this many in the time of one round of random draws.
MAX_DRAW_COUNT = 2**16  # Per round, so that the draws stay in cache.


def shuffle_indices(indices: IntArray, random_state: np.random.RandomState) -> None:
    """Shuffle the contiguous array `indices` in place, exactly as `random_state.shuffle` would.

    `random_state` also ends in the same state.
    """
    remaining_count = len(indices)
    while MAX_NUMPY_LENGTH < remaining_count <= 2**32 and indices.dtype == np.int64:
        last = remaining_count - 1
        # Each swap consumes at least one draw, so this never draws more than NumPy would.
        draws = random_state.randint(0, 2**32, min(last, MAX_DRAW_COUNT), np.uint32)
        arguments = indices, draws, last, 2 ** last.bit_length() - 1
        remaining_count = 1 + apply_swaps.prepare(np.int64, *arguments)(*arguments)
    random_state.shuffle(indices[:remaining_count])


@Kernel
def apply_swaps(indices: IntArray, draws: IntArray, last: int, mask: int) -> int:
    """Shuffle downward from position `last` until `draws` is exhausted, and return the new `last`.

    `draw & mask` is the position to swap with. A value above `last` is rejected, which makes the
    swap a no-op.
    """
    elements = get_pointer(indices)
    for draw_index in range(len(draws)):
        candidate = draws[draw_index] & mask
        partner = min(candidate, last)
        elements[last], elements[partner] = elements[partner], elements[last]
        last -= candidate <= last
        if last <= mask >> 1:
            mask >>= 1
    return last
