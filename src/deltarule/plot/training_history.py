"""Plots of a model's training history."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from deltarule.errors import InputError
from deltarule.model.model import Model
from deltarule.plot.geometry import draw_line, set_limits, validate_two_inputs
from deltarule.plot.points import draw_points, read_points
from deltarule.plot.style import BLUE, ORANGE, ensure_axes, finalize_axes
from deltarule.training.linear.perceptron import CONVERGED_KEY

MAX_EPOCHS_WITH_MARKERS = 30
MAX_LINEAR_LOSS_RATIO = 100  # the axis is logarithmic if max(losses) / min(losses) exceeds this
MAX_BOUNDARIES = 60
MAX_NUMBERED_BOUNDARIES = 12


def curves(model: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the learning curves: the training loss and any validation loss, by epoch.

    For a perceptron, the curve is the number of mistakes. For a table model, the curves are those
    of one of its networks, by evaluation interval.

    Parameters
    ----------
    model : estimator
        A fitted estimator.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    InputError
        If the model has no training history.
    """
    model = Model.from_estimator(model)
    training_losses, validation_losses = model.history.losses, model.history.validation_losses
    if not training_losses:
        raise InputError("The model has no training history, so it has no learning curves.")
    is_table_model = model.members[0].embedding is not None
    if is_table_model and model.head.task == "regression":  # it validates on e², but trains on ½e²
        validation_losses = tuple(loss / 2 for loss in validation_losses)

    ax = ensure_axes(ax, (5, 3.2))
    for label, losses, color, line_style in (
        ("training", training_losses, BLUE, "-"),
        ("validation", validation_losses, ORANGE, "--"),
    ):
        if losses:
            # The curves align at the end, since an earlier fit may have had no validation set.
            epochs = np.arange(len(training_losses))[-len(losses) :] + 1
            marker = "o" if len(losses) <= MAX_EPOCHS_WITH_MARKERS else ""
            ax.plot(
                epochs, losses, line_style, color=color, marker=marker, markersize=3.5, label=label
            )
    if 0 < MAX_LINEAR_LOSS_RATIO * min(training_losses) < max(training_losses):
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    is_perceptron = CONVERGED_KEY in model.state_tensors
    if is_perceptron:
        ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    x_label = "evaluation interval" if is_table_model else "epoch"
    return finalize_axes(ax, x_label, "mistakes" if is_perceptron else "loss")


def updates(model: Any, X: Any, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot a perceptron's decision boundary after each update, from light to dark.

    At most 60 boundaries are drawn, evenly spaced in time. An update that leaves the weights at 0
    has no boundary.

    Parameters
    ----------
    model : Perceptron
        A binary classifier of two inputs, fitted with record="update" or record="epoch".
    X : table or array of shape (n_samples, 2)
        The points to draw.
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
        If the model is not a single unit with two inputs, or `X` does not have two columns.
    """
    history, points = model.history_, read_points(X, y)
    validate_two_inputs(points.X.shape[1], "updates")
    if list(history.columns)[-3:] != ["b", "w1", "w2"]:
        raise InputError("plot.updates requires a single unit with 2 inputs and 2 classes.")
    weights = np.array([history["w1"], history["w2"]])
    weights = points.reorder_weights(Model.from_estimator(model), weights)
    boundaries, step_name = np.column_stack([*weights, history["b"]]), "epoch"
    if "e" in history.columns:  # there is a row for every sample, and only errors cause updates
        boundaries, step_name = boundaries[history["e"] != 0], "update"

    ax, step_count = ensure_axes(ax), len(boundaries)
    bounds = set_limits(ax, points.X)
    drawn_steps = np.linspace(0, step_count - 1, min(step_count, MAX_BOUNDARIES))
    for step in drawn_steps.round().astype(int):
        style: dict[str, Any] = {"linewidth": 2.5, "label": f"after {step_count:,} {step_name}(s)"}
        if step < step_count - 1:
            progress = (step + 1) / step_count
            style = {"linewidth": 1.1, "color": colormaps["Greys"](0.3 + 0.5 * progress)}
        annotation = str(step + 1) if step_count <= MAX_NUMBERED_BOUNDARIES else ""
        position = 0.05 + 0.025 * (step % 3)  # staggered, so that the numbers rarely overlap
        boundary = boundaries[step]
        draw_line(ax, bounds, boundary[:2], boundary[2], annotation, position, **style)
    draw_points(ax, points)
    return finalize_axes(ax, *points.column_names)
