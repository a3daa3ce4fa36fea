"""Kernels do not check bounds, so these tests use guard pages and check the Python validation."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from deltarule.engine import ArrayDataset, Jacobian, NetworkSpec, StepConfig, get_backend
from tests.engine.cpu.guarded_memory import guard_engine_allocations, requires_mprotect
from tests.guard_pages import copy_with_guard_pages
from tests.problems import PARTITION_PRESETS, Problem, problems, use_partition_preset

BACKEND = get_backend("cpu")


def copy_dataset_with_guard_pages(dataset, at_end):
    arrays = dataset.inputs, dataset.targets, dataset.weights
    return ArrayDataset(*(copy_with_guard_pages(array, at_end) for array in arrays))


def train_and_predict(problem):
    parameters, _, _ = problem.train(thread_count=2)
    return BACKEND.predict(parameters, problem.engine_dataset.inputs)


@requires_mprotect
@settings(max_examples=250)
@given(problems(dropouts=(0.0, 0.2)), st.sampled_from(list(PARTITION_PRESETS)), st.booleans())
def test_training_and_prediction_stay_in_bounds(problem, preset, at_end):
    with use_partition_preset(preset):
        expected = train_and_predict(problem)
        problem.dataset = copy_dataset_with_guard_pages(problem.dataset, at_end)
        problem.row_orders = [copy_with_guard_pages(order, at_end) for order in problem.row_orders]
        with guard_engine_allocations(at_end) as allocate, mock.patch.object(np, "empty", allocate):
            actual = train_and_predict(problem)
    assert_array_equal(actual, expected)


@requires_mprotect
@given(problems(dtypes=[np.float64]), st.booleans())
def test_jacobian_stays_in_bounds(problem, at_end):
    assume(problem.activations[-1] != "softmax" and sum(problem.widths) < 200)

    def compute_first_block(dataset):
        return next(Jacobian(problem.create_parameters(), dataset, 9).iterate_blocks())

    dataset = problem.dataset[np.arange(problem.row_count)[:9]]
    expected = compute_first_block(dataset)
    with guard_engine_allocations(at_end):
        actual = compute_first_block(copy_dataset_with_guard_pages(dataset, at_end))
    assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("inputs", np.zeros((5, 4)), "inputs must have shape"),
        ("targets", np.zeros((4, 2)), "targets must have shape"),
        ("targets", np.zeros((5, 1)), "targets must have shape"),
        ("weights", np.ones(4), "weights must have shape"),
        ("row_order", np.zeros((5, 1), int), "row_order must have shape"),
        ("row_order", np.arange(1, 6), "row indices"),
        ("row_order", np.arange(-1, 4), "row indices"),
    ],
)
def test_trainer_rejects_invalid_shapes_and_indices(name, array, message):
    problem = Problem([3, 2], ["identity"], StepConfig("squared_error", "adam", 2), 5)
    if name == "row_order":
        problem.row_orders = [array]
    else:
        problem.dataset = dataclasses.replace(problem.dataset, **{name: array})
    with pytest.raises(ValueError, match=message):
        problem.train()


@pytest.mark.parametrize(
    ("output_activation", "loss"), [("softmax", "squared_error"), ("tanh", "binary_cross_entropy")]
)
def test_trainer_rejects_loss_incompatible_with_output_activation(output_activation, loss):
    with pytest.raises(ValueError, match="incompatible with the output activation"):
        Problem([3, 2], [output_activation], StepConfig(loss, "adam", 2), 5).train()


def test_trainer_rejects_optimizer_state_of_different_size():
    parameters, state = (
        BACKEND.allocate_parameters(NetworkSpec([input_count, 2], ["relu"], np.float64))
        for input_count in (30, 3)
    )
    with pytest.raises(ValueError, match="optimizer_state must have"):
        BACKEND.create_trainer(parameters, [state], StepConfig("squared_error", "momentum", 2))
