"""The basis functions g(z) of the numeric embedding: periodic and piecewise linear."""

from collections.abc import Callable
from dataclasses import dataclass

from deltarule.formulas.ops import Ops, Value


@dataclass(frozen=True)
class Basis:
    """A basis function of z = w·x + φ, for a numeric feature x.

    Attributes
    ----------
    value : callable
        Maps (ops, z) to g(z).
    derivative : callable or None
        Maps (ops, z) to g′(z). If it is None, w and φ are not trained.
    """

    value: Callable[[Ops, Value], Value]
    derivative: Callable[[Ops, Value], Value] | None


def compute_periodic(ops: Ops, z: Value) -> Value:
    """Return 2·(1 − 4t²)² − 1, where t = z − rint(z).

    It approximates cos 2πz to within 0.15, at a third of the cost.
    """
    t = z - ops.rint(z)
    parabola = 1 - 4 * t * t
    return 2 * parabola * parabola - 1


def compute_periodic_derivative(ops: Ops, z: Value) -> Value:
    """Return −32·t·(1 − 4t²), where t = z − rint(z)."""
    t = z - ops.rint(z)
    return -32 * t * (1 - 4 * t * t)


def compute_piecewise_linear(ops: Ops, z: Value) -> Value:
    """Return `z` clipped to [−½, ½]."""
    return ops.minimum(ops.maximum(z, -0.5), 0.5)


PERIODIC_BASIS = Basis(compute_periodic, compute_periodic_derivative)
PIECEWISE_LINEAR_BASIS = Basis(compute_piecewise_linear, derivative=None)

# The keys appear in the identifiers of exported code.
BASES = {"wave": PERIODIC_BASIS, "ramp": PIECEWISE_LINEAR_BASIS}
