"""Makes threshold units resolve ties as exact decimal arithmetic would.

In binary floating point, 0.1 + 0.7 − 0.8 is −1e-16 instead of 0, which would turn a unit off.
"""

import numpy as np

from deltarule.array_types import FloatArray

MAX_DECIMAL_PLACES = 6
MAX_DIGITS = 9
# Relative to Σ|w|. It exceeds the rounding error of a sum whose inputs are at most 10,000.
TIE_OFFSET = 2.0**-36


def find_decimal_scale(values: FloatArray) -> int:
    """Return the smallest power of ten that scales all `values` to small integers, or else 1."""

    def scales_to_integers(scale: int) -> bool:
        return bool(np.all(np.round(values * scale) / scale == values))

    scales = [10**exponent for exponent in range(MAX_DECIMAL_PLACES + 1)]
    if not (np.abs(values).max() < 10**MAX_DIGITS and scales_to_integers(scales[-1])):
        return 1
    scale: int = next(filter(scales_to_integers, scales))
    return scale if np.abs(values).sum() * scale < 10**MAX_DIGITS else 1


def add_tie_offsets(weights: FloatArray, biases: FloatArray) -> FloatArray:
    """Return `biases` plus tiny offsets that decrease from the first unit to the last.

    A single unit then fires on a tie, and the first of several tied units wins. Nothing is added
    unless the parameters are short decimals that binary floating point cannot represent exactly.
    """
    values = np.append(weights, biases)
    if find_decimal_scale(values) == 1 or not np.any(values * 2**MAX_DECIMAL_PLACES % 1):
        return biases
    priorities = np.arange(len(biases), 0, -1) / len(biases)
    offset_biases: FloatArray = biases + priorities * TIE_OFFSET * np.abs(values).sum()
    return offset_biases


def remove_tie_offsets(weights: FloatArray, biases: FloatArray) -> FloatArray:
    """Invert `add_tie_offsets`. If `biases` is not one of its results, return a copy."""
    with np.errstate(over="ignore", invalid="ignore"):
        # Adding 0.0 turns −0.0 into 0.0.
        candidates = [biases.round(decimals) + 0.0 for decimals in range(MAX_DECIMAL_PLACES + 1)]
    for candidate in candidates:
        if np.array_equal(add_tie_offsets(weights, candidate), biases):
            return candidate
    return biases.copy()
