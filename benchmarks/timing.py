"""Side-by-side timing. The libraries alternate in each round, so that noise affects them all."""

import argparse
import os
import statistics
import sys
import time
from importlib.metadata import version

import joblib
import llvmlite.binding
import threadpoolctl

PAUSE_SECONDS = 0.15  # lets the previous library's threads stop spinning


def validate_environment():
    if {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & os.environ.keys():
        sys.exit("Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE: they slow down the peers.")


def parse_arguments(description, workload_names):
    """Return the workloads to run and the number of rounds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(workload_names))
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    validate_environment()
    return arguments.workloads or list(workload_names), arguments.rounds


def print_machine(*packages):
    """Print the processor, the BLAS kernel and the library versions, including `packages`."""
    kernels = {pool.get("architecture") for pool in threadpoolctl.threadpool_info()} - {None}
    print(f"{llvmlite.binding.get_host_cpu_name()}, {joblib.cpu_count()} cores", end=", ")
    print(f"OpenBLAS kernel {', '.join(kernels)}")
    packages = "deltarule", "numba", "numpy", "scikit-learn", *packages
    print(", ".join(f"{package} {version(package)}" for package in packages), end="\n\n")


def time_call(function, *arguments, repeat_count=1):
    """Return the mean seconds of `repeat_count` calls, and the last result."""
    time.sleep(PAUSE_SECONDS)
    start = time.perf_counter()
    for _ in range(repeat_count):
        result = function(*arguments)
    return (time.perf_counter() - start) / repeat_count, result


def time_calls(calls, round_count, min_seconds):
    """Return each call's seconds by round. A call is repeated to fill `min_seconds`."""
    repeat_counts = []
    for call in calls:
        call()  # compiles
        repeat_counts.append(int(min_seconds / time_call(call)[0]) + 1)
    rounds = [
        [
            time_call(call, repeat_count=count)[0]
            for call, count in zip(calls, repeat_counts, strict=True)
        ]
        for _ in range(round_count)
    ]
    return list(zip(*rounds, strict=True))


def time_fits(fit_functions, workload, round_count, max_seconds):
    """Return, by library, the µs per row and epoch in each round, and the loss after one epoch.

    A library whose fit would take more than `max_seconds` runs fewer epochs.
    """
    X, y = workload.generate_data()
    epoch_counts, losses = {}, {}
    for name, fit in fit_functions.items():
        fit(workload, X, y, 1)
        seconds, losses[name] = time_call(fit, workload, X, y, 1)
        count = int(min(workload.epoch_count, max(max_seconds / seconds, 1)))
        if 1 < count < workload.epoch_count:  # setup may have dominated the single epoch
            seconds, _ = time_call(fit, workload, X, y, count)
            count = int(min(workload.epoch_count, max(count * max_seconds / seconds, 1)))
        epoch_counts[name] = count
    times = {name: [] for name in fit_functions}
    for _ in range(round_count):
        for name, fit in fit_functions.items():
            seconds, _ = time_call(fit, workload, X, y, epoch_counts[name])
            times[name].append(1e6 * seconds / (epoch_counts[name] * len(X)))
    return times, losses


def format_speedup(peer_times, deltarule_times):
    """Return the median and range, over the rounds, of the peer's time divided by deltarule's."""
    ratios = [a / b for a, b in zip(peer_times, deltarule_times, strict=True)]
    return f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
