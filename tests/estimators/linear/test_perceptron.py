"""`Perceptron`: convergence, ties, the pocket algorithm, averaging and streaming."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import sklearn.linear_model
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from deltarule import InputError, Perceptron, separability
from tests import reference
from tests.truth_tables import build_binary_inputs, enumerate_threshold_functions

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SEEDS = st.integers(0, 9999)


def generate_noisy_data(row_count, class_count, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, 6))
    return X, (2 * X[:, :class_count] + random.gumbel(size=(row_count, class_count))).argmax(axis=1)


def extract_layer(model):
    return np.column_stack([model.coef_, model.intercept_])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("parameters", [{}, {"learning_rate": 0.1}, {"start": "random"}])
def test_every_separable_three_input_function_is_learned(parameters):
    X, functions = build_binary_inputs(3), enumerate_threshold_functions(3)
    assert len(functions) == 104
    for y in functions:
        model = Perceptron(**parameters).fit(X, y)
        assert model.converged_
        assert_array_equal(model.predict(X), y)
        assert_array_equal(model.network_.predict(X).ravel(), y)


@pytest.mark.parametrize("example_count", [30, pytest.param(150, marks=pytest.mark.slow)])
def test_mistake_count_respects_the_convergence_theorem(example_count):
    @settings(max_examples=example_count)
    @given(st.integers(1, 6), st.integers(2, 150), st.sampled_from([0.1, 1, 30]), SEEDS)
    def check_property(input_count, row_count, scale, seed):
        random = np.random.default_rng(seed)
        X = random.normal(size=(row_count, input_count))
        v = X @ random.normal(size=input_count) + random.normal()
        X, y = scale * X[abs(v) > 0.2], v[abs(v) > 0.2] > 0
        assume(len(set(y)) == 2)
        model = Perceptron(max_iter=100_000).fit(X, y)
        assert model.score(X, y) == 1
        assert 0 < sum(model.mistakes_) <= separability(X, y).mistake_bound

    check_property()


@given(
    st.sampled_from(sorted(enumerate_threshold_functions(3))), st.sampled_from([1, 2, 5, 10]), SEEDS
)
def test_decimal_weights_match_exact_arithmetic(y, tenths, seed):
    X, start = build_binary_inputs(3), np.random.default_rng(seed).integers(-5, 6, 4)
    model = Perceptron(tenths / 10, start=(start[:3] / 10, start[3] / 10), record="update")
    history = model.fit(X, y).history_
    exact_start = [[Fraction(int(number), 10) for number in start]]
    layers, expected_mistakes = reference.train_perceptron(
        exact_start, X, y, [range(8)] * 999, Fraction(tenths, 10)
    )
    layers = np.array(layers, float)[:, 0]
    assert model.mistakes_ == expected_mistakes
    assert_array_equal(np.column_stack([history[name] for name in ("w1", "w2", "w3", "b")]), layers)
    assert_array_equal(extract_layer(model)[0], layers[-1])
    assert_array_equal(history["y"], history["v"] >= 0)
    assert_array_equal(history["e"], history["d"] - history["y"])
    assert_array_equal(model.predict(X), y)


def test_decimal_learning_rate_changes_no_multiclass_prediction():
    for seed in range(200):
        X, y = np.random.default_rng(seed).integers(4, size=(4, 2)), [0, 1, 2, seed % 3]
        integer_model, decimal_model = (
            Perceptron(rate, max_iter=12).fit(X, y) for rate in (1, 0.1)
        )
        assert decimal_model.mistakes_ == integer_model.mistakes_
        assert_array_equal(
            decimal_model.predict(build_binary_inputs(2) * 3),
            integer_model.predict(build_binary_inputs(2) * 3),
        )
        assert_array_equal(decimal_model.predict(X), integer_model.predict(X))
        assert_array_equal(extract_layer(decimal_model), extract_layer(integer_model) / 10)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_final_weights_without_intercept_match_scikit_learn(convert):
    X, y = generate_noisy_data(50, 2)
    model = Perceptron(max_iter=2, start=(np.ones(6), 9), pocket=False, fit_intercept=False)
    sklearn_model = sklearn.linear_model.Perceptron(max_iter=2, shuffle=False, fit_intercept=False)
    assert_allclose(
        extract_layer(model.fit(convert(X), y)),
        extract_layer(sklearn_model.fit(X, y, np.ones((1, 6)))),
    )


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("seed_count", [100, pytest.param(400, marks=pytest.mark.slow)])
def test_converged_model_makes_no_mistakes_despite_rounded_ties(class_count, seed_count):
    for seed in range(seed_count):
        random = np.random.default_rng(seed)
        integers = random.integers(-4, 5, (8, 3))
        y = (integers @ random.normal(size=(3, class_count))).argmax(axis=1)
        if len(set(y)) == 1:
            continue
        model = Perceptron(0.1, max_iter=5000).fit(integers / 10, y)
        assert (model.converged_, model.score(integers / 10, y)) == (True, 1)


@pytest.mark.parametrize("average", [False, True])
def test_weights_match_scikit_learn_without_ties(average):
    X, y = generate_noisy_data(300, 2)
    model = Perceptron(start=(np.ones(6), 0.5), average=average)
    sklearn_model = sklearn.linear_model.SGDClassifier(
        "perceptron", penalty=None, learning_rate="constant", eta0=1, average=average
    )
    sklearn_model.set_params(max_iter=3, tol=None, shuffle=False).fit(X, y, np.ones((1, 6)), [0.5])
    for row_indices in np.split(np.tile(np.arange(300), 3), 9):
        model.partial_fit(X[row_indices], y[row_indices])
    assert_allclose(extract_layer(model), extract_layer(sklearn_model))
    assert_allclose(model.decision_function(X), sklearn_model.decision_function(X))


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(("row_count", "record"), [(200, "update"), (3000, "epoch")])
def test_pocket_score_is_at_least_that_of_every_recorded_candidate(class_count, row_count, record):
    X, y = generate_noisy_data(row_count, class_count)
    with pytest.warns(ConvergenceWarning, match="pocket"):
        model = Perceptron(max_iter=6, record=record).fit(X, y)
    columns = [column for name, column in model.history_.columns.items() if name[0] in "bw"]
    candidates = np.column_stack(columns).reshape(len(columns[0]), -1, 7)
    preactivations = np.column_stack([np.ones(row_count), X]) @ candidates.transpose(0, 2, 1)
    scores = (
        (preactivations[..., 0] >= 0 if class_count == 2 else preactivations.argmax(axis=2)) == y
    ).mean(axis=1)
    assert model.score(X, y) >= scores.max() > scores.mean()
    assert record == "epoch" or model.score(X, y) == scores.max()
    assert_array_equal(Perceptron(max_iter=6).fit(X, y).coef_, model.coef_)


def test_rows_sorted_by_label_score_as_well_as_unsorted():
    X, y = generate_noisy_data(5000, 3)
    order = np.argsort(y)
    scores = [
        Perceptron(max_iter=5).fit(X[row_indices], y[row_indices]).score(X, y)
        for row_indices in (order, ...)
    ]
    assert scores[0] > scores[1] - 0.03


@pytest.mark.parametrize("average", [False, True])
def test_sparse_input_and_thread_count_change_no_weights(average):
    X, y = load_digits(return_X_y=True)
    X, y = np.tile(X, (10, 1)), np.tile(y, 10)
    dense = Perceptron(max_iter=3, average=average, n_threads=1).fit(X, y)
    sparse = Perceptron(max_iter=3, average=average, n_threads=2).fit(scipy.sparse.coo_array(X), y)
    assert_array_equal(extract_layer(sparse), extract_layer(dense))
    assert_array_equal(sparse.predict(scipy.sparse.csc_matrix(X)), dense.predict(X))
    assert dense.score(X, y) > 0.95


def test_single_row_partial_fit_matches_the_reference_and_validates_labels():
    X, class_indices = generate_noisy_data(40, 3)
    y, model = np.array(["a", "b", "c"])[class_indices], Perceptron(record="update")
    with pytest.raises(InputError, match="every label"):
        model.partial_fit(X[:1], y[:1])
    for row in range(40):
        model.partial_fit(X[row : row + 1], y[row : row + 1], classes=["c", "a", "b"])
    with pytest.raises(InputError, match="'z'"):
        model.partial_fit(X[:1], ["z"])
    with pytest.raises(InputError, match="NaN"):
        model.partial_fit(np.vstack([X[:3], np.full(6, np.nan)]), y[:4])
    layers, _ = reference.train_perceptron(np.zeros((3, 7)), X, class_indices, [range(40)])
    assert_allclose(extract_layer(model), layers[-1])
    assert (model.n_rows_seen_, len(model.history_)) == (40, 40)


def test_tie_predicts_the_later_label():
    model = Perceptron(start=([1], 0)).fit([[0], [-1]], ["yes", "no"])
    assert (model.mistakes_, model.predict([[0]]).tolist()) == ([0], ["yes"])


def test_oversized_history_raises_before_training():
    with pytest.raises(InputError, match="by epoch"):
        Perceptron(record="update").fit(np.ones((60_000, 100)), [0, 1] * 30_000)


@pytest.mark.parametrize(
    "invalid_parameters",
    [{"learning_rate": None}, {"start": "ones"}, {"start": ([1], 0)}, {"record": True}],
)
def test_invalid_parameter_is_named(invalid_parameters):
    with pytest.raises(InputError, match=next(iter(invalid_parameters))):
        Perceptron(**invalid_parameters).fit(build_binary_inputs(2), [0, 0, 0, 1])
