"""A float64 fused multiply-add built from ordinary operations, since ONNX has no such operator."""

from typing import Any

import numpy as np


def emulate_fused_multiply_add(addend: Any, x: Any, w: Any) -> Any:
    """Return addend + x·w with a single rounding, as the engine computes it, on arrays or symbols.

    The rounding error of the product is recovered by Dekker's method, and that of each sum by
    Knuth's.
    """
    (x_high, x_low), (w_high, w_low), product = _split_mantissa(x), _split_mantissa(w), x * w
    product_error = x_high * w_high - product + x_high * w_low + x_low * w_high + x_low * w_low
    total, sum_error = _add_with_error(addend, product)
    error, residual = _add_with_error(sum_error, product_error)
    # An `error` with few significant bits can make the last addition a rounding tie. The sign of
    # `residual` must break that tie, like the sticky bit of a floating-point unit.
    epsilon = np.maximum(error, -error) * 2.0**-40
    sticky_term = np.where(residual > 0, epsilon, np.where(residual < 0, -epsilon, 0.0))
    return total + np.where(_split_mantissa(error)[1] == 0, error + sticky_term, error)


def _split_mantissa(value: Any) -> tuple[Any, Any]:
    """Return (high, low), of at most 26 significant bits each, whose sum is exactly `value`."""
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


def _add_with_error(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the rounded sum a + b, and its exact rounding error."""
    total = a + b
    rounded_b = total - a
    return total, a - (total - rounded_b) + (b - rounded_b)
