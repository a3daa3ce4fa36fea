"""Rosenblatt's perceptron rule, with the pocket algorithm and weight averaging."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import ArrayDataset, PerceptronTrainer
from deltarule.errors import InputError
from deltarule.model.heads import Label, ScoreHead
from deltarule.model.model import History, Model
from deltarule.model.network import Network
from deltarule.model.tie_breaking import (
    TIE_OFFSET,
    add_tie_offsets,
    find_decimal_scale,
    remove_tie_offsets,
)
from deltarule.training.linear.single_layer import EpochConfig, build_network, to_recorder_layout
from deltarule.training.recording import HistoryRecorder

# The pocket algorithm evaluates the weights at the end of each epoch. In a small problem it also
# evaluates all intermediate weights. In a larger one it evaluates those that survived the most
# steps, unless they are too large to copy repeatedly.
SMALL_PROBLEM_MAX_ROWS, SMALL_PROBLEM_MAX_WEIGHTS = 256, 256
MAX_CANDIDATE_WEIGHTS = 2**16
# The names of the state tensors in model files.
CONVERGED_KEY = "converged"
CURRENT_LAYER_KEY, WEIGHTED_UPDATES_KEY, STEP_COUNT_KEY = "live", "lags", "n_steps"


@dataclasses.dataclass(frozen=True)
class PerceptronConfig:
    """The hyperparameters of the perceptron.

    `is_full_dataset` is False for one batch of a stream, on which weights cannot be evaluated.
    """

    learning_rate: float = 1.0
    average: bool = False
    pocket: bool = True
    is_full_dataset: bool = True
    thread_count: int | None = None


class _Pocket(NamedTuple):
    """The layer matrix with the lowest weighted error count so far."""

    error_count: float
    layer: FloatArray


def fit_perceptron(
    dataset: ArrayDataset,
    classes: tuple[Label, ...],
    config: PerceptronConfig,
    epoch_config: EpochConfig,
) -> Model:
    """Train until an epoch makes no mistake. The targets are indices into `classes`.

    The history's losses are each epoch's mistake count. The state tensors record whether training
    converged and, with `config.average`, what is needed to continue the average.
    """
    head = ScoreHead("", classes, unit_activation="step" if len(classes) == 2 else "identity")
    unit_count, input_count = head.output_count, dataset.inputs.shape[1]
    evaluates_weights = config.is_full_dataset and not config.average
    uses_pocket = evaluates_weights and config.pocket
    weight_count = unit_count * (input_count + 1)
    segment_count = _count_pocket_segments(len(dataset), weight_count) if uses_pocket else 0
    trainer = PerceptronTrainer(
        dataset,
        unit_count,
        segment_count,
        config.average,
        config.thread_count,
        epoch_config.fit_intercept,
    )
    scale = _initialize_trainer(trainer, config, epoch_config)

    mistake_counts: list[int] = []
    pocket, converged = _Pocket(math.inf, trainer.weights), False
    for order in epoch_config.iterate_epochs(len(dataset)):
        mistake_counts.append(_run_epoch(trainer, dataset, order, epoch_config.recorder, scale))
        if mistake_counts[-1] == 0:
            converged = not evaluates_weights or _predicts_all_rows(trainer, dataset, head, scale)
            if converged:
                break
            # Training and prediction broke a tie differently. Require a margin to avoid the tie.
            max_input = max(1.0, abs(dataset.inputs).max())
            trainer.state["margin"] = 16 * TIE_OFFSET * np.abs(trainer.weights).sum() * max_input
        if uses_pocket:
            if len(mistake_counts) > 1:  # each epoch evaluates the previous epoch's candidates
                pocket = _update_pocket(pocket, trainer)
            trainer.promote_candidates()
    if uses_pocket and not converged:
        trainer.state["learning_rate"] = 0  # this pass only evaluates the last candidates
        trainer.run_steps(np.arange(len(dataset)))
        trainer.weights[:] = _update_pocket(pocket, trainer).layer

    layer, step_count = trainer.weights / scale, int(trainer.state["step_count"])
    state_tensors = {CONVERGED_KEY: np.array([converged], float)}
    if config.average:
        state_tensors |= {
            CURRENT_LAYER_KEY: layer,
            WEIGHTED_UPDATES_KEY: trainer.weighted_updates / scale,
            STEP_COUNT_KEY: np.array([step_count], float),
        }
        layer = (trainer.weights - trainer.weighted_updates / step_count) / scale
    row_count = epoch_config.count_processed_rows(len(mistake_counts) * len(dataset))
    history = History(tuple(map(float, mistake_counts)), processed_row_count=row_count)
    network = _build_tie_breaking_network(layer, head)
    return Model((), (network,), head, history, state_tensors=state_tensors)


def build_preactivation_network(network: Network) -> Network:
    """Return a copy of `network` that outputs the preactivations w·x + b."""
    return network.copy_first_layers(1, "identity")


def predict_class_indices(preactivations: FloatArray) -> IntArray:
    """Return each row's class index. A single unit predicts class 1 where w·x + b ≥ 0."""
    if preactivations.shape[1] == 1:
        return (preactivations[:, 0] >= 0).view(np.uint8)
    class_indices: IntArray = preactivations.argmax(axis=1)
    return class_indices


