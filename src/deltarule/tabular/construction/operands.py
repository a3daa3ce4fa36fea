"""The columns whose pairs are tested."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.model.constructed import ConstructedFeatures, Operand
from deltarule.model.trends import Trend
from deltarule.tables.features.encoders import (
    CategoricalEncoder,
    DatetimeEncoder,
    Encoder,
    NumericEncoder,
)
from deltarule.tables.table import Table
from deltarule.tabular.construction.arithmetic import score_values
from deltarule.tabular.construction.crosses import score_cells
from deltarule.tabular.construction.residuals import Residuals

MAX_NUMBER_COUNT, MAX_DATE_COUNT, MAX_CATEGORY_COUNT = 64, 8, 20


@dataclass(frozen=True)
class OperandPool:
    """The operands of each kind that the columns of `encoders` offer."""

    encoders: Sequence[Encoder]
    numbers: list[Operand]
    dates: list[Operand]
    categories: list[Operand]

    @classmethod
    def from_encoders(
        cls, encoders: Sequence[Encoder], trends: Sequence[Trend], excluded_names: Collection[str]
    ) -> Self:
        """List the operands. A number is clamped where its trend continues the prediction."""
        pool = cls(encoders, [], [], [])
        trend_indices, date_origin = {trend.column_index for trend in trends}, None
        for index, encoder in enumerate(encoders):
            if encoder.name in excluded_names:
                continue
            if isinstance(encoder, NumericEncoder) and not encoder.is_binary:
                operand = Operand(index, encoder.center)
                if index in trend_indices and encoder.training_range:
                    lower, upper = np.clip(encoder.training_range, *operand.bounds).tolist()
                    operand = Operand(index, encoder.center, (lower, upper))
                pool.numbers.append(operand)
            elif isinstance(encoder, DatetimeEncoder) and encoder.style != "clock":
                date_origin = encoder.training_range[1] if date_origin is None else date_origin
                pool.dates.append(Operand(index, -date_origin))
            elif isinstance(encoder, CategoricalEncoder):
                pool.categories.append(Operand(index, 1))
        return pool

    @property
    def number_scales(self) -> list[float]:
        """The robust spread of each of `numbers`."""
        return [cast(NumericEncoder, self.encoders[op.column_index]).scale for op in self.numbers]

    @property
    def code_counts(self) -> list[int]:
        """The number of distinct codes of each of `categories`."""
        encoders = (self.encoders[operand.column_index] for operand in self.categories)
        return [len(cast(CategoricalEncoder, encoder).levels) + 1 for encoder in encoders]

    def read_operands(self, operands: Sequence[Operand], table: Table) -> FloatArray:
        """Return the values of `operands` in `table`, (operand_count, row_count)."""
        return ConstructedFeatures(tuple(operands)).read_operands(self.encoders, table).T

    def limit_by_relevance(self, table: Table, deviations: Residuals) -> Self:
        """Limit the operands of each kind to those that best explain `deviations` alone."""

        def keep_best(
            operands: list[Operand], count: int, score: Callable[[np.ndarray, Residuals], float]
        ) -> list[Operand]:
            if len(operands) <= count:
                return operands
            scores = [-score(self.read_operands([op], table)[0], deviations) for op in operands]
            return [operands[i] for i in sorted(np.argsort(scores, kind="stable")[:count])]

        return replace(
            self,
            numbers=keep_best(self.numbers, MAX_NUMBER_COUNT, score_values),
            dates=keep_best(self.dates, MAX_DATE_COUNT, score_values),
            categories=keep_best(self.categories, MAX_CATEGORY_COUNT, score_cells),
        )
