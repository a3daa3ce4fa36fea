"""Reconciliation of the types that a column was parsed as in different chunks of a table.

Each chunk is parsed on its own, so a column can be numbers in one chunk and text in another.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Literal

from deltarule.tables.features.date_inference import is_datetime_column
from deltarule.tables.features.sentinels import mask_sentinels
from deltarule.tables.table import Column


def infer_column_type(
    sample: Column, sentinels: Sequence[str | float] = ()
) -> Literal["dates", "numbers", "text"]:
    """Return a column's type from the values of a `sample`, however its chunks were parsed."""
    sample = mask_sentinels(sample, sentinels)
    if is_datetime_column(sample):
        return "dates"
    return "numbers" if sample.is_numeric else "text"


class TypeReconciler:
    """The `Column.kind`s that each column had in the chunks in which it was not empty."""

    def __init__(self) -> None:
        self._kinds: defaultdict[str, set[str]] = defaultdict(set)

    def update(self, name: str, kind: str) -> None:
        """Record that a non-empty chunk of the column `name` was parsed as `kind`."""
        self._kinds[name].add(kind)

    def has_text(self, name: str) -> bool:
        """Return whether any chunk of the column was parsed as text."""
        return "text" in self._kinds.get(name, ())

    def is_empty(self, name: str) -> bool:
        """Return whether the column was empty in every chunk."""
        return name not in self._kinds

    @property
    def non_numeric_columns(self) -> list[str]:
        """The columns of which some chunk was parsed as anything but numbers."""
        return [name for name, kinds in self._kinds.items() if kinds - {"numbers"}]

    def find_text_columns(
        self,
        load_sample: Callable[[str], Column],
        sentinels: Sequence[str | float],
        label_names: Collection[str],
        max_label_count: int,
    ) -> list[str]:
        """Return the columns that were parsed as numbers in some chunks but must be reread as text.

        Parsing turns 3.10 into 3.1. That is harmless in a numeric column with a few invalid cells,
        but it changes a category, or a class label: a value of a column in `label_names` that has
        at most `max_label_count` distinct values. `load_sample` returns rows from the whole of a
        column, and is called only for columns of mixed type.
        """

        def requires_text(name: str) -> bool:
            sample = load_sample(name)
            has_labels = name in label_names and len(sample.factorized[0]) <= max_label_count
            return has_labels or infer_column_type(sample, sentinels) != "numbers"

        mixed_names = (name for name, kinds in self._kinds.items() if kinds >= {"numbers", "text"})
        return list(filter(requires_text, mixed_names))
