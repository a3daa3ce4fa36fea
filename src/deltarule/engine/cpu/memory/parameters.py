"""The CPU backend's parameter storage."""

from collections.abc import Sequence
from typing import Self

from deltarule.array_types import FloatArray
from deltarule.engine.cpu.memory.allocation import allocate_aligned_zeros
from deltarule.engine.cpu.memory.layout import get_layout
from deltarule.engine.interface import ParameterSet
from deltarule.engine.spec import NetworkSpec


class CpuParameterSet(ParameterSet):
    """All of a network's matrices in one flat `buffer`, at the offsets that `layout` assigns.

    The padding between them is always zero, so elementwise operations apply to the whole buffer.
    """

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.layout = get_layout(spec)
        self.buffer: FloatArray = allocate_aligned_zeros((self.layout.buffer_length,), spec.dtype)

    @property
    def allocated_size(self) -> int:
        return len(self.buffer)

    def to_matrices(self) -> list[FloatArray]:
        return self.layout.get_matrix_views(self.buffer)

    def load_matrices(self, matrices: Sequence[FloatArray]) -> None:
        for view, matrix in zip(self.to_matrices(), matrices, strict=True):
            view[:] = matrix

    def to_vector(self) -> FloatArray:
        return self.buffer[self.layout.parameter_offsets]

    def load_vector(self, vector: FloatArray) -> None:
        self.buffer[self.layout.parameter_offsets] = vector

    def create_snapshot(self) -> FloatArray:
        return self.buffer.copy()

    def restore_snapshot(self, snapshot: FloatArray) -> None:
        self.buffer[:] = snapshot

    def copy_from(self, other: Self) -> None:
        self.buffer[:] = other.buffer

    def interpolate_toward(self, other: Self, fraction: float) -> None:
        self.buffer += fraction * (other.buffer - self.buffer)

    def compute_max_abs(self) -> float:
        buffer = self.buffer  # On a small network, argmax is twice as fast as max.
        return max(buffer.item(buffer.argmax()), -buffer.item(buffer.argmin()))
