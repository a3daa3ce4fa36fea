import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from deltarule import Network

XOR_WEIGHTS = [[[1, 1], [1, 1]], [[1], [-2]]]
XOR_BIASES = [[0, -1], [0]]
XOR_INPUTS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.fixture
def xor_network():
    return Network.from_weights(XOR_WEIGHTS, XOR_BIASES, ["relu", "identity"])


def test_from_weights_computes_xor(xor_network):
    assert_array_equal(xor_network.predict(XOR_INPUTS), [[0], [1], [1], [0]])


@pytest.mark.parametrize("copy", [Network.copy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copy_has_independent_writable_views(xor_network, copy):
    clone = copy(xor_network)
    clone.biases[1][0] = 10
    assert_array_equal(clone.predict(XOR_INPUTS), [[10], [11], [11], [10]])
    assert xor_network.biases[1][0] == 0


@pytest.mark.parametrize(
    ("weights", "biases", "activations", "message"),
    [
        ([], [], [], "one 2-D matrix per layer"),
        ([[1, 2]], [[0]], ["relu"], "one 2-D matrix per layer"),
        ([[[1]], [[1], [1]]], [[0], [0]], ["relu"] * 2, "must have shapes"),
        ([[[1]]], [[0, 0]], ["relu"], "must have shapes"),
        ([[[np.nan]]], [[0]], ["relu"], "finite"),
        ([[[1]]], [[0]], [], "one name per layer"),
        ([[[1]]], [[0]], ["swish"], "each activation must be"),
        ([[[1]]] * 2, [[0]] * 2, ["softmax", "relu"], "last layer"),
    ],
)
def test_from_weights_rejects_inconsistent_layers(weights, biases, activations, message):
    with pytest.raises(ValueError, match=message):
        Network.from_weights(weights, biases, activations)


def test_predict_rejects_the_wrong_input_width(xor_network):
    with pytest.raises(ValueError, match=r"\(n_samples, 2\)"):
        xor_network.predict([[1, 2, 3]])


def test_predict_rejects_zero_threads(xor_network):
    with pytest.raises(ValueError, match="n_threads"):
        xor_network.predict(XOR_INPUTS, n_threads=0)


@pytest.mark.parametrize(("activation", "negative"), [("step", 0), ("sign", -1)])
def test_threshold_activations_use_float64_and_propagate_nan(activation, negative):
    network = Network.from_weights([np.ones((1, 1), "f4")], [np.zeros(1, "f4")], [activation])
    outputs = network.predict([[-1e-300], [0], [np.inf], [-np.inf], [np.nan]])
    assert_array_equal(outputs.ravel(), [negative, 1, 1, negative, np.nan])


@pytest.mark.parametrize(
    ("output_activation", "arguments", "message"),
    [
        ("step", ([0, 1], [1], 0.1), "cannot pass through 'step'"),
        ("tanh", ([0], [1], 0.1), "x must be one row of 2"),
        ("tanh", ([0, 1], [np.nan], 0.1), "d must be"),
        ("tanh", ([0, 1], [1], 0), "learning_rate"),
        ("tanh", ([0, 1], [1], [0.1] * 3), "each of the 2 layers"),
        ("softmax", ([0, 1], [0.5], 0.1), "true class"),
    ],
)
def test_trace_rejects_invalid_arguments(output_activation, arguments, message):
    network = Network.from_weights(XOR_WEIGHTS, XOR_BIASES, ["relu", output_activation])
    with pytest.raises(ValueError, match=message):
        network.trace(*arguments)
