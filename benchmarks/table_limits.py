"""Measure how table models scale, and meet a time limit: python benchmarks/table_limits.py

Each figure is from a complete `deltarule train` on a synthetic CSV file, in a new process.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from reporting import print_header, print_row

from deltarule.engine import get_backend


def write_table(path, row_count, numeric_count):
    """Write numeric columns (three informative), and categorical ones of three cardinalities."""
    rng = np.random.default_rng(0)
    X, levels = rng.normal(size=(row_count, numeric_count)).round(3), (3, 12, row_count // 20)
    codes = {f"kind{count}": rng.integers(count, size=row_count) for count in levels}
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * (codes["kind3"] - 1) / 2
    text = (pl.format("k{}", pl.Series(column)).alias(name) for name, column in codes.items())
    frame = pl.DataFrame(X).with_columns(*text, y=y + rng.normal(0, 0.3, row_count))
    frame.write_csv(path)


def measure_training(directory, row_count, numeric_count, *options):
    path = directory / f"{row_count}-{numeric_count}.csv"
    if not path.exists():
        write_table(path, row_count, numeric_count)
    command = [
        sys.executable,
        "-m",
        "deltarule",
        "train",
        path,
        "--target",
        "y",
        "--json",
        *options,
    ]
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        report = json.load(process.stdout)
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    seconds, r2 = time.perf_counter() - start, report["metrics"]["r2"]
    shape = f"{row_count:,} × {numeric_count + 4:,}"
    print_row(shape, " ".join(options), f"{seconds:.1f}", f"{peak:,.0f}", f"{r2:.3f}")


def main():
    get_backend().warm_up()
    print_header("rows × columns", "options", "seconds", "peak MB", "r²")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for shape in (5400, 11), (54_000, 11), (540_000, 11), (1000, 500), (1000, 5000):
            measure_training(directory, *shape)
        measure_training(directory, 5400, 11, "--effort=best", "--time-limit=10")
        measure_training(directory, 54_000, 11, "--time-limit=4")
        measure_training(directory, 540_000, 11, "--effort=best", "--time-limit=20")
        measure_training(directory, 1000, 5000, "--time-limit=10")


if __name__ == "__main__":
    main()
