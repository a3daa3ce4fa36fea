"""The validation rows on which early stopping, ensemble selection and calibration are based."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Self

import numpy as np
from numpy.typing import NDArray

from deltarule.array_types import FloatArray
from deltarule.formulas.activations import apply_logistic
from deltarule.formulas.distribution import COLUMNS_PER_TARGET, OUTPUTS_PER_TARGET, compute_log_odds
from deltarule.formulas.losses import LOSSES, compute_negative_log
from deltarule.model.heads import ClassificationHead, ColumnHead, DistributionHead
from deltarule.model.trends import Extrapolator
from deltarule.tabular.dataset import Fold, InMemoryDataset

# Limits for each fold. More validation rows would cost time and change little.
MAX_VALIDATION_ROWS = 8192
MAX_VALIDATION_OUTPUTS = 400_000
# The point estimate, and the 5% and 95% quantiles. Without those, a target whose spread varies but
# whose mean does not would stop training at once.
VALIDATED_OUTPUTS = 0, 3, 13
PINBALL_WEIGHT = 0.2  # a larger one raises the error of the point estimate


@dataclass(frozen=True)
class ValidationInputs:
    """The inputs on which each fold's members are validated.

    Attributes
    ----------
    external_inputs : ndarray or None
        The user's validation rows. If there are any, validation indices refer to them.
    extrapolators : sequence of Extrapolator
        If not empty, one for each fold, whose validation rows may be beyond its training range.
    encoded_columns : ndarray or Ellipsis
        Selects the inputs that are not constructed features.
    """

    external_inputs: FloatArray | None = None
    extrapolators: Sequence[Extrapolator] = ()
    encoded_columns: NDArray[np.bool_] | EllipsisType = ...

    def select_rows(self, inputs: FloatArray, folds: Sequence[Fold], fold_index: int) -> FloatArray:
        """Return a fold's validation inputs, as its networks take them."""
        source = inputs if self.external_inputs is None else self.external_inputs
        rows = source[folds[fold_index].validation_indices]
        if self.extrapolators:
            columns = np.s_[:, self.encoded_columns]
            rows[columns] = self.extrapolators[fold_index].clamp_inputs(rows[columns])
        return rows


@dataclass(frozen=True)
class ValidationSet:
    """The `targets` of validation rows, with their `weights` and an uncalibrated `head`."""

    head: ColumnHead
    targets: np.ndarray
    weights: FloatArray

    @classmethod
    def from_fold(
        cls, head: ColumnHead, fold: Fold, train_rows: InMemoryDataset, rows: InMemoryDataset
    ) -> Self:
        """Select the validation rows of `fold` from `rows`.

        A row has weight zero if the fold has no training row of its class in `train_rows`, since no
        network could predict it.
        """
        indices = fold.validation_indices
        targets = rows.targets[indices]
        weights = np.ones(len(indices)) if rows.weights is None else rows.weights[indices]
        if isinstance(head, ClassificationHead):
            weights = weights * np.isin(targets, train_rows.targets[fold.train_indices])
        return cls(head, targets, weights)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join `parts`, with weights that sum to 1. If all are zero, they become equal."""
        weights = np.concatenate([part.weights for part in parts])
        weights = weights if weights.any() else np.ones(len(weights))
        targets = np.concatenate([part.targets for part in parts])
        return cls(parts[0].head, targets, (weights / weights.sum()).astype(np.float32))

    def __getitem__(self, mask: NDArray[np.bool_]) -> Self:
        return self.concatenate(
            [replace(self, targets=self.targets[mask], weights=self.weights[mask])]
        )

    def remove_shifts(self, outputs: FloatArray) -> Self:
        """Return the targets that networks should predict, given any trend shifts in `outputs`."""
        head = self.head
        if not isinstance(head, DistributionHead) or not (
            trend := head.select_trend_outputs(outputs)
        ):
            return self
        supports = np.transpose([transform.support for transform in head.transforms])
        return replace(
            self, targets=np.clip((self.targets - trend.shifts) / trend.factors, *supports)
        )

    @functools.cached_property
    def _encoded_targets(self) -> list[FloatArray]:
        """The point targets and the quantile targets, each (row_count, target_count)."""
        encoded = self.head.encode_targets(self.targets)
        return [
            encoded[:, i::COLUMNS_PER_TARGET].astype(np.float32) for i in range(COLUMNS_PER_TARGET)
        ]

    def compute_loss_inputs(self, outputs: FloatArray) -> FloatArray:
        """Reduce network `outputs` to the values on which the loss depends.

        They are the probability of the true class, (row_count, 1), or the `VALIDATED_OUTPUTS` of
        each target, (3, row_count, target_count). Both are linear in `outputs`, so they can be
        averaged instead of the outputs.
        """
        if isinstance(self.head, DistributionHead):
            return np.stack([outputs[:, index::OUTPUTS_PER_TARGET] for index in VALIDATED_OUTPUTS])
        probabilities = self.head.decode_outputs(outputs)
        return np.take_along_axis(probabilities, self.targets[:, None], axis=1)

    def compute_row_losses(self, loss_inputs: FloatArray) -> FloatArray:
        """Return the log losses, or twice the point estimates' losses plus the pinball losses."""
        if not isinstance(head := self.head, DistributionHead):
            return np.asarray(compute_negative_log(np, loss_inputs))
        (points, *quantiles), (point_targets, quantile_targets) = loss_inputs, self._encoded_targets
        losses: FloatArray = 2 * LOSSES[head.loss].value(
            np, points, point_targets, head.objective.power
        )
        for index, values in zip(VALIDATED_OUTPUTS[1:], quantiles, strict=True):
            level = float(apply_logistic(np, compute_log_odds(index)))
            losses += PINBALL_WEIGHT * LOSSES["quantile"].value(np, values, quantile_targets, level)
        return losses

    def compute_loss(self, loss_inputs: FloatArray) -> float:
        """Return the weighted mean of `compute_row_losses`."""
        losses = self.compute_row_losses(loss_inputs)
        return float(np.einsum("i,ij->", self.weights, losses) / losses.shape[1])
