"""Device-independent specifications of a network and of an optimizer step."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from deltarule.errors import InputError
from deltarule.formulas.activations import ACTIVATIONS, SOFTMAX, THRESHOLD_ACTIVATIONS
from deltarule.formulas.distribution import COLUMNS_PER_TARGET, OUTPUTS_PER_TARGET
from deltarule.formulas.losses import LOSSES
from deltarule.formulas.optimizers import OptimizerHyperparameters

T = TypeVar("T")
OptimizerName: TypeAlias = Literal["momentum", "nesterov", "adam", "store"]

NUMERIC_EMBEDDING_WIDTH = 3
CATEGORY_EMBEDDING_WIDTH = 8


class EmbeddingMatrices(NamedTuple, Generic[T]):
    """One value (an array, a shape, a name) per matrix of an embedding, in the engine's order.

    `projections` and `amplitudes` have one column per numeric input. `EmbeddingSpec` defines the
    symbols.
    """

    scales: T  # one factor per feature
    projections: T  # rows w₀, φ₀, w₁, φ₁, ...
    amplitudes: T  # rows A₀₀, A₀₁, A₀₂, A₁₀, ...
    levels: T  # one row per category level


@dataclass(frozen=True)
class EmbeddingSpec:
    """The dimensions of the embedding that precedes a table network's first layer.

    Its inputs are the numeric values, then the 0/1 flags, then the category codes. Each numeric
    value x is embedded in `NUMERIC_EMBEDDING_WIDTH` components, eⱼ = Σₖ Aₖⱼ·gₖ(wₖ·x + φₖ), where
    the basis functions gₖ are first periodic and then piecewise linear. Each code selects a row
    from one table of levels that all categorical inputs share.

    The features are the numeric values, the flags, e₀ of every numeric value, e₁, ..., and then the
    selected rows. The first layer receives each feature multiplied by a learned scale.
    """

    numeric_count: int
    flag_count: int = 0
    categorical_count: int = 0
    level_count: int = 0
    periodic_count: int = 0
    piecewise_linear_count: int = 0

    def __post_init__(self) -> None:
        if min(astuple(self)) < 0 or self.categorical_count > self.level_count:
            raise ValueError(
                f"{self} must have non-negative counts, and level_count >= categorical_count"
            )

    @property
    def input_count(self) -> int:
        return self.numeric_count + self.flag_count + self.categorical_count

    @property
    def feature_count(self) -> int:
        return (
            (1 + NUMERIC_EMBEDDING_WIDTH) * self.numeric_count
            + self.flag_count
            + CATEGORY_EMBEDDING_WIDTH * self.categorical_count
        )

    @property
    def matrix_shapes(self) -> EmbeddingMatrices[tuple[int, int]]:
        basis_count = self.periodic_count + self.piecewise_linear_count
        return EmbeddingMatrices(
            scales=(1, self.feature_count),
            projections=(2 * basis_count, self.numeric_count),
            amplitudes=(NUMERIC_EMBEDDING_WIDTH * basis_count, self.numeric_count),
            levels=(self.level_count, CATEGORY_EMBEDDING_WIDTH),
        )


@dataclass(frozen=True, init=False)
class NetworkSpec:
    """A validated network architecture, without weights or padding.

    Attributes
    ----------
    widths : tuple of int
        The number of inputs of the first layer, then the number of units in each layer.
    activations : tuple of str
        One key of `ACTIVATIONS` per layer. The last may be "softmax".
    dtype : numpy.dtype
        float32 or float64.
    logistic_slope : float
        The a in 1 / (1 + exp(−a·v)).
    embedding : EmbeddingSpec or None
        If given, `widths[0]` must be its `feature_count`.
    """

    widths: tuple[int, ...]
    activations: tuple[str, ...]
    dtype: np.dtype[Any]
    logistic_slope: float
    embedding: EmbeddingSpec | None

    def __init__(
        self,
        widths: Sequence[int],
        activations: Sequence[str],
        dtype: DTypeLike,
        logistic_slope: float = 1.0,
        embedding: EmbeddingSpec | None = None,
    ) -> None:
        vars(self).update(  # The fields are normalized so that equal specifications hash equally.
            widths=tuple(map(int, widths)),
            activations=tuple(activations),
            dtype=np.dtype(dtype),
            logistic_slope=logistic_slope,
            embedding=embedding,
        )
        self._validate_fields()

    def _validate_fields(self) -> None:
        widths, activations, embedding = self.widths, self.activations, self.embedding
        if self.dtype not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {self.dtype}")
        if len(widths) < 2 or min(widths) < 1:
            raise ValueError(f"widths must have at least 2 elements, all positive, not {widths}")
        if len(activations) != len(widths) - 1:
            raise ValueError(
                f"activations must have one name per layer ({len(widths) - 1}), not {activations}"
            )
        if set(activations).difference(ACTIVATIONS, [SOFTMAX]) or SOFTMAX in activations[:-1]:
            raise ValueError(
                f"each activation must be {', '.join(ACTIVATIONS)} or, in the last layer, "
                f"{SOFTMAX}; got {activations}"
            )
        if not 0 < self.logistic_slope < math.inf:
            raise ValueError(
                f"logistic_slope must be positive and finite, not {self.logistic_slope}"
            )
        if embedding and embedding.feature_count != widths[0]:
            raise ValueError(
                f"the first layer must take the embedding's {embedding.feature_count} features, "
                f"not {widths[0]}"
            )

    @property
    def layer_count(self) -> int:
        return len(self.activations)

    @property
    def input_count(self) -> int:
        """The number of input columns, which differs from `widths[0]` with an embedding."""
        return self.embedding.input_count if self.embedding else self.widths[0]

    @property
    def matrix_shapes(self) -> list[tuple[int, int]]:
        """Per layer, (1 + inputs, outputs) with the biases in row 0; then the embedding's."""
        shapes = [(1 + inputs, outputs) for inputs, outputs in itertools.pairwise(self.widths)]
        return [*shapes, *self.embedding.matrix_shapes] if self.embedding else shapes

    @property
    def parameter_count(self) -> int:
        return sum(map(math.prod, self.matrix_shapes))

    def truncate_layers(self, depth: int, last_activation: str | None = None) -> "NetworkSpec":
        """Return the first `depth` layers, optionally with another activation in the last one."""
        activations = *self.activations[: depth - 1], last_activation or self.activations[depth - 1]
        return NetworkSpec(
            self.widths[: depth + 1], activations, self.dtype, self.logistic_slope, self.embedding
        )


