"""Permutation importance and partial dependence, compared with scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.inspection import partial_dependence, permutation_importance

from deltarule import InputError, LeastSquares, TableClassifier, TableRegressor, effect, importance


@pytest.fixture(scope="module")
def linear_problem():
    rng = np.random.default_rng(7)
    X = rng.normal(size=(2000, 3))
    y = X @ [1, 0, 3] + rng.normal(size=2000)
    return LeastSquares().fit(X, y), X, y


@pytest.fixture(scope="module")
def penguin_problem(penguins_file):
    penguins = pd.read_csv(penguins_file)
    X = penguins.drop(columns="species").astype({"island": object})
    return TableClassifier("fast").fit(X, penguins["species"]), X


def test_importance_matches_scikit_learn(linear_problem):
    model, X, y = linear_problem
    reference = permutation_importance(
        model, X, y, scoring="neg_root_mean_squared_error", n_repeats=20
    )
    expected = 1 + reference.importances_mean / np.std(y - model.predict(X))
    actual = importance(model, X, y, n_rows=2000, n_repeats=20)
    assert actual["column"].tolist() == [2, 0, 1]
    assert_allclose(actual["factor"], expected[[2, 0, 1]], rtol=0.02)
    assert 0 < actual["spread"][0] < 0.1


def test_effect_of_linear_model_has_its_coefficient_as_slope(linear_problem):
    model, X, _ = linear_problem
    dependence = effect(model, X, 2)
    slope = np.polyfit(dependence["value"], dependence["prediction"], 1)[0]
    assert slope == pytest.approx(model.coef_[2])


@pytest.mark.parametrize("column", ["bill_length_mm", "island"])
def test_effect_matches_scikit_learn_partial_dependence(penguin_problem, column):
    model, X = penguin_problem
    actual = effect(model, X, column.upper(), n_rows=len(X))
    grid = actual["value"][actual["output"] == "Adelie"]
    expected = partial_dependence(
        model, X, [column], custom_values={column: grid}, categorical_features=["island"]
    )
    assert_allclose(actual["prediction"], expected["average"].ravel(), atol=1e-5)
    assert (actual["low"] < actual["high"]).all()
    assert (actual["low"] - 1e-3 < actual["prediction"]).all()
    assert (actual["prediction"] < actual["high"] + 1e-3).all()


def test_encoded_columns_are_inspected_whole_and_in_original_units(random):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(700, size=1500), "D")
    shops = random.integers(40, size=1500)
    X = pd.DataFrame({"noise": random.random(1500), "day": days, "shop": [f"S{n}" for n in shops]})
    y = 1000 + (days - days.min()).days + 5 * shops + random.normal(size=1500)
    model = TableRegressor("fast").fit(X, y)
    assert importance(model, X, y)["column"].tolist() == ["day", "shop", "noise"]
    by_day, by_shop = effect(model, X, "day"), effect(model, X, "shop")
    elapsed_days = (by_day["value"] - by_day["value"][0]) / np.timedelta64(1, "D")
    assert_allclose(by_day["prediction"] - by_day["prediction"][0], elapsed_days, atol=25)
    shop_numbers = [int(shop[1:]) for shop in by_shop["value"]]
    assert np.polyfit(shop_numbers, by_shop["prediction"], 1)[0] == pytest.approx(5, abs=0.5)


def test_invalid_arguments_are_rejected(linear_problem, penguin_problem):
    model, X, y = linear_problem
    with pytest.raises(InputError, match="X has 2,000 and y has 9"):
        importance(model, X, y[:9])
    with pytest.raises(InputError, match=r"y has 2 column\(s\), but the model has 1 target"):
        importance(model, X, np.c_[y, y])
    with pytest.raises(InputError, match="n_repeats=0"):
        importance(model, X, y, n_repeats=0)
    with pytest.raises(InputError, match="n_rows=0"):
        effect(model, X, 0, n_rows=0)
    with pytest.raises(InputError, match="0-based index"):
        effect(model, X, "x1")
    model, X = penguin_problem
    with pytest.raises(InputError, match="no column 'price'"):
        effect(model, X, "price")
    with pytest.raises(InputError, match="only missing"):
        effect(model, X.assign(body_mass_g=np.nan), "body_mass_g")
