"""The choice of the columns that have a trend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.evaluation.moments import Moments
from deltarule.model.heads import DistributionHead
from deltarule.model.input_order import InputOrder
from deltarule.model.trends import TargetTrend, Trend, locate_first_features
from deltarule.tables.features.calendar_features import CALENDAR_FEATURES, SECONDS_PER_YEAR
from deltarule.tables.features.encoders import DatetimeEncoder, Encoder
from deltarule.tables.features.schema import Schema
from deltarule.tabular.dataset import InMemoryDataset
from deltarule.tabular.distribution import SUPPORT_MARGIN
from deltarule.tabular.trends.axes import TrendAxis, extend_date_encoder
from deltarule.tabular.trends.slopes import (
    MAX_EXACT_RESIDUAL,
    VOLATILITY_PER_ROUGHNESS,
    LinearFit,
    fit_linear_model,
    measure_trend,
)

MAX_ROWS, MAX_CELLS = 8000, 2_000_000
MAX_PLACEHOLDER_FRACTION = 0.005  # more of them are a category that the networks should learn
MAX_COEFFICIENT = 1e305  # so that no prediction overflows
MIN_SEASON_PER_DRIFT = 2.0  # a random walk can look like a weaker season
SEASON_PER_SLOPE = 0.15  # in simulations of a line over one to three years


@dataclass(frozen=True)
class DetectedTrends:
    """The `trends` of a table, with the `schema` and the `head` that they require."""

    trends: tuple[Trend, ...]
    schema: Schema
    head: DistributionHead


def detect_trends(
    dataset: InMemoryDataset,
    inputs: FloatArray,
    schema: Schema,
    head: DistributionHead,
    time_column: str | None,
    input_signs: IntArray | None,
) -> DetectedTrends:
    """Find the trends of `dataset`, whose encoded rows are `inputs`, in the networks' order.

    No trend contradicts the monotonic constraints `input_signs`.
    """
    max_placeholders = max(int(MAX_PLACEHOLDER_FRACTION * len(dataset)), 1)
    encoders = [
        extend_date_encoder(encoder, dataset, max_placeholders) for encoder in schema.encoders
    ]
    order = InputOrder.from_columns(encoders)
    first_features = locate_first_features(encoders, order.permutation)
    candidates = (
        TrendAxis.from_column(index, encoder, first_features[index], inputs, dataset, time_column)
        for index, encoder in enumerate(encoders)
    )
    axes = [axis for axis in candidates if axis]
    if not axes:
        return DetectedTrends((), schema, head)
    rows = _sample_rows(dataset, inputs.shape[1])
    features = inputs[rows].astype(np.float64)
    for axis in axes:
        features[:, axis.feature_index] = axis.linearize(features[:, axis.feature_index])
    moments = Moments.from_values(dataset.targets[rows])
    scales = np.where(moments.stds > 0, moments.stds, 1.0)
    targets = (dataset.targets[rows] - moments.means) / scales
    fits = [fit_linear_model(features, y, order.embedding.categorical_count) for y in targets.T]

    trends = []
    for axis in axes:
        index, feature_index, is_time = axis.column_index, axis.feature_index, axis.is_time
        if not (is_time or any(fit.is_significant(feature_index) for fit in fits)):
            continue
        encoder, (start, end) = encoders[index], axis.linearize(np.array(axis.bounds))
        x = (features[:, feature_index] - start) / (end - start)
        sign = 0 if input_signs is None else input_signs[feature_index]
        target_trends = []
        for fit in fits:
            slope = fit.slopes[feature_index] * (end - start)
            is_allowed = fit.is_significant(feature_index) and sign in (0, np.sign(slope))
            target_trends.append(
                measure_trend(fit, x, slope, is_allowed, is_time, allows_growth=input_signs is None)
            )
        period = 0.0
        if season_indices := _find_season_features(encoders, index, order):
            assert isinstance(encoder, DatetimeEncoder)
            year = SECONDS_PER_YEAR / float(np.ptp(encoder.training_range))
            seasons = [
                _measure_season(fit, season_indices, trend, min(2 * year / (end - start), 1))
                for fit, trend in zip(fits, target_trends, strict=True)
            ]
            if not sign and _should_repeat_season(seasons, target_trends):
                period = 2 * year  # the feature runs from −1 to 1
            else:
                target_trends = list(map(_add_season_to_spread, seasons, target_trends))
        if is_time or any(trend != TargetTrend() for trend in target_trends):
            scaled_trends = tuple(
                axis.stop_at_placeholders(trend)
                for trend in map(_scale_trend, target_trends, moments.means, scales)
            )
            trends.append(Trend(index, axis.bounds, float(end - start), scaled_trends, period))
    if trends and not head.objective.requires_nonnegative_targets:
        head = _widen_exact_supports(head, fits)
    return DetectedTrends(tuple(trends), replace(schema, encoders=tuple(encoders)), head)


def restrict_trends(
    trends: Sequence[Trend], inputs: FloatArray, row_indices: IntArray, schema: Schema
) -> tuple[Trend, ...]:
    """Return `trends` for networks that train on only the rows `row_indices` of `inputs`."""
    order = InputOrder.from_columns(schema.encoders)
    feature_indices = locate_first_features(schema.encoders, order.permutation)
    columns = (
        inputs[row_indices, feature_indices[trend.column_index]].clip(*trend.bounds)
        for trend in trends
    )
    return tuple(
        msgspec.structs.replace(trend, bounds=(float(column.min()), float(column.max())))
        for trend, column in zip(trends, columns, strict=True)
    )


def _sample_rows(dataset: InMemoryDataset, input_count: int) -> IntArray:
    """Return a limited number of distinct rows, of which the light ones are thinned by weight."""
    generator = np.random.default_rng(0)
    rows = generator.permutation(len(dataset))
    if (weights := dataset.weights) is not None:
        rows = rows[generator.random(len(rows)) * weights.mean() <= weights[rows]]
    return rows[: min(MAX_ROWS, MAX_CELLS // input_count)]


def _find_season_features(
    encoders: Sequence[Encoder], column_index: int, order: InputOrder
) -> list[int]:
    """Return the indices of a date's sine and cosine of the time of year, if it has them."""
    encoder = encoders[column_index]
    if not isinstance(encoder, DatetimeEncoder):
        return []
    names = [f"{encoder.name}: {name}" for name in CALENDAR_FEATURES["time of year"].names]
    offset = sum(other.width for other in encoders[:column_index])
    indices = [offset + index for index, name in enumerate(encoder.feature_names) if name in names]
    return list(np.argsort(order.permutation)[indices])


