"""A network's loss as a function of one vector, for full-batch solvers."""

import dataclasses
from typing import Self

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.engine.cpu.memory.parameters import CpuParameterSet
from deltarule.engine.cpu.trainer import CpuTrainer
from deltarule.engine.dataset import ArrayDataset
from deltarule.engine.interface import StepTotals
from deltarule.engine.spec import StepConfig


class FullBatchObjective:
    """Evaluates the loss and its gradient over a whole dataset. Use it in a `with` block.

    A point is a float64 vector whose coordinates have no specified order. Callers may only form
    linear combinations and inner products of points and gradients. Internally the coordinates are
    the padded buffer's, so no evaluation has to gather or scatter.

    Attributes
    ----------
    gradient : ndarray
        The gradient at the last evaluated point, in the network's dtype. `evaluate_point`
        overwrites it.
    """

    def __init__(
        self,
        parameters: CpuParameterSet,
        dataset: ArrayDataset,
        step_config: StepConfig,
        thread_count: int | None = None,
    ) -> None:
        self._parameters, self._gradient = parameters, parameters.zeros_like()
        self._dataset, self._row_order = dataset, np.arange(len(dataset))
        step_config = dataclasses.replace(step_config, optimizer="store", batch_size=len(dataset))
        self._trainer = CpuTrainer(
            parameters, [self._gradient], step_config, thread_count, dataset.mean_nonzero_count
        )
        self.gradient = self._gradient.buffer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._trainer.__exit__(*exception)

    def get_point(self) -> FloatArray:
        """Return the network's current parameters as a point."""
        return self._parameters.buffer.astype(np.float64)

    def set_point(self, point: FloatArray) -> None:
        """Assign `point` to the network's parameters."""
        self._parameters.buffer[:] = point

    def evaluate_point(self, point: FloatArray) -> StepTotals:
        """Assign `point` to the network, update `gradient`, and return the summed loss."""
        self.set_point(point)
        return self._trainer.run_steps(self._dataset, self._row_order, 0)

    def compute_max_abs_gradient(self) -> float:
        """Return the infinity norm of `gradient`."""
        return self._gradient.compute_max_abs()
