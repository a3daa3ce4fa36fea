"""Sources of rows for the epoch loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from deltarule.array_types import IntArray
from deltarule.engine import ArrayDataset, shuffle_indices
from deltarule.training.state import TrainingState


class RowSource(Protocol):
    """Supplies each epoch's rows in one or more chunks."""

    @property
    def mean_nonzero_count(self) -> int | None:
        """The mean number of stored entries per row, or None if the inputs are dense."""

    def iterate_epoch(self, state: TrainingState) -> Iterator[tuple[ArrayDataset, IntArray]]:
        """Yield the chunks of one epoch, each with the order in which to train on its rows."""


@dataclass
class InMemoryRowSource:
    """Supplies `dataset`, or its `row_indices`, as one chunk. Only indices are shuffled."""

    dataset: ArrayDataset
    shuffle: bool = True
    row_indices: IntArray | None = None

    @property
    def mean_nonzero_count(self) -> int | None:
        return self.dataset.mean_nonzero_count

    def iterate_epoch(self, state: TrainingState) -> Iterator[tuple[ArrayDataset, IntArray]]:
        if state.row_order is None:
            indices = self.row_indices
            state.row_order = np.arange(len(self.dataset)) if indices is None else indices.copy()
        # As in scikit-learn, each epoch shuffles the previous epoch's order.
        if self.shuffle and state.generator and len(state.row_order) > 1:
            shuffle_indices(state.row_order, state.generator)
        yield self.dataset, state.row_order
