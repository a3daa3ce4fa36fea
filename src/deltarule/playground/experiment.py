"""One training run by the library's estimators, with the weights after every epoch."""

import re
import tempfile
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from deltarule.errors import DivergenceError, InputError, quote_value
from deltarule.estimators.linear.lms import LMS
from deltarule.estimators.linear.perceptron import Perceptron
from deltarule.estimators.mlp import MLPClassifier
from deltarule.estimators.persistence import extract_model
from deltarule.exporters import build_export
from deltarule.model.heads import RegressionHead, ScoreHead
from deltarule.model.model import Model
from deltarule.model.result_table import ResultTable
from deltarule.model.trace import Trace
from deltarule.playground.data import TrainingSet, format_arguments
from deltarule.storage.model_file import write_model

ESTIMATORS: dict[str, Any] = {"MLP": MLPClassifier, "perceptron": Perceptron, "LMS": LMS}
MAX_HIDDEN_LAYERS = 4
MAX_UNITS = 16


@dataclass(frozen=True)
class ExperimentConfig:
    """The values of the page's controls. The last four apply only to the MLP."""

    estimator_name: str = "MLP"
    learning_rate: float = 0.03
    seed: int = 0
    hidden_layers: str = "4"
    activation: str = "tanh"
    momentum: float = 0.9
    batch_size: int = 10


def parse_layer_sizes(text: str) -> tuple[int, ...]:
    """Parse the sizes of the hidden layers from text such as "8, 4" or "(8 4)"."""
    tokens = re.findall(r"[^\s,;()\[\]，]+", text)
    # Truncation keeps an overlong token within the digit limit of `int`.
    is_valid = all(token.isdecimal() and 1 <= int(token[:9]) <= MAX_UNITS for token in tokens)
    if not is_valid or len(tokens) > MAX_HIDDEN_LAYERS:
        raise InputError(
            f"Enter up to {MAX_HIDDEN_LAYERS} hidden layers of 1 to {MAX_UNITS} units each, as in "
            f"'8, 4', not {quote_value(text)}."
        )
    return tuple(map(int, tokens))


