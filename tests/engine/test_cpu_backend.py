"""Behaviour that is specific to the CPU backend: partitions, threads, alignment, the Jacobian."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from deltarule.engine import ArrayDataset, Jacobian, StepConfig, get_backend
from deltarule.engine.cpu.parallel import call_size
from deltarule.engine.cpu.parallel.partition import partition_step
from tests import reference
from tests.engine.assertions import (
    assert_close,
    assert_training_matches_reference,
    skip_near_relu_kink,
)
from tests.problems import PARTITION_PRESETS, Problem, problems, use_partition_preset

BACKEND = get_backend("cpu")
THREADED_PRESETS = [name for name in PARTITION_PRESETS if name != "default"]


def create_classification_problem(widths, optimizer, batch_size, row_count, l2_penalty=0, **fields):
    activations = ["relu"] * (len(widths) - 2) + ["softmax"]
    step_config = StepConfig("cross_entropy", optimizer, batch_size, l2_penalty=l2_penalty)
    return Problem(widths, activations, step_config, row_count, **fields)


@pytest.mark.parametrize(
    ("preset", "widths", "batch_size", "is_split_k", "has_microbatches"),
    [
        ("default", [9, 20, 3], 5000, True, False),  # several passes per row block
        ("split-k microbatches", [9, 20, 3], 250, True, True),
        ("no split-k", [70, 300, 3], 1100, False, True),
        ("no split-k", [70, 300, 3], 600, False, False),  # several row blocks per thread
        ("default", [9, *[17] * 11, 3], 40, False, False),
    ],
)
def test_large_batches_and_deep_networks_match_reference(
    preset, widths, batch_size, is_split_k, has_microbatches
):
    problem = create_classification_problem(
        widths, "nesterov", batch_size, batch_size + 3, l2_penalty=0.3, weighted=True
    )
    with use_partition_preset(preset):
        partition = partition_step(problem.create_parameters().layout, batch_size, 2)
    assert partition.split_k == is_split_k
    assert (batch_size > partition.microbatch_size) == has_microbatches
    assert_training_matches_reference(problem, preset)


@pytest.mark.parametrize("row_count", [24, 64, 65, 255])
@pytest.mark.parametrize("width", [127, 256, 257, 330])
def test_gradient_with_zero_skipping_matches_reference(width, row_count):
    widths = [63, width, 256, 5]
    problem = create_classification_problem(widths, "store", row_count, row_count, seed=1)
    _, (gradient,), _ = problem.train()
    _, _, expected_gradient = reference.compute_objective(
        problem.matrices, problem.activations, problem.step_config, problem.dataset
    )
    for actual, expected in zip(gradient.to_matrices(), expected_gradient, strict=True):
        assert_close(actual, expected, np.float64)


@given(problems(dropouts=(0.0, 0.2)), st.sampled_from(THREADED_PRESETS), st.sampled_from([2, 3, 8]))
def test_training_is_bit_identical_at_any_thread_count(problem, preset, thread_count):
    with use_partition_preset(preset):
        expected, _, expected_objectives = problem.train(1)
        actual, _, objectives = problem.train(thread_count)
    assert actual.buffer.tobytes() == expected.buffer.tobytes()
    assert objectives == expected_objectives


@pytest.mark.parametrize(
    ("widths", "batch_size", "is_split_k"),
    [([54, 100, 7], 200, True), ([20, 40, 3], 3000, True), ([64, 256, 256, 256, 2], 256, False)],
)
def test_training_is_bit_identical_with_the_default_partition(widths, batch_size, is_split_k):
    problem = create_classification_problem(
        widths, "adam", batch_size, 3100, l2_penalty=0.1, dtype=np.float32
    )
    expected, _, expected_objectives = problem.train(1)
    for thread_count in (2, 3, 16):  # With 16, the row blocks are too short for zero skipping.
        partition = partition_step(expected.layout, batch_size, thread_count)
        assert (partition.split_k, partition.thread_count > 1) == (is_split_k, True)
        actual, _, objectives = problem.train(thread_count)
        assert actual.buffer.tobytes() == expected.buffer.tobytes()
        assert objectives == expected_objectives


def test_prediction_of_a_row_is_independent_of_the_other_rows(monkeypatch):
    problem = create_classification_problem([70, 300, 270, 9], "store", 1, 700, dtype=np.float32)
    parameters, inputs = problem.create_parameters(), problem.dataset.inputs
    monkeypatch.setattr(call_size, "WORK_PER_CALL", 2_000_000)
    expected = np.vstack([BACKEND.predict(parameters, row[None]) for row in inputs])
    assert_array_equal(BACKEND.predict(parameters, inputs, thread_count=3), expected)


def test_upload_dataset_copies_only_misaligned_arrays():
    aligned = np.ones((4, 2), np.float32)
    misaligned = np.zeros(33, np.uint8)[1:].view(np.float32).reshape(4, 2)
    misaligned[:] = 2
    assert not misaligned.flags.aligned
    dataset = BACKEND.upload_dataset(ArrayDataset(misaligned, aligned))
    assert dataset.inputs.flags.aligned
    assert_array_equal(dataset.inputs, misaligned, strict=True)
    assert dataset.targets is aligned


@given(problems(dtypes=[np.float64]), st.sampled_from([1, 5, 999]))
def test_jacobian_times_residuals_is_the_gradient(problem, block_row_count):
    assume(problem.activations[-1] != "softmax" and sum(problem.widths) < 200)
    row_indices = np.arange(problem.row_count)[:20]
    dataset, engine_dataset = problem.dataset[row_indices], problem.engine_dataset[row_indices]
    jacobian = Jacobian(problem.create_parameters(), engine_dataset, block_row_count)
    augmented = np.vstack([block.copy() for block in jacobian.iterate_blocks()])
    with skip_near_relu_kink(np.float64):
        loss, _, gradient = reference.compute_objective(
            problem.matrices, problem.activations, StepConfig("squared_error", "store", 1), dataset
        )
    total_weight = len(dataset) if dataset.weights is None else dataset.weights.sum()
    actual = augmented[:, -1] @ augmented[:, :-1] / total_weight
    assert_close(actual, np.concatenate(gradient, axis=None), np.float64)
    assert jacobian.compute_sum_of_squares() / 2 / total_weight == pytest.approx(loss)
