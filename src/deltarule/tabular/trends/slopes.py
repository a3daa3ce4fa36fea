"""Estimation of each input's slope, and the test of whether it should be continued.

One least-squares fit on all features gives each input's slope with the others held fixed. The slope
is *clear* if it is significant, large beside the noise, and close to the local means of the target
along the whole range.
"""

from typing import NamedTuple

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.model.trends import TargetTrend

MAX_FEATURES, MIN_ROWS_PER_FEATURE = 96, 4
RIDGE_PENALTY = 1e-3  # shares a slope equally among collinear inputs, which move together
MIN_T_STATISTIC = 6.0
BIN_COUNT = 16
MAX_ROUGHNESS = 0.4  # relative to the standard deviation of the line
# In ranges of the target. A steeper slope was never observed, since other inputs cancel it.
MAX_SLOPE = 3.0
MAX_EXACT_RESIDUAL = 0.01  # relative to the target's standard deviation
EDGE_FRACTION, MIN_EDGE_ROWS = 1 / 8, 8
MIN_EDGE_GAIN, MIN_LEVEL_STD = 0.2, 0.1  # below these, a prediction says little about its slope
MIN_SLOPE_ERROR = 0.1  # relative to the slope, for the risk that the relation changes
TWO_VALUED_SLOPE_ERROR = 0.7  # since two years, for example, always lie on a line
# A random walk's variance over a range is 15 times its mean square about the fitted line.
VOLATILITY_PER_ROUGHNESS = 15**0.5


class LinearFit(NamedTuple):
    """Each feature's slope and its standard error, and each row's prediction and residual."""

    slopes: FloatArray
    errors: FloatArray
    predictions: FloatArray
    residuals: FloatArray

    def is_significant(self, feature_index: int) -> bool:
        return bool(abs(self.slopes[feature_index]) > MIN_T_STATISTIC * self.errors[feature_index])


class _Line(NamedTuple):
    """A least-squares line. `roughness` is the RMS deviation of local means from it, less noise."""

    slope: float
    slope_error: float
    roughness: float


