"""The forward pass and the backward pass over the rows of a workspace."""

from typing import Any, NamedTuple

from deltarule.engine.cpu.codegen.jit import jit_function, jit_inline
from deltarule.engine.cpu.codegen.matrix_view import (
    MatrixView,
    Pointer,
    get_pointer_lane_count,
    offset_pointer,
    slice_matrix,
    transpose_view,
)
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.gemm.dot_product import multiply_by_transpose
from deltarule.engine.cpu.gemm.matmul import multiply_matrices
from deltarule.engine.cpu.layers.activation import apply_activation, multiply_by_derivative
from deltarule.engine.cpu.layers.dropout import NO_DROPOUT, Dropout, apply_dropout
from deltarule.engine.cpu.layers.embedding import apply_embedding, get_network_inputs
from deltarule.engine.cpu.layers.loss import LossConfig, evaluate_loss
from deltarule.engine.cpu.layers.sparse import CompressedMatrix, compute_sparse_preactivations
from deltarule.engine.cpu.memory.copying import gather_rows
from deltarule.engine.cpu.memory.workspace import (
    Workspace,
    get_augmented_inputs,
    get_deltas,
    get_inputs,
    get_outputs,
    get_preactivations,
    get_weight_matrix,
)
from deltarule.formulas.losses import LOSSES

# For each loss code, whether its derivative is already ∂E/∂v.
LOSS_INCLUDES_ACTIVATION = tuple(loss.required_activation is not None for loss in LOSSES.values())


class DataView(NamedTuple):
    """Unchecked views of the training data, with the loss and dropout settings that apply to it.

    Either `inputs` or `sparse_inputs` is empty. Rows are visited in `row_order`, and a *position*
    is an index into it.
    """

    inputs: MatrixView
    sparse_inputs: CompressedMatrix
    targets: MatrixView
    row_weights: MatrixView
    row_order: Pointer
    order_length: int
    loss: LossConfig
    dropout: Dropout


@jit_function
def propagate_forward(
    layers: Any,
    parameters: Pointer,
    workspace: Workspace,
    pack_buffer: Pointer,
    dropout: Dropout,
    is_sparse: bool,
) -> None:
    """Compute y = φ([1, x] @ [b; W]) for each layer in turn.

    `workspace` must hold the first layer's inputs or, if `is_sparse`, its preactivations.
    """
    for index in range(len(layers)):
        layer = layers[index]
        preactivations = get_preactivations(layer, workspace)
        outputs = get_outputs(layer, workspace)
        if index > 0 or not is_sparse:
            inputs = get_augmented_inputs(layer, workspace)
            matrix = get_weight_matrix(layer, parameters)
            write_bias_inputs(inputs)
            if layer.is_transposed:
                clear_padding(get_inputs(layer, workspace))
                multiply_by_transpose(preactivations, inputs, matrix)
            else:
                multiply_matrices(preactivations, inputs, matrix, False, pack_buffer)
        apply_activation(layer.activation, layer.logistic_slope, preactivations, outputs)
        if dropout.rate and index < len(layers) - 1:
            apply_dropout(outputs, dropout, index)


@jit_inline
def propagate_training_rows(
    layers: Any,
    embeddings: Any,
    parameters: Pointer,
    workspace: Workspace,
    pack_buffer: Pointer,
    data: DataView,
    position: int,
) -> None:
    """Load the rows from `position` into `workspace`, and run the forward pass on them."""
    first_layer, row_order = layers[0], offset_pointer(data.row_order, position)
    is_sparse = len(data.sparse_inputs.indptr) > 0
    if is_sparse:
        compute_sparse_preactivations(
            first_layer, parameters, workspace, data.sparse_inputs, row_order
        )
    else:
        inputs = get_network_inputs(layers, embeddings, workspace)
        gather_rows(inputs, data.inputs, data.targets, row_order, data.order_length - position)
        if len(embeddings):
            apply_embedding(embeddings[0], first_layer, parameters, workspace, inputs)
    dropout = get_dropout(data, position)
    propagate_forward(layers, parameters, workspace, pack_buffer, dropout, is_sparse)


