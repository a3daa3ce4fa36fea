"""Raw pointers and strided matrix views. They are cheaper to slice than arrays, and unchecked."""

from typing import Any, NamedTuple, TypeAlias

from numba import types
from numba.extending import intrinsic

from deltarule.engine.cpu.codegen.jit import jit_function
from deltarule.engine.cpu.codegen.target import get_lane_count

Pointer: TypeAlias = Any


class MatrixView(NamedTuple):
    """A matrix whose element (i, j) is data[i·row_stride + j·column_stride]."""

    data: Pointer
    row_count: int
    column_count: int
    row_stride: int
    column_stride: int


@intrinsic  # type: ignore[untyped-decorator]
def get_pointer(typing_context: Any, array: Any) -> Any:
    """Return the address of the first element of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def offset_pointer(typing_context: Any, pointer: Any, element_count: Any) -> Any:
    """Return `pointer` advanced by `element_count` elements."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.int64), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def get_pointer_lane_count(typing_context: Any, pointer: Any) -> Any:
    """Return the lane count for the element type of `pointer`, as a compile-time constant."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.int64, get_lane_count(pointer.dtype.name))

    return types.int64(pointer), generate_code


@jit_function
def view_matrix(array: Any) -> MatrixView:
    """Return a view of a whole C-contiguous two-dimensional array."""
    return MatrixView(get_pointer(array), array.shape[0], array.shape[1], array.shape[1], 1)


@jit_function
def slice_matrix(
    view: MatrixView, row: int, column: int, row_count: int, column_count: int
) -> MatrixView:
    """Return view[row : row + row_count, column : column + column_count]."""
    data = offset_pointer(view.data, row * view.row_stride + column * view.column_stride)
    return MatrixView(data, row_count, column_count, view.row_stride, view.column_stride)


@jit_function
def transpose_view(view: MatrixView) -> MatrixView:
    """Return the transpose of `view` without copying."""
    return MatrixView(
        view.data, view.column_count, view.row_count, view.column_stride, view.row_stride
    )
