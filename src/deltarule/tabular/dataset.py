"""Labeled rows of a table: the `Dataset` protocol, and its implementation in memory."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, final

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import ArrayDataset
from deltarule.errors import InputError, Message, RowError
from deltarule.evaluation.moments import Moments, TargetSummary
from deltarule.model.heads import ClassificationHead, ColumnHead
from deltarule.model.targets import LabeledRowFilter, TargetFormat, read_targets
from deltarule.tables.features.encoders import encode_table, hash_level
from deltarule.tables.features.schema import Schema, infer_schema
from deltarule.tables.features.schema_options import DEFAULT_SCHEMA_OPTIONS, SchemaOptions
from deltarule.tables.features.time_order import TimeKey
from deltarule.tables.table import Column, RowIndices, Table
from deltarule.tabular.config import TableConfig
from deltarule.tabular.out_of_core.buckets import BucketFile
from deltarule.tabular.targets import (
    build_classification_head,
    build_regression_head,
    infer_target_format,
)

# Reasons for excluding a column. They are stored in model files and exposed as `left_out_`.
DROPPED_REASON = "as asked"
GROUP_REASON = "it groups the rows"
FIRST_SINGLETON_GROUP_ID = 2**32  # above every `hash_level`
ZERO_WEIGHTS_MESSAGE = (
    "The weight is zero for every row with a target. At least one must be positive."
)


class Fold(NamedTuple):
    """Disjoint indices into an `InMemoryDataset`."""

    train_indices: RowIndices
    validation_indices: RowIndices


AssignFolds: TypeAlias = Callable[["InMemoryDataset"], list[Fold]]
EncodeChunk: TypeAlias = Callable[["InMemoryDataset", Sequence[Fold]], ArrayDataset]
SelectRows: TypeAlias = Callable[["InMemoryDataset"], "InMemoryDataset"]


class Dataset(Protocol):
    """Rows with targets: an `InMemoryDataset`, or an `out_of_core.dataset.DiskDataset`."""

    @property
    def sample(self) -> "InMemoryDataset":
        """The rows that are held in memory: all of them, or a representative sample."""

    @property
    def row_count(self) -> int:
        """The number of rows in all chunks."""

    def iterate_chunks(self, with_inputs: bool = True) -> Iterator["InMemoryDataset"]:
        """Yield every row, in chunks. Without `with_inputs`, their tables may have no columns."""

    def filter_rows(self, select: SelectRows) -> Self:
        """Return the rows that `select` keeps of the sample and of each chunk.

        It is called on every pass, and must not depend on the inputs, which a chunk may lack.
        """

    def summarize_targets(self) -> TargetSummary:
        """Return the weighted class counts or the weighted moments of all the targets."""

    def infer_schema(self, min_ordinal_levels: int | None = None) -> Schema:
        """Choose each column's encoder. See `SchemaOptions` for `min_ordinal_levels`."""

    def extend_folds(
        self, sample_folds: list[Fold], partition_count: int, generator: np.random.Generator
    ) -> AssignFolds:
        """Extend `sample_folds`, cut from `partition_count` partitions of `sample`, to all rows."""

    def open_buckets(
        self, assign_folds: AssignFolds, encode_chunk: EncodeChunk, generator: np.random.Generator
    ) -> contextlib.AbstractContextManager[BucketFile | None]:
        """Provide a file of the encoded training rows, unless they are all in memory."""


@final
@dataclass(frozen=True)
class InMemoryDataset:
    """A `Dataset` of the rows `row_indices` of `table`. Each array has one entry per such row.

    It also represents the sample and each chunk of a dataset on disk.

    Attributes
    ----------
    table : Table
        The input columns. Rows outside `row_indices` affect only the inferred column types.
    targets : ndarray
        Class indices, (row_count,), or values, (row_count, target_count).
    head : ClassificationHead or RegressionHead
        The head that parsed `targets`. A regression head is not yet scaled.
    excluded_columns : mapping
        The reason for each column that the configuration removed from `table`.
    groups, times : ndarray or None
        The group identifiers and the times, which constrain the splits.
    sort_times : ndarray or None
        The times by which the table was found to be sorted, or NaN. They select the test rows.
    """

    table: Table
    row_indices: RowIndices
    targets: np.ndarray
    head: ColumnHead
    schema_options: SchemaOptions = DEFAULT_SCHEMA_OPTIONS
    excluded_columns: Mapping[str, str] = field(default_factory=dict)
    weights: FloatArray | None = None
    groups: IntArray | None = None
    times: FloatArray | None = None
    sort_times: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.row_indices)

    def __getitem__(self, indices: RowIndices) -> "InMemoryDataset":
        return replace(self, **{name: array[indices] for name, array in self.row_arrays.items()})

    @property
    def row_arrays(self) -> dict[str, Any]:
        """The fields that have an entry for each row and are not None, by name."""
        names = "row_indices", "targets", "weights", "groups", "times", "sort_times"
        return {name: array for name in names if (array := getattr(self, name)) is not None}

    @property
    def inputs(self) -> Table:
        """The rows `row_indices` of `table`."""
        if len(self) == self.table.row_count and (np.diff(self.row_indices) > 0).all():
            return self.table
        return self.table[self.row_indices]

    @property
    def is_unconstrained(self) -> bool:
        """Whether the rows have neither groups nor times."""
        return self.groups is None and self.times is None

    @property
    def sample(self) -> "InMemoryDataset":
        return self

    @property
    def row_count(self) -> int:
        return len(self)

    def iterate_chunks(self, with_inputs: bool = True) -> Iterator["InMemoryDataset"]:
        yield self

    def filter_rows(self, select: SelectRows) -> "InMemoryDataset":
        return select(self)

    def summarize_targets(self) -> TargetSummary:
        if isinstance(self.head, ClassificationHead):
            return np.bincount(self.targets, self.weights, len(self.head.classes))
        return Moments.from_values(self.targets, self.weights)

    def infer_schema(
        self,
        min_ordinal_levels: int | None = None,
        all_chunks: Iterable[tuple[Table, RowIndices]] | None = None,
    ) -> Schema:
        """Choose each column's encoder.

        If these rows are a sample, `all_chunks` supplies the ranges, levels and missing values.
        """
        options = replace(self.schema_options, min_ordinal_levels=min_ordinal_levels)
        schema = infer_schema(self.table, self.row_indices, options, all_chunks, self.targets)
        return replace(schema, excluded=schema.excluded | dict(self.excluded_columns))

    def extend_folds(
        self, sample_folds: list[Fold], partition_count: int, generator: np.random.Generator
    ) -> AssignFolds:
        return lambda chunk: sample_folds

    def open_buckets(
        self, assign_folds: AssignFolds, encode_chunk: EncodeChunk, generator: np.random.Generator
    ) -> contextlib.AbstractContextManager[BucketFile | None]:
        return contextlib.nullcontext()

    def encode_inputs(self, schema: Schema) -> FloatArray:
        """Return `inputs` as a float32 matrix, in the order of `schema.encoders`."""
        return encode_table(schema.encoders, self.inputs, np.dtype(np.float32))

    def with_weights(self, weights: FloatArray, unit: float | None = None) -> "InMemoryDataset":
        """Return the rows of nonzero weight, with `weights` divided by `unit`.

        That is by default their maximum, so that no sum overflows.
        """
        weights = weights / (unit or find_max_weight([weights]))
        return replace(self, weights=weights)[np.flatnonzero(weights)]


