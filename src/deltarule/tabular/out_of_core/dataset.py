"""The `Dataset` of a table that does not fit in memory.

Column types and scales, fold boundaries, early stopping and ensemble selection use an in-memory
sample of the rows. Column statistics, training and scoring use every row.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import final

import numpy as np

from deltarule.engine import ArrayDataset
from deltarule.evaluation.moments import TargetSummary, summarize_targets
from deltarule.resources import Resources
from deltarule.tables.features.row_order import TimeColumns
from deltarule.tables.features.schema import Schema
from deltarule.tables.io.chunking import iterate_row_blocks
from deltarule.tables.io.spill_store import ObjectStore
from deltarule.tables.table import RowIndices, Table
from deltarule.tabular.dataset import AssignFolds, EncodeChunk, Fold, InMemoryDataset, SelectRows
from deltarule.tabular.out_of_core.buckets import BucketFile, count_copies, create_bucket_file
from deltarule.tabular.splitting import (
    HOLDOUT_PARTITION_COUNT,
    FoldAssigner,
    SplitDatasets,
    create_holdout_fold,
    create_split_error,
    split_dataset,
)

ENCODED_ROW_COPIES = 4  # that exist at once, on the way to a bucket
SUMMATION_BLOCK_ROWS = 2**16  # fixed, so that no sum depends on the chunk boundaries


@final
@dataclass(frozen=True)
class DiskDataset:
    """A `Dataset` whose rows are read from disk on every pass.

    Unless the rows have times, each has a group: from the `group` column, or else shared with its
    duplicates.

    Attributes
    ----------
    read_chunks : callable
        Yields every stored chunk, with the named input columns.
    bucket_bytes : int
        The approximate size of a bucket of encoded training rows.
    row_bytes : int
        The memory required to encode one row and to predict for it.
    """

    sample: InMemoryDataset
    read_chunks: Callable[[Sequence[str]], Iterator[InMemoryDataset]]
    resources: Resources
    bucket_bytes: int
    row_bytes: int = 1

    @functools.cached_property
    def row_count(self) -> int:
        return sum(map(len, self.read_chunks(())))

    def iterate_chunks(self, with_inputs: bool = True) -> Iterator[InMemoryDataset]:
        for chunk in self.read_chunks(list(self.sample.table.by_name) if with_inputs else ()):
            yield from self.subdivide_chunk(chunk)

    def subdivide_chunk(self, chunk: InMemoryDataset) -> Iterator[InMemoryDataset]:
        """Yield `chunk` in parts that can be encoded and predicted within the memory budget."""
        max_rows = max(self.resources.memory.chunk_bytes // self.row_bytes, 1)
        for start in range(0, len(chunk), max_rows):
            yield chunk[np.arange(start, min(start + max_rows, len(chunk)))]

    def summarize_targets(self) -> TargetSummary:
        head, targets = self.sample.head, self._iterate_blocks("targets")
        if self.sample.weights is None:
            return summarize_targets(head, targets)
        return summarize_targets(head, zip(targets, self._iterate_blocks("weights"), strict=True))

    def _iterate_blocks(self, name: str) -> Iterator[np.ndarray]:
        """Yield the per-row array `name` of all rows, in blocks of a fixed length."""
        arrays = (chunk.row_arrays[name] for chunk in self.read_chunks(()))
        return iterate_row_blocks(arrays, SUMMATION_BLOCK_ROWS)

    def infer_schema(self, min_ordinal_levels: int | None = None) -> Schema:
        chunks = self.read_chunks(list(self.sample.table.by_name))
        all_chunks = ((chunk.table, chunk.row_indices) for chunk in chunks)
        return self.sample.infer_schema(min_ordinal_levels, all_chunks)

    def extend_folds(
        self, sample_folds: list[Fold], partition_count: int, generator: np.random.Generator
    ) -> AssignFolds:
        return FoldAssigner(self, sample_folds, partition_count, generator).assign_folds

    @contextlib.contextmanager
    def open_buckets(
        self, assign_folds: AssignFolds, encode_chunk: EncodeChunk, generator: np.random.Generator
    ) -> Iterator[BucketFile]:
        """Write every row to a `BucketFile`, with one extra fold that trains on all rows."""
        mean_weight, record_count = None, self.row_count
        if self.sample.weights is not None:
            total_weight = sum(block.sum() for block in self._iterate_blocks("weights"))
            mean_weight = total_weight / self.row_count
            record_count = sum(
                int(count_copies(block / mean_weight).sum())
                for block in self._iterate_blocks("weights")
            )

        def encode_with_folds(chunk: InMemoryDataset) -> tuple[ArrayDataset, list[RowIndices]]:
            weights = None if mean_weight is None else chunk.row_arrays["weights"] / mean_weight
            folds = assign_folds(chunk)
            train_indices = [*(fold.train_indices for fold in folds), np.arange(len(chunk))]
            return replace(encode_chunk(chunk, folds), weights=weights), train_indices

        first_row, _ = encode_with_folds(self.sample[np.arange(1)])
        row_bytes = max(self.row_bytes, ENCODED_ROW_COPIES * first_row.inputs.nbytes)
        with create_bucket_file(
            map(encode_with_folds, replace(self, row_bytes=row_bytes).iterate_chunks()),
            record_count=record_count,
            input_count=first_row.inputs.shape[1],
            target_count=first_row.targets.shape[1],
            has_weights=mean_weight is not None,
            bucket_bytes=self.bucket_bytes,
            resources=self.resources,
            hash_seed=int(generator.integers(2**63)),
        ) as bucket_file:
            if not all(bucket_file.train_row_counts):
                raise create_split_error(self.sample)
            yield bucket_file

    def split_holdout(self, generator: np.random.Generator) -> SplitDatasets:
        """Return the training set and the test set, extended from a holdout split of the sample."""
        sample_fold = create_holdout_fold(self.sample, generator)
        assigner = FoldAssigner(self, [sample_fold], HOLDOUT_PARTITION_COUNT, generator)
        return split_dataset(self, lambda chunk: assigner.assign_folds(chunk)[0])

    def with_sort_times(
        self, time_order: TimeColumns, sample_table: Table, objects: ObjectStore
    ) -> "DiskDataset":
        """Return the same rows with `sort_times`, which are parsed once and saved in `objects`.

        `sample_table` is `sample.table` with every column, including the dropped ones.
        """
        offsets = [
            objects.save(time_order.parse_times(chunk.table)[chunk.row_indices])
            for chunk in self.read_chunks(time_order.names)
        ]

        def read_chunks(names: Sequence[str]) -> Iterator[InMemoryDataset]:
            for chunk, offset in zip(self.read_chunks(names), offsets, strict=True):
                yield replace(chunk, sort_times=objects.load(offset))

        sample_times = time_order.parse_times(sample_table)[self.sample.row_indices]
        sample = replace(self.sample, sort_times=sample_times)
        return replace(self, sample=sample, read_chunks=read_chunks)

    def filter_rows(self, select: SelectRows) -> "DiskDataset":
        sample = select(self.sample)
        if len(sample) == 0:
            raise create_split_error(self.sample)
        return replace(
            self, sample=sample, read_chunks=lambda names: map(select, self.read_chunks(names))
        )
