"""The LMS (Widrow-Hoff) rule, and the power sums that standardize its inputs."""

from typing import Any, NamedTuple

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.matrix_view import get_pointer, slice_matrix, view_matrix
from deltarule.engine.cpu.codegen.routines import Buffer, Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.linear.row_loader import (
    LinearData,
    RowLoader,
    allocate_layer,
    iterate_input_vectors,
    load_row,
)
from deltarule.engine.dataset import ArrayDataset

STATE_RECORD = np.dtype(
    [
        (field, np.float64)
        for field in (
            *("learning_rate", "decay", "normalized", "damped"),
            *("step_count", "squared_error", "error_growth", "max_squared_norm"),
        )
    ]
)
CENTERS, SCALES, PREVIOUS_INPUTS = range(3)  # The rows of `LmsBuffers.standardizer`.


class LmsBuffers(NamedTuple):
    """The arrays that the kernel reads and writes. `LmsTrainer` documents their contents."""

    state: Any
    layer: FloatArray
    standardizer: FloatArray
    preactivations: FloatArray
    squared_norm: FloatArray


class LmsTrainer:
    """Applies the LMS rule to a dense `dataset`. Array attributes are views of the kernel's memory.

    The rule sees z = (x − centers)·scales. After t steps, a row of weight c has the step size
    η = c·learning_rate / √(1 + decay·t). With n = 1 + ‖z‖², η is then divided by n if `normalized`,
    or else by 1 + η·n if `damped`. A step multiplies the row's error e by 1 − η·n, so the error
    grows if η·n > 2.

    Attributes
    ----------
    weights : (output_count, input_count + 1)
        The biases are the last column.
    centers, scales : (input_count,)
        The standardization of the inputs.
    preactivations : (output_count,)
        w·z + b for the last row, before its update.
    state : record
        The settings `learning_rate`, `decay`, `normalized` and `damped`, and the statistics
        `step_count`, `squared_error` = Σ c·e², `error_growth` = Σ c·e²·(η·n − 2), and
        `max_squared_norm`, the maximum of c·n (of c if `normalized`).
    """

    def __init__(self, dataset: ArrayDataset, use_bias: bool = True) -> None:
        input_count, output_count = dataset.inputs.shape[1], dataset.targets.shape[1]
        if not isinstance(dataset.inputs, np.ndarray):
            raise TypeError(f"LMS requires dense inputs, got {type(dataset.inputs).__name__}.")
        self._loader = RowLoader(dataset, output_count, use_bias)
        layer = allocate_layer(output_count, input_count)
        standardizer = allocate_layer(3, input_count)
        standardizer[SCALES] = 1
        self.preactivations = np.zeros(output_count)
        state = np.zeros(1, STATE_RECORD)
        self._buffers = LmsBuffers(state, layer, standardizer, self.preactivations, np.ones(1))
        self.weights, self.state = layer[:, : input_count + 1], state[0]
        self.centers = standardizer[CENTERS, :input_count]
        self.scales = standardizer[SCALES, :input_count]

    def run_steps(self, row_order: IntArray) -> None:
        """Take one step for each row in `row_order`. Rows of weight zero are skipped."""
        self._loader.run_kernel(train_lms, row_order, self._buffers)

    def compute_power_sums(self) -> FloatArray:
        """Return [Σ c·z, Σ c·z²] over all rows, with shape (2, input_count)."""
        sums, row_order = allocate_layer(2, len(self.centers)), np.arange(self._loader.row_count)
        self._loader.run_kernel(accumulate_power_sums, row_order, self._buffers.standardizer, sums)
        return sums[:, : len(self.centers)]


