import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.linear_model import BayesianRidge, Ridge

from deltarule import InputError, MLPClassifier, MLPRegressor, Network
from deltarule.engine import ArrayDataset, Jacobian, NetworkSpec
from deltarule.training.solvers import levenberg_marquardt
from deltarule.training.solvers.normal_equations import DualEquations, PrimalEquations
from tests import reference

GRID = np.linspace(-1, 1, 41)[:, None]
SINE = np.sin(np.pi * GRID[:, 0])


def create_regressor(hidden_layer_sizes, **parameters):
    defaults = {"solver": "lm", "activation": "tanh", "random_state": 0}
    return MLPRegressor(hidden_layer_sizes=hidden_layer_sizes, **defaults | parameters)


@pytest.mark.parametrize(
    ("equations_type", "block_row_count"), [(PrimalEquations, 2), (DualEquations, 9)]
)
def test_normal_equations_match_a_numerical_jacobian(equations_type, block_row_count):
    generator = np.random.default_rng(7)
    spec = NetworkSpec((3, 5, 2), ("tanh", "logistic"), np.float64)
    vector = generator.normal(size=32)
    dataset = ArrayDataset(*np.hsplit(generator.random((9, 5)), [3]), generator.random(9))

    def compute_residuals(point):
        matrices = list(map(np.reshape, np.split(point, [20]), spec.matrix_shapes))
        _, outputs = reference.compute_forward_pass(matrices, spec.activations, dataset.inputs)
        return (np.sqrt(dataset.weights)[:, None] * (outputs[-1] - dataset.targets)).ravel()

    diagonal = np.repeat([0.1, 1.1, 0.1, 1.1], [5, 15, 2, 10])  # The biases have no penalty.
    penalty_gradient = generator.normal(size=32)
    jacobian = scipy.optimize.approx_fprime(vector, compute_residuals)
    expected = np.linalg.solve(
        jacobian.T @ jacobian + np.diag(diagonal),
        jacobian.T @ compute_residuals(vector) + penalty_gradient,
    )
    network = Network.from_spec(spec)
    network.parameters.load_vector(vector)
    equations = equations_type(Jacobian(network.parameters, dataset, block_row_count))
    assert_allclose(equations.solve_step(diagonal, penalty_gradient), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(900, 200), (10, 30)])
@pytest.mark.parametrize("convert_inputs", [np.asarray, scipy.sparse.csr_array])
def test_linear_network_matches_ridge_regression(shape, convert_inputs):
    generator = np.random.default_rng(7)
    X, y = generator.normal(size=shape), generator.normal(size=(shape[0], 2))
    weights = generator.random(shape[0])
    model = create_regressor((), alpha=3).fit(convert_inputs(X), y, weights)
    assert_allclose(model.coefs_[0].T, Ridge(3).fit(X, y, weights).coef_, atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_sine_is_fitted_in_25_iterations_from_every_seed():
    for seed in range(30):
        model = create_regressor(5, alpha=0, max_iter=25, random_state=seed).fit(GRID, SINE)
        assert 2 * model.loss_ == pytest.approx(np.mean((model.predict(GRID) - SINE) ** 2))
        assert 2 * model.loss_ < 0.002
        assert (np.diff(model.loss_curve_) <= 0).all()


def test_singular_system_increases_the_damping(monkeypatch):
    monkeypatch.setattr(levenberg_marquardt, "INITIAL_DAMPING", 1e-30)
    X, y = np.hstack([GRID, GRID, 3 * GRID, 0 * GRID]), 2 * GRID[:, 0] + 1
    assert_allclose(create_regressor((), alpha=0).fit(X, y).predict(X), y, atol=1e-9)


@pytest.mark.parametrize("shape", [(60, 20), (30, 40)])
def test_bayesian_linear_network_matches_bayesian_ridge(shape):
    generator = np.random.default_rng(1)
    X = generator.normal(size=shape) * np.geomspace(3, 0.1, shape[1])
    y = X[:, :5].sum(axis=1) + 2 * generator.normal(size=shape[0])
    model = create_regressor((), alpha="bayes", tol=1e-10, max_iter=2000).fit(X, y)
    design = np.column_stack([X, np.ones(len(X))])
    expected = BayesianRidge(tol=1e-12, max_iter=9999, fit_intercept=False).fit(design, y)
    assert model.alpha_ == pytest.approx(expected.lambda_ / expected.alpha_, rel=1e-3)
    eigenvalues = np.linalg.svdvals(design) ** 2
    assert model.effective_parameters_ == pytest.approx(
        np.sum(eigenvalues / (eigenvalues + model.alpha_)), rel=1e-3
    )


def test_bayesian_regularization_prevents_overfitting():
    y = SINE + 0.2 * np.random.default_rng(2).normal(size=41)
    regularized = create_regressor(30, alpha="bayes").fit(GRID, y)
    unregularized = create_regressor(30, alpha=0, tol=None).fit(GRID, y)
    assert 4 < regularized.effective_parameters_ < 12
    assert 1 - regularized.score(GRID, SINE) < (1 - unregularized.score(GRID, SINE)) / 2


def test_classifier_trains_on_squared_error():
    X, y = load_iris(return_X_y=True)
    X -= X.mean(axis=0)
    model = MLPClassifier(3, "tanh", solver="lm", loss="squared_error", alpha=0.01, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.97


def test_memory_limit_error_reports_the_problem_size():
    with pytest.raises(InputError, match=r"[\d.]+ GB for 42,201 weights.*'lbfgs'"):
        create_regressor((200, 200)).fit(np.ones((20_000, 8)), np.ones(20_000))