class Experiment:
    """An estimator that is fitted on construction, and can be inspected at any 1-based epoch.

    `epoch_count` is below `max_epochs` if a perceptron converged.
    """

    def __init__(self, data: TrainingSet, config: ExperimentConfig, max_epochs: int) -> None:
        self.data = data
        self.config = config
        self._is_lms = config.estimator_name == "LMS"
        # LMS is a regressor, so it gets a ±1 target for each class, or for the second of two.
        self._lms_classes = data.classes[1:] if len(data.classes) == 2 else data.classes
        self._targets = data.y
        if self._is_lms:
            self._targets = np.where(data.y[:, None] == self._lms_classes, 1, -1)
        estimator = self._fit_estimator(max_epochs, record="epoch")
        self._final_model: Model = estimator.model_
        self.epoch_count = len(self._final_model.history.losses)
        parameter_count = self._final_model.members[0].spec.parameter_count
        history_columns = list(estimator.history_.columns.values())
        self._parameters_by_epoch = np.column_stack(history_columns[-parameter_count:])

    def restore_model(self, epoch: int) -> Model:
        """Return the model with the weights that it had after `epoch`."""
        network = self._final_model.members[0].copy()
        values, offset = self._parameters_by_epoch[min(epoch, self.epoch_count) - 1], 0
        for matrix in network.parameters.to_matrices():  # the history is ordered by unit
            matrix[:] = values[offset : offset + matrix.size].reshape(matrix.shape, order="F")
            offset += matrix.size
        return replace(self._final_model, members=(network,))

    def restore_classifier(self, epoch: int) -> Model:
        """Return the model after `epoch`, in a form that predicts one score for each class.

        A binary LMS model gets a sign unit, as in the Adaline, so 0 selects the second class.
        """
        model, classes = self.restore_model(epoch), tuple(self.data.classes.tolist())
        if not (self._is_lms and len(classes) == 2):
            return model
        sign_unit = model.members[0].copy_first_layers(1, "sign")
        head = ScoreHead("", classes, unit_activation="sign")
        return replace(model, members=(sign_unit,), head=head)

    def compute_accuracy(self, epoch: int) -> float:
        """Return the training accuracy after `epoch`."""
        model = self.restore_classifier(epoch)
        scores = model.head.decode_outputs(model.compute_outputs(self.data.X))
        return float(np.mean(self.data.classes[scores.argmax(axis=1)] == self.data.y))

    def trace_step(self, epoch: int, row_index: int) -> Trace | ResultTable:
        """Return the update that one row alone would cause after `epoch`, without momentum."""
        network, data = self.restore_model(epoch).members[0], self.data
        x, label, learning_rate = data.X[row_index], data.y[row_index], self.config.learning_rate
        if self.config.estimator_name == "perceptron":
            start = network.weights[0].T, network.biases[0]
            perceptron = Perceptron(learning_rate, start=start, record="update")
            return perceptron.partial_fit(x[None], data.y[[row_index]], data.classes).history_
        if self._is_lms:
            return network.trace(x, self._targets[row_index], learning_rate)
        one_hot_target = (data.classes == label)[-network.widths[-1] :]
        return network.trace(x, one_hot_target, learning_rate, "log_loss")

    def generate_code(self, epoch: int) -> str:
        """Return a Python script that reproduces the weights after `epoch`, bit for bit."""
        imports, targets = ["import deltarule"], "y"
        if self._is_lms:
            classes = "np.unique(y)[1:]" if len(self.data.classes) == 2 else "np.unique(y)"
            imports.insert(0, "import numpy as np")
            targets = f"np.where(y[:, None] == {classes}, 1, -1)"
        arguments = format_arguments(self._build_arguments(epoch))
        return "\n".join(
            [
                *imports,
                "",
                self.data.code,
                f"model = deltarule.{ESTIMATORS[self.config.estimator_name].__name__}(",
                *(f"    {argument}," for argument in arguments),
                f").fit(X, {targets})",
            ]
        )

    def serialize_model(self, epoch: int, file_name: str) -> bytes:
        """Return the model after `epoch`, in the format that the suffix of `file_name` selects.

        A model of an uploaded file includes the standardization, so it takes the raw columns.
        """
        model, origin = extract_model(self._fit_estimator(epoch))
        if self.data.encoders:
            head = msgspec.structs.replace(model.head, target=self.data.target_name)
            if self._is_lms:
                target_names = [f"is_{label}" for label in self._lms_classes]
                head = RegressionHead.create_unscaled(head.output_count, target_names)
            model = replace(model, columns=self.data.encoders, head=head)
        if not file_name.endswith(".safetensors"):
            return build_export(model, origin, file_name).content
        with tempfile.TemporaryDirectory() as directory:
            write_model(path := Path(directory, file_name), model, origin)
            return path.read_bytes()

    def _build_arguments(self, max_epochs: int) -> dict[str, Any]:
        """Return the keyword arguments of the estimator's constructor."""
        config = self.config
        arguments: dict[str, Any]
        if config.estimator_name == "MLP":
            arguments = {
                "hidden_layer_sizes": parse_layer_sizes(config.hidden_layers),
                "activation": config.activation,
                "solver": "sgd",
                "learning_rate_init": config.learning_rate,
                "momentum": config.momentum,
                "nesterovs_momentum": False,
                "batch_size": min(config.batch_size, len(self.data.X)),
                "alpha": 0,
                "tol": None,
            }
        else:
            arguments = {"learning_rate": config.learning_rate, "start": "random"}
            arguments |= {"tol": None} if self._is_lms else {"pocket": False}
        return arguments | {"max_iter": max_epochs, "random_state": config.seed}

    def _fit_estimator(self, max_epochs: int, record: str | None = None) -> Any:
        estimator_class = ESTIMATORS[self.config.estimator_name]
        estimator = estimator_class(**self._build_arguments(max_epochs), record=record)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            try:
                return estimator.fit(self.data.X, self._targets)
            except DivergenceError as error:  # its message names parameters that the page lacks
                raise InputError(
                    f"Training diverged at learning rate {self.config.learning_rate:g}. Lower it."
                ) from error
