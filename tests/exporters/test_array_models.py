"""Exports of the models that take a matrix, compared with the models' predictions."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from deltarule import (
    LMS,
    InputError,
    LeastSquares,
    MLPClassifier,
    MLPRegressor,
    Network,
    Perceptron,
    ThresholdUnit,
    export,
)
from deltarule.formulas.activations import ACTIVATIONS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(80, 5))
THREE_CLASSES = X[:, :3].argmax(axis=1)
SMALL_MLP = {"hidden_layer_sizes": (7, 4), "max_iter": 30, "learning_rate_init": 0.02}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_activation_matches_the_network(run_export, dtype, random):
    for names in np.array_split(list(ACTIVATIONS), 4):
        widths = [5, 9, 1, 6, 3][: len(names) + 2]
        network = Network.from_weights(
            [random.normal(size=shape).astype(dtype) / 2 for shape in itertools.pairwise(widths)],
            [random.normal(size=width).astype(dtype) for width in widths[1:]],
            [*names.tolist(), "identity"],
            logistic_slope=1.5,
        )
        assert_allclose(
            run_export(network, X)["prediction"], network.predict(X), rtol=1e-5, atol=1e-5
        )


CLASSIFIERS = {
    "text": (MLPClassifier(**SMALL_MLP), np.array(["a", "Ünï", "猫"])[THREE_CLASSES]),
    "two booleans": (MLPClassifier(**SMALL_MLP, precision="float32"), THREE_CLASSES == 0),
    "large numbers": (MLPClassifier(**SMALL_MLP, activation="tanh"), THREE_CLASSES * 10**12 - 5),
    "floats": (MLPClassifier(**SMALL_MLP), THREE_CLASSES * 2.0),
    "one class": (MLPClassifier(**SMALL_MLP), THREE_CLASSES * 0),
    "multilabel": (MLPClassifier(**SMALL_MLP), 1 * (X[:, :3] > 0)),
    "textbook": (MLPClassifier.textbook(3, max_iter=20), THREE_CLASSES),
    "textbook tanh": (
        MLPClassifier.textbook(3, activation=["tanh"] * 2, max_iter=9),
        THREE_CLASSES == 0,
    ),
}


@pytest.mark.parametrize(("model", "y"), CLASSIFIERS.values(), ids=CLASSIFIERS)
def test_classifier_export_matches_the_model(run_export, model, y):
    actual = run_export(model.fit(X, y), X)
    assert list(actual) == ["label", "probabilities"]
    assert_array_equal(actual["label"], model.predict(X))
    assert_allclose(actual["probabilities"], model.predict_proba(X), atol=1e-5)


REGRESSORS = {
    "one output": (MLPRegressor(**SMALL_MLP), X[:, 0]),
    "multiple outputs": (MLPRegressor(**SMALL_MLP, precision="float32"), X[:, :3]),
    "poisson": (MLPRegressor("poisson", **SMALL_MLP), THREE_CLASSES),
    "LMS": (LMS(), X[:, :2] + 1e6),
    "least squares": (LeastSquares(), X[:, 0] * 1e-9),
}


@pytest.mark.parametrize(("model", "y"), REGRESSORS.values(), ids=REGRESSORS)
def test_regressor_export_matches_the_model(run_export, model, y):
    frame = pd.DataFrame(X, columns=["*/", "b", "c", "d", "e"])
    expected = model.fit(frame, y).predict(frame).reshape(len(X), -1)
    assert_allclose(run_export(model, X)["prediction"], expected, atol=1e-5 * expected.std())


def test_saturated_softmax_stays_finite(run_export):
    network = Network.from_weights([np.eye(3, dtype="f")], [np.zeros(3, "f")], ["softmax"])
    assert_array_equal(run_export(network, [[-1e30, 0, 1e30]])["prediction"], [[0, 0, 1]])


def test_float32_precision_rounds_the_weights(run_export):
    model = MLPRegressor(**SMALL_MLP).fit(X, X[:, 0])
    difference = run_export(model, X, precision="float32")["prediction"][:, 0] - model.predict(X)
    assert 1e-9 < abs(difference).max() < 1e-5


@pytest.mark.parametrize("activation", ["step", "sign"])
def test_threshold_ties_match_the_engine(run_export, activation, random):
    """Many sums of tenths are nearly zero, so the last bit decides the output."""
    inputs = np.array(list(itertools.product([0, 0.1, 0.3, 0.7, 1], repeat=4)))
    weights = np.hstack([random.integers(-9, 10, (4, 40)) / scale for scale in (1, 10)])
    biases = random.integers(-9, 10, 80) / 10
    network = Network.from_weights([weights], [biases], [activation])
    expected = network.predict(inputs)
    fires_without_fma = (inputs[..., None] * weights).sum(1) + biases >= 0
    assert np.count_nonzero((expected > 0) != fires_without_fma) > 20
    assert_array_equal(run_export(network, inputs)["prediction"], expected)


def test_multiply_add_rounds_once(run_export):
    """The first product is just under half an ulp of the bias, so it must not change the sum."""
    network = Network.from_weights([[[1 + 2**-30], [-(1 + 2**-51)]]], [[1 + 2**-52]], ["step"])
    assert run_export(network, [[2**-53 * (1 - 2**-30), 1]])["prediction"] == 0


def test_perceptron_export_preserves_its_truth_table(run_export):
    inputs = np.array(list(itertools.product([0.0, 1], repeat=3)))
    truth_tables = inputs.sum(1) >= 2, inputs @ [2, -1, -1] >= 1, inputs @ [1, 1, 2] // 2
    for seed, y in enumerate(truth_tables):
        for start in ("zeros", "random"):
            model = Perceptron(learning_rate=0.1, start=start, random_state=seed).fit(inputs, y)
            actual = run_export(model, inputs)
            assert_array_equal(actual["label"], model.predict(inputs))
            assert_array_equal(
                actual["probabilities"], model.predict(inputs)[:, None] == model.classes_
            )


def test_threshold_unit_fires_on_a_tie_and_rejects_float32(run_export):
    unit = ThresholdUnit([0.1, 0.7], threshold=0.8, activation="sign")
    assert run_export(unit, [[1, 1], [0, 1]])["label"].tolist() == [1, -1]
    with pytest.raises(InputError, match="precision='float32' would change"):
        run_export(unit, [[1, 1]], precision="float32")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("net.txt", {}, "must end with .onnx or .h"),
        ("net.h", {"prefix": "2 go"}, "prefix='2 go' is not a valid C identifier"),
        ("net.onnx", {"prefix": "net"}, "applies only to C headers"),
        ("net.h", {"precision": "half"}, "`precision` must be"),
    ],
)
def test_invalid_export_preserves_the_existing_file(tmp_path, name, options, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=message):
        export(ThresholdUnit.gate("AND"), tmp_path / name, **options)
    assert (tmp_path / name).read_text() == "old"
