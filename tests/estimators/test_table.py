"""The interface of the table estimators: input formats, parameters and errors."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from deltarule import InputError, TableClassifier, TableRegressor, read_table

FRAME_CONVERSIONS = {
    "polars": pl.from_pandas,
    "arrow table": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "nullable dtypes": lambda frame: frame.convert_dtypes(),
    "arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "object dtype": lambda frame: frame.astype(object),
    "pandas categorical": lambda frame: frame.astype({"island": "category", "sex": "category"}),
    "polars categorical": lambda frame: pl.from_pandas(frame).cast({"island": pl.Categorical}),
    "reversed columns": lambda frame: frame[frame.columns[::-1]],
    "reversed index": lambda frame: frame.set_axis(frame.index[::-1]),
}


@pytest.fixture(scope="module")
def penguin_data(penguins_file):
    frame = pd.read_csv(penguins_file)
    return frame.drop(columns="species"), frame["species"]


@pytest.fixture(scope="module")
def classifier(penguin_data):
    """A fitted model, which tests must not modify."""
    return TableClassifier("fast").fit(*penguin_data)


def get_expected_failures(estimator):
    return {"check_sample_weight_equivalence_on_dense_data": "rows are assigned to random folds"}


@parametrize_with_checks(
    [TableClassifier("fast"), TableRegressor("fast")], expected_failed_checks=get_expected_failures
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_passes_scikit_learn_check(estimator, check):
    check(estimator)


def test_default_effort_learns_from_numeric_text_and_missing_values(penguin_data):
    assert cross_val_score(TableClassifier(), *penguin_data, cv=4).mean() > 0.97


@pytest.mark.parametrize("convert", FRAME_CONVERSIONS.values(), ids=FRAME_CONVERSIONS)
def test_frame_type_does_not_affect_model(penguin_data, classifier, convert):
    X, y = penguin_data
    actual = TableClassifier("fast").fit(convert(X), y).predict_proba(convert(X))
    assert_array_equal(actual, classifier.predict_proba(X))


def test_na_token_and_null_are_one_category(penguin_data, classifier, penguins_file):
    X, y = penguin_data
    with_tokens = read_table(penguins_file).drop("species")
    for model in (classifier, TableClassifier("fast").fit(with_tokens, y)):
        assert_array_equal(model.predict_proba(with_tokens), model.predict_proba(X))


def test_predict_matches_columns_by_name(penguin_data, classifier):
    X, _ = penguin_data
    variant = X[X.columns[::-1]].assign(extra=1, island=" " + X["island"].str.upper())
    actual = classifier.predict_proba(variant.rename(columns=str.title))
    assert_array_equal(actual, classifier.predict_proba(X))
    with pytest.raises(InputError, match="no column 'year'"):
        classifier.predict(X.drop(columns="year"))


def test_unpickled_model_predicts_unseen_levels_and_missing_values(penguin_data, classifier):
    X, y = penguin_data
    model = pickle.loads(pickle.dumps(classifier))
    assert model.score(X.assign(island="Atlantis", year=None), y) > 0.9
    assert model.predict_proba(X[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    "labels",
    [[True, False], [3, -1], [0.5, 2.0], ["b", "a"], ["1", "01"], pd.Categorical([7, 5])],
    ids=str,
)
def test_predict_preserves_label_types(labels):
    X, y = pd.DataFrame({"x": np.arange(80) % 2}), pd.Series(labels)[np.arange(80) % 2]
    model = TableClassifier("fast").fit(X, y)
    assert list(map(repr, model.predict(X).tolist())) == list(map(repr, y.tolist()))
    assert model.classes_.tolist() == sorted(set(y))


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e200, 0), (1, 1.7e9), (1e3, -1e12)])
def test_accuracy_does_not_depend_on_units(scale, offset):
    x = np.random.default_rng(0).uniform(-2, 2, 400)
    X = pd.DataFrame({"x": x * scale + offset})
    predictions = TableRegressor("fast").fit(X, x**2 * scale + offset).predict(X)
    assert np.abs((predictions - offset) / scale - x**2).mean() < 0.05


def test_predict_rejects_matrix_of_another_width():
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = TableRegressor("fast").fit(X[:, 1:], X[:, 0])
    with pytest.raises(InputError, match="has 3 features"):
        model.predict(X)


def test_predict_reads_matrix_in_training_column_order(penguin_data):
    X, y = penguin_data
    model = TableClassifier("fast", drop="year").fit(X, y)
    assert model.feature_names_in_.tolist() == list(X)
    assert_array_equal(model.predict_proba(X.to_numpy()), model.predict_proba(X))


def test_drop_and_categorical_accept_names_and_indices(penguin_data):
    X, y = penguin_data
    by_name = TableClassifier("fast", drop=["Island"], categorical=["year"]).fit(X, y)
    by_index = TableClassifier("fast", drop=[0], categorical=6).fit(X, y)
    assert by_name.left_out_ == {"island": "as asked"}
    assert by_name.model_.columns[-1].levels == ("2009", "2008", "2007")
    assert by_name.model_.columns == by_index.model_.columns
    with pytest.raises(InputError, match="no column 'isle'"):
        TableClassifier(drop=["isle"]).fit(X, y)


def test_rows_with_missing_target_are_dropped_and_counted(penguin_data, caplog):
    X, y = penguin_data
    has_target = np.arange(len(y)) % 10 > 0
    model = TableClassifier("fast").fit(X, y.where(has_target))
    assert "Dropped 35 row(s) with a missing target 'species'" in caplog.text
    expected = TableClassifier("fast").fit(X[has_target], y[has_target])
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("missing", [[-200], -200])
def test_sentinel_is_missing_in_inputs_and_targets(missing, random):
    X = pd.DataFrame(random.uniform(1, 2, (300, 2)), columns=["a", "b"])
    y = X.sum(axis=1).mask(random.random(300) < 0.2)
    X = X.mask(random.random(X.shape) < 0.2)
    model = TableRegressor("fast", missing=missing).fit(X.fillna(-200), y.fillna(-200))
    assert_array_equal(model.predict(X.fillna(-200)), TableRegressor("fast").fit(X, y).predict(X))


def test_model_depends_on_seed_but_not_on_thread_count(penguin_data):
    X, y = (pd.concat([part] * 4) for part in penguin_data)
    one_thread, two_threads, other_seed = (
        TableClassifier(random_state=seed, n_threads=thread_count).fit(X, y).predict_proba(X)
        for seed, thread_count in [(0, 1), (0, 2), (1, 2)]
    )
    assert_array_equal(one_thread, two_threads)
    assert not np.array_equal(one_thread, other_seed)
    assert_allclose(one_thread.sum(axis=1), 1, atol=1e-6)


def test_uninformative_columns_are_excluded_with_a_reason(penguin_data):
    X, y = penguin_data
    extra_columns = {
        "bird_id": np.arange(len(X)),
        "same": 1,
        "blank": None,
        "n": np.arange(len(X)) + 1,
    }
    assert TableClassifier("fast").fit(X.assign(**extra_columns), y).left_out_ == {
        "bird_id": "an identifier",
        "same": "constant",
        "blank": "empty",
        "n": "a row counter",
    }


@pytest.mark.parametrize(
    ("estimator_class", "X", "y", "message"),
    [
        (TableClassifier, {"a": [1, 2]}, ["x", "x"], "only one class"),
        (TableClassifier, {"a": [1, 2]}, [None, ""], "empty or NaN in every row"),
        (TableClassifier, {"a": [1, 2]}, [["x", "u"], ["y", "v"]], "one target, but got 2"),
        (TableClassifier, {"a": [1, 2]}, ["x", 1], "mixes text"),
        (TableClassifier, {"a": [1, 2]}, [1, np.inf], "finite numbers"),
        (TableClassifier, {"a": [1, 2]}, ["x"], "2 rows, but y has 1"),
        (TableClassifier, {"a": []}, [], "no rows"),
        (TableClassifier, {"a": [1, 1]}, ["x", "y"], "no usable feature column.*a: constant"),
        (TableClassifier, {"a": range(1001)}, range(1001), "limit is 1,000"),
        (TableClassifier, {"a": range(50)}, np.arange(50) / 7, "50 distinct values in 50 rows"),
        (TableRegressor, {"a": [1, np.inf]}, [1, 2], "row 2 has inf"),
        (TableRegressor, {"a": [1, 2]}, [[1, np.nan], [np.nan, 1]], "No row has all"),
        (TableRegressor, {"a": [1, 2]}, ["x", "y"], "row 1 has 'x'"),
    ],
)
def test_fit_reports_invalid_data(estimator_class, X, y, message):
    with pytest.raises(InputError, match=message) as raised:
        estimator_class().fit(pd.DataFrame(X), y)
    assert "--" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("group", np.arange(20) // 2),
        ("time", [0, 1]),
        ("drop", [False, True]),
        ("missing", None),
        ("class_weight", {0: "a"}),
        ("class_weight", {0: 0, 1: 0}),
    ],
)
def test_fit_rejects_ambiguous_parameter_values(name, value, random):
    with pytest.raises(InputError, match=name):
        TableClassifier(**{name: value}).fit(random.normal(size=(20, 2)), np.arange(20) % 2)
