"""Construction of a `DiskDataset` from a `SpillStore`: its sample, and each chunk's targets."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltarule.array_types import IntArray
from deltarule.errors import map_row_indices
from deltarule.formulas.distribution import OUTPUTS_PER_TARGET
from deltarule.model.heads import ClassificationHead, ColumnHead, RegressionHead
from deltarule.model.targets import read_targets
from deltarule.resources import Resources, estimate_prediction_bytes
from deltarule.tables.features.encoders import TextEncoder
from deltarule.tables.features.schema import Schema
from deltarule.tables.features.time_order import TimeKey
from deltarule.tables.table import Table
from deltarule.tabular.config import TableConfig
from deltarule.tabular.dataset import InMemoryDataset, build_dataset, hash_groups
from deltarule.tabular.diagnostics import log_few_distinct_rows
from deltarule.tabular.duplicates import DuplicateDetector
from deltarule.tabular.ensemble.hyperparameters import MIN_EMBEDDED_LEVELS
from deltarule.tabular.out_of_core.dataset import DiskDataset
from deltarule.tabular.out_of_core.sampling import SpilledTargets, find_sparse_column_rows
from deltarule.tabular.targets import parse_numeric_labels
from deltarule.tabular.text.memory import count_text_features

BYTES_PER_CELL = 8


def build_disk_dataset(
    targets: SpilledTargets,
    config: TableConfig,
    sample_size: int,
    resources: Resources,
    bucket_bytes: int,
    generator: np.random.Generator,
) -> tuple[Table, DiskDataset, Schema]:
    """Return the sampled rows as they were read, the dataset, and the schema of all its rows."""
    store = targets.store
    table, sample = _load_sample(targets, config, sample_size, generator)
    time_key = None
    if config.time is not None:
        time_key = TimeKey.from_table(table, config.time, config.schema_options)

    def parse_row_arrays(chunk: Table) -> dict[str, Any]:
        """Return the per-row fields of the `InMemoryDataset` for `chunk`."""
        target_columns = targets.extract_columns(chunk)
        row_indices = targets.create_row_filter().select_rows(target_columns)
        with map_row_indices(chunk.source_indices):
            rows = InMemoryDataset(
                chunk,
                row_indices,
                read_targets(sample.head, target_columns, row_indices),
                sample.head,
                groups=hash_groups(chunk, config.group, row_indices),
                times=time_key.compute_times(chunk, row_indices) if time_key else None,
            )
        return targets.apply_weights(chunk, rows).row_arrays

    # The per-row arrays are parsed once and stored beside the columns, for every later pass.
    split_columns = [name for name in (config.group, config.time) if name is not None]
    array_offsets = [
        store.objects.save(parse_row_arrays(chunk))
        for chunk in store.iterate_chunks([*targets.non_input_names, *split_columns])
    ]

    def read_chunks(names: Sequence[str]) -> Iterator[InMemoryDataset]:
        for chunk, offset in zip(store.iterate_chunks(names), array_offsets, strict=True):
            yield replace(sample, table=chunk, **store.objects.load(offset))

    dataset = DiskDataset(sample, read_chunks, resources, bucket_bytes)
    schema = dataset.infer_schema(MIN_EMBEDDED_LEVELS)
    dataset = replace(
        dataset, row_bytes=estimate_row_bytes(len(table.columns), schema, sample.head)
    )

    if split_columns:
        sample_groups = hash_groups(table, config.group, sample.row_indices)
    else:
        group_duplicates = _create_duplicate_grouper(dataset, schema)
        for index, chunk in enumerate(read_chunks(list(sample.table.by_name))):
            arrays = store.objects.load(array_offsets[index])
            array_offsets[index] = store.objects.save(arrays | {"groups": group_duplicates(chunk)})
        sample_groups = group_duplicates(sample)
    return table, replace(dataset, sample=replace(sample, groups=sample_groups)), schema


def estimate_row_bytes(column_count: int, schema: Schema, head: ColumnHead) -> int:
    """Return the memory to load and encode one row of `column_count` cells, and predict for it."""
    text_width = count_text_features(head.output_count)
    input_count = sum(
        text_width if isinstance(encoder, TextEncoder) else encoder.width
        for encoder in schema.encoders
    )
    output_count = head.output_count
    if isinstance(head, RegressionHead):
        output_count = OUTPUTS_PER_TARGET * head.target_count
    return BYTES_PER_CELL * column_count + estimate_prediction_bytes(input_count, output_count)


def _load_sample(
    targets: SpilledTargets, config: TableConfig, sample_size: int, generator: np.random.Generator
) -> tuple[Table, InMemoryDataset]:
    """Return the sampled rows as they were read, and as a dataset."""
    sample_indices = targets.sample_labeled_rows(sample_size, generator)
    # These rows reveal rare classes and column types, but are not part of the sample.
    extra_indices = list(find_sparse_column_rows(targets.store, sample_indices))
    if config.task == ClassificationHead.task:
        extra_indices.append(targets.first_occurrences)
    table = targets.store.load_rows(np.unique(np.concatenate([sample_indices, *extra_indices])))
    with map_row_indices(table.source_indices):
        dataset = build_dataset(
            table.drop_columns(targets.non_input_names),
            [table.by_name[name] for name in targets.names],
            config,
            parse_numeric_labels,
            targets.format,
        )
    is_sampled = np.isin(table.get_source_indices(dataset.row_indices), sample_indices)
    return table, targets.apply_weights(table, dataset[np.flatnonzero(is_sampled)])


def _create_duplicate_grouper(
    dataset: DiskDataset, schema: Schema
) -> Callable[[InMemoryDataset], IntArray]:
    """Return a function that gives each row of a chunk the group of its duplicates."""
    detector = DuplicateDetector(dataset.sample.encode_inputs(schema), dataset.row_count)
    if detector.has_few_distinct_rows:
        log_few_distinct_rows()

    def group_duplicates(chunk: InMemoryDataset) -> IntArray:
        group_ids = (
            detector.compute_group_ids(
                part.encode_inputs(schema), part.table.get_source_indices(part.row_indices)
            )
            for part in dataset.subdivide_chunk(chunk)
        )
        return np.concatenate([np.empty(0, np.int64), *group_ids])

    return group_duplicates
