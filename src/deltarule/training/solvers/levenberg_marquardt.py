"""Levenberg-Marquardt for squared error, with optional Bayesian regularization.

Each step s solves (JᵀJ + D)·s = Jᵀr + λ·w, where J is the Jacobian of the residuals r with respect
to the parameters w. The diagonal D is the L2 penalty λ plus a damping μ, which increases until
w − s has a lower Σr² + λ·‖w‖².
"""

import math

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from deltarule.array_types import FloatArray
from deltarule.engine import ArrayDataset, CpuParameterSet, Jacobian, NetworkSpec, StepConfig
from deltarule.errors import InputError, Option
from deltarule.training.solvers.normal_equations import (
    DualEquations,
    NormalEquations,
    PrimalEquations,
    add_diagonal,
)
from deltarule.training.state import TrainingState
from deltarule.training.stopping import StoppingConfig, record_epoch, update_stop_reason

MAX_MEMORY_BYTES = 2 * 10**9
JACOBIAN_BLOCK_SIZE = 2**17  # in elements
MIN_BLOCK_RESIDUALS = 256
# Relative to the trace of JᵀJ, which equals that of JJᵀ.
INITIAL_DAMPING, MIN_DAMPING, MAX_DAMPING = 3e-4, 1e-18, 1e10
INITIAL_BAYESIAN_PENALTY = 1e-4
MAX_PENALTY_GROWTH = 1.5  # per iteration


def train_levenberg_marquardt(
    state: TrainingState,
    dataset: ArrayDataset,
    step_config: StepConfig,
    stopping: StoppingConfig,
    bayes: bool,
) -> None:
    """Train `state` in place, with one iteration per epoch.

    λ is `step_config.l2_penalty`, which excludes the biases. With `bayes`, λ is estimated in each
    iteration and applies to every parameter. Without a validation metric, `stopping.tolerance` is
    relative to the loss.
    """
    parameters, output_count = state.network.parameters, state.network.widths[-1]
    assert isinstance(parameters, CpuParameterSet)
    equations_type, jacobian = _choose_equations(parameters, dataset)
    penalty_mask = _build_penalty_mask(parameters.spec, include_biases=bayes)
    total_weight, residual_count = dataset.total_weight, output_count * dataset.active_row_count
    if bayes:
        state.l2_penalty = state.l2_penalty or INITIAL_BAYESIAN_PENALTY
    else:
        state.l2_penalty = step_config.l2_penalty
    weights, squared_error = parameters.to_vector(), jacobian.compute_sum_of_squares()
    try:
        while not state.stop_reason:
            equations = equations_type(jacobian)
            if bayes:
                _update_bayesian_penalty(state, equations, weights, squared_error, residual_count)
            penalties = state.l2_penalty * penalty_mask
            if result := _take_step(state, jacobian, equations, weights, squared_error, penalties):
                weights, squared_error = result
            else:
                parameters.load_vector(weights)
                state.stop_reason = "converged"
            penalty = float(weights.dot(penalties * weights))
            loss = (squared_error / output_count + penalty) / 2 / total_weight
            _record_iteration(state, loss, stopping)
            update_stop_reason(state, stopping)
    finally:  # An interrupt may leave a rejected candidate in the network.
        parameters.load_vector(weights)


def _build_penalty_mask(spec: NetworkSpec, include_biases: bool) -> FloatArray:
    """Return 1 for each penalized parameter and 0 for any other, in the order of `to_vector`."""
    mask, offset = np.ones(spec.parameter_count), 0
    if not include_biases:
        for row_count, column_count in spec.matrix_shapes:
            mask[offset : offset + column_count] = 0  # Row 0 of a layer's matrix is its biases.
            offset += row_count * column_count
    return mask


