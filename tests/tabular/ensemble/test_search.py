"""The search as a whole: out-of-fold predictions, time limits, pruning and interruption."""

import itertools
import pickle
import threading
import time
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import r2_score

from deltarule import TableRegressor
from deltarule.engine import ArrayDataset, EmbeddingSpec
from deltarule.engine.cpu.trainer import CpuTrainer
from deltarule.execution import LocalExecutor
from deltarule.storage.checkpoint import Checkpoint
from deltarule.tables.frames import to_column, to_table
from deltarule.tabular.config import TableConfig
from deltarule.tabular.dataset import build_dataset
from deltarule.tabular.ensemble import search
from deltarule.tabular.ensemble.member import INTERVAL_COUNT, EnsembleData
from deltarule.tabular.ensemble.search import SearchLimits
from deltarule.tabular.fit import fit_ensemble, warm_up_engine


@pytest.fixture
def paraboloid(random):
    X = pd.DataFrame(random.normal(size=(400, 2)), columns=["a", "b"])
    return X, (X**2).sum(axis=1)


def build_regression_dataset(X, y, **settings):
    return build_dataset(to_table(X), [to_column(y)], TableConfig(task="regression", **settings))


def patch_run_steps(on_call):
    """Call `on_call(row_order)` before each block of optimizer steps."""
    run_steps = CpuTrainer.run_steps

    def notify_and_run(self, dataset, row_order, *arguments):
        on_call(row_order)
        return run_steps(self, dataset, row_order, *arguments)

    return mock.patch.object(CpuTrainer, "run_steps", notify_and_run)


def test_out_of_fold_prediction_uses_only_networks_not_trained_on_the_row(paraboloid):
    dataset, train_member = build_regression_dataset(*paraboloid), search.train_member
    current_rows, rows_by_network = set(), {}

    def record_member(*arguments):
        current_rows.clear()
        member = train_member(*arguments)
        for snapshot in member.snapshots:
            rows_by_network[snapshot.fold_network] = set(current_rows)
        return member

    with (
        mock.patch.object(search, "train_member", record_member),
        patch_run_steps(current_rows.update),
    ):
        fit = fit_ensemble(dataset, TableConfig(), LocalExecutor(1))
    actual, inputs = fit.predict_out_of_fold(dataset), fit.model.encode_inputs(dataset.inputs)
    weights = dict(zip(fit.model.members, fit.model.member_weights, strict=True))
    for row_index in range(0, 400, 37):
        networks = [network for network in weights if row_index not in rows_by_network[network]]
        models = (replace(fit.model, members=(network,), member_weights=()) for network in networks)
        outputs = [model.compute_outputs(inputs[[row_index]]) for model in models]
        mean = np.average(outputs, axis=0, weights=[weights[network] for network in networks])
        expected = fit.model.head.decode_outputs(mean)[0]
        assert actual[row_index] == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(
    ("effort", "time_limit"),
    [("default", 40), ("default", 90), pytest.param("best", 700, marks=pytest.mark.slow)],
)
def test_fit_uses_but_does_not_exceed_time_limit(paraboloid, effort, time_limit):
    warm_up_engine()
    clock = [0.0]

    def read_clock():
        return clock[0]

    def advance_clock(row_order):
        clock[0] += 0.4

    with mock.patch.object(time, "monotonic", read_clock), patch_run_steps(advance_clock):
        model = TableRegressor(effort, time_limit=time_limit, n_threads=1).fit(*paraboloid)
    assert 0.8 * time_limit < clock[0] <= 1.05 * time_limit
    assert model.score(*paraboloid) > 0.9


def test_expired_time_limit_still_gives_a_model(paraboloid):
    X, y = paraboloid
    assert np.isfinite(TableRegressor("best", time_limit=1e-9).fit(X, y).predict(X)).all()


def test_long_search_retains_only_best_candidates(paraboloid):
    X, y = paraboloid
    dataset = build_regression_dataset(X[:100], y[:100])
    limits = SearchLimits(max_retained_configs=4)
    model = fit_ensemble(dataset, TableConfig("best"), limits=limits).model
    assert len(model.members) <= 8 * 8
    assert r2_score(y[100:], model.predict(to_table(X[100:]))) > 0.8


def test_interrupt_stops_every_member(paraboloid):
    dataset, blocks = build_regression_dataset(*paraboloid), []
    interrupt = mock.Mock(side_effect=KeyboardInterrupt)
    with patch_run_steps(blocks.append), pytest.raises(KeyboardInterrupt):
        fit_ensemble(dataset, TableConfig("best"), LocalExecutor(2), on_progress=interrupt)
    assert len(blocks) < 10 * INTERVAL_COUNT
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("deltarule_")]


@pytest.mark.parametrize("time_column", [None, "a"])
def test_resumed_search_repeats_no_work_and_gives_same_model(paraboloid, time_column, tmp_path):
    X, y = paraboloid
    dataset = build_regression_dataset(X[:100], y[:100], time=time_column)
    all_blocks, resumed_blocks, block_counter = [], [], itertools.count()

    def fit_and_predict(checkpoint=None):
        limits = SearchLimits(time_slice=0, checkpoint_delay=0)
        fit = fit_ensemble(dataset, TableConfig("fast"), LocalExecutor(1), checkpoint, None, limits)
        return fit.model.predict(dataset.inputs)

    def fail_from_block_40(row_order):
        if next(block_counter) >= 40:
            raise RuntimeError("interrupted")

    with patch_run_steps(all_blocks.append):
        expected = fit_and_predict()
    with patch_run_steps(fail_from_block_40), pytest.raises(RuntimeError, match="interrupted"):
        fit_and_predict(Checkpoint(tmp_path))
    with patch_run_steps(resumed_blocks.append):
        assert_array_equal(fit_and_predict(Checkpoint(tmp_path)), expected)
    assert len(resumed_blocks) == len(all_blocks) - 40


def test_unpickled_ensemble_data_has_aligned_rows():
    """Dask passes `pickle` slices of one message, which may start at any address."""
    dataset = ArrayDataset(np.ones((30, 7), np.float32), np.ones((30, 1), np.float32))
    data, buffers = EnsembleData(dataset, None, EmbeddingSpec(7), np.zeros(3), [], [], False), []
    header = pickle.dumps(data, protocol=5, buffer_callback=buffers.append)
    misaligned_buffers = [memoryview(bytearray(1) + buffer.raw())[1:] for buffer in buffers]
    restored = pickle.loads(header, buffers=misaligned_buffers)
    assert not restored.quantiles.flags.aligned
    assert restored.dataset.inputs.flags.aligned
    assert_array_equal(restored.dataset.inputs, dataset.inputs)
