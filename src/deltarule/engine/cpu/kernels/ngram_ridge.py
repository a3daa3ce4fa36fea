"""Linear models on sets of n-grams: their scores, and ridge regression by dual coordinate descent.

The feature of n-gram j in a set is idfⱼ / √(Σₖ idfₖ²), with the sum over that set. Weights are
stored times idfⱼ, so that the features need no array of values.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.jit import jit_inline
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.matrix_view import get_pointer, slice_matrix, view_matrix
from deltarule.engine.cpu.codegen.routines import Buffer, Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.kernels.ngrams import NgramSets
from deltarule.engine.cpu.memory.allocation import as_kernel_array


class NgramMatrix(NamedTuple):
    """The TF-IDF matrix of `NgramSets` of indices.

    Each of `set_scales` gives its set a norm: 1 for words, and `character_norm` for characters. It
    is 0 for an empty set.
    """

    indices: IntArray
    offsets: IntArray
    set_scales: FloatArray
    squared_idfs: FloatArray
    character_norm: float

    @classmethod
    def from_sets(
        cls, sets: NgramSets, squared_idfs: FloatArray, character_norm: float = 1.0
    ) -> Self:
        """Normalize `sets`, whose elements must be indices into `squared_idfs`."""
        if len(sets.elements) and sets.elements.max() >= len(squared_idfs):
            raise ValueError(f"sets must hold indices below {len(squared_idfs)}")
        scales = np.zeros(len(sets.offsets) - 1, np.float32)
        squared_idfs = as_kernel_array(squared_idfs, np.float32)
        indices = sets.elements.view(np.int32)
        matrix = cls(indices, sets.offsets, scales, squared_idfs, float(character_norm))
        write_set_scales.prepare(np.float32, matrix)(matrix)
        return matrix

    @property
    def row_count(self) -> int:
        return len(self.set_scales) // 2

    def multiply(self, weights: FloatArray, rows: IntArray) -> FloatArray:
        """Return the scores of `rows`, (len(rows), score_count), for (ngram_count, score_count)."""
        if len(weights) != len(self.squared_idfs):
            raise ValueError(f"weights must have {len(self.squared_idfs)} rows, not {len(weights)}")
        scores = np.zeros((len(rows), weights.shape[1]), np.float32)
        arguments = self, as_kernel_array(weights, np.float32), _validate_rows(self, rows), scores
        write_scores.prepare(np.float32, *arguments)(*arguments)
        return scores

    def sum_by_ngram(self, rows: IntArray, values: FloatArray) -> FloatArray:
        """Return for each n-gram the sum of the `values`, (len(rows), k), of the rows with it."""
        if len(values) != len(rows):
            raise ValueError(f"values must have {len(rows)} rows, not {len(values)}")
        ones = np.ones_like(self.squared_idfs)
        sums = np.zeros((len(ones), values.shape[1]), np.float32)
        values = as_kernel_array(values, np.float32)
        arguments = self._replace(squared_idfs=ones), _validate_rows(self, rows), values, sums
        write_ngram_sums.prepare(np.float32, *arguments)(*arguments)
        return sums


class NgramRidge:
    """Minimizes Σᵢ sᵢ‖yᵢ − xᵢW‖² + penalty·‖W‖² over `rows` of `matrix`, with no intercept.

    y is `targets`, (len(rows), score_count), and s is `sample_weights`. A step maximizes the dual
    objective over one row's variables (Shalev-Shwartz and Zhang, 2013).

    `weights` and `duals` are updated in place. To continue a model, assign them float32 arrays of
    the same shapes.
    """

    def __init__(
        self, matrix: NgramMatrix, rows: IntArray, targets: FloatArray, sample_weights: FloatArray
    ) -> None:
        if not len(rows) == len(targets) == len(sample_weights):
            raise ValueError(f"targets and sample_weights must have {len(rows)} rows")
        self._matrix, self._rows = matrix, _validate_rows(matrix, rows)
        self._targets, self._sample_weights = as_kernel_array(targets, np.float32), sample_weights
        self.duals = np.zeros_like(self._targets)
        self.weights = np.zeros((len(matrix.squared_idfs), targets.shape[1]), np.float32)

    def run_epoch(self, penalty: float, generator: np.random.Generator) -> float:
        """Take a step for each row in random order, and return the dual objective's increase."""
        row_count, score_count = self._targets.shape
        lengths = row_count, len(self._matrix.squared_idfs)
        for array, length in zip((self.duals, self.weights), lengths, strict=True):
            is_valid = array.dtype == np.float32 and array.flags.carray
            if not is_valid or array.shape != (length, score_count):
                raise ValueError(f"expected a contiguous float32 array of {length, score_count}")
        arguments = (
            self._matrix,
            self._rows,
            self._targets,
            penalty / np.maximum(self._sample_weights, 1e-30, dtype=np.float64),
            generator.permutation(len(self._rows)),
            self.duals,
            self.weights,
            np.zeros((1, self.weights.shape[1]), np.float32),
        )
        return penalty * float(run_dual_epoch.prepare(np.float32, *arguments)(*arguments))


