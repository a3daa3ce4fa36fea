"""Cross-fitting of the features that are learned from the target.

Such a feature would reveal a training row's own target. So the rows are divided into *parts*, and
the features of each part are learned from other parts.

That is not enough if rows repeat a text or a pair of levels. A network that recognizes the value
can learn its total target, from which a row's feature then subtracts exactly that row's part. So
the training rows of each fold get a *nested* version of such a feature, which omits the fold's
validation rows too. The validation loss then cannot gain from the subtraction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from deltarule.array_types import IntArray
from deltarule.tables.hashing import hash_to_buckets
from deltarule.tabular.dataset import Fold, InMemoryDataset

EARLY_PART_COUNT = 4


@dataclass(frozen=True)
class CrossFitting:
    """The parts of a dataset. The first are the validation rows of its cross-validation folds.

    Time-ordered folds do not validate on the early rows. Those form `EARLY_PART_COUNT` further
    parts, by group or else by period, which learn from each other.

    Attributes
    ----------
    parts : list of Fold
        For each part, the rows of the sample to learn from, and its own. Either may be empty.
    period_starts : ndarray
        The times that separate the early parts.
    """

    parts: list[Fold]
    period_starts: np.ndarray

    @classmethod
    def from_folds(cls, sample: InMemoryDataset, folds: Sequence[Fold]) -> Self:
        """Extend the cross-validation `folds` of `sample` to parts that cover all its rows."""
        if sample.times is None:
            return cls(list(folds), np.empty(0))
        early_times = np.delete(
            sample.times, np.concatenate([fold.validation_indices for fold in folds])
        )
        quantiles = np.arange(1, EARLY_PART_COUNT) / EARLY_PART_COUNT
        period_starts = np.quantile(early_times, quantiles, method="higher")
        return cls(cls([], period_starts).split_chunk(sample, folds), period_starts)

    def split_chunk(self, chunk: InMemoryDataset, folds: Sequence[Fold]) -> list[Fold]:
        """Return the rows of `chunk` in each of `parts`, given its cross-validation `folds`."""
        if chunk.times is None:
            return list(folds)
        part_indices = self.assign_parts(chunk, folds)
        is_early = part_indices >= len(folds)
        masks = (part_indices == len(folds) + index for index in range(EARLY_PART_COUNT))
        return [*folds, *(Fold(np.flatnonzero(is_early & ~m), np.flatnonzero(m)) for m in masks)]

    def assign_parts(self, chunk: InMemoryDataset, folds: Sequence[Fold]) -> IntArray:
        """Return each row's index into `parts`, given the cross-validation `folds` of `chunk`."""
        part_indices: IntArray
        if chunk.times is None:
            part_indices = np.zeros(len(chunk), np.int64)
        elif chunk.groups is None:
            part_indices = len(folds) + self.period_starts.searchsorted(chunk.times, "right")
        else:
            part_indices = len(folds) + hash_to_buckets(chunk.groups, EARLY_PART_COUNT, 0)
        for fold_index, fold in enumerate(folds):
            part_indices[fold.validation_indices] = fold_index
        return part_indices
