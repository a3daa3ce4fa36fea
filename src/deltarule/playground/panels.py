"""HTML views of an experiment. They are rendered on every change of a control, so speed matters."""

import base64
import html
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from PIL import Image

from deltarule import plot
from deltarule.array_types import FloatArray
from deltarule.errors import escape_control_characters, truncate_label
from deltarule.model.model import Model
from deltarule.model.network import Network
from deltarule.model.trace import Trace
from deltarule.playground.data import TrainingSet
from deltarule.playground.experiment import Experiment
from deltarule.plot.style import BLUE, FOREGROUND, GRAY, ORANGE, get_text_style

MAX_DRAWN_POINTS = 500
HEAT_MAP_PIXELS = 40
PALETTE_SIZE = 33
_COLORMAP = LinearSegmentedColormap.from_list("", [BLUE, "white", ORANGE], PALETTE_SIZE)
PALETTE = _COLORMAP(np.arange(PALETTE_SIZE), bytes=True)[:, :3].tobytes()
FLEX_ROW_STYLE = "display: flex; flex-wrap: wrap; gap: 1rem; align-items: flex-start"


def render_alert(message: str) -> str:
    """Return an error message as HTML."""
    text = html.escape(escape_control_characters(message))
    return f"<p role='alert' style='color: #b34700'>{text}</p>"


def render_overview(experiment: Experiment, epoch: int, traced_row: int | None) -> str:
    """Return the status line, decision regions, learning curve and unit outputs after `epoch`."""
    data, epoch = experiment.data, min(epoch, experiment.epoch_count)
    model, notice = experiment.restore_model(epoch), data.notice
    drawn_rows = np.random.default_rng(0).permutation(len(data.X))[:MAX_DRAWN_POINTS]
    if len(drawn_rows) < len(data.X):
        first_rows_by_class = np.unique(data.y, return_index=True)[1]
        drawn_rows = np.union1d(drawn_rows, first_rows_by_class)  # so that no class is absent
        notice += f" About {MAX_DRAWN_POINTS} of the points are drawn."
    ax = _plot_regions(experiment.restore_classifier(epoch), data, drawn_rows)
    if traced_row is not None:
        x, y = data.X[traced_row]
        ax.scatter(x, y, s=300, facecolors="none", edgecolors=FOREGROUND, linewidths=2, zorder=5)
    bounds = np.transpose([ax.get_xlim(), ax.get_ylim()])

    losses = model.history.losses
    metric_name = "mistakes" if experiment.config.estimator_name == "perceptron" else "loss"
    status = (
        f"Epoch {epoch:,}: {metric_name} {losses[epoch - 1]:.4g}, "
        f"training accuracy {experiment.compute_accuracy(epoch):.1%}."
    )
    return (
        f"<p id='status'><b>{status}</b> {html.escape(notice)}</p><div style='{FLEX_ROW_STYLE}'>"
        f"{_render_figure(ax, 'decision regions')}<div style='max-width: 420px'>"
        f"{_render_learning_curve(losses, epoch, metric_name)}"
        f"{_render_unit_outputs(model.members[0], bounds)}</div></div>"
    )


def render_trace(experiment: Experiment, epoch: int, row_index: int) -> str:
    """Return the tables, and for backpropagation the diagram, of the update for one row."""
    step, diagram = experiment.trace_step(epoch, row_index), ""
    if isinstance(step, Trace):
        network = experiment.restore_model(epoch).members[0]
        width = min(3.2 * len(network.weights) + 2, 9)
        height = 1.0 + min(1.35 * max(network.widths), 5.4)
        ax = plot.network(network, step, ax=_create_axes(width, height, left_margin=0.1))
        diagram = _render_figure(ax, "network diagram of this step")
    style = "<style>.trace td, .trace th { padding: 0 .5em; text-align: right }</style>"
    return f"{style}<div class='trace' style='{FLEX_ROW_STYLE}'>{diagram}{step._repr_html_()}</div>"


