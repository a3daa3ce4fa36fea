"""A plot of the data in the activation space of a hidden layer."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from deltarule.array_types import FloatArray
from deltarule.errors import InputError
from deltarule.model.heads import ClassificationHead, RegressionHead
from deltarule.model.model import Model
from deltarule.plot.geometry import MAX_SPARSE_POINTS, compute_principal_axes, draw_line, set_limits
from deltarule.plot.points import Points, draw_points, read_points
from deltarule.plot.style import ensure_axes, finalize_axes
from deltarule.tables.frames import to_table

MAX_ANNOTATED_COLUMNS = 6
OVERLAP_FRACTION = 0.04  # of the axis ranges; points this close share an annotation


def hidden(
    model: Any, X: Any, y: ArrayLike | None = None, *, layer: int = -1, ax: Axes | None = None
) -> Axes:
    """Plot the activations of a hidden layer for each point.

    With one or two units, each is an axis, and a next layer of one unit is drawn as its decision
    boundary. More units are projected onto their first two principal components.

    Parameters
    ----------
    model : estimator or Network
        A fitted model that takes arrays and has a hidden layer.
    X : table or array of shape (n_samples, n_features)
        The points to draw.
    y : array of shape (n_samples,), optional
        Their labels.
    layer : int, default=-1
        The hidden layer, counted from 1 for the first or from −1 for the last.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If the model encodes a raw table, or has no such hidden layer.
    """
    model = Model.from_estimator(model)
    head, network = model.head, model.members[0]
    hidden_count = len(network.weights) - 1
    if model.requires_encoding:
        raise InputError("plot.hidden requires a model that takes arrays, not a raw table.")
    if not 1 <= abs(layer) <= hidden_count:
        raise InputError(f"{layer=} is out of range: the model has {hidden_count} hidden layer(s).")
    points = read_points(X, y, head.classes if isinstance(head, ClassificationHead) else ())
    layer_index = layer - 1 if layer > 0 else hidden_count + layer
    inputs = model.encode_inputs(to_table(X))
    activations = network.compute_hidden_outputs(inputs)[layer_index].astype(float)

    ax, unit_count = ensure_axes(ax), activations.shape[1]
    if unit_count > 2:
        coordinates = activations @ compute_principal_axes(activations)
        axis_labels = [f"principal component {number} of {unit_count} units" for number in (1, 2)]
    else:
        coordinates = np.pad(activations, [(0, 0), (0, 2 - unit_count)])
        axis_labels = ["h1", "h2"][:unit_count]
    bounds = set_limits(ax, coordinates)
    next_weights, next_biases = network.weights[layer_index + 1], network.biases[layer_index + 1]
    threshold = _find_threshold(model, layer_index + 1, points)
    if unit_count <= 2 and len(next_biases) == 1 and threshold is not None:
        weights = np.pad(next_weights[:, 0], (0, 2 - unit_count))
        draw_line(ax, bounds, weights, next_biases[0] - threshold, label="next unit's boundary")
    draw_points(ax, points, coordinates)
    if len(coordinates) <= MAX_SPARSE_POINTS:
        _annotate_inputs(ax, points.X, coordinates, bounds)
    if unit_count == 1:
        ax.set_yticks([])
    return finalize_axes(ax, *axis_labels)


def _find_threshold(model: Model, layer_index: int, points: Points) -> float | None:
    """Return the preactivation at which a unit of that layer separates two classes, if it does.

    A linear output separates them midway between their targets, and any other unit at 0.
    """
    activations = model.members[0].activations
    if layer_index < len(activations) - 1 or activations[-1] != "identity":
        return 0.0
    targets = points.get_binary_targets() if isinstance(model.head, RegressionHead) else (0, 1)
    return sum(targets) / 2 if targets else None


def _annotate_inputs(ax: Axes, X: FloatArray, coordinates: FloatArray, bounds: FloatArray) -> None:
    """Write each point's input values below it. Overlapping points share one annotation."""
    lines_by_anchor: dict[int, list[str]] = defaultdict(list)
    tolerances = OVERLAP_FRACTION * (bounds[1] - bounds[0])
    for row, position in zip(X, coordinates, strict=True):
        anchor_index = int((np.abs(coordinates - position) < tolerances).all(axis=1).argmax())
        values = ", ".join(f"{value:.3g}" for value in row[:MAX_ANNOTATED_COLUMNS])
        lines_by_anchor[anchor_index].append(f"({values})")
    for anchor_index, lines in lines_by_anchor.items():
        x, y = coordinates[anchor_index]
        ax.annotate(
            "\n".join(lines), (x, y), (0, -9), textcoords="offset points", ha="center", va="top"
        )
