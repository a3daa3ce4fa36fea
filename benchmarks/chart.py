"""Draw the README's chart from the table in docs/performance.md: python benchmarks/chart.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from workloads import WORKLOADS

DOCS = Path(__file__).parents[1] / "docs"
COLORS = {
    "deltarule": "#0072B2",
    "scikit-learn": "#E69F00",
    "PyTorch": "#CC79A7",
    "JAX": "#009E73",
}


def read_times():
    """Yield each workload's layers, batch size, and times by library."""
    section = (DOCS / "performance.md").read_text("utf-8").split("## Training")[1].split("\n##")[0]
    for line in section.splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if cells and cells[0] in WORKLOADS and WORKLOADS[cells[0]].target_speedup:
            yield (
                cells[1],
                cells[2].split(",")[0],
                dict(zip(COLORS, map(float, cells[3:]), strict=False)),
            )


def main():
    layers, batch_sizes, times = zip(*read_times(), strict=True)
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "speed"}
    _, ax = plt.subplots(figsize=(7.5, 4.6), layout="constrained")
    rows, peers = np.arange(len(times)), list(COLORS)[1:]
    for index, peer in enumerate(peers):
        ratios = np.array([row[peer] / row["deltarule"] for row in times])
        bars = ax.barh(rows + 0.27 * (index - 1), ratios - 1, 0.25, left=1, color=COLORS[peer])
        bars.set_label(peer)
        ax.bar_label(bars, [f"{x:.{int(x < 10)}f}×" for x in ratios], padding=3, fontsize=9)
    ax.set(xscale="log", xlim=(1, None), title="Speedup of deltarule's fit, in float32")
    ax.set_xticks([1, 3, 10, 30, 100, 300], ["1×", "3×", "10×", "30×", "100×", "300×"])
    ax.set_yticks(rows, list(map("{}\nbatch {}".format, layers, batch_sizes)))
    ax.invert_yaxis()
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(title="over", frameon=False, loc="lower right")
    plt.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
