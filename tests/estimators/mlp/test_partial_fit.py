"""`partial_fit` caches its solver between calls, which must not affect any result."""

import copy
import pickle
import time
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from deltarule import DivergenceError, InputError, MLPClassifier, MLPRegressor

X = np.random.default_rng(0).normal(size=(60, 5))
Y = X[:, 0] * X[:, 1]


def halve_first_learning_rate(model):
    model.learning_rate_init[0] /= 2


def halve_first_layer(model):
    model.coefs_[0] = model.coefs_[0] / 2


CHANGES = {
    "set_params": lambda model: model.set_params(alpha=3.0),
    "setattr": lambda model: setattr(model, "beta_1", 0.5),
    "in-place learning rate": halve_first_learning_rate,
    "solver": lambda model: model.set_params(solver="sgd"),
    "precision": lambda model: model.set_params(precision="float32"),
    "all weights": lambda model: setattr(model, "coefs_", [matrix / 2 for matrix in model.coefs_]),
    "one layer's weights": lambda model: model.coefs_.__setitem__(0, model.coefs_[0] / 2),
    "warm start": lambda model: model.fit(X, Y),
    "new fit": lambda model: model.set_params(warm_start=False).fit(X, Y),
    "larger chunk": lambda model: model.partial_fit(X[:9], Y[:9]),
    "sparse chunk": lambda model: model.partial_fit(scipy.sparse.csr_matrix(X[:3]), Y[:3]),
    "callback": lambda model: model.set_params(callback=halve_first_layer),
    "history": lambda model: model.set_params(record="update"),
    "time limit": lambda model: model.set_params(time_limit=1e6),
    "weighted chunk": lambda model: model.partial_fit(X[:3], Y[:3], [1, 0, 5]),
}


@pytest.mark.parametrize("sequence_type", [list, np.array])
@pytest.mark.parametrize("apply_change", CHANGES.values(), ids=CHANGES)
def test_change_between_calls_has_the_same_effect_without_the_cache(apply_change, sequence_type):
    cached = MLPRegressor(
        learning_rate_init=sequence_type([0.01, 0.02]),
        random_state=0,
        warm_start=True,
        tol=None,
        max_iter=2,
    )
    uncached = copy.deepcopy(cached)
    for start in range(0, 18, 3):
        uncached = pickle.loads(pickle.dumps(uncached))
        for model in (cached, uncached):
            if start == 9:
                apply_change(model)
            model.partial_fit(X[start : start + 3], Y[start : start + 3])
    assert cached.loss_curve_ == uncached.loss_curve_
    assert_array_equal(cached.coefs_[0], uncached.coefs_[0])


def test_solver_is_reused_until_a_parameter_changes():
    model = MLPRegressor().partial_fit(X[:3], Y[:3])
    solver = model._solver_cache.solver
    assert model.partial_fit(X[3:6], Y[3:6])._solver_cache.solver is solver
    assert model.set_params(alpha=1).partial_fit(X[:3], Y[:3])._solver_cache.solver is not solver


def test_cached_solver_reports_and_limits_each_call_separately(capsys):
    iteration_counts = []
    model = MLPRegressor(verbose=True, record="epoch", time_limit=5)
    model.callback = lambda model: iteration_counts.append(model.n_iter_)
    with mock.patch.object(time, "monotonic") as monotonic:
        for call_index in range(3):
            monotonic.return_value = 10.0 * call_index
            assert model.partial_fit(X[:3], Y[:3]).stop_reason_ == "max_iter"
    assert iteration_counts == [1, 1, 1]
    assert model.history_["epoch"].tolist() == [1, 2, 3]
    assert capsys.readouterr().out.count("Iteration 1, loss") == 3


def test_invalid_call_raises_and_keeps_the_model():
    model = MLPRegressor(solver="sgd").partial_fit(X[:1], Y[:1]).partial_fit(X[:1], Y[:1])
    previous_predictions = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X[:1] * np.nan, Y[:1])
    with pytest.raises(DivergenceError):
        model.partial_fit(X[:1] * 1e200, Y[:1])
    with pytest.raises(InputError, match="alpha"):
        model.set_params(alpha=-1).partial_fit(X[:1], Y[:1])
    assert_array_equal(model.predict(X), previous_predictions)


def test_lists_give_the_same_results_as_arrays():
    labels = np.where(Y > 0, "up", "down")
    models = [MLPClassifier(random_state=0) for _ in range(2)]
    for row in range(4):
        models[0].partial_fit(X[row : row + 1], labels[row : row + 1], classes=["up", "down"])
        models[1].partial_fit([X[row].tolist()], [str(labels[row])], classes=["down", "up"])
    assert_array_equal(models[0].predict_proba(X), models[1].predict_proba(X.tolist()))
    assert MLPRegressor().partial_fit(list(X.astype("f")), Y).coefs_[0].dtype == np.float64
    with pytest.raises(InputError, match="must match the classes of the first call"):
        models[1].partial_fit(X, labels, classes={"up", "sideways"})
    with pytest.raises(ValueError, match="inhomogeneous"):
        models[1].predict([[1, 2, 3, 4, 5], [1]])
