"""The perceptron and LMS kernels against the NumPy reference, with guard pages."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from deltarule.engine import ArrayDataset, LmsTrainer, PerceptronTrainer
from deltarule.engine.cpu.linear import perceptron
from deltarule.engine.cpu.parallel import call_size
from tests import reference
from tests.engine.cpu.guarded_memory import HAS_MPROTECT, guard_engine_allocations
from tests.guard_pages import copy_with_guard_pages

WIDTHS = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33])
ROW_COUNTS = st.integers(1, 30)
SEEDS = st.integers(0, 999)


@contextlib.contextmanager
def use_stress_settings(at_end):
    """Force short calls, two threads and guard pages. Yield a function that guards an array."""
    with (
        mock.patch.object(call_size, "WORK_PER_CALL", 1500),
        mock.patch.object(perceptron, "WORK_PER_NEW_THREAD", 1),
    ):
        if not HAS_MPROTECT:
            yield lambda array: array
            return
        with guard_engine_allocations(at_end):
            yield lambda array: copy_with_guard_pages(array, at_end)


@settings(max_examples=200)
@given(WIDTHS, WIDTHS, ROW_COUNTS, st.booleans(), st.booleans(), st.booleans(), SEEDS)
def test_perceptron_matches_reference(
    input_count, unit_count, row_count, is_sparse, is_weighted, at_end, seed
):
    """The data are small integers, so that ties are common and every sum is exact."""
    generator = np.random.default_rng(seed)
    X = generator.choice([-1.0, 0, 0, 1, 2], (row_count, input_count))
    y_true = generator.integers(max(unit_count, 2), size=row_count)
    row_weights = np.append(generator.integers(3, size=row_count - 1), 1.0) if is_weighted else None
    initial_layer = generator.integers(-1, 2, (unit_count, input_count + 1))
    row_order = generator.permutation(row_count)
    layers, mistake_counts = reference.train_perceptron(
        initial_layer, X, y_true, [row_order], 2, row_weights
    )

    def compute_error(layer):
        preactivations = X @ layer[:, :-1].T + layer[:, -1]
        y_pred = preactivations[:, 0] >= 0 if unit_count == 1 else preactivations.argmax(axis=1)
        return np.sum((y_pred != y_true) * (1 if row_weights is None else row_weights))

    with use_stress_settings(at_end) as guard_array:
        inputs = scipy.sparse.csr_array(X) if is_sparse else guard_array(X)
        if is_sparse:
            inputs.data, inputs.indices = guard_array(inputs.data), guard_array(inputs.indices)
        dataset = ArrayDataset(inputs, guard_array(y_true[:, None] + 0.0), guard_array(row_weights))
        trainer = PerceptronTrainer(dataset, unit_count, row_count, averaging=True, thread_count=2)
        trainer.weights[:], trainer.state["learning_rate"] = initial_layer, 2
        trainer.run_steps(guard_array(row_order))
        assert_array_equal(trainer.weights, layers[-1])
        assert trainer.state["mistake_count"] == mistake_counts[0]
        average = trainer.weights - trainer.weighted_updates / len(layers)
        assert_allclose(average, np.mean(layers, 0), atol=1e-12)
        trainer.promote_candidates()
        trainer.run_steps(guard_array(row_order))
        error, best_layer = trainer.get_best_candidate()
    assert error == compute_error(best_layer) == min(map(compute_error, [initial_layer, *layers]))


@settings(max_examples=120)
@given(WIDTHS, st.integers(1, 3), ROW_COUNTS, st.booleans(), st.booleans(), SEEDS)
def test_lms_matches_reference(input_count, output_count, row_count, normalized, at_end, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(row_count, input_count))
    targets = generator.normal(size=(row_count, output_count))
    row_weights = generator.choice([0, 0.5, 1], row_count)
    row_order = generator.permutation(row_count)
    initial_layer = generator.normal(size=(output_count, input_count + 1))
    centers, scales = X[[0, -1]]
    with use_stress_settings(at_end) as guard_array:
        trainer = LmsTrainer(ArrayDataset(*map(guard_array, (X, targets, row_weights))))
        trainer.weights[:], trainer.centers[:], trainer.scales[:] = initial_layer, centers, scales
        trainer.state["learning_rate"], trainer.state["normalized"] = 0.01, normalized
        trainer.run_steps(guard_array(row_order))
        power_sums = trainer.compute_power_sums()
    standardized = (X - centers) * scales
    layers, errors = reference.train_lms(
        initial_layer, standardized, targets, row_order, 0.01, normalized, row_weights
    )
    assert_allclose(trainer.weights, layers[-1], rtol=1e-9, atol=1e-12)
    expected_error = np.sum(row_weights[row_order] @ errors**2)
    assert trainer.state["squared_error"] == pytest.approx(expected_error)
    expected_sums = [row_weights @ standardized, row_weights @ standardized**2]
    assert_allclose(power_sums, expected_sums, atol=1e-10)


def test_trainers_reject_arguments_that_would_index_out_of_bounds():
    X, targets = np.eye(3), np.array([[0.0], [1], [2]])
    with pytest.raises(ValueError, match="class indices from 0 to 1, got 0 to 2"):
        PerceptronTrainer(ArrayDataset(X, targets), 1, 0, False, 1)
    with pytest.raises(ValueError, match="targets must have 3 rows, got 2"):
        LmsTrainer(ArrayDataset(X, targets[:2]))
    with pytest.raises(ValueError, match="weights must have shape"):
        LmsTrainer(ArrayDataset(X, targets, np.ones(2)))
    for row_order in ([3], [-1]):
        with pytest.raises(ValueError, match="row indices from 0 to 2"):
            LmsTrainer(ArrayDataset(X, targets)).run_steps(np.array(row_order))
    corrupt_inputs = scipy.sparse.csr_array(X)
    corrupt_inputs.indices[0] = 3
    with pytest.raises(ValueError, match="indices must be"):
        PerceptronTrainer(ArrayDataset(corrupt_inputs, targets), 3, 0, False, 1)