def _choose_equations(
    parameters: CpuParameterSet, dataset: ArrayDataset
) -> tuple[type[PrimalEquations | DualEquations], Jacobian]:
    """Return the smaller form of the normal equations, and a Jacobian with its block size."""
    parameter_count, output_count = parameters.spec.parameter_count, parameters.spec.widths[-1]
    residual_count = len(dataset) * output_count
    is_dual = residual_count < parameter_count
    gram_size = min(parameter_count, residual_count) ** 2
    jacobian_size = residual_count * parameter_count if is_dual else 0
    byte_count = 8 * (4 * gram_size + 2 * jacobian_size)
    if byte_count > MAX_MEMORY_BYTES:
        raise InputError(
            Option("solver", "lm"),
            f" would need about {byte_count / 1e9:,.1f} GB for {parameter_count:,} weights and "
            f"{residual_count:,} residuals, and its limit is {MAX_MEMORY_BYTES / 1e9:g} GB. Use ",
            Option("solver", "lbfgs"),
            ", ",
            Option("solver", "adam"),
            " or a smaller network.",
        )
    if is_dual:
        return DualEquations, Jacobian(parameters, dataset, len(dataset))
    block_residuals = max(JACOBIAN_BLOCK_SIZE // parameter_count, MIN_BLOCK_RESIDUALS)
    return PrimalEquations, Jacobian(parameters, dataset, -(-block_residuals // output_count))


def _take_step(
    state: TrainingState,
    jacobian: Jacobian,
    equations: NormalEquations,
    weights: FloatArray,
    squared_error: float,
    penalties: FloatArray,
) -> tuple[FloatArray, float] | None:
    """Load better weights into the network and return them with their Σr², or return None.

    The damping follows Nielsen (1999): it depends on the ratio of actual to predicted decrease.
    """
    penalty_gradient = penalties * weights
    objective = squared_error + weights.dot(penalty_gradient)
    gram_trace = sum(equations.gram.diagonal().tolist()) or 1.0
    damping = max(state.damping or INITIAL_DAMPING * gram_trace, MIN_DAMPING * gram_trace)
    growth = 2.0
    while damping < MAX_DAMPING * gram_trace:
        step = equations.solve_step(penalties + damping, penalty_gradient)
        if step is not None:
            candidate = weights - step
            state.network.parameters.load_vector(candidate)
            candidate_error = jacobian.compute_sum_of_squares()
            decrease = float(objective - candidate_error - candidate.dot(penalties * candidate))
            if decrease > 0:
                predicted = float(step.dot(damping * step + equations.gradient + penalty_gradient))
                gain_ratio = decrease / max(predicted, decrease)
                state.damping = damping * max(1 / 3, 1 - (2 * gain_ratio - 1) ** 3)
                return candidate, candidate_error
        damping, growth = damping * growth, 2 * growth
    return None


def _update_bayesian_penalty(
    state: TrainingState,
    equations: NormalEquations,
    weights: FloatArray,
    squared_error: float,
    residual_count: int,
) -> None:
    """Set λ = γ·Σr² / ((N − γ)·‖w‖²) for N residuals, after MacKay (1992).

    The effective parameter count γ is Σ e / (e + λ) over the eigenvalues e of JᵀJ. In early
    iterations Σr² measures underfitting, not noise, so the growth of λ is limited. Otherwise it
    would shrink the weights to zero before they fit anything.
    """
    cholesky, error_code = dpotrf(
        add_diagonal(equations.gram, state.l2_penalty), lower=True, overwrite_a=True
    )
    estimate = math.inf
    if not error_code:
        inverse = dtrtri(cholesky, lower=True, overwrite_c=True)[0]
        inverse_trace = float(np.einsum("ij,ij", inverse, inverse))  # Σ 1 / (e + λ)
        gamma = max(len(cholesky) - state.l2_penalty * inverse_trace, 0.0)
        state.effective_parameter_count = gamma
        if divisor := (residual_count - gamma) * float(weights @ weights):
            estimate = gamma * squared_error / divisor
    max_penalty = MAX_PENALTY_GROWTH * state.l2_penalty
    state.l2_penalty = min(estimate, max_penalty) if estimate > 0 else max_penalty


def _record_iteration(state: TrainingState, loss: float, stopping: StoppingConfig) -> None:
    """Record an epoch, counting any large relative change of the training loss as an improvement.

    A change of λ can increase the loss, which does not indicate convergence.
    """
    previous_count = state.epochs_without_improvement
    previous_loss = state.losses[-1] if state.losses else math.inf
    record_epoch(state, loss, stopping)
    if not stopping.validation_metric:
        # The second term keeps the threshold positive when the fit can be exact.
        threshold = stopping.tolerance * (loss + 1e-6 * state.losses[0])
        has_changed = abs(previous_loss - loss) > threshold
        state.epochs_without_improvement = 0 if has_changed else previous_count + 1
