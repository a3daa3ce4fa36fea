"""The GEMM inner loops: a block of the left operand times a panel of the right, tile by tile."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import TypeAlias

from deltarule.engine.cpu.codegen.emitter import Value, Variable
from deltarule.engine.cpu.codegen.jit import jit_function
from deltarule.engine.cpu.codegen.matrix_view import MatrixView, slice_matrix, transpose_view
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.target import FMA_PIPELINE_SLOTS, TILE_ROWS, TILE_VECTORS
from deltarule.engine.cpu.codegen.vector_math import VectorOps

MultiplyAdd: TypeAlias = Callable[[Value, Value, Value], Value]
"""Maps (accumulator, left, right) to accumulator + left·right."""


@jit_function
def get_next_panel(right: MatrixView, row: int, column: int, depth: int, width: int) -> MatrixView:
    """Return the panel after the one at (`row`, `column`), as a view with contiguous rows."""
    column += width
    if column >= right.column_count:
        row, column = row + depth, 0
    row_count = min(depth, right.row_count - row)
    column_count = min(width, right.column_count - column)
    panel = slice_matrix(right, row, column, row_count, column_count)
    return panel if right.column_stride == 1 else transpose_view(panel)


@vector_routine
def multiply_panel(
    ops: VectorOps, out: Matrix, block: Matrix, panel: Matrix, accumulate: Value, next_panel: Matrix
) -> None:
    """Compute out = block @ panel, or add it to `out` if `accumulate`. Prefetch `next_panel`."""

    def multiply_add(accumulator: Value, left: Value, right: Value) -> Value:
        return accumulator + left * right

    emit_macrokernel(
        ops, out, block, panel, accumulate, next_panel, FMA_PIPELINE_SLOTS, multiply_add
    )


def emit_macrokernel(
    ops: VectorOps,
    out: Matrix,
    block: Matrix,
    panel: Matrix,
    accumulate: Value,
    next_panel: Matrix,
    max_vector_count: int,
    multiply_add: MultiplyAdd,
) -> None:
    """Cover `out` with the tallest tiles that fit, prefetching `next_panel` between full tiles.

    A row of `panel` has at most `max_vector_count` vectors.
    """
    prefetch_rows_per_tile = next_panel.row_count * TILE_ROWS // out.row_count + 1
    last_vector = (out.column_count - 1) // ops.lane_count
    for vector_count in ops.switch(last_vector, range(1, max_vector_count + 1)):
        first_row, prefetch_row = ops.create_variable(0), ops.create_variable(0)
        for height in _get_tile_heights(vector_count):
            for _ in ops.range(_count_tiles(ops, out.row_count - first_row, height)):
                rows = [first_row + row for row in range(height)]
                first_row += height
                if (height, vector_count) == (TILE_ROWS, TILE_VECTORS):
                    remaining_rows = next_panel.row_count - prefetch_row
                    for _ in ops.range(ops.minimum(remaining_rows, prefetch_rows_per_tile)):
                        next_panel.prefetch_row(prefetch_row)
                        prefetch_row += 1
                columns = [ops.lane_count * vector for vector in range(vector_count)]
                _emit_microkernel(ops, out, block, panel, accumulate, rows, columns, multiply_add)


def _get_tile_heights(vector_count: int) -> list[int]:
    if vector_count > TILE_VECTORS:
        return [1]
    return [FMA_PIPELINE_SLOTS if vector_count == 1 else TILE_ROWS, 4, 3, 2, 1]


def _count_tiles(ops: VectorOps, row_count: Value, height: int) -> Value:
    """Return how many tiles of `height` rows to use for `row_count` rows.

    A tile of 1 or 2 rows is no faster than one of 4, so 8 rows are split as 4 + 4, not 6 + 2.
    """
    max_count = row_count // height
    if height != TILE_ROWS:
        return max_count
    is_exact = row_count.equals(max_count * height)
    return ops.where(is_exact, max_count, ops.maximum(row_count - 3, 0) // height)


def _emit_microkernel(
    ops: VectorOps,
    out: Matrix,
    block: Matrix,
    panel: Matrix,
    accumulate: Value,
    rows: list[Value],
    columns: list[int],
    multiply_add: MultiplyAdd,
) -> None:
    """Compute the tile out[rows, columns] as a sum of outer products, one for each k."""
    with accumulate_tile(ops, out, accumulate, rows, columns) as tile:
        # Without the barrier, LLVM would derive each row's address from the last one for every k.
        row_offsets = [ops.make_opaque(row * block.row_stride) for row in rows]
        for k in ops.range(panel.row_count):
            panel_row = [panel[k, column] for column in columns]
            for row_offset, accumulators in zip(row_offsets, tile, strict=True):
                left = ops.broadcast(block.data[row_offset + k * block.column_stride])
                for accumulator, right in zip(accumulators, panel_row, strict=True):
                    accumulator.set(multiply_add(accumulator, left, right))


@contextlib.contextmanager
def accumulate_tile(
    ops: VectorOps, out: Matrix, accumulate: Value, rows: list[Value], columns: list[int]
) -> Iterator[list[list[Variable]]]:
    """Yield accumulators for out[rows, columns], held in registers, and store them on exit.

    They start from the contents of `out` if `accumulate` is true, and from zero otherwise.
    """
    tile = [ops.create_accumulators(len(columns)) for _ in rows]
    elements = list(zip(itertools.product(rows, columns), itertools.chain(*tile), strict=True))
    with ops.when(accumulate):
        for index, accumulator in elements:
            accumulator.set(out[index])
    yield tile
    for index, accumulator in elements:
        out[index] = accumulator
