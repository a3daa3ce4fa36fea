"""The damped normal equations of Levenberg-Marquardt, (JᵀJ + D)·s = Jᵀr + p.

J is the Jacobian of the residuals r, D is diagonal, and p is the gradient of the L2 penalty. All
matrix products use SciPy's BLAS, because NumPy's has a second thread pool that would compete.
"""

from typing import Protocol

import numpy as np
from scipy.linalg.blas import dgemv, dsyrk
from scipy.linalg.lapack import dposv

from deltarule.array_types import FloatArray
from deltarule.engine import Jacobian


class NormalEquations(Protocol):
    """The equations at one point, which can be solved for several values of D."""

    gram: FloatArray  # the lower triangle of JᵀJ or of JJᵀ, which have the same nonzero eigenvalues
    gradient: FloatArray  # Jᵀr

    def solve_step(self, diagonal: FloatArray, penalty_gradient: FloatArray) -> FloatArray | None:
        """Return s, or None if the system is numerically singular."""


class PrimalEquations(NormalEquations):
    """One equation per parameter. JᵀJ is accumulated over row blocks, so J is never stored."""

    def __init__(self, jacobian: Jacobian) -> None:
        blocks = jacobian.iterate_blocks()  # Each is [J | r].
        products = dsyrk(1.0, next(blocks).T, lower=True)
        for block in blocks:
            products = dsyrk(1.0, block.T, 1.0, products, lower=True, overwrite_c=True)
        self.gram, self.gradient = products[:-1, :-1], products[-1, :-1]

    def solve_step(self, diagonal: FloatArray, penalty_gradient: FloatArray) -> FloatArray | None:
        return _solve_positive_definite(self.gram, diagonal, self.gradient + penalty_gradient)


class DualEquations(NormalEquations):
    """One equation per residual: s = D⁻¹·(Jᵀu + p), where (J·D⁻¹·Jᵀ + I)·u = r − J·D⁻¹·p."""

    def __init__(self, jacobian: Jacobian) -> None:
        (block,) = jacobian.iterate_blocks()
        self._jacobian, self._residuals = np.asfortranarray(block[:, :-1]), block[:, -1]
        self.gram = dsyrk(1.0, self._jacobian, lower=True)
        self.gradient = dgemv(1.0, self._jacobian, self._residuals, trans=True)

    def solve_step(self, diagonal: FloatArray, penalty_gradient: FloatArray) -> FloatArray | None:
        # D is constant except at unpenalized biases, so J·D⁻¹·Jᵀ is a low-rank update of JJᵀ.
        jacobian, max_diagonal = self._jacobian, diagonal.max()
        gram = self.gram / max_diagonal
        if len(biases := np.flatnonzero(diagonal < max_diagonal)):
            update = jacobian[:, biases] * np.sqrt(1 / diagonal[biases] - 1 / max_diagonal)
            gram = dsyrk(1.0, update, 1.0, gram, lower=True, overwrite_c=True)
        right_side = self._residuals - dgemv(1.0, jacobian, penalty_gradient / diagonal)
        dual_solution = _solve_positive_definite(gram, 1.0, right_side)
        if dual_solution is None:
            return None
        step: FloatArray = dgemv(1.0, jacobian, dual_solution, trans=True) + penalty_gradient
        return step / diagonal


def add_diagonal(gram: FloatArray, diagonal: FloatArray | float) -> FloatArray:
    """Return `gram` + diag(`diagonal`) as a new column-major matrix, which LAPACK can overwrite."""
    matrix = gram.copy(order="F")
    matrix.ravel("F")[:: len(matrix) + 1] += diagonal
    return matrix


def _solve_positive_definite(
    gram: FloatArray, diagonal: FloatArray | float, right_side: FloatArray
) -> FloatArray | None:
    solution: FloatArray
    _, solution, error_code = dposv(
        add_diagonal(gram, diagonal), right_side, lower=True, overwrite_a=True
    )
    return None if error_code else solution
