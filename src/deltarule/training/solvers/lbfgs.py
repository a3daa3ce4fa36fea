"""L-BFGS on the engine's full-batch loss and gradient.

The steps and the convergence tests are those of L-BFGS-B without bounds (Byrd, Lu, Nocedal and Zhu,
1995), which scikit-learn calls through SciPy.
"""

import dataclasses
import math
import sys
from typing import NamedTuple

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.engine import (
    ArrayDataset,
    CpuParameterSet,
    FullBatchObjective,
    LbfgsHistory,
    StepConfig,
)
from deltarule.training.loss_curve import get_loss_divisor
from deltarule.training.solvers.line_search import MAX_STEP, LinePoint, find_wolfe_step
from deltarule.training.state import TrainingState
from deltarule.training.stopping import StoppingConfig, record_epoch, update_stop_reason

# SciPy's `ftol`: the smallest decrease of the objective f that counts, relative to max(|f|, 1).
FUNCTION_TOLERANCE = 1e7 * sys.float_info.epsilon


def train_lbfgs(
    state: TrainingState,
    dataset: ArrayDataset,
    step_config: StepConfig,
    stopping: StoppingConfig,
    max_evaluations: int,
    thread_count: int | None = None,
) -> None:
    """Train `state` in place, with one iteration per epoch.

    It has converged once no component of the gradient exceeds `stopping.tolerance`, or an iteration
    decreases the objective by less than `FUNCTION_TOLERANCE`.
    """
    if not stopping.validation_metric:
        stopping = dataclasses.replace(stopping, max_epochs_without_improvement=math.inf)
    parameters, initial_epoch_count = state.network.parameters, state.epoch_count
    assert isinstance(parameters, CpuParameterSet)
    loss_divisor = get_loss_divisor(step_config, state.network.widths[-1])
    with FullBatchObjective(parameters, dataset, step_config, thread_count) as objective:
        solver = _LbfgsSolver(objective, len(dataset), loss_divisor)
        while not state.stop_reason:
            if solver.max_abs_gradient <= stopping.tolerance or solver.has_stalled:
                state.stop_reason = "converged"
            elif not solver.take_step():
                state.stop_reason = "line_search"
            else:
                record_epoch(state, solver.current.reported_loss, stopping)
                update_stop_reason(state, stopping)
                if solver.evaluation_count > max_evaluations:
                    state.stop_reason = state.stop_reason or "max_fun"
    if state.epoch_count == initial_epoch_count:  # The curves need a loss even without a step.
        record_epoch(state, solver.current.reported_loss, stopping)
        state.epoch_count = initial_epoch_count


class _Iterate(NamedTuple):
    point: FloatArray
    objective_value: float
    reported_loss: float  # on the scale of the loss curve


class _LbfgsSolver:
    """Holds the `current` iterate, its gradient, and the history that approximates the Hessian."""

    def __init__(self, objective: FullBatchObjective, row_count: int, loss_divisor: int) -> None:
        self._objective, self._row_count, self._loss_divisor = objective, row_count, loss_divisor
        self._history = LbfgsHistory(len(objective.gradient))
        self.evaluation_count, self.has_stalled = 0, False
        self._evaluate_candidate(objective.get_point())
        self._accept_candidate()

    def take_step(self) -> bool:
        """Move to the next iterate, and return whether the line search found one.

        After a failure it discards the history and retries once, by steepest descent.
        """
        previous, gradient = self.current, self._gradient
        direction = self._history.compute_direction(gradient)

        def evaluate_step(step: float) -> LinePoint:
            value = self._evaluate_candidate(previous.point + step * direction)
            return LinePoint(step, value, _compute_dot(self._objective.gradient, direction))

        origin = LinePoint(0.0, previous.objective_value, _compute_dot(gradient, direction))
        result = None
        try:
            if -math.inf < origin.derivative < 0:
                initial_step = (-origin.derivative) ** -0.5 if self.evaluation_count == 1 else 1.0
                result = find_wolfe_step(evaluate_step, origin, min(initial_step, MAX_STEP))
        finally:
            if result is None:  # also after an interrupt
                self._objective.set_point(previous.point)
        if result is None:
            had_history = self._history.pair_count > 0
            self._history.pair_count = 0
            return had_history and self.take_step()

        self._accept_candidate()
        min_decrease = FUNCTION_TOLERANCE * max(abs(origin.value), 1)
        self.has_stalled = origin.value - result.value <= min_decrease
        curvature = result.derivative - origin.derivative
        if curvature > -origin.derivative * sys.float_info.epsilon:
            self._history.add_pair(
                result.step * direction, self._gradient - gradient, result.step * curvature
            )
        return True

    def _evaluate_candidate(self, point: FloatArray) -> float:
        """Evaluate the objective and its gradient at `point`, and return the objective."""
        totals = self._objective.evaluate_point(point)
        self._candidate = _Iterate(
            point,
            objective_value=(totals.loss + totals.penalty) / self._row_count,
            reported_loss=(totals.loss / self._loss_divisor + totals.penalty) / self._row_count,
        )
        self.evaluation_count += 1
        return self._candidate.objective_value

    def _accept_candidate(self) -> None:
        self.current = self._candidate
        self._gradient = self._objective.gradient.astype(np.float64)
        self.max_abs_gradient = self._objective.compute_max_abs_gradient()


def _compute_dot(left: FloatArray, right: FloatArray) -> float:
    """Return the inner product without BLAS, whose idle threads would compete with the engine's."""
    return float(np.einsum("i,i", left, right))
