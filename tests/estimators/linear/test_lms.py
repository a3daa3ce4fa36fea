"""`LMS`: the fixed and automatic learning rates, streaming and divergence."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression, SGDRegressor

from deltarule import LMS, DivergenceError, InputError
from tests import reference

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(80, 3))
Y = X @ [1, -2, 0.5] + 3 + 0.1 * GENERATOR.normal(size=80)


def test_two_updates_match_a_worked_example():
    history = LMS(0.1, max_iter=1, tol=None, record="update").fit([[1, 2], [2, 0]], [3, 1]).history_
    expected = {"y": [0, 0.9], "e": [3, 0.1], "b": [0.3, 0.31], "w1": [0.3, 0.32], "w2": [0.6, 0.6]}
    for name, values in expected.items():
        assert_allclose(history[name], values)


def test_fixed_rate_matches_scikit_learns_sgd():
    parameters = {"max_iter": 3, "tol": None}
    model = LMS(0.02, **parameters).fit(X, Y)
    sklearn_model = SGDRegressor(penalty=None, learning_rate="constant", eta0=0.02, shuffle=False)
    assert_allclose(model.predict(X), sklearn_model.set_params(**parameters).fit(X, Y).predict(X))


@pytest.mark.parametrize("normalized", [False, True])
def test_partial_fit_is_bit_identical_for_any_batch_size(normalized):
    D, models = np.column_stack([Y, -Y]), []
    for batch_count in (1, 7, 80):
        models.append(LMS(0.05, normalized=normalized))
        for row_indices in np.array_split(np.arange(80), batch_count):
            models[-1].partial_fit(X[row_indices], D[row_indices])
        assert_array_equal(models[-1].predict(X), models[0].predict(X))
    layers, _ = reference.train_lms(np.zeros((2, 4)), X, D, range(80), 0.05, normalized)
    assert_allclose(np.column_stack([models[0].coef_, models[0].intercept_]), layers[-1])


def test_automatic_rate_reaches_least_squares_on_unscaled_data(random):
    unscaled, y = load_diabetes(return_X_y=True, scaled=False)
    weights = random.uniform(0, 1e6, len(y))
    for sample_weight in (None, weights):
        optimal_score = (
            LinearRegression().fit(unscaled, y, sample_weight).score(unscaled, y, sample_weight)
        )
        assert (
            LMS().fit(unscaled, y, sample_weight).score(unscaled, y, sample_weight)
            > optimal_score - 0.002
        )
    unscaled = np.column_stack([unscaled, np.full(len(y), 0.1)])
    units = 10.0 ** np.arange(-10, 12, 2)
    transformed = (unscaled + 1e6) * units
    assert_allclose(
        LMS().fit(transformed, y + 1e9).predict(transformed) - 1e9,
        LMS().fit(unscaled, y).predict(unscaled),
        atol=1e-3,
    )


@pytest.mark.parametrize("batch_count", [1, 50, pytest.param(5000, marks=pytest.mark.slow)])
def test_automatic_rate_converges_on_a_stream_in_constant_memory(batch_count):
    random = np.random.default_rng(1)
    inputs = random.normal([1e9, 0, 5], [1e3, 1e-4, 1], (5000, 3))
    weights = np.array([2e-3, -3e4, 1])
    targets, model = inputs @ weights + 0.1 * random.normal(size=5000), LMS()
    for row_indices in np.array_split(np.arange(5000), batch_count):
        model.partial_fit(inputs[row_indices], targets[row_indices])
    assert_allclose(model.coef_, weights, rtol=0.05)
    assert_allclose(
        model.model_.state_tensors["moments"], [inputs.mean(0), inputs.var(0)], rtol=1e-6
    )
    assert len(model.loss_curve_) == 1


@given(st.sampled_from([0.6, 3, 1e3]), st.sampled_from([1, 40]), st.sampled_from([1, 3, 1000]))
def test_divergence_error_suggests_a_stable_rate_and_leaves_no_model(
    learning_rate, scale, max_iter
):
    model = LMS(learning_rate * 2, max_iter=max_iter)
    with pytest.raises(DivergenceError) as error_info:
        model.fit(scale * X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    suggested_rate = float(re.search(r"learning_rate=(\S+) is stable", str(error_info.value))[1])
    assert LMS(suggested_rate, max_iter=2000, tol=None).fit(scale * X, Y).score(scale * X, Y) > 0.99


@pytest.mark.parametrize("max_iter", [3, 1000])
def test_slow_divergence_is_detected(max_iter):
    """One row of x = 1 is stable up to exactly η = 1."""
    assert LMS(0.99, tol=None).fit([[1]], [1]).predict([[1]]) == pytest.approx(1)
    with pytest.raises(DivergenceError):
        LMS(1.001, max_iter=max_iter).fit([[1]], [1])
    with pytest.raises(DivergenceError, match=r"learning_rate=1\.0 is stable"):
        LMS(2.01, normalized=True, max_iter=max_iter).fit([[1]], [1])


def test_occasional_overshoot_is_not_divergence():
    assert 0.2 * (1 + X**2 @ np.ones(3)).max() > 2
    assert LMS(0.2).fit(X, Y).score(X, Y) > 0.98


def test_failed_partial_fit_leaves_the_model_unchanged():
    model = LMS(0.05).partial_fit(X, Y)
    expected = model.predict(X)
    with pytest.raises(DivergenceError):
        model.partial_fit(100 * X[:1], Y[:1])
    with pytest.raises(InputError, match="NaN"):
        model.partial_fit(X * np.nan, Y)
    assert_array_equal(model.predict(X), expected)


def test_reaching_max_iter_warns():
    with pytest.warns(ConvergenceWarning):
        model = LMS(1e-4, max_iter=5, record="epoch").fit(X, Y)
    assert_allclose(model.history_["E"] / len(X), model.loss_curve_)


@pytest.mark.parametrize("learning_rate", [None, 2e-7])
def test_stopping_far_from_least_squares_warns(learning_rate):
    years = np.arange(1990.0, 2025)
    inputs = np.column_stack([years, years**2][: 1 if learning_rate else 2])
    with pytest.warns(ConvergenceWarning, match="below the optimum"):
        LMS(learning_rate).fit(inputs, (years - 2007) ** inputs.shape[1])


def test_single_outlier_does_not_abort_a_stream():
    inputs, model = np.vstack([np.full(3, 6), X, X, X]), LMS(0.05)
    for row in inputs:
        model.partial_fit([row], [row @ [1, 2, 3]])
    assert_allclose(model.coef_, [1, 2, 3], atol=0.01)


def test_automatic_rate_keeps_optimal_initial_weights():
    model = LMS(start=([1, 2, 3], 4))
    for row in X[:20]:
        model.partial_fit([row], [row @ [1, 2, 3] + 4])
        assert_allclose([*model.coef_, model.intercept_], [1, 2, 3, 4])


def test_fit_intercept_false_keeps_the_bias_at_zero():
    model = LMS(1, normalized=True, fit_intercept=False).partial_fit([[0, 0], [3, 4]], [1, 50])
    assert (model.coef_.tolist(), model.intercept_) == ([6, 8], 0)
