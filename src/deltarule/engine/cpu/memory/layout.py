"""The offsets of each weight and each row's activations in the CPU backend's flat buffers.

A layer's parameters are one matrix. Row 0 holds the biases, which are the weights of a constant
input 1, so one product computes v = w·x + b and one computes both gradients:

             outputs  padding                     1  inputs   padding
            ┌───────┬───┐                       ┌───┬───────┬───┐
    1       │   b   │ 0 │                 rows  │ 1 │   x   │   │
    inputs  │   W   │ 0 │                       └───┴───────┴───┘
    padding │   0   │ 0 │                  its inputs, in the workspace
            └───────┴───┘

A layer with few units would be nearly all padding, so its matrix is stored transposed, and vectors
run along its inputs.

The workspace is scratch memory for the inputs, outputs and δ of every layer, for a block of rows.
"""

import functools
import itertools
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deltarule.array_types import IntArray
from deltarule.engine.cpu.codegen.target import CACHE_LINE_BYTES, get_lane_count
from deltarule.engine.cpu.memory.allocation import round_up
from deltarule.engine.spec import EmbeddingMatrices, EmbeddingSpec, NetworkSpec
from deltarule.formulas.activations import ACTIVATIONS, SOFTMAX, THRESHOLD_ACTIVATIONS

ACTIVATION_CODES = (*ACTIVATIONS, SOFTMAX)
# The cost of summing a vector's lanes, in multiply-adds, when several are summed together.
LANE_REDUCTION_COST = 2
# The first layer may receive sparse rows, in which each entry costs one load per unit if the
# matrix is transposed.
MAX_TRANSPOSED_FIRST_LAYER_UNITS = 4

# A workspace matrix starts at (its offset field) × (the workspace's capacity in rows).
LAYER_RECORD = np.dtype(
    [
        ("input_count", np.int64),
        ("output_count", np.int64),
        ("activation", np.int64),
        ("is_transposed", np.int64),
        ("row_count", np.int64),  # of the parameter matrix, as stored
        ("column_count", np.int64),
        ("weights_offset", np.int64),
        ("inputs_offset", np.int64),
        ("preactivations_offset", np.int64),
        ("outputs_offset", np.int64),
        ("deltas_offset", np.int64),
        ("weights_stride", np.int64),
        ("inputs_stride", np.int64),
        ("outputs_stride", np.int64),
        ("deltas_stride", np.int64),
        ("logistic_slope", np.float64),
    ]
)
EMBEDDING_RECORD = np.dtype(
    [
        ("input_count", np.int64),
        ("categorical_count", np.int64),
        ("periodic_count", np.int64),
        ("inputs_offset", np.int64),
        ("features_offset", np.int64),
        ("deltas_offset", np.int64),
        ("inputs_stride", np.int64),
        ("features_stride", np.int64),
        # Its matrices are described as layers, so that the optimizer treats both alike.
        ("groups", LAYER_RECORD, len(EmbeddingMatrices._fields)),
    ]
)