@dataclass(frozen=True)
class MuonConfig:
    """A variant of Muon (Jordan and others, 2024) that orthogonalizes several steps at once.

    The optimizer takes about `period` steps, k, which change a hidden layer's weights by Δ besides
    their decay. Then Δ = U·Σ·Vᵀ is replaced by `step_size`·η·√(k·max(Δ.shape))·U·Vᵀ, where η is the
    layer's learning rate. `iteration_count` Newton-Schulz iterations approximate U·Vᵀ.

    Muon proper does that to the momentum in every step, at several times the cost of the step.
    """

    period: int
    step_size: float
    iteration_count: int = 3


@dataclass(frozen=True)
class StepConfig:
    """The settings of an optimizer step, which minimizes, over one batch,

        (Σ cᵢ·Eᵢ + ½·l2_penalty·‖W‖²) / Σ cᵢ

    where row i has the sample weight cᵢ and the loss Eᵢ, and W excludes the biases.

    Attributes
    ----------
    loss, optimizer : str
        Keys of `LOSSES` and `OPTIMIZERS`. The optimizer "store" only saves the gradient.
    layer_learning_rates : tuple of float
        If not empty, one rate per matrix of `NetworkSpec.matrix_shapes`, which override
        `hyperparameters.learning_rate`.
    sum_reduction : bool
        Multiplies the learning rate by Σ cᵢ. For SGD, with or without momentum, that is equivalent
        to summing the batch's losses instead of averaging them.
    loss_parameter : float
        The quantile of the quantile loss, the δ of the Huber loss, or the Tweedie power.
    quantile_weight : float
        If it is positive, the outputs and targets are those of `formulas.distribution`. `loss`
        applies to the point estimates, and this is the relative weight of the pinball losses.
        Reported losses cover only the point estimates.
    weight_decay : float or tuple of float
        Each step subtracts learning_rate·weight_decay·W from W. A tuple has one value per matrix.
    dropout, dropout_seed : float, int
        The fraction of each row's hidden units that is dropped, and the seed of the masks.
    allow_bfloat16 : bool
        Allows the backend to round the operands of a float32 network's matrix products.
    muon : MuonConfig or None
        Each call of `Trainer.run_steps` then ends a period. It cannot be combined with bounds.
    """

    loss: str
    optimizer: OptimizerName
    batch_size: int
    hyperparameters: OptimizerHyperparameters = field(default_factory=OptimizerHyperparameters)
    l2_penalty: float = 0.0
    layer_learning_rates: tuple[float, ...] = ()
    sum_reduction: bool = False
    loss_parameter: float = 0.0
    weight_decay: float | tuple[float, ...] = 0.0
    dropout: float = 0.0
    dropout_seed: int = 0
    allow_bfloat16: bool = False
    quantile_weight: float = 0.0
    muon: MuonConfig | None = None

    def count_target_columns(self, spec: NetworkSpec) -> int:
        """Return the width of the targets that train a network of `spec`."""
        if self.quantile_weight:
            return spec.widths[-1] // OUTPUTS_PER_TARGET * COLUMNS_PER_TARGET
        return 1 if LOSSES[self.loss].takes_class_indices else spec.widths[-1]

    def validate_network(self, spec: NetworkSpec) -> None:
        """Raise an error unless these settings can train a network of `spec`."""
        for activation in spec.activations:
            if activation in THRESHOLD_ACTIVATIONS:
                raise InputError(
                    f"Backpropagation cannot pass through {activation!r}, whose derivative is "
                    "zero. Use 'logistic' or 'tanh' instead or, for a single layer, a Perceptron."
                )
        rate_count = len(self.layer_learning_rates)
        if rate_count and rate_count != len(spec.matrix_shapes):
            raise InputError(
                f"Expected one learning rate, or one for each of the {len(spec.matrix_shapes)} "
                f"layers (excluding the input), but got {rate_count}."
            )
        output, required = spec.activations[-1], LOSSES[self.loss].required_activation
        if output != required and (required or output == SOFTMAX):
            raise InputError(
                f"The loss {self.loss!r} is incompatible with the output activation {output!r}."
            )
        if self.quantile_weight and (required or spec.widths[-1] % OUTPUTS_PER_TARGET):
            raise ValueError(
                f"quantile_weight requires {OUTPUTS_PER_TARGET} outputs per target and a loss with "
                f"no required activation, not {spec.widths[-1]} outputs and {self.loss!r}"
            )
        if self.batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {self.batch_size}")
