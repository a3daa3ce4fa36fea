"""Axis limits, straight lines and projections in two dimensions.

`bounds` is always the array [[x_min, y_min], [x_max, y_max]].
"""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from deltarule.array_types import FloatArray
from deltarule.errors import InputError
from deltarule.plot.style import CENTERED, FOREGROUND, TEXT_BOX

MAX_SPARSE_POINTS = 16  # a plot of so few points gets larger markers, margins and annotations


def set_limits(ax: Axes, coordinates: FloatArray) -> FloatArray:
    """Fix the axis limits around `coordinates` (point_count, 2), and return the bounds."""
    low, high = coordinates.min(axis=0), coordinates.max(axis=0)
    margin_fraction = 0.3 if len(coordinates) <= MAX_SPARSE_POINTS else 0.08
    margin = np.where(high > low, high - low, 1) * margin_fraction
    bounds = np.array([low - margin, high + margin])
    ax.set(xlim=bounds[:, 0], ylim=bounds[:, 1])
    return bounds


def draw_line(
    ax: Axes,
    bounds: FloatArray,
    weights: FloatArray,
    bias: float,
    annotation: str = "",
    annotation_position: float = 0.12,
    **line_style: Any,
) -> None:
    """Draw the line weights·x + bias = 0, if it intersects `bounds`.

    `annotation_position` is a fraction of the visible length of the line.
    """
    if not (endpoints := _clip_line(bounds, weights, bias)):
        return
    ax.plot(*np.transpose(endpoints), **dict[str, Any](color=FOREGROUND, zorder=2) | line_style)
    if annotation:
        x, y = endpoints[0] + annotation_position * (endpoints[1] - endpoints[0])
        ax.text(x, y, annotation, fontsize="small", bbox=TEXT_BOX, zorder=4, **CENTERED)


def compute_principal_axes(X: FloatArray, count: int = 2) -> FloatArray:
    """Return the first `count` principal axes of `X`, (column_count, count), padded with zeros."""
    axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False).Vh[:count].T
    return np.pad(axes, [(0, 0), (0, count - axes.shape[1])])


def validate_two_inputs(input_count: int, function_name: str) -> None:
    """Raise `InputError` unless `input_count` is 2."""
    if input_count != 2:
        raise InputError(f"plot.{function_name} requires 2 input columns, not {input_count}.")


def _clip_line(bounds: FloatArray, weights: FloatArray, bias: float) -> list[FloatArray]:
    """Return the points at which weights·x + bias = 0 crosses the edges of `bounds`."""
    (x_min, y_min), (x_max, y_max) = bounds
    corners = np.array([[x_min, y_min], [x_max, y_min], [x_max, y_max], [x_min, y_max]])
    values = corners @ weights + bias
    return [
        corners[i] + (corners[j] - corners[i]) * values[i] / (values[i] - values[j])
        for i, j in itertools.pairwise([0, 1, 2, 3, 0])
        if (values[i] < 0) != (values[j] < 0)
    ]
