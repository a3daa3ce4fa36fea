"""A plot of the certificate that two classes are, or are not, linearly separable."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from deltarule.array_types import FloatArray
from deltarule.errors import InputError
from deltarule.plot.geometry import compute_principal_axes, draw_line, set_limits
from deltarule.plot.points import Points, draw_points, read_points
from deltarule.plot.style import FOREGROUND, GRAY, ensure_axes, finalize_axes, get_color
from deltarule.training.linear.separability import Certificate


def certificate(proof: Certificate, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot a separating hyperplane with its margin, or a point in both classes' convex hulls.

    Unless `X` has two columns, it is projected onto a plane that preserves the certificate.

    Parameters
    ----------
    proof : Certificate
        The result of `separability(X, y)`.
    X : table or array of shape (n_samples, n_features)
        The points that were passed to `separability`.
    y : array of shape (n_samples,)
        Their labels.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If the shape of `X` does not match the certificate.
    """
    points = read_points(X, y, proof.classes)
    row_count, column_count = points.X.shape
    expected_column_count = np.asarray(proof.weights if proof.separable else proof.witness).size
    max_row_index = max((int(indices.max()) for indices in proof.rows or ()), default=0)
    if column_count != expected_column_count or max_row_index >= row_count:
        raise InputError(f"proof was not computed from this X, of shape {points.X.shape}.")
    ax = ensure_axes(ax)
    projection, (x_label, y_label) = _choose_projection(points, proof.weights)
    coordinates = points.X @ projection
    bounds = set_limits(ax, coordinates)
    draw_points(ax, points, coordinates)
    if proof.separable:
        _draw_hyperplane(ax, proof, bounds)
    else:
        _draw_witness(ax, proof, coordinates, projection)
    return finalize_axes(ax, x_label, y_label)


def _choose_projection(points: Points, weights: FloatArray | None) -> tuple[FloatArray, list[str]]:
    """Return a matrix of shape (column_count, 2), and the labels of its two axes."""
    X = points.X
    if X.shape[1] == 2:
        return np.eye(2), points.column_names
    if weights is None or not weights.any():
        return compute_principal_axes(X), ["principal component 1", "principal component 2"]
    normal = weights / np.linalg.norm(weights)
    orthogonal_axis: FloatArray = np.zeros((1, 1))
    if X.shape[1] > 1:
        orthogonal_axis = compute_principal_axes(X - np.outer(X @ normal, normal), 1)
    return np.column_stack([normal, orthogonal_axis]), ["parallel to w", "orthogonal to w"]


def _draw_hyperplane(ax: Axes, proof: Certificate, bounds: FloatArray) -> None:
    assert proof.weights is not None
    assert proof.bias is not None
    assert proof.margin is not None
    weights = proof.weights
    if len(weights) != 2:  # the first axis of the projection is parallel to them
        weights = np.array([np.linalg.norm(weights), 0])
    draw_line(ax, bounds, weights, proof.bias, label="w·x + b = 0")
    for sign, label in (-1, f"γ = {proof.margin:.3g}"), (1, None):
        bias = proof.bias + sign * proof.margin
        draw_line(ax, bounds, weights, bias, color=GRAY, linestyle=":", label=label)


def _draw_witness(
    ax: Axes, proof: Certificate, coordinates: FloatArray, projection: FloatArray
) -> None:
    """Draw the witness, with a line to each row of its two convex combinations."""
    assert proof.rows is not None
    assert proof.witness is not None
    x, y = proof.witness @ projection
    for class_index, line_style in enumerate(("-", "--")):
        for row_x, row_y in coordinates[proof.rows[class_index]]:
            ax.plot([x, row_x], [y, row_y], line_style, color=get_color(class_index), zorder=2)
    label = "in both convex hulls"
    ax.scatter(x, y, 260, FOREGROUND, marker="*", edgecolors="white", zorder=4, label=label)
