"""The line search against the first iteration of SciPy's L-BFGS-B."""

import math

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

from deltarule.training.solvers.line_search import LinePoint, find_wolfe_step


def create_oscillating_function(generator):
    """Return x → (value, derivative), decreasing at 0, with scales that span powers of ten."""
    scale, amplitude, frequency = 10 ** generator.uniform([-3, -2, -1], [3, 1, 1.5])
    power = generator.choice([2, 4, 6])

    def evaluate_function(x):
        u = x / scale
        value = (u - 1) ** power - amplitude * np.sin(frequency * u) / frequency
        return value, (power * (u - 1) ** (power - 1) - amplitude * np.cos(frequency * u)) / scale

    return evaluate_function


@pytest.mark.parametrize("seed", range(60))
def test_evaluated_steps_match_scipy(seed):
    function = create_oscillating_function(np.random.default_rng(seed))
    expected_steps, actual_steps = [], []
    scipy.optimize.minimize(
        lambda x: expected_steps.append(x[0]) or function(x[0]),
        [0.0],
        method="L-BFGS-B",
        jac=True,
        options={"maxiter": 1, "gtol": 0},
    )
    result = find_wolfe_step(
        lambda step: actual_steps.append(step) or LinePoint(step, *function(step)),
        LinePoint(0, *function(0)),
        1.0,
    )
    assert_allclose(actual_steps, expected_steps[1:], rtol=1e-6)
    assert result.step == actual_steps[-1]


def test_search_backtracks_from_non_finite_values():
    def evaluate_step(step):
        if step >= 0.1:
            return LinePoint(step, math.inf, math.nan)
        return LinePoint(step, (step - 0.01) ** 2, 2 * (step - 0.01))

    origin = evaluate_step(0)
    assert find_wolfe_step(evaluate_step, origin, 1.0).step == pytest.approx(0.01, rel=0.9)
    assert find_wolfe_step(lambda step: LinePoint(step, math.nan, math.nan), origin, 1.0) is None
