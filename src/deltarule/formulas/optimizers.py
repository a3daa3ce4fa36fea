"""Optimizers, which map a weight's gradient g and its optimizer state to an update Δw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from deltarule.formulas.ops import Ops, Value


class OptimizerHyperparameters(NamedTuple):
    """The learning rate η, `momentum` (α, and Adam's β₁), and Adam's β₂ and ε."""

    learning_rate: float = 0.001
    momentum: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8


State: TypeAlias = Sequence[Value]
# The a, b and c of σ ← a·σ + b·σ³ + c·σ⁵, which quickly brings a singular value σ in (0, 1] to
# between 0.7 and 1.2 (Jordan and others, 2024).
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.775, 2.0315


@dataclass(frozen=True)
class Optimizer:
    """An element-wise update rule.

    Attributes
    ----------
    compute_update : callable
        Maps (ops, hyperparameters, gradient, state) to Δw and the new state.
    state_count : int
        The number of state values for each weight. They start at zero.
    compute_bias_correction : callable
        Maps (ops, hyperparameters, step) to a factor on the learning rate, which is the same for
        every weight. Steps are counted from 1.
    """

    compute_update: Callable[[Ops, OptimizerHyperparameters, Value, State], tuple[Value, State]]
    state_count: int
    compute_bias_correction: Callable[[Ops, OptimizerHyperparameters, Value], Value] = (
        lambda ops, hyperparameters, step: 1.0
    )


def compute_momentum_update(
    ops: Ops, hyperparameters: OptimizerHyperparameters, gradient: Value, state: State
) -> tuple[Value, State]:
    """Return Δw(k) = α·Δw(k−1) − η·g. With α = 0 this is plain gradient descent."""
    velocity = hyperparameters.momentum * state[0] - hyperparameters.learning_rate * gradient
    return velocity, [velocity]


def compute_nesterov_update(
    ops: Ops, hyperparameters: OptimizerHyperparameters, gradient: Value, state: State
) -> tuple[Value, State]:
    """Return the Nesterov momentum update (Sutskever, Martens, Dahl and Hinton, 2013)."""
    _, state = compute_momentum_update(ops, hyperparameters, gradient, state)
    lookahead_update, _ = compute_momentum_update(ops, hyperparameters, gradient, state)
    return lookahead_update, state


def compute_adam_update(
    ops: Ops, hyperparameters: OptimizerHyperparameters, gradient: Value, state: State
) -> tuple[Value, State]:
    """Return Δw = −η·m / (√s + ε), for moving averages m of g and s of g² (Kingma and Ba, 2015)."""
    learning_rate, beta_1, beta_2, epsilon = hyperparameters
    first_moment = beta_1 * state[0] + (1 - beta_1) * gradient
    second_moment = beta_2 * state[1] + (1 - beta_2) * (gradient * gradient)
    update = -learning_rate * first_moment / (ops.sqrt(second_moment) + epsilon)
    return update, [first_moment, second_moment]


def compute_adam_bias_correction(
    ops: Ops, hyperparameters: OptimizerHyperparameters, step: Value
) -> Value:
    """Return √(1 − β₂ᵏ) / (1 − β₁ᵏ) for step k, which corrects for the zero initial moments."""
    return ops.sqrt(1 - hyperparameters.beta_2**step) / (1 - hyperparameters.momentum**step)


def store_gradient(
    ops: Ops, hyperparameters: OptimizerHyperparameters, gradient: Value, state: State
) -> tuple[Value, State]:
    """Return Δw = 0 and g as the new state. This is how callers read a gradient from a backend."""
    return 0.0, [gradient]


OPTIMIZERS = {
    "momentum": Optimizer(compute_momentum_update, state_count=1),
    "nesterov": Optimizer(compute_nesterov_update, state_count=1),
    "adam": Optimizer(
        compute_adam_update, state_count=2, compute_bias_correction=compute_adam_bias_correction
    ),
    "store": Optimizer(store_gradient, state_count=1),
}