def fit_linear_model(features: FloatArray, target: FloatArray, categorical_count: int) -> LinearFit:
    """Fit the centered `target` by ridge regression.

    The last `categorical_count` features are codes, which are replaced by their mean targets. In a
    wide table, only the features that are most correlated with `target` get a slope.
    """
    (row_count, feature_count), features = features.shape, features.copy()
    for index in range(feature_count - categorical_count, feature_count):
        codes = features[:, index].astype(int)
        features[:, index] = (np.bincount(codes, target) / (np.bincount(codes) + 1))[codes]
    features -= features.mean(axis=0)
    norms = np.maximum(np.sqrt(np.einsum("ij,ij->j", features, features)), 1e-9)
    products = target @ features / norms
    max_count = min(MAX_FEATURES, max(row_count // MIN_ROWS_PER_FEATURE, 1))
    selected = np.argsort(-np.abs(products), kind="stable")[:max_count]
    design = features[:, selected] / norms[selected]
    gram = design.T @ design
    inverse = np.linalg.inv(gram + RIDGE_PENALTY * np.eye(len(selected)))
    coefficients = inverse @ products[selected]
    residuals = target - design @ coefficients
    noise_variance = residuals @ residuals / max(row_count - len(selected) - 1, 1)
    variances = noise_variance * np.abs(((inverse @ gram) * inverse).sum(axis=1))
    slopes, errors = np.zeros(feature_count), np.zeros(feature_count)
    slopes[selected], errors[selected] = np.array([coefficients, variances**0.5]) / norms[selected]
    return LinearFit(slopes, errors, target - residuals, residuals)


def measure_trend(
    fit: LinearFit,
    x: FloatArray,
    fitted_slope: float,
    is_significant: bool,
    is_time: bool,
    allows_growth: bool,
) -> TargetTrend:
    """Return the trend along the feature `x`, scaled from 0 to 1, that has `fitted_slope` in `fit`.

    A time without a clear slope still has a spread, since its level may drift.
    """
    feature_terms = fitted_slope * (x - x.mean())
    y, levels = fit.residuals + feature_terms, fit.predictions - feature_terms
    if (line := _fit_line(x, y)) is None:
        return TargetTrend()
    slope, volatility = line.slope, VOLATILITY_PER_ROUGHNESS * line.roughness
    is_exact = fit.residuals.std() < MAX_EXACT_RESIDUAL
    is_clear = (
        is_significant
        and slope * fitted_slope > 0
        and abs(slope) > np.std(y - slope * x) / 2
        and (is_exact or abs(slope) < MAX_SLOPE * np.ptp(fit.predictions + fit.residuals))
        and line.roughness < MAX_ROUGHNESS * abs(slope) * x.std()
    )
    if not is_clear:
        return (
            TargetTrend(slope_error=abs(slope), volatility=volatility) if is_time else TargetTrend()
        )

    # The slope of a row is slope + interaction·level, where its level is due to the other features.
    product_line, interaction = _fit_line(levels * (x - x.mean()), fit.residuals), 0.0
    if (
        allows_growth
        and levels.std() > MIN_LEVEL_STD
        and product_line
        and abs(product_line.slope) > MIN_T_STATISTIC * product_line.slope_error
    ):
        interaction = product_line.slope
    edge_slopes = (
        -_select_edge_slope(1 - x, y, -slope, is_time),
        _select_edge_slope(x, y, slope, is_time),
    )
    slopes, growths = [], []
    for offset, edge_slope in zip((-x.mean(), 1 - x.mean()), edge_slopes, strict=True):
        # At this edge, the row's prediction is slope·offset + gain·level.
        gain = 1 + interaction * offset
        growth = interaction / gain if gain > MIN_EDGE_GAIN and edge_slope == slope else 0.0
        slopes.append(edge_slope - growth * slope * offset)
        growths.append(growth)
    is_two_valued = np.isin(x, (x.min(), x.max())).all()
    relative_error = TWO_VALUED_SLOPE_ERROR if is_two_valued else MIN_SLOPE_ERROR
    slope_error = np.hypot(line.slope_error, relative_error * slope)
    return TargetTrend(slopes[0], slopes[1], growths[0], growths[1], slope_error, volatility)


def _select_edge_slope(x: FloatArray, y: FloatArray, slope: float, is_time: bool) -> float:
    """Return `slope`, unless the rows near x = 1 have another, as when the target saturates."""
    threshold = min(1 - EDGE_FRACTION, np.sort(x)[-MIN_EDGE_ROWS:][0])
    is_edge, is_interior = x >= threshold, x < 1 - 2 * EDGE_FRACTION
    # Fluctuations tilt a short window anywhere in the range. In a time series they can be slow.
    # Along another input, a smooth bend is the shape of the relation, and is not among them.
    basis = np.vander(x[is_interior], 2 if is_time else 5)
    fluctuations = y[is_interior] - basis @ np.linalg.lstsq(basis, y[is_interior])[0]
    edge, interior = _fit_line(x[is_edge], y[is_edge]), _fit_line(x[is_interior], fluctuations)
    if edge is None or interior is None:
        return slope
    tolerance = 3.5 * edge.slope_error + 4 * interior.roughness / (1 - threshold)
    if abs(edge.slope - slope) <= tolerance:
        return slope
    return slope * float(np.clip(edge.slope / slope, 0, 2))


def _fit_line(x: FloatArray, y: FloatArray) -> _Line | None:
    """Return the line through the points, or None if they do not determine its error."""
    if len(x) < 3 or (x_range := np.ptp(x)) == 0:
        return None
    offsets = x - x.mean()
    sum_of_squares = offsets @ offsets
    slope = offsets @ y / sum_of_squares
    residuals = y - y.mean() - slope * offsets
    bin_count = min(BIN_COUNT, len(x) // 3)
    bins = ((x - x.min()) / x_range * bin_count).astype(int).clip(max=bin_count - 1)
    counts = np.bincount(bins)
    total = residuals @ residuals
    between = np.sum(np.bincount(bins, residuals) ** 2 / counts.clip(min=1))
    noise_variance = (total - between) / (len(x) - np.count_nonzero(counts))
    roughness = (max(between - np.count_nonzero(counts) * noise_variance, 0) / len(x)) ** 0.5
    return _Line(slope, (total / (len(x) - 2) / sum_of_squares) ** 0.5, roughness)
