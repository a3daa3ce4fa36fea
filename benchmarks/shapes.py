"""Time `fit` on random networks against the fastest peer, to find slow shapes.

python benchmarks/shapes.py [--seed N] [--count N] [--avx2]

With --avx2 the only peer is scikit-learn, and both are restricted to AVX2.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
from itertools import pairwise

import numpy as np
from libraries import ACTIVATIONS, FIT_FUNCTIONS, SKLEARN_ACTIVATIONS
from reporting import print_header, print_row
from timing import print_machine, time_fits, validate_environment
from workloads import Workload

MAX_WIDTH, MAX_ROWS, MAX_STEPS = 2000, 20_000, 500
FLOPS_PER_EPOCH, FLOPS_PER_FIT, MAX_EPOCHS = 4e9, 1e10, 50
FLOPS_PER_WEIGHT = 100  # the cost of its update, in matrix-product FLOPs
MAX_FIT_SECONDS = 0.8
AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def sample_workload(rng, activation, dtype):
    """Draw log-uniform widths and a batch size. One workload in five is full-batch."""

    def sample_log_uniform(maximum):
        return round(math.exp(rng.uniform(0, math.log(maximum))))

    # Several layers of exp would overflow.
    hidden_layer_count = 1 if activation == "exp" else rng.integers(1, 4)
    widths = tuple(sample_log_uniform(MAX_WIDTH) for _ in range(hidden_layer_count + 2))
    weight_count = sum(fan_in * fan_out for fan_in, fan_out in pairwise(widths))
    row_count = int(np.clip(FLOPS_PER_EPOCH / (6 * weight_count), 100, MAX_ROWS))
    batch_size = row_count if rng.random() < 0.2 else sample_log_uniform(row_count)
    step_flops = (6 * batch_size + FLOPS_PER_WEIGHT) * weight_count
    step_count = int(
        np.clip(FLOPS_PER_EPOCH / step_flops, 1, min(MAX_STEPS, row_count // batch_size))
    )
    row_count = batch_size * step_count
    return Workload(
        widths,
        batch_size,
        "adam" if rng.random() < 0.7 or activation == "exp" else "sgd",
        row_count,
        epoch_count=int(np.clip(FLOPS_PER_FIT / (step_count * step_flops), 2, MAX_EPOCHS)),
        activation=activation,
        dtype=dtype,
        is_classification=rng.random() < 0.5 and 3 <= widths[-1] <= row_count / 2,
    )


def sample_workloads(seed, count, activations):
    """Yield workloads that cover every activation in both dtypes."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        activation = activations[index // 2 % len(activations)]
        yield sample_workload(rng, activation, ("float32", "float64")[index % 2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true")
    arguments = parser.parse_args()
    if not (arguments.avx2 and AVX2_ENVIRONMENT.items() <= os.environ.items()):
        validate_environment()
        if arguments.avx2:  # the libraries read these as they load
            sys.exit(
                subprocess.run(
                    [sys.executable, *sys.argv], env=os.environ | AVX2_ENVIRONMENT
                ).returncode
            )
    print_machine("torch", "jax")
    print_header(
        "layers",
        "activation",
        "dtype",
        "batch × steps",
        "optimizer",
        "µs/row",
        "fastest peer",
        "speedup",
    )
    activations, ratios = SKLEARN_ACTIVATIONS if arguments.avx2 else list(ACTIVATIONS), []
    for workload in sample_workloads(arguments.seed, arguments.count, activations):
        names = [] if arguments.avx2 else ["PyTorch", "JAX"]
        names += ["scikit-learn"] * (workload.activation in SKLEARN_ACTIVATIONS)
        fit_functions = {name: FIT_FUNCTIONS[name] for name in ("deltarule", *names)}
        times, losses = time_fits(fit_functions, workload, arguments.rounds, MAX_FIT_SECONDS)
        assert all(map(math.isfinite, losses.values())), losses
        medians = {name: statistics.median(values) for name, values in times.items()}
        fastest = min(names, key=medians.get)
        ratios.append(medians[fastest] / medians["deltarule"])
        cells = [
            "-".join(map(str, workload.widths)),
            workload.activation + ", softmax" * workload.is_classification,
            workload.dtype,
            f"{workload.batch_size} × {workload.row_count // workload.batch_size}",
            workload.solver,
            f"{medians['deltarule']:.3g}",
            fastest,
            f"{ratios[-1]:.2f}×",
        ]
        print_row(*cells)
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean {mean:.2f}×, from {min(ratios):.2f}× to {max(ratios):.2f}×.")


if __name__ == "__main__":
    main()
