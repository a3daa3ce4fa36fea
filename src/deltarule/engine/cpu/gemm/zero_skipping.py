"""The GEMM inner loop for a left operand with many zeros, as ReLU produces in both x and δ.

A tile must include every term for all of its rows. Processing one row at a time is slightly slower
per term, but can skip that row's zeros. For finite operands a zero term does not change a sum, so
both loops give identical results.
"""

from deltarule.engine.cpu.codegen.emitter import Value
from deltarule.engine.cpu.codegen.jit import jit_function
from deltarule.engine.cpu.codegen.matrix_view import MatrixView, get_pointer_lane_count
from deltarule.engine.cpu.codegen.routines import Buffer, Matrix, vector_routine
from deltarule.engine.cpu.codegen.target import CACHE_LINE_BYTES, FMA_PIPELINE_SLOTS, REGISTER_FILE
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.gemm.microkernel import accumulate_tile

SKIPPING_DEPTH = 64  # The nonzero mask of a block's row must fit in one 64-bit integer.
MAX_SKIPPING_ROWS = 256
# Smaller or denser products do not amortize the cost of locating the zeros.
MIN_ROWS, MIN_DEPTH, MIN_VECTORS = 24, 32, 2 * FMA_PIPELINE_SLOTS
SAMPLE_COUNT, MIN_SAMPLED_ZEROS = 64, 26
# A single row needs one load per multiply-add, which only processors with wide vectors sustain.
CAN_SKIP_ZEROS = REGISTER_FILE.vector_bytes >= 32


@jit_function
def should_skip_zeros(out: MatrixView, left: MatrixView) -> bool:
    """Return whether the product is large enough, and a sample of `left` sparse enough."""
    if not (CAN_SKIP_ZEROS and MIN_ROWS <= left.row_count <= MAX_SKIPPING_ROWS):
        return False
    min_columns = MIN_VECTORS * get_pointer_lane_count(out.data)
    if left.column_count < MIN_DEPTH or out.column_count < min_columns:
        return False
    zero_count = 0
    for sample in range(SAMPLE_COUNT):  # A lattice that covers rows and columns evenly.
        row = sample * left.row_count // SAMPLE_COUNT
        column = sample * 27 % SAMPLE_COUNT * left.column_count // SAMPLE_COUNT
        zero_count += left.data[row * left.row_stride + column * left.column_stride] == 0
    return zero_count >= MIN_SAMPLED_ZEROS


@vector_routine
def compute_nonzero_masks(ops: VectorOps, block: Matrix, masks: Buffer) -> None:
    """Set bit k of masks[i] if block[i, k] is nonzero."""
    column_mask = ops.make_low_bit_mask(block.column_count)
    for row in block.iterate_rows():
        mask = ops.create_variable(0)
        for column in block.iterate_columns():
            mask.set(mask | ops.make_nonzero_mask(block[row, column]) << column)
        masks.view_as_int64()[row] = mask & column_mask


@vector_routine
def multiply_masked_panel(
    ops: VectorOps,
    out: Matrix,
    block: Matrix,
    masks: Buffer,
    panel: Matrix,
    accumulate: Value,
    next_panel: Matrix,
) -> None:
    """Compute `multiply_panel` using only the elements of `block` that `masks` selects.

    `panel` must be contiguous and exactly `FMA_PIPELINE_SLOTS` vectors wide.
    """
    panel_width = FMA_PIPELINE_SLOTS * ops.lane_count
    columns = list(range(0, panel_width, ops.lane_count))
    for row in out.iterate_rows():
        with ops.when(row < next_panel.row_count):
            next_panel.prefetch_row(row)
        for column in range(0, panel_width, CACHE_LINE_BYTES // ops.dtype.itemsize):
            out.prefetch(row + 1, column)
        with accumulate_tile(ops, out, accumulate, [row], columns) as (accumulators,):
            for k in ops.iterate_set_bits(masks.view_as_int64()[row]):
                left = ops.broadcast(block.data[row * block.row_stride + k])
                for column, accumulator in zip(columns, accumulators, strict=True):
                    accumulator += left * panel[0, k * panel_width + column]
