"""Muon on every backend, against an implementation on the singular value decomposition."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from deltarule.engine import BACKENDS, MuonConfig, StepConfig, get_backend
from tests.problems import Problem

pytestmark = pytest.mark.parametrize("device", list(BACKENDS))

LEARNING_RATE, WEIGHT_DECAY, BATCH_SIZE = 0.001, 3.0, 8
ADAM = StepConfig("squared_error", "adam", BATCH_SIZE, weight_decay=WEIGHT_DECAY)
MUON = MuonConfig(period=4, step_size=0.6, iteration_count=4)


def create_problem(widths, step_config):
    activations = ["tanh"] * (len(widths) - 2) + ["identity"]
    return Problem(widths, activations, step_config, row_count=64, dtype=np.float32)


def orthogonalize_by_svd(matrix):
    left, values, right = np.linalg.svd(matrix.astype(float), full_matrices=False)
    values /= np.sum(values**4) ** 0.25
    for _ in range(MUON.iteration_count):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values @ right


@pytest.mark.parametrize("widths", [[5, 33, 70, 2], [150, 17, 3, 1], [1, 1, 1]])
def test_each_period_ends_with_an_orthogonalized_change(device, widths):
    problem, backend = create_problem(widths, ADAM), get_backend(device)
    expected = problem.create_parameters(device)
    state = [expected.zeros_like(), expected.zeros_like()]
    with backend.create_trainer(expected, state, ADAM) as trainer:
        for index, rows in enumerate(np.concatenate(problem.row_orders).reshape(4, -1)):
            decay = (1 - LEARNING_RATE * WEIGHT_DECAY) ** MUON.period
            decayed = [decay * matrix[1:] for matrix in expected.to_matrices()[:-1]]
            trainer.run_steps(problem.dataset, rows, index * MUON.period)
            matrices = expected.to_matrices()
            for matrix, start in zip(matrices, decayed, strict=False):
                size = MUON.step_size * LEARNING_RATE * np.sqrt(MUON.period * max(start.shape))
                matrix[1:] = start + size * orthogonalize_by_svd(matrix[1:] - start)
            expected.load_matrices(matrices)
    actual, _, _ = create_problem(widths, replace(ADAM, muon=MUON)).train(device=device)
    assert_allclose(actual.to_vector(), expected.to_vector(), atol=5e-5)


def test_result_does_not_depend_on_the_thread_count(device):
    problem = create_problem([40, 64, 64, 3], replace(ADAM, muon=MUON))
    assert_array_equal(*(problem.train(count, device)[0].to_vector() for count in (1, 3)))


def test_layer_without_a_gradient_is_unchanged(device):
    problem = create_problem([4, 8, 1], replace(ADAM, weight_decay=0.0, muon=MUON))
    problem.dataset.inputs[:] = 0
    assert_array_equal(
        problem.train(device=device)[0].to_matrices()[0][1:], problem.matrices[0][1:]
    )


def test_bounds_are_refused(device):
    problem = create_problem([4, 8, 1], replace(ADAM, muon=MUON))
    problem.bounds = problem.matrices, problem.matrices
    with pytest.raises(ValueError, match="bounds"):
        problem.train(device=device)
