"""The fitting of a schema's text encoders: one for new rows, and one for each part of the table."""

import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from msgspec.structs import replace as replace_fields

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import NgramMatrix, NgramRidge, ngrams
from deltarule.model.heads import ClassificationHead, ColumnHead, DistributionHead
from deltarule.tables.features.encoders import TextEncoder
from deltarule.tables.features.identifiers import UNPREDICTIVE_TEXT
from deltarule.tables.features.schema import Schema
from deltarule.tabular.dataset import Fold, InMemoryDataset
from deltarule.tabular.text.ridge import RidgeProblem
from deltarule.tabular.text.streaming import DiskRows, StreamingRidge
from deltarule.tabular.text.vocabulary import choose_prefix, fit_vocabulary, index_texts

MAX_SCORE_COUNT = 64
MAX_STANDARD_TARGET = 4.0
# Each pair of similar rows enters `Agreement.z_score` twice, so on noise its deviation is √2.
MIN_Z_SCORE = 3.0
MIN_REPEATED_FRACTION = 0.1
SCALE_PER_DEVIATION = 1.35  # the interquartile range of a normal, by which numbers are scaled


@dataclass(frozen=True)
class TextFit:
    """`schema` encodes new rows. For the rows of part i, `part_encoders[i]` replace its encoders.

    There are no `part_encoders` if no text is scored. `repeated_texts` has, for each scored column
    in which repeats are common, the texts that the sample has more than once.
    """

    schema: Schema
    part_encoders: Sequence[Mapping[str, TextEncoder]] = ()
    repeated_texts: Mapping[str, frozenset[str]] = field(default_factory=dict)

    @property
    def record_suffix(self) -> str:
        """Identifies the widths in a checkpoint, which a time limit can change on resuming."""
        widths = [item.width for item in self.schema.encoders if isinstance(item, TextEncoder)]
        return f"-{zlib.crc32(bytes(widths)):08x}" if widths else ""

    def encode_out_of_fold(self, chunk: InMemoryDataset, part_indices: IntArray) -> FloatArray:
        """Return `chunk.encode_inputs(schema)`, with each row's text scored by its part's model."""
        if not self.part_encoders:
            return chunk.encode_inputs(self.schema)
        width = sum(encoder.width for encoder in self.schema.encoders)
        inputs = np.empty((len(chunk), width), np.float32)
        for part_index in np.unique(part_indices):
            indices = np.flatnonzero(part_indices == part_index)
            schema = _replace_encoders(self.schema, self.part_encoders[part_index])
            inputs[indices] = chunk[indices].encode_inputs(schema)
        return inputs

    @property
    def nested_features(self) -> list[int]:
        """The indices in `encode_out_of_fold` of the features of the `repeated_texts` columns."""
        names = (item.name for item in self.schema.encoders for _ in range(item.width))
        return [index for index, name in enumerate(names) if name in self.repeated_texts]

    def compute_part_effects(self, chunk: InMemoryDataset) -> FloatArray:
        """Return the change in `nested_features` when a part is not learned from.

        The shape is (row_count, part_count, feature_count). It is 0 unless a row's text repeats.
        """
        blocks = []
        for encoder in self.schema.encoders:
            if encoder.name not in self.repeated_texts:
                continue
            assert isinstance(encoder, TextEncoder)
            column = chunk.table.by_name[encoder.name][chunk.row_indices]
            known = self.repeated_texts[encoder.name]
            is_known = np.array([text in known for text in encoder.read_texts(column)], bool)
            rows = np.flatnonzero(is_known[column.factorized[1]])
            repeated = column[rows]
            final, *others = (
                np.hstack(variant.encode(variant.parse_column(repeated)))
                for variant in (encoder, *(part[encoder.name] for part in self.part_encoders))
            )
            blocks.append(np.zeros((len(chunk), len(others), encoder.width), np.float32))
            blocks[-1][rows] = np.stack(others, axis=1) - final[:, None]
        return np.concatenate(blocks, axis=2)


def _replace_encoders(schema: Schema, encoders: Mapping[str, TextEncoder]) -> Schema:
    return replace(schema, encoders=tuple(encoders.get(old.name, old) for old in schema.encoders))


