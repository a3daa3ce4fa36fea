"""A plain Python implementation of the n-grams of a text, and generators of text tables."""

import itertools
import re

import numpy as np

from deltarule.tables.features.alphabet import build_alphabet
from deltarule.tables.features.encoders import TextEncoder

MODULUS, MULTIPLIER, PAIR_MULTIPLIER = 2**31 - 1, 1_583_458_089, 784_588_716


def hash_text(text, encoder):
    """Return the set of word hashes, the set of character hashes, and the word count."""
    alphabet = dict(encoder.alphabet.tolist())
    symbols = [alphabet.get(ord(character), 0) for character in text[: encoder.max_length]]
    symbols = [0, *(symbol for symbol in symbols if symbol != 1), 0]
    symbols = [s for i, s in enumerate(symbols) if s or i == 0 or symbols[i - 1]]
    kinds = "".join("w" if symbol % 2 else "l" if symbol else " " for symbol in symbols)
    words = [
        sum(s * MULTIPLIER ** (i % 32 + 1) for i, s in enumerate(symbols[slice(*match.span())]))
        % MODULUS
        for match in re.finditer("w|l+", kinds)
    ]
    pairs = {(a * PAIR_MULTIPLIER + b) % MODULUS for a, b in itertools.pairwise(words)}
    prefix, characters = symbols[: encoder.prefix_length], set()
    for length in (2, 3, 4):
        for start in range(len(prefix) - length + 1):
            terms = (s * MULTIPLIER ** (length - i) for i, s in enumerate(prefix[start:][:length]))
            characters.add((MULTIPLIER**length + sum(terms)) % MODULUS + 2**31)
    return {*words, *pairs}, characters, len(words)


def compute_tfidf(texts, encoder):
    """Return the dense TF-IDF matrix of `texts`, (len(texts), len(encoder.hashes))."""
    matrix = np.zeros((len(texts), len(encoder.hashes)))
    for row, text in enumerate(texts):
        for hashes in hash_text(text, encoder)[:2]:
            values = np.isin(encoder.hashes, list(hashes)) * np.sqrt(encoder.squared_idfs)
            matrix[row] += values / (np.linalg.norm(values) or 1)
    return matrix


def create_random_encoder(name, texts, score_count, prefix_length=20):
    """Return an encoder with random weights for about half of the n-grams of `texts`."""
    generator = np.random.default_rng(0)
    fields = {
        "prefix_length": prefix_length,
        "alphabet_data": build_alphabet("".join(texts)).tobytes(),
    }
    sets = (hashes for text in texts for hashes in hash_text(text, TextEncoder(name, **fields))[:2])
    hashes = np.array(sorted(set().union(*sets)), "<u4")[::2]
    return TextEncoder(
        name,
        centers=tuple(generator.normal(size=score_count + 1).tolist()),
        scales=tuple(generator.uniform(0.5, 2, score_count + 1).tolist()),
        hash_data=hashes.tobytes(),
        idf_data=generator.uniform(1, 9, len(hashes)).astype("<f4").tobytes(),
        weight_data=generator.normal(size=(len(hashes), score_count)).astype("<f4").tobytes(),
        **fields,
    )


def generate_reviews(row_count, seed=0, word_count=8):
    """Return unique reviews, and each one's standardized sum of its words' sentiments."""
    vocabulary_generator, generator = np.random.default_rng(100), np.random.default_rng(seed)
    letters = vocabulary_generator.choice(list("abcdefghijklmnopqrstuvwxyz"), (150, 6))
    words, sentiments = list(map("".join, letters)), vocabulary_generator.normal(size=len(letters))
    indices = generator.integers(len(words), size=(row_count, word_count))
    reviews = [" ".join(words[index] for index in row) for row in indices]
    return reviews, (sentiments - sentiments.mean())[indices].sum(axis=1) / np.sqrt(word_count)