@Kernel
def train_lms(
    worker_index: int,
    worker_count: int,
    counters: IntArray,
    data: LinearData,
    row_order: IntArray,
    buffers: LmsBuffers,
) -> None:
    """Train the output units one after another, since they are independent."""
    state, standardizer = buffers.state[0], view_matrix(buffers.standardizer)
    for unit in range(len(buffers.layer)):
        weights = slice_matrix(view_matrix(buffers.layer), unit, 0, 1, standardizer.column_count)
        step_count = state.step_count
        squared_error, error_growth = state.squared_error, state.error_growth
        pending_scale, preactivation = 0.0, 0.0
        for position in range(len(row_order)):
            row = load_row(data, row_order, position)
            if row.weight == 0:
                continue
            preactivation = update_and_predict(
                weights, pending_scale, standardizer, row, get_pointer(buffers.squared_norm)
            )
            step_size, squared_norm = row.weight * state.learning_rate, buffers.squared_norm[0]
            if state.decay:
                step_size /= np.sqrt(1 + state.decay * step_count)
            if state.normalized:
                step_size /= squared_norm or 1.0
            elif state.damped:
                step_size /= 1 + step_size * squared_norm
            error = row.targets[unit] - preactivation
            pending_scale = step_size * error
            squared_error += row.weight * error * error
            error_growth += row.weight * error * error * (step_size * squared_norm - 2)
            state.max_squared_norm = max(
                state.max_squared_norm, row.weight * (1 if state.normalized else squared_norm)
            )
            step_count += 1
        apply_pending_update(weights, pending_scale, standardizer)
        buffers.preactivations[unit] = preactivation
        state.squared_error, state.error_growth = squared_error, error_growth
    state.step_count = step_count


@vector_routine
def update_and_predict(
    ops: VectorOps,
    weights: Matrix,
    pending_scale: Value,
    standardizer: Matrix,
    row: Any,
    squared_norm: Buffer,
) -> Value:
    """In one pass, apply the previous row's update, write n to `squared_norm`, and return w·z."""
    preactivation, sum_of_squares = ops.create_accumulators(2)
    for column, x in iterate_input_vectors(ops, row):
        w = _update_weights(weights, pending_scale, standardizer, column)
        standardizer[PREVIOUS_INPUTS, column] = z = _standardize_inputs(standardizer, column, x)
        preactivation += w * z
        sum_of_squares += z * z
    squared_norm[0] = ops.sum_lanes(sum_of_squares)
    return ops.sum_lanes(preactivation)


@vector_routine
def apply_pending_update(
    ops: VectorOps, weights: Matrix, pending_scale: Value, standardizer: Matrix
) -> None:
    """Apply the update of the last row, which has no following row to fuse it with."""
    for column in weights.iterate_columns():
        _update_weights(weights, pending_scale, standardizer, column)


def _update_weights(weights: Matrix, scale: Value, standardizer: Matrix, column: Value) -> Value:
    """Compute and return w += scale·z for one vector, where `scale` is η·e of the previous row."""
    weights[0, column] = w = weights[0, column] + scale * standardizer[PREVIOUS_INPUTS, column]
    return w


def _standardize_inputs(standardizer: Matrix, column: Value, x: Value) -> Value:
    return (x - standardizer[CENTERS, column]) * standardizer[SCALES, column]


@Kernel
def accumulate_power_sums(
    worker_index: int,
    worker_count: int,
    counters: IntArray,
    data: LinearData,
    row_order: IntArray,
    standardizer: FloatArray,
    sums: FloatArray,
) -> None:
    """Add c·z to sums[0] and c·z² to sums[1] for each row of weight c > 0."""
    for position in range(len(row_order)):
        row = load_row(data, row_order, position)
        if row.weight > 0:
            add_row_powers(view_matrix(sums), view_matrix(standardizer), row)


@vector_routine
def add_row_powers(ops: VectorOps, sums: Matrix, standardizer: Matrix, row: Any) -> None:
    """Add one row's terms to `sums`."""
    for column, x in iterate_input_vectors(ops, row):
        z = _standardize_inputs(standardizer, column, x)
        sums[0, column] += row.weight * z
        sums[1, column] += row.weight * z * z
