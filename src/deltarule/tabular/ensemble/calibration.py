"""Calibration from out-of-fold outputs: temperature scaling, class weights, conformal residuals."""

from dataclasses import replace

import msgspec
import numpy as np

from deltarule.array_types import FloatArray
from deltarule.evaluation.moments import Moments
from deltarule.formulas.distribution import (
    LOG_ODDS_SPACING,
    MEDIAN_INDEX,
    OUTPUTS_PER_TARGET,
    compute_log_odds,
)
from deltarule.formulas.losses import compute_negative_log
from deltarule.model.heads import DistributionHead
from deltarule.model.model import Model
from deltarule.model.quantiles import order_quantile_outputs, select_segments
from deltarule.tabular.config import ClassWeight
from deltarule.tabular.dataset import Dataset, InMemoryDataset
from deltarule.tabular.ensemble.validation import ValidationSet

# The average of all folds is less overconfident than the one fold that predicts a validation row,
# so only this fraction of the fitted log temperature is applied.
TEMPERATURE_FRACTION = 0.5
MAX_TEMPERATURE = 8.0
NEWTON_STEP_COUNT = 6
MAX_NEWTON_RATIO = 1.5  # by which one step may change the inverse temperature
TEMPERATURE_PRIOR_ROWS = 4

MAX_RESIDUALS = 10_000
MIN_SPREAD_FRACTION = 0.1  # of the median absolute error
# The validation rows also chose the stopping points and the weights, so their errors are biased
# low. For n rows, spreading them by this over √n restores the coverage in simulations.
RESIDUAL_INFLATION = 0.5


def fit_temperature(validation_set: ValidationSet, outputs: FloatArray) -> float:
    """Return the temperature for the out-of-fold `outputs` of a classifier.

    Newton's method minimizes the log loss of p^β, which is convex in β = 1 / temperature.
    """
    targets, weights = validation_set.targets, validation_set.weights
    log_probabilities = -compute_negative_log(np, validation_set.head.decode_outputs(outputs))
    true_class_logs = np.take_along_axis(log_probabilities, targets[:, None], axis=1)[:, 0]
    prior_strength = TEMPERATURE_PRIOR_ROWS * float(np.sum(weights**2))  # toward β = 1
    beta = 1.0
    for _ in range(NEWTON_STEP_COUNT):
        probabilities = np.exp(np.float32(beta) * log_probabilities)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        mean = (probabilities * log_probabilities).sum(axis=1)
        variance = (probabilities * (log_probabilities - mean[:, None]) ** 2).sum(axis=1)
        gradient = np.sum(weights * (mean - true_class_logs)) + prior_strength * (beta - 1)
        step = gradient / (np.sum(weights * variance) + prior_strength)
        beta = float(np.clip(beta - step, beta / MAX_NEWTON_RATIO, beta * MAX_NEWTON_RATIO))
    return float(np.clip(beta, 1 / MAX_TEMPERATURE, MAX_TEMPERATURE) ** -TEMPERATURE_FRACTION)


def compute_class_weights(class_weight: ClassWeight, dataset: Dataset) -> tuple[float, ...]:
    """Return each class's probability multiplier, scaled to a maximum of 1, or () for none."""
    if class_weight is None:
        return ()
    if class_weight == "balanced":
        class_counts = dataset.summarize_targets()  # on disk, one pass over the targets
        assert isinstance(class_counts, np.ndarray)
        weights = np.divide(
            1, class_counts, out=np.zeros(len(class_counts)), where=class_counts > 0
        )
    else:
        weights = np.array(class_weight, float)
    return tuple((weights / weights.max()).tolist())


def balance_means(model: Model, predictions: FloatArray, rows: InMemoryDataset) -> Model:
    """Scale a model with a log link, so that its `predictions` have the targets' total.

    Averaging the members' logarithms would otherwise bias every prediction low.
    """
    head = model.head
    assert isinstance(head, DistributionHead)
    means = Moments.from_values(predictions, rows.weights).means
    scales = head.scales * (Moments.from_values(rows.targets, rows.weights).means / means)
    return replace(model, head=msgspec.structs.replace(head, scales=tuple(scales.tolist())))


def calibrate_distribution(
    validation_set: ValidationSet, outputs: FloatArray, generator: np.random.Generator
) -> tuple[DistributionHead, FloatArray]:
    """Return the calibrated head and `Model.residuals` for a regressor's out-of-fold `outputs`."""
    head, targets, weights = validation_set.head, validation_set.targets, validation_set.weights
    assert isinstance(head, DistributionHead)
    transforms = []
    for index, transform in enumerate(head.transforms):
        medians = outputs[:, index * OUTPUTS_PER_TARGET + MEDIAN_INDEX]
        errors = np.abs(transform.transform_values(targets[:, index]) - medians)
        min_spread = max(MIN_SPREAD_FRACTION * float(np.median(errors)), transform.min_spread)
        transforms.append(msgspec.structs.replace(transform, min_spread=min_spread))
    head = msgspec.structs.replace(head, transforms=tuple(transforms))

    positions = np.column_stack(
        [
            _locate_targets(head, outputs, index, targets[:, index], generator)
            for index in range(head.target_count)
        ]
    )
    # Equally spaced quantiles both limit the number of residuals and apply the weights.
    count = min(len(positions), MAX_RESIDUALS)
    order = positions.argsort(axis=0)
    residuals = np.empty((count, head.target_count))
    for index, rows in enumerate(order.T):
        cumulative_weights = np.cumsum(weights[rows], dtype=float)
        levels = (np.arange(count) + 0.5) / count * cumulative_weights[-1]
        residuals[:, index] = positions[rows[cumulative_weights.searchsorted(levels)], index]
    medians = residuals[count // 2]
    return head, medians + (residuals - medians) * (1 + RESIDUAL_INFLATION / len(positions) ** 0.5)


def _locate_targets(
    head: DistributionHead,
    outputs: FloatArray,
    target_index: int,
    values: FloatArray,
    generator: np.random.Generator,
) -> FloatArray:
    """Return the position of each of `values` among its row's quantiles. See `model.quantiles`."""
    transform = head.transforms[target_index]
    z = transform.transform_values(values)
    quantiles, rows = order_quantile_outputs(head, outputs, target_index), np.arange(len(z))
    starts, stops = select_segments((quantiles < z[:, None]).sum(axis=1))
    first, second = quantiles[rows, starts - 1], quantiles[rows, stops - 1]
    positions: FloatArray = starts + (stops - starts) * (z - first) / (second - first)
    # A point mass spans every level from its position outward, so one is drawn uniformly: the
    # randomized probability integral transform.
    sides = transform.find_point_masses(values)
    log_masses = -np.logaddexp(0, sides * compute_log_odds(positions))
    log_tails = log_masses + np.log(generator.uniform(1e-9, 1 - 1e-9, len(z)))
    log_odds = sides * (np.log1p(-np.exp(log_tails)) - log_tails)
    np.copyto(positions, MEDIAN_INDEX + log_odds / LOG_ODDS_SPACING, where=sides != 0)
    return positions
