"""Synthetic texts that contain n-grams of a `TextEncoder`'s vocabulary.

A model holds only hashes, and an export that ignored them would agree with it on unknown text. So a
beam search over the alphabet finds strings whose hashes are known.
"""

from collections.abc import Sequence

import numpy as np

from deltarule.array_types import IntArray
from deltarule.tables.features.encoders import TextEncoder

TEXT_COUNT, MAX_FRAGMENTS_PER_TEXT = 100, 30
MAX_WORD_LENGTH, BEAM_WIDTH, CANDIDATE_COUNT = 8, 50, 4000


def generate_texts(encoder: TextEncoder, rng: np.random.Generator) -> list[str]:
    """Return texts of known and unknown n-grams, some of them empty or above `max_length`."""
    code_points, symbols = encoder.alphabet.T
    # Characters with one symbol are equivalent, so the search needs only one of them.
    characters = _to_characters(code_points[np.unique(symbols, return_index=True)[1]])
    words, frequent_fragments = _search_words(encoder, characters, rng)
    pairs = _sample_concatenations([f"{word} " for word in words], words, rng)
    groups = [
        words,
        _select_best(pairs, _count_known_ngrams(encoder, pairs)[:, 0]),
        frequent_fragments,
        _to_characters(code_points),
        ["never seen", "NEVER,\tSEEN", "未见", "🦉", "e\u0301"],
    ]
    groups = [group for group in groups if group]

    def generate_text(fragment_count: int) -> str:
        chosen_groups = (groups[index] for index in rng.integers(len(groups), size=fragment_count))
        return " ".join(group[rng.integers(len(group))] for group in chosen_groups)

    texts = list(map(generate_text, rng.integers(1, MAX_FRAGMENTS_PER_TEXT, TEXT_COUNT)))
    truncated_text = texts[0].ljust(encoder.max_length - len(texts[1]) // 2) + texts[1]
    return [*texts, *["", " ", truncated_text] * 2]


def _search_words(
    encoder: TextEncoder, characters: list[str], rng: np.random.Generator
) -> tuple[list[str], list[str]]:
    """Return strings that are known words, and strings with many known character n-grams."""
    words: list[str] = []
    fragments: list[str] = []
    candidates = characters
    for length in range(1, MAX_WORD_LENGTH + 1):
        counts = _count_known_ngrams(encoder, candidates)
        words += _select_best(candidates, counts[:, 0])
        fragments += (beam := _select_best(candidates, counts.sum(axis=1)))
        if length == 1:  # a character with known n-grams is more likely to continue a word
            characters = np.repeat(characters, 1 + 10 * counts.sum(axis=1)).tolist()
        candidates = _sample_concatenations(beam, characters, rng)
    return words, fragments


def _to_characters(code_points: IntArray) -> list[str]:
    return [character for character in map(chr, code_points) if character.isprintable()]


def _count_known_ngrams(encoder: TextEncoder, texts: Sequence[str]) -> IntArray:
    """Return the numbers of known word and character n-grams, (len(texts), 2)."""
    sizes = [np.diff(matrix.offsets) for matrix, _ in encoder.iterate_matrices(texts)]
    return np.concatenate(sizes).reshape(-1, 2)


def _select_best(texts: Sequence[str], counts: IntArray) -> list[str]:
    """Return up to `BEAM_WIDTH` of `texts`, with the highest positive `counts`."""
    indices = np.argsort(-counts, kind="stable")[:BEAM_WIDTH]
    return [texts[index] for index in indices if counts[index]]


def _sample_concatenations(
    prefixes: Sequence[str], suffixes: Sequence[str], rng: np.random.Generator
) -> list[str]:
    """Return up to `CANDIDATE_COUNT` distinct concatenations of a random prefix and suffix."""
    if not (prefixes and suffixes):
        return []
    indices = rng.integers([len(prefixes), len(suffixes)], size=(CANDIDATE_COUNT, 2)).tolist()
    return list(dict.fromkeys(prefixes[i] + suffixes[j] for i, j in indices))
