"""The matrix product that serves the forward pass, the backward pass and the weight gradient.

The shared dimension k (the depth) is partitioned into *blocks* of the left operand, and the right
operand is further partitioned by column into *panels*. A panel stays in the L1 cache while the
microkernel multiplies every row of a block by it:

          out              left         right
      ┌──┬──┬─────┐    ┌──┬──┬──┐   ┌──┬──┬─────┐
      │  │▓▓│     │    │  │▓▓│  │   ├──┼──┼─────┤
      │  │▓▓│     │ += │  │▓▓│  │ @ │  │▓▓│     │
      │  │▓▓│     │    │  │▓▓│  │   ├──┼──┼─────┤
      └──┴──┴─────┘    └──┴──┴──┘   └──┴──┴─────┘

Every element is summed in ascending order of k under any partitioning, so its bits depend neither
on the tile that contains it nor on the thread that computes it.
"""

from typing import Any

from numba import types
from numba.extending import overload

from deltarule.engine.cpu.codegen.jit import JIT_OPTIONS, jit_function
from deltarule.engine.cpu.codegen.matrix_view import (
    MatrixView,
    Pointer,
    get_pointer_lane_count,
    offset_pointer,
    slice_matrix,
    transpose_view,
)
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.target import FMA_PIPELINE_SLOTS, REGISTER_FILE, TILE_VECTORS
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.gemm.bfloat16 import multiply_bfloat16
from deltarule.engine.cpu.gemm.microkernel import get_next_panel, multiply_panel
from deltarule.engine.cpu.gemm.zero_skipping import (
    MAX_SKIPPING_ROWS,
    SKIPPING_DEPTH,
    compute_nonzero_masks,
    multiply_masked_panel,
    should_skip_zeros,
)

PANEL_DEPTH = 144 if REGISTER_FILE.vector_bytes == 64 else 288  # KC in BLIS
# A panel whose row stride is at least this many vectors is prefetched and packed, provided that
# the product has enough rows to amortize the copy.
LARGE_STRIDE_VECTORS = 16
MIN_PACKING_ROWS = 24
# If it is not packed, the depth is limited to the streams that the hardware prefetcher can track.
PREFETCH_STREAM_COUNT = 16

# The pack buffer holds a block, its nonzero masks (64 bits for each row) and a panel.
MASKS_OFFSET = MAX_SKIPPING_ROWS * SKIPPING_DEPTH
PANEL_OFFSET = MASKS_OFFSET + 2 * MAX_SKIPPING_ROWS


def compute_pack_buffer_size(lane_count: int) -> int:
    """Return the number of elements that `multiply_matrices` needs in `pack_buffer`."""
    panel_vectors = max(PANEL_DEPTH * TILE_VECTORS, SKIPPING_DEPTH * FMA_PIPELINE_SLOTS)
    return PANEL_OFFSET + lane_count * panel_vectors


def multiply_matrices(
    out: MatrixView, left: MatrixView, right: MatrixView, accumulate: bool, pack_buffer: Pointer
) -> None:
    """Compute out = left @ right, or out += left @ right if `accumulate` is true.

    The rows of `out` and `right` must be padded to whole vectors. Either operand may be a
    transposed view, and must then be padded in both dimensions. A uint32 `pack_buffer` selects
    bfloat16 operands. The choice is made by type, so a kernel contains only the variant it uses.
    """
    raise NotImplementedError("multiply_matrices can be called only from a kernel.")


@overload(multiply_matrices, jit_options=dict(JIT_OPTIONS), strict=False)  # type: ignore[untyped-decorator]
def _select_precision(out: Any, left: Any, right: Any, accumulate: Any, pack_buffer: Any) -> Any:
    return multiply_bfloat16 if pack_buffer.dtype == types.uint32 else multiply_full_precision