def load_text_kernels(schema: Schema) -> None:
    """Load or compile the kernels that `fit_text_columns` needs for `schema`, if any."""
    if any(isinstance(encoder, TextEncoder) for encoder in schema.encoders):
        (matrix, _), rows = next(TextEncoder("").iterate_matrices([])), np.arange(0)
        ridge = NgramRidge(matrix, rows, np.zeros((0, 1)), np.zeros(0))
        ridge.run_epoch(1.0, np.random.default_rng(0))
        matrix.sum_by_ngram(rows, matrix.multiply(ridge.weights, rows))


def fit_text_columns(
    sample: InMemoryDataset,
    schema: Schema,
    head: ColumnHead,
    parts: Sequence[Fold],
    thread_count: int,
    deadline: float,
    all_rows: DiskRows | None = None,
) -> TextFit:
    """Fit the unfitted text encoders of `schema` to `sample`, and to the training rows of `parts`.

    `deadline` is a value of `time.monotonic`, after which the solver does the least it can. If
    `sample` is only a sample, it gives the n-grams and the penalty, and `all_rows` the weights.
    """
    encoders = [encoder for encoder in schema.encoders if isinstance(encoder, TextEncoder)]
    if not encoders:
        return TextFit(schema)
    pool = ThreadPoolExecutor(thread_count)
    try:
        fitter = _ColumnFitter(sample, head, parts, all_rows, pool, deadline)
        variants = list(map(fitter.fit_encoders, encoders))
    finally:
        pool.shutdown(cancel_futures=True)
    final, *others = ({item.name: item for item in row} for row in zip(*variants, strict=True))
    schema = _exclude_constant_encoders(_replace_encoders(schema, final))
    scored = [encoder for encoder in final.values() if encoder.score_count]
    repeats = {encoder.name: _find_repeated_texts(encoder, sample) for encoder in scored}
    return TextFit(
        schema, others if scored else (), {name: texts for name, texts in repeats.items() if texts}
    )


def _exclude_constant_encoders(schema: Schema) -> Schema:
    """Exclude the text columns that predicted nothing, unless the table has no others."""
    names = [e.name for e in schema.encoders if isinstance(e, TextEncoder) and not e.alphabet_data]
    encoders = tuple(encoder for encoder in schema.encoders if encoder.name not in names)
    excluded = schema.excluded | dict.fromkeys(names, UNPREDICTIVE_TEXT)
    return replace(schema, encoders=encoders, excluded=excluded) if encoders else schema


def _find_repeated_texts(encoder: TextEncoder, sample: InMemoryDataset) -> frozenset[str]:
    """Return the texts that occur more than once, or none if they are in few of the rows."""
    column = sample.table.by_name[encoder.name][sample.row_indices]
    pairs = zip(encoder.read_texts(column), np.bincount(column.factorized[1]), strict=True)
    counts = {text: count for text, count in pairs if text and count > 1}
    is_common = sum(counts.values()) > MIN_REPEATED_FRACTION * len(sample)
    return frozenset(counts if is_common else ())


def _encode_targets(rows: InMemoryDataset, head: ColumnHead) -> FloatArray:
    """Return the targets of the scores, (row_count, score_count).

    A number is transformed to be nearly normal, so that a heavy tail does not decide the weights.
    """
    if isinstance(head, ClassificationHead):
        class_count = len(head.classes)
        if class_count > MAX_SCORE_COUNT:  # random codes are nearly orthogonal
            codes = np.random.default_rng(0).choice([0.0, 1.0], (class_count, MAX_SCORE_COUNT))
        else:
            codes = np.eye(class_count)[:, int(class_count == 2) :]
        return np.asarray(codes.astype(np.float32)[rows.targets])
    assert isinstance(head, DistributionHead)
    pairs = zip(head.transforms, rows.targets.T, strict=True)
    z = np.column_stack([transform.transform_values(values) for transform, values in pairs])
    return np.clip(z, -MAX_STANDARD_TARGET, MAX_STANDARD_TARGET)


