"""Sparse inputs, and the first layer's products with them, whose cost is linear in the nonzeros."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.jit import jit_function, jit_inline
from deltarule.engine.cpu.codegen.matrix_view import (
    MatrixView,
    Pointer,
    get_pointer,
    offset_pointer,
    slice_matrix,
)
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.memory.allocation import as_kernel_array
from deltarule.engine.cpu.memory.workspace import Workspace, get_preactivations, get_weight_matrix
from deltarule.errors import InputError

MAX_COLUMN_COUNT = 2**31 - 1  # Indices are int32.
MAX_ACCUMULATOR_COUNT = 4


class CompressedMatrix(NamedTuple):
    """A sparse matrix in SciPy's CSR or CSC format.

    Row (CSR) or column (CSC) i has the `values` and `indices` in indptr[i] : indptr[i + 1]. The
    caller's inputs are CSR, and a microbatch is converted to CSC for the gradient. For dense inputs
    all three arrays are empty.
    """

    values: FloatArray
    indices: IntArray
    indptr: IntArray


class SparseVector(NamedTuple):
    """One row or column of a `CompressedMatrix`: its entries from `start` to `stop`."""

    values: Pointer
    indices: Pointer
    start: int
    stop: int


@functools.cache
def _get_empty_matrix(dtype: np.dtype[Any]) -> CompressedMatrix:
    return CompressedMatrix(np.zeros(0, dtype), np.zeros(0, np.int32), np.zeros(0, np.int64))


def prepare_inputs(inputs: Any, dtype: DTypeLike) -> tuple[FloatArray, CompressedMatrix]:
    """Convert `inputs` to the (dense, CSR) pair that kernels take. The unused one has no rows."""
    if isinstance(inputs, np.ndarray):
        return as_kernel_array(inputs, dtype), _get_empty_matrix(np.dtype(dtype))
    column_count = inputs.shape[1]
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"A sparse X may have at most {MAX_COLUMN_COUNT:,} columns, got {column_count:,}."
        )
    inputs = inputs.tocsr()
    inputs.check_format()  # Kernels do not check bounds.
    return np.zeros((0, column_count), dtype), CompressedMatrix(
        as_kernel_array(inputs.data, dtype),
        as_kernel_array(inputs.indices, np.int32),
        as_kernel_array(inputs.indptr, np.int64),
    )


def allocate_csc_buffer(
    csr: CompressedMatrix, row_order: IntArray, column_count: int, row_count: int
) -> CompressedMatrix:
    """Allocate the output of `convert_to_csc` for any `row_count` consecutive rows of the order."""
    if not len(csr.indptr):
        return csr
    row_count = min(row_count, len(row_order))
    cumulative_counts = np.append(0, np.diff(csr.indptr)[row_order].cumsum())
    entry_count = (cumulative_counts[row_count:] - cumulative_counts[:-row_count]).max() + row_count
    return CompressedMatrix(
        np.empty((entry_count,), csr.values.dtype),
        np.empty((entry_count,), np.int32),
        np.empty((column_count + 3,), np.int64),
    )


@jit_inline
def get_sparse_vector(matrix: CompressedMatrix, index: int) -> SparseVector:
    """Return row (CSR) or column (CSC) `index` of `matrix`."""
    indptr = get_pointer(matrix.indptr)
    values, indices = get_pointer(matrix.values), get_pointer(matrix.indices)
    return SparseVector(values, indices, indptr[index], indptr[index + 1])


@jit_function
def convert_to_csc(
    csc: CompressedMatrix, csr: CompressedMatrix, row_order: Pointer, row_count: int
) -> None:
    """Write [1, csr[row_order[:row_count]]] to `csc` by a counting sort. Column 0 is all ones."""
    indptr, values, indices = get_pointer(csc.indptr), csc.values, csc.indices
    for column in range(len(csc.indptr)):
        indptr[column] = 0
    indptr[2] = row_count
    for row in range(row_count):
        vector = get_sparse_vector(csr, row_order[row])
        for entry in range(vector.start, vector.stop):
            indptr[vector.indices[entry] + 3] += 1
    for column in range(1, len(csc.indptr)):
        indptr[column] += indptr[column - 1]
    # indptr[i + 1] is now the start of column i. As the column fills, it advances to the end.
    for row in range(row_count):
        values[row], indices[row] = 1, row
        vector = get_sparse_vector(csr, row_order[row])
        for entry in range(vector.start, vector.stop):
            column = vector.indices[entry] + 1
            values[indptr[column + 1]], indices[indptr[column + 1]] = vector.values[entry], row
            indptr[column + 1] += 1
    indptr[1] = row_count


@vector_routine
def multiply_sparse_vector(
    ops: VectorOps, out: Matrix, row: Value, addend: Matrix, vector: Any, matrix: Matrix
) -> None:
    """Set out[row] = addend[0] + vector @ matrix. An `addend` with no rows counts as zero."""
    for first_column in ops.range(out.column_count, MAX_ACCUMULATOR_COUNT * ops.lane_count):
        last_vector = (out.column_count - first_column - 1) // ops.lane_count
        case_index = ops.minimum(last_vector, MAX_ACCUMULATOR_COUNT - 1)
        for vector_count in ops.switch(case_index, range(1, MAX_ACCUMULATOR_COUNT + 1)):
            columns = [first_column + ops.lane_count * index for index in range(vector_count)]
            accumulators = ops.create_accumulators(vector_count)
            with ops.when(addend.row_count > 0):
                for column, accumulator in zip(columns, accumulators, strict=True):
                    accumulator.set(addend[0, column])
            for offset in ops.range(vector.stop - vector.start):
                entry = vector.start + offset
                value, index = vector.values[entry], vector.indices[entry]
                for column, accumulator in zip(columns, accumulators, strict=True):
                    accumulator += value * matrix[index, column]
            for column, accumulator in zip(columns, accumulators, strict=True):
                out[row, column] = accumulator


@jit_inline
def compute_sparse_dot(vector: SparseVector, dense: Pointer, stride: int) -> float:
    """Return the dot product of `vector` with the elements of `dense` that are `stride` apart."""
    total = 0.0
    for entry in range(vector.start, vector.stop):
        total += vector.values[entry] * dense[vector.indices[entry] * stride]
    return total


@jit_function
def compute_sparse_preactivations(
    layer: Any, parameters: Pointer, workspace: Workspace, csr: CompressedMatrix, row_order: Pointer
) -> None:
    """Write the first layer's preactivations, [1, csr[row_order]] @ [b; W]."""
    out, matrix = get_preactivations(layer, workspace), get_weight_matrix(layer, parameters)
    biases = slice_matrix(matrix, 0, 0, 1, out.column_count)
    weights = slice_matrix(matrix, 1, 0, 0, out.column_count)
    for row in range(out.row_count):
        vector = get_sparse_vector(csr, row_order[row])
        if not layer.is_transposed:
            multiply_sparse_vector(out, row, biases, vector, weights)
            continue
        clear_matrix(slice_matrix(out, row, 0, 1, out.column_count))
        for unit in range(out.column_count):
            unit_row = slice_matrix(matrix, unit, 0, 1, 0).data  # The bias, then the weights.
            out.data[row * out.row_stride + unit] = unit_row[0] + compute_sparse_dot(
                vector, offset_pointer(unit_row, 1), 1
            )


