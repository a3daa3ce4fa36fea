"""Behavior that `Perceptron`, `LMS` and `LeastSquares` share."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

from deltarule import LMS, LeastSquares, MLPClassifier, MLPRegressor, Perceptron, load, save

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])
Y = 1 * (X["a"] * X["b"] > X["c"])
ESTIMATORS = [
    Perceptron(0.1),
    Perceptron(average=True),
    LMS(),
    LMS(0.5, normalized=True),
    LeastSquares(),
]


def get_expected_failed_checks(estimator):
    if isinstance(estimator, LeastSquares):
        return {}
    reason = "one update with a larger weight is not equivalent to repeated updates"
    return {
        f"check_sample_weight_equivalence_on_{matrix_type}_data": reason
        for matrix_type in ("dense", "sparse")
    }


@parametrize_with_checks(
    [Perceptron(0.1), LMS(), LeastSquares()], expected_failed_checks=get_expected_failed_checks
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(
    [
        Perceptron(average=True),
        LMS(0.5, normalized=True),
        LeastSquares(1.0, fit_intercept=False),
        MLPClassifier.textbook(8, max_iter=50),
        MLPRegressor.textbook(8, max_iter=50, learning_rate_init=0.01),
    ],
    expected_failed_checks=get_expected_failed_checks,
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_variant_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_partial_fit_resumes_after_save_and_load(estimator, tmp_path):
    uninterrupted = clone(estimator).partial_fit(X[:30], Y[:30])
    save(uninterrupted, tmp_path / "model")
    resumed = load(tmp_path / "model").partial_fit(X[30:], Y[30:])
    uninterrupted.partial_fit(X[30:], Y[30:])
    assert_array_equal(resumed.coef_, uninterrupted.coef_)
    assert_array_equal(resumed.intercept_, uninterrupted.intercept_)
    assert_array_equal(resumed.network_.predict(X).ravel(), uninterrupted.predict(X))
    with pytest.raises(ValueError, match="feature names"):
        resumed.partial_fit(X[["b", "a", "c"]], Y)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("invalid_value", [np.nan, np.inf])
def test_single_non_finite_value_raises(estimator, invalid_value):
    inputs = X.to_numpy(copy=True)
    inputs[-1, 1] = invalid_value
    with pytest.raises(ValueError, match="NaN or inf"):
        clone(estimator).fit(inputs, Y.to_numpy())
