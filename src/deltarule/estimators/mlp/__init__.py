"""Multilayer perceptrons on arrays, with scikit-learn's parameters and results.

Each class extends the one before it:

- `MLPParameters` declares the constructor parameters and their constraints.
- `FittedMLP` exposes the training state as scikit-learn's fitted attributes.
- `BaseMLP` implements `fit`, `resume` and `partial_fit`.
- `MLPClassifier` and `MLPRegressor` encode targets and decode outputs.

A training call normalizes the parameters into a frozen `MLPConfig` and runs a `Solver`. Neither
refers to the estimator.
"""

from deltarule.estimators.mlp.base import BaseMLP
from deltarule.estimators.mlp.classifier import MLPClassifier
from deltarule.estimators.mlp.regressor import MLPRegressor

__all__ = ["BaseMLP", "MLPClassifier", "MLPRegressor"]
