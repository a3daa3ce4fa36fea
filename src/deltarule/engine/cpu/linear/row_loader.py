"""Validation of the training rows, and their delivery to a single-layer kernel."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.jit import jit_inline
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.matrix_view import (
    MatrixView,
    Pointer,
    get_pointer,
    offset_pointer,
    view_matrix,
)
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.target import get_lane_count
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.layers.sparse import CompressedMatrix, prepare_inputs
from deltarule.engine.cpu.memory.allocation import allocate_aligned_zeros, as_kernel_array, round_up
from deltarule.engine.cpu.memory.copying import PREFETCH_DISTANCE
from deltarule.engine.cpu.parallel.call_size import LAYER_WORK, NONZERO_WORK, CallSizeTuner
from deltarule.engine.cpu.parallel.threads import WorkerThreads
from deltarule.engine.dataset import ArrayDataset

LANE_COUNT = get_lane_count(np.float64)


class LinearData(NamedTuple):
    """The training rows as a kernel argument. Either `inputs` or `sparse_inputs` is empty."""

    inputs: FloatArray
    sparse_inputs: CompressedMatrix
    targets: FloatArray
    row_weights: FloatArray  # One for each row, or a single one for all rows.
    bias_input: float  # 1, or 0 for a model without a bias.


class Row(NamedTuple):
    """Row `row_index` of the data, and the index of a later row to prefetch while processing it."""

    inputs: MatrixView
    row_index: int
    prefetch_index: int
    targets: Pointer
    weight: float
    bias_input: float


def allocate_layer(unit_count: int, input_count: int) -> FloatArray:
    """Return zeros of shape (unit_count, input_count + 1), with rows padded to whole vectors."""
    return allocate_aligned_zeros((unit_count, round_up(input_count + 1, LANE_COUNT)), np.float64)


class RowLoader:
    """Validates `dataset`, and runs kernels over its rows in calls short enough to interrupt.

    `unit_count` is the number of units evaluated for each row, and is used to estimate `row_work`.
    """

    def __init__(self, dataset: ArrayDataset, unit_count: int, use_bias: bool) -> None:
        self.row_count = row_count = len(dataset)
        weights = np.ones(1) if dataset.weights is None else dataset.weights
        if len(dataset.targets) != row_count:
            raise ValueError(f"targets must have {row_count} rows, got {len(dataset.targets)}.")
        if weights.shape not in ((1,), (row_count,)):
            raise ValueError(f"weights must have shape ({row_count},), got {weights.shape}.")
        inputs, sparse_inputs = prepare_inputs(dataset.inputs, np.float64)
        targets = as_kernel_array(dataset.targets, np.float64)
        weights = as_kernel_array(weights, np.float64)
        self._data = LinearData(inputs, sparse_inputs, targets, weights, float(use_bias))
        work_per_unit = inputs.size + NONZERO_WORK * sparse_inputs.values.size
        self.row_work = LAYER_WORK + unit_count * work_per_unit // row_count
        self._call_size_tuner = CallSizeTuner(self.row_work)

    def run_kernel(
        self, kernel: Kernel, row_order: IntArray, *arguments: Any, thread_count: int = 1
    ) -> None:
        """Run `kernel` with (data, chunk, *arguments) for successive chunks of `row_order`."""
        row_order, tuner = as_kernel_array(row_order, np.int64), self._call_size_tuner
        if row_order.view(np.uint64).max() >= self.row_count:  # A negative index wraps around.
            raise ValueError(
                f"row_order must contain row indices from 0 to {self.row_count - 1}, got "
                f"{row_order.min()} to {row_order.max()}."
            )
        with WorkerThreads(thread_count) as threads:
            while len(row_order):
                call_size = tuner.items_per_call
                chunk, row_order = row_order[:call_size], row_order[call_size:]
                start_time = time.monotonic()
                threads.run_kernel(kernel, np.float64, self._data, chunk, *arguments)
                tuner.record_call(len(chunk), time.monotonic() - start_time)


@jit_inline
def load_row(data: LinearData, row_order: IntArray, position: int) -> Row:
    """Return row `row_order[position]`, and prefetch the targets of a later row."""
    indices, targets = get_pointer(row_order), view_matrix(data.targets)
    row_index = indices[position]
    prefetch_index = indices[min(position + PREFETCH_DISTANCE, len(row_order) - 1)]
    prefetch_row_start(targets, prefetch_index)
    weight = get_pointer(data.row_weights)[row_index if len(data.row_weights) > 1 else 0]
    row_targets = offset_pointer(targets.data, row_index * targets.row_stride)
    inputs = view_matrix(data.inputs)
    return Row(inputs, row_index, prefetch_index, row_targets, weight, data.bias_input)


@vector_routine
def prefetch_row_start(ops: VectorOps, matrix: Matrix, row: Value) -> None:
    """Prefetch the first cache line of matrix[row]."""
    matrix.prefetch(row, 0)


def iterate_input_vectors(ops: VectorOps, row: Any) -> Iterator[tuple[Value, Value]]:
    """Emit a loop over [x, bias_input] of a dense `Row`, yielding (column, vector)."""
    inputs: Matrix = row.inputs
    tail = inputs.column_count // ops.lane_count * ops.lane_count
    for column in ops.range(tail, ops.lane_count):
        inputs.prefetch(row.prefetch_index, column)
        yield column, inputs[row.row_index, column]
    inputs.prefetch(row.prefetch_index, tail)
    inputs.prefetch(row.prefetch_index, inputs.column_count - 1)
    is_bias_lane = ops.lane_indices.equals(inputs.column_count - tail)
    bias_input = ops.where(is_bias_lane, row.bias_input, 0.0)
    yield tail, inputs.load_masked(row.row_index, tail) + bias_input
