"""Schema inference: the type of each column of a training table, and its fitted encoder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from deltarule.errors import (
    InputError,
    Message,
    MessagePart,
    Option,
    RowError,
    format_values,
    map_row_indices,
    quote_value,
)
from deltarule.tables.features.column_errors import merge_column_errors
from deltarule.tables.features.date_inference import (
    has_past_dates,
    infer_date_style,
    infer_shared_date_order,
    is_datetime_column,
)
from deltarule.tables.features.encoders import (
    CategoricalEncoder,
    DatetimeEncoder,
    Encoder,
    NumericEncoder,
    QuantityEncoder,
)
from deltarule.tables.features.fitters import (
    CategoricalFitter,
    DatetimeFitter,
    NumericFitter,
    TextFitter,
    TrainingRows,
)
from deltarule.tables.features.identifiers import ROW_COUNTER
from deltarule.tables.features.numeric_dates import PLACEHOLDERS, infer_number_format
from deltarule.tables.features.schema_options import DEFAULT_SCHEMA_OPTIONS, SchemaOptions
from deltarule.tables.features.sentinels import NO_DETECTION, detect_sentinels, mask_sentinels
from deltarule.tables.features.variants import find_exact_keys
from deltarule.tables.limits import validate_column_count
from deltarule.tables.parsing.dates import DateOrder
from deltarule.tables.table import Column, RowIndices, Table, normalize_column_name

Fitter: TypeAlias = NumericFitter | DatetimeFitter | CategoricalFitter | TextFitter

MAX_NUMERIC_CODES = 50  # more distinct numbers are measurements, however they are padded


class NumericSummary(NamedTuple):
    """Statistics of a numeric column's training rows, for display. They are not saved."""

    median: float
    missing_count: int
    notation: str = ""

    def __str__(self) -> str:
        missing = f", {self.missing_count:,} missing" if self.missing_count else ""
        return f"numeric{self.notation and ' '}{self.notation}, median {self.median:g}{missing}"


@dataclass(frozen=True)
class Schema:
    """How a model reads a table.

    Attributes
    ----------
    encoders : tuple of Encoder
        One for each column that the model reads.
    excluded : dict of str to str
        The reason that each other column is excluded.
    numeric_summaries : mapping of str to NumericSummary
        By column name. It is empty for a schema that is rebuilt from a saved model.
    notes : tuple of str or Message
        What the user should know about the columns that are not read as they are written.
    """

    encoders: tuple[Encoder, ...]
    excluded: dict[str, str]
    numeric_summaries: Mapping[str, NumericSummary] = field(default_factory=dict)
    notes: tuple[MessagePart, ...] = ()

    def describe_columns(self, order: Sequence[str]) -> dict[str, str]:
        """Return a description of each column: first those in `order`, then any others."""
        descriptions = {
            encoder.name: str(self.numeric_summaries.get(encoder.name) or encoder.summary)
            for encoder in self.encoders
        }
        descriptions |= {name: f"excluded: {reason}" for name, reason in self.excluded.items()}
        return {name: descriptions[name] for name in order if name in descriptions} | descriptions


def infer_schema(
    table: Table,
    row_indices: RowIndices,
    options: SchemaOptions = DEFAULT_SCHEMA_OPTIONS,
    chunks: Iterable[tuple[Table, RowIndices]] | None = None,
    targets: np.ndarray | None = None,
) -> Schema:
    """Infer each column's type from all rows of `table`, and fit its encoder on `row_indices`.

    If `table` is a sample, `chunks` yields every chunk of the full table with its training rows.
    They then determine the ranges, the missing values and the levels. `targets` are the class
    indices or the values of `row_indices`, which show whether variants and counters matter.
    """
    validate_column_count(len(table.columns))
    fitters, sentinel_counts = _create_fitters(TrainingRows(table, row_indices, targets, options))
    results: dict[str, Encoder | str] = {}
    errors: dict[str, RowError] = {}
    for chunk, chunk_indices in chunks or ():
        for name, fitter in fitters.items():
            try:
                with map_row_indices(chunk.source_indices):
                    fitter.update(chunk, chunk_indices)
            except RowError as error:
                errors.setdefault(name, error)
    for name, fitter in fitters.items():
        try:
            with map_row_indices(table.source_indices):
                results[name] = fitter.fit(is_included=name in options.include)
        except RowError as error:
            errors.setdefault(name, error)
    if errors:
        raise merge_column_errors(errors)
    if all(isinstance(result, str) for result in results.values()):
        # With no other feature, 1, 2, 3, ... is the independent variable of a curve.
        for name in [name for name in results if results[name] == ROW_COUNTER]:
            results[name] = fitters[name].fit(is_included=True)
    encoders = tuple(result for result in results.values() if not isinstance(result, str))
    excluded = {name: result for name, result in results.items() if isinstance(result, str)}
    if not encoders:
        raise _build_no_features_error(excluded, len(row_indices))
    summaries = {
        encoder.name: _summarize_numbers(encoder, fitter.missing_count)
        for encoder in encoders
        if isinstance(encoder, NumericEncoder)
        and isinstance(fitter := fitters[encoder.name], NumericFitter)
    }
    notes = _build_notes(encoders, sentinel_counts, options.monotonic)
    return Schema(encoders, excluded, summaries, notes)


