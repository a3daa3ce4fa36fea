"""Constructed features in whole models: accuracy, honesty, and every way to train and use them."""

from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, r2_score

from deltarule import TableClassifier, TableRegressor, importance, load, save
from deltarule.model.constructed import ArithmeticFeature, ConstructedFeatures, Operand
from tests.cli.test_resume import count_trainer_calls, read_model_bytes, run_until_interrupted
from tests.construction_tables import generate_table, use_short_search
from tests.small_limits import force_out_of_core

TRAIN = "train t.csv --target y --json"
NAMES = {"assets / debt", "city & job"}
X_TEST = generate_table(1000, seed=1)
Y_TEST = X_TEST.pop("y")


def fit_regressor(table=None, fit_parameters=None, **parameters):
    table = generate_table(2000) if table is None else table
    return TableRegressor(**parameters).fit(
        table.drop(columns="y"), table["y"], **fit_parameters or {}
    )


@pytest.fixture(autouse=True, scope="module")
def _use_short_search():
    with use_short_search():
        yield


@pytest.fixture(scope="module")
def regressor():
    return fit_regressor(n_threads=1)


def test_features_are_named_and_lower_the_error(regressor):
    with use_short_search(constructs_features=False):
        plain = fit_regressor()
    assert plain.constructed_features_ == []
    assert set(regressor.constructed_features_) >= NAMES
    assert 1 - regressor.score(X_TEST, Y_TEST) < 0.5 * (1 - plain.score(X_TEST, Y_TEST))


def test_importance_is_by_original_column(regressor):
    factors = importance(regressor, X_TEST, Y_TEST, n_repeats=1)
    by_column = dict(zip(factors["column"], factors["factor"], strict=True))
    assert set(by_column) == set(X_TEST)
    assert min(by_column[name] for name in ("assets", "debt", "city", "job")) > 1.5


def test_model_does_not_depend_on_thread_count_and_survives_saving(regressor, tmp_path):
    save(fit_regressor(n_threads=3), tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.constructed_features_ == regressor.constructed_features_
    assert_array_equal(loaded.predict(X_TEST), regressor.predict(X_TEST))


def test_missing_extreme_and_unseen_values_give_bounded_predictions(regressor):
    rows = X_TEST[:5].assign(
        assets=[0, 0, np.nan, 1e300, -1e300], debt=[0, 1, 1, 1e300, 0], city="new", job=None
    )
    assert np.abs(regressor.predict(rows)).max() < 8


def test_arithmetic_matches_its_formula():
    features = ConstructedFeatures(
        (Operand(0, 0.0), Operand(1, 0.0)),
        (ArithmeticFeature("-", 0, 1, 1.0, 2.0), ArithmeticFeature("/", 1, 0, 0.0, 0.5)),
    )
    operands = np.array([[11, 2], [0, 0], [0, -1], [np.nan, 1]], np.float32)
    u = np.array([[4, 4 / 11], [-0.5, 0], [0, -1e9], [0, 0]])
    assert_allclose(features.compute_arithmetic(operands), u / np.sqrt(1 + u**2 / 9))


@pytest.mark.parametrize("change", [{"left": 99}, {"left": -1}])
def test_feature_on_a_missing_operand_is_refused(regressor, change):
    model = regressor.model_
    first, *others = model.constructed.arithmetic
    arithmetic = msgspec.structs.replace(first, **change), *others
    features = ConstructedFeatures(
        model.constructed.operands, arithmetic, model.constructed.crosses
    )
    with pytest.raises(ValueError, match="do not match"):
        features.validate_columns(model.columns)


def test_noise_target_gets_no_features_and_the_baseline_loss(random):
    X = pd.DataFrame(random.lognormal(size=(2400, 20))).add_prefix("x")
    X[list("abcdef")] = random.choice([f"level {i}" for i in range(30)], (2400, 6))
    y = random.integers(2, size=2400)
    model = TableClassifier().fit(X[:1200], y[:1200])
    assert model.constructed_features_ == []
    assert log_loss(y[1200:], model.predict_proba(X[1200:])) < 1.02 * np.log(2)


def test_constrained_column_is_in_no_feature():
    model = fit_regressor(monotonic_cst={"other": 1})
    assert set(model.constructed_features_) >= NAMES
    assert not [name for name in model.constructed_features_ if "other" in name]
    rows = X_TEST.loc[np.repeat(np.arange(20), 30)].assign(
        other=np.tile(np.linspace(-1, 2, 30), 20)
    )
    assert np.diff(model.predict(rows).reshape(20, 30)).min() >= 0


def test_duration_between_dates_is_learned_with_time_folds_and_validation_rows(random):
    starts = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(2000), "D")
    days = random.integers(1, 30, 2000)
    table = pd.DataFrame({"start": starts, "end": starts + pd.to_timedelta(days, "D")})
    table["y"] = np.cos(days / 4) + random.normal(0, 0.1, 2000)
    train, validation, test = table[:1500], table[1500:1700], table[1700:]
    fit_parameters = {"X_val": validation.drop(columns="y"), "y_val": validation["y"]}
    model = fit_regressor(train, fit_parameters, time="start")
    assert model.constructed_features_ == ["end - start"]
    assert model.score(test.drop(columns="y"), test["y"]) > 0.6


def test_train_names_the_features_and_has_honest_out_of_fold_predictions(run_cli):
    table = generate_table(2000)
    table.to_csv("t.csv", index=False)
    result = run_cli(f"{TRAIN} --predictions p.csv --report r.html")
    assert set(result.json["constructed_features"]) >= NAMES
    assert "assets / debt" in result.stderr
    assert "city &amp; job" in Path("r.html").read_text()
    out_of_fold_r2 = r2_score(table["y"], pd.read_csv("p.csv").drop(columns="row"))
    assert 0.6 < out_of_fold_r2 < load("model.safetensors").score(X_TEST, Y_TEST) + 0.02


def test_table_on_disk_resumes_within_the_second_stage_to_the_same_model(run_cli):
    generate_table(1600).to_csv("t.csv", index=False)
    with force_out_of_core(), count_trainer_calls() as calls:
        assert set(run_cli(TRAIN).json["constructed_features"]) >= NAMES
    expected = read_model_bytes()
    with force_out_of_core(chunk_bytes=250_000):
        run_until_interrupted(run_cli, TRAIN, call_index=next(calls) * 9 // 10)
        run_cli(f"{TRAIN} --resume")
    assert read_model_bytes() == expected
