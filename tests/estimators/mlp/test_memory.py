"""Peak memory of `fit`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from deltarule import MLPRegressor

INPUT_LAYOUTS = {
    "C order": (lambda X: X, 0),
    "read-only": (lambda X: np.broadcast_to(X, X.shape), 0),
    "Fortran order": (np.asfortranarray, 1),
    "integers in Fortran order": (lambda X: np.asfortranarray(X, np.int64), 1),
    "data frame": (pd.DataFrame, 1),
}


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize(
    ("convert_inputs", "copy_count"), INPUT_LAYOUTS.values(), ids=INPUT_LAYOUTS
)
def test_fit_copies_the_data_at_most_once(convert_inputs, copy_count, solver, random):
    inputs = convert_inputs(matrix := random.normal(size=(5000, 300)))
    model = MLPRegressor(hidden_layer_sizes=4, solver=solver, max_iter=1, tol=None)
    model.set_params(early_stopping=True, validation_fraction=0.02).fit(inputs, matrix[:, 0])
    tracemalloc.start()
    model.fit(inputs, matrix[:, 0])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes / matrix.nbytes < copy_count + 0.25
