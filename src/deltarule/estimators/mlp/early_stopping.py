"""The validation split and the validation metrics of the MLP estimators."""

import math

import numpy as np
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split

from deltarule.array_types import IntArray
from deltarule.engine import ArrayDataset, StepConfig
from deltarule.errors import InputError
from deltarule.formulas.activations import SOFTMAX
from deltarule.model.heads import ClassificationHead, Head, RegressionHead
from deltarule.model.network import Network
from deltarule.training.loss_curve import compute_mean_loss

MIN_VALIDATION_ROWS = 2


def split_validation_rows(
    dataset: ArrayDataset,
    head: Head,
    validation_fraction: float,
    generator: np.random.RandomState | None,
) -> tuple[IntArray, IntArray]:
    """Return the training and validation row indices that scikit-learn's MLP would choose.

    Like scikit-learn, it stratifies only for binary classification.
    """
    is_binary = isinstance(head, ClassificationHead) and head.output_count == 1
    train_indices, validation_indices = train_test_split(
        np.arange(len(dataset)),
        test_size=validation_fraction,
        random_state=generator,
        stratify=dataset.targets == 1 if is_binary else None,
    )
    if len(validation_indices) < MIN_VALIDATION_ROWS:
        raise InputError(  # scikit-learn's message
            "The validation set is too small. Increase 'validation_fraction' or the size of your "
            "dataset."
        )
    return train_indices, validation_indices


def evaluate_network(
    network: Network,
    dataset: ArrayDataset,
    head: Head,
    step_config: StepConfig,
    thread_count: int | None,
) -> tuple[float, float]:
    """Return the mean loss and the score of `network` on `dataset`. A higher score is better.

    The score is the accuracy for classification, and R² for regression. R² favors predicting the
    mean, so for a loss that estimates another statistic the score is the negated loss.
    """
    outputs = network.predict(dataset.inputs, thread_count)
    loss = compute_mean_loss(outputs, dataset, step_config)
    if not math.isfinite(loss):
        return loss, math.nan
    if not isinstance(head, RegressionHead):
        targets = dataset.targets  # for a softmax layer, they are already class indices
        y_true = targets[:, 0] if head.activation == SOFTMAX else head.select_classes(targets)
        is_correct = (head.select_classes(outputs) == y_true).reshape(len(outputs), -1).all(axis=1)
        return loss, float(np.average(is_correct, weights=dataset.weights))
    if step_config.loss not in ("squared_error", "poisson"):
        return loss, -loss
    with np.errstate(over="ignore"):
        return loss, float(r2_score(dataset.targets, outputs, sample_weight=dataset.weights))
