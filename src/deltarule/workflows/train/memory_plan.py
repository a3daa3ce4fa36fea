"""Decides whether a table is trained on in memory or from disk, and with how many threads."""

from dataclasses import dataclass

import numpy as np

from deltarule.errors import Message, MessagePart, Option
from deltarule.model.heads import ClassificationHead
from deltarule.resources.memory import MemoryBudget, estimate_reader_overhead
from deltarule.tables.features.sentinels import mask_sentinels
from deltarule.tables.io.spill_store import SpillStore
from deltarule.tables.table import LOW_CARDINALITY, RowIndices, Table
from deltarule.tabular.config import TableConfig
from deltarule.tabular.ensemble.hyperparameters import EFFORT_PRESETS
from deltarule.tabular.ensemble.search import DEFAULT_SEARCH_LIMITS, SearchLimits
from deltarule.tabular.out_of_core.buckets import BUCKET_BYTES
from deltarule.tabular.out_of_core.sampling import SpilledTargets, sample_row_indices
from deltarule.tabular.targets import MAX_CLASSES
from deltarule.tabular.task import select_task
from deltarule.workflows.train.memory_estimate import (
    MemoryEstimate,
    OutputCounts,
    estimate_sample_row_bytes,
)

MEASURED_ROW_COUNT = 256
SAMPLE_BYTES = 24_000_000
MIN_SAMPLE_ROWS = 2**10
SAMPLER_BYTES_PER_ROW = 24  # in each thread
MAX_READER_OVERHEAD = 10  # as a multiple of the table's size


@dataclass(frozen=True)
class TrainLimits:
    """The internal thresholds of a training run.

    Attributes
    ----------
    max_in_memory_rows : int or None
        A longer table stays on disk, even if it would fit in the memory budget.
    max_sample_rows : int
        The largest in-memory sample of a table on disk.
    bucket_bytes : int
        The size of each shuffle bucket of a table on disk.
    search : SearchLimits
    """

    max_in_memory_rows: int | None = None
    max_sample_rows: int = 2**16
    bucket_bytes: int = BUCKET_BYTES
    search: SearchLimits = DEFAULT_SEARCH_LIMITS


@dataclass(frozen=True)
class MemoryPlan:
    """How a run uses its memory.

    Attributes
    ----------
    sample_size : int or None
        The number of the table's rows that are held in memory, or None if all are.
    thread_count : int
    validation_size : int
        The maximum number of a validation file's rows that are held in memory.
    """

    sample_size: int | None
    thread_count: int
    validation_size: int = 0


def plan_classic_memory(
    store: SpillStore,
    config: TableConfig,
    model_name: str,
    memory: MemoryBudget,
    limits: TrainLimits,
) -> MemoryPlan:
    """Raise `InputError` unless the classic model `model_name` fits in `memory` with the table."""
    estimate, sample = _measure_table(store, config, memory)
    validation_size = _choose_validation_size(estimate, sample, config, limits)
    byte_count = estimate.estimate_classic_bytes() * (1 + validation_size / store.row_count)
    memory.require(
        _add_reader_overhead(int(byte_count), store),
        Message(Option("model", model_name), " loads the whole table, and"),
        Message("omit ", Option("model")),
    )
    return MemoryPlan(None, 1, validation_size)


def require_search_memory(store: SpillStore, config: TableConfig, memory: MemoryBudget) -> None:
    """Raise `InputError` if the networks for the rows read so far already exceed `memory`.

    Further rows only add levels, so the rest of the table need not be parsed.
    """
    sample = store.load_rows(np.arange(min(store.row_ranges[0].stop, MEASURED_ROW_COUNT)))
    estimate = _estimate_memory(store, sample, config, OutputCounts.from_counts(1, 0))[0]
    memory.require(
        sum(estimate.estimate_search_bytes(config)),
        f"Training on just the first {store.row_count:,} rows of this table",
        _suggest_smaller_search(config),
    )


