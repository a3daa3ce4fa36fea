"""`LeastSquares`, against exact arithmetic, the pseudo-inverse and scikit-learn's `Ridge`."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from deltarule import InputError, LeastSquares


def solve_exactly(X, y, weights):
    """Return [b, w] from the normal equations, in rational arithmetic."""
    augmented = np.vectorize(Fraction)(np.column_stack([np.ones(len(X)), X, y]))
    system = (augmented[:, :-1].T * np.vectorize(Fraction)(weights)) @ augmented
    for pivot in range(len(system)):
        pivot_row = system[pivot] / system[pivot, pivot]
        system = system - np.outer(system[:, pivot], pivot_row)
        system[pivot] = pivot_row
    return system[:, -1].astype(float)


@pytest.mark.parametrize("example_count", [40, pytest.param(200, marks=pytest.mark.slow)])
def test_weights_match_the_pseudo_inverse_and_ridge(example_count):
    @settings(max_examples=example_count)
    @given(
        st.integers(1, 40),
        st.integers(1, 12),
        st.integers(1, 12),
        st.sampled_from([0, 0.3]),
        st.booleans(),
        st.integers(1, 4),
        st.integers(0, 999),
    )
    def check_property(row_count, input_count, rank, alpha, fit_intercept, batch_count, seed):
        random = np.random.default_rng(seed)
        X = (
            random.integers(-9, 9, (row_count, rank)) @ random.integers(-3, 4, (rank, input_count))
            + 0.0
        )
        D, weights = random.normal(size=(row_count, 2)), random.choice([0.5, 1, 4], row_count)
        model = LeastSquares(alpha, fit_intercept=fit_intercept)
        for row_indices in np.array_split(np.arange(row_count), min(batch_count, row_count)):
            model.partial_fit(X[row_indices], D[row_indices], weights[row_indices])
        x_mean, d_mean = (
            fit_intercept * np.average(array, axis=0, weights=weights) for array in (X, D)
        )
        A, B = (np.sqrt(weights)[:, None] * array for array in (X - x_mean, D - d_mean))
        expected = (np.linalg.pinv(A, 1e-11) @ B).T
        if alpha:
            expected = Ridge(alpha, fit_intercept=fit_intercept).fit(X, D, weights).coef_
        assert_allclose(model.coef_, expected, atol=1e-8)
        assert_allclose(model.intercept_, d_mean - expected @ x_mean, atol=1e-7)
        assert model.rank_ == np.linalg.matrix_rank(A, 1e-9)

    check_property()


@pytest.mark.parametrize("weighted", [False, True])
def test_ill_conditioned_polynomial_is_solved_accurately(weighted, random):
    x = np.linspace(-9, -3, 60)
    X, y = x[:, None] ** np.arange(1, 11), np.tanh(x + 6) + 0.01 * random.normal(size=60)
    weights = random.uniform(1, 2, 60) if weighted else np.ones(60)
    model, expected = LeastSquares().fit(X, y, weights), solve_exactly(X, y, weights)
    assert_allclose([model.intercept_, *model.coef_], expected, rtol=1e-10)
    incremental = LeastSquares()
    for row_indices in np.split(np.arange(60), 6):
        incremental.partial_fit(X[row_indices], y[row_indices], weights[row_indices])
    assert_allclose(incremental.coef_, expected[1:], rtol=1e-4)


def test_accuracy_is_invariant_to_units_and_offsets(random):
    Z = random.normal(size=(50, 3))
    X, y = Z * [1e-120, 1, 1e120] + [0, 1.7e9, 0], Z @ [1, 2, 3] + random.normal(size=50)
    assert_allclose(LeastSquares().fit(X, y).coef_, solve_exactly(X, y, np.ones(50))[1:], 1e-12)


def test_dependent_columns_are_detected_among_very_different_scales(random):
    a, b, c = random.normal(size=(3, 30_000))
    one_hot = np.eye(3)[random.integers(3, size=30_000)]
    X = np.column_stack([1e8 * a, 1e8 * a, 1e-8 * b, np.full(30_000, 0.1), one_hot, c, c + 1e6])
    model = LeastSquares().fit(X, 2 * a + b + one_hot @ [1, 2, 6] + c)
    assert_allclose(
        model.coef_ * [1e8, 1e8, 1e-8, *[1] * 6], [1, 1, 1, 0, -2, -1, 3, 0.5, 0.5], atol=1e-6
    )
    assert model.rank_ == 5


def test_partial_fit_uses_constant_memory_and_records_history(random):
    X, y = random.normal(size=(9000, 5)), random.normal(size=9000)
    model, pickle_sizes = LeastSquares(), []
    for row_indices in np.split(np.arange(9000), 9):
        pickle_sizes.append(len(pickle.dumps(model.partial_fit(X[row_indices], y[row_indices]))))
    assert max(pickle_sizes) == pickle_sizes[0]
    recorded = LeastSquares(record="update").partial_fit(X[:9], y[:9]).partial_fit(X[9:], y[9:])
    assert recorded.history_["rows"].tolist() == [9, 9000]
    assert recorded.history_["E"][1] == pytest.approx(np.sum((y - model.predict(X)) ** 2) / 2)
    assert recorded.history_["w5"][1] == pytest.approx(model.coef_[4])


def test_attribute_shapes_follow_y(random):
    X = random.normal(size=(9, 2))
    for y in (X[:, 0], X[:, :1], X):
        model = LeastSquares().fit(X, y)
        assert model.predict(X).shape == y.shape
        assert (model.coef_.shape, np.shape(model.intercept_)) == ((*y.shape[1:], 2), y.shape[1:])
    with pytest.raises(InputError, match="the model has 2 output"):
        model.partial_fit(X, X[:, 0])


def test_small_ridge_splits_weight_equally_between_duplicate_large_columns(random):
    timestamps, y = 1.7e12 + random.uniform(0, 3e10, (1000, 1)).round(), random.normal(size=1000)
    single_column_weight = LeastSquares().fit(timestamps, y).coef_[0]
    assert_allclose(
        LeastSquares(1e-3).fit(np.hstack([timestamps, timestamps]), y).coef_,
        single_column_weight / 2,
    )
