"""The choice of differences, ratios, sums and products of two columns.

A candidate's values are cut into quantile bins. Its score is that of a χ² test that the residuals
have mean zero in every bin.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from deltarule.array_types import FloatArray, IntArray
from deltarule.model.constructed import OPERATORS, ArithmeticFeature, Operator
from deltarule.tables.features.encoders.common import compute_quantile
from deltarule.tables.features.encoders.numeric import compute_robust_scale
from deltarule.tabular.construction.residuals import (
    Residuals,
    compute_significance_threshold,
    is_exploratory,
    sum_by_bin,
)

MAX_FEATURE_COUNT = 20
ROWS_PER_EXPLORATORY_FEATURE = 200  # each one fits some noise
MAX_TERM_COUNT = 100_000_000  # candidates · rows · outputs; beyond it the rows are subsampled
BIN_COUNT = 16  # and one more for missing values
EDGE_SAMPLE_SIZE = 512
BLOCK_VALUE_COUNT = 2**17  # of the candidates that are binned together
MAX_SCALE_RATIO = 10.0  # beyond this, a sum or a difference is nearly its larger operand


class Candidate(NamedTuple):
    """An `operator` on the rows `left` and `right` of an operand matrix."""

    operator: Operator
    left: int
    right: int


def list_candidates(scales: Sequence[float], date_count: int) -> list[Candidate]:
    """Return the candidates for numbers with these `scales`, followed by `date_count` dates."""
    candidates = [
        Candidate(operator, left, right)
        for operator in OPERATORS
        for left, right in itertools.combinations(range(len(scales)), 2)
        if operator in "*/" or 1 / MAX_SCALE_RATIO < scales[left] / scales[right] < MAX_SCALE_RATIO
    ]
    dates = range(len(scales), len(scales) + date_count)
    return candidates + [Candidate("-", *pair) for pair in itertools.combinations(dates, 2)]


def select_arithmetic(
    operands: FloatArray,
    candidates: Sequence[Candidate],
    residuals: Residuals,
    deviations: Residuals,
) -> list[ArithmeticFeature]:
    """Return the best `candidates`, at most as many as `operands`, (operand_count, row_count).

    The significant ones come first. A ratio often helps a network even though no bin of it has a
    bias. So the best on the exploratory folds follow, of those whose operands each explain some of
    the targets' `deviations`.
    """
    if not candidates:
        return []
    min_score = compute_significance_threshold(len(operands))
    is_relevant = [score_values(values, deviations) > min_score for values in operands]
    term_count = len(candidates) * residuals.values.size
    rows = np.s_[:: term_count // MAX_TERM_COUNT + 1]
    operands, residuals = np.ascontiguousarray(operands[:, rows]), residuals[rows]
    scores, exploratory_scores = score_candidates(operands, candidates, residuals)
    is_significant = scores > compute_significance_threshold(len(candidates))
    ranking = np.lexsort((-np.where(is_significant, scores, exploratory_scores), ~is_significant))
    features: dict[tuple[int, int], ArithmeticFeature] = {}
    max_count = min(MAX_FEATURE_COUNT, len(operands))
    exploratory_count = min(max_count, len(residuals) // ROWS_PER_EXPLORATORY_FEATURE)
    for index in ranking:
        if len(features) >= (max_count if is_significant[index] else exploratory_count):
            break
        candidate = candidates[index]
        if not (is_significant[index] or all(is_relevant[i] for i in candidate[1:])):
            continue
        if candidate[1:] not in features and (feature := _fit_feature(operands, candidate)):
            features[candidate[1:]] = feature
    return sorted(features.values(), key=lambda feature: feature.operator)


def score_candidates(
    operands: FloatArray, candidates: Sequence[Candidate], residuals: Residuals
) -> FloatArray:
    """Return the z-scores on all the rows and on the exploratory folds, (2, candidate_count)."""
    offsets = (BIN_COUNT + 1) * is_exploratory(residuals.fold_indices).astype(np.uint8)
    block_size, scores = max(BLOCK_VALUE_COUNT // len(residuals), 1), []
    for start in range(0, len(candidates), block_size):
        block = candidates[start : start + block_size]
        with np.errstate(all="ignore"):
            values = np.array([OPERATORS[op](operands[i], operands[j]) for op, i, j in block])
        bins = (assign_bins(values) + offsets).astype(np.intp)
        sums = [sum_by_bin(row, residuals.test_terms, 2 * (BIN_COUNT + 1)) for row in bins]
        other, exploratory = np.split(np.array(sums), 2, axis=1)
        scores.append([compute_z_scores(other + exploratory), compute_z_scores(exploratory)])
    return np.hstack(scores)


def score_values(values: FloatArray, residuals: Residuals) -> float:
    """Return the z-score of one feature, (row_count,), on all the rows."""
    [bins] = assign_bins(values[None]).astype(np.intp)
    return float(compute_z_scores(sum_by_bin(bins, residuals.test_terms, BIN_COUNT + 1)[None])[0])


def assign_bins(values: FloatArray) -> NDArray[np.uint8]:
    """Return the quantile bin of each value within its row. A frequent value has its own bin."""
    sample = np.sort(values[:, :: values.shape[1] // EDGE_SAMPLE_SIZE + 1], axis=1)
    present_counts = np.count_nonzero(~np.isnan(sample), axis=1, keepdims=True)
    edges = np.take_along_axis(sample, np.arange(1, BIN_COUNT) * present_counts // BIN_COUNT, 1)
    is_repeated = edges[:, :-1] == edges[:, 1:]
    edges[:, :-1][is_repeated] = np.nextafter(edges[:, :-1][is_repeated], -np.inf)
    bins: NDArray[np.uint8] = np.isnan(values).view(np.uint8) * np.uint8(BIN_COUNT)
    for edge in edges.T:  # several times as fast as a binary search
        bins += (values > edge[:, None]).view(np.uint8)
    return bins


def compute_z_scores(sums: FloatArray) -> FloatArray:
    """Test the sums of `Residuals.test_terms`, (candidate_count, bin_count, term_count).

    χ² = Σ (Σ residual)² / Σ variance is made normal by the Wilson-Hilferty cube root. The observed
    variance counts where it is larger, so that a few badly predicted rows are not significant.
    """
    totals, expected_variances, observed_variances = np.split(sums, 3, axis=2)
    variances = np.maximum(expected_variances, observed_variances)
    degrees: IntArray = np.maximum(np.count_nonzero(variances, axis=(1, 2)), 1)
    chi_squared = (totals**2 / np.where(variances > 0, variances, 1)).sum(axis=(1, 2))
    root_variance = 2 / (9 * degrees)
    scores: FloatArray = (np.cbrt(chi_squared / degrees) - 1 + root_variance) / root_variance**0.5
    return scores


def _fit_feature(operands: FloatArray, candidate: Candidate) -> ArithmeticFeature | None:
    """Return `candidate` with a robust center and scale, or None if it is constant."""
    left, right = operands[[candidate.left, candidate.right]].astype(np.float64)
    with np.errstate(all="ignore"):
        values = OPERATORS[candidate.operator](left, right)
    values = np.sort(values[np.isfinite(values)])
    if len(values) == 0 or values[0] == values[-1]:
        return None
    center = compute_quantile(values, 0.5)
    return ArithmeticFeature(*candidate, center, compute_robust_scale(values, center) or 1.0)
