"""The forward pass and the gradient of the feature embedding that `EmbeddingSpec` defines.

Vectors run across a row's numeric features, so each lane processes a different input column.
`embedding` is an `EMBEDDING_RECORD`. In the vector routines, `parameters` and `gradients` are
`EmbeddingMatrices` of `Matrix`.
"""

import operator
from collections.abc import Iterator
from typing import Any

from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.jit import jit_function
from deltarule.engine.cpu.codegen.matrix_view import (
    MatrixView,
    Pointer,
    slice_matrix,
    transpose_view,
)
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.gemm.matmul import multiply_matrices
from deltarule.engine.cpu.memory.workspace import (
    Workspace,
    get_deltas,
    get_inputs,
    get_weight_matrix,
    view_workspace,
)
from deltarule.engine.spec import (
    CATEGORY_EMBEDDING_WIDTH,
    NUMERIC_EMBEDDING_WIDTH,
    EmbeddingMatrices,
)
from deltarule.formulas.bases import PERIODIC_BASIS, PIECEWISE_LINEAR_BASIS, Basis


@jit_function
def get_embedding_matrices(embedding: Any, buffer: Pointer) -> EmbeddingMatrices[MatrixView]:
    """Return the embedding's matrices in any `buffer` with the parameter layout."""
    groups = embedding.groups
    return EmbeddingMatrices(
        get_weight_matrix(groups[0], buffer),
        get_weight_matrix(groups[1], buffer),
        get_weight_matrix(groups[2], buffer),
        get_weight_matrix(groups[3], buffer),
    )


@jit_function
def get_network_inputs(layers: Any, embeddings: Any, workspace: Workspace) -> MatrixView:
    """Return the matrix for the raw input rows: the embedding's inputs, or the first layer's."""
    if len(embeddings):
        embedding = embeddings[0]
        return view_workspace(
            workspace, embedding.inputs_offset, embedding.inputs_stride, embedding.input_count
        )
    return get_inputs(layers[0], workspace)


@jit_function
def apply_embedding(
    embedding: Any, first_layer: Any, parameters: Pointer, workspace: Workspace, inputs: MatrixView
) -> None:
    """Embed and scale `inputs`, and write the result to the inputs of `first_layer`."""
    features = view_workspace(
        workspace, embedding.features_offset, embedding.features_stride, first_layer.input_count
    )
    matrices = get_embedding_matrices(embedding, parameters)
    compute_features(
        inputs, embedding.categorical_count, embedding.periodic_count, matrices, features
    )
    scale_features(get_inputs(first_layer, workspace), features, matrices.scales)


@jit_function
def backpropagate_embedding(
    embedding: Any,
    first_layer: Any,
    parameters: Pointer,
    gradient: Pointer,
    workspace: Workspace,
    inputs: MatrixView,
    pack_buffer: Pointer,
) -> None:
    """Propagate the δ of `first_layer` into the embedding, and add these rows to `gradient`."""
    feature_count, stride = first_layer.input_count, embedding.features_stride
    features = view_workspace(workspace, embedding.features_offset, stride, feature_count)
    deltas = view_workspace(workspace, embedding.deltas_offset, stride, feature_count)
    matrix = get_weight_matrix(first_layer, parameters)
    weights = slice_matrix(matrix, 1, 0, feature_count, first_layer.output_count)
    layer_deltas = get_deltas(first_layer, workspace)
    multiply_matrices(deltas, layer_deltas, transpose_view(weights), False, pack_buffer)
    accumulate_gradients(
        inputs,
        embedding.categorical_count,
        embedding.periodic_count,
        get_embedding_matrices(embedding, parameters),
        features,
        deltas,
        get_embedding_matrices(embedding, gradient),
    )


@vector_routine
def compute_features(
    ops: VectorOps,
    inputs: Matrix,
    categorical_count: Value,
    periodic_count: Value,
    parameters: Any,
    features: Matrix,
) -> None:
    """Write the unscaled `features`: passthrough inputs, numeric embeddings, category vectors."""
    projections, table = parameters.projections, parameters.levels
    passthrough_count = inputs.column_count - categorical_count
    for row in inputs.iterate_rows():
        for column in ops.range(passthrough_count, ops.lane_count):
            features[row, column] = inputs[row, column]
        for column in projections.iterate_columns():
            x, dimensions = inputs[row, column], ops.create_accumulators(NUMERIC_EMBEDDING_WIDTH)
            for basis, k in _iterate_bases(ops, periodic_count, projections):
                basis_value = basis.value(ops, _project_input(projections, k, column, x))
                for j, dimension in enumerate(dimensions):
                    amplitude = parameters.amplitudes[NUMERIC_EMBEDDING_WIDTH * k + j, column]
                    dimension += amplitude * basis_value
            for j, dimension in enumerate(dimensions):
                index = row, passthrough_count + j * projections.column_count + column
                # The lanes past the end of one dimension belong to the next, and must be preserved.
                mask = projections.make_lane_mask(column)
                features[index] = ops.where(mask, dimension, features[index])
        for level, start in _iterate_levels(ops, inputs, row, categorical_count, table, features):
            for j in range(CATEGORY_EMBEDDING_WIDTH):
                features.set_scalar(row, start + j, table.get_scalar(level, j))


