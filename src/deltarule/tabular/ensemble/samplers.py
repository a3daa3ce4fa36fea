"""Endless, resumable streams of shuffled training rows, from memory or from disk."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, final

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import ArrayDataset
from deltarule.tabular.out_of_core.buckets import BucketFile


class SamplerState(NamedTuple):
    """A sampler's position. `generator_state` is JSON, from before the current buffer's shuffle."""

    buffer_index: int
    offset: int
    generator_state: str


class Sampler(ABC):
    """Draws rows from a sequence of shuffled buffers, at most `max_block_rows` at a time."""

    max_block_rows = sys.maxsize

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator
        self._generator_state = generator.bit_generator.state
        self._buffer, self._buffer_index, self._offset = np.empty(0), -1, 0

    @abstractmethod
    def sample_block(self, row_count: int) -> tuple[ArrayDataset, IntArray]:
        """Return a dataset, and the indices of the next `row_count` rows in it."""

    @abstractmethod
    def _create_buffer(self, buffer_index: int) -> np.ndarray:
        """Return the shuffled contents of a buffer."""

    @property
    def state(self) -> SamplerState:
        """The position from which `restore_state` continues."""
        return SamplerState(self._buffer_index, self._offset, json.dumps(self._generator_state))

    def restore_state(self, state: SamplerState) -> None:
        """Continue from `state`, with the rows that its sampler would have drawn."""
        self._generator.bit_generator.state = json.loads(state.generator_state)
        self._load_buffer(state.buffer_index)
        self._offset = state.offset

    def _load_buffer(self, buffer_index: int) -> None:
        self._generator_state = self._generator.bit_generator.state
        self._buffer = self._create_buffer(buffer_index)
        self._buffer_index, self._offset = buffer_index, 0

    def _take_slices(self, row_count: int) -> list[np.ndarray]:
        """Return the next `row_count` entries, as one slice of each buffer that they span."""
        slices = []
        while row_count:
            if self._offset == len(self._buffer):
                self._load_buffer(self._buffer_index + 1)
            slices.append(self._buffer[self._offset : self._offset + row_count])
            self._offset += len(slices[-1])
            row_count -= len(slices[-1])
        return slices


@final
class InMemorySampler(Sampler):
    """A buffer is one epoch of `row_indices`.

    A row above the mean weight is repeated in proportion to it, because a weighted mean within a
    batch would limit its effect. A lighter row has its loss scaled instead: sampled rarely, a rate
    that was observed over a short exposure would give a rare and very large gradient.
    """

    def __init__(
        self,
        dataset: ArrayDataset,
        row_indices: IntArray,
        weights: FloatArray | None,
        generator: np.random.Generator,
    ) -> None:
        super().__init__(generator)
        self._dataset, self._row_indices = dataset, row_indices
        self._cumulative_weights = None
        if weights is not None:
            frequencies = np.maximum(weights, weights.mean())
            self._cumulative_weights = np.cumsum(frequencies / frequencies.mean())
            loss_weights = np.zeros(len(dataset))
            loss_weights[row_indices] = weights / frequencies
            self._dataset = replace(dataset, weights=loss_weights)

    def sample_block(self, row_count: int) -> tuple[ArrayDataset, IntArray]:
        return self._dataset, np.concatenate(self._take_slices(row_count))

    def _create_buffer(self, buffer_index: int) -> IntArray:
        row_indices = self._row_indices
        if self._cumulative_weights is not None:
            # Systematic resampling: each row occurs its expected count, rounded up or down.
            positions = np.arange(len(row_indices)) + self._generator.random()
            row_indices = row_indices[self._cumulative_weights[:-1].searchsorted(positions)]
        return self._generator.permutation(row_indices)


@final
class DiskSampler(Sampler):
    """A buffer is a fold's records in one bucket.

    Buckets have the same distribution, so they are read in order, starting at `first_bucket`.
    """

    def __init__(
        self,
        bucket_file: BucketFile,
        fold_index: int,
        first_bucket: int,
        generator: np.random.Generator,
        select_inputs: Callable[[ArrayDataset], ArrayDataset] = lambda rows: rows,
    ) -> None:
        super().__init__(generator)
        self._bucket_file, self._select_inputs = bucket_file, select_inputs
        self._fold_index, self._first_bucket = fold_index, first_bucket
        self.max_block_rows = bucket_file.slot_count

    def sample_block(self, row_count: int) -> tuple[ArrayDataset, IntArray]:
        rows = self._bucket_file.decode_records(self._take_slices(row_count))
        return self._select_inputs(rows), np.arange(row_count)

    def _create_buffer(self, buffer_index: int) -> FloatArray:
        bucket_index = self._first_bucket + buffer_index
        records, train_indices = self._bucket_file.read_bucket(bucket_index, self._fold_index)
        return records.take(self._generator.permutation(train_indices), axis=0)
