"""The Jacobian of the residuals with respect to the parameters, by one backward pass per output."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.matrix_view import (
    MatrixView,
    get_pointer,
    offset_pointer,
    slice_matrix,
    view_matrix,
)
from deltarule.engine.cpu.codegen.routines import Buffer, Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.gemm.matmul import compute_pack_buffer_size
from deltarule.engine.cpu.kernels.inference import PASS_ROWS
from deltarule.engine.cpu.layers.dropout import NO_DROPOUT
from deltarule.engine.cpu.layers.propagation import (
    backpropagate_activation,
    propagate_backward,
    propagate_forward,
)
from deltarule.engine.cpu.memory.allocation import allocate_aligned_zeros, as_kernel_array
from deltarule.engine.cpu.memory.copying import copy_inputs
from deltarule.engine.cpu.memory.parameters import CpuParameterSet
from deltarule.engine.cpu.memory.workspace import (
    Workspace,
    get_augmented_inputs,
    get_deltas,
    get_inputs,
    get_outputs,
)
from deltarule.engine.dataset import ArrayDataset
from deltarule.formulas.activations import SOFTMAX, THRESHOLD_ACTIVATIONS


class Jacobian:
    """The Jacobian of the residuals r = √c·(y − d), where c is the row's weight.

    There is one residual for each row and output. Every method reads the current values of
    `parameters`. `dataset` is processed in blocks of at most `block_row_count` rows.
    """

    def __init__(
        self, parameters: CpuParameterSet, dataset: ArrayDataset, block_row_count: int
    ) -> None:
        layout, row_count = parameters.layout, len(dataset)
        unsupported_activations = {SOFTMAX, *THRESHOLD_ACTIVATIONS} & set(layout.activations)
        if layout.dtype != np.float64 or unsupported_activations:
            raise ValueError(
                "The Jacobian requires float64 and differentiable element-wise activations, got "
                f"dtype={layout.dtype} and activations={layout.activations}."
            )
        shapes = dataset.inputs.shape, dataset.targets.shape
        expected_shapes = (row_count, layout.widths[0]), (row_count, layout.widths[-1])
        if shapes != expected_shapes:
            raise ValueError(
                f"inputs and targets must have shapes {expected_shapes}, got {shapes}."
            )
        self._dataset, self._block_row_count = dataset, min(block_row_count, row_count)
        self._sqrt_weights = (
            np.ones(row_count)
            if dataset.weights is None
            else np.sqrt(dataset.weights).reshape(row_count)
        )
        self._shape_per_row = layout.widths[-1], len(layout.parameter_offsets) + 1
        block_size = self._block_row_count * math.prod(self._shape_per_row)
        # The last vector store of a block extends past its end.
        self._out = allocate_aligned_zeros((block_size + layout.lane_count,), float)
        pass_rows, width = min(PASS_ROWS, row_count), layout.workspace_width
        scratch_size = pass_rows * width + compute_pack_buffer_size(layout.lane_count)
        scratch = allocate_aligned_zeros((scratch_size,), float)
        self._network_arguments = layout.layers, parameters.buffer, scratch, pass_rows, width
        self._first_block_arguments = self._build_arguments(0)
        self._kernel = compute_jacobian.prepare(np.float64, *self._first_block_arguments, True)

    def iterate_blocks(self) -> Iterator[FloatArray]:
        """Yield blocks of shape (residual_count, parameter_count + 1). Each overwrites the last.

        A row holds the derivatives of r in the order of `Layout.parameter_offsets`, then r itself.
        """
        output_count, width = self._shape_per_row
        for start in range(0, len(self._sqrt_weights), self._block_row_count):
            self._run_kernel(start, with_derivatives=True)
            row_count = min(self._block_row_count, len(self._sqrt_weights) - start)
            yield self._out[: row_count * output_count * width].reshape(-1, width)

    def compute_sum_of_squares(self) -> float:
        """Return Σr², at the cost of one forward pass."""
        total = 0.0
        for start in range(0, len(self._sqrt_weights), self._block_row_count):
            total += self._run_kernel(start, with_derivatives=False)
        return total

    def _run_kernel(self, start: int, with_derivatives: bool) -> Any:
        arguments = self._build_arguments(start) if start else self._first_block_arguments
        return self._kernel(*arguments, with_derivatives)

    def _build_arguments(self, start: int) -> tuple[Any, ...]:
        rows = slice(start, start + self._block_row_count)
        inputs: Any = self._dataset.inputs[rows]
        dense_inputs = inputs if isinstance(inputs, np.ndarray) else inputs.toarray()
        arrays = dense_inputs, self._dataset.targets[rows], self._sqrt_weights[rows]
        kernel_arrays = (as_kernel_array(array, np.float64) for array in arrays)
        return *self._network_arguments, *kernel_arrays, self._out


@Kernel
def compute_jacobian(
    layers: Any,
    parameters: FloatArray,
    scratch: FloatArray,
    pass_rows: int,
    workspace_width: int,
    inputs: FloatArray,
    targets: FloatArray,
    sqrt_weights: FloatArray,
    out: FloatArray,
    with_derivatives: bool,
) -> float:
    """Return Σr² and, if `with_derivatives`, write one block of the Jacobian to `out`."""
    weights = get_pointer(parameters)
    pack_buffer = offset_pointer(get_pointer(scratch), pass_rows * workspace_width)
    first_layer, last_layer, sum_of_squares, offset = layers[0], layers[-1], 0.0, 0
    for start in range(0, len(inputs), pass_rows):
        row_count = min(pass_rows, len(inputs) - start)
        workspace = Workspace(get_pointer(scratch), pass_rows, 0, row_count)
        source = slice_matrix(view_matrix(inputs), start, 0, row_count, first_layer.input_count)
        copy_inputs(get_inputs(first_layer, workspace), source)
        propagate_forward(layers, weights, workspace, pack_buffer, NO_DROPOUT, False)
        outputs = get_outputs(last_layer, workspace)
        for output_index in range(last_layer.output_count):
            if with_derivatives:
                row_scales = offset_pointer(get_pointer(sqrt_weights), start)
                write_one_hot(get_deltas(last_layer, workspace), output_index, row_scales)
                backpropagate_activation(last_layer, workspace, NO_DROPOUT, 0)
                propagate_backward(layers, weights, workspace, pack_buffer, NO_DROPOUT, False)
            for row in range(row_count):
                y = outputs.data[row * outputs.row_stride + output_index]
                residual = sqrt_weights[start + row] * (y - targets[start + row, output_index])
                sum_of_squares += residual * residual
                if not with_derivatives:
                    continue
                for index in range(len(layers)):
                    layer = layers[index]
                    height, width = 1 + layer.input_count, layer.output_count
                    data = offset_pointer(get_pointer(out), offset)
                    write_outer_product(
                        MatrixView(data, height, width, width, 1),
                        get_augmented_inputs(layer, workspace),
                        get_deltas(layer, workspace),
                        row,
                    )
                    offset += height * width
                out[offset] = residual
                offset += 1
    return sum_of_squares


@vector_routine
def write_one_hot(ops: VectorOps, out: Matrix, hot_column: Value, row_scales: Buffer) -> None:
    """Set out[i, hot_column] = row_scales[i], and every other element to 0."""
    for row in out.iterate_rows():
        for column in out.iterate_columns():
            is_hot = ops.lane_indices.equals(hot_column - column)
            out[row, column] = ops.where(is_hot, row_scales[row], 0.0)


@vector_routine
def write_outer_product(
    ops: VectorOps, out: Matrix, inputs: Matrix, deltas: Matrix, row: Value
) -> None:
    """Set out[i, j] = inputs[row, i]·deltas[row, j].

    `out` has no padding, so the last vector of each row overruns into memory that is written next.
    """
    for input_index in out.iterate_rows():
        for column in out.iterate_columns():
            out[input_index, column] = inputs.get_scalar(row, input_index) * deltas[row, column]
