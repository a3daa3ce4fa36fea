"""L-BFGS against SciPy's L-BFGS-B on the reference gradient."""

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

from deltarule import MLPRegressor, Network
from deltarule.engine import ArrayDataset, NetworkSpec, StepConfig
from tests import reference


@pytest.mark.filterwarnings("ignore:lbfgs failed")
@pytest.mark.parametrize(("seed", "hidden_width"), [(0, 6), (1, 6), (2, 40), (3, 1)])
def test_loss_curve_matches_scipy_for_thirty_iterations(seed, hidden_width):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(60, 4))
    y = np.sin(X[:, :1] * X[:, 1:2])
    spec = NetworkSpec((4, hidden_width, 1), ("tanh", "identity"), np.float64)
    step_config = StepConfig("squared_error", "store", len(X), l2_penalty=0.1)
    initial_vector = generator.normal(size=spec.parameter_count) / 2

    def compute_objective(vector):
        matrices = list(map(np.reshape, np.split(vector, [5 * hidden_width]), spec.matrix_shapes))
        loss, penalty, gradient = reference.compute_objective(
            matrices, spec.activations, step_config, ArrayDataset(X, y)
        )
        return loss + penalty, np.concatenate(gradient, axis=None)

    expected_losses = []
    result = scipy.optimize.minimize(
        compute_objective,
        initial_vector,
        method="L-BFGS-B",
        jac=True,
        callback=lambda intermediate_result: expected_losses.append(intermediate_result.fun),
        options={"maxiter": 30, "gtol": 1e-4},
    )
    network = Network.from_spec(spec)
    network.parameters.load_vector(initial_vector)
    model = MLPRegressor("squared_error", hidden_width, "tanh", solver="lbfgs", alpha=0.1)
    model.set_params(start=network, tol=1e-4, max_iter=30).fit(X, y[:, 0])
    assert_allclose(model.loss_curve_, expected_losses, rtol=1e-6)
    assert model.stop_reason_ == ("converged" if result.success else "max_iter")
