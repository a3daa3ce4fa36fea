"""The choice of pairs of categorical columns, and their target statistics."""

import itertools
from collections.abc import Sequence

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.model.constructed import CategoryCross, find_keys
from deltarule.tabular.construction.residuals import (
    Residuals,
    compute_significance_threshold,
    sum_by_bin,
)
from deltarule.tabular.ensemble.hyperparameters import MIN_EMBEDDED_LEVELS

MAX_STATISTIC_COUNT = 72  # the features of all crosses together
MAX_TABLE_SIZE = 2**20  # the values of all crosses together; each keeps its most frequent cells
PRIOR_ROW_COUNT = 10.0
MIN_HINT_Z_SCORE = 2.0
COUNT_SCALE = 0.5


def select_pairs(
    codes: IntArray, code_counts: Sequence[int], residuals: Residuals, deviations: Residuals
) -> list[tuple[int, int]]:
    """Return the pairs of rows of `codes`, (column_count, row_count), that are worth a cross.

    A pair whose cells differ in their `residuals` qualifies. A network learns few of the cells of a
    column with many levels. So if one pair with such a column hints at a gain, all qualify whose
    cells differ in their targets, which `deviations` holds.
    """
    pairs = list(itertools.combinations(range(len(codes)), 2))
    if not pairs:
        return []
    threshold = compute_significance_threshold(len(pairs))
    scores, has_sparse_signal = np.zeros(len(pairs)), np.zeros(len(pairs), bool)
    for index, (left, right) in enumerate(pairs):
        keys = codes[left] * code_counts[right] + codes[right]
        scores[index] = score_cells(keys, residuals)
        if max(code_counts[left], code_counts[right]) > MIN_EMBEDDED_LEVELS:
            has_sparse_signal[index] = score_cells(keys, deviations) > threshold
    is_selected = scores > threshold
    if (scores[has_sparse_signal] > MIN_HINT_Z_SCORE).any():
        is_selected |= has_sparse_signal
    ranking = [index for index in np.argsort(-scores, kind="stable") if is_selected[index]]
    max_count = MAX_STATISTIC_COUNT // (residuals.values.shape[1] + 1)
    return [pairs[index] for index in ranking[:max_count]]


def score_cells(keys: np.ndarray, residuals: Residuals) -> float:
    """Return the z-score of the agreement of residuals that have the same key.

    The statistic is Σ rᵢ·rⱼ / (n + `PRIOR_ROW_COUNT`), over the pairs in each cell of n rows.
    Pairs within one fold are omitted, since they share the error of their network.
    """
    keys = keys.astype(np.intp)
    if keys.max() > len(keys):
        keys = np.unique(keys, return_inverse=True)[1]
    cell_count, fold_count = keys.max() + 1, residuals.fold_indices.max() + 1
    weights = 1 / (np.bincount(keys)[:, None] + PRIOR_ROW_COUNT)
    bins = residuals.fold_indices * cell_count + keys

    def sum_pair_products(values: FloatArray) -> FloatArray:
        sums = sum_by_bin(bins, values, fold_count * cell_count).reshape(fold_count, cell_count, -1)
        products: FloatArray = (sums.sum(axis=0) ** 2 - (sums**2).sum(axis=0)) / 2
        return products

    statistic = np.sum(weights * sum_pair_products(residuals.values))
    variance = np.sum(weights**2 * sum_pair_products(residuals.values**2))
    return float(statistic / np.sqrt(variance)) if variance > 0 else 0.0


def remove_second_part(first: FloatArray, second: FloatArray, final: FloatArray) -> FloatArray:
    """Return the mean statistics without two parts, from the features without each and with both.

    The arguments are rows of `fit_crosses` tables, whose sums over rows are additive.
    """
    features = np.stack([first, second, final])
    weights = np.expm1(features[..., -1:] / COUNT_SCALE)
    totals = features[..., :-1] * (weights + PRIOR_ROW_COUNT)
    total, weight = (sums[0] + sums[1] - sums[2] for sums in (totals, weights))
    means: FloatArray = total / (np.maximum(weight, 0) + PRIOR_ROW_COUNT)
    return means


def fit_crosses(
    operands: FloatArray,
    pair: tuple[int, int],
    right_code_count: int,
    targets: FloatArray,
    weights: FloatArray,
    row_sets: Sequence[IntArray],
    cross_count: int,
) -> list[CategoryCross]:
    """Return the cross of a `pair` of columns of `operands`, as learned from each of `row_sets`.

    `targets` are standardized, and `weights` have mean 1. A cell's features are
    Σ w·(target − mean) / (Σ w + `PRIOR_ROW_COUNT`) for each target, and then ln(1 + Σ w).
    """
    left, right = operands[:, pair].astype(np.int64).T
    row_keys = left * right_code_count + right
    keys, counts = np.unique_counts(row_keys)
    max_cell_count = MAX_TABLE_SIZE // (cross_count * (targets.shape[1] + 1))
    keys = np.sort(keys[np.argsort(-counts, kind="stable")[:max_cell_count]]).astype(np.int32)
    cells = find_keys(keys, row_keys)
    terms = np.column_stack([weights[:, None] * targets, weights])
    crosses = []
    for rows in row_sets:
        sums = sum_by_bin(cells[rows], terms[rows], len(keys) + 1)
        totals, cell_weights = sums[:, :-1], sums[:, -1:]
        means = totals.sum(axis=0) / (cell_weights.sum() or 1)
        deviations = (totals - means * cell_weights) / (cell_weights + PRIOR_ROW_COUNT)
        table = np.hstack([deviations, COUNT_SCALE * np.log1p(cell_weights)], dtype=np.float32)
        table[-1] = 0
        crosses.append(CategoryCross(*pair, right_code_count, keys, table))
    return crosses
