"""The fitting of one column's encoder, by type.

A fitter is created from a table, which may be a sample. It then gets every chunk of the full table
in `update`, and `fit` returns the encoder or the reason to exclude the column. The reasons are
stored in model files.
"""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from deltarule.errors import map_row_indices
from deltarule.tables.features.column_statistics import (
    LevelStatistics,
    RangeStatistics,
    count_levels,
)
from deltarule.tables.features.encoders import (
    DatetimeEncoder,
    Encoder,
    QuantityEncoder,
    TextEncoder,
)
from deltarule.tables.features.encoders.categorical import fit_categorical_encoder
from deltarule.tables.features.encoders.datetimes import fit_datetime_encoder
from deltarule.tables.features.encoders.numeric import fit_numeric_encoder
from deltarule.tables.features.identifiers import (
    FREE_TEXT,
    IDENTIFIER,
    find_numeric_exclusion_reason,
    is_text_identifier,
)
from deltarule.tables.features.quantities import convert_quantities, select_example_rows
from deltarule.tables.features.schema_options import SchemaOptions
from deltarule.tables.features.sentinels import mask_sentinels
from deltarule.tables.features.text_detection import are_texts, has_repeated_levels
from deltarule.tables.features.time_zones import TimeZones
from deltarule.tables.features.variants import find_exact_keys
from deltarule.tables.frames import concatenate_columns
from deltarule.tables.table import INVALID_NUMBER_HINT, Column, RowIndices, Table


@dataclass(frozen=True)
class TrainingRows:
    """The rows `indices` of `table`, with their class indices or target values, if known."""

    table: Table
    indices: RowIndices
    targets: np.ndarray | None
    options: SchemaOptions


class _Examples(NamedTuple):
    """Rows of one chunk that are not plain numbers, with their indices in the full table."""

    column: Column
    source_indices: RowIndices
    is_training: NDArray[np.bool_]


class NumericFitter:
    """Fits a `NumericEncoder`, or a `QuantityEncoder` if some numbers have units or bounds.

    A quantity cannot be converted until all the units are known, so each chunk contributes the
    range of its plain numbers and a few examples of the rest.
    """

    def __init__(self, name: str, rows: TrainingRows, sentinels: tuple[str, ...]) -> None:
        self._name, self._rows, self._sentinels = name, rows, sentinels
        self._statistics = RangeStatistics()
        self._examples: list[_Examples] = []
        self.missing_count = 0

    def update(self, chunk: Table, row_indices: RowIndices) -> None:
        column = mask_sentinels(chunk.by_name[self._name], self._sentinels)
        numbers, is_text = column.parsed_numbers
        column.raise_if_invalid(np.isinf(numbers), "finite numbers", INVALID_NUMBER_HINT)
        self._statistics.update(numbers[row_indices[~is_text[row_indices]]])
        if is_text.any():
            subsets = np.flatnonzero(is_text), row_indices[is_text[row_indices]]
            indices = np.union1d(*(select_example_rows(column, subset) for subset in subsets))
            source_indices, is_training = (
                chunk.get_source_indices(indices),
                np.isin(indices, row_indices),
            )
            self._examples.append(_Examples(column[indices], source_indices, is_training))

    def fit(self, is_included: bool) -> Encoder | str:
        rows = self._rows
        column = mask_sentinels(rows.table.by_name[self._name], self._sentinels)
        source_indices = rows.table.get_source_indices(np.arange(len(column)))
        is_extreme = np.zeros(len(column), bool)
        if self._examples:
            parts = zip(_Examples(column, source_indices, is_extreme), *self._examples, strict=True)
            column = concatenate_columns(next(parts))
            source_indices, is_extreme = map(np.concatenate, parts)
        with map_row_indices(source_indices):
            if quantity_format := column.quantity_format:
                column = mask_sentinels(
                    convert_quantities(column, quantity_format), self._sentinels
                )
            numbers = column.to_numbers(INVALID_NUMBER_HINT)
        training_numbers = numbers[rows.indices]
        extremes = np.append(self._statistics.extremes, numbers[is_extreme])
        self.missing_count = self._statistics.missing_count or int(np.isnan(training_numbers).sum())
        fitted = fit_numeric_encoder(column, rows.indices, extremes, self._sentinels)
        if fitted is None:
            return "empty"
        encoder, distinct_count = fitted
        if quantity_format:
            encoder = QuantityEncoder.from_encoder(encoder, quantity_format)
        if is_included or rows.options.keep_all_numeric:
            return encoder
        if distinct_count == 1 and encoder.width == 1:
            return "constant"
        if quantity_format and quantity_format.dimensions:  # unlike 1st or 1,001, it is measured
            return encoder
        reason = find_numeric_exclusion_reason(
            self._name, training_numbers, source_indices[rows.indices], rows.targets, distinct_count
        )
        return reason or encoder


