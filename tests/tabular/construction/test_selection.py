"""The statistics by which constructed features are chosen, and the tables of the crosses."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from deltarule.model.constructed import look_up_rows
from deltarule.tabular.construction import arithmetic, crosses
from deltarule.tabular.construction.residuals import Residuals

ROW_COUNT = 3000


def create_residuals(values):
    indices, values = np.arange(len(values)), (values - values.mean())[:, None]
    return Residuals(indices, indices % 6, values, np.full(values.shape, values.var()))


def select_arithmetic(operands, residuals, deviations=None):
    candidates = arithmetic.list_candidates([1.0] * len(operands), date_count=0)
    return arithmetic.select_arithmetic(
        operands.astype(np.float32), candidates, residuals, deviations or residuals
    )


def test_z_score_is_that_of_the_chi_squared_distribution(random):
    totals = random.normal(size=(50, 16, 1)) * random.uniform(0.7, 1.5, (50, 1, 1))
    sums = np.concatenate([totals, np.ones_like(totals), np.zeros_like(totals)], axis=2)
    expected = stats.norm.isf(stats.chi2.sf((totals**2).sum(axis=(1, 2)), 16))
    assert_allclose(arithmetic.compute_z_scores(sums), expected, atol=0.1)


def test_frequent_and_missing_values_have_separate_bins(random):
    values = random.normal(size=(1, 2000)).astype(np.float32)
    values[0, :500], values[0, 500:520] = 0, np.nan
    [bins] = arithmetic.assign_bins(values)
    assert len(set(bins[:500])) == len(set(bins[500:520])) == 1
    assert not {bins[0], bins[500]} & set(bins[520:])


@pytest.mark.parametrize("operator", ["-", "/", "+", "*"])
def test_planted_feature_is_found_among_hundreds(random, operator):
    operands = random.uniform(1, 5, (12, ROW_COUNT))
    planted = arithmetic.OPERATORS[operator](operands[3], operands[8])
    signal = np.cos(6 * np.pi * stats.rankdata(planted) / ROW_COUNT)
    features = select_arithmetic(operands, create_residuals(signal + random.normal(size=ROW_COUNT)))
    [feature] = [feature for feature in features if (feature.left, feature.right) == (3, 8)]
    assert feature.operator == operator
    assert feature.center == pytest.approx(np.median(planted), rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("distribution", [stats.norm, stats.bernoulli(0.02), stats.lognorm(1.5)])
def test_noise_gets_no_feature(random, distribution):
    residuals = create_residuals(distribution.rvs(size=ROW_COUNT, random_state=random))
    assert select_arithmetic(random.normal(size=(20, ROW_COUNT)), residuals) == []
    codes = random.integers(30, size=(12, ROW_COUNT))
    assert crosses.select_pairs(codes, [30] * 12, residuals, residuals) == []


def test_exploratory_choice_has_relevant_operands_and_ignores_the_other_folds(random):
    operands, values = random.normal(size=(10, ROW_COUNT)), random.normal(size=ROW_COUNT)
    shuffled, deviations = values.copy(), create_residuals(operands[:6].sum(axis=0))
    shuffled[1::2] = random.permutation(values[1::2])
    first, second = (
        select_arithmetic(operands, create_residuals(v), deviations) for v in (values, shuffled)
    )
    assert len(first) == 10
    assert max(feature.right for feature in first) == 5
    assert first == second


def test_cell_score_sums_the_pairs_of_rows_in_different_folds(random):
    keys, residuals = 1000 * random.integers(8, size=60), create_residuals(random.normal(size=60))
    terms = np.array(
        [
            residuals.values[i, 0] * residuals.values[j, 0] / (np.sum(keys == keys[i]) + 10)
            for i, j in itertools.combinations(range(60), 2)
            if keys[i] == keys[j] and i % 6 != j % 6
        ]
    )
    assert crosses.score_cells(keys, residuals) == pytest.approx(
        terms.sum() / np.hypot.reduce(terms)
    )


def test_cross_has_the_smoothed_means_of_its_training_rows(random):
    frame = pd.DataFrame(random.integers(12, size=(400, 2)), columns=["a", "b"])
    operands = frame.to_numpy(np.float32)
    targets, weights = random.normal(size=400), random.uniform(0.5, 1.5, 400)
    row_sets = [np.arange(400), np.arange(150)]
    _, cross = crosses.fit_crosses(operands, (0, 1), 12, targets[:, None], weights, row_sets, 1)

    deviations = weights * (targets - np.average(targets[:150], weights=weights[:150]))
    sums = frame.assign(total=deviations, weight=weights)[:150].groupby(["a", "b"]).sum()
    sums = frame.join(sums, on=["a", "b"]).fillna(0)
    expected = np.column_stack([sums.total / (sums.weight + 10), np.log1p(sums.weight) / 2])
    actual = look_up_rows(cross.keys, cross.table, cross.compute_keys(operands))
    assert_allclose(actual, expected, atol=1e-6)


def test_nested_statistic_equals_a_fit_without_both_parts(random):
    operands, parts = random.integers(9, size=(300, 2)).astype(np.float32), np.arange(300) % 5
    # Each part's mean is 0, so that every fit shrinks toward the same value.
    targets = random.normal(size=(60, 5))
    targets = (targets - targets.mean(axis=0)).reshape(-1, 1)
    row_sets = [np.flatnonzero(~np.isin(parts, omitted)) for omitted in ([0], [1], [], [0, 1])]
    fits = crosses.fit_crosses(operands, (0, 1), 9, targets, np.ones(300), row_sets, 1)
    *tables, expected = (cross.table for cross in fits)
    assert_allclose(crosses.remove_second_part(*tables), expected[:, :1], atol=1e-5)
