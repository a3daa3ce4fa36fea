"""The embedding against a NumPy forward pass, and its gradient against finite differences."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from deltarule.engine import ArrayDataset, EmbeddingSpec, NetworkSpec, StepConfig, get_backend
from deltarule.formulas.optimizers import OptimizerHyperparameters
from tests import reference
from tests.engine.cpu.guarded_memory import guard_engine_allocations, requires_mprotect
from tests.guard_pages import copy_with_guard_pages
from tests.problems import PARTITION_PRESETS, use_partition_preset

BACKEND = get_backend("cpu")
ACTIVATIONS = ["tanh", "identity"]
LAYER_COUNT = len(ACTIVATIONS)
PROJECTIONS_INDEX = LAYER_COUNT + 1  # Among the layers' matrices followed by the embedding's.
COLUMN_COUNTS = st.sampled_from([0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 33, 70])
BASIS_COUNTS = st.integers(0, 4)
BOTH_DTYPES = np.float32, np.float64


@st.composite
def embedding_problems(draw, dtypes=(np.float64,)):
    """A Hypothesis strategy for (random parameters with an embedding, a dataset for them)."""
    categorical_count = draw(st.integers(0, 3))
    level_count = categorical_count * draw(st.sampled_from([1, 5, 40]))
    embedding = EmbeddingSpec(
        numeric_count=draw(COLUMN_COUNTS),
        flag_count=draw(COLUMN_COUNTS),
        categorical_count=categorical_count,
        level_count=level_count,
        periodic_count=draw(BASIS_COUNTS),
        piecewise_linear_count=draw(BASIS_COUNTS),
    )
    assume(embedding.input_count)
    generator = np.random.default_rng(draw(st.integers(0, 99)))
    dtype = draw(st.sampled_from(dtypes))
    widths = embedding.feature_count, draw(st.sampled_from([1, 5, 16, 33])), 2
    spec = NetworkSpec(widths, ACTIVATIONS, dtype, embedding=embedding)
    parameters = BACKEND.allocate_parameters(spec)
    for matrix in parameters.to_matrices():
        matrix[:] = generator.normal(size=matrix.shape) / np.sqrt(max(len(matrix), 1))
    row_count = draw(st.sampled_from([1, 2, 7, 97, 200]))
    values = generator.normal(size=(row_count, embedding.input_count - categorical_count))
    codes = generator.integers(max(level_count, 1), size=(row_count, categorical_count))
    inputs = np.hstack([values, codes]).astype(dtype)
    targets, row_weights = generator.random((row_count, 2)), generator.random(row_count)
    return parameters, ArrayDataset(inputs, targets, row_weights)


def compute_reference_outputs(matrices, embedding, inputs):
    features = reference.compute_embedding(matrices[LAYER_COUNT:], embedding, inputs)
    _, outputs = reference.compute_forward_pass(matrices[:LAYER_COUNT], ACTIVATIONS, features)
    return outputs[-1]


def compute_gradient(parameters, dataset, thread_count=2):
    gradient, config = parameters.zeros_like(), StepConfig("squared_error", "store", len(dataset))
    with BACKEND.create_trainer(parameters, [gradient], config, thread_count) as trainer:
        for _ in range(2):  # The second step must not add to the sums left by the first.
            trainer.run_steps(dataset, np.arange(len(dataset))[::-1], 0)
    return gradient


@given(embedding_problems(BOTH_DTYPES))
def test_outputs_match_reference(problem):
    parameters, dataset = problem
    embedding, inputs = parameters.spec.embedding, dataset.inputs
    expected = compute_reference_outputs(parameters.to_matrices(), embedding, inputs)
    tolerance = 300 * np.finfo(inputs.dtype).eps
    assert_allclose(BACKEND.predict(parameters, inputs), expected, atol=tolerance)


@given(embedding_problems(), st.sampled_from(list(PARTITION_PRESETS)))
def test_gradient_matches_finite_differences(problem, preset):
    parameters, dataset = problem
    embedding, generator = parameters.spec.embedding, np.random.default_rng(0)
    with use_partition_preset(preset):
        gradient = compute_gradient(parameters, dataset)
        assert_array_equal(gradient.buffer, compute_gradient(parameters, dataset, 1).buffer)
    padding = np.delete(gradient.buffer, parameters.layout.parameter_offsets)
    assert not padding.any()
    frozen_rows = slice(2 * embedding.periodic_count, None)  # Those of the piecewise linear bases.
    assert not gradient.to_matrices()[PROJECTIONS_INDEX][frozen_rows].any()

    def compute_loss(matrix_index, perturbation):
        matrices = parameters.to_matrices()
        matrices[matrix_index] = matrices[matrix_index] + perturbation
        errors = compute_reference_outputs(matrices, embedding, dataset.inputs) - dataset.targets
        return np.average((errors**2).sum(axis=1) / 2, weights=dataset.weights)

    for index, matrix_gradient in enumerate(gradient.to_matrices()):
        direction = generator.normal(size=matrix_gradient.shape)
        if index == PROJECTIONS_INDEX:
            direction[frozen_rows] = 0
        difference = compute_loss(index, 1e-6 * direction) - compute_loss(index, -1e-6 * direction)
        expected = pytest.approx(difference / 2e-6, rel=1e-5, abs=1e-7)
        assert (matrix_gradient * direction).sum() == expected


@given(embedding_problems())
def test_learning_rate_and_weight_decay_apply_per_matrix(problem):
    parameters, dataset = problem
    learning_rates, weight_decays = np.arange(1, 7) / 100, np.arange(6) / 3
    batch_size = -(-len(dataset) // 2)
    batches = np.split(np.arange(len(dataset)), range(batch_size, len(dataset), batch_size))
    batches_and_scales = list(zip(batches, [0.5, 2.0], strict=False))
    expected = parameters.copy()
    for batch, scale in batches_and_scales:
        gradients = compute_gradient(expected, dataset[batch]).to_matrices()
        for index, matrix in enumerate(expected.to_matrices()):
            step_size, bias_row_count = scale * learning_rates[index], int(index < LAYER_COUNT)
            matrix[bias_row_count:] *= 1 - step_size * weight_decays[index]
            matrix -= step_size * gradients[index]
    config = StepConfig(
        "squared_error",
        "momentum",
        batch_size,
        OptimizerHyperparameters(momentum=0),
        layer_learning_rates=tuple(learning_rates),
        weight_decay=tuple(weight_decays),
    )
    with BACKEND.create_trainer(parameters, [parameters.zeros_like()], config) as trainer:
        for batch, scale in batches_and_scales:
            trainer.run_steps(dataset, batch, 0, scale)
    assert_allclose(parameters.buffer, expected.buffer, atol=1e-12)


@requires_mprotect
@given(embedding_problems(BOTH_DTYPES), st.booleans(), st.sampled_from([-1, 1e30, np.nan, 0]))
def test_invalid_category_codes_stay_in_bounds(problem, at_end, code):
    parameters, dataset = problem
    if parameters.spec.embedding.categorical_count:
        dataset.inputs[0, -1] = code
    expected_gradient = compute_gradient(parameters, dataset).buffer
    expected_outputs = BACKEND.predict(parameters, dataset.inputs)
    inputs = copy_with_guard_pages(dataset.inputs, at_end)
    dataset = ArrayDataset(inputs, dataset.targets, dataset.weights)
    with guard_engine_allocations(at_end):
        assert_array_equal(compute_gradient(parameters.copy(), dataset).buffer, expected_gradient)
        assert_array_equal(BACKEND.predict(parameters.copy(), inputs), expected_outputs)
    assert np.isfinite(expected_outputs).all()
