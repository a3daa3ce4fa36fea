"""Time `fit` against scikit-learn, PyTorch and JAX: python benchmarks/fit.py [WORKLOAD ...]

Each library first runs one untimed fit, in which deltarule and JAX compile.
"""

import statistics

import joblib
from libraries import BFLOAT16_FIT_FUNCTIONS, FIT_FUNCTIONS
from peak import measure_peak_flops
from reporting import print_header, print_row
from timing import format_speedup, parse_arguments, print_machine, time_fits
from workloads import WORKLOADS

MAX_FIT_SECONDS = 2.0


def main():
    names, round_count = parse_arguments(__doc__, WORKLOADS)
    print_machine("torch", "jax")
    peak_flops = measure_peak_flops(joblib.cpu_count())
    print(f"The multiply-add peak is {peak_flops / 1e9:.0f} GFLOP/s.\n")
    time_headings = (f"{library} µs/row" for library in FIT_FUNCTIONS)
    print_header("workload", *time_headings, "speedup (range)", "target", "of peak", "first losses")
    for name in names:
        workload = WORKLOADS[name]
        targets = {"": workload.target_speedup}
        fit_functions = FIT_FUNCTIONS
        if workload.bfloat16_target_speedup:
            targets[" bf16"] = workload.bfloat16_target_speedup
            fit_functions = FIT_FUNCTIONS | BFLOAT16_FIT_FUNCTIONS
        times, losses = time_fits(fit_functions, workload, round_count, MAX_FIT_SECONDS)
        medians = {library: statistics.median(values) for library, values in times.items()}
        fastest_peer = min(FIT_FUNCTIONS.keys() - {"deltarule"}, key=medians.get)  # in float32
        for suffix, target in targets.items():
            keys = [library + suffix for library in FIT_FUNCTIONS]
            flops = workload.flops_per_row / (1e-6 * medians["deltarule" + suffix])
            print_row(
                name + suffix,
                *(f"{medians[key]:.3g}" if key in medians else "" for key in keys),
                format_speedup(times[fastest_peer], times["deltarule" + suffix]),
                f"{target:g}×" if target else "",
                f"{flops / peak_flops:.0%}",
                ", ".join(f"{losses[key]:.2f}" for key in keys if key in losses),
            )


if __name__ == "__main__":
    main()
