"""The out-of-fold residuals against which candidate features are tested."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import NDArray

from deltarule.array_types import FloatArray, IntArray
from deltarule.formulas.distribution import COLUMNS_PER_TARGET
from deltarule.model.heads import ClassificationHead, ColumnHead, DistributionHead
from deltarule.tables.table import RowIndices
from deltarule.tabular.dataset import InMemoryDataset

MAX_ROW_COUNT = 24_000
FALSE_POSITIVE_RATE = 0.01  # for all the candidates of one kind together
MAX_TESTED_OUTPUTS = 4  # the most frequent classes, or the first targets
MAX_RESIDUAL = 3.0  # in multiples of the root mean square error of a regression


@dataclass(frozen=True)
class Residuals:
    """Weighted errors of a model on rows that it did not train on.

    Attributes
    ----------
    row_indices, fold_indices : ndarray of shape (row_count,)
        Each row's index in the sample, and the fold that predicted it.
    values : ndarray of shape (row_count, output_count)
        Weight · (target − prediction), for one-hot classes or standardized targets.
    variances : ndarray of shape (row_count, output_count)
        The variance of each value, if the model is right.
    """

    row_indices: RowIndices
    fold_indices: IntArray
    values: FloatArray
    variances: FloatArray

    @classmethod
    def from_predictions(
        cls,
        sample: InMemoryDataset,
        head: ColumnHead,
        row_indices: RowIndices,
        fold_indices: IntArray,
        predictions: FloatArray,
    ) -> Self:
        """Compare the decoded `predictions` with the targets of the rows `row_indices`."""
        rows = sample[row_indices]
        if isinstance(head, DistributionHead):
            targets, estimates = (
                head.encode_point_targets(values)[:, :MAX_TESTED_OUTPUTS]
                for values in (rows.targets, predictions)
            )
            errors = targets - estimates
            limits = MAX_RESIDUAL * np.sqrt(np.mean(errors**2, axis=0))
            errors = errors.clip(-limits, limits)
            errors -= errors.mean(axis=0)
            variances = np.broadcast_to(errors.var(axis=0), errors.shape)
        else:
            classes = select_classes(sample)
            targets = (rows.targets[:, None] == classes).astype(np.float64)
            estimates = predictions[:, classes].astype(np.float64)
            errors, variances = targets - estimates, estimates * (1 - estimates)
        weights = 1.0 if rows.weights is None else rows.weights[:, None] / rows.weights.mean()
        return cls(row_indices, fold_indices, weights * errors, weights**2 * variances)

    def __len__(self) -> int:
        return len(self.row_indices)

    def __getitem__(self, rows: slice) -> Self:
        names = "row_indices", "fold_indices", "values", "variances"
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    @cached_property
    def test_terms(self) -> FloatArray:
        """`values`, `variances` and the squared `values` side by side, in column-major order."""
        return np.asfortranarray(np.hstack([self.values, self.variances, self.values**2]))

    def replace_with_deviations(self, targets: FloatArray) -> Self:
        """Return the residuals of a constant model, for these rows' standardized `targets`."""
        return replace(
            self, values=targets - targets.mean(axis=0), variances=np.ones(targets.shape)
        )


def encode_targets(sample: InMemoryDataset, head: ColumnHead) -> FloatArray:
    """Return the standardized one-hot classes, or the nearly normal values, that are tested."""
    if isinstance(head, DistributionHead):
        targets = head.encode_targets(sample.targets)[:, 1::COLUMNS_PER_TARGET]
    else:
        targets = (sample.targets[:, None] == select_classes(sample)).astype(np.float64)
    targets = targets[:, :MAX_TESTED_OUTPUTS] - targets[:, :MAX_TESTED_OUTPUTS].mean(axis=0)
    stds = targets.std(axis=0)
    standardized: FloatArray = targets / np.where(stds > 0, stds, 1)
    return standardized


def select_classes(sample: InMemoryDataset) -> IntArray:
    """Return the indices of the classes to test. Of two, one determines the other."""
    assert isinstance(sample.head, ClassificationHead)
    class_count = len(sample.head.classes)
    if class_count == 2:
        return np.array([1])
    counts = np.bincount(sample.targets, minlength=class_count)
    return np.argsort(-counts, kind="stable")[:MAX_TESTED_OUTPUTS]


def sum_by_bin(bins: IntArray, values: FloatArray, bin_count: int) -> FloatArray:
    """Return the sums of the rows of `values` in each bin, (bin_count, column_count)."""
    return np.column_stack([np.bincount(bins, column, bin_count) for column in values.T])


def is_exploratory(fold_indices: IntArray) -> NDArray[np.bool_]:
    """Mask the folds on whose rows a feature may be chosen without being significant.

    Such a choice fits their noise, so only the other folds can show that it helps.
    """
    return np.asarray(fold_indices % 2 == 0)


def compute_significance_threshold(candidate_count: int) -> float:
    """Return the z-score that the best of `candidate_count` useless candidates rarely exceeds."""
    return NormalDist().inv_cdf(1 - FALSE_POSITIVE_RATE / candidate_count)
