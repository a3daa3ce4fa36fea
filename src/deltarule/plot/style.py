"""The colors, fonts, axes and legends that all plots share."""

import functools
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes

from deltarule.errors import truncate_label

# The Okabe-Ito palette, which is distinguishable under the common kinds of color blindness.
# Classes also differ in their markers.
COLORS = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#000000"
BLUE, ORANGE, VERMILION = COLORS[0], COLORS[1], COLORS[5]
FOREGROUND, GRAY = "#222222", "#767676"
MARKERS = "o", "^", "s", "D", "v", "P", "X"

CENTERED: dict[str, Any] = {"ha": "center", "va": "center"}
TEXT_BOX = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.9}
CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC", "PingFang SC"),
    *("Hiragino Sans GB", "Heiti TC", "Microsoft YaHei", "SimHei", "WenQuanYi Micro Hei"),
    *("WenQuanYi Zen Hei", "Droid Sans Fallback", "Arial Unicode MS"),
)

MAX_LEGEND_ENTRIES = 12
# Widths, in characters.
LEGEND_WIDTH, LEGEND_HANDLE_WIDTH, MAX_AXIS_LABEL_LENGTH = 52, 5, 50
LEGEND_STYLE: dict[str, Any] = {
    "fontsize": "small",
    "frameon": False,
    "columnspacing": 1,
    "handletextpad": 0.4,
    "borderaxespad": 0.2,
}


def ensure_axes(ax: Axes | None, figure_size: tuple[float, float] = (5, 4)) -> Axes:
    """Return `ax` or, if it is None, the axes of a new figure of `figure_size` inches."""
    if ax is None:
        import matplotlib.pyplot as plt  # deferred, since it selects a backend and retains figures

        ax = plt.subplots(figsize=figure_size, layout="constrained")[1]
    return ax


def finalize_axes(
    ax: Axes, x_label: str = "", y_label: str = "", legend_location: str | None = None
) -> Axes:
    """Label the axes, add a legend (by default above them), set the text style and return `ax`."""
    ax.set_xlabel(truncate_label(x_label, MAX_AXIS_LABEL_LENGTH))
    ax.set_ylabel(truncate_label(y_label, MAX_AXIS_LABEL_LENGTH))
    ax.spines[["top", "right"]].set_visible(False)
    texts = [ax.xaxis.label, ax.yaxis.label, ax.title, *ax.texts]
    labels = ax.get_legend_handles_labels()[1]
    if 0 < len(labels) <= MAX_LEGEND_ENTRIES:
        placement: dict[str, Any] = {"loc": legend_location}
        if legend_location is None:
            entry_width = LEGEND_HANDLE_WIDTH + sum(map(len, labels)) // len(labels)
            column_count = max(1, LEGEND_WIDTH // entry_width)
            placement = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": column_count}
        texts += ax.legend(**LEGEND_STYLE, **placement).get_texts()
    for text in texts:
        text.set(**get_text_style())
    return ax


def get_text_style() -> dict[str, Any]:
    """Return properties for a user's text: a CJK fallback font, and no parsing of $ as math."""
    return {"fontfamily": [*rcParams["font.family"], *find_cjk_font()], "parse_math": False}


@functools.cache
def find_cjk_font() -> list[str]:
    """Return a list that holds the first installed font of `CJK_FONTS`, if there is one."""
    installed_fonts = font_manager.get_font_names()
    return [name for name in CJK_FONTS if name in installed_fonts][:1]


def get_color(index: int) -> str:
    """Return the color of the class or series `index`. The palette repeats."""
    return COLORS[index % len(COLORS)]


def format_legend_label(value: object) -> str:
    """Return `value` as a label. Matplotlib would omit an empty one, or one that starts with _."""
    label = truncate_label(value)
    return f" {label}" if not label or label.startswith("_") else label
