"""The Newton-Schulz iteration, which moves every singular value of a matrix toward 1."""

from deltarule.array_types import FloatArray
from deltarule.engine.cpu.codegen.jit import jit_function
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.matrix_view import (
    MatrixView,
    get_pointer_lane_count,
    slice_matrix,
    transpose_view,
    view_matrix,
)
from deltarule.engine.cpu.codegen.target import TILE_VECTORS
from deltarule.engine.cpu.gemm.microkernel import multiply_panel
from deltarule.formulas.optimizers import NEWTON_SCHULZ_COEFFICIENTS


@Kernel
def orthogonalize_columns(
    x: FloatArray, spare: FloatArray, gram: FloatArray, polynomial: FloatArray, iteration_count: int
) -> None:
    """Normalize `x` in place, then iterate X ← X·(a·I + b·G + c·G²), where G = XᵀX.

    `x` is (m, n), where n is a multiple of the lane count. The other arrays are scratch space:
    `spare` is (m, n), and `gram` and `polynomial` are (n, n).
    """
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    size = len(gram)
    for iteration in range(iteration_count):
        multiply_small_matrices(view_matrix(gram), transpose_view(view_matrix(x)), view_matrix(x))
        scale = 1.0
        if iteration == 0:
            # The Frobenius norm of G bounds the largest squared singular value of X.
            squared_norm = 0.0
            for value in gram.flat:
                squared_norm += float(value) * float(value)
            scale = squared_norm**-0.25 if squared_norm > 0 else 0.0
            for row in range(size):
                for column in range(size):
                    gram[row, column] *= scale * scale
        multiply_small_matrices(view_matrix(polynomial), view_matrix(gram), view_matrix(gram))
        linear_factor, square_factor = x.dtype.type(scale * b), x.dtype.type(scale * c)
        for row in range(size):
            for column in range(size):
                square_term = square_factor * polynomial[row, column]
                polynomial[row, column] = linear_factor * gram[row, column] + square_term
            polynomial[row, row] += scale * a
        multiply_small_matrices(view_matrix(spare), view_matrix(x), view_matrix(polynomial))
        for row in range(len(x)):
            for column in range(size):
                x[row, column] = spare[row, column]


@jit_function
def multiply_small_matrices(out: MatrixView, left: MatrixView, right: MatrixView) -> None:
    """Compute out = left @ right without blocking. It compiles faster than `multiply_matrices`.

    The rows of `out` and `right` must be contiguous, and padded to whole vectors.
    """
    panel_width = TILE_VECTORS * get_pointer_lane_count(out.data)
    no_prefetch = slice_matrix(right, 0, 0, 0, 0)
    for column in range(0, out.column_count, panel_width):
        width = min(panel_width, out.column_count - column)
        panel = slice_matrix(right, 0, column, right.row_count, width)
        out_panel = slice_matrix(out, 0, column, out.row_count, width)
        multiply_panel(out_panel, left, panel, False, no_prefetch)