def _create_fitters(rows: TrainingRows) -> tuple[dict[str, Fitter], dict[str, dict[str, int]]]:
    """Return the fitter for each column's type, and the counts of the sentinels that it has."""
    table, options = rows.table, rows.options
    # Sorted by name, so that the model does not depend on the order of the columns.
    names = sorted(table.by_name, key=lambda name: (normalize_column_name(name), name))
    columns = {
        name: mask_sentinels(table.by_name[name], options.missing)
        for name in names
        if name not in options.text
    }
    shared_order = infer_shared_date_order(columns.values())
    parsers = {name: infer_date_parser(columns[name], options, shared_order) for name in columns}
    numeric = {
        name: column
        for name, column in columns.items()
        if not parsers[name] and column.is_numeric and not _has_distinct_variants(column, rows)
    }
    sentinel_counts = {}
    if not options.keep_all_numeric:
        sentinel_counts = detect_sentinels(numeric.values(), options.missing)
    categorical_count = len(columns) - len(numeric) - sum(map(bool, parsers.values()))

    def create_fitter(name: str) -> Fitter:
        if name in options.text:
            return TextFitter(table.by_name[name])
        if parser := parsers[name]:
            return DatetimeFitter(parser, rows)
        if name in numeric:
            detected = () if name in options.monotonic else sentinel_counts.get(name, ())
            return NumericFitter(name, rows, (*options.sentinels, *detected))
        return CategoricalFitter(name, rows, categorical_count)

    return {name: create_fitter(name) for name in names}, sentinel_counts


def _has_distinct_variants(column: Column, rows: TrainingRows) -> bool:
    """Return whether the target tells equal numbers apart, such as the codes 1, 01 and 001."""
    may_hold_codes = column.kind == "text" and len(column.values) <= MAX_NUMERIC_CODES
    return may_hold_codes and bool(find_exact_keys(column, rows.indices, rows.targets))


def infer_date_parser(
    column: Column, options: SchemaOptions, shared_order: DateOrder | None = None
) -> DatetimeEncoder | None:
    """Return an unfitted encoder that can read the dates of `column`, or None if it has none.

    `column` has `options.missing` masked. `shared_order` is that of the table's other columns.
    """
    style, number_format, is_past, sentinels = None, None, False, options.sentinels
    if is_datetime_column(column):
        style = infer_date_style(column, options.dates, shared_order)
        is_past = has_past_dates(column, style)
    elif (
        column.is_numeric
        and not options.keep_all_numeric
        and (number_format := infer_number_format(column))
    ):
        sentinels += PLACEHOLDERS
    else:
        return None
    return DatetimeEncoder(
        column.name,
        training_range=(0, 0),
        calendar_features=(),
        has_missing_indicator=False,
        style=style,
        sentinels=sentinels,
        number_format=number_format,
        is_past=is_past,
        detects_year_first=True,
    )


def _summarize_numbers(encoder: NumericEncoder, missing_count: int) -> NumericSummary:
    notation = encoder.format.description if isinstance(encoder, QuantityEncoder) else ""
    return NumericSummary(encoder.center, missing_count, notation)


def _build_notes(
    encoders: Sequence[Encoder],
    sentinel_counts: Mapping[str, Mapping[str, int]],
    monotonic_names: Sequence[str],
) -> tuple[MessagePart, ...]:
    notes: list[MessagePart] = []
    names_by_sentinel: dict[str, list[str]] = {}
    for encoder in encoders:
        subject = f"Column {quote_value(encoder.name)}"
        if isinstance(encoder, QuantityEncoder):
            notes.append(f"{subject} is read as numbers {encoder.format.description}.")
        elif isinstance(encoder, DatetimeEncoder) and encoder.number_format:
            notes.append(f"{subject} is read as dates, from {encoder.number_format}.")
        elif isinstance(encoder, CategoricalEncoder) and encoder.exact_keys:
            variants = format_values(encoder.indices_by_variant, max_count=4)
            notes.append(f"{subject} has levels that differ only in case or padding: {variants}.")
        for sentinel in sentinel_counts.get(encoder.name, ()):
            if encoder.name in monotonic_names:
                text = f"{subject} is monotonic, so its outlier {sentinel} is read as a number. "
                text += "If it denotes a missing value, pass "
                notes.append(Message(text, Option("missing", [sentinel]), "."))
            else:
                names_by_sentinel.setdefault(sentinel, []).append(encoder.name)
    notes += (
        Message(
            f"The outlier {sentinel} is read as a missing value in "
            f"{format_values(names, max_count=5)}. If it is a real value, pass ",
            Option("missing", NO_DETECTION),
            ".",
        )
        for sentinel, names in names_by_sentinel.items()
    )
    return tuple(notes)


def _build_no_features_error(excluded: Mapping[str, str], row_count: int) -> InputError:
    reasons = format_values(f"{name}: {reason}" for name, reason in excluded.items())
    # scikit-learn's estimator checks search for "1 sample".
    return InputError(
        f"The table has no usable feature column{f' ({reasons})' if reasons else ''}. Besides the "
        "target, it needs a numeric, datetime, categorical or text column that is not constant"
        f"{', and so more than 1 sample' if row_count == 1 else ''}."
    )
