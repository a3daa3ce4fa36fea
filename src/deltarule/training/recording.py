"""Records an estimator's `history_`: a table with one row per update or per epoch."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import ArrayDataset, StepConfig
from deltarule.errors import InputError
from deltarule.formulas.losses import LOSSES
from deltarule.model.result_table import ResultTable
from deltarule.training.sources import RowSource
from deltarule.training.state import TrainingState

MAX_HISTORY_VALUES = 10_000_000
INTEGER_COLUMNS = "epoch", "row", "batch", "rows", "mistakes"


class HistoryRecorder:
    """Collects one row per `interval`, which is "update" or "epoch". Counters start at 1.

    A vector is expanded to numbered columns, such as x1 and x2. The last columns are the parameters
    after the row's update: b, w1, w2 for one unit; bj and wj_i for unit j of one layer; and bs_j
    and ws_j_i for layer s of several.
    """

    def __init__(self, interval: str) -> None:
        self.interval, self.records_updates = interval, interval == "update"
        self.epoch = 0
        self._column_names: list[str] = []
        self._rows: list[FloatArray] = []  # shared with forks, which may append to it
        self._row_count = 0

    def fork(self) -> Self:
        """Return a recorder that continues this history without changing this recorder's table."""
        clone = copy.copy(self)
        if len(self._rows) > self._row_count:  # An earlier fork has appended rows.
            clone._rows = self._rows[: self._row_count]
        return clone

    def append_row(
        self, remaining_row_count: int, matrices: Sequence[FloatArray], **columns: ArrayLike
    ) -> None:
        """Append `columns` and the parameters, where each matrix has a layer's biases in row 0.

        `remaining_row_count` counts this row and those known to follow, so that a history that
        would be too large fails immediately.
        """
        values = {
            name: np.ravel(_to_dense(column))
            for name, column in {"epoch": self.epoch, **columns}.items()
        }
        parameters = (matrix.T.ravel() for matrix in matrices)
        row = np.concatenate([*values.values(), *parameters], dtype=np.float64)
        if (len(self._rows) + remaining_row_count) * len(row) > MAX_HISTORY_VALUES:
            hint = "Record by epoch, train" if self.records_updates else "Train"
            raise InputError(
                f"The history would exceed its limit of {MAX_HISTORY_VALUES:,} values, at "
                f"{len(row):,} per row. {hint} for fewer epochs, or use a smaller model."
            )
        if not self._rows:
            self._column_names = [*_format_value_names(values), *_format_parameter_names(matrices)]
        self._rows.append(row)
        self._row_count += 1

    def to_table(self) -> ResultTable:
        """Return the recorded rows."""
        columns = zip(self._column_names, np.array(self._rows[: self._row_count]).T, strict=True)
        return ResultTable(
            {
                name: column.astype(int) if name in INTEGER_COLUMNS else column
                for name, column in columns
            }
        )


def _to_dense(values: Any) -> Any:
    return values.toarray() if hasattr(values, "toarray") else values


def _format_value_names(values: dict[str, np.ndarray]) -> Iterator[str]:
    for name, vector in values.items():
        if len(vector) > 1:
            yield from (f"{name}{index + 1}" for index in range(len(vector)))
        else:
            yield name


def _format_parameter_names(matrices: Sequence[FloatArray]) -> Iterator[str]:
    for layer_number, matrix in enumerate(matrices, 1):
        for unit_index, input_number in np.ndindex(matrix.T.shape):  # Input 0 is the bias.
            if len(matrices) > 1:
                subscripts = [layer_number, unit_index + 1]
            else:
                subscripts = [unit_index + 1] if matrix.shape[1] > 1 else []
            symbol, subscripts = (
                ("w", [*subscripts, input_number]) if input_number else ("b", subscripts)
            )
            yield symbol + "_".join(map(str, subscripts))


@dataclass(frozen=True)
class RecordingRowSource:
    """Wraps a `RowSource`, and records the result of each epoch or of each batch that it supplies.

    The column E is the sum of the rows' losses, each measured before its own update.
    """

    source: RowSource
    recorder: HistoryRecorder
    step_config: StepConfig
    max_epochs: int

    @property
    def mean_nonzero_count(self) -> int | None:
        return self.source.mean_nonzero_count

    def iterate_epoch(self, state: TrainingState) -> Iterator[tuple[ArrayDataset, IntArray]]:
        self.recorder.epoch += 1
        if self.recorder.records_updates:
            yield from self._iterate_batches(state)
        else:
            yield from self.source.iterate_epoch(state)
            remaining_count = self.max_epochs - state.epoch_count
            matrices = state.network.parameters.to_matrices()
            self.recorder.append_row(remaining_count, matrices, E=state.epoch_loss_sum)

    def _iterate_batches(self, state: TrainingState) -> Iterator[tuple[ArrayDataset, IntArray]]:
        """Yield one batch at a time, and record its update when the loop requests the next."""
        batch_size, matrices = self.step_config.batch_size, state.network.parameters.to_matrices()
        batch_number, previous_loss_sum = 0, 0.0
        for dataset, row_order in self.source.iterate_epoch(state):
            for start in range(0, len(row_order), batch_size):
                row_indices = row_order[start : start + batch_size]
                batch = dataset[row_indices]
                batch_number += 1
                columns: dict[str, ArrayLike] = {"batch": batch_number}
                if batch_size == 1:
                    y, d = state.network.predict(batch.inputs), batch.targets
                    if LOSSES[self.step_config.loss].takes_class_indices:
                        d = (d == np.arange(y.shape[1])).astype(y.dtype)
                    columns = {
                        "row": row_indices + 1,
                        "x": batch.inputs,
                        "d": d,
                        "y": y,
                        "e": d - y,
                    }
                yield batch, np.arange(len(batch))
                columns["E"] = state.epoch_loss_sum - previous_loss_sum
                remaining_count = -(-(len(row_order) - start) // batch_size)
                self.recorder.append_row(remaining_count, matrices, **columns)
                previous_loss_sum = state.epoch_loss_sum


def record_iteration(recorder: HistoryRecorder, state: TrainingState) -> None:
    """Record one iteration of a full-batch solver, which is both an update and an epoch."""
    recorder.epoch += 1
    recorder.append_row(1, state.network.parameters.to_matrices(), loss=state.losses[-1])
