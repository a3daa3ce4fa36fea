"""Haykin's double moon: two half rings, of radius 10 and width 6, a vertical distance apart.

At distance 1 a line separates them. At -4 they interlock, and a hidden layer is required.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from deltarule import LMS, LeastSquares, MLPClassifier, Perceptron, separability
from deltarule.datasets import double_moon

warnings.simplefilter("ignore", ConvergenceWarning)  # at -4, the perceptron cannot converge


def run_experiment(distance, seed):
    """Return whether 1,000 training points are separable, and each model's test error."""
    rng = np.random.default_rng(seed)
    X, y = double_moon(1000, distance, seed=rng)
    X_test, y_test = double_moon(2000, distance, seed=rng)
    certificate = separability(X, y)
    models = {
        "perceptron": Perceptron(),
        "least squares": LeastSquares(),
        "LMS": LMS(),
        "MLP": MLPClassifier.textbook(
            20, activation="tanh", learning_rate_init=0.1, max_iter=50, random_state=seed
        ),
    }
    center, scale = X.mean(axis=0), X.std(axis=0)
    errors = {}
    for name, model in models.items():
        scores = model.fit((X - center) / scale, y).predict((X_test - center) / scale)
        errors[name] = np.mean(np.where(scores >= 0, 1, -1) != y_test)
    return certificate.separable, errors


results = {distance: [run_experiment(distance, seed) for seed in range(5)] for distance in (1, -4)}
for distance, runs in results.items():
    separable_count = sum(separable for separable, _ in runs)
    print(f"Distance {distance}: separable for {separable_count} of 5 seeds.")
    for name in runs[0][1]:
        print(f"  {name:14}{np.mean([errors[name] for _, errors in runs]):6.2%} test error")
