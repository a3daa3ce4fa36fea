"""The choice of call size and thread count."""

import joblib
import pytest

from deltarule.engine import StepConfig, choose_thread_count
from deltarule.engine.cpu.parallel import call_size
from deltarule.engine.cpu.parallel.thread_count_tuner import (
    SUFFICIENT_WORK_PER_THREAD,
    ThreadCountTuner,
)
from deltarule.engine.cpu.parallel.threads import WorkerThreads
from tests.problems import Problem, use_partition_preset


def simulate_tuner(get_duration, thread_count, microbatch_work=1000):
    """Return the worker count of 200 calls that take get_duration(worker count, call index)."""
    tuner, worker_counts = ThreadCountTuner(thread_count, microbatch_work), []
    for call_index in range(200):
        worker_counts.append(tuner.worker_count)
        tuner.record_call(get_duration(tuner.worker_count, call_index))
    return worker_counts


@pytest.mark.parametrize("optimum", [1, 4, 16, 64])
def test_thread_count_converges_to_optimum(optimum):
    worker_counts = simulate_tuner(lambda count, _: 1 / count + count / optimum**2, 64)
    assert worker_counts.count(optimum) > 170


def test_thread_count_recovers_from_slow_initial_calls():
    worker_counts = simulate_tuner(lambda count, call_index: 9 if call_index < 2 else 1 / count, 2)
    assert worker_counts[2:4] == [1, 1]
    assert worker_counts.count(2) > 180


def test_thread_count_is_not_reduced_for_long_steps():
    worker_counts = simulate_tuner(lambda count, _: count, 8, 8 * SUFFICIENT_WORK_PER_THREAD)
    assert set(worker_counts) == {8}


@pytest.mark.parametrize(
    ("omp_num_threads", "requested_count", "expected"),
    [
        (None, None, 8),
        ("3", None, 3),
        ("2,1", None, 2),
        ("", None, 8),
        ("64", None, 8),
        ("1", 5, 5),
    ],
)
def test_thread_count_respects_limits(monkeypatch, omp_num_threads, requested_count, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if omp_num_threads is not None:
        monkeypatch.setenv("OMP_NUM_THREADS", omp_num_threads)
    assert choose_thread_count(100, requested_count) == expected
    assert choose_thread_count(0, requested_count) == 1


def test_call_size_adapts_to_measured_duration():
    tuner, call_sizes = call_size.CallSizeTuner(call_size.WORK_PER_CALL // 8), []
    for item_count, seconds in (8, 0.001), (3, 0.001), (16, 1.0), (8, 0.05):
        tuner.record_call(item_count, seconds)
        call_sizes.append(tuner.items_per_call)
    assert call_sizes == [16, 16, 8, 8]


@pytest.mark.parametrize("batch_size", [1, 32, 3000])
def test_epochs_and_large_batches_are_split_into_short_calls(monkeypatch, batch_size):
    row_counts, run_kernel = [], WorkerThreads.run_kernel

    def record_and_run_kernel(self, kernel, *arguments, **options):
        *_, start, stop, _ = arguments
        row_counts.append(stop - start)
        return run_kernel(self, kernel, *arguments, **options)

    monkeypatch.setattr(WorkerThreads, "run_kernel", record_and_run_kernel)
    monkeypatch.setattr(call_size, "SECONDS_PER_CALL", -1)  # Every call exceeds the limit.
    with use_partition_preset("short calls"):
        Problem([3, 2], ["identity"], StepConfig("squared_error", "adam", batch_size), 3000).train()
    assert sum(row_counts) == 2 * 3000
    assert max(row_counts) <= 50
