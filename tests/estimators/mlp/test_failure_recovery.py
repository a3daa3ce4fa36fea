"""Detection of divergence, and the state that a failed or interrupted call leaves."""

import numpy as np
import pytest
import sklearn.neural_network
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import deltarule
from deltarule import DivergenceError, InputError, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(230, 7))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch_size", [1, 32])
def test_divergence_raises_and_leaves_the_estimator_unfitted(dtype, batch_size):
    model = MLPRegressor(solver="sgd", batch_size=batch_size, random_state=0, max_iter=50)
    with pytest.raises(DivergenceError, match="Scale the inputs"):
        model.fit((1e4 * X).astype(dtype), 1e6 * X[:, 0])
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_missing_target_is_not_reported_as_divergence():
    with pytest.raises(ValueError, match="y contains NaN"):
        MLPRegressor().fit(X, [None, *X[1:, 0]])


@pytest.mark.parametrize("method_name", ["fit", "partial_fit"])
def test_finite_exploding_loss_raises_and_rolls_back(method_name):
    parameters = {"hidden_layer_sizes": (), "solver": "sgd", "max_iter": 1, "batch_size": 10}
    sklearn_model = sklearn.neural_network.MLPRegressor(**parameters).fit(1e3 * X, X[:, 0])
    assert 1e30 < sklearn_model.loss_ < np.inf
    model = MLPRegressor(warm_start=True, **parameters).fit(X, X[:, 0])
    previous_predictions = model.predict(X)
    with pytest.raises(DivergenceError, match="The loss grew"):
        getattr(model, method_name)(1e3 * X, X[:, 0])
    assert_array_equal(model.predict(X), previous_predictions)
    assert len(model.partial_fit(X, X[:, 0]).loss_curve_) == 2


def test_large_initial_loss_is_not_divergence():
    assert MLPRegressor(max_iter=2).fit(1e3 * X, 1e9 * X[:, 0]).loss_ > 1e15


def test_divergence_with_early_stopping_restores_the_best_weights(tmp_path):
    def amplify_weights(model):
        model.coefs_[0] *= 1e3 if model.n_iter_ >= 3 else 1

    model = MLPRegressor(
        solver="sgd", activation="identity", early_stopping=True, callback=amplify_weights
    )
    with pytest.warns(ConvergenceWarning, match="diverged"):
        model.fit(X, X[:, 0])
    assert (model.stop_reason_, abs(model.coefs_[0]).max() < 1) == ("diverged", True)
    deltarule.save(model, tmp_path / "model")
    assert_array_equal(deltarule.load(tmp_path / "model").predict(X), model.predict(X))


def test_divergence_in_the_last_step_is_detected():
    with pytest.raises(DivergenceError):
        MLPRegressor(solver="sgd", learning_rate_init=1e6).partial_fit(X[:99], X[:99, 0])


def test_partial_fit_detects_slow_divergence_without_false_positives():
    def fit_row_by_row(model):
        for row in [*range(len(X))] * 4:
            model.partial_fit(X[row : row + 1], 1000 * X[row : row + 1, 0])
        return model

    assert (
        fit_row_by_row(MLPRegressor(learning_rate_init=0.1, random_state=0)).score(
            X, 1000 * X[:, 0]
        )
        > 0.9
    )
    with pytest.raises(DivergenceError, match="The loss grew"):
        fit_row_by_row(
            MLPRegressor(
                hidden_layer_sizes=(), solver="sgd", learning_rate_init=0.04, random_state=0
            )
        )


@pytest.mark.parametrize("solver", ["adam", "lbfgs", "lm"])
def test_keyboard_interrupt_propagates_and_keeps_the_trained_weights(solver):
    def raise_keyboard_interrupt(model):
        if model.n_iter_ == 3:
            raise KeyboardInterrupt

    parameters = {"hidden_layer_sizes": 5, "solver": solver, "random_state": 0}
    model = MLPRegressor(callback=raise_keyboard_interrupt, **parameters)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X[:, 0] ** 2)
    assert model.stop_reason_ == "interrupted"
    assert_array_equal(
        model.predict(X), MLPRegressor(max_iter=3, **parameters).fit(X, X[:, 0] ** 2).predict(X)
    )


@pytest.mark.parametrize(
    "invalid_parameters", [{"alpha": -1}, {"activation": "step"}, {"learning_rate_init": 1e9}]
)
def test_failed_fit_keeps_the_previous_model(invalid_parameters):
    model = MLPRegressor(solver="sgd", max_iter=2).fit(X, X[:, 0])
    previous_predictions, original_parameters = model.predict(X), model.get_params()
    with pytest.raises(InputError):
        model.set_params(**invalid_parameters).fit(X[:, :3], X[:, 0])
    assert_array_equal(model.set_params(**original_parameters).predict(X), previous_predictions)