def find_max_weight(chunks: Iterable[FloatArray]) -> float:
    """Return the largest weight in `chunks`, or raise `InputError` if it is zero."""
    max_weight = max(weights.max(initial=0.0) for weights in chunks)
    if max_weight == 0:
        raise InputError(ZERO_WEIGHTS_MESSAGE)
    return float(max_weight)


def build_dataset(
    table: Table,
    targets: Sequence[Column],
    config: TableConfig,
    convert_labels: Callable[[Column], Column] = lambda labels: labels,
    sampled_format: TargetFormat | None = None,
) -> InMemoryDataset:
    """Return the rows of `table` that have all their `targets`.

    `config` must have a `task` and resolved column names. `convert_labels` is applied to class
    labels before the classes are collected. If `table` is a sample, `sampled_format` is the format
    of the whole table, whose missing targets the caller reports.
    """
    excluded_columns = {name: DROPPED_REASON for name in config.drop if name != config.weight}
    if config.group is not None:
        excluded_columns[config.group] = GROUP_REASON
    inputs = table.with_columns(
        column.to_categorical() if column.name in config.categorical else column
        for column in table.drop_columns(excluded_columns).columns
    )
    with _add_input_errors(inputs, config.schema_options):
        target_format = sampled_format or infer_target_format(
            targets, inputs.columns, config.task, config.schema_options
        )
        targets = target_format.convert_columns(targets)
        row_filter = LabeledRowFilter(target_format)
        row_indices = row_filter.select_rows(targets)
        if sampled_format is None:
            row_filter.report_missing()
        head: ColumnHead
        if config.task == ClassificationHead.task:
            labels = convert_labels(targets[0][row_indices])
            head = build_classification_head(labels)
            target_values: np.ndarray = head.parse_targets(labels)
        else:
            head = build_regression_head(targets, target_format)
            target_values = read_targets(head, targets, row_indices)

    groups, times, options = None, None, config.schema_options
    if config.group is not None:
        group_column = table.by_name[config.group][row_indices]
        keys, key_ids = np.unique(np.array(group_column.keys, object), return_inverse=True)
        groups = compute_group_ids(group_column, key_ids, len(keys) + np.arange(len(row_indices)))
    if config.time is not None:
        times = TimeKey.from_table(table, config.time, options).compute_times(table, row_indices)
    return InMemoryDataset(
        inputs, row_indices, target_values, head, options, excluded_columns, None, groups, times
    )


@contextlib.contextmanager
def _add_input_errors(inputs: Table, options: SchemaOptions) -> Iterator[None]:
    """Extend an error about a target's cell with any about `inputs`, to report them in one run."""
    try:
        yield
    except RowError as error:
        try:
            infer_schema(inputs, np.arange(inputs.row_count), options)
        except RowError as input_error:
            suffix = Message(error.suffix, " ", input_error.message)
            raise RowError(error.prefix, error.row_index, suffix) from None
        except InputError:  # it is not about a cell
            raise error from None
        raise


def hash_groups(table: Table, group: str | None, row_indices: RowIndices) -> IntArray | None:
    """Return identifiers for the column `group` that are consistent across chunks."""
    if group is None:
        return None
    column = table.by_name[group][row_indices]
    key_ids = np.fromiter(map(hash_level, column.keys), np.int64)
    singleton_ids = FIRST_SINGLETON_GROUP_ID + table.get_source_indices(row_indices)
    return compute_group_ids(column, key_ids, singleton_ids)


def compute_group_ids(column: Column, key_ids: IntArray, singleton_ids: IntArray) -> IntArray:
    """Return each row's group identifier.

    `key_ids` has one for each of `column.keys`. A row with a missing key is a group by itself, and
    takes its entry of `singleton_ids`.
    """
    codes = column.factorized[1]
    return np.where(np.array(column.keys, object)[codes] == "", singleton_ids, key_ids[codes])
