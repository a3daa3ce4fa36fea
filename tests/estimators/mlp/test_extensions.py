"""The features of the MLP estimators that scikit-learn's do not have."""

import itertools
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import QuantileRegressor
from sklearn.utils.class_weight import compute_sample_weight

from deltarule import InputError, MLPClassifier, MLPRegressor, load, save
from deltarule.engine.cpu.parallel import call_size

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(300, 4))
Y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * GENERATOR.normal(size=300)
LABELS = np.array(["a", "b", "c"])[np.digitize(Y, [0.5, 1.5])]
SOLVERS = ["sgd", "adam", "lbfgs", "lm"]


def build_regressor(**parameters):
    return MLPRegressor(**{"hidden_layer_sizes": 6, "random_state": 0} | parameters)


@pytest.mark.parametrize("class_weight", ["balanced", {"a": 0.5, "c": 4}])
def test_class_weight_equals_the_corresponding_sample_weight(class_weight, tmp_path):
    model = MLPClassifier(5, max_iter=3, random_state=0, class_weight=class_weight).fit(X, LABELS)
    baseline = clone(model).set_params(class_weight=None)
    assert_allclose(
        model.loss_curve_,
        baseline.fit(X, LABELS, compute_sample_weight(class_weight, LABELS)).loss_curve_,
    )
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").class_weight == class_weight


def test_dropout_reduces_overfitting_and_is_disabled_in_prediction(random):
    parameters = {
        "hidden_layer_sizes": (128, 128),
        "max_iter": 400,
        "tol": None,
        "learning_rate_init": 0.01,
    }
    noisy_targets = X[:, 0] + random.normal(size=300)
    baseline, with_dropout = (
        build_regressor(dropout=rate, **parameters).fit(X[:100], noisy_targets[:100])
        for rate in (0, 0.7)
    )
    assert with_dropout.score(X, X[:, 0]) > baseline.score(X, X[:, 0]) + 0.1
    assert_allclose(
        with_dropout.predict(X),
        with_dropout.hidden_activations(X)[-1] @ with_dropout.coefs_[2][:, 0]
        + with_dropout.intercepts_[2],
    )


@pytest.mark.parametrize("solver", SOLVERS)
def test_validation_set_is_evaluated_without_affecting_training(solver, random):
    weights = random.random(100)
    model = build_regressor(solver=solver, max_iter=5)
    model.fit(X[:200], Y[:200], X_val=X[200:], y_val=Y[200:], sample_weight_val=weights)
    assert model.loss_curve_ == clone(model).fit(X[:200], Y[:200]).loss_curve_
    assert len(model.validation_loss_curve_) == len(model.loss_curve_) == 5
    error = metrics.mean_squared_error(Y[200:], model.predict(X[200:]), sample_weight=weights)
    assert model.validation_loss_curve_[-1] == pytest.approx(error / 2)
    assert model.validation_scores_[-1] == pytest.approx(model.score(X[200:], Y[200:], weights))


@pytest.mark.parametrize("solver", ["adam", "lbfgs", "lm"])
def test_early_stopping_on_a_validation_set_keeps_the_best_weights(solver):
    model = build_regressor(
        hidden_layer_sizes=30, solver=solver, early_stopping=True, learning_rate_init=0.05
    )
    model.fit(X[:40], Y[:40], X_val=X[40:], y_val=Y[40:])
    assert model.stop_reason_ == "no_improvement"
    assert model.score(X[40:], Y[40:]) == pytest.approx(model.best_validation_score_)
    assert model.best_validation_score_ > model.validation_scores_[-1]


def test_early_stopping_on_loss_keeps_the_minimum_validation_loss():
    model = MLPClassifier(early_stopping="loss", learning_rate_init=0.05, random_state=0)
    model.fit(X[:80], LABELS[:80], X_val=X[80:], y_val=LABELS[80:])
    loss = metrics.log_loss(LABELS[80:], model.predict_proba(X[80:]))
    assert loss == pytest.approx(min(model.validation_loss_curve_))


@pytest.mark.parametrize("solver", SOLVERS)
def test_callback_sees_current_attributes_and_stops_training(solver, capsys):
    scores = []
    model = build_regressor(solver=solver, verbose=True, record="epoch")
    model.callback = lambda model: scores.append(model.score(X, Y)) or len(scores) == 4
    assert (model.fit(X, Y).stop_reason_, model.n_iter_, len(model.history_)) == ("callback", 4, 4)
    assert scores[0] < scores[-1] == model.score(X, Y)
    assert capsys.readouterr().out.splitlines()[-1] == f"Iteration 4, loss = {model.loss_:.8f}"