class DatetimeFitter:
    """Fits the range, the features and the time zones of `parser`."""

    def __init__(self, parser: DatetimeEncoder, rows: TrainingRows) -> None:
        self._parser, self._rows = parser, rows
        self._statistics, self._time_zones = RangeStatistics(), TimeZones()

    def update(self, chunk: Table, row_indices: RowIndices) -> None:
        self._statistics.update(self._read_local_clock(chunk)[row_indices])

    def fit(self, is_included: bool) -> Encoder | str:
        seconds = self._read_local_clock(self._rows.table)[self._rows.indices]
        parser = msgspec.structs.replace(self._parser, time_zones=self._time_zones)
        return fit_datetime_encoder(parser, np.append(seconds, self._statistics.extremes))

    def _read_local_clock(self, table: Table) -> np.ndarray:
        """Return each row's seconds on its own clock, and record its time zone."""
        column = table.by_name[self._parser.name]
        dates = self._parser.read_dates(column)
        self._time_zones = self._time_zones.merge(TimeZones.from_dates(dates))
        return self._time_zones.to_clock(dates, column)


class CategoricalFitter:
    """Fits a categorical encoder to the level counts of the chunks, or else of the table.

    The column is not masked, since a sentinel is a level like any other. If the counts show that it
    holds text, the result is an unfitted `TextEncoder`.
    """

    def __init__(self, name: str, rows: TrainingRows, categorical_count: int) -> None:
        self._name, self._rows = name, rows
        self._exact_keys = find_exact_keys(rows.table.by_name[name], rows.indices, rows.targets)
        self._statistics = LevelStatistics(categorical_count)

    def update(self, chunk: Table, row_indices: RowIndices) -> None:
        if self._statistics.counts is not None:
            column = chunk.by_name[self._name]
            self._statistics.update(count_levels(column, row_indices, self._exact_keys))

    def fit(self, is_included: bool) -> Encoder | str:
        rows, column = self._rows, self._rows.table.by_name[self._name]
        if column.kind == "other":
            if is_included:
                column.raise_if_unsupported()
            return "neither numbers nor text"
        counts = self._statistics.counts or count_levels(column, rows.indices, self._exact_keys)
        if len(counts) <= 1:
            return "constant" if any(counts) else "empty"
        if column.kind == "text" and are_texts(counts):
            if rows.options.learns_text:
                return TextEncoder(self._name)
            if not (is_included or has_repeated_levels(counts)):
                return FREE_TEXT
        elif column.kind == "text" and not is_included and is_text_identifier(counts):
            return IDENTIFIER
        has_all_levels = self._statistics.counts is not None
        return fit_categorical_encoder(
            self._name, counts, self._exact_keys, rows.options.min_ordinal_levels, has_all_levels
        )


@dataclass(frozen=True)
class TextFitter:
    """Gives the unfitted encoder of a column that is declared to hold text."""

    column: Column

    def update(self, chunk: Table, row_indices: RowIndices) -> None:
        chunk.by_name[self.column.name].raise_if_unsupported()

    def fit(self, is_included: bool) -> Encoder | str:
        self.column.raise_if_unsupported()
        return TextEncoder(self.column.name)