def _measure_season(
    fit: LinearFit, feature_indices: list[int], trend: TargetTrend, year_fraction: float
) -> float:
    """Return the RMS of the annual cycle that a network learns. A year is `year_fraction` ranges.

    Over few years, it learns part of a slope from the time of year, even without a true cycle.
    """
    is_significant = any(map(fit.is_significant, feature_indices))
    cycle = float(np.hypot(*fit.slopes[feature_indices])) / 2**0.5 if is_significant else 0.0
    return math.hypot(cycle, SEASON_PER_SLOPE * trend.slope_above * year_fraction**2)


def _should_repeat_season(seasons: Sequence[float], trends: Sequence[TargetTrend]) -> bool:
    """Return whether last year's values are a better start for a forecast than the last date's.

    The first err by the drift of each target's level. The second err by the `seasons`, because a
    network learns them partly from the date itself.
    """
    drifts = [trend.volatility / VOLATILITY_PER_ROUGHNESS for trend in trends]
    # Without a clear slope, `slope_error` is the slope itself.
    drifts += [t.slope_error / 2 for t in trends if not (t.slope_below or t.slope_above)]
    return math.hypot(*seasons) > MIN_SEASON_PER_DRIFT * math.hypot(*drifts)


def _add_season_to_spread(season: float, trend: TargetTrend) -> TargetTrend:
    volatility = np.hypot(trend.volatility, VOLATILITY_PER_ROUGHNESS * season)
    return msgspec.structs.replace(trend, volatility=volatility)


def _scale_trend(trend: TargetTrend, center: float, scale: float) -> TargetTrend:
    """Convert the `trend` of a standardized target to the target's units."""
    # Rounding hides any dependence of the least-squares fit on the BLAS thread count.
    slopes, growths, spreads = np.round(msgspec.structs.astuple(trend), 6).reshape(3, 2)
    with np.errstate(over="ignore", invalid="ignore"):
        coefficients = np.ravel([slopes * scale - growths * center, growths, spreads * scale])
    is_representable = (np.abs(coefficients) < MAX_COEFFICIENT).all()
    return TargetTrend(*coefficients.tolist()) if is_representable else TargetTrend()


def _widen_exact_supports(head: DistributionHead, fits: Sequence[LinearFit]) -> DistributionHead:
    """Let a target change its sign if it is an exact linear function, and so not a measurement."""
    transforms = list(head.transforms)
    for index, (fit, (minimum, maximum)) in enumerate(zip(fits, head.bounds, strict=True)):
        margin = SUPPORT_MARGIN * (maximum - minimum)
        if fit.residuals.std() < MAX_EXACT_RESIDUAL and np.isfinite(
            margin + abs(minimum) + abs(maximum)
        ):
            support = minimum - margin, maximum + margin
            transforms[index] = msgspec.structs.replace(transforms[index], support=support)
    return msgspec.structs.replace(head, transforms=tuple(transforms))
