"""The formulas evaluated with NumPy as `ops`. The engine's tests cover the compiled versions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from deltarule.formulas.activations import ACTIVATIONS
from deltarule.formulas.losses import LOSSES
from deltarule.formulas.optimizers import OPTIMIZERS, OptimizerHyperparameters
from tests import reference


@pytest.mark.parametrize("name", reference.DERIVATIVES)
def test_activation_and_derivative_match_reference(name):
    activation, preactivations = ACTIVATIONS[name], np.linspace(-4, 4, 20)
    outputs = activation.value(np, preactivations, 1.0)
    assert_allclose(outputs, reference.ACTIVATIONS[name](preactivations))
    argument = preactivations if activation.needs_preactivation else outputs
    expected = reference.DERIVATIVES[name](preactivations)
    assert_allclose(activation.derivative(np, argument, 1.0), expected)


def test_binary_cross_entropy_clips_probabilities_like_scikit_learn():
    probabilities, y_true = np.array([0.0, 1.0, 0.3]), np.array([1, 0, 1])
    losses = LOSSES["binary_cross_entropy"].value(np, probabilities, y_true, 0)
    assert losses.mean() == pytest.approx(log_loss(y_true, probabilities))


def test_first_adam_update_has_magnitude_of_learning_rate():
    adam, hyperparameters = OPTIMIZERS["adam"], OptimizerHyperparameters(0.1, epsilon=0)
    step_size = hyperparameters.learning_rate * adam.compute_bias_correction(np, hyperparameters, 1)
    hyperparameters = hyperparameters._replace(learning_rate=step_size)
    update, _ = adam.compute_update(np, hyperparameters, np.array([1e-3, -50]), [0, 0])
    assert_allclose(update, [-0.1, 0.1])
