"""Textbook backpropagation, compared with a scalar implementation of its formulas."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

from deltarule import InputError, MLPClassifier, MLPRegressor, Network

# φ(v) and φ′(v), for the logistic slope a.
ACTIVATION_FORMULAS = {
    "identity": lambda v, a: (v, 1),
    "logistic": lambda v, a: (1 / (1 + math.exp(-a * v)), a / (2 + 2 * math.cosh(a * v))),
    "tanh": lambda v, a: (math.tanh(v), 1 / math.cosh(v) ** 2),
    "relu": lambda v, a: (max(v, 0), v > 0),
}


def compute_reference_pass(matrices, activations, a, x, d):
    """Return each layer's preactivations v, inputs (preceded by a 1 for the bias) and δ.

    `matrices[layer][i, j]` is the weight from input i to unit j of a layer. `a` is the logistic
    slope, `x` the input row and `d` its target.
    """
    inputs, preactivations, derivatives = [[1, *x]], [], []
    for matrix, name in zip(matrices, activations, strict=True):
        preactivations.append([sum(weights * inputs[-1]) for weights in matrix.T])
        outputs, layer_derivatives = zip(
            *(ACTIVATION_FORMULAS[name](v, a) for v in preactivations[-1]), strict=True
        )
        inputs.append([1, *outputs])
        derivatives.append(np.array(layer_derivatives))
    deltas = [(d - np.array(outputs)) * derivatives[-1]]
    for layer in reversed(range(len(matrices) - 1)):
        errors = [sum(deltas[0] * outgoing_weights) for outgoing_weights in matrices[layer + 1][1:]]
        deltas.insert(0, derivatives[layer] * errors)
    return preactivations, inputs, deltas


@st.composite
def draw_problem(draw):
    generator = np.random.default_rng(draw(st.integers(0, 999)))
    widths = draw(st.lists(st.integers(1, 4), min_size=2, max_size=4))
    activations = [draw(st.sampled_from(list(ACTIVATION_FORMULAS))) for _ in widths[1:]]
    matrices = [
        generator.uniform(-1, 1, (1 + fan_in, fan_out)) for fan_in, fan_out in pairwise(widths)
    ]
    slope = draw(st.sampled_from([1, 0.5, 2.0]))
    network = Network.from_weights(
        [matrix[1:] for matrix in matrices], [matrix[0] for matrix in matrices], activations, slope
    )
    X, D = generator.uniform(-1, 1, (7, widths[0])), generator.random((7, widths[-1]))
    return matrices, network, X, D, generator.uniform(0.01, 0.05, len(matrices))


@settings(max_examples=150)
@given(draw_problem(), st.sampled_from([1, 3, "all"]), st.sampled_from([0, 0.7]))
def test_every_update_matches_the_formulas(problem, batch_size, momentum):
    matrices, network, X, D, learning_rates = problem
    model = MLPRegressor.textbook(
        learning_rate_init=learning_rates,
        momentum=momentum,
        batch_size=batch_size,
        start=network,
        max_iter=2,
    )
    updates, history_rows = [0] * len(matrices), []
    rows_per_batch = len(X) if batch_size == "all" else batch_size
    for offset in [*range(0, len(X), rows_per_batch)] * 2:
        updates, error = [momentum * update for update in updates], 0
        batch = slice(offset, offset + rows_per_batch)
        for x, d in zip(X[batch], D[batch], strict=True):
            _, inputs, deltas = compute_reference_pass(
                matrices, network.activations, network.logistic_slope, x, d
            )
            error += sum((d - inputs[-1][1:]) ** 2) / 2
            for layer, rate in enumerate(learning_rates):
                updates[layer] = updates[layer] + rate * np.outer(inputs[layer], deltas[layer])
        matrices = [matrix + update for matrix, update in zip(matrices, updates, strict=True)]
        history_rows.append([error, *np.concatenate([matrix.T.ravel() for matrix in matrices])])

    y = D if D.shape[1] > 1 else D.ravel()
    unrecorded_matrices = [
        matrix.copy() for matrix in model.fit(X, y).network_.parameters.to_matrices()
    ]
    for actual, expected in zip(unrecorded_matrices, matrices, strict=True):
        assert_allclose(actual, expected, atol=1e-13)
    assert_allclose(
        model.loss_curve_,
        np.reshape([history_row[0] for history_row in history_rows], (2, -1)).sum(axis=1),
    )
    history = model.set_params(record="update").fit(X, y).history_.columns
    assert_allclose(
        np.transpose(list(history.values())[list(history).index("E") :]), history_rows, atol=1e-13
    )
    assert_array_equal(model.network_.parameters.to_matrices()[0], unrecorded_matrices[0])


@given(draw_problem())
def test_trace_matches_the_formulas_and_the_engine(problem):
    matrices, network, X, D, learning_rates = problem
    trace = network.trace(X[0], D[0], learning_rates)
    preactivations, inputs, deltas = compute_reference_pass(
        matrices, network.activations, network.logistic_slope, X[0], D[0]
    )
    assert_allclose(trace.e, D[0] - inputs[-1][1:], atol=1e-14)
    assert trace.error == pytest.approx(sum(trace.e**2) / 2)
    stepped = MLPRegressor.textbook(
        network.widths[1:-1],
        activation=network.activations,
        logistic_slope=network.logistic_slope,
        learning_rate_init=learning_rates,
        start=(network.weights, network.biases),
        max_iter=1,
    ).fit(X[:1], D[:1] if D.shape[1] > 1 else D[0])
    for layer, rate in enumerate(learning_rates):
        gradient = -np.outer(inputs[layer], deltas[layer])
        for actual, expected in (
            (trace.v[layer], preactivations[layer]),
            (trace.x[layer], inputs[layer + 1][1:]),
            (trace.delta[layer], deltas[layer]),
            (np.vstack([trace.bias_gradient[layer], trace.gradient[layer]]), gradient),
            (np.vstack([trace.bias_change[layer], trace.change[layer]]), -rate * gradient),
        ):
            assert_allclose(actual, expected, atol=1e-14)
        assert_array_equal(network.weights[layer], matrices[layer][1:])
        assert_array_equal(stepped.coefs_[layer], network.weights[layer] + trace.change[layer])
    assert_array_equal(trace.x[-1], network.predict(X[:1])[0])


@pytest.mark.parametrize(("output", "d"), [("logistic", [1, 0.5]), ("softmax", [0, 1])])
def test_trace_gradient_of_log_loss_matches_finite_differences(output, d):
    network = Network.from_weights([[[0.3, -0.2]]], [[0.1, 0.7]], [output], logistic_slope=3)
    trace, losses = network.trace([2], d, 0.1, loss="log_loss"), []
    for perturbation in (1e-6, -2e-6):
        network.weights[0][0, 1] += perturbation
        losses.append(network.trace([2], d, 0.1, loss="log_loss").error)
    assert trace.gradient[0][0, 1] == pytest.approx((losses[0] - losses[1]) / 2e-6)


@pytest.mark.parametrize(("output", "negative_target"), [(None, 0), ("tanh", -1), ("identity", 0)])
@pytest.mark.parametrize("class_count", [2, 3])
def test_squared_error_classifier_equals_regression_on_one_hot_targets(
    output, negative_target, class_count
):
    X, y = (array[: 50 * class_count] for array in load_iris(return_X_y=True))
    X, D = X - X.mean(axis=0), np.where(np.eye(class_count)[y], 1, negative_target)
    parameters = {"learning_rate_init": 0.1, "max_iter": 60, "shuffle": True, "random_state": 0}
    model = MLPClassifier.textbook(4, output_activation=output, **parameters).fit(X, y)
    regressor = MLPRegressor.textbook(4, output_activation=output or "logistic", **parameters)
    assert model.loss_curve_ == regressor.fit(X, D if class_count > 2 else D[:, 1]).loss_curve_
    assert model.score(X, y) > 0.9
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), model.predict(X))
    assert model.set_params(early_stopping=True).fit(X, y).best_validation_score_ > 0.8


def test_numeric_start_bounds_the_initial_weights():
    model = MLPRegressor.textbook(50, start=0.3, learning_rate_init=1e-30, max_iter=1)
    assert 0.28 < abs(model.fit(np.eye(9), np.ones(9)).coefs_[0]).max() <= 0.3


def test_recording_does_not_change_adam_training():
    X, y = load_iris(return_X_y=True)
    models = [
        MLPClassifier(5, batch_size=40, max_iter=3, tol=None, random_state=0, record=interval).fit(
            X, y
        )
        for interval in (None, "epoch", "update")
    ]
    assert not hasattr(models[0], "history_")
    for model in models[1:]:
        assert_array_equal(model.coefs_[0], models[0].coefs_[0])
        assert model.history_["w2_3_5"][-1] == model.coefs_[1][4, 2]
    assert_allclose(models[2].history_["E"].reshape(3, 4).sum(axis=1), models[1].history_["E"])


@pytest.mark.parametrize(
    ("invalid_parameters", "message"),
    [
        ({"activation": "step"}, "cannot pass through 'step'"),
        ({"output_activation": "sign"}, "cannot pass through 'sign'"),
        ({"activation": ["tanh"] * 3}, "1 hidden layer"),
        ({"activation": ["tanh", "tanh"], "output_activation": "relu"}, "must agree"),
        ({"learning_rate_init": [0.1]}, "each of the 2 layers"),
        ({"output_activation": "softmax"}, "incompatible with the output activation"),
        ({"loss": "log_loss", "output_activation": "tanh"}, "log loss requires"),
        ({"start": ([np.ones((2, 1))], [[0]])}, "start has layer widths"),
        (
            {"start": Network.from_weights([[[1], [1]]], [[0]], ["tanh"]), "activation": "relu"},
            "Make them match",
        ),
        ({"logistic_slope": 0}, "logistic_slope"),
    ],
)
def test_incompatible_parameters_raise(invalid_parameters, message):
    with pytest.raises(InputError, match=message):
        MLPClassifier.textbook(**invalid_parameters).fit([[0, 1], [1, 0]], [0, 1])


def test_history_row_numbers_refer_to_x_despite_a_validation_split():
    X, y = load_iris(return_X_y=True)
    history = (
        MLPClassifier.textbook(max_iter=1, early_stopping=True, record="update").fit(X, y).history_
    )
    assert_array_equal(history["x1"], X[history["row"] - 1, 0])


def test_single_truth_table_row_gives_one_update():
    start = Network.from_weights([[[0.2], [-0.3]]], [[0.1]], ["logistic"])
    model = MLPClassifier.textbook(start=start, max_iter=1).fit([[1, 2]], [1])
    assert_array_equal(model.coefs_[0], start.weights[0] + start.trace([1, 2], [1], 0.5).change[0])
