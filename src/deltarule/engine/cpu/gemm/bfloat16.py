"""The matrix product with bfloat16 operands and float32 accumulators. It requires AVX-512 BF16.

One instruction multiplies *pairs*, two elements adjacent in depth that share a 32-bit word, and
adds both products to an accumulator. Packing therefore rounds the operands into such words, which
the microkernel treats as float32 matrices of half the depth.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from deltarule.engine.cpu.codegen.emitter import INT32, Value
from deltarule.engine.cpu.codegen.jit import jit_function
from deltarule.engine.cpu.codegen.matrix_view import (
    MatrixView,
    Pointer,
    get_pointer_lane_count,
    offset_pointer,
    slice_matrix,
    transpose_view,
)
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.target import TILE_VECTORS
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.gemm.microkernel import emit_macrokernel, get_next_panel

# Only the last block may exceed `BLOCK_DEPTH`, so that the remainder is never very shallow.
BLOCK_DEPTH, MAX_BLOCK_DEPTH, MAX_BLOCK_ROWS = 256, 288, 272
MAX_PAIR_COUNT = MAX_BLOCK_DEPTH // 2
# The pack buffer holds a block and then a panel. Sizes are in 32-bit words.
PANEL_OFFSET = MAX_BLOCK_ROWS * MAX_PAIR_COUNT
PACK_BUFFER_SIZE = PANEL_OFFSET + MAX_PAIR_COUNT * TILE_VECTORS * 16


class _BFloat16Type(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"


BFLOAT16_VECTOR = ir.VectorType(_BFloat16Type(), 32)


@intrinsic  # type: ignore[untyped-decorator]
def view_as_float32(typing_context: Any, pointer: Any) -> Any:
    """Reinterpret `pointer` as a pointer to float32."""
    pointer_type = types.CPointer(types.float32)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(pointer_type))

    return pointer_type(pointer), generate_code


def multiply_bfloat16(
    out: MatrixView, left: MatrixView, right: MatrixView, accumulate: bool, pack_buffer: Pointer
) -> None:
    """Implement `matmul.multiply_matrices` with the operands rounded to bfloat16."""
    words, depth = view_as_float32(pack_buffer), right.row_count
    panel_width = TILE_VECTORS * get_pointer_lane_count(out.data)
    for first_row in range(0, out.row_count, MAX_BLOCK_ROWS):
        row_count, k = min(MAX_BLOCK_ROWS, out.row_count - first_row), 0
        while k < depth:
            block_depth = depth - k if depth - k <= MAX_BLOCK_DEPTH else BLOCK_DEPTH
            block = pack_block(slice_matrix(left, first_row, k, row_count, block_depth), words)
            for column in range(0, out.column_count, panel_width):
                column_count = min(panel_width, out.column_count - column)
                panel_data = offset_pointer(words, PANEL_OFFSET)
                panel = MatrixView(panel_data, block.column_count, column_count, panel_width, 1)
                source = slice_matrix(right, k, column, block_depth, column_count)
                if right.column_stride == 1:
                    pack_row_pairs(panel, source)
                else:
                    pack_transposed_column_pairs(panel, transpose_view(source))
                next_panel = get_next_panel(right, k, column, block_depth, panel_width)
                out_panel = slice_matrix(out, first_row, column, row_count, column_count)
                multiply_paired_panel(out_panel, block, panel, accumulate or k > 0, next_panel)
            k += block_depth


@jit_function
def pack_block(source: MatrixView, words: Pointer) -> MatrixView:
    """Pack `source` into a (row_count, ⌈depth / 2⌉) matrix of pairs with the same memory order."""
    pair_count = (source.column_count + 1) // 2
    if source.column_stride == 1:
        block = MatrixView(words, source.row_count, pair_count, MAX_PAIR_COUNT, 1)
        pack_column_pairs(block, source)
        return block
    block = MatrixView(words, source.row_count, pair_count, 1, MAX_BLOCK_ROWS)
    pack_row_pairs(transpose_view(block), transpose_view(source))
    return block


@vector_routine
def pack_row_pairs(ops: VectorOps, out: Matrix, source: Matrix) -> None:
    """Set word (i, j) to source[2i, j] and source[2i + 1, j], with 0 past the last row."""
    interleave_mask = ir.VectorType(INT32, 32)([lane // 2 + lane % 2 * 16 for lane in range(32)])
    for row in out.iterate_rows():
        second_row = ops.minimum(2 * row + 1, source.row_count - 1)
        for column in out.iterate_columns():
            second = ops.where(2 * row < second_row, source[second_row, column], 0.0)
            rounded = _round_to_bfloat16(ops, source[2 * row, column], second)
            interleaved = ops.builder.shuffle_vector(rounded, rounded, interleave_mask)
            out[row, column] = _view_as_words(ops, interleaved)


@vector_routine
def pack_column_pairs(ops: VectorOps, out: Matrix, source: Matrix) -> None:
    """Set word (i, j) to source[i, 2j] and source[i, 2j + 1], with 0 past the last column."""
    for column in out.iterate_columns():
        for row in out.iterate_rows():
            out[row, column] = _load_column_pairs(ops, source, row, column)


@vector_routine
def pack_transposed_column_pairs(ops: VectorOps, out: Matrix, source: Matrix) -> None:
    """Set word (i, j) to source[j, 2i] and source[j, 2i + 1], with 0 past the last column."""
    for column in out.iterate_columns():
        for first_row in ops.range(out.row_count, ops.lane_count):
            tile = [
                _load_column_pairs(ops, source, column + lane, first_row)
                for lane in range(ops.lane_count)
            ]
            for lane, vector in enumerate(ops.transpose_vectors(tile)):
                out[first_row + lane, column] = vector


@vector_routine
def multiply_paired_panel(
    ops: VectorOps, out: Matrix, block: Matrix, panel: Matrix, accumulate: Value, next_panel: Matrix
) -> None:
    """Compute `microkernel.multiply_panel` for a `block` and a `panel` of pairs."""

    def multiply_add(accumulator: Value, left: Value, right: Value) -> Value:
        pairs = (ops.builder.bitcast(words.to_ir(), BFLOAT16_VECTOR) for words in (right, left))
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        return Value(ops, ops.call_intrinsic(name, ops.vector_type, accumulator.to_ir(), *pairs))

    emit_macrokernel(ops, out, block, panel, accumulate, next_panel, TILE_VECTORS, multiply_add)


def _load_column_pairs(ops: VectorOps, source: Matrix, row: Value, first_pair: Value) -> Value:
    offsets = 0, ops.lane_count
    first, second = (source.load_masked(row, 2 * first_pair + offset) for offset in offsets)
    return _view_as_words(ops, _round_to_bfloat16(ops, first, second))


def _round_to_bfloat16(ops: VectorOps, first: Value, second: Value) -> ir.Value:
    """Concatenate two float32 vectors, rounding each element to the nearest bfloat16."""
    name = "llvm.x86.avx512bf16.cvtne2ps2bf16.512"
    return ops.call_intrinsic(name, BFLOAT16_VECTOR, second.to_ir(), first.to_ir())


def _view_as_words(ops: VectorOps, vector: ir.Value) -> Value:
    return Value(ops, ops.builder.bitcast(vector, ops.vector_type))
