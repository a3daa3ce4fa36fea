"""The machine's float32 multiply-add peak, measured with nothing but multiply-adds."""

import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from deltarule.engine.cpu.codegen.matrix_view import view_matrix
from deltarule.engine.cpu.codegen.routines import vector_routine
from deltarule.engine.cpu.codegen.target import get_lane_count

CHAIN_COUNT, ITERATION_COUNT = 12, 20_000_000


@vector_routine
def run_chains(ops, operands, iteration_count) -> None:
    """Run enough independent multiply-add chains to hide the instruction's latency."""
    factor, term = operands[0, 0], operands[1, 0]
    chains = [ops.create_variable(operands[2 + chain, 0]) for chain in range(CHAIN_COUNT)]
    for _ in ops.range(iteration_count):
        for value in chains:
            value.set(value * factor + term)
    for chain, value in enumerate(chains):
        operands[2 + chain, 0] = value


@numba.njit(nogil=True)
def run_kernel(operands, iteration_count):
    run_chains(view_matrix(operands), iteration_count)


def measure_peak_flops(thread_count):
    """Return the FLOP/s over all threads, as the best of ten runs."""
    lane_count = get_lane_count(np.float32)
    blocks = [np.full((2 + CHAIN_COUNT, lane_count), 0.5, np.float32) for _ in range(thread_count)]
    seconds = []
    with ThreadPoolExecutor(thread_count) as threads:
        for _ in range(10):
            start = time.perf_counter()
            list(threads.map(run_kernel, blocks, [ITERATION_COUNT] * thread_count))
            seconds.append(time.perf_counter() - start)
    return 2 * lane_count * CHAIN_COUNT * ITERATION_COUNT * thread_count / min(seconds)
