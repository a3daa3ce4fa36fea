"""The CPU implementation of `MuonConfig`, as a wrapper around another trainer."""

import math
import operator
import time
from typing import Self

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine.cpu.codegen.target import get_lane_count
from deltarule.engine.cpu.kernels.newton_schulz import orthogonalize_columns
from deltarule.engine.cpu.memory.allocation import allocate_aligned_zeros, round_up
from deltarule.engine.cpu.memory.parameters import CpuParameterSet
from deltarule.engine.dataset import ArrayDataset
from deltarule.engine.interface import StepTotals, Trainer
from deltarule.engine.spec import MuonConfig


class MuonTrainer:
    """Runs `trainer` for a period at a time, then orthogonalizes the hidden layers' changes."""

    def __init__(self, trainer: Trainer, parameters: CpuParameterSet) -> None:
        self.step_config = config = trainer.step_config
        assert config.muon
        self._trainer, self._muon = trainer, config.muon
        matrices = parameters.to_matrices()
        rates = config.layer_learning_rates or config.hyperparameters.learning_rate
        self._layers = [
            _HiddenLayer(matrix[1:], float(rate), float(decay))
            for matrix, rate, decay in zip(
                matrices[: parameters.spec.layer_count - 1],
                np.full(len(matrices), rates),
                np.full(len(matrices), config.weight_decay),
                strict=False,
            )
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._trainer.__exit__(*exception)

    def run_steps(
        self,
        dataset: ArrayDataset,
        row_order: IntArray,
        completed_step_count: int,
        learning_rate_scale: float = 1.0,
        deadline: float = math.inf,
    ) -> StepTotals:
        """See `Trainer.run_steps`. The steps are divided into periods of nearly equal length."""
        batch_size, totals = self.step_config.batch_size, StepTotals(0, 0, 0.0, 0.0, 0)
        batch_count = -(-len(row_order) // batch_size)
        period_count = max(round(batch_count / self._muon.period), 1)
        for index in range(1, period_count + 1):
            for layer in self._layers:
                layer.start_period()
            stop = batch_size * (batch_count * index // period_count)
            period_totals = self._trainer.run_steps(
                dataset,
                row_order[totals.processed_row_count : stop],
                completed_step_count + totals.step_count,
                learning_rate_scale,
                deadline,
            )
            for layer in self._layers:
                layer.finish_period(period_totals.step_count, learning_rate_scale, self._muon)
            totals = StepTotals(*map(operator.add, totals, period_totals))
            if totals.step_count and time.monotonic() > deadline:
                break
        return totals


class _HiddenLayer:
    """A view of a layer's `weights`, with the scratch space to orthogonalize their change."""

    def __init__(self, weights: FloatArray, learning_rate: float, weight_decay: float) -> None:
        # The iteration's cost is cubic in the number of columns.
        self._weights = weights if weights.shape[0] >= weights.shape[1] else weights.T
        self._learning_rate, self._weight_decay = learning_rate, weight_decay
        self._initial_weights = np.empty_like(self._weights)
        row_count, column_count = self._weights.shape
        padded_count = round_up(column_count, get_lane_count(weights.dtype))
        self._arrays = [
            allocate_aligned_zeros((count, padded_count), weights.dtype)
            for count in (row_count, row_count, padded_count, padded_count)
        ]
        self._change = self._arrays[0][:, :column_count]
        self._kernel = orthogonalize_columns.prepare(weights.dtype, *self._arrays, 0)

    def start_period(self) -> None:
        self._initial_weights[:] = self._weights

    @np.errstate(all="ignore")  # the training loop detects divergence
    def finish_period(self, step_count: int, learning_rate_scale: float, muon: MuonConfig) -> None:
        learning_rate = learning_rate_scale * self._learning_rate
        decayed, change = self._initial_weights, self._change
        decayed *= float(np.power(1 - learning_rate * self._weight_decay, step_count))
        np.subtract(self._weights, decayed, out=change)
        self._kernel(*self._arrays, muon.iteration_count)
        change *= muon.step_size * learning_rate * math.sqrt(step_count * len(change))
        np.add(decayed, change, out=self._weights)
