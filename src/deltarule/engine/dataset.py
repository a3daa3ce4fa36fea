"""Training rows as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deltarule.array_types import FloatArray, IntArray


def compute_mean_nonzero_count(inputs: Any) -> int | None:
    """Return the mean number of stored entries per row, or None if `inputs` is dense."""
    return None if isinstance(inputs, np.ndarray) else inputs.nnz // max(inputs.shape[0], 1)


@dataclass(frozen=True)
class ArrayDataset:
    """Inputs, targets and optional sample weights.

    Attributes
    ----------
    inputs : ndarray or SciPy sparse matrix of shape (row_count, input_count)
    targets : ndarray of shape (row_count, output_count)
        For a softmax layer, class indices of shape (row_count, 1).
    weights : ndarray of shape (row_count,) or None
        None weights all rows equally.
    """

    inputs: FloatArray
    targets: FloatArray
    weights: FloatArray | None = None

    def __len__(self) -> int:
        return int(self.inputs.shape[0])

    def __getitem__(self, row_indices: IntArray) -> "ArrayDataset":
        weights = None if self.weights is None else self.weights[row_indices]
        return ArrayDataset(self.inputs[row_indices], self.targets[row_indices], weights)

    @property
    def mean_nonzero_count(self) -> int | None:
        """The mean number of stored entries per row, or None if the inputs are dense."""
        return compute_mean_nonzero_count(self.inputs)

    @property
    def total_weight(self) -> float:
        """The sum of the sample weights."""
        return len(self) if self.weights is None else float(self.weights.sum())

    @property
    def active_row_count(self) -> int:
        """The number of rows with a nonzero weight."""
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    def select_active_rows(self, row_indices: IntArray) -> IntArray:
        """Return the elements of `row_indices` whose rows have a nonzero weight."""
        return row_indices if self.weights is None else row_indices[self.weights[row_indices] > 0]
