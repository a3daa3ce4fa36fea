"""The encoder of text columns. `tabular/text/` fits it."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypeAlias

import msgspec
import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import NgramMatrix, ngrams
from deltarule.tables.features.alphabet import build_symbol_table, to_code_points
from deltarule.tables.features.encoders.common import Array, FeatureRole, RowMask
from deltarule.tables.features.encoders.numeric import apply_soft_clip
from deltarule.tables.parsing.scalars import Cell, format_cell
from deltarule.tables.record import PositiveFloat, Record
from deltarule.tables.table import Column

MAX_TEXT_LENGTH = 10_000
BATCH_CHARACTERS = 2**16  # so that the hashes of a batch take a few megabytes
DRIFT_PREFIX_LENGTH = 100

Length: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=MAX_TEXT_LENGTH)]


class TextEncoder(Record, frozen=True, dict=True, omit_defaults=True, tag="text"):
    """Encodes a text as the scores of a linear model on its n-grams, and its number of words.

    A text has a set of word n-grams and a set of character n-grams, which `engine.ngrams` defines.
    Each adds Σ `weights`[j] / √(Σ `squared_idfs`[j]) to the scores, with the sums over its elements
    j that are in `hashes`. The features are the scores and ln(1 + word count), less `centers`,
    divided by `scales` and softly clipped. A missing value is an empty text.

    Schema inference gives an encoder with no `centers`. That one encodes a digest of the text,
    which identifies duplicate rows.

    Attributes
    ----------
    max_length : int
        The number of code points that are read.
    prefix_length : int
        The number of symbols that give character n-grams.
    alphabet_data, hash_data, idf_data, weight_data : bytes
        The arrays `alphabet`, `hashes`, `squared_idfs` and `weights`, with the `ARRAY_DTYPES`.
    expects_missing : bool
        False if no training row was missing, so that a missing value is drift.
    """

    ARRAY_DTYPES: ClassVar[dict[str, str]] = {
        "alphabet_data": "<u4",
        "hash_data": "<u4",
        "idf_data": "<f4",
        "weight_data": "<f4",
    }

    name: str
    centers: tuple[float, ...] = ()
    scales: tuple[PositiveFloat, ...] = ()
    max_length: Length = MAX_TEXT_LENGTH
    prefix_length: Length = 0
    alphabet_data: bytes = b""
    hash_data: bytes = b""
    idf_data: bytes = b""
    weight_data: bytes = b""
    expects_missing: bool = True

    def __post_init__(self) -> None:
        if len(self.scales) != len(self.centers):
            raise ValueError(f"scales must match the {len(self.centers)} centers")
        (code_points, symbols), hashes = self.alphabet.T, self.hashes
        if any((array[1:] <= array[:-1]).any() for array in (code_points, hashes)):
            raise ValueError("the alphabet's code points and the hashes must be ascending")
        if (code_points > sys.maxunicode).any() or (symbols >= ngrams.SYMBOL_LIMIT).any():
            raise ValueError("the alphabet has a code point or a symbol out of range")
        idfs = self.squared_idfs
        if len(idfs) != len(hashes) or len(self.weight_data) != idfs.nbytes * self.score_count:
            raise ValueError(f"the idfs and the weights must match the {len(hashes)} hashes")
        if not (np.isfinite(self.weights).all() and np.isfinite(idfs).all() and (idfs > 0).all()):
            raise ValueError("the weights must be finite, and the idfs finite and positive")

    def __repr__(self) -> str:
        return f"TextEncoder({self.name!r}: {self.summary})"

    def _get_array(self, field: str) -> Any:
        return np.frombuffer(getattr(self, field), self.ARRAY_DTYPES[field])

    @property
    def alphabet(self) -> ngrams.Uint32Array:
        """Rows of an ascending code point and its symbol. Any other code point is a separator."""
        return np.reshape(self._get_array("alphabet_data"), (-1, 2))

    @property
    def hashes(self) -> ngrams.Uint32Array:
        """The ascending hashes of the known n-grams."""
        return np.asarray(self._get_array("hash_data"))

    @property
    def squared_idfs(self) -> FloatArray:
        """Each n-gram's squared idf, as training adjusts it for relevance to the target."""
        return np.asarray(self._get_array("idf_data"))

    @property
    def weights(self) -> FloatArray:
        """The model's weights times the idfs, (len(hashes), score_count)."""
        return np.reshape(self._get_array("weight_data"), (len(self.hashes), self.score_count))

    @property
    def is_fitted(self) -> bool:
        return bool(self.centers)

    @property
    def score_count(self) -> int:
        """The number of scores. It is 0, as is that of `hashes`, if they did not predict."""
        return max(len(self.centers) - 1, 0)

    @property
    def width(self) -> int:
        return len(self.centers) or 1

    @property
    def roles(self) -> tuple[FeatureRole, ...]:
        is_constant = self.is_fitted and not self.alphabet_data  # its embedding would add noise
        return tuple("flag" if is_constant else "number" for _ in range(self.width))

    @property
    def feature_names(self) -> tuple[str, ...]:
        names = (f"{self.name} score {number}" for number in range(1, self.width))
        return *names, f"{self.name} word count"

    @property
    def summary(self) -> str:
        if self.score_count:
            return f"text, {len(self.hashes):,} n-grams"
        if self.alphabet_data:
            return "text, of which only the word count predicted the target"
        return "text, which did not predict the target" if self.is_fitted else "text"

    @cached_property
    def _symbol_table(self) -> ngrams.Uint32Array:
        return build_symbol_table(self.alphabet)

    @cached_property
    def _known_characters(self) -> frozenset[str]:
        return frozenset(map(chr, self.alphabet[:, 0].tolist()))

    @cached_property
    def _vocabulary(self) -> ngrams.Vocabulary:
        return ngrams.Vocabulary(self.hashes)

    def read_texts(self, column: Column) -> list[str]:
        """Return the part that is read of each distinct value in `column.factorized`."""
        return [
            (value if isinstance(value, str) else format_cell(value))[: self.max_length]
            for value in column.factorized[0]
        ]

    def hash_texts(self, texts: Sequence[str]) -> Iterator[tuple[ngrams.NgramSets, IntArray]]:
        """Yield the hashes and the word counts of consecutive batches of `texts`, at least one."""
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        starts = [0, *np.flatnonzero(np.diff((lengths + 1).cumsum() // BATCH_CHARACTERS)) + 1]
        for start, end in zip(starts, [*starts[1:], len(texts)], strict=True):
            symbols = self._symbol_table.take(to_code_points(texts[start:end]), mode="clip")
            yield ngrams.hash_ngrams(symbols, lengths[start:end], self.prefix_length)

    def iterate_matrices(self, texts: Sequence[str]) -> Iterator[tuple[NgramMatrix, IntArray]]:
        """Yield the TF-IDF matrix and the word counts of consecutive batches of `texts`."""
        for sets, word_counts in self.hash_texts(texts):
            indices = self._vocabulary.look_up(sets)
            yield NgramMatrix.from_sets(indices, self.squared_idfs), word_counts

    def parse_column(self, column: Column) -> Array:
        """Return each row's scores and word count, (row_count, width)."""
        texts, codes = self.read_texts(column), column.factorized[1]
        if not self.is_fitted:
            return _compute_digests(texts)[codes]
        blocks = [
            np.column_stack([matrix.multiply(self.weights, np.arange(len(counts))), counts])
            for matrix, counts in self.iterate_matrices(texts)
        ]
        return np.concatenate(blocks)[codes]

    def encode(self, parsed: Array) -> list[Array]:
        if not self.is_fitted:
            return [parsed]
        count, centers, scales = self.score_count, np.array(self.centers), np.array(self.scales)
        length = (np.log(1 + parsed[:, count:]) - centers[count]) / scales[count]
        scores = [(parsed[:, :count] - centers[:count]) / scales[:count]] if count else []
        return [apply_soft_clip(block) for block in (*scores, length)]

    def find_drift(self, column: Column) -> RowMask:
        """Mask the rows whose first letters are all unknown, as they are in another script."""
        if not self.score_count:
            return np.zeros(len(column), bool)
        known = self._known_characters

        def is_unknown(cell: Cell) -> bool:
            prefix = format_cell(cell)[:DRIFT_PREFIX_LENGTH]
            letters = (character for character in prefix if character.isalpha())
            return any(map(str.isalpha, prefix)) and known.isdisjoint(letters)

        return column.map(is_unknown, bool)

    def find_missing(self, column: Column) -> RowMask:
        return column.map(lambda cell: not format_cell(cell), bool)


def _compute_digests(texts: Sequence[str]) -> Array:
    """Return a float32 in [0, 2) for each text, whose 30 bits are pseudorandom."""
    encoded = (text.strip().lower().encode(errors="surrogatepass") for text in texts)
    digests = (hashlib.blake2b(text, digest_size=4).digest() for text in encoded)
    return np.asarray(np.frombuffer(b"".join(digests), "<u4") >> 2).view(np.float32)
