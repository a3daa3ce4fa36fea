"""The L-BFGS approximation of the inverse Hessian, from recent steps and gradient changes."""

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.jit import jit_function
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.matrix_view import view_matrix
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.memory.allocation import allocate_aligned_zeros

HISTORY_SIZE = 10
ACCUMULATOR_COUNT = 4  # Independent accumulators hide the latency of the multiply-add.


class LbfgsHistory:
    """A ring buffer of the last `HISTORY_SIZE` correction pairs (s, y), in float64.

    s is a step, and y is the resulting change in the gradient. Their length `size` must be a whole
    number of cache lines, as that of a parameter buffer is. `pair_count` is the number of pairs
    added so far, and setting it to 0 clears the history.
    """

    def __init__(self, size: int) -> None:
        # Rows 2i and 2i + 1 are s and y of slot i. The last row is the search direction.
        self._vectors = allocate_aligned_zeros((2 * HISTORY_SIZE + 1, size), np.float64)
        # Row 0 is s·y for each slot, and row 1 is scratch for α in the two-loop recursion.
        self._coefficients = np.zeros((2, HISTORY_SIZE))
        self.pair_count = 0

    def add_pair(self, step: FloatArray, gradient_change: FloatArray, curvature: float) -> None:
        """Store a pair. `curvature` is step·gradient_change, and must be positive."""
        slot = self.pair_count % HISTORY_SIZE
        self._vectors[2 * slot], self._vectors[2 * slot + 1] = step, gradient_change
        self._coefficients[0, slot] = curvature
        self.pair_count += 1

    def compute_direction(self, gradient: FloatArray) -> FloatArray:
        """Return −H·gradient for the inverse Hessian estimate H. The next call overwrites it."""
        direction: FloatArray = np.negative(gradient, out=self._vectors[-1])
        if self.pair_count:
            arguments = self._vectors, self._coefficients, self.pair_count
            apply_inverse_hessian.prepare(np.float64, *arguments)(*arguments)
        return direction


@Kernel
def apply_inverse_hessian(vectors: FloatArray, coefficients: FloatArray, pair_count: int) -> None:
    """Multiply the last row of `vectors` by H, with the two-loop recursion of Nocedal (1980)."""
    direction_row = len(vectors) - 1
    oldest_pair, newest_slot = max(pair_count - HISTORY_SIZE, 0), (pair_count - 1) % HISTORY_SIZE
    for pair in range(pair_count - 1, oldest_pair - 1, -1):
        slot = pair % HISTORY_SIZE
        alpha = compute_row_dot(vectors, 2 * slot, direction_row) / coefficients[0, slot]
        coefficients[1, slot] = alpha
        combine_rows(view_matrix(vectors), direction_row, 1.0, 2 * slot + 1, -alpha)
    newest_y_row = 2 * newest_slot + 1
    gamma = coefficients[0, newest_slot] / compute_row_dot(vectors, newest_y_row, newest_y_row)
    combine_rows(view_matrix(vectors), direction_row, gamma, direction_row, 0.0)
    for pair in range(oldest_pair, pair_count):
        slot = pair % HISTORY_SIZE
        alpha = coefficients[1, slot]
        beta = compute_row_dot(vectors, 2 * slot + 1, direction_row) / coefficients[0, slot]
        combine_rows(view_matrix(vectors), direction_row, 1.0, 2 * slot, alpha - beta)


@jit_function
def compute_row_dot(vectors: FloatArray, first_row: int, second_row: int) -> float:
    """Return vectors[first_row] · vectors[second_row]."""
    product: float = sum_row_products(view_matrix(vectors), first_row, second_row)
    return product


@vector_routine
def sum_row_products(ops: VectorOps, matrix: Matrix, first_row: Value, second_row: Value) -> Value:
    """Return the dot product of two rows, rotating through the accumulators."""
    accumulators = ops.create_accumulators(ACCUMULATOR_COUNT)
    for column in matrix.iterate_columns():
        updated = accumulators[0] + matrix[first_row, column] * matrix[second_row, column]
        for accumulator, successor in zip(accumulators, [*accumulators[1:], updated], strict=True):
            accumulator.set(successor)
    return ops.sum_lanes(sum(accumulators[1:], accumulators[0] + 0))


@vector_routine
def combine_rows(
    ops: VectorOps, matrix: Matrix, row: Value, scale: Value, other_row: Value, other_scale: Value
) -> None:
    """Set matrix[row] = scale·matrix[row] + other_scale·matrix[other_row]."""
    for column in matrix.iterate_columns():
        matrix[row, column] = scale * matrix[row, column] + other_scale * matrix[other_row, column]
