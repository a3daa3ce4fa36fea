"""Executes networks: the backend interface, the values that cross it, and CPU-only routines.

Other packages import only from this module. `get_backend` returns the implementation of training
and prediction for a device. L-BFGS, Levenberg-Marquardt and the linear models always run on the
CPU, so their routines are exported directly.
"""

from typing import Any

from deltarule.engine.cpu.backend import CpuBackend
from deltarule.engine.cpu.codegen.target import ARITHMETIC_PROFILE
from deltarule.engine.cpu.kernels import ngrams
from deltarule.engine.cpu.kernels.jacobian import Jacobian
from deltarule.engine.cpu.kernels.lbfgs import LbfgsHistory
from deltarule.engine.cpu.kernels.ngram_ridge import NgramMatrix, NgramRidge
from deltarule.engine.cpu.kernels.shuffle import shuffle_indices
from deltarule.engine.cpu.linear.lms import LmsTrainer
from deltarule.engine.cpu.linear.perceptron import PerceptronTrainer
from deltarule.engine.cpu.memory.parameters import CpuParameterSet
from deltarule.engine.cpu.objective import FullBatchObjective
from deltarule.engine.cpu.parallel.threads import choose_thread_count
from deltarule.engine.dataset import ArrayDataset
from deltarule.engine.interface import Backend, ParameterSet, StepTotals, Trainer
from deltarule.engine.spec import (
    NUMERIC_EMBEDDING_WIDTH,
    EmbeddingMatrices,
    EmbeddingSpec,
    MuonConfig,
    NetworkSpec,
    OptimizerName,
    StepConfig,
)

__all__ = [
    "ARITHMETIC_PROFILE",
    "BACKENDS",
    "NUMERIC_EMBEDDING_WIDTH",
    "ArrayDataset",
    "Backend",
    "CpuParameterSet",
    "EmbeddingMatrices",
    "EmbeddingSpec",
    "FullBatchObjective",
    "Jacobian",
    "LbfgsHistory",
    "LmsTrainer",
    "MuonConfig",
    "NetworkSpec",
    "NgramMatrix",
    "NgramRidge",
    "OptimizerName",
    "ParameterSet",
    "PerceptronTrainer",
    "StepConfig",
    "StepTotals",
    "Trainer",
    "choose_thread_count",
    "get_backend",
    "ngrams",
    "shuffle_indices",
]

BACKENDS: dict[str, Backend[Any]] = {"cpu": CpuBackend()}


def get_backend(device: str = "cpu") -> Backend[ParameterSet]:
    """Return the backend that runs on `device`."""
    if device not in BACKENDS:
        raise ValueError(f"device must be one of {list(BACKENDS)}, not {device!r}.")
    return BACKENDS[device]
