"""One step of iterative refinement, which recovers the digits that QR loses to ill-conditioning.

The step is w += (RᵀR)⁻¹·Xᵀr for the residuals r. Computing r and Xᵀr involves catastrophic
cancellation, so both need more than float64 precision. Each operand is therefore split into a high
part, with so few bits that the product of high parts is exact, and a small low part (Ozaki, Ogita,
Oishi and Rump, 2012).
"""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from deltarule.array_types import FloatArray
from deltarule.engine import ArrayDataset

BLOCK_ELEMENT_COUNT = 30_000


def refine_weights(
    weights: FloatArray, dataset: ArrayDataset, r_factor: FloatArray, means: FloatArray | None
) -> FloatArray:
    """Return more accurate least-squares `weights`, of shape (input_count, output_count).

    Parameters
    ----------
    r_factor : ndarray of shape (input_count, input_count)
        The full-rank R factor of the inputs, which are centered unless `means` is None.
    means : ndarray of shape (input_count + output_count,) or None
        The means of the inputs and then of the targets, or None if there is no intercept.
    """
    inputs = dataset.inputs
    row_count, input_count = inputs.shape
    bit_count = (52 - max(row_count, input_count).bit_length()) // 2
    if means is None:
        means = np.zeros(sum(weights.shape))
    input_means, target_means = np.split(means, [input_count])
    max_deviations = np.maximum(inputs.max(axis=0) - input_means, input_means - inputs.min(axis=0))
    input_quantum = _compute_quantum(max_deviations, bit_count)
    means_high = np.round(input_means / input_quantum)
    means_low = input_means / input_quantum - means_high

    def iterate_blocks() -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Yield the centered inputs in units of `input_quantum`: integers, and the remainders."""
        block_row_count = -(-BLOCK_ELEMENT_COUNT // input_count)
        for start in range(0, row_count, block_row_count):
            block = slice(start, start + block_row_count)
            low = inputs[block] / input_quantum
            high = np.round(low)
            low -= high
            low -= means_low
            high -= means_high
            yield block, high, low

    scaled_weights = weights * input_quantum[:, None]
    weight_quantum = _compute_quantum(np.abs(scaled_weights).max(axis=0), bit_count)
    weights_high, weights_low = _split_high_low(scaled_weights, weight_quantum)
    target_means_high, target_means_low = _split_high_low(target_means, weight_quantum)
    residuals = dataset.targets.copy()
    for block, high, low in iterate_blocks():
        residuals[block] -= high @ weights_high + target_means_high
        residuals[block] -= high @ weights_low + low @ scaled_weights + target_means_low
    if dataset.weights is not None:
        residuals *= dataset.weights[:, None]

    residual_quantum = _compute_quantum(np.abs(residuals).max(axis=0), bit_count)
    residuals_high, residuals_low = _split_high_low(residuals, residual_quantum)
    product_high, product_low = np.zeros((2, *weights.shape))
    for block, high, low in iterate_blocks():
        product_high += high.T @ residuals_high[block]
        product_low += high.T @ residuals_low[block] + low.T @ residuals[block]
    step: FloatArray = scipy.linalg.cho_solve(
        (r_factor / input_quantum, False), product_high + product_low
    )
    return weights + step / input_quantum[:, None]


def _compute_quantum(magnitudes: FloatArray, bit_count: int) -> FloatArray:
    """Return the least power of two q such that each magnitude is below q·2^`bit_count`."""
    quantum: FloatArray = np.ldexp(1.0, np.frexp(magnitudes)[1] - bit_count)
    return quantum


def _split_high_low(values: FloatArray, quantum: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the nearest multiples of `quantum` to `values`, and the remainders."""
    high = np.round(values / quantum) * quantum
    return high, values - high
