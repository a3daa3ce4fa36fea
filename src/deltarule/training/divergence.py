"""Detects divergence at the end of training, and restores the best weights."""

import math
from dataclasses import dataclass

import numpy as np

from deltarule.engine import ArrayDataset, StepConfig
from deltarule.errors import DivergenceError
from deltarule.model.network import Network
from deltarule.training.loss_curve import compute_mean_loss
from deltarule.training.state import TrainingState
from deltarule.training.stopping import StoppingConfig

MAX_LOSS_GROWTH = 1000  # relative to the loss of the initial weights
SAFE_MAGNITUDE = 100  # A smaller loss or weight does not justify an extra pass over the rows.


@dataclass
class DivergenceGuard:
    """A context manager around a solver.

    With a validation metric, the network ends with its best weights however the block exits.
    Without one, divergence raises `DivergenceError`.
    """

    state: TrainingState
    dataset: ArrayDataset
    step_config: StepConfig
    stopping: StoppingConfig

    def __enter__(self) -> None:
        self.state.stop_reason = self.state.last_parameters = None

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        state = self.state
        if exception_type is None and self._detect_divergence():
            state.stop_reason = "diverged"
        elif exception_type is KeyboardInterrupt:
            state.stop_reason = "interrupted"
        has_diverged = state.stop_reason == "diverged"
        if self.stopping.validation_metric and (state.best_parameters or has_diverged):
            state.last_parameters = state.network.parameters.copy()
            state.network.parameters.copy_from(state.best_parameters or state.initial_parameters)
        elif has_diverged and exception_type is None:
            raise self._build_error()

    def _detect_divergence(self) -> bool:
        """Return whether training has diverged, and update the state's `reference_loss`."""
        state, divisor = self.state, len(self.dataset) if self.step_config.sum_reduction else 1
        max_weight, loss = state.network.parameters.compute_max_abs(), state.losses[-1] / divisor
        if not (math.isfinite(max_weight) and math.isfinite(loss)):
            return True
        if max_weight > SAFE_MAGNITUDE:  # The recorded loss does not reflect the last step.
            loss = max(self._compute_objective(state.network), loss)
        if not loss <= max(SAFE_MAGNITUDE, MAX_LOSS_GROWTH * state.reference_loss):
            initial_loss = self._compute_objective(Network(state.initial_parameters))
            if not loss <= MAX_LOSS_GROWTH * initial_loss:
                return True
            state.reference_loss = initial_loss
        state.reference_loss = state.reference_loss or state.losses[0] / divisor
        return False

    def _compute_objective(self, network: Network) -> float:
        """Return the mean loss of `network` on the dataset, plus the L2 penalty of a batch."""
        dataset, config = self.dataset, self.step_config
        squared_norm = sum(
            float(np.einsum("ij,ij", weights, weights, dtype=float)) for weights in network.weights
        )
        batch_weight = config.batch_size * (dataset.total_weight / len(dataset))
        penalty = config.l2_penalty * squared_norm / 2 / batch_weight
        return compute_mean_loss(network.predict(dataset.inputs), dataset, config) + penalty

    def _build_error(self) -> DivergenceError:
        losses, max_weight = self.state.losses, self.state.network.parameters.compute_max_abs()
        if math.isfinite(losses[-1]) and math.isfinite(max_weight):
            cause = f"The loss grew to over {MAX_LOSS_GROWTH:,} times that of the initial weights."
        else:  # Programs that were written for scikit-learn match its wording.
            cause = (
                "Solver produced non-finite parameter weights. The input data may contain large "
                "values and need to be preprocessed."
            )
        return DivergenceError(
            f"Training diverged by epoch {len(losses)}. {cause} Scale the inputs and the target to "
            "about ±1, or lower the learning rate from "
            f"{self.step_config.hyperparameters.learning_rate:g}."
        )
