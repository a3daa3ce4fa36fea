"""The vectorized exp, log and tanh against NumPy in extended precision."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from deltarule.engine.cpu.codegen.matrix_view import view_matrix
from deltarule.engine.cpu.codegen.routines import vector_routine

FUNCTION_NAMES = ["exp", "log", "tanh"]
MAX_LANE_COUNT = 16


@vector_routine
def apply_function(ops, function_index, matrix) -> None:
    for name in ops.switch(function_index, FUNCTION_NAMES):
        for column in matrix.iterate_columns():
            matrix[0, column] = getattr(ops, name)(matrix[0, column])


@numba.njit
def apply_in_place(function_index, array):
    apply_function(function_index, view_matrix(array))


def evaluate_vectorized(name, x):
    padded = np.resize(x, (1, len(x) + -len(x) % MAX_LANE_COUNT))
    apply_in_place(FUNCTION_NAMES.index(name), padded)
    return padded[0, : len(x)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_error_is_at_most_four_ulp(name, dtype):
    generator, max_exponent = np.random.default_rng(0), -np.log(np.finfo(dtype).tiny) - 1
    large = generator.uniform(-max_exponent, max_exponent, 100_000)
    small = 10 ** generator.uniform(-12, 1, 100_000)
    x = np.concatenate([large, small, -small, generator.uniform(-1, 1, 100_000)])
    x = (np.exp(x) if name == "log" else x).astype(dtype)
    expected = getattr(np, name)(x.astype(np.longdouble))
    ulp = np.spacing(np.abs(expected).astype(dtype))
    assert (np.abs(evaluate_vectorized(name, x) - expected) / ulp).max() <= 4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_arguments_saturate_and_nan_propagates(dtype):
    x = np.array([-np.inf, -1e4, 0, 1e4, np.inf, np.nan], dtype)
    assert_array_equal(evaluate_vectorized("exp", x), [0, 0, 1, np.inf, np.inf, np.nan])
    assert_array_equal(evaluate_vectorized("tanh", x), [-1, -1, 0, 1, 1, np.nan])
    assert_array_equal(evaluate_vectorized("log", np.array([1, np.nan], dtype)), [0, np.nan])
