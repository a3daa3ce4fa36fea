"""Predictions of `TableRegressor` beyond the training range."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from deltarule import TableRegressor

DAYS = np.arange(1095)
DATES = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=len(DAYS))})
TRAIN_DAYS = 730


def fit_curve(curve, noise, random, **parameters):
    x = random.uniform(0, 100, (600, 1))
    return TableRegressor("fast", **parameters).fit(
        x, curve(x[:, 0]) + random.normal(0, noise, 600)
    )


def test_exact_line_continues_on_both_sides_with_a_wider_interval(random):
    model, x = fit_curve(lambda x: 2 * x, 0, random), np.array([[50.0], [149], [-49]])
    assert_allclose(model.predict(x), 2 * x[:, 0], rtol=0.03)
    lower, upper = model.predict_interval(x).T
    assert ((lower < 2 * x[:, 0]) & (2 * x[:, 0] < upper)).all()
    assert (upper - lower)[1:].min() > 5 * (upper - lower)[0]
    assert np.abs(model.predict_interval([[1e300], [-1e300]])).max() < 1000


def test_quantity_continues():
    sizes = np.arange(200) % 100
    model = TableRegressor("fast").fit(
        pd.DataFrame({"size": [f"{n} kg" for n in sizes]}), 2 * sizes
    )
    assert model.predict(pd.DataFrame({"size": ["149 kg"]})) == pytest.approx(298, rel=0.03)


def test_falling_amount_continues_but_stays_nonnegative(random):
    model = fit_curve(lambda x: 500 - 3 * x, 10, random)
    assert model.predict([[130]]) == pytest.approx(110, rel=0.1)
    assert model.predict_interval([[250]]).min() == 0


@pytest.mark.parametrize(
    "curve",
    [lambda x: np.minimum(x, 80), lambda x: 50 * np.tanh(x / 15 - 3), lambda x: 20 * np.sin(x / 8)],
)
def test_saturating_or_periodic_curve_is_not_continued(curve, random):
    prediction = fit_curve(curve, 1, random).predict([[150]])[0]
    assert abs(prediction) < np.abs(curve(np.arange(101))).max() + 8


def test_slope_holds_the_other_columns_fixed(random):
    X = pd.DataFrame({"x": random.uniform(0, 100, 800), "kind": random.integers(30, size=800)})
    X["related"] = X["x"] + random.normal(0, 20, 800)
    y = 2 * X["x"] - X["related"] + 10 * X["kind"] + random.normal(size=800)
    model = TableRegressor("fast", categorical="kind").fit(X, y)
    assert model.predict(
        pd.DataFrame({"x": [150], "kind": [3], "related": [100]})
    ) == pytest.approx(230, rel=0.1)


@pytest.mark.parametrize("mode", ["random folds", "time folds", "validation rows"])
def test_seasonal_sales_keep_rising(mode, random):
    expected = 100 + DAYS / 2 + 20 * np.sin(2 * np.pi * DAYS / 365.25) + 15 * (DAYS % 7 > 4)
    y, later = expected + random.normal(0, 5, len(DAYS)), slice(TRAIN_DAYS, None)
    validation = {"X_val": DATES[730:830], "y_val": y[730:830]} if mode == "validation rows" else {}
    model = TableRegressor("fast", time="date" if mode == "time folds" else None)
    model.fit(DATES[:TRAIN_DAYS], y[:TRAIN_DAYS], **validation)
    assert_allclose(model.predict(DATES[later]), expected[later], rtol=0.03)
    assert_allclose(model.predict_quantiles(DATES[later], 0.5)[:, 0], expected[later], rtol=0.03)


def test_each_shop_rises_in_proportion_to_its_size(random):
    X = DATES[::2].merge(pd.DataFrame({"shop": list("abc"), "size": [1, 2, 6]}), how="cross")
    days = (X["date"] - X["date"][0]).dt.days
    expected, is_early = X.pop("size") * (100 + days / 5), days < TRAIN_DAYS
    model = TableRegressor("fast").fit(
        X[is_early], (expected + random.normal(0, 5, len(X)))[is_early]
    )
    assert_allclose(model.predict(X[~is_early]), expected[~is_early], rtol=0.06)


def test_interval_widens_after_the_last_date_of_a_random_walk(random):
    coverages = []
    for y in random.normal(size=(8, 450)).cumsum(axis=1):
        lower, upper = (
            TableRegressor("fast").fit(DATES[:300], y[:300]).predict_interval(DATES[300:450]).T
        )
        coverages.append(np.mean((lower <= y[300:]) & (y[300:] <= upper)))
    assert np.mean(coverages) > 0.75


def test_placeholder_date_is_not_a_later_date(random):
    dates = [*DATES["date"][:600].astype(str), *["9999-12-31"] * 5]
    X, y = pd.DataFrame({"date": dates}), np.append(DAYS[:600], [600] * 5) + random.normal(size=605)
    assert TableRegressor("fast").fit(X, y).predict(X[-1:]) == pytest.approx(600, rel=0.05)


def test_outlier_among_the_inputs_does_not_hide_a_trend(random):
    x = random.uniform(0, 100, (300, 1))
    y = 2 * x[:, 0] + random.normal(0, 3, 300)
    x[0] = 1e6
    assert TableRegressor("fast").fit(x, y).predict([[150]]) == pytest.approx(300, rel=0.05)


@pytest.mark.parametrize("outliers", [["2002-03-04"], ["2202-03-04"], ["1900-01-01"] * 2])
def test_a_few_wrong_dates_do_not_hide_a_trend(outliers, random):
    X = DATES.astype(str)
    X.loc[100 : 99 + len(outliers), "date"] = outliers
    model = TableRegressor("fast").fit(X[:400], 500 + DAYS[:400] + random.normal(0, 5, 400))
    assert model.predict(X[600:601]) == pytest.approx(1100, rel=0.03)
    if len(outliers) > 1:
        assert model.predict(X[100:101]) > 450


def test_two_years_continue_with_a_wide_interval(random):
    months = np.arange(36).repeat(10)
    X = pd.DataFrame({"year": 2020 + months // 12, "month": months % 12 + 1})
    model = TableRegressor("fast").fit(X[:240], 100 + months[:240] + random.normal(size=240))
    assert_allclose(model.predict(X[240:]), 100 + months[240:], rtol=0.03)
    assert np.diff(model.predict_interval(X[240:])).min() > 20


@pytest.mark.parametrize("level_count", [2, 5])
def test_flag_or_rating_stays_on_its_scale(level_count, random):
    x = random.uniform(0, 1, (300, 1))
    y = np.floor(level_count * (x[:, 0] + random.normal(0, 0.1, 300))).clip(0, level_count - 1)
    assert TableRegressor("fast").fit(x, y).predict_interval([[2.0]]).max() == level_count - 1


def test_slope_that_overflows_is_not_continued(random):
    x = random.uniform(-1, 1, (100, 1))
    assert np.isfinite(TableRegressor("fast").fit(x, 1.5e308 * x[:, 0]).predict([[0], [2]])).all()


def test_line_over_little_more_than_a_year_is_not_learned_as_a_season(random):
    y = 500 + DAYS[:400] + random.normal(0, 5, 400)
    targets = np.column_stack([y, random.normal(size=400)])
    predictions = TableRegressor("fast").fit(DATES[:400], targets).predict(DATES[400:600])
    assert_allclose(predictions[:, 0], 500 + DAYS[400:600], rtol=0.05)


def test_slope_that_a_correlated_column_cancels_is_not_continued(random):
    """A mistyped `a` is 0.5 ranges too high, where the fitted slope is 10 ranges of the target."""
    a, gap = random.uniform(0, 100, 600), random.uniform(0, 10, 600)
    X, y = pd.DataFrame({"a": a, "b": a - gap}), gap + random.normal(0, 0.3, 600)
    model = TableRegressor("fast").fit(X, y)
    assert model.predict(pd.DataFrame({"a": [150.0], "b": [45.0]})) < 2 * y.max()
