"""Reads the training table into a spill store, with one consistent type for each column."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from deltarule.errors import InputError, Message, Option
from deltarule.model.heads import ClassificationHead
from deltarule.resources import Resources
from deltarule.tables.features.row_order import may_hold_times
from deltarule.tables.file_layout import FileLayout
from deltarule.tables.frames import to_column, to_table
from deltarule.tables.io.chunking import ChunkBudget
from deltarule.tables.io.options import ReadOptions
from deltarule.tables.io.reader import TableReader
from deltarule.tables.io.record_indices import RecordIndexMap
from deltarule.tables.io.sources import TableSource
from deltarule.tables.io.spill_store import SpillStore
from deltarule.tables.io.text_chunk import TextChunk
from deltarule.tables.table import Table, match_column_names
from deltarule.tabular.config import TableConfig
from deltarule.tabular.out_of_core.sampling import sample_row_indices
from deltarule.tabular.targets import MAX_CLASSES
from deltarule.workflows.progress import ProgressCallback, track_chunks

TableValidator: TypeAlias = Callable[[SpillStore, TableConfig], None]

TYPE_INFERENCE_ROWS = 50_000
VALIDATED_CHUNK_COUNTS = 2, 8, 32, 128
TARGET_HINT = Message(
    "Pass one of them to ",
    Option("targets"),
    ". If they are data and not column names, pass ",
    Option("header", False),
    ".",
)

logger = logging.getLogger("deltarule")


@dataclass(frozen=True)
class IngestedTable:
    """A parsed table. `config` names its columns exactly as `layout` does."""

    store: SpillStore
    layout: FileLayout
    config: TableConfig
    record_index_map: RecordIndexMap


@contextlib.contextmanager
def ingest_table(
    source: TableSource,
    read_options: ReadOptions,
    config: TableConfig,
    resources: Resources,
    progress: ProgressCallback,
    validate_partial_table: TableValidator | None = None,
) -> Iterator[IngestedTable]:
    """Parse `source` into a scratch file. It is reread if a later chunk changes a column's type.

    `validate_partial_table` is called a few times on the rows so far, to reject a table early.
    """

    def read_pass(reader: TableReader, text_names: Sequence[str]) -> IngestedTable:
        store, layout, resolved_config = SpillStore(file), None, config
        record_index_map, time_names = RecordIndexMap(), list[str]()
        budget = ChunkBudget(resources.memory.chunk_bytes, memory=resources.memory)
        with track_chunks(reader.iterate_chunks(budget), progress) as chunks:
            for chunk in chunks:
                if validate_partial_table and len(store.row_ranges) in VALIDATED_CHUNK_COUNTS:
                    validate_partial_table(store, resolved_config)
                if layout is None:
                    resolved_config = _resolve_columns(config, chunk.column_names)
                    resolved_config = _declare_categories(resolved_config, chunk.categorical_names)
                    time_names = _find_dropped_times(chunk, resolved_config)
                store.append_chunk(_parse_chunk(chunk, resolved_config, text_names, time_names))
                record_index_map.append(chunk.row_indices, chunk.record_indices)
                input_names = set(store.column_names).difference(time_names)
                chunk_layout = chunk.build_layout(resolved_config.targets, input_names)
                layout = layout.merge(chunk_layout) if layout else chunk_layout
        assert layout
        return IngestedTable(store, layout, resolved_config, record_index_map)

    with resources.open_spooled_file() as file:
        table = TableReader(source, read_options, resources).read_reconciled(
            read_pass, _find_text_columns, logger.info
        )
        row_count, column_count = table.store.row_count, len(table.layout.column_names)
        logger.info(f"Read {row_count:,} rows and {column_count:,} columns from {source.name}.")
        yield table


def _resolve_columns(config: TableConfig, column_names: Sequence[str]) -> TableConfig:
    targets = match_column_names(config.targets, column_names, TARGET_HINT)
    return replace(config, targets=list(dict.fromkeys(targets))).resolve_columns(column_names)


def _declare_categories(config: TableConfig, declared_names: Sequence[str]) -> TableConfig:
    """Return `config` with the columns that the file declares categorical, as ARFF does."""
    assigned_names = {*config.drop, *config.categorical, *config.text, config.time}
    added_names = [name for name in declared_names if name not in assigned_names]
    return replace(config, categorical=[*config.categorical, *added_names])


def _find_dropped_times(chunk: TextChunk, config: TableConfig) -> list[str]:
    """Return the dropped columns that may show that the rows are in chronological order."""
    names = []
    for name in (
        set(config.drop) - {config.group, config.weight} if config.detects_time_order else ()
    ):
        with contextlib.suppress(InputError):  # a column of lists or bytes has no text
            if may_hold_times(to_column(chunk.parse_columns([name], [name]))):
                names.append(name)
    return names


def _parse_chunk(
    chunk: TextChunk, config: TableConfig, text_names: Sequence[str], time_names: Sequence[str]
) -> Table:
    """Parse the columns that training needs, and the dropped `time_names`.

    `text_names` stay text.
    """
    unused_names = set(config.drop) - {
        *config.non_input_columns,
        config.group,
        config.time,
        *time_names,
    }
    names = [name for name in chunk.column_names if name not in unused_names]
    # Possible class labels stay text: as numbers, 3.1 and 3.10 would be one class.
    has_classes = config.task == ClassificationHead.task
    label_names = [
        name for name in config.targets if chunk.has_text_labels(name, MAX_CLASSES, has_classes)
    ]
    group_names = [] if config.group in (None, config.time) else [str(config.group)]
    # A dropped column must raise no error, as an ambiguous number would.
    untyped_names = [name for name in time_names if not chunk.cells[name].dtype.is_temporal()]
    declared_names = [*config.categorical, *config.text]
    text_names = [*label_names, *group_names, *untyped_names, *declared_names, *text_names]
    padded_names = set(config.categorical) - {*config.targets, config.group}
    return to_table(chunk.parse_columns(names, text_names, config.missing, padded_names))


def _find_text_columns(table: IngestedTable) -> list[str]:
    """Return the label and categorical columns that some chunks parsed as numbers."""
    store, config = table.store, table.config
    indices = sample_row_indices(store.row_count, TYPE_INFERENCE_ROWS, np.random.default_rng(0))
    return store.types.find_text_columns(
        lambda name: store.load_rows(indices, [name]).columns[0],
        config.missing,
        config.targets,
        MAX_CLASSES,
    )
