"""A minimal table of results, with text and HTML representations."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from deltarule.errors import escape_control_characters

MAX_DISPLAYED_ROWS = 100
MAX_DISPLAYED_COLUMNS = 40
ELLIPSIS = "..."


class ResultTable:
    """Named columns of equal length, which print as a table in a terminal or a notebook.

    `table["e"]` returns a column, and `len(table)` the number of rows. The middle rows and columns
    of a large table are not displayed.

    Parameters
    ----------
    columns : mapping of str to array-like
        The columns by name.
    title : str, default=""
        The caption.

    Attributes
    ----------
    columns : dict of str to ndarray
        `pandas.DataFrame(table.columns)` and `polars.DataFrame(table.columns)` convert the table.
    title : str
        The caption.
    """

    def __init__(self, columns: Mapping[str, ArrayLike], title: str = "") -> None:
        self.columns = {name: np.asarray(column) for name, column in columns.items()}
        self.title = title

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.columns[name]

    def __len__(self) -> int:
        return min(map(len, self.columns.values()), default=0)

    def __repr__(self) -> str:
        columns = self._format_columns()
        widths = [max(map(len, column)) for column in columns]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in zip(*columns, strict=True)]
        return "\n".join([self.title, *lines] if self.title else lines)

    def _repr_html_(self) -> str:
        header, *rows = zip(*self._format_columns(), strict=True)
        return (
            f"<table><caption>{html.escape(self.title)}</caption>"
            f"<thead>{_format_html_row('th', header)}</thead>"
            f"<tbody>{''.join(_format_html_row('td', row) for row in rows)}</tbody></table>"
        )

    def _format_columns(self) -> list[list[str]]:
        """Return the text of each displayed column, starting with its name."""
        names = list(self.columns)
        row_indices = _select_displayed_indices(len(self), MAX_DISPLAYED_ROWS)
        return [
            [ELLIPSIS] * (1 + len(row_indices))
            if index is None
            else [names[index], *(_format_cell(self[names[index]], row) for row in row_indices)]
            for index in _select_displayed_indices(len(names), MAX_DISPLAYED_COLUMNS)
        ]


def _select_displayed_indices(count: int, max_count: int) -> list[int | None]:
    """Return the first and last indices below `count`, with None where some are omitted."""
    if count <= max_count:
        return list(range(count))
    return [*range(max_count // 2), None, *range(count - max_count // 2, count)]


def _format_cell(column: NDArray[Any], row_index: int | None) -> str:
    if row_index is None:
        return ELLIPSIS
    if column.dtype.kind == "f":
        return f"{column[row_index] + 0.0:.6g}"  # Adding 0.0 turns −0.0 into 0.0.
    return escape_control_characters(str(column[row_index]))


def _format_html_row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"
