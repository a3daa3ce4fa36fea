"""The heuristic that tells text from categories and identifiers.

Its statistics have about the same expected value at any number of rows, so a column does not
change its type as the table grows. Only a set of names becomes a category,
once its values have enough rows for an embedding, which also learns their interactions.
"""

import re
from collections.abc import Mapping

import numpy as np

from deltarule.array_types import IntArray
from deltarule.tables.features.identifiers import MIN_UNIQUE_FRACTION
from deltarule.tables.table import LOW_CARDINALITY, SAMPLE_ROW_COUNT

# The mean numbers of words from which values may be names, sentences and paragraphs.
MIN_NAME_WORDS, MIN_SENTENCE_WORDS, MIN_PARAGRAPH_WORDS = 1.5, 4, 15
MAX_MEASURED_LENGTH = 500
# Values are diverse if this fraction of a sample of this many rows is distinct.
MIN_DISTINCT_FRACTION, DIVERSITY_SAMPLE_ROWS = 1 / 3, 150
MIN_DOMINANT_FRACTION = 0.05  # of the rows, for a value such as "ok" among comments
MIN_REPEATED_ROWS = 3
MIN_EMBEDDED_NAME_ROWS = 15
# In a closed set, this fraction of the rows have a value that occurs in this many.
CLOSED_SET_FRACTION, MIN_CLOSED_SET_ROWS = 0.95, 5
MAX_LONG_LEVELS = 200  # such as job titles. More are sentences, however often they repeat.

# Thai, Chinese and Japanese have no spaces between words, which are a few characters long.
WORD_PATTERN = re.compile(
    r"[\u3040-\u9fff]{1,2}|[\u0e00-\u0eff]{1,4}|[^\s,;|\u0e00-\u0eff\u3040-\u9fff]+"
)
# Unlike the parts of "order 1042" or "SW1A 1AA", a word of a name has letters and no digit.
ALPHABETIC_PATTERN = re.compile(r"[^\w]*[^\W\d]\D*")


def are_texts(counts: Mapping[str, int]) -> bool:
    """Return whether the values with these row `counts` are text. "" is the missing value."""
    values, row_counts = _select_values(counts)
    if len(values) <= LOW_CARDINALITY:
        return False
    cumulative_counts = row_counts.cumsum()
    positions = np.linspace(0, cumulative_counts[-1], SAMPLE_ROW_COUNT, endpoint=False)
    indices = cumulative_counts.searchsorted(positions, "right")
    rows = [WORD_PATTERN.findall(values[index][:MAX_MEASURED_LENGTH]) for index in indices]
    alphabetic_count = sum(bool(ALPHABETIC_PATTERN.fullmatch(word)) for row in rows for word in row)
    if alphabetic_count >= MIN_PARAGRAPH_WORDS * len(rows):
        return True
    is_closed_set = has_repeated_levels(counts, MIN_CLOSED_SET_ROWS, CLOSED_SET_FRACTION)
    if not _are_diverse(row_counts):
        return False
    if sum(map(len, rows)) >= MIN_SENTENCE_WORDS * len(rows):
        return not (is_closed_set and len(values) <= MAX_LONG_LEVELS)
    are_names = alphabetic_count >= MIN_NAME_WORDS * len(rows)
    return are_names and not (is_closed_set or has_repeated_levels(counts, MIN_EMBEDDED_NAME_ROWS))


def has_repeated_levels(
    counts: Mapping[str, int], min_rows: int = MIN_REPEATED_ROWS, fraction: float = 0.5
) -> bool:
    """Return whether over `fraction` of the rows have a value that occurs in `min_rows` or more."""
    row_counts = _select_values(counts)[1]
    return bool(row_counts[row_counts >= min_rows].sum() > fraction * row_counts.sum())


def _select_values(counts: Mapping[str, int]) -> tuple[list[str], IntArray]:
    """Return the present values and their counts, without the dominant ones if many remain."""
    values = [value for value in counts if value]
    max_count = max(MIN_DOMINANT_FRACTION * sum(map(counts.__getitem__, values)), MIN_REPEATED_ROWS)
    if len(others := [value for value in values if counts[value] <= max_count]) > LOW_CARDINALITY:
        values = others
    return values, np.array([counts[value] for value in values], np.int64)


def _are_diverse(row_counts: IntArray) -> bool:
    """Judge the expected number of distinct values in a sample of the rows (rarefaction)."""
    total = int(row_counts.sum())
    if len(row_counts) <= 3 * LOW_CARDINALITY:
        return len(row_counts) > MIN_UNIQUE_FRACTION * total
    sample_size = min(DIVERSITY_SAMPLE_ROWS, total)
    distinct_count = (1 - (1 - sample_size / total) ** row_counts).sum()
    return bool(distinct_count > MIN_DISTINCT_FRACTION * sample_size)
