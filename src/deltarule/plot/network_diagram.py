"""A node-link diagram of a network's units and weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from deltarule.array_types import FloatArray
from deltarule.errors import InputError, truncate_label
from deltarule.model.model import Model
from deltarule.model.trace import Trace
from deltarule.plot.style import (
    BLUE,
    CENTERED,
    FOREGROUND,
    GRAY,
    TEXT_BOX,
    VERMILION,
    ensure_axes,
    finalize_axes,
)

MAX_DRAWN_UNITS = 10  # per layer
MAX_ANNOTATED_UNITS = 4  # per layer
MAX_ANNOTATED_EDGES = 9  # between two layers


def network(model: Any, trace: Trace | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot the units and weights of a network.

    A positive weight is a solid line and a negative one is dashed, with a width that grows with its
    magnitude. Up to 10 units of each layer are drawn. If no layer has more than 4, the diagram is
    annotated with the weights and biases.

    Parameters
    ----------
    model : estimator, ThresholdUnit or Network
        A fitted model. Of an ensemble, the first network is drawn.
    trace : Trace, optional
        A backpropagation step from `Network.trace`. The annotations then include each unit's
        preactivation v, output x and δ, and each weight's Δw.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If `trace` is from a network of another shape.
    """
    model = Model.from_estimator(model)
    member = model.members[0]
    if trace and [w.shape for w in trace.weights] != [w.shape for w in member.weights]:
        raise InputError(f"The layer shapes of trace do not match those of {member!r}.")
    weights, biases = (trace.weights, trace.biases) if trace else (member.weights, member.biases)
    depth, unit_counts = len(weights), [min(width, MAX_DRAWN_UNITS) for width in member.widths]
    is_annotated = max(member.widths) <= MAX_ANNOTATED_UNITS
    inches_per_layer = 3.0 if trace else 2.3
    inches_per_unit = (1.5 if trace else 1.1) if is_annotated else 0.45
    figure_size = 1.8 + inches_per_layer * depth, 0.9 + inches_per_unit * max(*unit_counts, 2)
    ax = ensure_axes(ax, figure_size)
    # A unit is drawn at (layer, unit_ys[layer][unit]). Layer 0 holds the inputs.
    unit_ys = [(count - 1) / 2 - np.arange(count) for count in unit_counts]

    max_abs_weight = max(float(np.abs(matrix).max()) for matrix in weights) or 1.0
    for layer, matrix in enumerate(weights):
        drawn_weights = matrix[: unit_counts[layer], : unit_counts[layer + 1]]
        _draw_edges(ax, layer, unit_ys, drawn_weights, max_abs_weight)
        if is_annotated and drawn_weights.size <= MAX_ANNOTATED_EDGES:
            _annotate_edges(ax, layer, unit_ys, drawn_weights, trace)

    for layer, (ys, width) in enumerate(zip(unit_ys, member.widths, strict=True)):
        symbol = "x" if layer == 0 else "y" if layer == depth else "h"
        _draw_units(ax, layer, ys, symbol, is_annotated)
        if is_annotated:
            _annotate_units(ax, layer, ys, biases, trace)
        title = member.activations[layer - 1] if layer else "inputs"
        if width > len(ys):
            title += f"\n{len(ys)} of {width:,}"
        if trace and layer == depth:
            title += f", E = {trace.error:.4g}"
        top_edge = ax.get_xaxis_transform()
        ax.text(layer, 1, title, ha="center", va="bottom", color=GRAY, transform=top_edge)

    feature_names = [name for encoder in model.columns for name in encoder.feature_names]
    if not member.embedding:
        for name, y in zip(feature_names, unit_ys[0], strict=False):
            _add_offset_text(
                ax, truncate_label(name, 16), (0, y), (-16, 0), ha="right", va="center"
            )
    y_max = (max(unit_counts) - 1) / 2
    ax.set_xlim(-0.7 if feature_names else -0.35, depth + 0.35)
    ax.set_ylim(-y_max - 0.75, y_max + (0.3 if is_annotated else 0.7))
    ax.set_axis_off()
    return finalize_axes(ax)


def _draw_edges(
    ax: Axes, layer: int, unit_ys: Sequence[FloatArray], weights: FloatArray, max_abs_weight: float
) -> None:
    for mask, color, line_style in (weights >= 0, BLUE, "-"), (weights < 0, VERMILION, "--"):
        segments = [
            [(layer, unit_ys[layer][i]), (layer + 1, unit_ys[layer + 1][j])]
            for i, j in np.argwhere(mask)
        ]
        widths = 0.2 + 2.8 * np.abs(weights[mask]) / max_abs_weight
        if segments:
            style: dict[str, Any] = {"colors": color, "linestyles": line_style, "alpha": 0.8}
            ax.add_collection(LineCollection(segments, linewidths=widths, **style))


def _annotate_edges(
    ax: Axes, layer: int, unit_ys: Sequence[FloatArray], weights: FloatArray, trace: Trace | None
) -> None:
    # The labels lie nearer the layer with more units, where the edges are farther apart.
    fraction = 0.34 if weights.shape[0] >= weights.shape[1] else 0.66
    for (i, j), weight in np.ndenumerate(weights):
        text = _format_value(weight)
        if trace:
            text += f"\nΔ {_format_value(trace.change[layer][i, j])}"
        y = float(unit_ys[layer][i] * (1 - fraction) + unit_ys[layer + 1][j] * fraction)
        ax.text(layer + fraction, y, text, size=8, bbox=TEXT_BOX, zorder=2.5, **CENTERED)


def _draw_units(ax: Axes, layer: int, ys: FloatArray, symbol: str, is_large: bool) -> None:
    marker_size, font_size = (650, 9) if is_large else (330, 7)
    ax.scatter([layer] * len(ys), ys, marker_size, "white", edgecolors=FOREGROUND, zorder=3)
    for number, y in enumerate(ys, 1):
        ax.text(layer, y, f"{symbol}{number}", size=font_size, zorder=4, **CENTERED)


def _annotate_units(
    ax: Axes, layer: int, ys: FloatArray, biases: Sequence[FloatArray], trace: Trace | None
) -> None:
    """Write each unit's bias, and its values in any `trace`, below it."""
    values_by_prefix = {}
    if layer > 0:
        values_by_prefix["b = "] = biases[layer - 1]
    if trace and layer == 0:
        values_by_prefix[""] = trace.input
    elif trace:
        for prefix, arrays in ("v = ", trace.v), ("x = ", trace.x), ("δ = ", trace.delta):
            values_by_prefix[prefix] = arrays[layer - 1]
        if layer == len(biases):
            values_by_prefix["d = "] = trace.d
    for unit, y in enumerate(ys):
        lines = [
            prefix + _format_value(values[unit]) for prefix, values in values_by_prefix.items()
        ]
        if text := "\n".join(lines):
            _add_offset_text(ax, text, (layer, y), (0, -16), ha="center", va="top", bbox=TEXT_BOX)


def _add_offset_text(
    ax: Axes, text: str, anchor: tuple[float, float], offset: tuple[int, int], **style: Any
) -> None:
    ax.annotate(text, anchor, offset, textcoords="offset points", size=8, **style)


def _format_value(value: Any) -> str:
    return f"{value + 0.0:.3g}".replace("-", "−")  # adding 0.0 turns -0.0 into 0.0