@jit_function
def compute_sparse_gradient(
    out: MatrixView,
    layer: Any,
    weight_block: Any,
    csc: CompressedMatrix,
    deltas: MatrixView,
    accumulate: bool,
) -> None:
    """Write `weight_block` of the first layer's gradient to `out`, or add it if `accumulate`."""
    if not layer.is_transposed:
        block_deltas = slice_matrix(deltas, 0, weight_block.column, 0, out.column_count)
        for row in range(out.row_count):
            addend = slice_matrix(out, row, 0, int(accumulate), out.column_count)
            vector = get_sparse_vector(csc, weight_block.row + row)
            multiply_sparse_vector(out, row, addend, vector, block_deltas)
        return
    if not accumulate:
        clear_matrix(out)
    for column in range(out.column_count):
        vector = get_sparse_vector(csc, weight_block.column + column)
        for row in range(out.row_count if vector.stop > vector.start else 0):
            unit_deltas = offset_pointer(deltas.data, weight_block.row + row)
            out.data[row * out.row_stride + column] += compute_sparse_dot(
                vector, unit_deltas, deltas.row_stride
            )


@vector_routine
def clear_matrix(ops: VectorOps, out: Matrix) -> None:
    """Set `out` to zero, including its padding."""
    for row in out.iterate_rows():
        for column in out.iterate_columns():
            out[row, column] = 0.0