def plan_memory(
    store: SpillStore,
    config: TableConfig,
    memory: MemoryBudget,
    core_count: int,
    limits: TrainLimits,
    stays_on_disk: bool = False,
) -> MemoryPlan:
    """Fit the default model's training into `memory`, or raise `InputError`.

    The storage mode is chosen for one thread, so that the model does not depend on `core_count`.
    `stays_on_disk` is for resuming a run that was out of core.
    """
    estimate, sample = _measure_table(store, config, memory)
    if EFFORT_PRESETS[config.effort].constructs_features:
        estimate = estimate.add_constructed_features()
    validation_size = _choose_validation_size(estimate, sample, config, limits)
    shared_bytes, thread_bytes = estimate.estimate_search_bytes(config, validation_size)

    def estimate_total_bytes(row_count: int, thread_count: int = 1) -> int:
        worker_bytes = thread_count * (thread_bytes + SAMPLER_BYTES_PER_ROW * row_count)
        data_bytes = estimate.estimate_data_bytes(row_count + validation_size)
        data_bytes += estimate.estimate_nested_bytes(config) if row_count == store.row_count else 0
        text = estimate.estimate_text_bytes(config, row_count)  # fitted before the search
        model_bytes = max(text.peak_bytes, text.retained_bytes + shared_bytes + worker_bytes)
        return _add_reader_overhead(data_bytes + model_bytes, store)

    row_count = store.row_count
    if (
        stays_on_disk
        or row_count > (limits.max_in_memory_rows or row_count)
        or estimate_total_bytes(row_count) > memory.available_bytes
    ):
        row_count = min(_choose_sample_size(estimate, sample, limits), row_count)
    memory.require(
        estimate_total_bytes(row_count), "Training on this table", _suggest_smaller_search(config)
    )
    thread_count = max(
        count
        for count in range(1, core_count + 1)
        if estimate_total_bytes(row_count, count) <= memory.available_bytes
    )
    return MemoryPlan(
        None if row_count == store.row_count else row_count, thread_count, validation_size
    )


def _choose_sample_size(estimate: MemoryEstimate, sample: Table, limits: TrainLimits) -> int:
    row_bytes = estimate_sample_row_bytes(sample, estimate.outputs.prediction_count)
    sample_size = max(2 ** int(np.log2(SAMPLE_BYTES / row_bytes + 1)), MIN_SAMPLE_ROWS)
    return int(min(sample_size, limits.max_sample_rows))


def _choose_validation_size(
    estimate: MemoryEstimate, sample: Table, config: TableConfig, limits: TrainLimits
) -> int:
    """Return `MemoryPlan.validation_size`. The file has not been read, so its length is unknown."""
    if config.holdout != "none":
        return 0
    max_size = max(estimate.row_count, MIN_SAMPLE_ROWS)
    return min(_choose_sample_size(estimate, sample, limits), max_size)


def _measure_table(
    store: SpillStore, config: TableConfig, memory: MemoryBudget
) -> tuple[MemoryEstimate, Table]:
    """Return the estimate for `store`, and the sample of rows from which it was made."""
    indices = sample_row_indices(store.row_count, MEASURED_ROW_COUNT, np.random.default_rng(0))
    # Long text can exceed the limit in this sample alone. Any plan holds `MIN_SAMPLE_ROWS` rows.
    min_fraction = min(MIN_SAMPLE_ROWS / store.row_count, 1)
    min_bytes = int(min_fraction * store.estimated_bytes)
    if min_bytes > 2 * memory.chunk_bytes:
        memory.require(2 * min_bytes, "Training on this table", "drop the columns with long text")
    outputs = _estimate_output_counts(store, config, indices)
    return _estimate_memory(store, store.load_rows(indices), config, outputs)


def _estimate_memory(
    store: SpillStore, sample: Table, config: TableConfig, outputs: OutputCounts
) -> tuple[MemoryEstimate, Table]:
    """Return the estimate for `store`, and its `sample` with the sentinels masked."""
    sample = sample.with_columns(
        mask_sentinels(column, config.missing) for column in sample.columns
    )
    non_input_names = {*config.non_input_columns, *config.drop, config.group}
    return MemoryEstimate.from_store(store, sample, non_input_names, outputs, config.text), sample


def _suggest_smaller_search(config: TableConfig) -> MessagePart:
    return "drop some columns" if config.effort == "fast" else Message("lower ", Option("effort"))


def _estimate_output_counts(
    store: SpillStore, config: TableConfig, sample_indices: RowIndices
) -> OutputCounts:
    """Return upper bounds on the model's outputs, before the task has been inferred."""
    first_indices = SpilledTargets(store, config.targets).first_occurrences
    distinct_count = len(first_indices)
    if config.task:
        has_classes = config.task == ClassificationHead.task
    else:
        has_classes = (
            store.types.has_text(config.targets[0]) or distinct_count <= 2 * LOW_CARDINALITY
        )
    class_count = distinct_count if has_classes and distinct_count <= 2 * MAX_CLASSES else 0
    task = config.task
    if class_count and not task:  # these rows have every distinct value, so they imply the task
        targets = store.load_rows(np.union1d(first_indices, sample_indices), config.targets)
        task = select_task(targets.columns, config)[0]
    target_count = 0 if task == ClassificationHead.task else len(config.targets)
    return OutputCounts.from_counts(max(class_count, 1), target_count)


def _add_reader_overhead(byte_count: int, store: SpillStore) -> int:
    max_overhead = MAX_READER_OVERHEAD * store.estimated_bytes
    return byte_count + min(estimate_reader_overhead(byte_count), max_overhead)