@pytest.mark.parametrize("solver", SOLVERS)
def test_time_limit_stops_training_under_a_fake_clock(solver, monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count().__next__)
    model = build_regressor(solver=solver, time_limit=9).fit(X, Y)
    assert (model.stop_reason_, 1 < model.n_iter_ <= 10) == ("time_limit", True)


def test_time_limit_interrupts_an_epoch(monkeypatch):
    monkeypatch.setattr(call_size, "WORK_PER_CALL", 1)
    model = build_regressor(time_limit=1e-9, batch_size=10, shuffle=False).fit(X, Y)
    assert (model.t_, model.loss_curve_) == (
        10,
        build_regressor(max_iter=1, shuffle=False).fit(X[:10], Y[:10]).loss_curve_,
    )


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantile_loss_finds_the_quantile(quantile):
    parameters = {"hidden_layer_sizes": (), "alpha": 0, "learning_rate": "cosine", "tol": None}
    model = build_regressor(
        loss="quantile", quantile=quantile, learning_rate_init=0.05, **parameters
    ).fit(X, Y)
    optimal = QuantileRegressor(quantile=quantile, alpha=0).fit(X, Y).predict(X)
    assert model.loss_ == pytest.approx(
        metrics.mean_pinball_loss(Y, optimal, alpha=quantile), rel=0.01
    )
    assert np.mean(model.predict(X) > Y) == pytest.approx(quantile, abs=0.02)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_are_insensitive_to_outliers(loss):
    corrupted = X[:, 0] + 1e3 * (np.arange(300) % 30 == 0)
    model = build_regressor(loss=loss, huber_delta=0.1, hidden_layer_sizes=(), solver="lbfgs").fit(
        X, corrupted
    )
    assert model.score(X, X[:, 0]) > 0.999


def test_weight_decay_follows_the_cosine_schedule():
    """Zero inputs give a zero gradient, so only the decay changes the weights."""
    start = [np.ones((4, 1))], [[1.0]]
    parameters = {"learning_rate": "cosine", "learning_rate_init": 0.1, "max_iter": 4, "alpha": 0}
    model = build_regressor(hidden_layer_sizes=(), weight_decay=2, start=start, **parameters)
    model.fit(np.zeros((5, 4)), np.ones(5))
    rates = 0.1 * np.array([1, 0.5 + 0.125**0.5, 0.5, 0.5 - 0.125**0.5])
    assert_allclose(model.coefs_[0], np.prod(1 - 2 * rates))
    assert model.intercepts_[0] == 1


@pytest.mark.parametrize(
    "parameters",
    [
        {"dropout": 0.2, "weight_decay": 0.1, "learning_rate": "cosine", "precision": "float32"},
        {"early_stopping": True, "learning_rate_init": 0.3},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 1, "n_iter_no_change": 2},
        {"solver": "lm", "alpha": "bayes", "early_stopping": True},
        {"random_state": np.random.RandomState(1)},
    ],
    ids=lambda parameters: ",".join(parameters),
)
def test_resume_is_bit_identical_after_saving(parameters, tmp_path):
    uninterrupted = build_regressor(max_iter=10, **parameters)
    stopped = clone(uninterrupted).set_params(callback=lambda model: model.n_iter_ == 5).fit(X, Y)
    save(stopped, tmp_path / "model")
    uninterrupted.fit(X, Y)
    for model in (
        load(tmp_path / "model"),
        pickle.loads(pickle.dumps(stopped.set_params(callback=None))),
    ):
        model.resume(X, Y)
        assert (model.loss_curve_, model.n_iter_, model.t_) == (
            uninterrupted.loss_curve_,
            10,
            uninterrupted.t_,
        )
        assert_array_equal(model.predict(X), uninterrupted.predict(X))
        with pytest.raises(InputError, match="max_iter must exceed the 10 completed"):
            model.resume(X, Y)


@pytest.mark.parametrize("method_name", ["fit", "partial_fit"])
@pytest.mark.parametrize("seed", [0, np.random.RandomState(1)])
def test_training_continues_identically_after_loading(method_name, seed, tmp_path):
    model = build_regressor(warm_start=True, dropout=0.1, max_iter=3, random_state=seed).fit(X, Y)
    save(model, tmp_path / "model")
    loaded = getattr(load(tmp_path / "model"), method_name)(X, Y)
    assert_array_equal(loaded.predict(X), getattr(model, method_name)(X, Y).predict(X))