@jit_inline
def get_dropout(data: DataView, position: int) -> Dropout:
    """Return the dropout state for the rows from `position`."""
    return Dropout(data.dropout.rate, data.dropout.counter + position)


@jit_function
def compute_output_deltas(
    layer: Any,
    workspace: Workspace,
    data: DataView,
    position: int,
    scale: float,
    row_losses: Pointer,
) -> None:
    """Write each row's loss and its output `layer`'s δ, both times `scale` and the row's weight."""
    outputs, deltas = get_outputs(layer, workspace), get_deltas(layer, workspace)
    targets, row_weights = data.targets, data.row_weights
    row_order, slope = offset_pointer(data.row_order, position), layer.logistic_slope
    evaluate_loss(
        data.loss, slope, outputs, targets, row_weights, scale, row_order, deltas, row_losses
    )
    if not LOSS_INCLUDES_ACTIVATION[data.loss.code]:
        backpropagate_activation(layer, workspace, NO_DROPOUT, 0)


@jit_function
def propagate_backward(
    layers: Any,
    parameters: Pointer,
    workspace: Workspace,
    pack_buffer: Pointer,
    dropout: Dropout,
    is_small_batch: bool,
) -> None:
    """Compute δₗ = φ′(vₗ) · (δₗ₊₁ @ Wₗ₊₁ᵀ), from the last hidden layer to the first.

    `is_small_batch` means that the batch has too few rows to amortize transposing the weights.
    """
    for index in range(len(layers) - 1, 0, -1):
        layer, previous_layer = layers[index], layers[index - 1]
        out, deltas = get_deltas(previous_layer, workspace), get_deltas(layer, workspace)
        matrix, lane_count = (
            get_weight_matrix(layer, parameters),
            get_pointer_lane_count(parameters),
        )
        weights = slice_matrix(matrix, 1, 0, layer.input_count, layer.output_count)
        if layer.is_transposed:
            transposed_weights = slice_matrix(matrix, 0, 1, layer.output_count, layer.input_count)
            multiply_matrices(out, deltas, transposed_weights, False, pack_buffer)
        elif is_small_batch or 2 * layer.input_count <= lane_count <= layer.output_count:
            multiply_by_transpose(out, deltas, weights)
        else:
            multiply_matrices(out, deltas, transpose_view(weights), False, pack_buffer)
        backpropagate_activation(previous_layer, workspace, dropout, index - 1)


@jit_function
def backpropagate_activation(
    layer: Any, workspace: Workspace, dropout: Dropout, layer_index: int
) -> None:
    """Convert the layer's deltas from ∂E/∂y to ∂E/∂v, through its activation and dropout."""
    deltas, preactivations = get_deltas(layer, workspace), get_preactivations(layer, workspace)
    multiply_by_derivative(
        layer.activation, layer.logistic_slope, deltas, preactivations, 1 - dropout.rate
    )
    if dropout.rate:
        apply_dropout(deltas, dropout, layer_index)


@vector_routine
def write_bias_inputs(ops: VectorOps, augmented_inputs: Matrix) -> None:
    """Set column 0, the constant input that multiplies the biases, to 1."""
    for row in augmented_inputs.iterate_rows():
        augmented_inputs.set_scalar(row, 0, 1.0)


@vector_routine
def clear_padding(ops: VectorOps, inputs: Matrix) -> None:
    """Zero the padding, where an activation may have written, to keep the gradient's at zero."""
    tail = inputs.column_count // ops.lane_count * ops.lane_count
    with ops.when(tail < inputs.column_count):
        for row in inputs.iterate_rows():
            inputs[row, tail] = ops.where(inputs.make_lane_mask(tail), inputs[row, tail], 0.0) + 0.0
