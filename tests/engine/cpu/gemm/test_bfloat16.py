"""Matrix products with bfloat16 operands, against the same rounding in NumPy."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from deltarule import InputError, MLPClassifier
from deltarule.engine import StepConfig
from deltarule.engine.cpu import trainer
from deltarule.engine.cpu.codegen.target import HAS_BFLOAT16
from deltarule.engine.cpu.parallel.partition import MAX_SMALL_BATCH_SIZE
from tests.engine.cpu.guarded_memory import guard_engine_allocations, requires_mprotect
from tests.problems import (
    BATCH_SIZES,
    LARGE_WIDTHS,
    PARTITION_PRESETS,
    WIDTHS,
    Problem,
    problems,
    use_partition_preset,
)

PRESETS = st.sampled_from(list(PARTITION_PRESETS))
requires_bfloat16 = pytest.mark.skipif(not HAS_BFLOAT16, reason="requires AVX-512 BF16")


def round_to_bfloat16(x):
    """Round to eight significant bits, with ties to even."""
    mantissas, exponents = np.frexp(np.asarray(x, np.float32).astype(float))
    return np.ldexp(np.rint(256 * mantissas) / 256, exponents)


def prepend_ones(matrix):
    return np.hstack([np.ones((len(matrix), 1)), matrix])


@requires_bfloat16
@given(
    st.lists(st.sampled_from([*WIDTHS, *LARGE_WIDTHS, 271, 272, 545]), min_size=3, max_size=3),
    st.sampled_from([*BATCH_SIZES[1:], 289, 600]),
    PRESETS,
)
def test_forward_backward_and_gradient_products_match_reference(widths, row_count, preset):
    """Weights and inputs have few significant bits, so no sum is close to a rounding tie."""
    config = StepConfig("squared_error", "store", row_count, allow_bfloat16=True)
    problem = Problem(widths, ["identity"] * 2, config, row_count, np.float32)
    for array in (*problem.matrices, problem.dataset.inputs, problem.dataset.targets):
        array[:] = np.rint(array * 16) / 16
    with use_partition_preset(preset):
        parameters, (gradient,), _ = problem.train(thread_count=2)

    # Products that are computed as dot products do not round their operands.
    forward_uses_dots = parameters.layout.layers["is_transposed"][1]
    backward_uses_dots = not forward_uses_dots and (
        row_count <= MAX_SMALL_BATCH_SIZE or 2 * widths[1] <= 16 <= widths[2]
    )
    (hidden_matrix, output_matrix), inputs = problem.matrices, prepend_ones(problem.dataset.inputs)
    hidden = prepend_ones(inputs @ hidden_matrix)
    outputs = (hidden if forward_uses_dots else round_to_bfloat16(hidden)) @ output_matrix
    deltas = (outputs - problem.dataset.targets).astype(np.float32) * np.float32(1 / row_count)
    backward_operand = deltas if backward_uses_dots else round_to_bfloat16(deltas)
    hidden_deltas = backward_operand.astype(float) @ output_matrix[1:].T
    expected_gradients = (
        inputs.T @ round_to_bfloat16(hidden_deltas),
        round_to_bfloat16(hidden).T @ round_to_bfloat16(deltas),
    )
    for actual, expected in zip(gradient.to_matrices(), expected_gradients, strict=True):
        assert_allclose(actual, expected, atol=2e-4 * np.abs(expected).max())


@requires_bfloat16
@requires_mprotect
@given(problems(dtypes=[np.float32]), PRESETS, st.booleans())
def test_training_stays_in_bounds_and_is_independent_of_thread_count(problem, preset, at_end):
    with use_partition_preset(preset):
        _, _, float32_losses = problem.train()
        problem.step_config = replace(problem.step_config, allow_bfloat16=True)
        expected, _, bfloat16_losses = problem.train(thread_count=1)
        with guard_engine_allocations(at_end):
            actual, _, _ = problem.train(thread_count=2)
    assert_array_equal(actual.buffer, expected.buffer)
    assert bfloat16_losses[0] == pytest.approx(float32_losses[0], rel=0.05, abs=0.01)


def test_estimator_matches_float32_loss_and_falls_back_without_hardware_support():
    X = np.random.default_rng(7).normal(size=(2000, 20))
    y = X[:, 0] * X[:, 1] > X[:, 2]

    def fit_model(precision):
        return MLPClassifier(precision=precision, max_iter=30, tol=None, random_state=0).fit(X, y)

    float32_model, bfloat16_model = fit_model("float32"), fit_model("bfloat16")
    assert bfloat16_model.coefs_[0].dtype == np.float32
    assert_allclose(bfloat16_model.loss_curve_, float32_model.loss_curve_, rtol=0.01)
    assert (bfloat16_model.loss_curve_ != float32_model.loss_curve_) == HAS_BFLOAT16
    with mock.patch.object(trainer, "HAS_BFLOAT16", False):
        assert fit_model("bfloat16").loss_curve_ == float32_model.loss_curve_


def test_lbfgs_rejects_bfloat16():
    with pytest.raises(InputError, match="bfloat16"):
        MLPClassifier(solver="lbfgs", precision="bfloat16").fit(np.eye(2), [0, 1])
