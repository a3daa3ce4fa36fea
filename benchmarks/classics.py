"""Time the single-layer learners against their peers: python benchmarks/classics.py [WORKLOAD ...]

Each time is a complete `fit` in float64, with the same epochs on the same rows, after one untimed
fit. deltarule's perceptron also evaluates its pocket weights, which scikit-learn's does not have.
"""

import functools
import statistics
import warnings

import numpy as np
import padasip
import scipy.sparse
from reporting import print_header, print_row
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from timing import format_speedup, parse_arguments, print_machine, time_call, time_calls

import deltarule

warnings.simplefilter("ignore", ConvergenceWarning)  # every fit runs a fixed number of epochs

EPOCH_COUNT, LEARNING_RATE = 10, 0.001
LARGE, SMALL, WIDE, SPARSE = (200_000, 54), (2_000, 10), (20_000, 500), (50_000, 100_000)
MIN_ROUND_SECONDS = 0.05


def generate_data(shape, class_count):
    """Return normal or sparse inputs, and targets from a linear function with noise."""
    rng = np.random.default_rng(0)
    if shape == SPARSE:
        X = scipy.sparse.random_array(shape, density=80 / shape[1], format="csr", rng=rng)
    else:
        X = rng.standard_normal(shape)
    scores = X @ rng.standard_normal((shape[1], class_count or 1))
    scores = 3 * scores / scores.std() + rng.gumbel(size=scores.shape)
    return X, scores.argmax(axis=1) if class_count else scores.ravel()


def build_perceptron_fits(shuffle):
    return (
        deltarule.Perceptron(max_iter=EPOCH_COUNT, shuffle=shuffle).fit,
        linear_model.Perceptron(max_iter=EPOCH_COUNT, tol=None, shuffle=shuffle).fit,
    )


def build_lms_fits(shuffle):
    options = {"max_iter": EPOCH_COUNT, "tol": None, "shuffle": shuffle}
    peer = linear_model.SGDRegressor(
        penalty=None, learning_rate="constant", eta0=LEARNING_RATE, **options
    )
    return deltarule.LMS(LEARNING_RATE, **options).fit, peer.fit


def run_padasip(X, y):
    """Run one epoch. padasip has no bias, and always records its weights."""
    padasip.filters.FilterLMS(X.shape[1], mu=LEARNING_RATE, w="zeros").run(y, X)


ONE_PASS = deltarule.LMS(LEARNING_RATE, max_iter=1, tol=None, shuffle=False).fit, run_padasip
CLOSED_FORMS = deltarule.LeastSquares().fit, linear_model.LinearRegression().fit

# The shape, the number of classes or 0, deltarule's fit, the peer's, and the target speedup.
WORKLOADS = {
    "perceptron-2": (LARGE, 2, *build_perceptron_fits(False), 2),
    "perceptron-7": (LARGE, 7, *build_perceptron_fits(False), 5),
    "perceptron-2-shuffled": (LARGE, 2, *build_perceptron_fits(True), 2),
    "perceptron-7-shuffled": (LARGE, 7, *build_perceptron_fits(True), 5),
    "perceptron-2-small": (SMALL, 2, *build_perceptron_fits(True), None),
    "perceptron-7-small": (SMALL, 7, *build_perceptron_fits(True), None),
    "perceptron-2-wide": (WIDE, 2, *build_perceptron_fits(True), None),
    "perceptron-7-wide": (WIDE, 7, *build_perceptron_fits(True), None),
    "perceptron-2-sparse": (SPARSE, 2, *build_perceptron_fits(True), None),
    "perceptron-7-sparse": (SPARSE, 7, *build_perceptron_fits(True), None),
    "lms": (LARGE, 0, *build_lms_fits(False), 3),
    "lms-shuffled": (LARGE, 0, *build_lms_fits(True), 3),
    "lms-small": (SMALL, 0, *build_lms_fits(True), None),
    "lms-wide": (WIDE, 0, *build_lms_fits(True), None),
    "lms-padasip": (LARGE, 0, *ONE_PASS, 30),
    "least-squares": (LARGE, 0, *CLOSED_FORMS, 2),
    "least-squares-small": (SMALL, 0, *CLOSED_FORMS, None),
    "least-squares-wide": (WIDE, 0, *CLOSED_FORMS, None),
}


def time_separability(round_count):
    """Print the time of `separability`, which has no peer."""
    X, noisy_labels = generate_data((100_000, 50), 2)
    for y in (X @ np.linspace(-1, 2, 50) > 0, noisy_labels):
        runs = [time_call(deltarule.separability, X, y) for _ in range(round_count)]
        times, certificates = zip(*runs, strict=True)
        outcome = "separable" if certificates[0].separable else "not separable"
        print(f"\nseparability, 100,000 × 50, {outcome}: {statistics.median(times):.2f} s")


def format_milliseconds(times):
    return f"{float(f'{1e3 * statistics.median(times):.3g}'):,g}"


def main():
    names, round_count = parse_arguments(__doc__, WORKLOADS)
    print_machine("scipy", "padasip")
    print_header(
        "workload", "rows × columns", "deltarule ms", "peer ms", "speedup (range)", "target"
    )
    for name in names:
        shape, class_count, *fit_functions, target = WORKLOADS[name]
        X, y = generate_data(shape, class_count)
        calls = [functools.partial(fit, X, y) for fit in fit_functions]
        times, peer_times = time_calls(calls, round_count, MIN_ROUND_SECONDS)
        print_row(
            name,
            "{:,} × {:,}".format(*shape),
            format_milliseconds(times),
            format_milliseconds(peer_times),
            format_speedup(peer_times, times),
            f"{target}×" if target else "",
        )
    time_separability(round_count)


if __name__ == "__main__":
    main()
