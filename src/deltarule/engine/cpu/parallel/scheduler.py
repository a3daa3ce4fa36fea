"""A lock-free work-stealing scheduler for the threads inside a kernel.

Work is divided into *phases* of independent tasks, and a phase starts when the previous one is
complete. Each thread first claims tasks from its own range, which keeps its data in its cache, and
then steals from the other ranges. Threads wait for tasks, never for each other: a descheduled
thread delays only the task that it holds, and a thread that never starts delays nothing.
"""

from typing import NamedTuple

import numpy as np

from deltarule.array_types import IntArray
from deltarule.engine.cpu.codegen.intrinsics import (
    atomic_increment,
    atomic_load,
    compare_and_swap,
    yield_processor,
)
from deltarule.engine.cpu.codegen.jit import jit_function, jit_inline
from deltarule.engine.cpu.codegen.matrix_view import Pointer, offset_pointer

COUNTER_STRIDE = 16  # In int64 elements. It prevents false sharing of cache lines.
STATUS_INDEX = 1  # An otherwise unused element of the counters, which any task may set as a flag.
SPIN_LIMIT = 2000  # Iterations of busy-waiting before a thread starts to yield.


class Worker(NamedTuple):
    """One thread's handle on the shared counters.

    The first counter is the number of completed tasks, and counter 1 + i is the next task in the
    range of worker i. Task numbers continue from phase to phase, so no counter is ever reset.
    """

    counters: Pointer
    worker_index: int
    worker_count: int


def allocate_counters(worker_count: int) -> IntArray:
    """Return zeroed counters for one kernel call."""
    return np.zeros((1 + worker_count) * COUNTER_STRIDE, np.int64)


def close_counters(counters: IntArray) -> None:
    """Make every task unclaimable.

    A worker that starts after the call has returned may read modified data, and would otherwise
    find tasks that were not part of the call.
    """
    counters.fill(2**62)


@jit_inline
def claim_first_task(worker: Worker, task_offset: int, task_count: int) -> int:
    """Claim a task in [0, `task_count`), or wait for the phase to complete and return −1.

    `task_offset` is the number of tasks in all previous phases.
    """
    if worker.worker_count == 1:
        return 0 if task_count else -1
    return claim_task(worker, task_offset, task_count)


@jit_inline
def claim_next_task(worker: Worker, task_offset: int, task_count: int, completed_task: int) -> int:
    """Record `completed_task` as complete, and claim another as `claim_first_task` does."""
    if worker.worker_count == 1:
        return completed_task + 1 if completed_task + 1 < task_count else -1
    atomic_increment(worker.counters)
    return claim_task(worker, task_offset, task_count)


@jit_function
def claim_task(worker: Worker, task_offset: int, task_count: int) -> int:
    """Implement `claim_first_task` for two or more workers."""
    for distance in range(worker.worker_count):
        owner = (worker.worker_index + distance) % worker.worker_count
        counter = offset_pointer(worker.counters, (1 + owner) * COUNTER_STRIDE)
        start = task_count * owner // worker.worker_count
        stop = task_count * (owner + 1) // worker.worker_count
        while True:
            observed: int = atomic_load(counter)
            task = max(observed - task_offset, start)
            if task >= stop:
                break
            if compare_and_swap(counter, observed, task_offset + task + 1):
                return task
    spin_count = 0
    while atomic_load(worker.counters) < task_offset + task_count:
        spin_count += 1
        if spin_count > SPIN_LIMIT:
            yield_processor()
    return -1
