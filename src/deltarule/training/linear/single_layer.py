"""The epoch schedule and weight layout that the perceptron, LMS and least squares share.

They hold a layer as one matrix of shape (unit_count, input_count + 1), with the biases last.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import shuffle_indices
from deltarule.errors import InputError, Option
from deltarule.model.model import Model
from deltarule.model.network import Network
from deltarule.training.recording import HistoryRecorder

RANDOM_WEIGHT_BOUND = 0.5
MAX_UNSHUFFLED_ROWS = 100  # a table this small may be a textbook exercise, whose order matters
DEFAULT_MAX_EPOCHS, DEFAULT_MIN_EPOCHS, DEFAULT_MAX_STEPS = 1000, 10, 50_000_000


@dataclass(frozen=True)
class EpochConfig:
    """The initial weights and row order of an online learning rule.

    Attributes
    ----------
    start : "zeros", "random", (weights, biases) or Model
        The initial weights, or a previous model to continue training.
    max_epochs : int or None
        None is `DEFAULT_MAX_EPOCHS`, or fewer if they would exceed `DEFAULT_MAX_STEPS`.
    shuffle : bool or "auto"
        "auto" shuffles only a table of more than `MAX_UNSHUFFLED_ROWS` rows.
    fit_intercept : bool
        Whether there is a constant input of 1.
    """

    start: Any
    max_epochs: int | None
    shuffle: bool | str
    random_state: np.random.RandomState
    recorder: HistoryRecorder | None = None
    fit_intercept: bool = True

    @property
    def previous_model(self) -> Model | None:
        """The model that training continues from, if any."""
        return self.start if isinstance(self.start, Model) else None

    def count_processed_rows(self, new_row_count: int) -> int:
        """Return `new_row_count` plus the rows that the previous model processed, if any."""
        model = self.previous_model
        return new_row_count + (model.history.processed_row_count if model else 0)

    def build_initial_layer(self, unit_count: int, input_count: int) -> FloatArray:
        """Return a new layer matrix as `start` specifies."""
        shape = unit_count, input_count + 1
        if self.previous_model:
            network = self.previous_model.members[0]
            layer = np.column_stack([network.weights[0].T, network.biases[0]])
        elif not isinstance(self.start, str):
            layer = _validate_start(self.start, unit_count, input_count)
        elif self.start == "zeros":
            layer = np.zeros(shape)
        else:
            layer = self.random_state.uniform(-RANDOM_WEIGHT_BOUND, RANDOM_WEIGHT_BOUND, shape)
        if not self.fit_intercept:
            layer[:, -1] = 0
        return layer

    def iterate_epochs(self, row_count: int) -> Iterator[IntArray]:
        """Yield each epoch's row order, and advance the recorder's epoch."""
        order = np.arange(row_count)
        shuffle = row_count > MAX_UNSHUFFLED_ROWS if self.shuffle == "auto" else self.shuffle
        epochs_in_budget = max(DEFAULT_MAX_STEPS // row_count, DEFAULT_MIN_EPOCHS)
        for _ in range(self.max_epochs or min(DEFAULT_MAX_EPOCHS, epochs_in_budget)):
            if shuffle:
                shuffle_indices(order, self.random_state)
            if self.recorder:
                self.recorder.epoch += 1
            yield order


def _validate_start(start: Any, unit_count: int, input_count: int) -> FloatArray:
    """Return the layer matrix of a user's pair of weights and biases."""
    weights, biases = (np.asarray(array, np.float64) for array in start)
    if np.atleast_2d(weights).shape != (unit_count, input_count) or biases.size != unit_count:
        raise InputError(
            Option("start"),
            f" needs weights of shape {(unit_count, input_count)} and {unit_count} bias(es), but "
            f"has the shapes {weights.shape} and {biases.shape}.",
        )
    layer = np.column_stack([np.atleast_2d(weights), biases.ravel()])
    if not np.isfinite(layer).all():
        raise InputError("The weights and biases in ", Option("start"), " must all be finite.")
    return layer


def build_network(layer: FloatArray, activation: str = "identity") -> Network:
    """Return the one-layer network of a layer matrix."""
    return Network.from_weights([layer[:, :-1].T], [layer[:, -1]], [activation])


def to_recorder_layout(layer: FloatArray) -> list[FloatArray]:
    """Return `layer` as `HistoryRecorder` takes it: transposed, with the biases first."""
    return [np.vstack([layer[:, -1], layer[:, :-1].T])]
