"""Time exported C against emlearn's, and measure its size: python benchmarks/exported.py

It requires cc and, for the Cortex-M4 sizes, arm-none-eabi-gcc (Debian's gcc-arm-none-eabi).
"""

import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import emlearn
import numpy as np
import sklearn.neural_network
from reporting import print_header, print_row
from timing import format_speedup, print_machine
from workloads import Workload

import deltarule

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"
NETWORKS = (4, 8, 3), (15, 16, 3), (8, 32, 16, 4), (54, 100, 7), (64, 256, 256, 10)
ROUND_COUNT = 7
CORTEX_M4 = "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"
TIMER_SOURCE = """
#include <stdio.h>
#include <time.h>
#include "{header}"

int main(void)
{{
    float x[{input_count}], probabilities[{output_count}], total = 0;
    for (int i = 0; i < {input_count}; i++) x[i] = (float)(i % 5) - 2;
    const clock_t start = clock();
    for (int call = 0; call < {call_count}; call++) {{
        x[call % {input_count}] = (float)(call % 7) - 3;
        {call};
        total += probabilities[0];
    }}
    const double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    printf("%g %g", 1e9 * seconds / {call_count}, total / {call_count});
}}
"""
CALLER_SOURCE = """
#include "net.h"
net_row row;
double probabilities[NET_N_OUTPUTS];
const char *run(void) { return net_label(net_predict(&row, probabilities)); }
"""


def run_command(*command, directory):
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def time_against_emlearn(widths, optimization_flag, directory):
    """Return the nanoseconds per row in each round, for deltarule and then for emlearn."""
    peer = sklearn.neural_network.MLPClassifier(widths[1:-1], max_iter=2, random_state=0)
    peer.fit(*Workload(widths, 200, "adam", 1000, 2).generate_data())
    deltarule.export(deltarule.MLPClassifier.from_sklearn(peer), directory / "deltarule_net.h")
    with contextlib.chdir(directory):  # emlearn writes build files to the working directory
        emlearn.convert(peer, method="loadable").save(file="emlearn_net.h", name="emlearn_net")
    input_count, output_count = widths[0], widths[-1]
    calls = {
        "deltarule_net": "deltarule_net_predict(x, probabilities)",
        "emlearn_net": (
            f"eml_net_predict_proba(&emlearn_net, x, {input_count}, probabilities, {output_count})"
        ),
    }
    substitutions = {
        "input_count": input_count,
        "output_count": output_count,
        "call_count": 10**8 // sum(w.size for w in peer.coefs_),
    }
    for name, call in calls.items():
        (directory / "timer.c").write_text(
            TIMER_SOURCE.format(header=f"{name}.h", call=call, **substitutions)
        )
        run_command(
            "cc",
            optimization_flag,
            f"-I{emlearn.includedir}",
            "timer.c",
            "-o",
            name,
            "-lm",
            directory=directory,
        )
    rounds = [
        [run_command(directory / name, directory=directory).split() for name in calls]
        for _ in range(ROUND_COUNT)
    ]
    times, means = np.array(rounds, float).T
    np.testing.assert_allclose(*means, rtol=1e-3)
    return times


def measure_on_cortex_m4(train_options, export_options, directory):
    """Return six sizes in bytes: header, flash, its estimate, flash with libm, stack, its estimate.

    The estimates are read from the header's usage comment.
    """
    command = sys.executable, "-m", "deltarule"
    run_command(
        *command,
        "train",
        PENGUINS,
        "--target",
        "species",
        *train_options.split(),
        directory=directory,
    )
    run_command(
        *command,
        "export",
        "model.safetensors",
        "net.h",
        *export_options.split(),
        directory=directory,
    )
    (directory / "caller.c").write_text(CALLER_SOURCE)
    compiler = (
        "arm-none-eabi-gcc",
        *CORTEX_M4,
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
    )
    run_command(*compiler, "-fstack-usage", "-c", "caller.c", directory=directory)
    linker_flags = "-nostartfiles", "-Wl,--gc-sections,--entry=run", "--specs=nano.specs"
    run_command(
        *compiler, *linker_flags, "caller.o", "-o", "caller.elf", "-lm", directory=directory
    )
    flash, linked_flash = (
        int(run_command("arm-none-eabi-size", name, directory=directory).splitlines()[1].split()[0])
        for name in ("caller.o", "caller.elf")
    )
    frames = dict(re.findall(r":([\w.]+)\t(\d+)", (directory / "caller.su").read_text()))
    max_stack = int(frames.pop("run")) + max(map(int, frames.values()))
    header = (directory / "net.h").read_text("utf-8")
    size_comment = re.search(r"Flash: .*?bytes\.", header, re.DOTALL)[0].replace(",", "")
    constants, code, stack = map(int, re.findall(r"\d+", size_comment))
    return len(header.encode()), flash, constants + code, linked_flash, max_stack, stack


def main():
    print_machine("emlearn")
    with tempfile.TemporaryDirectory() as name:
        print_header("layers", "flags", "deltarule ns", "emlearn ns", "speedup (range)")
        for widths in NETWORKS:
            for optimization_flag in ("-O2", "-Os"):
                times, peer_times = time_against_emlearn(widths, optimization_flag, Path(name))
                medians = [f"{statistics.median(values):,.0f}" for values in (times, peer_times)]
                layers = "-".join(map(str, widths))
                print_row(layers, optimization_flag, *medians, format_speedup(peer_times, times))
        print()
        print_header(
            "train", "export", "header", "flash", "estimate", "with libm", "stack", "estimate"
        )
        small = "--model mlp --hidden 16"
        for options in (small, ""), (small, "--precision float32"), ("--effort default", ""):
            sizes = measure_on_cortex_m4(*options, Path(name))
            print_row(*options, *(f"{size:,}" for size in sizes))


if __name__ == "__main__":
    main()
