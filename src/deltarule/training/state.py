"""All the mutable state of training, and its conversion to and from a model's state tensors."""

import dataclasses
import math
import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import ParameterSet
from deltarule.model.model import History, Model, StopReason
from deltarule.model.network import Network
from deltarule.storage.schema import StateKey

MT19937_WORD_COUNT = 624


def _declare_stored_field(key: str, default: float) -> Any:
    """Declare a scalar field that a model file stores as the state tensor `key`."""
    return field(default=default, metadata={"key": key})


class RollbackPoint(NamedTuple):
    """A shallow copy of a `TrainingState`'s fields, its weights, and the lengths of its curves."""

    fields: dict[str, Any]
    parameter_snapshot: Any
    loss_count: int
    validation_count: int


@dataclass
class TrainingState:
    """A network in training. A copy that is made between epochs trains to identical weights.

    A run is one optimizer's training from its initial state. With `warm_start`, a network has
    several runs, and the curves cover all of them.
    """

    network: Network
    generator: np.random.RandomState | None = None
    row_order: IntArray | None = None  # in the last epoch
    initial_generator_state: Any = None  # at the start of the run

    # The current run.
    optimizer_state: list[ParameterSet] = field(default_factory=list)
    step_count: int = _declare_stored_field(StateKey.STEP_COUNT, 0)
    epoch_count: int = _declare_stored_field(StateKey.EPOCH_COUNT, 0)
    train_row_count: int = _declare_stored_field(StateKey.TRAIN_ROW_COUNT, 0)
    learning_rate_scale: float = _declare_stored_field(StateKey.LEARNING_RATE_SCALE, 1.0)
    dropout_seed: int = _declare_stored_field(StateKey.DROPOUT_SEED, 0)
    stop_reason: StopReason | None = None

    # Levenberg-Marquardt's μ, and the λ and γ of its Bayesian regularization.
    damping: float = _declare_stored_field(StateKey.DAMPING, 0.0)
    l2_penalty: float = _declare_stored_field(StateKey.L2_PENALTY, 0.0)
    effective_parameter_count: float = _declare_stored_field(
        StateKey.EFFECTIVE_PARAMETER_COUNT, 0.0
    )

    # The curves, and the stopping criteria that derive from them.
    processed_row_count: int = 0
    epoch_loss_sum: float = 0.0  # over the current epoch's rows so far, without the L2 penalty
    losses: list[float] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_scores: list[float] = field(default_factory=list)
    best_loss: float = _declare_stored_field(StateKey.BEST_LOSS, math.inf)
    best_validation_metric: float = _declare_stored_field(
        StateKey.BEST_VALIDATION_METRIC, -math.inf
    )
    epochs_without_improvement: int = _declare_stored_field(StateKey.EPOCHS_WITHOUT_IMPROVEMENT, 0)
    # The largest loss that has been measured for the initial weights.
    reference_loss: float = _declare_stored_field(StateKey.REFERENCE_LOSS, 0.0)

    best_parameters: ParameterSet | None = None
    last_parameters: ParameterSet | None = None  # set when the network receives the best ones
    initial_parameters: ParameterSet = field(init=False)

    def __post_init__(self) -> None:
        self.initial_parameters = self.network.parameters.copy()

    def begin_run(self) -> None:
        """Reset the optimizer, but keep the weights and the curves."""
        self.optimizer_state, self.step_count, self.epoch_count = [], 0, 0
        self.learning_rate_scale, self.damping, self.initial_generator_state = 1.0, 0.0, None
        # These refer to the previous run's validation rows.
        self.best_validation_metric, self.best_parameters = -math.inf, None

    def create_rollback_point(self) -> RollbackPoint:
        """Record the current state for `roll_back`."""
        snapshot = self.network.parameters.create_snapshot()
        return RollbackPoint(
            dict(vars(self)), snapshot, len(self.losses), len(self.validation_scores)
        )

    def roll_back(self, point: RollbackPoint) -> None:
        """Restore the state at `point`.

        The optimizer state is too large to copy on every call, so it is reset if an epoch has run.
        """
        has_trained = len(self.losses) > point.loss_count
        self.__dict__ = point.fields
        self.network.parameters.restore_snapshot(point.parameter_snapshot)
        del self.losses[point.loss_count :]
        del self.validation_losses[point.validation_count :]
        del self.validation_scores[point.validation_count :]
        if has_trained:
            self.optimizer_state = []

    @property
    def history(self) -> History:
        """The curves, with the worst finite value for infinity and NaN, which JSON lacks."""

        def replace_non_finite(curve: list[float], worst: float) -> tuple[float, ...]:
            return tuple(value if math.isfinite(value) else worst for value in curve)

        return History(
            losses=replace_non_finite(self.losses, sys.float_info.max),
            validation_scores=replace_non_finite(self.validation_scores, -sys.float_info.max),
            processed_row_count=self.processed_row_count,
            validation_losses=replace_non_finite(self.validation_losses, sys.float_info.max),
            stop_reason=self.stop_reason,
        )

    def to_tensors(self) -> dict[str, FloatArray]:
        """Return what `from_model` needs besides the network and the history.

        The row order is omitted, because replaying the shuffles reproduces it.
        """
        tensors = {
            key: np.nan_to_num([float(getattr(self, scalar.name))])
            for key, scalar in _STORED_FIELDS.items()
        }
        for key, parameters in (
            *zip(StateKey.OPTIMIZER_STATE, self.optimizer_state, strict=False),
            (StateKey.BEST_PARAMETERS, self.best_parameters),
            (StateKey.LAST_PARAMETERS, self.last_parameters),
        ):
            if parameters is not None and math.isfinite(parameters.compute_max_abs()):
                tensors[key] = parameters.to_vector()
        if self.initial_generator_state is not None:
            _, words, position, *_ = self.initial_generator_state
            tensors[StateKey.INITIAL_GENERATOR_STATE] = np.append(words, position).astype(float)
        return tensors

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Restore the state of `model`'s first member. Absent tensors leave the defaults."""
        history, network = model.history, model.members[0]
        state = cls(
            network,
            stop_reason=history.stop_reason,
            processed_row_count=history.processed_row_count,
            losses=list(history.losses),
            validation_losses=list(history.validation_losses),
            validation_scores=list(history.validation_scores),
            best_loss=min(history.losses, default=math.inf),
        )
        for key, scalar in _STORED_FIELDS.items():
            if key in model.state_tensors:
                value = model.get_state_tensor(key, (1,))[0]
                setattr(state, scalar.name, int(value) if scalar.type is int else float(value))

        def load_parameters(key: str) -> ParameterSet | None:
            if key not in model.state_tensors:
                return None
            parameters = network.parameters.zeros_like()
            parameters.load_vector(model.get_state_tensor(key, (network.spec.parameter_count,)))
            return parameters

        state.optimizer_state = list(filter(None, map(load_parameters, StateKey.OPTIMIZER_STATE)))
        state.best_parameters = load_parameters(StateKey.BEST_PARAMETERS)
        state.last_parameters = load_parameters(StateKey.LAST_PARAMETERS)
        if StateKey.INITIAL_GENERATOR_STATE in model.state_tensors:
            *words, position = model.get_state_tensor(
                StateKey.INITIAL_GENERATOR_STATE, (MT19937_WORD_COUNT + 1,)
            )
            if not 0 <= position <= MT19937_WORD_COUNT:
                raise ValueError(f"its random generator's position, {position:g}, is out of range")
            state.initial_generator_state = "MT19937", np.array(words, np.uint32), int(position)
        return state


_STORED_FIELDS = {
    scalar.metadata["key"]: scalar
    for scalar in dataclasses.fields(TrainingState)
    if scalar.metadata
}