def _validate_rows(matrix: NgramMatrix, rows: IntArray) -> IntArray:
    if len(rows) and not 0 <= rows.min() <= rows.max() < matrix.row_count:
        raise ValueError(f"rows must be indices below {matrix.row_count}")
    return np.ascontiguousarray(rows, np.int64)


@jit_inline
def _get_set(matrix: NgramMatrix, index: int) -> tuple[Any, ...]:
    """Return the matrix's indices, and the start, the length and the scale of one set."""
    start, end = matrix.offsets[index], matrix.offsets[index + 1]
    return get_pointer(matrix.indices), start, end - start, matrix.set_scales[index]


@jit_inline
def _get_norm(matrix: NgramMatrix, set_index: int) -> float:
    return matrix.character_norm if set_index & 1 else 1.0


@vector_routine
def _add_set_scores(
    ops: VectorOps, out: Matrix, row: Value, weights: Matrix, ngram_set: Any
) -> None:
    """Add scale · Σⱼ weights[j] to out[row], for the indices j of the set."""
    indices, start, length, scale = ngram_set
    for column in out.iterate_columns():
        total = ops.create_accumulator()
        for offset in ops.range(length):
            total += weights.load_masked(indices[start + offset], column)
        scores = out.load_masked(row, column) + total * scale
        out.data.store_masked(row * out.row_stride + column, out.column_count - column, scores)


@vector_routine
def _add_set_step(
    ops: VectorOps, weights: Matrix, step: Matrix, ngram_set: Any, squared_idfs: Buffer
) -> None:
    """Add scale · idfⱼ² · step[0] to weights[j], for the indices j of the set."""
    indices, start, length, scale = ngram_set
    for column in weights.iterate_columns():
        scaled_step = step.load_masked(0 * column, column) * scale
        for offset in ops.range(length):
            index = indices[start + offset]
            updated = weights.load_masked(index, column) + scaled_step * squared_idfs[index]
            position = index * weights.row_stride + column
            weights.data.store_masked(position, weights.column_count - column, updated)


@Kernel
def write_set_scales(matrix: NgramMatrix) -> None:
    """Fill `matrix.set_scales` for the sets that are not empty."""
    for set_index in range(len(matrix.set_scales)):
        total = 0.0
        for index in range(matrix.offsets[set_index], matrix.offsets[set_index + 1]):
            total += matrix.squared_idfs[matrix.indices[index]]
        if total > 0:
            matrix.set_scales[set_index] = _get_norm(matrix, set_index) / np.sqrt(total)


@Kernel
def write_scores(
    matrix: NgramMatrix, weights: FloatArray, rows: IntArray, scores: FloatArray
) -> None:
    """Add matrix[rows] @ weights to `scores`."""
    for index in range(len(rows)):
        for set_index in range(2 * rows[index], 2 * rows[index] + 2):
            ngram_set = _get_set(matrix, set_index)
            _add_set_scores(view_matrix(scores), index, view_matrix(weights), ngram_set)


@Kernel
def write_ngram_sums(
    matrix: NgramMatrix, rows: IntArray, values: FloatArray, sums: FloatArray
) -> None:
    """Add idfⱼ² · values[i] to sums[j], for each n-gram j of rows[i]."""
    for index in range(len(rows)):
        start, end = matrix.offsets[2 * rows[index]], matrix.offsets[2 * rows[index] + 2]
        ngram_set = get_pointer(matrix.indices), start, end - start, np.float32(1)
        step = slice_matrix(view_matrix(values), index, 0, 1, values.shape[1])
        _add_set_step(view_matrix(sums), step, ngram_set, get_pointer(matrix.squared_idfs))


@Kernel
def run_dual_epoch(
    matrix: NgramMatrix,
    rows: IntArray,
    targets: FloatArray,
    penalties: FloatArray,
    order: IntArray,
    duals: FloatArray,
    weights: FloatArray,
    step: FloatArray,
) -> float:
    """Take the steps and return Σᵢ curvatureᵢ·‖stepᵢ‖². `step` is zeroed scratch space."""
    gain, step_view, weight_view = 0.0, view_matrix(step), view_matrix(weights)
    for order_index in range(len(order)):
        index = order[order_index]
        curvature, first_set = penalties[index], 2 * rows[index]
        for set_index in range(first_set, first_set + 2):
            _add_set_scores(step_view, 0, weight_view, _get_set(matrix, set_index))
            curvature += (matrix.set_scales[set_index] > 0) * _get_norm(matrix, set_index) ** 2
        for column in range(step.shape[1]):
            residual = targets[index, column] - step[0, column]
            step[0, column] = (residual - penalties[index] * duals[index, column]) / curvature
            duals[index, column] += step[0, column]
            gain += curvature * step[0, column] ** 2
        for set_index in range(first_set, first_set + 2):
            ngram_set = _get_set(matrix, set_index)
            _add_set_step(weight_view, step_view, ngram_set, get_pointer(matrix.squared_idfs))
        for column in range(step.shape[1]):
            step[0, column] = 0
    return gain
