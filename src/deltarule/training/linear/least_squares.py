"""Incremental least squares by QR factorization, one block of rows at a time.

The R factor of [1, X, y] is a sufficient statistic whose size does not depend on the row count.
With the column of ones first, the rest of R is the R factor of the centered data, so the intercept
is excluded from both the ridge penalty and the minimum-norm solution.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dgeqrt

from deltarule.array_types import FloatArray
from deltarule.engine import ArrayDataset
from deltarule.errors import InputError
from deltarule.model.heads import RegressionHead
from deltarule.model.model import History, Model
from deltarule.training.linear.refinement import refine_weights
from deltarule.training.linear.single_layer import build_network, to_recorder_layout
from deltarule.training.recording import HistoryRecorder

EPSILON = float(np.finfo(np.float64).eps)
MIN_RELATIVE_PIVOT = 0.01  # a smaller pivot, relative to its column's norm, triggers refinement
BLOCK_ELEMENT_COUNT = 40_000  # a block and its transpose fit in the L2 cache
MAX_ORIGIN_SAMPLE_ROWS = 255
# The names of the state tensors in model files.
R_FACTOR_KEY, ORIGIN_KEY, RANK_KEY = "triangle", "origin", "rank"


@dataclass(frozen=True)
class LeastSquaresConfig:
    """The objective Σ c·(y − w·x − b)² + alpha·‖w‖², for sample weights c.

    If `fit_intercept` is False, b is 0.
    """

    alpha: float = 0.0
    fit_intercept: bool = True


def fit_least_squares(
    dataset: ArrayDataset,
    head: RegressionHead,
    config: LeastSquaresConfig,
    previous_model: Model | None = None,
    recorder: HistoryRecorder | None = None,
) -> Model:
    """Return the optimal model for `dataset` and all rows that `previous_model` was fitted on.

    Its loss is the mean of ½e², for the errors e. Its state tensors are the R factor, the origin
    that is subtracted from each row, and the rank of the inputs.
    """
    input_count, row_count = dataset.inputs.shape[1], len(dataset)
    width = 1 + input_count + head.output_count
    if previous_model:
        previous_row_count = previous_model.history.processed_row_count
        row_count += previous_row_count
        r_shape = min(previous_row_count, width), width
        r_factor = previous_model.get_state_tensor(R_FACTOR_KEY, r_shape)
        origin = previous_model.get_state_tensor(ORIGIN_KEY, (width - 1,))
    else:
        r_factor = np.zeros((0, width))
        origin = _choose_origin(dataset) if config.fit_intercept else np.zeros(width - 1)
    with np.errstate(over="ignore", invalid="ignore"):
        r_factor = _update_r_factor(r_factor, dataset, origin)
    if not np.isfinite(r_factor).all():
        raise InputError(
            "The data has NaN or inf, or values whose sum overflows. Impute or drop those rows."
        )

    # The first row of R is √Σc times the means, relative to the origin.
    means = origin + r_factor[0, 1:] / r_factor[0, 0]
    uncentered = np.vstack([r_factor[0, 0] * means, r_factor[1:, 1:]])
    system = r_factor[1:, 1:] if config.fit_intercept else uncentered
    inputs, targets = np.hsplit(system, [input_count])
    tolerance = EPSILON * (input_count + math.sqrt(row_count))
    column_norms = _compute_column_norms(uncentered[:, :input_count])
    weights, rank = _solve_minimum_norm(inputs, targets, column_norms, tolerance, config.alpha)
    # Refinement needs all the rows, so it is skipped in an incremental fit.
    if rank == input_count and not (config.alpha or previous_model):
        input_r = scipy.linalg.qr(inputs, mode="r")[0][:rank]
        if np.any(np.abs(np.diag(input_r)) < MIN_RELATIVE_PIVOT * _compute_column_norms(input_r)):
            centers = means if config.fit_intercept else None
            weights = refine_weights(weights, dataset, input_r, centers)
    if config.fit_intercept:
        biases = means[input_count:] - means[:input_count] @ weights
    else:
        biases = np.zeros(head.output_count)

    layer = np.column_stack([weights.T, biases])
    residual_norm = float(_compute_column_norms((targets - inputs @ weights).reshape(-1, 1))[0])
    if recorder:
        recorder.epoch += 1
        error = residual_norm * residual_norm / 2
        recorder.append_row(1, to_recorder_layout(layer), rows=row_count, E=error)
    rms_error = residual_norm / float(r_factor[0, 0])
    loss = min(rms_error * rms_error / 2 / head.output_count, np.finfo(np.float64).max)
    history = History((float(loss),), processed_row_count=row_count)
    state_tensors = {R_FACTOR_KEY: r_factor, ORIGIN_KEY: origin, RANK_KEY: np.array([rank], float)}
    return Model((), (build_network(layer),), head, history, state_tensors=state_tensors)


def _choose_origin(dataset: ArrayDataset) -> FloatArray:
    """Return sampled column medians, whose subtraction keeps large offsets out of R."""
    active_indices = dataset.select_active_rows(np.arange(len(dataset)))
    sample = dataset[active_indices[:: -(-len(active_indices) // MAX_ORIGIN_SAMPLE_ROWS)]]
    sorted_columns = np.sort(np.hstack([sample.inputs, sample.targets]), axis=0)
    medians: FloatArray = sorted_columns[len(sample) // 2]
    return medians


def _update_r_factor(r_factor: FloatArray, dataset: ArrayDataset, origin: FloatArray) -> FloatArray:
    """Return the R factor of `r_factor` stacked on the weighted rows [1, X, y] of `dataset`."""
    input_count, width = dataset.inputs.shape[1], r_factor.shape[1]
    block_row_count = max(BLOCK_ELEMENT_COUNT // width, 8 * width)
    for start in range(0, len(dataset), block_row_count):
        row_slice = slice(start, start + block_row_count)
        targets = dataset.targets[row_slice]
        stacked = np.empty((len(r_factor) + len(targets), width), order="F")
        stacked[: len(r_factor)], block = r_factor, stacked[len(r_factor) :]
        block[:, 0], block[:, 1 : 1 + input_count] = 1, dataset.inputs[row_slice]
        block[:, 1 + input_count :] = targets
        block[:, 1:] -= origin
        if dataset.weights is not None:
            block *= np.sqrt(dataset.weights[row_slice, None])
        panel_width = min(*stacked.shape, max(8, width // 16))
        r_factor = np.triu(dgeqrt(panel_width, stacked, overwrite_a=True)[0][:width])
    return r_factor


def _solve_minimum_norm(
    inputs: FloatArray, targets: FloatArray, norms: FloatArray, tolerance: float, alpha: float
) -> tuple[FloatArray, int]:
    """Return the minimum-norm weights, (input_count, output_count), and the rank of `inputs`.

    A column is dependent if the others reproduce it to within `tolerance` times its norm in
    `norms`. That is the precision of its values, so the rank does not depend on the units.
    """
    weights = np.zeros((inputs.shape[1], targets.shape[1]))
    norms = np.where(norms > 0, norms, 1)
    if not len(inputs):
        return weights, 0
    projected_targets, r, order = scipy.linalg.qr_multiply(inputs / norms, targets.T, pivoting=True)
    pivots, norms = np.abs(np.diag(r)), norms[order]
    rank = int(np.count_nonzero(pivots > tolerance))
    if rank == 0:
        return weights, 0
    solutions = scipy.linalg.solve_triangular(
        r[:rank, :rank], np.hstack([r[:, rank:], projected_targets.T])[:rank]
    )
    dependencies, basic_solution = np.hsplit(solutions, [len(order) - rank])
    basic_solution = basic_solution / norms[:rank, None]
    if rank == len(order):
        weights[order] = _solve_ridge(inputs[:, order], targets, alpha) if alpha else basic_solution
        return weights, rank
    # The dependent columns are the independent ones times `dependencies`. Rounding errors in it
    # would transfer weight between unrelated columns of very different magnitudes.
    dependencies[np.abs(dependencies) * pivots[:rank, None] <= tolerance] = 0
    row_space = np.vstack([np.eye(rank), (dependencies * norms[rank:] / norms[:rank, None]).T])
    # A component outside the row space changes no prediction. Sorting the rows by descending
    # magnitude preserves the accuracy of the small ones.
    row_order = np.argsort(-np.abs(row_space).max(axis=1))
    basis, r, column_order = scipy.linalg.qr(row_space[row_order], mode="economic", pivoting=True)
    if alpha:
        coordinates = _solve_ridge(inputs[:, order[row_order]] @ basis, targets, alpha)
    else:
        coordinates = scipy.linalg.solve_triangular(r, basic_solution[column_order], trans="T")
    weights[order[row_order]] = basis @ coordinates
    return weights, rank


def _solve_ridge(inputs: FloatArray, targets: FloatArray, alpha: float) -> FloatArray:
    """Solve ridge regression by appending the rows √alpha·I, with targets of zero."""
    penalty_rows = math.sqrt(alpha) * np.eye(inputs.shape[1])
    q, r = scipy.linalg.qr(np.vstack([inputs, penalty_rows]), mode="economic")
    weights: FloatArray = scipy.linalg.solve_triangular(r, q[: len(inputs)].T @ targets)
    return weights


def _compute_column_norms(matrix: FloatArray) -> FloatArray:
    """Return the Euclidean norms of the columns, without squares that could overflow."""
    norms: FloatArray = np.hypot.reduce(matrix, axis=0, initial=0.0)
    return norms
