"""Partitioning of a training step into tasks.

A batch is processed one *microbatch* at a time, which bounds both the memory use and the duration
of a kernel call. A microbatch takes two phases:

1. Each *row block* goes through the forward and backward passes.
2. Each *weight block* gets its gradient and, after the batch's last microbatch, its update.

If the batch is large relative to the network, its activations would take more memory than its
gradients. The step then uses *split-K*, where K, the depth of the product xᵀδ, is the batch's
rows: each row block accumulates a partial gradient while its rows are in cache, and phase 2 sums
the partial gradients. A network with an embedding always uses split-K.

Everything that determines a summation order depends on the shapes alone: the split-K row blocks,
and the *reduction blocks*, each of which sums its own L2 penalty. Results are therefore
bit-identical at any thread count. The other row blocks, and the weight blocks, which consist of
whole reduction blocks, get smaller as the thread count grows.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deltarule.engine.cpu.codegen.target import FMA_PIPELINE_SLOTS, TILE_ROWS
from deltarule.engine.cpu.memory.allocation import round_up
from deltarule.engine.cpu.memory.layout import Layout
from deltarule.engine.cpu.parallel.call_size import WORK_PER_CALL, estimate_forward_work
from deltarule.engine.cpu.parallel.threads import choose_thread_count

# `group` is an index into `Layout.groups`. `stride` is the row stride of the block's gradient.
WEIGHT_BLOCK_RECORD = np.dtype(
    [
        (field, np.int64)
        for field in (
            *("group", "row", "column", "row_count", "column_count"),
            *("stride", "first_reduction_block"),
        )
    ]
)

# In the work units of `call_size.py`.
WORK_PER_THREAD = 60_000  # Per step. With less, data transfer between cores cancels the gain.
UPDATE_WORK = 48  # Per vector of weights, allowing for a network that exceeds the caches.

MIN_MICROBATCH_ROWS, MAX_MICROBATCH_ROWS = 12, 1024
MAX_ROW_BLOCK_ROWS = 256
SPLIT_K_PASS_ROWS = 96  # A split-K row block is propagated this many rows at a time.
MIN_SPLIT_K_ROWS = 48
MAX_SPLIT_K_BLOCKS = 64
REDUCTION_BLOCK_ROWS, REDUCTION_BLOCK_VECTORS = 2 * TILE_ROWS, 16
# The maximum height of a weight block, in reduction blocks.
MAX_WEIGHT_BLOCK_HEIGHT, MAX_SPLIT_K_WEIGHT_BLOCK_HEIGHT = 21, 3
WEIGHT_BLOCKS_PER_THREAD = 2  # More than one, to balance blocks of unequal size.
MAX_SMALL_BATCH_SIZE = 4


class StepPartition(NamedTuple):
    """How the rows of a training step are divided.

    Attributes
    ----------
    batch_size, microbatch_size : int
        Rows per optimizer step, and per microbatch.
    row_block_count : int
        Row blocks per microbatch. Without split-K it is a minimum.
    split_k : bool
        Whether each row block accumulates a partial gradient.
    is_small_batch : bool
        Whether the batch has too few rows to amortize transposing the weights.
    workspace_capacity : int
        Rows in the shared workspace or, with split-K, in each thread's. It is padded to whole
        vectors, so that the workspace's matrices can be transposed.
    thread_count : int
        The maximum number of threads.
    microbatch_work : int
        The estimated work of one microbatch.
    """

    batch_size: int
    microbatch_size: int
    row_block_count: int
    split_k: bool
    is_small_batch: bool
    workspace_capacity: int
    thread_count: int
    microbatch_work: int


def partition_step(
    layout: Layout, batch_size: int, thread_count: int | None, mean_nonzero_count: int | None = None
) -> StepPartition:
    """Partition a step's rows. `mean_nonzero_count` is per row, and is None for dense inputs."""
    is_sparse = mean_nonzero_count is not None
    row_work = 3 * estimate_forward_work(layout, mean_nonzero_count)
    update_work = UPDATE_WORK * layout.buffer_length // layout.lane_count
    max_useful_threads = batch_size * row_work // WORK_PER_THREAD if batch_size > 1 else 1
    if is_sparse:  # Every weight is updated, however few of them the rows touch.
        max_useful_threads = max(max_useful_threads, update_work // WORK_PER_THREAD)
    thread_count = choose_thread_count(max_useful_threads, thread_count)

    microbatch_size = min(batch_size, max(WORK_PER_CALL // row_work, MIN_MICROBATCH_ROWS))
    min_block_rows = max(MIN_SPLIT_K_ROWS, 2 * layout.buffer_length // layout.workspace_width)
    is_large_batch = microbatch_size >= 2 * min_block_rows
    split_k = (is_large_batch and not is_sparse) or layout.embedding is not None
    if split_k:
        # A power of two divides evenly among the common thread counts.
        power_of_two = 2 ** int(math.log2(microbatch_size // min_block_rows or 1))
        row_block_count = min(MAX_SPLIT_K_BLOCKS, power_of_two)
        thread_count, workspace_capacity = min(thread_count, row_block_count), SPLIT_K_PASS_ROWS
    else:
        microbatch_size = min(microbatch_size, MAX_MICROBATCH_ROWS)
        workspace_capacity = layout.pad_to_vectors(microbatch_size)
        row_block_count = -(-microbatch_size // MAX_ROW_BLOCK_ROWS)
    is_small_batch = batch_size <= MAX_SMALL_BATCH_SIZE
    microbatch_work = microbatch_size * row_work + update_work
    return StepPartition(
        batch_size,
        microbatch_size,
        row_block_count,
        split_k,
        is_small_batch,
        workspace_capacity,
        thread_count,
        microbatch_work,
    )


@functools.lru_cache(maxsize=64)
def partition_weights(layout: Layout, split_k: bool, thread_count: int) -> tuple[NDArray[Any], int]:
    """Partition the weight matrices into blocks whose gradients fit in cache.

    Return an array of `WEIGHT_BLOCK_RECORD` and the total number of reduction blocks.
    """
    panel_width = FMA_PIPELINE_SLOTS * layout.lane_count
    grids = []
    shapes = layout.groups[["row_count", "column_count"]].tolist()
    for group, (row_count, column_count) in enumerate(shapes):
        if row_count * column_count:
            max_vectors = REDUCTION_BLOCK_VECTORS * max(REDUCTION_BLOCK_ROWS // row_count, 1)
            column_spans = _split_evenly(column_count, max_vectors * layout.lane_count, panel_width)
            grid_height = -(-row_count // REDUCTION_BLOCK_ROWS)
            grids.append((group, row_count, grid_height, column_spans))
    reduction_block_count = sum(height * len(spans) for _, _, height, spans in grids)
    max_height = MAX_SPLIT_K_WEIGHT_BLOCK_HEIGHT if split_k else MAX_WEIGHT_BLOCK_HEIGHT
    if thread_count > 1:
        min_block_count = WEIGHT_BLOCKS_PER_THREAD * thread_count
        max_height = max(1, min(max_height, reduction_block_count // min_block_count))
    keyed_blocks, grid_offset = [], 0
    for group, row_count, grid_height, column_spans in grids:
        row_spans = _split_evenly(
            row_count, max_height * REDUCTION_BLOCK_ROWS, REDUCTION_BLOCK_ROWS
        )
        spans = list(itertools.product(row_spans, enumerate(column_spans)))
        for index, ((row, height), (grid_column, (column, width))) in enumerate(spans):
            reduction_block = grid_offset + grid_column * grid_height + row // REDUCTION_BLOCK_ROWS
            stride = layout.compute_row_stride(width)
            block = group, row, column, height, width, stride, reduction_block
            keyed_blocks.append(((index + 0.5) / len(spans), block))
        grid_offset += grid_height * len(column_spans)
    # Sorting by relative position within the matrix gives each thread an equal part of every layer.
    blocks = np.array([block for _, block in sorted(keyed_blocks)], WEIGHT_BLOCK_RECORD)
    return blocks, reduction_block_count


def _split_evenly(length: int, max_length: int, alignment: int) -> list[tuple[int, int]]:
    """Return (start, length) of the fewest nearly equal spans whose starts are aligned."""
    span_count = -(-length // max_length)
    span_length = round_up(-(-length // span_count), alignment)
    return [(start, min(span_length, length - start)) for start in range(0, length, span_length)]
