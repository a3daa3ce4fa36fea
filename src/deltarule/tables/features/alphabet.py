"""The table from characters to the symbols of `engine.ngrams`.

A model stores its own table, so neither it nor an export depends on the Unicode version.
"""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from deltarule.array_types import IntArray
from deltarule.engine import ngrams

ACCENTS = range(0x300, 0x370)  # the combining diacritical marks
# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces between words.
UNSPACED_SCRIPTS = (
    range(0xE00, 0xF00),
    range(0x1000, 0x10A0),
    range(0x1780, 0x1800),
    range(0x3040, 0x3100),
    range(0x3400, 0xA000),
    range(0x20000, 0x40000),
)
MEANINGFUL_PUNCTUATION = "!?%"
# Latin letters, with accents or of full width, which need not occur in training to be folded.
LATIN_VARIANTS = (range(0x250), range(0xFF01, 0xFF5F))


def compute_symbol(character: str) -> int:
    """Return twice the code point of `character` without case or accent, plus 1 if it is a word.

    An ideograph, an emoji or a currency sign is a word. Other punctuation separates words.
    """
    if ord(character) in ACCENTS:
        return ngrams.IGNORED
    decomposed = unicodedata.normalize("NFKD", character)
    base = "".join(part for part in decomposed if ord(part) not in ACCENTS)
    folded = next(
        text for text in (base.casefold(), character.casefold(), character) if len(text) == 1
    )
    category, code_point = unicodedata.category(folded), ord(folded)
    if category[0] in "LMN":
        return 2 * code_point + any(code_point in script for script in UNSPACED_SCRIPTS)
    if category in ("Sc", "So") or folded in MEANINGFUL_PUNCTUATION:
        return 2 * code_point + 1
    return ngrams.SEPARATOR


def build_alphabet(characters: Iterable[str]) -> ngrams.Uint32Array:
    """Return ascending (code point, symbol) rows for `characters` and their variants.

    Separators have no row.
    """
    characters = set(characters)
    symbols = {*map(compute_symbol, characters), ngrams.IGNORED} - {ngrams.SEPARATOR}
    text = "".join(characters)
    characters.update(text.lower(), text.upper(), unicodedata.normalize("NFD", text))
    characters.update(map(chr, itertools.chain(ACCENTS, *LATIN_VARIANTS)))
    rows = [(ord(character), compute_symbol(character)) for character in sorted(characters)]
    return np.array([row for row in rows if row[1] in symbols], np.uint32)


def build_symbol_table(alphabet: IntArray) -> ngrams.Uint32Array:
    """Return the symbol of each code point. The last entry is for all higher code points."""
    table = np.full(int(alphabet[:, 0].max(initial=0)) + 2, ngrams.SEPARATOR, np.uint32)
    table[alphabet[:, 0]] = alphabet[:, 1]
    return table


def to_code_points(texts: Sequence[str]) -> ngrams.Uint32Array:
    """Return the concatenated code points of `texts`."""
    return np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
