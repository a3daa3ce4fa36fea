"""The CPU implementation of `Backend`."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from deltarule.engine.cpu.memory.allocation import as_kernel_array
from deltarule.engine.cpu.memory.layout import get_layout
from deltarule.engine.cpu.memory.parameters import CpuParameterSet
from deltarule.engine.cpu.muon import MuonTrainer
from deltarule.engine.cpu.predictor import predict
from deltarule.engine.cpu.trainer import CpuTrainer
from deltarule.engine.dataset import ArrayDataset
from deltarule.engine.interface import Trainer
from deltarule.engine.spec import MuonConfig, NetworkSpec, StepConfig


class CpuBackend:
    """Runs networks with vectorized Numba kernels on Python threads."""

    # These are bound directly, because a wrapper would add measurably to a one-row call.
    allocate_parameters = staticmethod(CpuParameterSet)
    predict = staticmethod(predict)

    def __init__(self) -> None:
        self._is_warm = False

    def create_trainer(
        self,
        parameters: CpuParameterSet,
        optimizer_state: Sequence[CpuParameterSet],
        step_config: StepConfig,
        thread_count: int | None = None,
        mean_nonzero_count: int | None = None,
        bounds: tuple[CpuParameterSet, CpuParameterSet] | None = None,
    ) -> Trainer:
        """See `Backend.create_trainer`."""
        if step_config.muon and bounds:
            raise ValueError("step_config.muon cannot be combined with bounds")
        trainer = CpuTrainer(
            parameters, optimizer_state, step_config, thread_count, mean_nonzero_count, bounds
        )
        return MuonTrainer(trainer, parameters) if step_config.muon else trainer

    def upload_dataset(self, dataset: ArrayDataset) -> ArrayDataset:
        """Return `dataset` with contiguous, aligned targets and dense inputs."""
        inputs, targets = dataset.inputs, dataset.targets
        if isinstance(inputs, np.ndarray):
            inputs = as_kernel_array(inputs, inputs.dtype)
        return dataclasses.replace(
            dataset, inputs=inputs, targets=as_kernel_array(targets, targets.dtype)
        )

    def warm_up(self) -> None:
        """Load the kernels of table models by running them once on a one-unit network."""
        if self._is_warm:
            return
        parameters = CpuParameterSet(NetworkSpec((1, 1, 1), ("relu", "identity"), np.float32))
        zeros = np.zeros((2, 1), np.float32)
        step_config = StepConfig(
            "squared_error", "store", batch_size=2, allow_bfloat16=True, muon=MuonConfig(1, 0.0)
        )
        with self.create_trainer(parameters, [parameters.zeros_like()], step_config) as trainer:
            trainer.run_steps(ArrayDataset(zeros, zeros), np.arange(2), 0)
        predict(parameters, zeros)
        self._is_warm = True

    def estimate_bytes(self, spec: NetworkSpec) -> int:
        """Return the size of one padded parameter buffer."""
        return get_layout(spec).buffer_length * spec.dtype.itemsize
