"""The ONNX nodes for `TextEncoder.parse_column`, with the hashes that `engine.ngrams` defines.

Only ONNX Runtime's Tokenizer can split a string into characters. It pads every string of a batch
to the longest, so a Loop gives it one row at a time, and memory is linear in that row's length.
"""

from typing import Any

import numpy as np
from onnx import helper

from deltarule.engine import ngrams
from deltarule.exporters.onnx.builder import GraphBuilder, describe_tensor, get_tensor_type
from deltarule.tables.features.encoders import TextEncoder

END = np.iinfo(np.int64).max  # as the stop of a slice
SURROGATES = range(0xD800, 0xE000)  # UTF-8 cannot encode them


def emit_ngram_scores(builder: GraphBuilder, texts: str, encoder: TextEncoder) -> str:
    """Add the scores and the word count of `texts`, as (row_count, encoder.width) doubles."""
    row_index, condition = map(builder.generate_name, ("row_index", "condition"))
    with builder.collect_subgraph() as body_nodes:
        text = builder.add_node("Gather", texts, row_index)
        row = _TextScorer(builder, encoder).emit_row(text)
        next_condition = builder.add_node("Identity", condition)
    body = helper.make_graph(
        body_nodes,
        "score_text",
        [describe_tensor(row_index, np.int64, ()), describe_tensor(condition, bool, ())],
        [describe_tensor(next_condition, bool, ()), describe_tensor(row, float, [encoder.width])],
    )
    row_count = builder.add_node("Squeeze", builder.add_node("Shape", texts, end=1))
    return builder.add_node("Loop", row_count, builder.add_constant(True), body=body)


