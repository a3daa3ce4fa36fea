"""Training and prediction on a real Dask cluster of processes, on the loopback interface."""

import contextlib
import os
import pickle
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from dask import config as dask_config
from distributed import Client, LocalCluster, get_task_stream
from distributed.comm import CommClosedError
from numpy.testing import assert_array_equal
from sklearn.base import clone

from deltarule import InputError, Network, TableClassifier, TableRegressor, load, save
from deltarule.engine.cpu.trainer import CpuTrainer
from deltarule.execution import dask
from deltarule.model.model import Model
from deltarule.tabular.out_of_core import buckets
from tests import construction_tables
from tests.small_limits import (
    force_out_of_core,
    generate_table,
    use_short_time_slices,
    use_small_chunks,
)
from tests.text_reference import generate_reviews

pytestmark = pytest.mark.slow  # starting the workers alone takes several seconds

TRAIN = "train t.csv --target y --drop kind --effort fast --json"


@pytest.fixture(scope="module")
def cluster_client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        # By default, a worker is removed for good if it is absent 15 s after any of its deaths.
        dask_config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(n_workers=2, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    cluster_client.wait_for_workers(2, timeout=60)
    return cluster_client


def read_model_bytes():
    return Path("model.safetensors").read_bytes()


def forbid_local_training():
    return mock.patch.object(
        CpuTrainer, "run_steps", side_effect=AssertionError("It trained locally.")
    )


def test_estimators_match_a_local_fit_and_scatter_the_data_once_per_stage(client):
    table = generate_table(1500)
    X, y = table.select("a", "b", "shop"), table["kind"]
    local = TableClassifier().fit(X, y)
    expected = local.predict_proba(X)
    with (
        forbid_local_training(),
        mock.patch.object(client, "scatter", wraps=client.scatter) as scatter,
        get_task_stream(client) as stream,
    ):
        remote = TableClassifier(client=client).fit(X, y)
    assert scatter.call_count == 2  # for the pilot, and for the other config
    assert len({task["worker"] for task in stream.data}) == 2
    with mock.patch.object(
        Model, "compute_outputs", side_effect=AssertionError("It predicted locally.")
    ):
        assert_array_equal(remote.predict_proba(X), expected)
    assert_array_equal(remote.predict_proba(X[:3]), expected[:3])


def test_text_and_constructed_features_on_disk_match_a_local_run(run_cli, client):
    table = construction_tables.generate_table(1600)
    reviews, sentiments = generate_reviews(800)
    table = table.assign(review=[*reviews] * 2, y=table["y"] + np.tile(sentiments, 2))
    table.to_csv("t.csv", index=False)
    with force_out_of_core(), construction_tables.use_short_search():
        result = run_cli("train t.csv --target y --json").json
        expected = read_model_bytes()
        with forbid_local_training():
            run_cli(f"train t.csv --target y --scheduler {client.scheduler.address}")
    assert read_model_bytes() == expected
    assert "city & job" in result["constructed_features"]
    assert "review" in result["leans_on"]


def test_model_outlives_its_client(client, tmp_path):
    table = generate_table(600)
    X, y = table.select("a", "b"), table["y"]
    with Client(client.scheduler.address, set_as_default=False) as temporary_client:
        model = clone(TableRegressor("fast", client=temporary_client))
        assert model.client is temporary_client
        expected = model.fit(X, y).predict(X)
    save(model.set_params(client=client.scheduler.address), tmp_path / "m")
    model.client = temporary_client
    for estimator in (model, pickle.loads(pickle.dumps(model)), load(tmp_path / "m")):
        assert estimator is model or estimator.client is None
        assert_array_equal(estimator.predict(X), expected)


@pytest.mark.parametrize("storage_mode", [use_small_chunks, force_out_of_core])
def test_commands_match_local_results(run_cli, client, storage_mode):
    generate_table(3000).write_csv("t.csv")

    def run_commands(option):
        with forbid_local_training() if option else contextlib.nullcontext():
            train_output = run_cli(f"{TRAIN} {option}").stdout
        run_cli(f"predict model.safetensors t.csv {option}")
        evaluate_output = run_cli(f"evaluate model.safetensors t.csv --json {option}").stdout
        return (
            train_output,
            read_model_bytes(),
            Path("predictions.csv").read_bytes(),
            evaluate_output,
        )

    with storage_mode(chunk_bytes=700_000):
        assert run_commands(f"--scheduler {client.scheduler.address}") == run_commands("")
    assert len(list(Path().iterdir())) == 4


@pytest.mark.parametrize(
    ("storage_mode", "kill_count"),
    [(force_out_of_core, 1), (use_small_chunks, 2)],
)
def test_killed_workers_do_not_change_the_model(run_cli, client, storage_mode, kill_count):
    generate_table(3000).write_csv("t.csv")
    worker_pids = list(client.run(os.getpid).values())[:kill_count]

    def kill_workers():
        while len(list(Path().glob("*.checkpoint/scored-0-*.record"))) < 3:
            time.sleep(0.01)
        for pid in worker_pids:
            psutil.Process(pid).kill()
        return Path("model.safetensors").exists()

    with storage_mode(), use_short_time_slices():
        with ThreadPoolExecutor() as pool:
            model_existed_at_kill = pool.submit(kill_workers)
            run_cli(f"{TRAIN} --scheduler {client.scheduler.address}")
        assert not model_existed_at_kill.result()
        model_after_kill = read_model_bytes()
        run_cli(f"{TRAIN}")
    assert model_after_kill == read_model_bytes()


def test_failed_scatter_is_retried_and_overflow_names_the_row(client):
    model = Model.from_estimator(Network.from_weights([[[2.0]]], [[0.0]], ["identity"]))
    inputs = np.arange(2000.0).reshape(-1, 1)
    outcomes = [CommClosedError("The worker died."), mock.DEFAULT]
    with (
        mock.patch.object(client, "scatter", wraps=client.scatter, side_effect=outcomes),
        dask.DaskExecutor(client).open_networks(model) as compute_outputs,
    ):
        assert_array_equal(compute_outputs(inputs), 2 * inputs)
        inputs[1500] = 1e308
        with pytest.raises(InputError, match=r"Row 1,501 .* overflows"):
            compute_outputs(inputs)


def test_unshared_scratch_directory_is_reported(run_cli, client):
    generate_table(1500).write_csv("t.csv")
    write_records = buckets._write_records

    def write_and_hide_records(blocks, bucket_file, *arguments):
        write_records(blocks, bucket_file, *arguments)
        bucket_file.source = Path("/elsewhere", bucket_file.source.name)

    with force_out_of_core(), mock.patch.object(buckets, "_write_records", write_and_hide_records):
        result = run_cli(f"{TRAIN} --scheduler {client.scheduler.address}", status=1)
    assert "Set --scratch to a directory that every worker can read" in result.stderr
    assert len(list(Path().iterdir())) == 2


def test_worker_arithmetic_and_version_mismatches_are_reported(client, caplog):
    with mock.patch.object(dask, "ARITHMETIC_PROFILE", "another profile"):
        dask.DaskExecutor(client)
    assert "this machine has another profile. They round differently" in caplog.text
    with (
        mock.patch.object(client, "run", return_value={"tcp://w": ("deltarule 0.0", "")}),
        pytest.raises(InputError, match=r"has deltarule 0\.0\. Install deltarule"),
    ):
        dask.DaskExecutor(client)


def test_missing_scheduler_or_dask_is_reported(run_cli, monkeypatch):
    monkeypatch.setattr(dask, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        port = unresponsive_socket.getsockname()[1]
        command_line = f"train birds.csv --target sex --scheduler 127.0.0.1:{port}"
        assert "Cannot connect to a Dask scheduler at" in run_cli(command_line, status=1).stderr
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "pip install '.[dask]'" in run_cli(command_line, status=1).stderr
