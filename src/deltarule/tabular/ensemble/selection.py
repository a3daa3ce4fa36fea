"""Ensemble selection: which trained networks form the model, and with which weights."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.model.heads import ClassificationHead
from deltarule.model.model import History
from deltarule.model.network import Network
from deltarule.tabular.ensemble.member import Snapshot
from deltarule.tabular.ensemble.validation import ValidationSet

SELECTION_STEP_COUNT = 12
OUTLIER_THRESHOLD = 3.0  # in multiples of the root mean square error
# The uniform prior over configs counts as this many rows, and is ignored below this fraction.
PRIOR_ROW_COUNT = 15
MIN_PRIOR_FRACTION = 0.05

FoldModels: TypeAlias = Sequence[Snapshot]  # one snapshot for each fold


class Candidate(NamedTuple):
    """The networks of one member config, at their best validation loss and at their last step."""

    early_stopped: FoldModels
    final: FoldModels

    @property
    def outputs(self) -> tuple[FloatArray, FloatArray]:
        """The out-of-fold outputs of `early_stopped` and of `final`."""
        return _concatenate_outputs(self.early_stopped), _concatenate_outputs(self.final)

    @property
    def stopping_fraction(self) -> float:
        """The mean fraction of its run at which a network had its lowest validation loss."""
        curves = [snapshot.history.validation_losses for snapshot in self.early_stopped]
        return float(np.mean([(np.argmin(curve) + 1) / len(curve) for curve in curves]))


def select_weights(
    validation_set: ValidationSet, outputs: Sequence[Sequence[FloatArray]]
) -> FloatArray:
    """Return ensemble weights, (candidate_count, 2), for each candidate's pair of `outputs`.

    Each step adds, with replacement, the outputs that most reduce the loss of the mean: the greedy
    ensemble selection of Caruana, Niculescu-Mizil, Crew and Ksikes (2004).

    If a few rows dominate the loss, they can favor a candidate by chance. So regression outliers
    are down-weighted, and the result is shrunk toward equal weights on the early-stopped outputs.
    """
    loss_inputs = [validation_set.compute_loss_inputs(array) for pair in outputs for array in pair]
    # The losses of the equal-weight ensemble of the early-stopped networks.
    reference_losses = validation_set.compute_row_losses(np.mean(loss_inputs[::2], axis=0))
    row_losses = reference_losses.mean(axis=1, dtype=float) + 1e-12
    contributions = validation_set.weights * row_losses
    if not isinstance(validation_set.head, ClassificationHead):
        max_row_loss = OUTLIER_THRESHOLD**2 * contributions.sum()
        discounts = np.minimum(1, max_row_loss / row_losses).astype(np.float32)
        validation_set = replace(validation_set, weights=validation_set.weights * discounts)

    total, selection_counts = np.zeros_like(loss_inputs[0]), np.zeros((len(outputs), 2))
    for size in range(1, SELECTION_STEP_COUNT + 1):
        losses = [validation_set.compute_loss((total + array) / size) for array in loss_inputs]
        best_index = int(np.argmin(losses))
        total += loss_inputs[best_index]
        selection_counts.flat[best_index] += 1

    effective_row_count = contributions.sum() ** 2 / np.sum(contributions**2)
    prior_fraction = PRIOR_ROW_COUNT / (PRIOR_ROW_COUNT + effective_row_count)
    if prior_fraction > MIN_PRIOR_FRACTION:
        prior_count = SELECTION_STEP_COUNT * prior_fraction / (1 - prior_fraction)
        selection_counts[:, 0] += prior_count / len(outputs)
    weights: FloatArray = selection_counts / selection_counts.sum()
    return weights


def prune_candidates(
    candidates: Sequence[Candidate], validation_set: ValidationSet, retained_count: int
) -> list[Candidate]:
    """Return the best `retained_count` candidates, in their original order.

    They are ranked by their ensemble weight, then by their individual loss.
    """
    outputs = [candidate.outputs for candidate in candidates]
    losses = [
        validation_set.compute_loss(validation_set.compute_loss_inputs(early_stopped))
        for early_stopped, _ in outputs
    ]
    ranking = np.lexsort((losses, -select_weights(validation_set, outputs).sum(axis=1)))
    return [candidates[index] for index in sorted(ranking[:retained_count])]


@dataclass(frozen=True)
class WeightedEnsemble:
    """The selected `components`, each with one network per fold, and their `weights`."""

    components: list[FoldModels]
    weights: list[float]

    @classmethod
    def from_candidates(
        cls, candidates: Sequence[Candidate], validation_set: ValidationSet
    ) -> Self:
        """Select the ensemble that minimizes the loss on `validation_set`."""
        weights = select_weights(validation_set, [candidate.outputs for candidate in candidates])
        components = [candidates[index][variant] for index, variant in np.argwhere(weights)]
        return cls(components, weights[weights != 0].tolist())

    @property
    def outputs(self) -> FloatArray:
        """The out-of-fold outputs for the validation rows."""
        first, *others = (
            weight * _concatenate_outputs(fold_models)
            for fold_models, weight in zip(self.components, self.weights, strict=True)
        )
        return sum(others, first)

    @property
    def history(self) -> History:
        """The training history of the first fold of the component with the largest weight."""
        return self.components[int(np.argmax(self.weights))][0].history

    def compute_fold_weights(self, fold_index: int) -> dict[Network, float]:
        """Return the weights of the networks that did not train on a fold's validation rows."""
        network_weights: dict[Network, float] = defaultdict(float)
        for fold_models, weight in zip(self.components, self.weights, strict=True):
            network_weights[fold_models[fold_index].fold_network] += weight
        return network_weights

    def compute_member_weights(self, train_row_counts: Sequence[int]) -> dict[Network, float]:
        """Return the model's networks and weights. A fold is weighted by its training row count."""
        network_weights: dict[Network, float] = defaultdict(float)
        for fold_models, weight in zip(self.components, self.weights, strict=True):
            for snapshot, row_count in zip(fold_models, train_row_counts, strict=True):
                network_weights[snapshot.network] += weight * row_count / sum(train_row_counts)
        return network_weights


def _concatenate_outputs(fold_models: FoldModels) -> FloatArray:
    return np.concatenate([snapshot.validation_outputs for snapshot in fold_models])
