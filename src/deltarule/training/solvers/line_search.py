"""The line search of Moré and Thuente (1994).

It finds a step that satisfies the strong Wolfe conditions: sufficient decrease of the value, and a
sufficiently small derivative. The constants are those of L-BFGS-B, so the steps equal SciPy's.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SUFFICIENT_DECREASE = 0.001  # c₁ of the Wolfe conditions
CURVATURE_TOLERANCE = 0.9  # c₂
MAX_EVALUATIONS = 20
MAX_STEP = 1e10
MIN_EXTRAPOLATION, MAX_EXTRAPOLATION = 1.1, 4.0  # of the step, until a minimum is bracketed
MIN_BRACKET_SHRINKAGE = 0.66  # Unless two evaluations shrink the bracket this much, it is bisected.
BRACKET_TOLERANCE = 0.1  # the relative width at which the search ends


class LinePoint(NamedTuple):
    """The objective's value and directional derivative at `step` along the search direction."""

    step: float
    value: float
    derivative: float

    def subtract_line(self, gradient: float) -> "LinePoint":
        """Return this point on the function f(step) − `gradient`·step."""
        return LinePoint(self.step, self.value - self.step * gradient, self.derivative - gradient)


def find_wolfe_step(
    evaluate_step: Callable[[float], LinePoint], origin: LinePoint, step: float
) -> LinePoint | None:
    """Search from the initial `step`, and return the last evaluated point, or None on failure.

    `origin` is the point at step 0, and must have a negative derivative.
    """
    decrease_gradient, is_second_stage = SUFFICIENT_DECREASE * origin.derivative, False
    # Once `endpoint` is set, a minimum lies between it and `best`.
    best, endpoint = origin, None
    recent_widths = 2 * MAX_STEP, MAX_STEP
    lower, upper = 0.0, (1 + MAX_EXTRAPOLATION) * step

    def is_bracket_exhausted() -> bool:
        return endpoint is not None and (
            not lower < step < upper or upper - lower <= BRACKET_TOLERANCE * upper
        )

    for _ in range(MAX_EVALUATIONS):
        current = evaluate_step(step)
        if not math.isfinite(current.value + current.derivative):
            step = best.step + (step - best.step) / MAX_EXTRAPOLATION
            continue
        has_decrease = current.value <= origin.value + step * decrease_gradient
        has_curvature = abs(current.derivative) <= -CURVATURE_TOLERANCE * origin.derivative
        if (has_decrease and (has_curvature or step == MAX_STEP)) or is_bracket_exhausted():
            return current

        # The first stage minimizes the excess of the value over the line of sufficient decrease.
        is_second_stage = is_second_stage or (has_decrease and current.derivative >= 0)
        uses_excess = not (is_second_stage or has_decrease or current.value > best.value)
        gradient = decrease_gradient if uses_excess else 0.0
        shifted_best, shifted = best.subtract_line(gradient), current.subtract_line(gradient)
        shifted_endpoint = endpoint and endpoint.subtract_line(gradient)
        with np.errstate(all="ignore"):
            step = float(_choose_next_step(shifted_best, shifted, shifted_endpoint, lower, upper))
        if shifted.value > shifted_best.value:
            endpoint = current
        else:
            if shifted.derivative * shifted_best.derivative < 0:
                endpoint = best
            best = current

        if endpoint is None:
            lower = step + MIN_EXTRAPOLATION * (step - best.step)
            upper = step + MAX_EXTRAPOLATION * (step - best.step)
        else:
            lower, upper = sorted((best.step, endpoint.step))
            if upper - lower >= MIN_BRACKET_SHRINKAGE * recent_widths[0] or math.isnan(step):
                step = (lower + upper) / 2
            recent_widths = recent_widths[1], upper - lower
        step = best.step if is_bracket_exhausted() else min(step, MAX_STEP)
    return None


def _choose_next_step(
    best: LinePoint, current: LinePoint, endpoint: LinePoint | None, lower: float, upper: float
) -> float:
    """Interpolate the next step, by the four cases in section 4 of the paper."""
    span = np.float64(current.step - best.step)  # so that a division by zero does not raise
    if current.value > best.value:  # Case 1: a higher value.
        cubic = _minimize_cubic(best, current)
        derivative_excess = best.derivative - (current.value - best.value) / span
        quadratic = best.step + best.derivative / derivative_excess * span / 2
        is_cubic_closer = abs(cubic - best.step) < abs(quadratic - best.step)
        return cubic if is_cubic_closer else float(cubic + quadratic) / 2

    def compute_distance(step: float) -> float:
        return abs(step - current.step)

    limit = upper if current.step > best.step else lower
    cubic = _minimize_cubic(current, best)
    secant = float(
        current.step - current.derivative * span / (current.derivative - best.derivative)
    )
    if current.derivative * best.derivative < 0:  # Case 2: the derivative has changed sign.
        return max(secant, cubic, key=compute_distance)
    if abs(current.derivative) >= abs(best.derivative):  # Case 4: its magnitude has not decreased.
        return _minimize_cubic(current, endpoint) if endpoint else limit
    # Case 3: its magnitude has decreased.
    if not (cubic - current.step) * span > 0:  # The cubic has no minimum beyond `current`.
        cubic = limit
    if endpoint is None:
        return min(max(max(secant, cubic, key=compute_distance), lower), upper)
    safeguard = current.step + MIN_BRACKET_SHRINKAGE * (endpoint.step - current.step)
    return min(secant, cubic, safeguard, key=compute_distance)


def _minimize_cubic(first: LinePoint, second: LinePoint) -> float:
    """Return the minimizer of the cubic through both points, or NaN if it has no local minimum."""
    span = np.float64(second.step - first.step)
    derivative_1, derivative_2 = first.derivative, second.derivative
    theta = derivative_1 + derivative_2 - 3 * (second.value - first.value) / span
    scale = max(abs(theta), abs(derivative_1), abs(derivative_2))  # so that no square overflows
    discriminant = (theta / scale) ** 2 - derivative_1 / scale * derivative_2 / scale
    gamma = np.sign(span) * scale * np.sqrt(discriminant)
    denominator = 2 * gamma - derivative_1 + derivative_2
    return float(first.step + span * (gamma - derivative_1 + theta) / denominator)
