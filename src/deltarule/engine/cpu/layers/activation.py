"""Activation functions and their derivatives, applied to matrices in the workspace."""

import math

from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.memory.layout import ACTIVATION_CODES
from deltarule.formulas.activations import ACTIVATIONS, SOFTMAX


@vector_routine
def apply_activation(
    ops: VectorOps, code: Value, logistic_slope: Value, preactivations: Matrix, outputs: Matrix
) -> None:
    """Set outputs = φ(preactivations), where φ is `ACTIVATION_CODES[code]`.

    The two matrices are the same memory unless the derivative needs the preactivations.
    """
    logistic_slope = ops.broadcast(logistic_slope)
    for name in ops.switch(code, ACTIVATION_CODES):
        if name == SOFTMAX:
            _apply_softmax(ops, preactivations)
            continue
        for row in preactivations.iterate_rows():
            for column in preactivations.iterate_columns():
                y = ACTIVATIONS[name].value(ops, preactivations[row, column], logistic_slope)
                # Adding zero stops LLVM from turning ReLU into a masked store, slow on AMD.
                outputs[row, column] = y + 0.0


def _apply_softmax(ops: VectorOps, logits: Matrix) -> None:
    """Apply softmax in place. Three short passes let the processor overlap work on several rows."""

    def mask_padding(column: Value, vector: Value) -> Value:
        return ops.where(logits.make_lane_mask(column), vector, -math.inf)

    for row in logits.iterate_rows():
        lane_maxima = ops.create_variable(ops.broadcast(-math.inf))
        for column in logits.iterate_columns():
            lane_maxima.set(ops.maximum(lane_maxima, mask_padding(column, logits[row, column])))
        row_maximum = ops.reduce_lanes(lane_maxima, ops.maximum)
        for column in logits.iterate_columns():  # The shift prevents overflow in exp.
            logits[row, column] = mask_padding(column, logits[row, column] - row_maximum)
    for row in logits.iterate_rows():
        for column in logits.iterate_columns():
            logits[row, column] = ops.exp(logits[row, column])
    for row in logits.iterate_rows():
        total = ops.create_accumulator()
        for column in logits.iterate_columns():
            total += logits[row, column]
        normalizer = 1 / ops.reduce_lanes(total, Value.__add__)
        for column in logits.iterate_columns():
            logits[row, column] *= normalizer


@vector_routine
def multiply_by_derivative(
    ops: VectorOps,
    code: Value,
    logistic_slope: Value,
    deltas: Matrix,
    saved_values: Matrix,
    keep_probability: Value,
) -> None:
    """Convert `deltas` from ∂E/∂y to ∂E/∂v in place, by multiplying by φ′(v).

    `saved_values` holds v if the derivative needs it. Otherwise it holds y, which dropout has
    divided by `keep_probability`.
    """
    logistic_slope = ops.broadcast(logistic_slope)
    keep_probability = ops.broadcast(keep_probability)
    for activation in ops.switch(code, ACTIVATIONS.values()):
        if activation.derivative is None:
            continue
        for row in deltas.iterate_rows():
            for column in deltas.iterate_columns():
                argument = saved_values[row, column]
                if not activation.needs_preactivation:
                    argument = keep_probability * argument
                deltas[row, column] *= activation.derivative(ops, argument, logistic_slope)
