"""Dropout (Srivastava, Hinton, Krizhevsky, Sutskever and Salakhutdinov, 2014).

The mask is a hash of the seed, the row's position in the training run, the layer and the unit. The
backward pass therefore recomputes the forward pass's mask in any thread, and none is stored.
"""

from typing import Any, NamedTuple

from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps

# Odd constants with well-mixed bits, which decorrelate the counters of different rows and layers.
ROW_MULTIPLIER, LAYER_MULTIPLIER = 0x2545F4914F6CDD1D, 0x369DEA0F31A53F85


class Dropout(NamedTuple):
    """The probability of dropping a hidden unit, and the seed plus the first row's position."""

    rate: float
    counter: int


NO_DROPOUT = Dropout(0.0, 0)


@vector_routine
def apply_dropout(ops: VectorOps, values: Matrix, dropout: Any, layer_index: Value) -> None:
    """Zero the dropped units of `values`, and divide the others by 1 − rate to keep the mean."""
    rate, keep_scale = ops.broadcast(dropout.rate), ops.broadcast(1 / (1 - dropout.rate))
    for row in values.iterate_rows():
        key = ((dropout.counter + row) * ROW_MULTIPLIER + layer_index) * LAYER_MULTIPLIER // 2**32
        for column in values.iterate_columns():
            mask = ops.where(ops.hash_to_uniform(key + column) < rate, 0.0, keep_scale)
            values[row, column] *= mask
