"""The holdout set of a table whose rows are in chronological order.

Unlike a split by the `time` option, it is not requested, so it accepts any table: a row that does
not suit it is a training row, and a table that does not suit it is split at random.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from deltarule.array_types import IntArray
from deltarule.errors import InputError
from deltarule.model.heads import ClassificationHead
from deltarule.tabular.dataset import Dataset, Fold, InMemoryDataset
from deltarule.tabular.ensemble.hyperparameters import MIN_EMBEDDED_LEVELS
from deltarule.tabular.splitting import (
    GROUP_SLOT_COUNT,
    HOLDOUT_PARTITION_COUNT,
    hash_groups_to_slots,
)

# Rows of equal time stay on one side, so the holdout set can be far from a fifth of the rows.
MIN_TEST_FRACTION, MIN_TRAIN_FRACTION = 0.05, 0.5
MIN_TRAIN_ROWS_PER_CLASS = 2  # a stratified validation split needs one for each side
MIN_TRAIN_GROUPS = 2


@dataclass(frozen=True)
class LatestRows:
    """Holds out the rows from `start_time` on, except those of the `late_classes`.

    Those classes have too few earlier rows to train on. If the rows have groups, `has_train_group`
    marks the hash slot of each group in the training set, whose later rows are in neither set. So
    are the rows from `end_time` on.
    """

    start_time: float
    late_classes: IntArray
    end_time: float = math.inf
    has_train_group: NDArray[np.bool_] | None = None

    @classmethod
    def select_holdout(cls, dataset: Dataset, has_groups: bool) -> Self | None:
        """Select about a fifth of the rows, or return None if no start time gives a usable split.

        `dataset` has `sort_times`. If it `has_groups`, each group is kept on one side.
        """
        sample = dataset.sample
        times = sample.row_arrays["sort_times"]
        start_times, counts = np.unique_counts(times[~np.isnan(times)])
        if len(start_times) < 2:
            return None
        test_counts = counts[::-1].cumsum()[::-1]
        size_errors = np.abs(np.log(test_counts * HOLDOUT_PARTITION_COUNT / len(sample)))
        start_time = float(start_times[1 + size_errors[1:].argmin()])
        selector = cls.select_period(dataset, has_groups, start_time)
        train_groups = selector.has_train_group
        if train_groups is not None and np.count_nonzero(train_groups) < MIN_TRAIN_GROUPS:
            return None
        is_train, is_test = selector.compute_masks(sample)
        if is_train.mean() < MIN_TRAIN_FRACTION or is_test.mean() < MIN_TEST_FRACTION:
            return None
        try:
            sample[np.flatnonzero(is_train)].infer_schema(MIN_EMBEDDED_LEVELS)
        except InputError:  # every column is constant until `start_time`
            return None
        return selector

    @classmethod
    def select_period(
        cls, dataset: Dataset, has_groups: bool, start_time: float, end_time: float = math.inf
    ) -> Self:
        """Select the rows from `start_time` until `end_time`."""
        sample, late_classes = dataset.sample, np.empty(0, np.intp)
        if isinstance(sample.head, ClassificationHead):
            early_targets = sample.targets[~(sample.row_arrays["sort_times"] >= start_time)]
            early_counts = np.bincount(early_targets, minlength=len(sample.head.classes))
            late_classes = np.flatnonzero(early_counts < MIN_TRAIN_ROWS_PER_CLASS)
        selector = cls(start_time, late_classes, end_time)
        if not has_groups:
            return selector
        has_train_group = np.zeros(GROUP_SLOT_COUNT, bool)
        for chunk in dataset.iterate_chunks(with_inputs=False):
            is_train, _ = selector.compute_masks(chunk)
            has_train_group[hash_groups_to_slots(chunk)[is_train]] = True
        return replace(selector, has_train_group=has_train_group)

    def compute_masks(self, chunk: InMemoryDataset) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return masks of the training rows and of the test rows of `chunk`."""
        times = chunk.row_arrays["sort_times"]
        is_late = times >= self.start_time
        if len(self.late_classes):
            is_late &= ~np.isin(chunk.targets, self.late_classes)
        is_test = is_late & (times < self.end_time)
        if self.has_train_group is not None:
            is_test &= ~self.has_train_group[hash_groups_to_slots(chunk)]
        return ~is_late, is_test

    def assign_fold(self, chunk: InMemoryDataset) -> Fold:
        """Return the training rows and the test rows of `chunk`."""
        return Fold(*map(np.flatnonzero, self.compute_masks(chunk)))