@dataclass(frozen=True)
class _ColumnFitter:
    """The arguments of `fit_text_columns` that its columns share."""

    sample: InMemoryDataset
    head: ColumnHead
    parts: Sequence[Fold]
    all_rows: DiskRows | None
    pool: Executor
    deadline: float

    def fit_encoders(self, encoder: TextEncoder) -> list[TextEncoder]:
        """Return the encoder for new rows, and then that of each part."""
        encoder, problem, lengths = self._build_problem(encoder)
        penalty = problem.choose_penalty(self.parts)
        row_sets = [np.arange(len(self.sample)), *(part.train_indices for part in self.parts)]
        models = None
        if self.all_rows:
            moments = list(map(problem.compute_moments, row_sets))
            ridge = StreamingRidge(self.all_rows, encoder, problem, moments, self._encode_rows)
            models = ridge.fit_models(penalty)
        models = models or problem.fit_models(row_sets, penalty)

        scores = problem.compute_scores(self.parts, models[1:])
        if problem.measure_agreement(self.parts, scores).z_score < MIN_Z_SCORE:
            return [_remove_scores(encoder, problem, lengths)] * len(models)
        scaling = _fit_scaling([*scores.T, lengths])
        is_word = encoder.hashes[:, None] < ngrams.CHARACTER_OFFSET
        norms = np.where(is_word, 1, problem.matrix.character_norm).astype(np.float32)
        return [
            replace_fields(
                encoder,
                **scaling,
                idf_data=model.squared_idfs.astype("<f4").tobytes(),
                weight_data=(norms * model.weights).astype("<f4").tobytes(),
            )
            for model in models
        ]

    def _build_problem(self, encoder: TextEncoder) -> tuple[TextEncoder, RidgeProblem, FloatArray]:
        """Return `encoder` with a vocabulary, the sample's problem, and its ln(1 + word counts)."""
        column = self.sample.table.by_name[encoder.name][self.sample.row_indices]
        texts, codes = encoder.read_texts(column), column.factorized[1]
        row_counts, (targets, weights) = np.bincount(codes), self._encode_rows(self.sample)
        table_row_count = (self.all_rows or self.sample).row_count
        prefix_length, coverage = choose_prefix(texts, row_counts, table_row_count)
        expects_missing = bool(self.all_rows or encoder.find_missing(column).any())
        encoder = replace_fields(
            encoder, prefix_length=prefix_length, expects_missing=expects_missing
        )
        encoder = fit_vocabulary(encoder, texts, row_counts, targets.shape[1])
        sets, word_counts = index_texts(encoder, texts)
        # At full weight, the characters of a short prefix would drown the words of the whole text.
        matrix = NgramMatrix.from_sets(sets, encoder.squared_idfs, character_norm=coverage)
        problem = RidgeProblem(matrix, codes, targets, weights, self.pool, self.deadline)
        return encoder, problem, np.log1p(word_counts[codes])

    def _encode_rows(self, chunk: InMemoryDataset) -> tuple[FloatArray, FloatArray]:
        """Return the targets of `chunk`, and its weights relative to the sample's mean."""
        weights = (
            np.ones(len(chunk)) if chunk.weights is None else chunk.weights / self._mean_weight
        )
        return _encode_targets(chunk, self.head), weights

    @cached_property
    def _mean_weight(self) -> float:
        return float(self.sample.row_arrays["weights"].mean())


def _remove_scores(encoder: TextEncoder, problem: RidgeProblem, lengths: FloatArray) -> TextEncoder:
    """Return an encoder of the word count if that predicts a target, and otherwise a constant."""
    weights = problem.sample_weights
    terms = problem.compute_moments(np.arange(len(lengths))).compute_terms(problem.targets, weights)
    products = terms[:, 1:] * (lengths - np.average(lengths, weights=weights))[:, None]
    is_predicted = np.abs(products.sum(axis=0)) > MIN_Z_SCORE * np.linalg.norm(products, axis=0)
    if not is_predicted.any():  # with no alphabet, every word count is 0
        return TextEncoder(encoder.name, centers=(0.0,), scales=(1.0,))
    encoder = replace_fields(encoder, prefix_length=0, hash_data=b"", idf_data=b"")
    return replace_fields(encoder, **_fit_scaling([lengths]))


def _fit_scaling(features: Sequence[FloatArray]) -> dict[str, tuple[float, ...]]:
    """Return the `centers` and `scales` of a `TextEncoder` with these `features`."""
    deviations = (float(values.std(dtype=np.float64)) for values in features)
    return {
        "centers": tuple(float(values.mean(dtype=np.float64)) for values in features),
        "scales": tuple(
            SCALE_PER_DEVIATION * value if value > 1e-9 else 1.0 for value in deviations
        ),
    }
