"""Activation functions y = φ(v) of the preactivation v, each with its derivative.

`a` is the slope parameter of the logistic function. The other activations ignore it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from deltarule.formulas.ops import Ops, Value


@dataclass(frozen=True)
class Activation:
    """An element-wise activation function.

    Attributes
    ----------
    value : callable
        Maps (ops, v, a) to φ(v).
    derivative : callable or None
        Maps (ops, y, a) to φ′(v). It is None for a threshold activation, whose derivative is zero
        wherever it exists.
    needs_preactivation : bool
        Whether `derivative` takes v instead of y.
    """

    value: Callable[[Ops, Value, Value], Value]
    derivative: Callable[[Ops, Value, Value], Value] | None
    needs_preactivation: bool = False


def apply_step(ops: Ops, v: Value) -> Value:
    """Return 1 for v ≥ 0 and 0 for v < 0. The minimum propagates NaN."""
    return ops.where(v < 0, 0.0, ops.minimum(v + 1, 1.0))


def apply_logistic(ops: Ops, v: Value) -> Value:
    """Return 1 / (1 + e⁻ᵛ)."""
    return 1 / (1 + ops.exp(-v))


def build_gated_activation(
    gate_input: Callable[[Value], Value], gate_input_derivative: Callable[[Value], Value]
) -> Activation:
    """Build the activation φ(v) = v·logistic(gate_input(v))."""

    def compute_derivative(ops: Ops, v: Value, a: Value) -> Value:
        gate = apply_logistic(ops, gate_input(v))
        return gate + gate * (1 - gate) * v * gate_input_derivative(v)

    return Activation(
        value=lambda ops, v, a: v * apply_logistic(ops, gate_input(v)),
        derivative=compute_derivative,
        needs_preactivation=True,
    )


LEAKY_RELU_SLOPE = 0.01
# The tanh approximation of GELU (Hendrycks and Gimpel).
GELU_GAIN, GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715

ACTIVATIONS = {
    "identity": Activation(
        value=lambda ops, v, a: v,
        derivative=lambda ops, y, a: 1.0,
    ),
    "logistic": Activation(
        value=lambda ops, v, a: apply_logistic(ops, a * v),
        derivative=lambda ops, y, a: a * y * (1 - y),
    ),
    "tanh": Activation(
        value=lambda ops, v, a: ops.tanh(v),
        derivative=lambda ops, y, a: 1 - y * y,
    ),
    "relu": Activation(
        value=lambda ops, v, a: ops.maximum(v, 0.0),
        derivative=lambda ops, y, a: ops.where(y > 0, 1.0, 0.0),
    ),
    "leaky_relu": Activation(
        value=lambda ops, v, a: ops.maximum(v, LEAKY_RELU_SLOPE * v),
        derivative=lambda ops, y, a: ops.where(y > 0, 1.0, LEAKY_RELU_SLOPE),
    ),
    "gelu": build_gated_activation(
        lambda v: GELU_GAIN * v * (1 + GELU_CUBIC * v * v),
        lambda v: GELU_GAIN * (1 + 3 * GELU_CUBIC * v * v),
    ),
    "silu": build_gated_activation(lambda v: v, lambda v: 1.0),
    "softplus": Activation(
        value=lambda ops, v, a: ops.maximum(v, 0.0) + ops.log(1 + ops.exp(ops.minimum(v, -v))),
        derivative=lambda ops, v, a: apply_logistic(ops, v),
        needs_preactivation=True,
    ),
    "exp": Activation(
        value=lambda ops, v, a: ops.exp(v),
        derivative=lambda ops, y, a: y,
    ),
    "step": Activation(value=lambda ops, v, a: apply_step(ops, v), derivative=None),
    "sign": Activation(value=lambda ops, v, a: 2 * apply_step(ops, v) - 1, derivative=None),
}

THRESHOLD_ACTIVATIONS = tuple(
    name for name, activation in ACTIVATIONS.items() if activation.derivative is None
)

SOFTMAX = "softmax"
"""yⱼ = exp(vⱼ) / Σᵢ exp(vᵢ). It is not element-wise, and is valid only in the output layer."""
