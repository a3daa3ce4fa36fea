"""Labeled data points: reading them from a user's X and y, and drawing them."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from deltarule.array_types import FloatArray, IntArray
from deltarule.errors import InputError, truncate_label
from deltarule.model.model import Model
from deltarule.plot.geometry import MAX_SPARSE_POINTS
from deltarule.plot.style import (
    CENTERED,
    FOREGROUND,
    MARKERS,
    MAX_LEGEND_ENTRIES,
    TEXT_BOX,
    format_legend_label,
    get_color,
)
from deltarule.tables.frames import to_column, to_table

MAX_CLASSES = 30  # with more distinct labels, the points are colored by value


class Points(NamedTuple):
    """Rows of numbers, each with an index into `classes`, or −1 if no labels were given."""

    X: FloatArray
    column_names: list[str]
    classes: list[Any]
    class_indices: IntArray

    @property
    def has_labels(self) -> bool:
        return bool(self.class_indices.min() >= 0)

    @property
    def numeric_labels(self) -> FloatArray | None:
        """The label of each row, or None unless all labels are numbers."""
        if self.has_labels and all(isinstance(label, Real) for label in self.classes):
            return np.array(self.classes, float)[self.class_indices]
        return None

    def get_binary_targets(self) -> tuple[float, float] | None:
        """Return the two values that a regressor was fitted to, if there are exactly two labels."""
        if len(self.classes) != 2:
            return None
        if self.numeric_labels is None:
            raise InputError("The model is a regressor, so y must hold its numeric targets.")
        return float(self.classes[0]), float(self.classes[1])

    def reorder_weights(self, model: Model, weights: FloatArray) -> FloatArray:
        """Return the two rows of first-layer `weights` in the order of `column_names`."""
        is_swapped = [encoder.name for encoder in model.columns] == self.column_names[::-1]
        return weights[::-1] if is_swapped else weights


def read_points(X: Any, y: ArrayLike | None, known_classes: Sequence[Any] = ()) -> Points:
    """Validate `X` and `y`. The classes are `known_classes`, then any other labels in order."""
    table = to_table(X)
    matrix = np.column_stack([column.to_numbers() for column in table.columns])
    if len(matrix) == 0 or np.isnan(matrix).any():
        raise InputError("X must have at least 1 row and no missing values.")
    column_names = list(table.by_name)
    if table.is_matrix:
        column_names = [f"x{index + 1}" for index in range(matrix.shape[1])]
    if y is None:
        return Points(matrix, column_names, list(known_classes), np.full(len(matrix), -1))
    labels, label_codes = to_column(y).factorized
    if len(label_codes) != len(matrix):
        raise InputError(f"X has {len(matrix):,} rows, but y has {len(label_codes):,}.")
    other_classes = sorted(
        set(labels).difference(known_classes),
        key=lambda label: (label is None, isinstance(label, str), label),
    )
    indices = {label: index for index, label in enumerate([*known_classes, *other_classes])}
    class_indices = np.array([indices[label] for label in labels])[label_codes]
    return Points(matrix, column_names, list(indices), class_indices)


def draw_points(
    ax: Axes, points: Points, coordinates: FloatArray | None = None, norm: Any = None
) -> None:
    """Draw a scatter plot at `coordinates`, which default to the first two columns.

    Each class has a color and a marker. Past `MAX_CLASSES`, `norm` maps numeric labels to colors.
    """
    x, y = (points.X if coordinates is None else coordinates).T[:2]
    marker_size = 110 if len(x) <= MAX_SPARSE_POINTS else 22 if len(x) <= 600 else 8
    style: dict[str, Any] = {
        "s": marker_size,
        "edgecolors": "white",
        "linewidths": 0.4,
        "zorder": 3,
    }
    if not points.has_labels or len(points.classes) > MAX_CLASSES:
        values = points.numeric_labels
        style |= {"color": FOREGROUND} if values is None else {"c": values, "norm": norm}
        ax.scatter(x, y, **style)
        return
    for index, label in enumerate(points.classes):
        mask = points.class_indices == index
        style |= {"color": get_color(index), "marker": MARKERS[index % len(MARKERS)]}
        ax.scatter(x[mask], y[mask], label=format_legend_label(label), **style)
        if len(points.classes) > MAX_LEGEND_ENTRIES and mask.any():  # there will be no legend
            center = float(np.median(x[mask])), float(np.median(y[mask]))
            ax.text(*center, truncate_label(label, 10), size=8, bbox=TEXT_BOX, zorder=4, **CENTERED)