class _TextScorer:
    """Adds the nodes for one text. Its tensors are vectors, whose length depends on that text."""

    def __init__(self, builder: GraphBuilder, encoder: TextEncoder) -> None:
        self._builder, self._encoder = builder, encoder

    def emit_row(self, text: str) -> str:
        """Add the scores and the word count of `text`, which is a vector of one string."""
        symbols = self._read_symbols(text)
        word_starts = self._find_word_starts(symbols)
        features = [self._cast(self._apply("Shape", word_starts), np.float32)]
        if self._encoder.score_count:
            scores = self._score_set(self._hash_words(symbols, word_starts), offset=0)
            if self._encoder.prefix_length:
                hashes = self._hash_characters(symbols)
                scores = self._apply(
                    "Add", scores, self._score_set(hashes, ngrams.CHARACTER_OFFSET)
                )
            features.insert(0, scores)
        return self._cast(self._concatenate(*features), np.float64)

    def _read_symbols(self, text: str) -> str:
        """Return the symbols of `text`, less the ignored ones, with single separators."""
        tokens = self._apply("Tokenizer", text, separators=[""], mark=0, mincharnum=1, pad_value="")
        characters = self._slice(self._apply("Squeeze", tokens, [0]), 0, self._encoder.max_length)
        symbols_by_character = {"": ngrams.SEPARATOR} | {  # the operator needs at least one key
            chr(code_point): symbol
            for code_point, symbol in self._encoder.alphabet.tolist()
            if code_point not in SURROGATES
        }
        symbols = self._apply(
            "LabelEncoder",
            characters,
            keys_strings=list(symbols_by_character),
            values_int64s=list(symbols_by_character.values()),
            default_int64=ngrams.SEPARATOR,
        )
        symbols = self._concatenate([ngrams.SEPARATOR], symbols, [ngrams.SEPARATOR])
        symbols = self._remove(symbols, self._apply("Equal", symbols, ngrams.IGNORED))
        is_separator = self._apply("Equal", symbols, ngrams.SEPARATOR)
        follows_separator = self._shift(is_separator, first_value=False)
        return self._remove(symbols, self._apply("And", is_separator, follows_separator))

    def _find_word_starts(self, symbols: str) -> str:
        """Return the index in `symbols` of the first symbol of each word."""
        is_separator = self._apply("Equal", symbols, ngrams.SEPARATOR)
        is_word = self._cast(self._apply("Mod", symbols, 2), bool)
        follows_boundary = self._shift(self._apply("Or", is_separator, is_word), first_value=True)
        is_start = self._apply(
            "And", self._apply("Not", is_separator), self._apply("Or", is_word, follows_boundary)
        )
        return self._apply("Squeeze", self._apply("NonZero", is_start), [0])

    def _hash_words(self, symbols: str, word_starts: str) -> str:
        """Return the hashes of the words and of their pairs.

        A separator is 0, so a word's hash is the sum of the terms from its start to the next one.
        """
        length = self._apply("Shape", symbols)
        bounds = self._concatenate([0], word_starts, length)
        # Each symbol adds 1 to the position, and a word's start subtracts the preceding segment.
        segment_lengths = self._slice(self._subtract_neighbors(bounds), 0, -1)
        increments = self._apply(
            "ScatterElements",
            self._apply("Expand", 1, length),
            word_starts,
            self._apply("Sub", 1, segment_lengths),
        )
        positions = self._apply("Sub", self._apply("CumSum", increments, 0), 1)
        multipliers = ngrams.POSITION_MULTIPLIERS
        factors = self._apply(
            "Gather", multipliers, self._apply("Mod", positions, len(multipliers))
        )
        terms = self._reduce_modulo(self._apply("Mul", symbols, factors))
        totals = self._apply("CumSum", self._concatenate([0], terms), 0)
        totals_at_bounds = self._apply("Gather", totals, self._slice(bounds, 1, END))
        words = self._reduce_modulo(self._subtract_neighbors(totals_at_bounds))
        first_terms = self._apply("Mul", self._slice(words, 0, -1), ngrams.PAIR_MULTIPLIER)
        pairs = self._reduce_modulo(self._apply("Add", first_terms, self._slice(words, 1, END)))
        return self._concatenate(words, pairs)

    def _hash_characters(self, symbols: str) -> str:
        """Return the hashes of the character n-grams, without `CHARACTER_OFFSET`."""
        prefix = self._slice(symbols, 0, self._encoder.prefix_length)
        blocks: list[str] = []  # the hashes of each length, from 1
        for offset in range(max(ngrams.CHARACTER_NGRAM_LENGTHS)):
            shorter = self._slice(blocks[-1], 0, -1) if blocks else 1
            sums = self._apply("Add", shorter, self._slice(prefix, offset, END))
            blocks.append(self._reduce_modulo(self._apply("Mul", sums, ngrams.MULTIPLIER)))
        return self._concatenate(*(blocks[n - 1] for n in ngrams.CHARACTER_NGRAM_LENGTHS))

    def _score_set(self, hashes: str, offset: int) -> str:
        """Return Σ weights / √(Σ squared idfs) over the known set of `hashes + offset`."""
        encoder = self._encoder
        keys = encoder.hashes.astype(np.int64) - offset
        is_in_set = (keys >= 0) & (keys < ngrams.CHARACTER_OFFSET)
        # Unknown hashes share a row of zeros. One is always added, so that no operand is empty.
        table = np.column_stack([encoder.weights, encoder.squared_idfs])[is_in_set]
        table = np.vstack([table, np.zeros_like(table, shape=(1, encoder.width))])
        indices = self._builder.find_indices(self._concatenate(hashes, [-1]), keys[is_in_set])
        rows = self._apply("Gather", table, self._apply("Unique", indices))
        sums = self._apply("ReduceSum", rows, [0], keepdims=0)
        squared_norm = self._apply("Max", self._slice(sums, -1, END), np.finfo(np.float32).tiny)
        return self._apply("Div", self._slice(sums, 0, -1), self._apply("Sqrt", squared_norm))

    def _apply(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node. Each of `operands` is a tensor's name or else a constant."""
        names = (x if isinstance(x, str) else self._builder.add_constant(x) for x in operands)
        return self._builder.add_node(operator, *names, **attributes)

    def _cast(self, values: str, dtype: type) -> str:
        return self._apply("Cast", values, to=get_tensor_type(dtype))

    def _concatenate(self, *vectors: Any) -> str:
        return self._apply("Concat", *vectors, axis=0)

    def _slice(self, values: str, start: int, stop: int) -> str:
        return self._apply("Slice", values, [start], [stop])

    def _shift(self, values: str, first_value: Any) -> str:
        return self._concatenate([first_value], self._slice(values, 0, -1))

    def _subtract_neighbors(self, values: str) -> str:
        return self._apply("Sub", self._slice(values, 1, END), self._slice(values, 0, -1))

    def _remove(self, values: str, mask: str) -> str:
        return self._apply("Compress", values, self._apply("Not", mask), axis=0)

    def _reduce_modulo(self, values: str) -> str:
        return self._apply("Mod", values, ngrams.MODULUS)