class Layout:
    """The buffer offsets and strides of one `NetworkSpec`, as records that kernels can read.

    Attributes
    ----------
    layers : ndarray of LAYER_RECORD
    embeddings : ndarray of EMBEDDING_RECORD
        One record, or none if the network has no embedding.
    groups : ndarray of LAYER_RECORD
        One record per parameter matrix: the layers', then the embedding's.
    buffer_length : int
        The number of elements in a parameter buffer, including padding.
    workspace_width, sparse_workspace_width : int
        The number of workspace elements per row, with and without a dense copy of the inputs.
    thread_local : threading.local
        Holds scratch memory that outlives a call.
    """

    def __init__(self, spec: NetworkSpec) -> None:
        self.widths, self.dtype, self.embedding = spec.widths, spec.dtype, spec.embedding
        self.activations, self.input_count = spec.activations, spec.input_count
        self.thread_local = threading.local()
        self.lane_count = get_lane_count(spec.dtype)
        self.cache_line_length = CACHE_LINE_BYTES // spec.dtype.itemsize
        self.buffer_length = self.workspace_width = 0

        self.layers = np.zeros(spec.layer_count, LAYER_RECORD)
        self.layers["logistic_slope"] = spec.logistic_slope
        for index, (input_count, output_count) in enumerate(itertools.pairwise(spec.widths)):
            self._reserve_layer(index, input_count, output_count)
        # The network's inputs come last, so that a workspace for sparse rows can omit them.
        self.sparse_workspace_width = self.workspace_width
        offset, stride = self._reserve_activations(spec.widths[0])
        self.layers["inputs_offset"] = offset, *self.layers["outputs_offset"][:-1]
        self.layers["inputs_stride"] = stride, *self.layers["outputs_stride"][:-1]

        self.embeddings = np.zeros(1 if spec.embedding else 0, EMBEDDING_RECORD)
        if spec.embedding:
            self._reserve_embedding(spec.embedding)
        self.groups = np.concatenate([self.layers, *self.embeddings["groups"]])
        self._matrix_geometry = self.groups[
            ["row_count", "column_count", "weights_offset", "weights_stride", "is_transposed"]
        ].tolist()

    @functools.cached_property
    def parameter_offsets(self) -> IntArray:
        """The buffer offset of every parameter, matrix by matrix in row-major order."""
        matrices = self.get_matrix_views(np.arange(self.buffer_length))
        return np.concatenate([matrix.ravel() for matrix in matrices])

    def get_matrix_views(self, buffer: NDArray[Any]) -> list[NDArray[Any]]:
        """Return writable views of `buffer` in the shapes of `NetworkSpec.matrix_shapes`."""
        matrices = []
        for row_count, column_count, offset, stride, is_transposed in self._matrix_geometry:
            padded = buffer[offset : offset + row_count * stride].reshape(row_count, stride)
            stored = padded[:, :column_count]
            matrices.append(stored.T if is_transposed else stored)
        return matrices

    def pad_to_vectors(self, width: int) -> int:
        """Round `width` up to a multiple of the lane count."""
        return round_up(width, self.lane_count)

    def compute_row_stride(self, width: int) -> int:
        """Return the number of elements between consecutive rows of `width` elements.

        Long rows take an odd number of cache lines, or they would map to only a few cache sets.
        """
        line_length = self.cache_line_length
        if width <= 3 * line_length:
            return self.pad_to_vectors(width)
        return (round_up(width, line_length) // line_length | 1) * line_length

    def _reserve_layer(self, index: int, input_count: int, output_count: int) -> None:
        layer, activation = self.layers[index], self.activations[index]
        layer["input_count"], layer["output_count"] = input_count, output_count
        layer["activation"] = ACTIVATION_CODES.index(activation)
        layer["outputs_offset"], layer["outputs_stride"] = self._reserve_activations(output_count)
        if activation != SOFTMAX and ACTIVATIONS[activation].needs_preactivation:
            layer["preactivations_offset"], _ = self._reserve_activations(output_count)
        else:
            layer["preactivations_offset"] = layer["outputs_offset"]
        layer["deltas_offset"], layer["deltas_stride"] = self._reserve_workspace(output_count)

        shape = 1 + input_count, output_count
        padded_shape = 1 + self.pad_to_vectors(input_count), output_count
        if self._should_transpose(index, input_count, output_count):
            layer["is_transposed"] = True
            shape, padded_shape = shape[::-1], padded_shape[::-1]
        self._reserve_parameters(layer, shape, padded_shape)

    def _reserve_embedding(self, embedding: EmbeddingSpec) -> None:
        record = self.embeddings[0]
        record["input_count"] = embedding.input_count
        record["categorical_count"] = embedding.categorical_count
        record["periodic_count"] = embedding.periodic_count
        record["inputs_offset"], record["inputs_stride"] = self._reserve_workspace(self.input_count)
        # A block of features can start at any lane, so its last vector needs extra space.
        width = embedding.feature_count + self.lane_count
        record["features_offset"], record["features_stride"] = self._reserve_workspace(width)
        record["deltas_offset"], _ = self._reserve_workspace(width)
        for group, shape in zip(record["groups"], embedding.matrix_shapes, strict=True):
            self._reserve_parameters(group, shape, shape)

    def _should_transpose(self, index: int, input_count: int, output_count: int) -> bool:
        """Return whether the layer's forward pass takes fewer instructions when transposed."""
        # The last bit of a sum can flip a threshold unit, or a perceptron that is evaluated from
        # its preactivations. These therefore always sum in order: the bias, then each input.
        has_threshold = not set(self.activations).isdisjoint(THRESHOLD_ACTIVATIONS)
        if has_threshold or self.activations == ("identity",):
            return False
        if index == 0 and (self.embedding or output_count > MAX_TRANSPOSED_FIRST_LAYER_UNITS):
            return False
        input_vectors = self.pad_to_vectors(1 + input_count) // self.lane_count
        output_vectors = self.pad_to_vectors(output_count) // self.lane_count
        transposed_cost = output_count * (input_vectors + LANE_REDUCTION_COST)
        row_major_cost = (1 + input_count) * output_vectors
        return output_count < 1.5 * self.lane_count and transposed_cost < row_major_cost

    def _reserve_parameters(
        self, group: Any, shape: tuple[int, int], padded_shape: tuple[int, int]
    ) -> None:
        stride = self.compute_row_stride(padded_shape[1])
        group["row_count"], group["column_count"] = shape
        group["weights_offset"], group["weights_stride"] = self.buffer_length, stride
        self.buffer_length += round_up(padded_shape[0] * stride, self.cache_line_length)

    def _reserve_activations(self, width: int) -> tuple[int, int]:
        """Reserve a workspace matrix that a layer reads, and return its offset and stride.

        A row's last element holds the next row's constant 1, which keeps the activations aligned.
        """
        return self._reserve_workspace(self.pad_to_vectors(width) + 1)

    def _reserve_workspace(self, width: int) -> tuple[int, int]:
        """Reserve a workspace matrix, and return its offset and stride.

        The cache line before the matrix holds its first row's constant 1.
        """
        offset = self.workspace_width + self.cache_line_length
        stride = self.compute_row_stride(width)
        self.workspace_width = offset + stride
        return offset, stride


@functools.lru_cache(maxsize=64)
def get_layout(spec: NetworkSpec) -> Layout:
    """Return the shared layout of `spec`."""
    return Layout(spec)
