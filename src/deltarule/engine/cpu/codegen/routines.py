"""Vector routines, which let Numba kernels call code written with explicit SIMD vectors."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from deltarule.engine.cpu.codegen.emitter import INT32, INT64, Operand, Value
from deltarule.engine.cpu.codegen.matrix_view import MatrixView
from deltarule.engine.cpu.codegen.target import CACHE_LINE_BYTES
from deltarule.engine.cpu.codegen.vector_math import VectorOps


class Buffer:
    """A pointer argument inside a vector routine. `buffer[i]` is one scalar."""

    def __init__(self, ops: VectorOps, pointer: ir.Value) -> None:
        self.ops = ops
        self.pointer = pointer

    def __getitem__(self, index: Operand) -> Value:
        element = self.ops.builder.load(self._get_address(index))
        if element.type == INT32:
            element = self.ops.builder.sext(element, INT64)
        return Value(self.ops, element)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        element = self.ops.convert(value, self.pointer.type.pointee)
        self.ops.builder.store(element, self._get_address(index))

    def get_vector_address(self, index: Operand) -> ir.Value:
        """Return the address of element `index` as a pointer to a vector."""
        return self.ops.builder.bitcast(self._get_address(index), self.ops.vector_type.as_pointer())

    def store_masked(self, start: Value, count: Value, vector: Value) -> None:
        """Store only the first `count` lanes of `vector`, from element `start`."""
        ops, mask = self.ops, self.ops.lane_indices < count
        address = self.get_vector_address(start)
        arguments = vector.to_ir(), address, INT32(ops.dtype.itemsize), mask.to_ir()
        ops.call_intrinsic("llvm.masked.store.{suffix}.p0", ir.VoidType(), *arguments)

    def prefetch(self, index: Operand) -> None:
        """Prefetch element `index` into the cache. An out-of-bounds index cannot fault."""
        read_access, high_locality, data_cache = INT32(0), INT32(3), INT32(1)
        address = self.ops.builder.bitcast(self._get_address(index), INT64.as_pointer())
        arguments = address, read_access, high_locality, data_cache
        self.ops.call_intrinsic("llvm.prefetch.p0", ir.VoidType(), *arguments)

    def view_as_int64(self) -> "Buffer":
        """Reinterpret the memory as 64-bit integers."""
        return Buffer(self.ops, self.ops.builder.bitcast(self.pointer, INT64.as_pointer()))

    def _get_address(self, index: Operand) -> ir.Value:
        return self.ops.builder.gep(self.pointer, [self.ops.convert(index, INT64)])


class Matrix:
    """A `MatrixView` argument inside a vector routine. `matrix[i, j]` is the vector at (i, j).

    The last vector of a row extends into the row's padding. Arrays from outside the engine have no
    padding, and must be read with `load_masked`.
    """

    def __init__(self, ops: VectorOps, view: Any) -> None:
        self.ops = ops
        self.data: Buffer = view.data
        self.row_count: Value = view.row_count
        self.column_count: Value = view.column_count
        self.row_stride: Value = view.row_stride
        self.column_stride: Value = view.column_stride
        self._alignment = ops.dtype.itemsize

    def iterate_rows(self) -> Iterator[Value]:
        """Emit a loop over the row indices."""
        return self.ops.range(self.row_count)

    def iterate_columns(self) -> Iterator[Value]:
        """Emit a loop over the first column of each vector in a row."""
        return self.ops.range(self.column_count, self.ops.lane_count)

    def make_lane_mask(self, column: Value) -> Value:
        """Return which lanes of the vector at `column` are not padding."""
        return self.ops.lane_indices < self.column_count - column

    def get_scalar(self, row: Operand, column: Operand) -> Value:
        """Load the element at (`row`, `column`)."""
        return self.data[row * self.row_stride + column * self.column_stride]

    def set_scalar(self, row: Operand, column: Operand, value: Operand) -> None:
        """Store `value` in the element at (`row`, `column`)."""
        self.data[row * self.row_stride + column * self.column_stride] = value

    def __getitem__(self, index: tuple[Operand, Operand]) -> Value:
        address = self._get_address(*index)
        return Value(self.ops, self.ops.builder.load(address, align=self._alignment))

    def __setitem__(self, index: tuple[Operand, Operand], value: Operand) -> None:
        vector = self.ops.broadcast(value).to_ir()
        self.ops.builder.store(vector, self._get_address(*index), self._alignment)

    def load_masked(self, row: Value, column: Value) -> Value:
        """Load the vector at (`row`, `column`). Lanes past the row's end are 0 and are not read."""
        ops, address, mask = self.ops, self._get_address(row, column), self.make_lane_mask(column)
        arguments = address, INT32(self._alignment), mask.to_ir(), ops.broadcast(0.0).to_ir()
        vector = ops.call_intrinsic("llvm.masked.load.{suffix}.p0", ops.vector_type, *arguments)
        return Value(ops, vector)

    def prefetch(self, row: Operand, column: Operand) -> None:
        """Prefetch the cache line that holds (`row`, `column`)."""
        self.data.prefetch(row * self.row_stride + column)

    def prefetch_row(self, row: Operand, max_cache_lines: int | None = None) -> None:
        """Prefetch `row`, or only its first `max_cache_lines` cache lines."""
        cache_line_length = CACHE_LINE_BYTES // self.ops.dtype.itemsize
        stop = self.column_count
        if max_cache_lines:
            stop = self.ops.minimum(stop, max_cache_lines * cache_line_length)
        for column in self.ops.range(stop, cache_line_length):
            self.prefetch(row, column)

    def _get_address(self, row: Operand, column: Operand) -> ir.Value:
        return self.data.get_vector_address(row * self.row_stride + column)


def vector_routine(body: Callable[..., Value | None]) -> Callable[..., Any]:
    """Make `body(ops, ...)` callable from kernels as `body(...)`.

    `body` runs once, while Numba compiles its caller, and its operations are emitted inline as
    vector instructions. Scalars arrive as `Value`, pointers as `Buffer` and matrix views as
    `Matrix`, also inside tuples. The first matrix view sets the dtype, which is float64 if there is
    none. A result is returned as a float64.
    """
    return_type = types.void if body.__annotations__["return"] is None else types.float64

    @functools.wraps(body)
    def resolve_signature(typing_context: Any, *argument_types: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            dtypes = (view[0].dtype.name for view in filter(_is_matrix_view, signature.args))
            ops = VectorOps(builder, np.dtype(next(dtypes, "float64")))
            wrap_argument = functools.partial(_wrap_argument, ops)
            result = body(ops, *map(wrap_argument, signature.args, arguments))
            if result is None:
                return context.get_dummy_value()
            return ops.convert(result, ir.DoubleType())

        return return_type(*map(types.unliteral, argument_types)), generate_code

    return cast(Callable[..., Any], intrinsic(resolve_signature))


def _is_matrix_view(numba_type: Any) -> bool:
    return isinstance(numba_type, types.BaseNamedTuple) and numba_type.instance_class is MatrixView


def _wrap_argument(ops: VectorOps, numba_type: Any, argument: ir.Value) -> Any:
    if isinstance(numba_type, types.BaseTuple):
        members = cgutils.unpack_tuple(ops.builder, argument)
        fields = list(map(functools.partial(_wrap_argument, ops), numba_type, members))
        if _is_matrix_view(numba_type):
            return Matrix(ops, MatrixView(*fields))
        if isinstance(numba_type, types.BaseNamedTuple):
            return numba_type.instance_class(*fields)
        return fields
    if isinstance(numba_type, types.CPointer):
        return Buffer(ops, argument)
    return Value(ops, argument)
