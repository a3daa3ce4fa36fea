"""Construction of an ONNX graph, node by node."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

# The domain and its version, for each operator outside the default domain.
OPSETS_BY_OPERATOR = {"LabelEncoder": ("ai.onnx.ml", 2), "Tokenizer": ("com.microsoft", 1)}


def get_tensor_type(dtype: DTypeLike) -> int:
    """Return ONNX's element type for `dtype`."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def describe_tensor(name: str, dtype: DTypeLike, shape: Sequence[str | int]) -> onnx.ValueInfoProto:
    """Return the declaration of a graph's input or output."""
    return helper.make_tensor_value_info(name, get_tensor_type(dtype), shape)


class GraphBuilder:
    """Collects nodes and initializers, under generated names that avoid `reserved_names`.

    Every method that adds to the graph returns the name of the resulting tensor. `extra_opsets` has
    the version of each domain that the nodes use, other than the default one. `byte_count` is the
    serialized size of the nodes and initializers.
    """

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.extra_opsets: dict[str, int] = {}
        self.byte_count = 0
        self._reserved_names = set(reserved_names)
        self._name_counter = itertools.count()
        self._constant_names: dict[tuple[Any, ...], str] = {}

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self.generate_name(operator.lower())
        if operator in OPSETS_BY_OPERATOR:
            domain, self.extra_opsets[domain] = OPSETS_BY_OPERATOR[operator]
            attributes["domain"] = domain
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        if "body" not in attributes:  # a subgraph's nodes were counted
            self.byte_count += self.nodes[-1].ByteSize()
        return name

    def add_output(self, stem: str) -> str:
        """Add another output to the last node."""
        self.nodes[-1].output.append(name := self.generate_name(stem))
        return name

    def add_constant(self, values: Any, stem: str = "") -> str:
        """Add an initializer, unless an equal one exists."""
        array = np.asarray(values)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constant_names:
            self._constant_names[key] = name = self.generate_name(stem or "constant")
            self.initializers.append(numpy_helper.from_array(array, name))
            self.byte_count += array.nbytes
        return self._constant_names[key]

    def insert_axis(self, tensor: str, axis: int) -> str:
        return self.add_node("Unsqueeze", tensor, self.add_constant([axis]))

    def find_indices(self, keys: str, known_keys: np.ndarray) -> str:
        """Add the index in `known_keys` of each int64 of `keys`, or its length for any other."""
        key_list = known_keys.tolist() or [0]  # the operator needs at least one key
        return self.add_node(
            "LabelEncoder",
            keys,
            keys_int64s=key_list,
            values_int64s=list(range(len(key_list))),
            default_int64=len(known_keys),
        )

    @contextlib.contextmanager
    def collect_subgraph(self) -> Iterator[list[onnx.NodeProto]]:
        """Yield a list that receives the block's nodes. Constants stay in the outer graph."""
        outer_nodes, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer_nodes

    def generate_name(self, stem: str) -> str:
        names = (f"{stem}_{number}" for number in self._name_counter)
        return next(name for name in names if name not in self._reserved_names)
