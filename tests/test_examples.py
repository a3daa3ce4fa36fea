"""The scripts in examples/ reproduce what was published."""

import runpy
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.fixture
def run_example(repository):
    return lambda name: runpy.run_path(str(repository / "examples" / f"{name}.py"))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_readme_commands_build_a_c_program(repository, tmp_path):
    shutil.copytree(repository / "examples", tmp_path / "examples")
    commands = (repository / "examples" / "README.md").read_text("utf-8").split("```")[1]
    for line in commands.splitlines()[1:]:
        arguments = [sys.executable, "-m"] * line.startswith("deltarule") + line.split()
        result = subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True, text=True)
    assert result.stdout.startswith("Gentoo")
    assert (tmp_path / "penguins.h").stat().st_size < 32_000


@pytest.mark.slow
def test_symmetry_finds_the_published_weights(run_example):
    units = [model.coefs_[0][:, 0] for model in run_example("symmetry")["solved"]]
    assert len(units) >= 5
    for weights in units:
        assert_allclose(weights, -weights[::-1], atol=0.3)
    magnitudes = [np.sort(abs(weights[:3])) for weights in units]
    assert sum(np.allclose(values / values[0], [1, 2, 4], rtol=0.1) for values in magnitudes) >= 2


@pytest.mark.slow
def test_parity_is_solved_from_most_seeds(run_example):
    solved_counts = run_example("parity")["solved_counts"]
    assert solved_counts[2] >= 7
    assert solved_counts[4] >= 4


@pytest.mark.slow
def test_encoder_reproduces_its_inputs(run_example):
    assert run_example("encoder")["solved_count"] >= 8


def test_double_moon_requires_a_hidden_layer_when_interlocked(run_example):
    results = run_example("double_moon")["results"]
    for separable, errors in results[1]:
        assert separable
        assert errors["perceptron"] < 0.005
    for separable, errors in results[-4]:
        assert not separable
        assert errors.pop("MLP") < 0.005
        assert all(0.05 < error < 0.15 for error in errors.values())