def multiply_full_precision(
    out: MatrixView, left: MatrixView, right: MatrixView, accumulate: bool, pack_buffer: Pointer
) -> None:
    """Implement `multiply_matrices` in the dtype of the operands."""
    lane_count, depth = get_pointer_lane_count(out.data), right.row_count
    is_transposed = right.column_stride != 1
    first_column = (
        multiply_skipping_zeros(out, left, right, accumulate, pack_buffer)
        if should_skip_zeros(out, left)
        else 0
    )
    is_strided = max(right.row_stride, right.column_stride) >= LARGE_STRIDE_VECTORS * lane_count
    should_prefetch = is_strided and out.row_count >= MIN_PACKING_ROWS
    panel_width = lane_count * (
        FMA_PIPELINE_SLOTS if out.row_count == 1 and not is_transposed else TILE_VECTORS
    )
    k = 0
    max_depth = (
        PREFETCH_STREAM_COUNT + 2 * lane_count
        if is_strided and not (should_prefetch or is_transposed)
        else PANEL_DEPTH
    )
    while k < depth:
        # Only the last block may use `max_depth`, so that the remainder is never very shallow.
        block_depth = depth - k if depth - k <= max_depth else max_depth - 2 * lane_count
        block, column = slice_matrix(left, 0, k, out.row_count, block_depth), first_column
        while column < out.column_count:
            column_count = min(panel_width, out.column_count - column)
            panel = slice_matrix(right, k, column, block_depth, column_count)
            next_panel = slice_matrix(right, 0, 0, 0, 0)
            if is_transposed or should_prefetch:
                panel = pack_matrix(panel, offset_pointer(pack_buffer, PANEL_OFFSET), panel_width)
            if should_prefetch:
                next_panel = get_next_panel(right, k, column, block_depth, panel_width)
            out_panel = slice_matrix(out, 0, column, out.row_count, column_count)
            multiply_panel(out_panel, block, panel, accumulate or k > 0, next_panel)
            column += panel_width
        k += block_depth


@jit_function
def multiply_skipping_zeros(
    out: MatrixView, left: MatrixView, right: MatrixView, accumulate: bool, pack_buffer: Pointer
) -> int:
    """Multiply the full-width panels, skipping zeros of `left`. Return the columns written."""
    panel_width = FMA_PIPELINE_SLOTS * get_pointer_lane_count(out.data)
    masks = offset_pointer(pack_buffer, MASKS_OFFSET)
    column_count: int = out.column_count // panel_width * panel_width
    for k in range(0, right.row_count, SKIPPING_DEPTH):
        block_depth = min(SKIPPING_DEPTH, right.row_count - k)
        block = slice_matrix(left, 0, k, out.row_count, block_depth)
        if left.column_stride != 1:
            block = pack_matrix(block, pack_buffer, SKIPPING_DEPTH)
        compute_nonzero_masks(block, masks)
        for column in range(0, column_count, panel_width):
            source = slice_matrix(right, k, column, block_depth, panel_width)
            panel = pack_matrix(source, offset_pointer(pack_buffer, PANEL_OFFSET), panel_width)
            next_panel = get_next_panel(right, k, column, block_depth, panel_width)
            out_panel = slice_matrix(out, 0, column, out.row_count, panel_width)
            multiply_masked_panel(out_panel, block, masks, panel, accumulate or k > 0, next_panel)
    return column_count


@jit_function
def pack_matrix(source: MatrixView, destination: Pointer, row_stride: int) -> MatrixView:
    """Copy `source` to `destination` in row-major order, and return a view of the copy."""
    packed = MatrixView(destination, source.row_count, source.column_count, row_stride, 1)
    if source.column_stride == 1:
        copy_panel(packed, source)
    else:
        copy_transposed(packed, transpose_view(source))
    return packed


@vector_routine
def copy_panel(ops: VectorOps, out: Matrix, source: Matrix) -> None:
    """Set out = source, for at most `FMA_PIPELINE_SLOTS` vectors in a row."""
    last_vector = (out.column_count - 1) // ops.lane_count
    for vector_count in ops.switch(last_vector, range(1, FMA_PIPELINE_SLOTS + 1)):
        for row in out.iterate_rows():
            for column in range(0, vector_count * ops.lane_count, ops.lane_count):
                out[row, column] = source[row, column]


@vector_routine
def copy_transposed(ops: VectorOps, out: Matrix, source: Matrix) -> None:
    """Set out = sourceᵀ, in square tiles. Both matrices must be padded in both dimensions."""
    for first_row in out.iterate_columns():
        for column in source.iterate_columns():
            tile = [source[first_row + lane, column] for lane in range(ops.lane_count)]
            for lane, vector in enumerate(ops.transpose_vectors(tile)):
                out[column + lane, first_row] = vector
