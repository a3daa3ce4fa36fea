"""Minimal integer weights of a threshold unit, by integer linear programming."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import LinearConstraint, milp

from deltarule.array_types import FloatArray
from deltarule.errors import InputError

MAX_NODES = 2000  # of branch and bound, which then returns its best solution so far
CONSTRAINTS_PER_ITERATION = 100


def find_integer_weights(
    inputs: FloatArray, is_positive: NDArray[np.bool_]
) -> tuple[FloatArray, float]:
    """Return integers w and θ that minimize Σ|w|, with w·x ≥ θ exactly where `is_positive`.

    `inputs` must be integer and linearly separable. Few rows constrain the optimum, so this uses
    constraint generation: it solves for a subset, adds the most violated rows, and repeats.
    """
    row_count, input_count = inputs.shape
    # For integers, w·x < θ is equivalent to θ − w·x ≥ 1.
    signs = np.where(is_positive, 1, -1)
    coefficients = signs[:, None] * np.column_stack([inputs, -np.ones(row_count)])
    lower_bounds = 1.0 * ~is_positive
    # Each unknown is the difference of two nonnegative variables. The cost of θ only breaks ties.
    threshold_cost = 0.5 / (1 + np.abs(inputs).sum(axis=1).max())
    costs = np.tile(np.append(np.ones(input_count), threshold_cost), 2)
    active = np.arange(0, row_count, -(-row_count // CONSTRAINTS_PER_ITERATION))
    while True:
        matrix = np.hstack([coefficients[active], -coefficients[active]])
        constraints = LinearConstraint(matrix, lower_bounds[active])
        options = {"node_limit": MAX_NODES}
        result = milp(costs, constraints=constraints, integrality=1, options=options)
        if result.x is None:
            break
        solution = np.subtract(*np.split(result.x.round(), 2))
        slack = coefficients @ solution - lower_bounds
        if slack.min() >= 0:
            return solution[:-1], float(solution[-1])
        if slack[active].min() < 0:  # large inputs amplified the solver's tolerance
            break
        added_count = min(CONSTRAINTS_PER_ITERATION, np.sum(slack < 0))
        active = np.append(active, np.argsort(slack)[:added_count])
    raise InputError(
        "The truth table is linearly separable, but no small integer weights were found. Use the "
        "hyperplane that `separability` returns."
    )
