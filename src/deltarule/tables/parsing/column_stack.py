"""Vectorized string operations across all the columns of a table.

A Polars call has the overhead of about a thousand cells, so the columns of a wide table are
concatenated and processed in one call.
"""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]


class ColumnStack:
    """Columns of equal length, concatenated in `cells`. `shape` is (column_count, row_count)."""

    def __init__(self, columns: Iterable[pl.Series]) -> None:
        series = list(columns)
        self.shape = len(series), len(series[0]) if series else 0
        self.cells = pl.concat(series or [pl.Series(dtype=pl.String)], rechunk=True)

    def to_mask(self, condition: pl.Series) -> Mask:
        """Convert a boolean series in the order of `cells` to a mask, with False for null."""
        return condition.fill_null(False).to_numpy().reshape(self.shape)

    def match_pattern(self, pattern: str, where: Mask | None = None) -> Mask:
        """Return the mask of the cells that contain `pattern`, searching only those in `where`."""
        if where is None:
            return self.to_mask(self.cells.str.contains(pattern))
        matches = np.zeros(self.shape, bool)
        if where.any():
            selected = self.select_cells(where)
            matches[where] = selected.str.contains(pattern).fill_null(False).to_numpy()
        return matches

    def select_cells(self, mask: Mask) -> pl.Series:
        """Return the cells for which `mask` is set."""
        return self.cells.filter(pl.Series(mask.ravel()))

    def get_cell(self, column_index: int, row_index: int) -> str:
        """Return one cell, which must not be null."""
        return str(self.cells[column_index * self.shape[1] + row_index])

    def slice_column(self, stacked: pl.Series, column_index: int) -> pl.Series:
        """Return one column's part of `stacked`, a series in the order of `cells`."""
        return stacked.slice(column_index * self.shape[1], self.shape[1])


def find_nonblank_cells(columns: Iterable[pl.Series]) -> Mask:
    """Return the (column_count, row_count) mask of the cells that are not null or whitespace."""
    return ColumnStack(map(_to_placeholder_text, columns)).match_pattern(r"\S")


def _to_placeholder_text(column: pl.Series) -> pl.Series:
    """Return a text column that is blank where `column` is. Not every dtype casts to text."""
    if column.dtype == pl.String:
        return column
    return column.is_not_null().replace_strict({True: "x", False: ""}, return_dtype=pl.String)
