"""A kernel is compiled once, loaded by later processes, and recompiled after any source edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import deltarule
from deltarule import formulas
from deltarule.engine.cpu.codegen.kernel_cache import SOURCE_DIGEST, compute_source_digest
from deltarule.engine.cpu.kernels.inference import predict_rows
from deltarule.engine.cpu.kernels.minibatch import train_minibatches

# The smallest kernel that contains a formula, so that each compilation is short.
RELU_KERNEL = """
import logging
import numpy as np
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.routines import vector_routine
from deltarule.formulas.activations import ACTIVATIONS

logging.basicConfig(level="INFO")

@vector_routine
def apply_relu(ops, x) -> float:
    return ACTIVATIONS["relu"].value(ops, x, 1.0)

@Kernel
def compute_relu(x):
    return apply_relu(x)

def run_kernel(x):
    return compute_relu.prepare(np.float64, x)(x)
"""
FORK_DURING_COMPILATION = """
import os, signal, threading
is_compiling = threading.Event()
logging.getLogger("deltarule").addFilter(lambda record: is_compiling.set() or True)
threading.Thread(target=run_kernel, args=(1.0,)).start()
is_compiling.wait()
if os.fork() == 0:
    signal.alarm(120)
    print(run_kernel(6.0), flush=True)
    os._exit(0)
os.wait()
"""
TRAIN_MLP = """
import logging, numpy as np, deltarule
logging.basicConfig(level="INFO")
for batch_size in (1, 4):
    model = deltarule.MLPRegressor(max_iter=1, batch_size=batch_size).fit(np.eye(4), np.ones(4))
print(model.n_iter_)
"""


def write_script(directory, source):
    path = directory / "script.py"
    path.write_text(source, "utf-8")
    return path


def start_script(path, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.Popen([sys.executable, path], env=environment, **pipes)


def wait_for_result(process):
    """Return the standard output of `process`, and whether it compiled a kernel."""
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout.strip(), "Compiling" in stderr


def run_script(path, **environment):
    return wait_for_result(start_script(path, **environment))


@pytest.fixture
def relu_script(tmp_path):
    return write_script(tmp_path, RELU_KERNEL + "print(run_kernel(-3.0))")


@pytest.fixture
def package_copy(tmp_path):
    return shutil.copytree(Path(deltarule.__file__).parent, tmp_path / "deltarule")


def test_digest_covers_every_engine_and_formula_source(package_copy, monkeypatch):
    monkeypatch.setattr(formulas, "__file__", str(package_copy / "formulas" / "__init__.py"))
    digests = [compute_source_digest()]
    assert digests == [SOURCE_DIGEST]
    for package in ("engine", "formulas"):
        for source_path in (package_copy / package).rglob("*.py"):
            source_path.write_bytes(source_path.read_bytes() + b"# edited")
            digests.append(compute_source_digest())
    assert len(set(digests)) == len(digests) > 1


@pytest.mark.slow
def test_concurrent_processes_compile_once_and_again_after_formula_edit(
    tmp_path, relu_script, package_copy
):
    """The script imports `package_copy`, which is in the same directory."""
    environment = {"NUMBA_CACHE_DIR": tmp_path / "cache"}
    processes = [start_script(relu_script, **environment) for _ in range(3)]
    results = sorted(map(wait_for_result, processes))
    assert results == [("0.0", False), ("0.0", False), ("0.0", True)]

    source_path = package_copy / "formulas" / "activations.py"
    source_path.write_text(source_path.read_text("utf-8").replace("(v, 0.0)", "(v, -0.5)"), "utf-8")
    assert run_script(relu_script, **environment) == ("-0.5", True)


@pytest.mark.slow
def test_truncated_cache_file_is_replaced(tmp_path, relu_script):
    run_script(relu_script, NUMBA_CACHE_DIR=tmp_path)
    (cache_file,) = tmp_path.rglob("*.nbc")
    cache_file.write_bytes(b"")
    assert run_script(relu_script, NUMBA_CACHE_DIR=tmp_path) == ("0.0", True)
    assert run_script(relu_script, NUMBA_CACHE_DIR=tmp_path) == ("0.0", False)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_child_forked_during_compilation_does_not_deadlock(tmp_path):
    script = write_script(tmp_path, RELU_KERNEL + FORK_DURING_COMPILATION)
    assert run_script(script, NUMBA_CACHE_DIR=tmp_path) == ("6.0", True)


@pytest.mark.slow
def test_second_process_trains_without_compiling(tmp_path):
    script = write_script(tmp_path, TRAIN_MLP)
    run_script(script)
    assert run_script(script) == ("1", False)


@pytest.mark.slow
def test_kernel_runs_without_writable_cache_directory(tmp_path, relu_script):
    (tmp_path / "file").touch()
    result = run_script(
        relu_script,
        NUMBA_CACHE_DIR=tmp_path / "file" / "cache",
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
    )
    assert result == ("0.0", True)


def test_one_compilation_serves_every_array_layout():
    X = np.random.default_rng(0).normal(size=(40, 6))
    read_only, unaligned = X.copy(), np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)
    read_only.flags.writeable = False
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    predictions = [
        deltarule.MLPRegressor(
            batch_size=np.int32(8), tol=1e9, alpha=0, n_threads=np.int32(1), random_state=0
        )
        .fit(inputs, X[:, 0], sample_weight=[1] * 40)
        .predict(inputs)
        for inputs in (X, read_only, unaligned, np.asfortranarray(X), strided)
    ]
    np.testing.assert_array_equal(predictions, [predictions[0]] * 5)
    for kernel in (train_minibatches, predict_rows):
        assert len(kernel.dispatcher.signatures) == len(kernel._functions_by_dtype)