@pytest.mark.parametrize(
    ("run_training", "message"),
    [
        (
            lambda: build_regressor(solver="lbfgs", dropout=0.1).fit(X, Y),
            "dropout=0.1 requires the solver 'adam' or 'sgd'",
        ),
        (lambda: build_regressor(solver="lm", weight_decay=1).fit(X, Y), "weight_decay=1 requires"),
        (
            lambda: build_regressor(solver="lbfgs", precision="bfloat16").fit(X, Y),
            "'bfloat16' requires",
        ),
        (lambda: build_regressor(solver="lm", precision="float32").fit(X, Y), "runs in float64"),
        (lambda: build_regressor(alpha="bayes").fit(X, Y), "requires the solver 'lm', not 'adam'"),
        (lambda: build_regressor(solver="lm", loss="huber").fit(X, Y), "squared_error"),
        (
            lambda: build_regressor(solver="lm", activation="step").fit(X, Y),
            "does not support the activation 'step'",
        ),
        (lambda: build_regressor().fit(X, Y, X_val=X[:1], y_val=Y[:1]), "X_val has 1 row"),
        (
            lambda: build_regressor(max_iter=1).fit(X, Y).resume(X[1:], Y[1:]),
            "the 300 rows of the last fit, but X has 299",
        ),
        (lambda: build_regressor(loss="poisson").fit(X, Y), "non-negative targets"),
        (lambda: build_regressor().fit(X, Y, X_val=X), "both X_val and y_val"),
        (lambda: build_regressor().fit(X, Y, X_val=X[:, :2], y_val=Y), "features"),
        (lambda: MLPClassifier().fit(X, LABELS, X_val=X[:2], y_val=["z", "a"]), "'z'"),
        (lambda: MLPClassifier(class_weight={"z": 2}).fit(X, LABELS), "class_weight contains 'z'"),
        (lambda: MLPClassifier(class_weight={"a": -1}).fit(X, LABELS), "Negative"),
        (lambda: MLPClassifier(class_weight="balanced").partial_fit(X, LABELS), "a dict"),
        (lambda: MLPClassifier().partial_fit(X, LABELS), "classes must be passed"),
        (
            lambda: (
                build_regressor()
                .partial_fit(X, Y)
                .set_params(hidden_layer_sizes=2)
                .partial_fit(X, Y)
            ),
            "has layer widths",
        ),
    ],
)
def test_unsupported_configuration_raises(run_training, message):
    with pytest.raises(ValueError, match=message):
        run_training()


def test_callback_assignments_apply_and_its_exception_keeps_trained_epochs():
    def zero_weights(model):
        model.coefs_ = [0 * matrix for matrix in model.coefs_]
        return 1 / (3 - model.n_iter_) < 0

    model = build_regressor(callback=zero_weights, batch_size="all", learning_rate_init=1e-9)
    with pytest.raises(ZeroDivisionError):
        model.fit(X, Y)
    assert model.loss_curve_[1:] == pytest.approx(
        [np.mean((Y - model.intercepts_[1]) ** 2) / 2] * 2
    )


def test_class_weight_may_include_a_class_absent_from_y():
    model = MLPClassifier(max_iter=1, class_weight=dict.fromkeys("abcd", 2))
    assert model.fit(X, LABELS).classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("row_count", [1, 12, 13, 50_000])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_predict_rejects_a_non_finite_value_in_the_last_row(row_count, value, message, random):
    X = random.normal(size=(row_count, 17))
    model = MLPRegressor(activation="tanh", max_iter=1, tol=None).fit(X[:99], X[:99, 0])
    expected, corrupted = model.predict(X), X.copy()
    corrupted[-1, -1] = value
    with pytest.raises(ValueError, match=message):
        model.predict(corrupted)
    np.testing.assert_array_equal(model.predict(X), expected)


def test_concurrent_single_row_predictions_match_the_batch_in_any_layout(random):
    X = random.integers(9, size=(2000, 20))
    model = MLPRegressor(max_iter=1, tol=None).fit(X, X[:, 0])
    rows = [
        np.asfortranarray(X, ">f4" if row % 2 else int)[row : row + 1] for row in range(0, 2000, 9)
    ]
    with ThreadPoolExecutor(4) as pool:
        actual = np.concatenate(list(pool.map(model.predict, rows * 20)))
    np.testing.assert_array_equal(actual, np.tile(model.predict(X)[::9], 20))
