"""Heuristics that detect row counters and identifiers, which are not features."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from deltarule.tables.features.column_names import split_name
from deltarule.tables.table import LOW_CARDINALITY, RowIndices

# These exclusion reasons are stored in model files.
ROW_COUNTER, IDENTIFIER, FREE_TEXT = "a row counter", "an identifier", "free text"
UNPREDICTIVE_TEXT = "text that did not predict the target"
MIN_UNIQUE_FRACTION = 0.9  # of an identifier's rows
TREND_BIN_COUNT = 10
MIN_EXPLAINED_VARIANCE = 0.5  # of the target, by the means of the bins of a counter
MAX_UNSORTED_FRACTION = 0.05  # of the steps of a target that is sorted, perhaps within groups
MAX_SMOOTH_DIFFERENCE = 0.3

# These match the words of a name, as `split_name` gives them.
IDENTIFIER_NAME_PATTERN = re.compile(
    r"(.* )?(id|key)|row( ?(no|num|number))?|unnamed \d+||.*[编序]号"
)
ROW_LABELS_NAME = "Unnamed: 0"  # as pandas and `read_table` name a first column that has no name
# An index may be a price index, and a number may be an atomic number.
SERIAL_NAME_PATTERN = re.compile(r"(.* )?(index|idx|no|nr|num|number|serial|sr|sno|obs|rownames)")
TIME_NAME_PATTERN = re.compile(
    r"\b((time ?)?step|t|time|timestamp|date|period|epoch|tick|cycle|age"
    r"|(second|minute|hour|day|week|month|quarter|year)s?)\b|[天日周月年期]|时间"
)
NITRIC_OXIDE = "NO"  # in capitals, it is not short for "number"


def find_numeric_exclusion_reason(
    name: str,
    numbers: NDArray[np.float64],
    source_indices: RowIndices,
    targets: np.ndarray | None,
    distinct_count: int,
) -> str | None:
    """Return `IDENTIFIER`, `ROW_COUNTER` or None for the training rows of a numeric column.

    `source_indices` are the rows' indices in the table, and `targets` their classes or values. The
    numbers alone are not sufficient evidence, since a quantity can be a unique integer too.
    """
    if distinct_count <= MIN_UNIQUE_FRACTION * len(numbers):
        return None
    words = split_name(name)
    if name == ROW_LABELS_NAME:  # R labels resampled rows 5, 5.1, 5.2
        return IDENTIFIER
    if (numbers != numbers.round()).any():
        return None
    if IDENTIFIER_NAME_PATTERN.fullmatch(words):
        return IDENTIFIER
    if TIME_NAME_PATTERN.search(words) or len(numbers) <= LOW_CARDINALITY:
        return None
    has_serial_name = bool(SERIAL_NAME_PATTERN.fullmatch(words)) and name != NITRIC_OXIDE
    start = numbers[0] - source_indices[0]
    counts_rows = bool((numbers == start + source_indices).all())
    if counts_rows and start in (0, 1):
        is_predictor = not has_serial_name and _is_predictor(numbers, targets)
        return None if is_predictor else ROW_COUNTER
    if has_serial_name and distinct_count >= len(numbers):
        return None if _is_predictor(numbers, targets) else IDENTIFIER
    # A counter from 1001 is harmful only in a sorted table. Lower starts and years are quantities.
    if counts_rows and start >= 100 and not 1500 <= start <= 2100 and targets is not None:
        return ROW_COUNTER if _is_sorted(numbers, targets) else None
    return None


def _is_predictor(numbers: NDArray[np.float64], targets: np.ndarray | None) -> bool:
    """Return whether a regression target follows `numbers`, and not because it was sorted.

    Classes give no such evidence: a threshold on a quantity looks like a table sorted by class.
    """
    if targets is None or targets.dtype.kind != "f":
        return False
    order = np.argsort(numbers)
    numbers, targets = numbers[order], targets[order].reshape(len(order), -1)
    bins = np.array_split(targets, min(TREND_BIN_COUNT, len(targets) // 5))
    residual_variances = sum(part.var(axis=0) * len(part) for part in bins) / (
        len(targets) - len(bins)
    )
    has_trend = residual_variances < (1 - MIN_EXPLAINED_VARIANCE) * targets.var(axis=0)
    return bool(has_trend.any()) and not _is_sorted(numbers, targets)


def _is_sorted(numbers: NDArray[np.float64], targets: np.ndarray) -> bool:
    """Return whether the rows, in the order of ascending `numbers`, were sorted by a target."""
    if targets.dtype.kind != "f":
        shuffled_change_rate = 1 - ((np.bincount(targets) / len(targets)) ** 2).sum()
        return bool((np.diff(targets) != 0).mean() < shuffled_change_rate / 3)
    gaps = np.diff(numbers)
    for target in targets.reshape(len(targets), -1).T:
        slopes = np.diff(target) / np.maximum(gaps, 1)
        if min((slopes < 0).mean(), (slopes > 0).mean()) <= MAX_UNSORTED_FRACTION:
            # A smooth function is monotonic too. The spacings of a sorted random sample are
            # exponential, so the relative difference of neighbors is uniform on [0, 1]. Across
            # long gaps they average out, and only a nearly exact function can be told apart.
            sums = np.abs(slopes[1:]) + np.abs(slopes[:-1])
            differences = np.divide(
                np.abs(np.diff(slopes)), sums, out=np.ones(len(sums)), where=sums > 0
            )
            if np.median(differences) > MAX_SMOOTH_DIFFERENCE / np.median(gaps):
                return True
    return False


def is_text_identifier(counts: Mapping[str, int]) -> bool:
    """Return whether nearly every row of a column with these value `counts` has its own value."""
    value_count = len(counts) - ("" in counts)
    present_count = sum(counts.values()) - counts.get("", 0)
    return value_count > max(LOW_CARDINALITY, MIN_UNIQUE_FRACTION * present_count)
