"""Measure start-up and interrupt latency: python benchmarks/latency.py

It covers start-up with a cold and a warm kernel cache, Ctrl-C, late epochs and concurrent fits.
"""

import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from reporting import print_header, print_row
from workloads import WORKLOADS, fit_estimator

import deltarule

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
CONCURRENT_FIT_COUNT, ROUND_COUNT = 4, 5

# Runs the command, and exits after its first epoch.
TO_FIRST_EPOCH = """
import os
from deltarule.cli import app
from deltarule.training import loop
loop.record_epoch = lambda *arguments: os._exit(0)
app.main()
"""


def measure_seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def print_result(description, values, unit="s"):
    value_range = f"({min(values):.2f} to {max(values):.2f})"
    print_row(description, f"{statistics.median(values):.2f} {unit} {value_range}")


def time_commands(directory):
    def time_command(*arguments, cache="warm"):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / cache)}
        options = {"cwd": directory, "env": environment, "check": True, "capture_output": True}
        return measure_seconds(subprocess.run, [sys.executable, *arguments], **options)

    train = "train", PENGUINS, "--target", "species"
    cold = [time_command("-m", "deltarule", *train, cache=name) for name in ("a", "b", "warm")]
    print_result("first `train`, with compilation", cold)
    for description, arguments in {
        "later `train`, to the end of its first epoch": ("-c", TO_FIRST_EPOCH, *train),
        "later `train`": ("-m", "deltarule", *train),
        "`predict`": ("-m", "deltarule", "predict", "model.safetensors", PENGUINS),
        "`--help`": ("-m", "deltarule", "--help"),
    }.items():
        print_result(description, [time_command(*arguments) for _ in range(ROUND_COUNT)])


def time_ctrl_c(workload, delay):
    X, y = workload.generate_data()
    fit_estimator(
        deltarule, replace(workload, batch_size=min(workload.batch_size, 2)), X[:99], y[:99], 1
    )
    start = time.perf_counter()
    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        fit_estimator(deltarule, workload, X, y, 10**6)
    except KeyboardInterrupt:
        return time.perf_counter() - start - delay


def time_late_epochs(workload):
    """Return the ratio of the median epoch times in the last and the first tenth of a fit.

    The large L2 penalty makes most weights decay through the subnormal range.
    """
    X, y = workload.generate_data()
    end_times = []
    deltarule.MLPClassifier(
        workload.widths[1:-1],
        alpha=1.0,
        batch_size=workload.batch_size,
        solver=workload.solver,
        max_iter=20 * workload.epoch_count,
        tol=None,
        callback=lambda model: end_times.append(time.perf_counter()),
    ).fit(X, y)
    durations, window_size = np.diff(end_times), len(end_times) // 10
    return np.median(durations[-window_size:]) / np.median(durations[:window_size])


def fit_after_barrier(name, barrier):
    """Return the start and end times of a fit."""
    workload = WORKLOADS[name]
    X, y = workload.generate_data()
    fit_estimator(deltarule, workload, X, y, 1)
    barrier.wait()
    start = time.monotonic()
    fit_estimator(deltarule, workload, X, y, 2 * workload.epoch_count)
    return start, time.monotonic()


def time_concurrent_fits(pool, manager, name, count):
    barriers = [manager.Barrier(count)] * count
    starts, ends = zip(*pool.map(fit_after_barrier, [name] * count, barriers), strict=True)
    return max(ends) - min(starts)


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print_header("measurement", "median (range)")
    with tempfile.TemporaryDirectory() as directory:
        time_commands(Path(directory))

    full_batch_workloads = [
        replace(workload, batch_size=workload.row_count) for workload in WORKLOADS.values()
    ]
    workloads = [*WORKLOADS.values(), *full_batch_workloads]
    print_result(
        "Ctrl-C in `fit`",
        [time_ctrl_c(workload, delay) for workload in workloads for delay in (0.4, 0.73)],
    )

    ratios = [time_late_epochs(WORKLOADS[name]) for name in ("online", "tiny", "default", "table")]
    print_result("an epoch in the last tenth of a long fit", ratios, "× one in the first")

    spawn = multiprocessing.get_context("spawn")
    pools = {
        "threads": ThreadPoolExecutor(CONCURRENT_FIT_COUNT),
        "processes": ProcessPoolExecutor(CONCURRENT_FIT_COUNT, spawn),
    }
    with spawn.Manager() as manager:
        for kind, pool in pools.items():
            for name in ("default", "table"):
                ratios = [
                    time_concurrent_fits(pool, manager, name, CONCURRENT_FIT_COUNT)
                    / time_concurrent_fits(pool, manager, name, 1)
                    for _ in range(ROUND_COUNT)
                ]
                print_result(
                    f"{CONCURRENT_FIT_COUNT} `{name}` fits at once, in {kind}", ratios, "× one"
                )
            pool.shutdown()


if __name__ == "__main__":
    main()
