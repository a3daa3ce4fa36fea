"""Estimates of the memory that text columns need. The factors were measured and rounded up."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from deltarule.tabular.text.fit import MAX_SCORE_COUNT
from deltarule.tabular.text.vocabulary import (
    MIN_COVERAGE,
    compute_prefix_length,
    compute_vocabulary_limit,
)

# Heaps' law: a vocabulary grows as the root of the text's length. The factor is for ASCII.
NGRAMS_PER_ROOT_BYTE = 65
BYTES_PER_PREFIX_SYMBOL = 16
BUFFER_BYTES = 8_000_000


class TextSize(NamedTuple):
    """The size of a text column in UTF-8, and its mean bytes per character.

    A script with more bytes per character has more distinct n-grams.
    """

    byte_count: float
    character_bytes: float


class TextMemory(NamedTuple):
    """The peak memory of `fit_text_columns`, and that of its result."""

    peak_bytes: int
    retained_bytes: int


def count_text_features(output_count: int) -> int:
    """Return an upper bound on a fitted `TextEncoder`'s width, for so many classes or targets."""
    return min(output_count, MAX_SCORE_COUNT) + 1


def estimate_text_memory(
    sizes: Sequence[TextSize], row_count: int, sample_size: int, output_count: int, part_count: int
) -> TextMemory:
    """Estimate for columns of these `sizes`, with `sample_size` of `row_count` rows in memory.

    The word n-grams are omitted, since they fit in the working copy that is budgeted for a table.
    """
    sampled_fraction = sample_size / row_count
    score_count = count_text_features(output_count) - 1
    temporary_bytes, retained_bytes = 0.0, 0.0
    for byte_count, character_bytes in sizes:
        ngram_count = min(
            NGRAMS_PER_ROOT_BYTE * character_bytes * math.sqrt(sampled_fraction * byte_count),
            compute_vocabulary_limit(score_count),
        )
        model_bytes = (part_count + 1) * ngram_count * 4 * (score_count + 3)
        character_count = byte_count / character_bytes
        symbol_count = min(character_count, compute_prefix_length(row_count) * row_count)
        symbol_count *= symbol_count >= MIN_COVERAGE * character_count
        matrix_bytes = BYTES_PER_PREFIX_SYMBOL * sampled_fraction * symbol_count
        temporary_bytes = max(temporary_bytes, BUFFER_BYTES + model_bytes + matrix_bytes)
        retained_bytes += model_bytes
    return TextMemory(int(temporary_bytes + retained_bytes), int(retained_bytes))
