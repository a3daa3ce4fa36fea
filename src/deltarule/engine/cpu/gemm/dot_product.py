"""The product with a transposed matrix, computed as dot products vectorized along the depth.

Unlike `matmul.multiply_matrices`, this needs no packing and wastes no lanes on a narrow result, but
each element costs a horizontal sum. The summation order differs, so callers must choose between
the two from the network and batch shapes alone.
"""

from deltarule.engine.cpu.codegen.jit import jit_function
from deltarule.engine.cpu.codegen.matrix_view import MatrixView
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps


@jit_function
def multiply_by_transpose(out: MatrixView, left: MatrixView, right: MatrixView) -> None:
    """Compute out = left @ rightᵀ. One operand's padding must be zero, and the other's finite."""
    compute_dot_products(out, left, right)


@vector_routine
def compute_dot_products(ops: VectorOps, out: Matrix, left: Matrix, right: Matrix) -> None:
    """Set out[i, j] = left[i] · right[j], for one vector of j at a time."""
    for out_column in out.iterate_columns():
        last_lane = ops.minimum(out.column_count - out_column, ops.lane_count) - 1
        for active_lanes in ops.switch(last_lane, range(1, ops.lane_count + 1)):
            row_offsets = [
                ops.make_opaque((out_column + lane) * right.row_stride)
                for lane in range(active_lanes)
            ]
            for row in out.iterate_rows():
                accumulators = ops.create_accumulators(active_lanes)
                for k in left.iterate_columns():
                    left_vector = left[row, k]
                    for row_offset, accumulator in zip(row_offsets, accumulators, strict=True):
                        accumulator += left_vector * right[0, row_offset + k]
                out[row, out_column] = ops.sum_each_vector(accumulators)
