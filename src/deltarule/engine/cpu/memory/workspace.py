"""Views of the matrices whose offsets `layout.py` assigns: activations, deltas and weights.

`layer` is a `LAYER_RECORD`. Every matrix in the workspace has `workspace.row_count` rows.
"""

from typing import Any, NamedTuple

from deltarule.engine.cpu.codegen.jit import jit_function
from deltarule.engine.cpu.codegen.matrix_view import (
    MatrixView,
    Pointer,
    offset_pointer,
    slice_matrix,
)


class Workspace(NamedTuple):
    """`row_count` rows, from `first_row`, of an activation buffer that holds `capacity` rows."""

    data: Pointer
    capacity: int
    first_row: int
    row_count: int


@jit_function
def view_workspace(workspace: Workspace, offset: int, stride: int, column_count: int) -> MatrixView:
    """Return the matrix that starts `offset` × `workspace.capacity` elements into the buffer."""
    start = offset * workspace.capacity + workspace.first_row * stride
    data = offset_pointer(workspace.data, start)
    return MatrixView(data, workspace.row_count, column_count, stride, 1)


@jit_function
def get_inputs(layer: Any, workspace: Workspace) -> MatrixView:
    """Return the layer's inputs x."""
    return view_workspace(workspace, layer.inputs_offset, layer.inputs_stride, layer.input_count)


@jit_function
def get_augmented_inputs(layer: Any, workspace: Workspace) -> MatrixView:
    """Return [1, x]: the constant bias input, followed by the layer's inputs."""
    inputs = get_inputs(layer, workspace)
    return slice_matrix(inputs, 0, -1, workspace.row_count, 1 + layer.input_count)


@jit_function
def get_preactivations(layer: Any, workspace: Workspace) -> MatrixView:
    """Return v. It aliases the outputs unless the activation's derivative needs v."""
    offset = layer.preactivations_offset
    return view_workspace(workspace, offset, layer.outputs_stride, layer.output_count)


@jit_function
def get_outputs(layer: Any, workspace: Workspace) -> MatrixView:
    """Return y = φ(v)."""
    return view_workspace(workspace, layer.outputs_offset, layer.outputs_stride, layer.output_count)


@jit_function
def get_deltas(layer: Any, workspace: Workspace) -> MatrixView:
    """Return δ = ∂E/∂v."""
    return view_workspace(workspace, layer.deltas_offset, layer.deltas_stride, layer.output_count)


@jit_function
def get_weight_matrix(layer: Any, parameters: Pointer) -> MatrixView:
    """Return the layer's biases and weights as stored, in any buffer with the parameter layout."""
    data = offset_pointer(parameters, layer.weights_offset)
    return MatrixView(data, layer.row_count, layer.column_count, layer.weights_stride, 1)


@jit_function
def get_gradient_factors(layer: Any, workspace: Workspace) -> tuple[MatrixView, MatrixView]:
    """Return (left, right) such that leftᵀ @ right is the gradient of the stored weight matrix."""
    inputs, deltas = get_augmented_inputs(layer, workspace), get_deltas(layer, workspace)
    return (deltas, inputs) if layer.is_transposed else (inputs, deltas)
