"""Time to a fixed error on small regressions: python benchmarks/marquardt.py [WORKLOAD ...]

For each of 30 seeds, every solver starts from the same weights, with no penalty. An untimed run
finds how many iterations it needs, and a run of that many is timed. A solver that does not reach
the error counts as infinitely slow on that seed. A ratio is of the median times.
"""

import contextlib
import functools
import math
import timeit
import warnings

import numpy as np
import scipy.optimize
import sklearn.neural_network
from reporting import print_header, print_row
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale
from timing import parse_arguments, print_machine

import deltarule

warnings.simplefilter("ignore", ConvergenceWarning)

SEED_COUNT, MAX_ITERATIONS = 30, 1024


def generate_sine():
    x = np.linspace(-1, 1, 41)
    return x[:, None], np.sin(np.pi * x)


def load_scaled_diabetes():
    return map(scale, load_diabetes(return_X_y=True))


# The data, the number of tanh units, and the mean squared error to reach.
WORKLOADS = {
    "sine": (generate_sine, 5, 0.002),
    "diabetes": (load_scaled_diabetes, 10, 0.3),
}


def fit_estimator(library, settings, X, y, hidden_size, seed, iteration_count):
    model = library.MLPRegressor(
        hidden_layer_sizes=hidden_size,
        activation="tanh",
        alpha=0,
        tol=0,
        max_iter=iteration_count,
        n_iter_no_change=np.inf,
        random_state=seed,
        **settings,
    )
    return model.fit(X, y).predict


def fit_scipy(method, X, y, hidden_size, seed, evaluation_count):
    """Fit the same network in NumPy, with an analytic Jacobian."""
    rng, input_count = np.random.RandomState(seed), X.shape[1]
    first_bound, second_bound = (math.sqrt(6 / (hidden_size + n)) for n in (input_count, 1))
    first_layer_size = (input_count + 1) * hidden_size
    initial_weights = np.append(
        rng.uniform(-first_bound, first_bound, first_layer_size),
        rng.uniform(-second_bound, second_bound, hidden_size + 1),
    )
    inputs = np.column_stack([X, np.ones(len(X))])

    def compute_hidden(weights):
        return np.tanh(inputs @ weights[:first_layer_size].reshape(-1, hidden_size))

    def compute_residuals(weights):
        return compute_hidden(weights) @ weights[first_layer_size:-1] + weights[-1] - y

    def compute_jacobian(weights):
        outputs = compute_hidden(weights)
        deltas = (1 - outputs**2) * weights[first_layer_size:-1]
        first_layer_jacobian = (inputs[:, :, None] * deltas[:, None]).reshape(len(X), -1)
        return np.hstack([first_layer_jacobian, outputs, inputs[:, -1:]])

    result = scipy.optimize.least_squares(
        compute_residuals,
        initial_weights,
        compute_jacobian,
        method=method,
        max_nfev=evaluation_count,
        ftol=1e-15,
        x_scale=1.0,
    )
    return lambda X: result.fun + y


def configure_scikit_learn(**settings):
    return functools.partial(fit_estimator, sklearn.neural_network, settings)


SOLVERS = {
    "deltarule lm": functools.partial(fit_estimator, deltarule, {"solver": "lm"}),
    "scikit-learn lbfgs": configure_scikit_learn(solver="lbfgs"),
    "scikit-learn adam": configure_scikit_learn(solver="adam", learning_rate_init=0.03),
    "scikit-learn sgd": configure_scikit_learn(solver="sgd", learning_rate_init=0.1),
    "SciPy trf (its default)": functools.partial(fit_scipy, "trf"),
    "SciPy lm (MINPACK)": functools.partial(fit_scipy, "lm"),
}


def find_iteration_count(fit, X, y, target_mse):
    """Return the iterations to reach `target_mse`, by doubling and bisection to 5%, or None."""

    def reaches_target(count):
        with contextlib.suppress(ValueError):  # divergence
            return np.mean((fit(count)(X) - y) ** 2) <= target_mse

    high = 1
    while not reaches_target(high):
        if (high := 2 * high) > MAX_ITERATIONS:
            return None
    low = high // 2
    while high - low > max(1, high // 20):
        middle = (low + high) // 2
        low, high = (low, middle) if reaches_target(middle) else (middle, high)
    return high


def main():
    names, round_count = parse_arguments(__doc__, WORKLOADS)
    print_machine("scipy")
    print_header(
        "workload", "solver", "successful seeds", "median iterations", "median ms", "ratio"
    )
    for name in names:
        load_data, hidden_size, target_mse = WORKLOADS[name]
        X, y = load_data()
        runs = {solver: [] for solver in SOLVERS}
        for seed in range(SEED_COUNT):
            for solver, function in SOLVERS.items():
                fit = functools.partial(function, X, y, hidden_size, seed)
                count, seconds = find_iteration_count(fit, X, y, target_mse), math.inf
                if count:
                    seconds = min(
                        timeit.repeat(functools.partial(fit, count), number=1, repeat=round_count)
                    )
                runs[solver].append((count or math.inf, seconds))
        medians = {solver: np.median(results, axis=0) for solver, results in runs.items()}
        for solver, (count, seconds) in medians.items():
            success_count = np.isfinite(runs[solver])[:, 0].sum()
            ratio = f"{seconds / medians['deltarule lm'][1]:.1f}×"
            print_row(name, solver, success_count, f"{count:g}", f"{1e3 * seconds:.3g}", ratio)


if __name__ == "__main__":
    main()
