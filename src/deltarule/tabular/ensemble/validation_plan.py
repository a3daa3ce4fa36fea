"""The choice of each fold's validation rows: a part of the table, or the user's own rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.model.heads import ColumnHead
from deltarule.model.input_order import InputOrder
from deltarule.model.trends import Extrapolator, Trend
from deltarule.tables.features.schema import Schema
from deltarule.tabular.dataset import Fold, InMemoryDataset
from deltarule.tabular.ensemble.validation import (
    MAX_VALIDATION_OUTPUTS,
    MAX_VALIDATION_ROWS,
    ValidationInputs,
    ValidationSet,
)


@dataclass(frozen=True)
class ValidationPlan:
    """The `folds` with their validation rows truncated to the limits, and those rows' data.

    `fold_sets` has each fold's targets, less any trend. `external_set` has the targets of
    `external_rows`, the user's.
    """

    folds: list[Fold]
    inputs: ValidationInputs
    fold_sets: list[ValidationSet]
    external_set: ValidationSet | None
    external_rows: InMemoryDataset | None

    @classmethod
    def from_folds(
        cls,
        sample: InMemoryDataset,
        sample_inputs: FloatArray,
        external_rows: InMemoryDataset | None,
        schema: Schema,
        head: ColumnHead,
        folds: Sequence[Fold],
        fold_trends: Sequence[Sequence[Trend]],
        generator: np.random.Generator,
    ) -> Self:
        """Validate each of the `folds` of `sample` on its own rows, or on all `external_rows`."""
        max_rows = min(MAX_VALIDATION_ROWS, MAX_VALIDATION_OUTPUTS // head.output_count)
        order = InputOrder.from_columns(schema.encoders)
        rows, inputs, external_inputs, external_set = sample, sample_inputs, None, None
        if external_rows is None:
            folds = [
                Fold(train, generator.permutation(held_out)[:max_rows]) for train, held_out in folds
            ]
        else:
            rows = external_rows[np.sort(generator.permutation(len(external_rows))[:max_rows])]
            inputs = external_inputs = order.reorder_inputs(rows.encode_inputs(schema))
            all_rows = Fold(np.arange(len(sample)), np.arange(len(rows)))
            external_set = ValidationSet.from_fold(head, all_rows, sample, rows)
            folds = [Fold(fold.train_indices, all_rows.validation_indices) for fold in folds]
        fold_sets = [ValidationSet.from_fold(head, fold, sample, rows) for fold in folds]

        extrapolators = []
        if fold_trends[0] and (external_rows is not None or sample.times is not None):
            extrapolators = [
                Extrapolator(trends, schema.encoders, order.permutation) for trends in fold_trends
            ]
        for index, extrapolator in enumerate(extrapolators):
            fold_inputs = inputs[folds[index].validation_indices]
            zeros = np.zeros((len(fold_inputs), head.output_count))
            outputs = extrapolator.append_outputs(
                zeros, fold_inputs, extrapolator.clamp_inputs(fold_inputs)
            )
            fold_sets[index] = fold_sets[index].remove_shifts(outputs)
        return cls(
            list(folds),
            ValidationInputs(external_inputs, extrapolators),
            fold_sets,
            external_set,
            None if external_rows is None else rows,
        )
