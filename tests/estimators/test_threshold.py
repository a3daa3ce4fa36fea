"""`ThresholdUnit`: logic gates, ties and synthesis from truth tables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from deltarule import InputError, Network, NotSeparableError, ThresholdUnit
from tests.truth_tables import build_binary_inputs, enumerate_threshold_functions


@pytest.mark.parametrize(
    ("name", "weights", "threshold", "outputs"),
    [
        ("AND", [1, 1], 1.5, [0, 0, 0, 1]),
        ("or", [1, 1], 0.5, [0, 1, 1, 1]),
        ("NAND", [-1, -1], -1.5, [1, 1, 1, 0]),
        ("NOR", [-1, -1], -0.5, [1, 0, 0, 0]),
        ("NOT", [-1], -0.5, [1, 0]),
        ("MAJORITY", [1, 1, 1], 1.5, [0, 0, 0, 1, 0, 1, 1, 1]),
    ],
)
def test_gate_has_textbook_weights_and_outputs(name, weights, threshold, outputs):
    unit = ThresholdUnit.gate(name)
    assert (unit.weights.tolist(), unit.threshold) == (weights, threshold)
    assert unit.predict(build_binary_inputs(len(weights))).tolist() == outputs


def test_gates_accept_more_inputs():
    X = build_binary_inputs(4)
    expected_outputs = {
        "AND": X.all(1),
        "NAND": ~X.all(1),
        "OR": X.any(1),
        "MAJORITY": X.sum(1) > 2,
    }
    for name, outputs in expected_outputs.items():
        assert_array_equal(ThresholdUnit.gate(name, 4).predict(X), outputs)


def test_three_gates_compose_xor():
    hidden_units, output_unit = (
        list(map(ThresholdUnit.gate, ["OR", "NAND"])),
        ThresholdUnit.gate("AND"),
    )
    weights = [
        np.column_stack([unit.weights for unit in hidden_units]),
        output_unit.weights[:, None],
    ]
    biases = [[unit.bias for unit in hidden_units], [output_unit.bias]]
    hidden_layer = Network.from_weights(weights[:1], biases[:1], ["step"])
    assert_array_equal(
        hidden_layer.predict(build_binary_inputs(2)), [[0, 1], [1, 1], [1, 1], [1, 0]]
    )
    xor = Network.from_weights(weights, biases, ["step", "step"])
    assert_array_equal(xor.predict(build_binary_inputs(2)).ravel(), [0, 1, 1, 0])


def test_unit_fires_at_the_threshold_and_not_one_ulp_below():
    X = [[0], [-0.0], [-5e-324], [1e308]]
    assert ThresholdUnit([1], 0).predict(X).tolist() == [1, 1, 0, 1]
    assert ThresholdUnit([1], 0, "sign").predict(X).tolist() == [1, 1, -1, 1]
    assert ThresholdUnit([1], 1.5).predict([[1.5], [np.nextafter(1.5, 0)]]).tolist() == [1, 0]
    assert ThresholdUnit([1], 2**52).predict([[2**52 - 1]]).tolist() == [0]


def test_decimal_ties_match_exact_arithmetic():
    X = np.vstack([build_binary_inputs(3), 10_000 * build_binary_inputs(3)])
    for integers in np.random.default_rng(0).integers(-9, 10, (300, 4)):
        unit = ThresholdUnit(integers[:3] / 10, integers[3] / 10)
        assert_array_equal(unit.predict(X), X @ integers[:3] >= integers[3])


def test_every_three_input_function_gets_minimal_weights_or_a_certificate():
    X, min_norms = build_binary_inputs(3), enumerate_threshold_functions(3)
    for outputs in map(tuple, build_binary_inputs(8).tolist()):
        if outputs in min_norms:
            unit = ThresholdUnit.from_truth_table(outputs)
            assert_array_equal(unit.predict(X), outputs)
            assert abs(unit.weights).sum() == min_norms[outputs]
            assert not np.any(np.append(unit.weights, unit.threshold) % 1)
        else:
            with pytest.raises(NotSeparableError) as error_info:
                ThresholdUnit.from_truth_table(outputs)
            certificate = error_info.value.certificate
            assert certificate.row_weights[0] @ X[certificate.rows[0]] == pytest.approx(
                certificate.witness
            )


def test_truth_table_accepts_text_partial_rows_and_many_inputs():
    assert repr(ThresholdUnit.from_truth_table("00 01")) == "ThresholdUnit([1, 1], threshold=2)"
    X, y = 2 * build_binary_inputs(2)[:3] - 1, [1, -1, -1]
    assert ThresholdUnit.from_truth_table(X, y).predict(X).tolist() == y
    X = build_binary_inputs(10)
    y = X @ np.random.default_rng(0).normal(size=10) > 0.1
    assert_array_equal(ThresholdUnit.from_truth_table(y).predict(X), y)


@pytest.mark.parametrize(
    ("build_unit", "message"),
    [
        (lambda: ThresholdUnit.gate("XOR"), "hidden layer"),
        (lambda: ThresholdUnit.gate("MAYBE"), "Unknown gate"),
        (lambda: ThresholdUnit.gate("NOT", 2), "cannot have"),
        (lambda: ThresholdUnit([[1]], 0), "1-D sequence"),
        (lambda: ThresholdUnit([1], np.nan), "finite"),
        (lambda: ThresholdUnit([1], 0, "tanh"), "'step' or 'sign'"),
        (lambda: ThresholdUnit([1], 0).predict([[np.nan]]), "NaN"),
        (lambda: ThresholdUnit.from_truth_table([0, 1, 1]), "not 3"),
        (lambda: ThresholdUnit.from_truth_table("0121"), "0 and 1"),
        (lambda: ThresholdUnit.from_truth_table([[0.5], [1]], [0, 1]), "integer inputs"),
        (lambda: ThresholdUnit.from_truth_table(np.zeros(2**17)), "at most 16 inputs, not 17"),
    ],
)
def test_invalid_input_raises(build_unit, message):
    with pytest.raises(InputError, match=message):
        build_unit()
