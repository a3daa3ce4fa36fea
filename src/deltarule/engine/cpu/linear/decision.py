"""Perceptron operations on one row: preactivations, the predicted class and the weight update.

A *stack* is a layer matrix that holds the units of several models, one model after another. A
model with one unit predicts step(v). A model with several predicts the first unit with maximal v.
"""

import math
from typing import Any

from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.jit import jit_inline
from deltarule.engine.cpu.codegen.matrix_view import MatrixView, slice_matrix
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.layers.sparse import get_sparse_vector
from deltarule.engine.cpu.linear.row_loader import LinearData, Row, iterate_input_vectors
from deltarule.formulas.activations import apply_step

SPARSE_ACCUMULATOR_COUNT = 4  # Independent accumulators hide the latency of the multiply-add.


@jit_inline
def compute_preactivations(out: MatrixView, stack: MatrixView, data: LinearData, row: Row) -> None:
    """Set out[i, j] = w·x + b for unit j of model i."""
    if len(data.sparse_inputs.indptr) == 0:
        compute_dense_preactivations(out, stack, row)
        return
    for model_index in range(out.row_count):
        for unit in range(out.column_count):
            weights = slice_matrix(stack, model_index * out.column_count + unit, 0, 1, 0)
            weighted_sum = compute_unrolled_sparse_dot(
                weights,
                get_sparse_vector(data.sparse_inputs, row.row_index),
                get_sparse_vector(data.sparse_inputs, row.prefetch_index),
            )
            preactivation = weighted_sum + weights.data[row.inputs.column_count]
            out.data[model_index * out.row_stride + unit] = preactivation


@jit_inline
def add_scaled_row(layer: MatrixView, unit: int, scale: float, data: LinearData, row: Row) -> None:
    """Compute layer[unit] += scale·[x, bias_input]."""
    weights = slice_matrix(layer, unit, 0, 1, 0)
    if len(data.sparse_inputs.indptr) == 0:
        add_scaled_dense_row(weights, scale, row)
        return
    weights.data[row.inputs.column_count] += scale * row.bias_input
    vector = get_sparse_vector(data.sparse_inputs, row.row_index)
    for entry in range(vector.start, vector.stop):
        weights.data[vector.indices[entry]] += scale * vector.values[entry]


@vector_routine
def compute_unrolled_sparse_dot(
    ops: VectorOps, weights: Matrix, vector: Any, prefetch_vector: Any
) -> Value:
    """Return weights[0] · vector for a `SparseVector`, and prefetch `prefetch_vector`."""
    accumulators = [
        ops.create_variable(ops.extract_first_lane(ops.broadcast(0.0)))
        for _ in range(SPARSE_ACCUMULATOR_COUNT)
    ]
    entry_count = vector.stop - vector.start
    unrolled_count = entry_count // SPARSE_ACCUMULATOR_COUNT * SPARSE_ACCUMULATOR_COUNT

    def compute_term(offset: Value) -> Any:
        entry = vector.start + offset
        return vector.values[entry] * weights.data[vector.indices[entry]]

    for offset in ops.range(unrolled_count, SPARSE_ACCUMULATOR_COUNT):
        prefetch_vector.values.prefetch(prefetch_vector.start + offset)
        prefetch_vector.indices.prefetch(prefetch_vector.start + offset)
        for index, accumulator in enumerate(accumulators):
            accumulator += compute_term(offset + index)
    for offset in ops.range(entry_count - unrolled_count):
        accumulators[0] += compute_term(unrolled_count + offset)
    return sum(accumulators[2:], accumulators[0] + accumulators[1])


@vector_routine
def compute_dense_preactivations(ops: VectorOps, out: Matrix, stack: Matrix, row: Any) -> None:
    """Implement `compute_preactivations` for a dense row, up to `lane_count` units at a time."""
    for model_index in out.iterate_rows():
        for unit in out.iterate_columns():
            stack_row = model_index * out.column_count + unit
            last_lane = ops.minimum(out.column_count - unit, ops.lane_count) - 1
            for unit_count in ops.switch(last_lane, range(1, ops.lane_count + 1)):
                accumulators = ops.create_accumulators(unit_count)
                row_offsets = [
                    ops.make_opaque((stack_row + lane) * stack.row_stride)
                    for lane in range(unit_count)
                ]
                for column, x in iterate_input_vectors(ops, row):
                    for row_offset, accumulator in zip(row_offsets, accumulators, strict=True):
                        accumulator += stack[0, row_offset + column] * x
                out[model_index, unit] = ops.sum_each_vector(accumulators)


@vector_routine
def add_scaled_dense_row(ops: VectorOps, weights: Matrix, scale: Value, row: Any) -> None:
    """Compute weights[0] += scale·[x, bias_input] for a dense row."""
    for column, x in iterate_input_vectors(ops, row):
        weights[0, column] += scale * x


@vector_routine
def predict_binary(ops: VectorOps, preactivations: Matrix, column: Value, shift: Value) -> Value:
    """Return step(preactivations[0, column] + shift), the prediction of a single-unit model."""
    prediction: Value = apply_step(ops, preactivations.get_scalar(0, column) + shift)
    return prediction


@vector_routine
def predict_multiclass(
    ops: VectorOps, preactivations: Matrix, model_index: Value, target: Value, margin: Value
) -> Value:
    """Return the argmax of preactivations[model_index], with `margin` subtracted at `target`."""
    best_score = ops.create_variable(preactivations.get_scalar(model_index, 0) - math.inf)
    best_unit = ops.create_variable(0)
    for column in preactivations.iterate_columns():
        margins = ops.where(ops.lane_indices.equals(target - column), margin, 0.0)
        mask = preactivations.make_lane_mask(column)
        scores = ops.where(mask, preactivations[model_index, column] - margins, -math.inf)
        maximum = ops.reduce_lanes(scores, ops.maximum)
        is_maximal = ops.where(scores < maximum, 0.0, 1.0)
        lane = ops.count_trailing_zeros(ops.make_nonzero_mask(is_maximal))
        score = ops.extract_first_lane(maximum)
        best_unit.set(ops.where(score > best_score, column + lane, best_unit))
        best_score.set(ops.maximum(best_score, score))
    return best_unit