def _plot_regions(model: Model, data: TrainingSet, row_indices: np.ndarray) -> Axes:
    ax = _create_axes(4.6, 4.2, left_margin=0.65)
    plot.regions(model, data.X[row_indices], data.y[row_indices], resolution=120, ax=ax)
    for axis, encoder in zip((ax.xaxis, ax.yaxis), data.encoders, strict=False):
        axis.set_label_text(f"{truncate_label(encoder.name)}, standardized", **get_text_style())
    return ax


def _render_learning_curve(losses: Sequence[float], epoch: int, metric_name: str) -> str:
    """Write the SVG directly, since a second Matplotlib figure would add 20% to the latency."""
    max_loss, xs = max(losses) or 1, np.linspace(0, 340, len(losses))
    ys = 120 * (1 - np.divide(losses, max_loss))
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True))
    return (
        f"<svg viewBox='-55 -25 410 170' width='410' role='img' aria-label='{metric_name} by epoch'"
        f" style='max-width: 100%; background: white; font-size: 13px' fill='{FOREGROUND}'>"
        f"<path d='M0 0V120H340' fill='none' stroke='{GRAY}'/>"
        f"<path d='M{xs[epoch - 1]:.1f} 0V120' stroke='{GRAY}' stroke-dasharray='2 3'/>"
        f"<polyline points='{points}' fill='none' stroke='{BLUE}' stroke-width='1.6'/>"
        f"<text y='-10'>{metric_name}</text><text y='137'>epoch 1</text><g text-anchor='end'>"
        f"<text x='-5' y='8'>{max_loss:.3g}</text><text x='-5' y='120'>0</text>"
        f"<text x='340' y='137'>{len(losses):,}</text></g></svg>"
    )


def _render_unit_outputs(network: Network, bounds: FloatArray) -> str:
    """Return a heat map of each unit's output over `bounds`, with one row for each layer."""
    xs, ys = np.linspace(bounds[0], bounds[1], HEAT_MAP_PIXELS).T
    grid = np.column_stack([coordinates.ravel() for coordinates in np.meshgrid(xs, ys[::-1])])
    layer_outputs = [*network.compute_hidden_outputs(grid), network.predict(grid)]
    titles = [*(f"layer {number}" for number in range(1, len(layer_outputs))), "output"]
    rows = []
    for title, outputs in zip(titles, layer_outputs, strict=True):
        heat_maps = (_render_heat_map(values, number) for number, values in enumerate(outputs.T, 1))
        rows.append(
            "<div style='display: flex; flex-wrap: wrap; gap: 3px; align-items: center; "
            f"margin: 4px'><span style='width: 4em'>{title}</span>{''.join(heat_maps)}</div>"
        )
    return "".join(rows)


def _render_heat_map(values: FloatArray, unit_number: int) -> str:
    """Color `values` from blue at their minimum to orange at their maximum."""
    low, high = values.min(), values.max()
    if high > low:
        palette_indices = np.interp(values, [low, high], [0, PALETTE_SIZE - 1]).round()
    else:
        palette_indices = np.full(len(values), PALETTE_SIZE // 2)
    image = Image.fromarray(palette_indices.astype(np.uint8).reshape(HEAT_MAP_PIXELS, -1))
    image.putpalette(PALETTE)
    return _render_image(image, f"unit {unit_number}, from {low:.3g} to {high:.3g}")


def _create_axes(width: float, height: float, left_margin: float) -> Axes:
    """Create axes with fixed margins, in inches. An automatic layout would render twice."""
    relative_size = 1 - (left_margin + 0.1) / width, 1 - 0.9 / height
    rectangle = left_margin / width, 0.48 / height, *relative_size
    ax = Figure((width, height), dpi=100).add_axes(rectangle)
    ax.locator_params(nbins=4)
    return ax


def _render_figure(ax: Axes, title: str) -> str:
    assert isinstance(ax.figure, Figure)
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    return _render_image(Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3]), title)


def _render_image(image: Image.Image, title: str) -> str:
    image.save(png := io.BytesIO(), "png", compress_level=1)
    uri = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    return f"<img src='{uri}' alt='{title}' title='{title}' style='max-width: 100%; margin: 0'>"
