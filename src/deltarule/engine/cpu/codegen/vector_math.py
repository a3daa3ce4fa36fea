"""Vectorized exp, log and tanh, which LLVM would otherwise compute one lane at a time.

Each is accurate to 4 ULP (units in the last place) in float32 and float64, and propagates NaN.
"""

import math
from collections.abc import Sequence

import numpy as np

from deltarule.engine.cpu.codegen.emitter import Emitter, Value

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058277e-4


class VectorOps(Emitter):
    """The CPU backend's implementation of `formulas.ops.Ops`."""

    def exp(self, x: Value) -> Value:
        """Return eˣ. It saturates to 0 and ∞ within a factor of √2 of the dtype's normal range."""
        limits = np.finfo(self.dtype)
        x = self._clip(x, (limits.minexp - 1) * math.log(2), limits.maxexp * math.log(2))
        power_of_two, expm1_remainder = self._decompose_exp(x)
        return power_of_two * (1 + expm1_remainder)

    def tanh(self, x: Value) -> Value:
        """Return t / (t + 2) for t = e²ˣ − 1, which is computed without cancellation near 0."""
        power_of_two, expm1_remainder = self._decompose_exp(2 * self._clip(x, -20.0, 20.0))
        t = power_of_two * expm1_remainder + (power_of_two - 1)
        return t / (t + 2)

    def log(self, x: Value) -> Value:
        """Return ln x = n·ln 2 + 2·atanh(s) for positive normal x = m·2ⁿ, s = (m − 1) / (m + 1)."""
        mantissa_bits, rounder = int(np.finfo(self.dtype).nmant), self._rounding_constant
        sqrt_half_bits, rounder_bits = self._to_bits(math.sqrt(0.5)), self._to_bits(rounder)
        # Subtracting the bit pattern of √½ puts n in the exponent field and m in [√½, √2).
        offset = self.transform_bits(x, ("sub", sqrt_half_bits))
        n = self.transform_bits(offset, ("ashr", mantissa_bits), ("add", rounder_bits)) - rounder
        m = self.transform_bits(offset, ("and_", (1 << mantissa_bits) - 1), ("add", sqrt_half_bits))
        s = (m - 1) / (m + 1)
        term_count = 5 if self.dtype == np.float32 else 10
        series = _evaluate_polynomial(s * s, [2 / (2 * k + 1) for k in range(term_count)])
        return self.where(x > 0, n * math.log(2) + s * series, math.nan)

    def rint(self, x: Value) -> Value:
        """Round `x` to the nearest integer. Valid for |x| up to about 10⁶."""
        return x + self._rounding_constant - self._rounding_constant

    def _decompose_exp(self, x: Value) -> tuple[Value, Value]:
        """Return 2ⁿ and eʳ − 1, where x = n·ln 2 + r and |r| ≤ ½·ln 2."""
        limits = np.finfo(self.dtype)
        shifted = x * (1 / math.log(2)) + self._rounding_constant
        n = shifted - self._rounding_constant
        r = x - n * LN2_HIGH - n * LN2_LOW
        exponent_bias, mantissa_bits = limits.maxexp - 1, int(limits.nmant)
        power_of_two = self.transform_bits(shifted, ("add", exponent_bias), ("shl", mantissa_bits))
        term_count = 7 if self.dtype == np.float32 else 13
        coefficients = [1 / math.factorial(k + 1) for k in range(term_count)]
        return power_of_two, r * _evaluate_polynomial(r, coefficients)

    @property
    def _rounding_constant(self) -> float:
        """Adding this rounds a float to an integer, which is left in the low mantissa bits."""
        return 1.5 * 2.0 ** int(np.finfo(self.dtype).nmant)

    def _to_bits(self, value: float) -> int:
        return int(np.array(value, self.dtype).view(f"i{self.dtype.itemsize}"))

    def _clip(self, x: Value, lower_bound: float, upper_bound: float) -> Value:
        return self.minimum(self.maximum(x, lower_bound), upper_bound)


def _evaluate_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Return c₀ + c₁x + c₂x² + ...

    The terms after c₀ are paired (Estrin's scheme), which shortens the dependency chain.
    """
    terms, power = [x.emitter.broadcast(coefficient) for coefficient in coefficients[1:]], x
    while len(terms) > 1:
        pairs = [low + high * power for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, power = pairs + terms[2 * len(pairs) :], power * power
    return terms[0] * x + coefficients[0]
