"""The engine alongside other threads and processes, and under interruption."""

import _thread
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from deltarule import MLPClassifier, TableClassifier
from deltarule.engine import StepConfig
from deltarule.engine.cpu.parallel import threads
from deltarule.formulas.optimizers import OptimizerHyperparameters
from tests.problems import Problem, use_partition_preset

X = np.random.default_rng(0).normal(size=(1500, 40)).astype(np.float32)
Y = (X[:, 0] > X[:, 1]).astype(int)
TIMEOUT_SECONDS = 120

requires_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
ignore_fork_warning = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def build_threaded_mlp(**overrides):
    """Return a model that is large enough to use two threads, and stops after three epochs."""
    parameters = {"n_threads": 2, "random_state": 0, "tol": 1e9, "n_iter_no_change": 1}
    return MLPClassifier((128, 128), **parameters | overrides)


def fit_and_predict_mlp(seed):
    return build_threaded_mlp(random_state=seed).fit(X, Y).predict_proba(X).tobytes()


def fit_and_predict_table(frame):
    inputs = frame.drop(columns="species")
    return TableClassifier().fit(inputs, frame["species"]).predict_proba(inputs).tobytes()


def assert_same_result_after_fork(function, argument):
    expected = function(argument)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(function, [argument]).get(TIMEOUT_SECONDS) == expected


def test_concurrent_fits_and_predictions_match_serial_results():
    expected = [fit_and_predict_mlp(seed) for seed in range(6)]
    shared_model = build_threaded_mlp().fit(X, Y)
    with ThreadPoolExecutor(6) as executor:
        assert list(executor.map(fit_and_predict_mlp, range(6))) == expected
        predictions = executor.map(shared_model.predict_proba, [X] * 30)
        assert {prediction.tobytes() for prediction in predictions} == {expected[0]}


@requires_fork
@ignore_fork_warning
def test_mlp_fit_in_forked_child_matches_parent():
    assert_same_result_after_fork(fit_and_predict_mlp, 0)


@pytest.mark.slow
@requires_fork
@ignore_fork_warning
def test_table_fit_in_forked_child_matches_parent(penguins):
    assert_same_result_after_fork(fit_and_predict_table, penguins)


@pytest.mark.slow
def test_parallel_grid_search_matches_serial_scores():
    def compute_scores(job_count):
        model = build_threaded_mlp(n_threads=None)
        search = GridSearchCV(model, {"alpha": [0, 9]}, cv=2, n_jobs=job_count).fit(X, Y)
        return list(search.cv_results_["mean_test_score"])

    serial_scores = compute_scores(1)
    assert compute_scores(-1) == serial_scores
    assert serial_scores[0] != serial_scores[1]


def test_fit_completes_when_worker_threads_never_start(monkeypatch):
    expected = fit_and_predict_mlp(0)
    monkeypatch.setattr(threads, "_run_worker", lambda worker_index, call_queue: None)
    assert fit_and_predict_mlp(0) == expected


def test_keyboard_interrupt_propagates_and_worker_threads_exit():
    fit_and_predict_mlp(0)  # Loads the kernels, so that the interrupt arrives during training.
    model = build_threaded_mlp(max_iter=10**9, n_iter_no_change=np.inf)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    for worker in (thread for thread in threading.enumerate() if thread.name == "deltarule"):
        worker.join(TIMEOUT_SECONDS)
        assert not worker.is_alive()


def test_worker_that_starts_after_call_returns_changes_nothing(monkeypatch):
    """The row weights have changed by then, so the worker counts more batches than the call had."""
    call_queues = SimpleQueue()
    monkeypatch.setattr(threads, "_run_worker", lambda _, call_queue: call_queues.put(call_queue))
    config = StepConfig("squared_error", "adam", 8)
    problem = Problem([3, 2], ["identity"], config, 32, weighted=True)
    problem.dataset.weights[1:], problem.row_orders = 0, problem.row_orders[:1]
    with use_partition_preset("threads"):
        parameters, _, _ = problem.train(thread_count=2)
    expected = parameters.buffer.tobytes()
    problem.dataset.weights[:] = 1
    kernel, arguments = call_queues.get(timeout=TIMEOUT_SECONDS).get_nowait()
    kernel(1, *arguments)
    assert parameters.buffer.tobytes() == expected


@pytest.mark.parametrize("batch_size", [1, 4])
def test_subnormals_are_flushed_only_inside_kernel(batch_size):
    hyperparameters = OptimizerHyperparameters(learning_rate=1e-40)
    config = StepConfig("squared_error", "momentum", batch_size, hyperparameters)
    _, (velocity,), _ = Problem([3, 2], ["identity"], config, 4, np.float32).train()
    assert not velocity.buffer.any()
    assert np.float32(1e-38) / np.float32(100) > 0
