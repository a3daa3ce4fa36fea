"""The end of an epoch, for every solver: update the curves, and evaluate the stopping criteria."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from deltarule.model.network import Network
from deltarule.training.state import TrainingState

ValidationMetric: TypeAlias = Literal["score", "loss"]


@dataclass(frozen=True)
class StoppingConfig:
    """The stopping criteria of a run.

    Attributes
    ----------
    max_epochs : int
        Counted from the start of the run.
    max_epochs_without_improvement : float
        Training stops after more than this many consecutive epochs without improvement.
    tolerance : float
        The minimum change that counts as an improvement.
    evaluate_network : callable or None
        Returns a network's loss and score (higher is better) on validation rows, for the curves.
    validation_metric : {"score", "loss"} or None
        The result of `evaluate_network` that must improve, and that selects the best weights. With
        None, the training loss must improve, and no best weights are kept.
    deadline : float
        A value of `time.monotonic`.
    on_epoch : callable or None
        Called after each epoch. A true result stops training.
    """

    max_epochs: int
    max_epochs_without_improvement: float
    tolerance: float
    evaluate_network: Callable[[Network], tuple[float, float]] | None = None
    validation_metric: ValidationMetric | None = None
    deadline: float = math.inf
    on_epoch: Callable[[TrainingState], object] | None = None


def record_epoch(state: TrainingState, loss: float, stopping: StoppingConfig) -> None:
    """Extend the curves by an epoch with the training loss `loss`, and track the best epoch."""
    state.epoch_count += 1
    state.losses.append(loss)
    is_finite, has_improved = math.isfinite(loss), loss <= state.best_loss - stopping.tolerance
    state.best_loss = min(state.best_loss, loss)
    if stopping.evaluate_network:
        validation_loss, score = (
            stopping.evaluate_network(state.network) if is_finite else (math.nan, math.nan)
        )
        state.validation_losses.append(validation_loss)
        state.validation_scores.append(score)
    if stopping.validation_metric:
        metric = score if stopping.validation_metric == "score" else -validation_loss
        has_improved = metric >= state.best_validation_metric + stopping.tolerance
        if metric > state.best_validation_metric:
            state.best_validation_metric = metric
            state.best_parameters = state.network.parameters.copy()
    state.epochs_without_improvement = 0 if has_improved else state.epochs_without_improvement + 1
    if not is_finite:
        state.stop_reason = "diverged"


def update_stop_reason(state: TrainingState, stopping: StoppingConfig) -> None:
    """Set `state.stop_reason` if a criterion is met and it is unset, then call `on_epoch`."""
    if not state.stop_reason:
        if state.epochs_without_improvement > stopping.max_epochs_without_improvement:
            state.stop_reason = "no_improvement"
        elif time.monotonic() > stopping.deadline:
            state.stop_reason = "time_limit"
        elif state.epoch_count >= stopping.max_epochs:
            state.stop_reason = "max_iter"
    if stopping.on_epoch and stopping.on_epoch(state) and state.stop_reason in (None, "max_iter"):
        state.stop_reason = "callback"
