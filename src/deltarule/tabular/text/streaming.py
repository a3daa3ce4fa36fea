"""The ridge models of a table on disk, which learn from every row in bounded memory.

The rows' n-grams are written to a scratch file in small blocks. A *batch* is a random set of
blocks, so that a sorted table is mixed. Nothing depends on the lengths of the table's chunks.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.engine import NgramMatrix, NgramRidge, ngrams
from deltarule.resources.scratch import ScratchSpace
from deltarule.tables.features.encoders import TextEncoder
from deltarule.tables.io.chunking import iterate_row_blocks
from deltarule.tables.io.spill_store import ObjectStore
from deltarule.tabular.dataset import Fold, InMemoryDataset
from deltarule.tabular.text.ridge import (
    MAX_EPOCHS,
    TOLERANCE,
    LinearModel,
    RidgeProblem,
    TargetMoments,
    replace_idfs,
    weight_idfs,
)
from deltarule.tabular.text.vocabulary import concatenate_sets, index_texts

BLOCK_ROWS = 64
BATCH_BYTES = 2**22


class DiskRows(NamedTuple):
    """All `row_count` rows of a table. `iterate_parts` yields each chunk with its parts."""

    iterate_parts: Callable[[], Iterator[tuple[InMemoryDataset, Sequence[Fold]]]]
    row_count: int
    scratch: ScratchSpace


class _Batch(NamedTuple):
    """Column m of `weights` has the sample weights for model m, or 0 for a row that it skips."""

    matrix: NgramMatrix
    targets: FloatArray
    weights: FloatArray


@dataclass(frozen=True)
class StreamingRidge:
    """Trains a model on all `rows`, and one on the training rows of each part.

    `problem` is that of the sample, and `moments` are the sample's for each model. `encode_rows`
    returns a chunk's targets and sample weights, as `problem` has them.
    """

    rows: DiskRows
    encoder: TextEncoder
    problem: RidgeProblem
    moments: Sequence[TargetMoments]
    encode_rows: Callable[[InMemoryDataset], tuple[FloatArray, FloatArray]]

    def fit_models(self, penalty: float) -> list[LinearModel] | None:
        """Return the models, or None if the deadline comes before their first epoch ends."""
        scratch = self.rows.scratch
        with scratch.open_file() as block_file, scratch.open_file() as dual_file:
            store = ObjectStore(block_file)
            offsets = []
            for block in iterate_row_blocks(self._iterate_records(), BLOCK_ROWS):
                if time.monotonic() > self.problem.deadline:
                    return None
                sets = index_texts(self.encoder, block["text"].tolist())[0]
                offsets.append(store.save((sets, block["targets"], block["weights"])))
            element_count = len(self.problem.matrix.indices) / self.problem.matrix.row_count
            row_bytes = 4 * (element_count + len(self.moments) * (1 + len(self.moments[0].mean)))
            batch_count = min(
                math.ceil(self.rows.row_count * row_bytes / BATCH_BYTES), len(offsets)
            )
            batches = np.array_split(np.random.default_rng(0).permutation(offsets), batch_count)
            loaders = [partial(self._load_batch, store, batch.tolist()) for batch in batches]
            return self._train_models(loaders, dual_file, penalty)

    def _iterate_records(self) -> Iterator[np.ndarray]:
        """Yield each chunk as an array of records with a text, targets and weights."""
        dtype = [
            ("text", object),
            ("targets", np.float32, self.moments[0].mean.shape),
            ("weights", np.float32, (len(self.moments),)),
        ]
        for chunk, parts in self.rows.iterate_parts():
            column = chunk.table.by_name[self.encoder.name][chunk.row_indices]
            records = np.zeros(len(chunk), dtype)
            records["text"] = np.array(self.encoder.read_texts(column), object)[
                column.factorized[1]
            ]
            records["targets"], weights = self.encode_rows(chunk)
            row_sets = [np.arange(len(chunk)), *(part.train_indices for part in parts)]
            for model_index, indices in enumerate(row_sets):
                records["weights"][indices, model_index] = weights[indices]
            yield records

    def _load_batch(self, store: ObjectStore, offsets: Sequence[int]) -> _Batch:
        sets: Sequence[ngrams.NgramSets]
        sets, targets, weights = zip(*map(store.load, offsets), strict=True)
        base = self.problem.matrix
        matrix = NgramMatrix.from_sets(
            concatenate_sets(sets), base.squared_idfs, base.character_norm
        )
        return _Batch(matrix, np.concatenate(targets), np.concatenate(weights))

    def _create_models(self, loaders: Sequence[Callable[[], _Batch]]) -> list[LinearModel]:
        """Return models with zero weights, whose idfs reflect the relevance in all their rows."""
        idfs, score_count = self.problem.matrix.squared_idfs, len(self.moments[0].mean)
        sums = np.zeros((len(self.moments), len(idfs), 1 + score_count), np.float32)

        def add_sums(batch: _Batch, index: int) -> None:
            rows = np.flatnonzero(batch.weights[:, index])
            values = self.moments[index].compute_terms(
                batch.targets[rows], batch.weights[rows, index]
            )
            sums[index] += batch.matrix.sum_by_ngram(rows, values)

        for load_batch in loaders:
            list(self.problem.pool.map(partial(add_sums, load_batch()), range(len(sums))))
        return [
            LinearModel(weight_idfs(idfs, model_sums, moments), np.zeros_like(model_sums[:, 1:]))
            for model_sums, moments in zip(sums, self.moments, strict=True)
        ]

    def _train_models(
        self, loaders: Sequence[Callable[[], _Batch]], dual_file: IO[bytes], penalty: float
    ) -> list[LinearModel] | None:
        models = self._create_models(loaders)
        generators = np.random.default_rng(0).spawn(len(models))

        def run_steps(batch: _Batch, duals: FloatArray, index: int) -> float:
            model, rows = models[index], np.flatnonzero(batch.weights[:, index])
            ridge = NgramRidge(
                replace_idfs(batch.matrix, model.squared_idfs),
                rows,
                batch.targets[rows] - self.moments[index].mean,
                batch.weights[rows, index],
            )
            ridge.weights, ridge.duals = model.weights, duals[index, rows]
            gain = ridge.run_epoch(penalty, generators[index])
            duals[index, rows] = ridge.duals
            return gain

        total_gain = 0.0
        for epoch in range(MAX_EPOCHS):
            gain, offset = 0.0, 0
            for load_batch in loaders:
                if time.monotonic() > self.problem.deadline:
                    return models if epoch else None
                batch = load_batch()
                duals = np.zeros((len(models), *batch.targets.shape), np.float32)
                dual_file.seek(offset)
                dual_file.readinto(duals)  # type: ignore[attr-defined]
                gain += sum(
                    self.problem.pool.map(partial(run_steps, batch, duals), range(len(models)))
                )
                dual_file.seek(offset)
                offset += dual_file.write(duals.tobytes())
            total_gain += gain
            if gain <= TOLERANCE * total_gain:
                break
        return models
