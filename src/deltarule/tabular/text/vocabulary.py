"""The choice of a text column's alphabet and n-grams, which does not depend on the target."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from deltarule.array_types import IntArray
from deltarule.engine import ngrams
from deltarule.tables.features.alphabet import build_alphabet
from deltarule.tables.features.encoders import TextEncoder

MIN_NGRAM_ROWS = 2
MIN_VOCABULARY_LIMIT, MAX_VOCABULARY_LIMIT, MAX_WEIGHT_COUNT = 2**15, 2**18, 2**20
# Character n-grams outnumber words, and add little to a long text or a large table. So the prefix
# that gives them shrinks to keep this many symbols in total.
MAX_PREFIX_SYMBOLS = 2**22
MIN_PREFIX_LENGTH, MAX_PREFIX_LENGTH = 32, 512
MIN_COVERAGE = 0.25
MIN_MERGED_ENTRIES = 2**18


def compute_prefix_length(text_count: int) -> int:
    """Return the longest prefix for a column of `text_count` distinct texts."""
    return min(max(MAX_PREFIX_SYMBOLS // text_count, MIN_PREFIX_LENGTH), MAX_PREFIX_LENGTH)


def choose_prefix(
    texts: Sequence[str], row_counts: IntArray, table_row_count: int
) -> tuple[int, float]:
    """Return a `TextEncoder.prefix_length`, and the mean fraction of a text that it covers.

    `texts` are the distinct values in a sample of the table, with their `row_counts`.
    """
    length = compute_prefix_length(len(texts) * table_row_count // int(row_counts.sum()))
    text_lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    weights = row_counts * (text_lengths > 0)
    coverage = (weights * length / np.maximum(text_lengths, length)).sum() / max(weights.sum(), 1)
    return (length, float(coverage)) if coverage >= MIN_COVERAGE else (0, 0.0)


def compute_vocabulary_limit(score_count: int) -> int:
    """Return the maximum number of n-grams, each of which has `score_count` weights."""
    return min(max(MAX_WEIGHT_COUNT // score_count, MIN_VOCABULARY_LIMIT), MAX_VOCABULARY_LIMIT)


def fit_vocabulary(
    encoder: TextEncoder, texts: Sequence[str], row_counts: IntArray, score_count: int
) -> TextEncoder:
    """Return `encoder` with the most frequent n-grams of `texts`, but with no weights.

    `row_counts` has the number of rows of each text. The idf is 1 + ln((1 + rows) / (1 + rows with
    the n-gram)).
    """
    characters: set[str] = set()
    characters.update(*texts)
    alphabet_data = build_alphabet(characters).astype("<u4").tobytes()
    encoder = msgspec.structs.replace(encoder, alphabet_data=alphabet_data)
    hashes, counts = _count_ngrams(encoder, texts, row_counts)
    limit = compute_vocabulary_limit(score_count)
    kept = np.flatnonzero(counts >= MIN_NGRAM_ROWS)
    kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:limit]])
    idfs = 1 + np.log((1 + row_counts.sum()) / (1 + counts[kept]))
    return msgspec.structs.replace(
        encoder,
        hash_data=hashes[kept].astype("<u4").tobytes(),
        idf_data=(idfs**2).astype("<f4").tobytes(),
    )


def index_texts(encoder: TextEncoder, texts: Sequence[str]) -> tuple[ngrams.NgramSets, IntArray]:
    """Return the n-grams of `texts` as indices into `encoder.hashes`, and their word counts."""
    batches, word_counts = [], []
    for matrix, counts in encoder.iterate_matrices(texts):
        # The copy frees the batch's larger buffer.
        batches.append(ngrams.NgramSets(matrix.indices.astype(np.uint32), matrix.offsets))
        word_counts.append(counts)
    return concatenate_sets(batches), np.concatenate(word_counts)


def concatenate_sets(batches: Sequence[ngrams.NgramSets]) -> ngrams.NgramSets:
    """Return the sets of all `batches`, in order."""
    sizes = np.concatenate([np.diff(batch.offsets) for batch in batches])
    elements = np.concatenate([batch.elements for batch in batches])
    return ngrams.NgramSets(elements, np.append(0, sizes.cumsum()))


def _count_ngrams(
    encoder: TextEncoder, texts: Sequence[str], row_counts: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the distinct hashes in ascending order, and the number of rows with each."""
    entries, pending_count, start = [np.empty(0, np.uint64)], 0, 0
    for sets, word_counts in encoder.hash_texts(texts):
        counts = row_counts[start : start + len(word_counts)].astype(np.uint64)
        start += len(word_counts)
        hashes = sets.elements.astype(np.uint64)
        entries.append(hashes << np.uint64(32) | np.repeat(counts, np.diff(sets.offsets[::2])))
        pending_count += len(hashes)
        if pending_count > max(len(entries[0]), MIN_MERGED_ENTRIES):
            entries, pending_count = [_merge_entries(entries)], 0
    merged = _merge_entries(entries)
    return merged >> np.uint64(32), merged.astype(np.uint32).astype(np.int64)


def _merge_entries(blocks: list[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """Sum the counts of equal hashes. An entry is hash · 2³² + count, so one sort groups them."""
    entries = np.concatenate(blocks)
    entries.sort()
    hashes = (entries >> np.uint64(32)).astype(np.uint32)
    starts = np.flatnonzero(np.append(len(hashes) > 0, hashes[1:] != hashes[:-1]))
    counts = np.add.reduceat(entries.astype(np.uint32), starts, dtype=np.uint32)
    merged: NDArray[np.uint64] = hashes[starts].astype(np.uint64) << np.uint64(32) | counts
    return merged
