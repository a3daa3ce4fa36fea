"""`SolverCache`: decides whether `partial_fit` can reuse the previous call's `Solver`."""

import copy
import operator

import numpy as np

from deltarule.engine import ArrayDataset
from deltarule.estimators.mlp.fitted import FittedMLP
from deltarule.estimators.mlp.solver import Solver


class SolverCache:
    """A `solver`, and a snapshot of the estimator and dataset that it was built for.

    Users can assign parameters and weights, or mutate them in place, without notifying the
    estimator. Every call therefore compares the estimator with the snapshot.
    """

    def __init__(self, solver: Solver, estimator: FittedMLP, dataset: ArrayDataset) -> None:
        self.solver = solver
        self.dtypes = (dataset.inputs.dtype,)
        self._input_type, self._input_shape = type(dataset.inputs), dataset.inputs.shape
        self._network = estimator._state.network
        self._optimizer_state = estimator._state.optimizer_state
        self._get_parameter_values = operator.itemgetter(*estimator._constraints)
        self._parameter_values = self._get_parameter_values(estimator.__dict__)
        self._mutable_snapshots = [
            (value, copy.copy(value))
            for value in self._parameter_values
            # `start` can be large, and only the first call reads it.
            if isinstance(value, list | dict | np.ndarray) and value is not estimator.start
        ]

    def matches_estimator(self, estimator: FittedMLP) -> bool:
        """Return whether the parameters, the network and the optimizer state are unchanged."""
        for value, snapshot in self._mutable_snapshots:
            is_equal = value == snapshot
            if not (is_equal.all() if isinstance(is_equal, np.ndarray) else is_equal):
                return False
        current_values = self._get_parameter_values(estimator.__dict__)
        return (
            all(map(operator.is_, current_values, self._parameter_values))
            and estimator.network_ is self._network
            and estimator._state.optimizer_state is self._optimizer_state
        )

    def matches_dataset(self, dataset: ArrayDataset) -> bool:
        """Return whether the inputs have the same shape and the same dense or sparse type."""
        inputs = dataset.inputs
        return type(inputs) is self._input_type and inputs.shape == self._input_shape
