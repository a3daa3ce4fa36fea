"""Hashed word and character n-grams. Every constant here is part of the model file format.

A text is a sequence of *symbols*. `IGNORED` ones are removed, a `SEPARATOR` is added at each end,
and each run of separators becomes one. An odd symbol is a word by itself, and so is each maximal
run of even symbols other than separators. With all arithmetic modulo `MODULUS`, the hashes are:

- of a word s₀ s₁ …: Σ sᵢ · `POSITION_MULTIPLIERS`[i mod 32]
- of two consecutive words with the hashes a and b: a · `PAIR_MULTIPLIER` + b
- of n consecutive symbols, for n in `CHARACTER_NGRAM_LENGTHS`: h = 1, then h = (h + s) ·
  `MULTIPLIER` for each symbol s. `CHARACTER_OFFSET` is added to the result, after the modulus.

No product exceeds an int64, so ONNX's integer operators can compute the same hashes.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from deltarule.array_types import IntArray
from deltarule.engine.cpu.codegen.jit import jit_inline
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.memory.allocation import as_kernel_array

Uint32Array: TypeAlias = NDArray[np.uint32]

SEPARATOR, IGNORED = 0, 1
SYMBOL_LIMIT = 2**22
MODULUS = 2**31 - 1
MULTIPLIER, PAIR_MULTIPLIER = 1_583_458_089, 784_588_716
POSITION_MULTIPLIERS = np.array([pow(MULTIPLIER, i + 1, MODULUS) for i in range(32)], np.int64)
CHARACTER_NGRAM_LENGTHS = (2, 3, 4)
CHARACTER_OFFSET = 2**31


class NgramSets(NamedTuple):
    """Two sets for each text: set 2i has the word n-grams of text i, and 2i + 1 its character ones.

    Set k is `elements[offsets[k] : offsets[k + 1]]`, which are hashes or indices into a vocabulary.
    """

    elements: Uint32Array
    offsets: IntArray


def hash_ngrams(
    symbols: Uint32Array, lengths: IntArray, prefix_length: int
) -> tuple[NgramSets, IntArray]:
    """Return the distinct hashes and the word count of each text.

    `symbols` concatenates texts of these `lengths`. Character n-grams come only from the first
    `prefix_length` symbols of a text, counted after its separators are added and merged.
    """
    if lengths.sum() != len(symbols) or lengths.min(initial=0) < 0:
        raise ValueError(f"lengths must be nonnegative and sum to {len(symbols)}")
    character_counts = len(CHARACTER_NGRAM_LENGTHS) * np.minimum(lengths + 2, prefix_length)
    capacities = 2 * lengths + character_counts
    sets = NgramSets(
        np.empty(capacities.sum(), np.uint32), np.zeros(2 * len(lengths) + 1, np.int64)
    )
    word_counts = np.zeros(len(lengths), np.int64)
    arguments = (
        np.ascontiguousarray(symbols, np.uint32),
        np.ascontiguousarray(lengths, np.int64),
        prefix_length,
        np.empty(lengths.max(initial=0) + 2, np.int64),
        np.full(4 << int(capacities.max(initial=0)).bit_length(), -1, np.int64),
        sets,
        word_counts,
    )
    write_ngram_hashes.prepare(np.uint32, *arguments)(*arguments)
    return sets._replace(elements=sets.elements[: sets.offsets[-1]]), word_counts


class Vocabulary:
    """Ascending `hashes`, indexed by their leading bits for a lookup in constant time."""

    def __init__(self, hashes: Uint32Array) -> None:
        self.hashes = as_kernel_array(hashes, np.uint32)
        bit_count = len(hashes).bit_length() + 1
        self._shift = 32 - bit_count
        counts = np.bincount(self.hashes >> self._shift, minlength=2**bit_count)
        self._bucket_starts = np.append(0, counts.cumsum()).astype(np.uint32)

    def look_up(self, sets: NgramSets) -> NgramSets:
        """Overwrite the result of `hash_ngrams` with indices into `hashes`, if they are in it."""
        arguments = sets, self.hashes, self._bucket_starts, self._shift
        replace_hashes_with_indices.prepare(np.uint32, *arguments)(*arguments)
        return sets._replace(elements=sets.elements[: sets.offsets[-1]])


@jit_inline
def _add_element(sets: NgramSets, slots: IntArray, start: int, end: int, value: int) -> int:
    """Append `value` to the set `sets.elements[start:end]` if it is new, and return the new end.

    `slots` is a hash table of indices into the elements. Those below `start` count as empty.
    """
    mask = len(slots) - 1
    slot = value & mask
    while slots[slot] >= start:
        if sets.elements[slots[slot]] == value:
            return end
        slot = (slot + 1) & mask
    slots[slot], sets.elements[end] = end, value
    return end + 1


@jit_inline
def _merge_separators(symbols: Uint32Array, start: int, length: int, text: IntArray) -> int:
    """Write a text to `text` with single separators around its words, and return its length."""
    text[0], count = SEPARATOR, 1
    for index in range(start, start + length + 1):
        symbol = symbols[index] if index < start + length else SEPARATOR
        if symbol != IGNORED and (symbol != SEPARATOR or text[count - 1] != SEPARATOR):
            text[count] = symbol
            count += 1
    return count


@Kernel
def write_ngram_hashes(
    symbols: Uint32Array,
    lengths: IntArray,
    prefix_length: int,
    text: IntArray,
    slots: IntArray,
    sets: NgramSets,
    word_counts: IntArray,
) -> None:
    """Fill `sets` and `word_counts`. `text` and `slots` are scratch space."""
    text_start, end = 0, 0
    for row in range(len(lengths)):
        length = _merge_separators(symbols, text_start, lengths[row], text)
        text_start += lengths[row]

        start, word, previous_word, position = end, 0, 0, 0
        for index in range(1, length - 1):
            symbol, next_symbol = text[index], text[index + 1]
            if symbol == SEPARATOR:
                continue
            word += symbol * POSITION_MULTIPLIERS[position % len(POSITION_MULTIPLIERS)] % MODULUS
            position += 1
            if next_symbol == SEPARATOR or (symbol | next_symbol) & 1:
                word %= MODULUS
                end = _add_element(sets, slots, start, end, word)
                if word_counts[row]:
                    pair = (previous_word * PAIR_MULTIPLIER + word) % MODULUS
                    end = _add_element(sets, slots, start, end, pair)
                word_counts[row] += 1
                previous_word, word, position = word, 0, 0
        sets.offsets[2 * row + 1] = start = end

        length = min(length, prefix_length)
        for first in range(length):
            ngram = 1
            for index in range(first, min(first + CHARACTER_NGRAM_LENGTHS[-1], length)):
                ngram = (ngram + text[index]) * MULTIPLIER % MODULUS
                if index - first + 1 >= CHARACTER_NGRAM_LENGTHS[0]:
                    end = _add_element(sets, slots, start, end, ngram + CHARACTER_OFFSET)
        sets.offsets[2 * row + 2] = end


@Kernel
def replace_hashes_with_indices(
    sets: NgramSets, hashes: Uint32Array, bucket_starts: Uint32Array, shift: int
) -> None:
    """Compact `sets` in place to the indices of its elements in `hashes`."""
    start, end = 0, 0
    for set_index in range(1, len(sets.offsets)):
        for element_index in range(start, sets.offsets[set_index]):
            value = sets.elements[element_index]
            bucket = value >> shift
            for index in range(bucket_starts[bucket], bucket_starts[bucket + 1]):
                if hashes[index] == value:
                    sets.elements[end] = index
                    end += 1
                    break
        start, sets.offsets[set_index] = sets.offsets[set_index], end