def _count_pocket_segments(row_count: int, weight_count: int) -> int:
    """Return the number of segments of an epoch, each of which contributes one pocket candidate."""
    is_small = row_count <= SMALL_PROBLEM_MAX_ROWS and weight_count <= SMALL_PROBLEM_MAX_WEIGHTS
    return row_count if is_small else int(weight_count <= MAX_CANDIDATE_WEIGHTS)


def _initialize_trainer(
    trainer: PerceptronTrainer, config: PerceptronConfig, epoch_config: EpochConfig
) -> int:
    """Set the initial weights and the learning rate, both multiplied by the returned scale.

    Scaling changes no prediction. It makes short decimals integers, so that a learning rate such
    as 0.1 reaches ties exactly.
    """
    unit_count, width = trainer.weights.shape
    layer = epoch_config.build_initial_layer(unit_count, width - 1)
    weighted_updates, step_count = np.zeros_like(layer), 0.0
    previous_model = epoch_config.previous_model
    if previous_model and config.average and CURRENT_LAYER_KEY in previous_model.state_tensors:
        layer = previous_model.get_state_tensor(CURRENT_LAYER_KEY, layer.shape)
        weighted_updates = previous_model.get_state_tensor(WEIGHTED_UPDATES_KEY, layer.shape)
        step_count = previous_model.get_state_tensor(STEP_COUNT_KEY, (1,))[0]
    elif previous_model:
        layer[:, -1] = remove_tie_offsets(layer[:, :-1].T, layer[:, -1])
    learning_rate = config.learning_rate
    scale = find_decimal_scale(np.append(layer, learning_rate))
    trainer.weights[:] = np.round(layer * scale) if scale > 1 else layer
    trainer.state["learning_rate"] = round(learning_rate * scale) if scale > 1 else learning_rate
    if config.average:
        trainer.weighted_updates[:] = scale * weighted_updates
        trainer.state["step_count"] = step_count
    return scale


def _run_epoch(
    trainer: PerceptronTrainer,
    dataset: ArrayDataset,
    order: IntArray,
    recorder: HistoryRecorder | None,
    scale: int,
) -> int:
    """Train on the rows in `order`, and return the number of mistakes."""
    trainer.state["mistake_count"] = 0
    if recorder and recorder.records_updates:
        _run_recorded_steps(trainer, dataset, order, recorder, scale)
    else:
        trainer.run_steps(order)
    if math.isnan(trainer.state["nan_flag"]):
        raise InputError(
            "w·x is not finite. If X has NaN or inf, impute or drop those rows; if its values are "
            "very large, scale them."
        )
    mistake_count = int(trainer.state["mistake_count"])
    if recorder and not recorder.records_updates:
        recorder.append_row(1, to_recorder_layout(trainer.weights / scale), mistakes=mistake_count)
    return mistake_count


def _run_recorded_steps(
    trainer: PerceptronTrainer,
    dataset: ArrayDataset,
    order: IntArray,
    recorder: HistoryRecorder,
    scale: int,
) -> None:
    """Train one row at a time, recording its target d, preactivation v, output y and error e."""
    unit_count = len(trainer.weights)
    unit_classes = np.arange(unit_count) if unit_count > 1 else 1
    order = dataset.select_active_rows(order)
    for step, row_index in enumerate(order):
        trainer.run_steps(order[step : step + 1])
        d = 1 * (unit_classes == dataset.targets[row_index, 0])
        y = 1 * (unit_classes == trainer.state["prediction"])
        recorder.append_row(
            len(order) - step,
            to_recorder_layout(trainer.weights / scale),
            row=row_index + 1,
            x=dataset.inputs[row_index : row_index + 1],
            d=d,
            v=trainer.preactivations / scale,
            y=y,
            e=d - y,
        )


def _update_pocket(pocket: _Pocket, trainer: PerceptronTrainer) -> _Pocket:
    error_count, layer = trainer.get_best_candidate()
    return _Pocket(error_count, layer.copy()) if error_count < pocket.error_count else pocket


def _predicts_all_rows(
    trainer: PerceptronTrainer, dataset: ArrayDataset, head: ScoreHead, scale: int
) -> bool:
    """Return whether the final network, which rounds differently, classifies every row too."""
    network = _build_tie_breaking_network(trainer.weights / scale, head)
    y_pred = predict_class_indices(build_preactivation_network(network).predict(dataset.inputs))
    return not len(dataset.select_active_rows(np.flatnonzero(y_pred != dataset.targets[:, 0])))


def _build_tie_breaking_network(layer: FloatArray, head: ScoreHead) -> Network:
    network = build_network(layer, head.activation)
    network.biases[0][:] = add_tie_offsets(network.weights[0], layer[:, -1])
    return network