@vector_routine
def scale_features(ops: VectorOps, out: Matrix, features: Matrix, scales: Matrix) -> None:
    """Set out[i, j] = features[i, j]·scales[0, j]."""
    for row in out.iterate_rows():
        for column in out.iterate_columns():
            out[row, column] = features[row, column] * scales[0, column]


@vector_routine
def accumulate_gradients(
    ops: VectorOps,
    inputs: Matrix,
    categorical_count: Value,
    periodic_count: Value,
    parameters: Any,
    features: Matrix,
    deltas: Matrix,
    gradients: Any,
) -> None:
    """Add these rows to `gradients`, converting `deltas` from ∂E/∂(scaled features) in place."""
    for column in deltas.iterate_columns():
        scale_gradient = ops.create_accumulator()
        for row in deltas.iterate_rows():
            scale_gradient += deltas[row, column] * features[row, column]
            deltas[row, column] *= parameters.scales[0, column]
        _add_masked(ops, gradients.scales, 0, column, scale_gradient)

    projections, width = parameters.projections, NUMERIC_EMBEDDING_WIDTH
    numeric_count = projections.column_count
    passthrough_count = inputs.column_count - categorical_count
    for column in projections.iterate_columns():
        for basis, k in _iterate_bases(ops, periodic_count, projections):
            amplitudes = [parameters.amplitudes[width * k + j, column] for j in range(width)]
            frequency_gradient, phase_gradient = ops.create_accumulators(2)
            amplitude_gradients = ops.create_accumulators(width)
            for row in deltas.iterate_rows():
                x = inputs[row, column]
                z = _project_input(projections, k, column, x)
                dimension_deltas = [
                    deltas[row, passthrough_count + j * numeric_count + column]
                    for j in range(width)
                ]
                for gradient, delta in zip(amplitude_gradients, dimension_deltas, strict=True):
                    gradient += delta * basis.value(ops, z)
                if basis.derivative:
                    terms = list(map(operator.mul, amplitudes, dimension_deltas))
                    z_gradient = sum(terms[1:], terms[0]) * basis.derivative(ops, z)
                    frequency_gradient += z_gradient * x
                    phase_gradient += z_gradient
            _add_masked(ops, gradients.projections, 2 * k, column, frequency_gradient)
            _add_masked(ops, gradients.projections, 2 * k + 1, column, phase_gradient)
            for j, gradient in enumerate(amplitude_gradients):
                _add_masked(ops, gradients.amplitudes, width * k + j, column, gradient)

    table, table_gradient = parameters.levels, gradients.levels
    for row in deltas.iterate_rows():
        for level, start in _iterate_levels(ops, inputs, row, categorical_count, table, features):
            for j in range(CATEGORY_EMBEDDING_WIDTH):
                total = table_gradient.get_scalar(level, j) + deltas.get_scalar(row, start + j)
                table_gradient.set_scalar(level, j, total)


def _iterate_bases(
    ops: VectorOps, periodic_count: Value, projections: Matrix
) -> Iterator[tuple[Basis, Value]]:
    """Emit a loop over the periodic bases, then one over the piecewise linear. Yield (basis, k)."""
    for k in ops.range(periodic_count):
        yield PERIODIC_BASIS, k
    for k in ops.range(projections.row_count // 2 - periodic_count):
        yield PIECEWISE_LINEAR_BASIS, periodic_count + k


def _project_input(projections: Matrix, k: Value, column: Value, x: Value) -> Value:
    """Return z = w·x + φ for basis `k`."""
    return projections[2 * k, column] * x + projections[2 * k + 1, column]


def _iterate_levels(
    ops: VectorOps,
    inputs: Matrix,
    row: Value,
    categorical_count: Value,
    category_table: Matrix,
    features: Matrix,
) -> Iterator[tuple[Value, Value]]:
    """Emit a loop over a row's category codes. Yield (table row, first column in `features`)."""
    for index in ops.range(categorical_count):
        code = inputs.get_scalar(row, inputs.column_count - categorical_count + index)
        start = features.column_count - (categorical_count - index) * CATEGORY_EMBEDDING_WIDTH
        yield ops.clamp_to_index(code, category_table.row_count), start


def _add_masked(
    ops: VectorOps, gradient: Matrix, row: Value | int, column: Value, value: Value
) -> None:
    """Add `value` outside the padding. A zero gradient there keeps the parameters' padding zero."""
    gradient[row, column] += ops.where(gradient.make_lane_mask(column), value, 0.0)
