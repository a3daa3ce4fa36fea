"""The hyperparameters of each member, and the members that each `effort` trains.

`docs/tables.md` has the ablation of each component.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from deltarule.engine import EmbeddingMatrices, EmbeddingSpec, MuonConfig, NetworkSpec, StepConfig
from deltarule.formulas.optimizers import OptimizerHyperparameters
from deltarule.model.heads import ColumnHead, DistributionHead

MIN_EMBEDDED_LEVELS = 17  # a category with fewer levels is one-hot encoded
MIN_SCREENED_COLUMNS = 100
MAX_EMBEDDED_NUMERIC_INPUTS = 500  # beyond this, numeric embeddings would dominate the run time
MAX_RANDOM_CONFIGS = 200

ADAM_HYPERPARAMETERS = OptimizerHyperparameters(beta_2=0.95)
REFERENCE_ROW_COUNT = 4000
REFERENCE_STEP_COUNT = 1600
REFERENCE_STOPPING_FRACTION = 0.35
REGRESSION_RATE_FACTOR = 1.5
PROJECTION_RATE_FACTOR = 0.016
# Of the pinball losses, beside the point estimate's loss. Most quantiles of a count are exactly 0,
# and have a gradient that never shrinks.
QUANTILE_WEIGHT, DEVIANCE_QUANTILE_WEIGHT = 1.5, 0.25
SPARSE_TARGET_DECAY_FACTOR = 3.0


@dataclass(frozen=True)
class MemberConfig:
    """The hyperparameters of one network.

    `width`, `epochs` and `weight_decay` are for `REFERENCE_ROW_COUNT` rows, and are scaled to the
    actual row count.

    Attributes
    ----------
    piecewise_linear_count, periodic_count : int
        The number of basis functions of each kind in the embedding of a numeric input.
    frequency_std : float
        The standard deviation of the initial frequencies of the periodic basis functions.
    batch_size_factor : float
        The batch size is the power of two nearest to this times √row_count.
    learning_rate : float
        The peak rate. It is divided by √fan_in for a dense layer.
    weight_decay : float
        At the peak rate, a step removes the fraction `learning_rate`·`weight_decay` of a weight.
    scale_rate_factor, scale_decay_factor : float
        Multipliers of the learning rate and of that fraction for the per-input scales.
    amplitude_rate_factor : float
        The multiplier of the learning rate for the amplitudes of the basis functions.
    level_rate_factor, level_decay_factor : float
        The multipliers for the embeddings of category levels.
    screens_inputs : bool
        Whether `screening.py` initializes the per-input scales.
    muon : MuonConfig or None
        Orthogonalizes Adam's updates of the hidden layers.
    """

    width: int = 128
    depth: int = 3
    activation: str = "relu"
    piecewise_linear_count: int = 64
    periodic_count: int = 0
    frequency_std: float = 1.5
    epochs: float = 32
    batch_size_factor: float = 1.2
    learning_rate: float = 0.08
    weight_decay: float = 0.015
    dropout: float = 0.0
    scale_rate_factor: float = 6.0
    scale_decay_factor: float = 24.0
    amplitude_rate_factor: float = 0.2
    level_rate_factor: float = 0.5
    level_decay_factor: float = 12.0
    screens_inputs: bool = False
    muon: MuonConfig | None = None

    def adapt_to_head(self, head: ColumnHead) -> "MemberConfig":
        """Return the config for a deviance, or this one for any other loss.

        A deviance's gradient has spikes, which leave most ReLU units dead. If the target is often
        0, as claims are, few of the rows carry any signal.
        """
        if not (isinstance(head, DistributionHead) and head.objective.is_deviance):
            return self
        has_zeros = all(t.has_point_mass[0] and t.bounds[0] == 0 for t in head.transforms)
        return replace(
            self,
            activation="leaky_relu" if self.activation == "relu" else self.activation,
            weight_decay=self.weight_decay * (SPARSE_TARGET_DECAY_FACTOR if has_zeros else 1),
        )

    def compute_hidden_widths(self, row_count: int) -> tuple[int, ...]:
        """Return the hidden layer widths. A small table gains more from epochs than from width."""
        is_small = row_count < REFERENCE_ROW_COUNT / 2
        return (max(self.width // 2, 64) if is_small else self.width,) * self.depth

    def build_embedding(self, inputs: EmbeddingSpec) -> EmbeddingSpec:
        """Return `inputs`, which counts each kind of input, with this config's basis functions."""
        has_basis = self.periodic_count or self.piecewise_linear_count
        if has_basis and inputs.numeric_count <= MAX_EMBEDDED_NUMERIC_INPUTS:
            return replace(
                inputs,
                periodic_count=self.periodic_count,
                piecewise_linear_count=self.piecewise_linear_count,
            )
        return replace(inputs, numeric_count=0, flag_count=inputs.numeric_count + inputs.flag_count)

    def build_network_spec(
        self,
        inputs: EmbeddingSpec,
        row_count: int,
        output_count: int,
        output_activation: str = "identity",
    ) -> NetworkSpec:
        """Return the architecture for `row_count` training rows with the given `inputs`."""
        embedding = self.build_embedding(inputs)
        return NetworkSpec(
            (embedding.feature_count, *self.compute_hidden_widths(row_count), output_count),
            (*[self.activation] * self.depth, output_activation),
            np.dtype(np.float32),
            embedding=embedding,
        )

    def build_step_config(
        self, spec: NetworkSpec, head: ColumnHead, row_count: int, generator: np.random.Generator
    ) -> tuple[StepConfig, int]:
        """Return the optimizer settings and the step count for `row_count` training rows."""
        unclipped_batch_size = 2 ** round(math.log2(self.batch_size_factor * row_count**0.5))
        batch_size = min(max(unclipped_batch_size, 8), 512)
        epochs = self.epochs * min((row_count / REFERENCE_ROW_COUNT) ** -0.25, 1.4)
        step_count = math.ceil(epochs * row_count / batch_size)
        learning_rate, quantile_weight, power = self.learning_rate, 0.0, 0.0
        if isinstance(head, DistributionHead) and head.objective.is_deviance:
            quantile_weight, power = DEVIANCE_QUANTILE_WEIGHT, head.objective.power
        elif isinstance(head, DistributionHead):
            learning_rate, quantile_weight = learning_rate * REGRESSION_RATE_FACTOR, QUANTILE_WEIGHT
        weight_decay = self.weight_decay * (step_count / REFERENCE_STEP_COUNT) ** -0.5
        # The multipliers of the learning rate and of the decay, for each parameter matrix.
        factors = [(fan_in**-0.5, 1.0) for fan_in in spec.widths[:-1]]
        factors += EmbeddingMatrices(
            scales=(self.scale_rate_factor, self.scale_decay_factor),
            projections=(PROJECTION_RATE_FACTOR, 0.0),
            amplitudes=(self.amplitude_rate_factor, 0.0),
            levels=(self.level_rate_factor, self.level_decay_factor),
        )
        step_config = StepConfig(
            head.loss,
            "adam",
            batch_size,
            ADAM_HYPERPARAMETERS,
            layer_learning_rates=tuple(learning_rate * rate_factor for rate_factor, _ in factors),
            # The engine multiplies each matrix's decay by that matrix's learning rate.
            weight_decay=tuple(
                weight_decay * decay_factor / (rate_factor or 1)
                for rate_factor, decay_factor in factors
            ),
            loss_parameter=power,
            quantile_weight=quantile_weight,
            dropout=self.dropout,
            allow_bfloat16=True,
            muon=self.muon,
            dropout_seed=int(generator.integers(2**31)),
        )
        return step_config, step_count


MUON = MuonConfig(period=8, step_size=0.6, iteration_count=3)
# fmt: off
PIECEWISE_LINEAR_CONFIG = MemberConfig()
# Muon learns the relevant directions quickly, and the decay of the scales removes the other inputs.
SMALL_MUON_CONFIG = MemberConfig(
    width=64, activation="gelu", piecewise_linear_count=32, periodic_count=8, frequency_std=0.7,
    batch_size_factor=1.7, learning_rate=0.1, weight_decay=0.02, scale_rate_factor=10,
    scale_decay_factor=70, muon=MUON,
)
FAST_CONFIG = MemberConfig(width=64, level_rate_factor=1, level_decay_factor=1)
SCREENED_CONFIG = MemberConfig(width=64, scale_rate_factor=0, screens_inputs=True)
# Most of these are worse alone than the two above, but their errors differ. They are in descending
# order of gain per unit of training time.
ADDITIONAL_CONFIGS = (
    MemberConfig(  # few relevant columns
        width=64, activation="gelu", piecewise_linear_count=32, epochs=48, learning_rate=0.1,
        weight_decay=0.03, scale_rate_factor=16, scale_decay_factor=150, level_decay_factor=100,
        muon=MUON,
    ),
    MemberConfig(  # high-frequency structure
        piecewise_linear_count=0, periodic_count=32, frequency_std=5, epochs=40, weight_decay=0.03,
        scale_rate_factor=4, scale_decay_factor=12, level_decay_factor=100,
    ),
    MemberConfig(  # smooth targets
        activation="gelu", piecewise_linear_count=0, periodic_count=16, frequency_std=0.15,
        epochs=48, batch_size_factor=1.7, weight_decay=0.01, scale_rate_factor=1,
        scale_decay_factor=0.3, muon=MUON,
    ),
    MemberConfig(  # noisy targets
        width=64, depth=2, activation="leaky_relu", epochs=12, scale_rate_factor=12,
        scale_decay_factor=80,
    ),
    MemberConfig(level_rate_factor=1, level_decay_factor=1, muon=MUON),  # interactions
    MemberConfig(  # few relevant columns, with thresholds
        width=64, piecewise_linear_count=32, epochs=48, batch_size_factor=0.7, learning_rate=0.1,
        weight_decay=0.03, scale_rate_factor=16, scale_decay_factor=150,
    ),
    MemberConfig(  # dependence on exact values
        width=64, depth=2, piecewise_linear_count=192, epochs=24, weight_decay=0.04, dropout=0.1,
        scale_rate_factor=12, scale_decay_factor=40, amplitude_rate_factor=0.4,
    ),
    MemberConfig(  # nearly linear targets
        width=64, depth=2, activation="tanh", piecewise_linear_count=8, epochs=40,
        weight_decay=0.03, level_decay_factor=100, muon=MUON,
    ),
    MemberConfig(  # tables on which memorization helps
        width=192, depth=2, piecewise_linear_count=24, periodic_count=16, frequency_std=1,
        epochs=48, learning_rate=0.04, weight_decay=0.003, scale_rate_factor=1,
        scale_decay_factor=0,
    ),
    MemberConfig(  # smooth and noisy targets
        activation="gelu", piecewise_linear_count=16, periodic_count=16, frequency_std=0.6,
        epochs=48, weight_decay=0.04, dropout=0.15, scale_rate_factor=3, scale_decay_factor=5,
    ),
    MemberConfig(  # complex targets with little noise
        width=192, activation="gelu", piecewise_linear_count=16, periodic_count=16,
        frequency_std=0.5, epochs=56, batch_size_factor=2.4, learning_rate=0.11, dropout=0.05,
        scale_rate_factor=2, scale_decay_factor=2, muon=MUON,
    ),
)
# fmt: on


@dataclass(frozen=True)
class EffortPreset:
    """The folds and the member configs of one value of `effort`.

    With `uses_random_search` and a time limit, random configs follow until the time is used.
    """

    fold_count: int
    member_configs: tuple[MemberConfig, ...]
    max_epoch_factor: float = 1.0
    constructs_features: bool = False
    uses_random_search: bool = False

    def scale_epochs(self, config: MemberConfig, stopping_fraction: float) -> MemberConfig:
        """Shorten or lengthen `config`, given the part of its run that the pilot could use."""
        factor = math.sqrt(stopping_fraction / REFERENCE_STOPPING_FRACTION)
        return replace(config, epochs=config.epochs * min(factor, self.max_epoch_factor))

    def list_member_configs(self, column_count: int, has_time_limit: bool) -> list[MemberConfig]:
        """Return the configs in the order in which they are trained."""
        configs = [SCREENED_CONFIG] if column_count >= MIN_SCREENED_COLUMNS else []
        configs += self.member_configs
        if self.uses_random_search and has_time_limit:
            generator = np.random.default_rng(0)
            configs += [_sample_config(generator) for _ in range(MAX_RANDOM_CONFIGS)]
        return configs


def _sample_config(generator: np.random.Generator) -> MemberConfig:
    def sample_log_uniform(low: float, high: float) -> float:
        return math.exp(generator.uniform(math.log(low), math.log(high)))

    basis_counts = [(64, 0), (128, 0), (16, 0), (0, 16), (0, 16), (32, 16)]
    piecewise_linear_count, periodic_count = basis_counts[generator.integers(len(basis_counts))]
    scale_rate_factor = sample_log_uniform(1, 16)
    return MemberConfig(
        width=int(generator.choice([64, 128, 128, 192])),
        depth=int(generator.choice([2, 3, 3, 4])),
        activation=str(generator.choice(["relu", "relu", "gelu"])),
        piecewise_linear_count=piecewise_linear_count,
        periodic_count=periodic_count,
        frequency_std=sample_log_uniform(0.1, 4),
        epochs=sample_log_uniform(24, 72),
        batch_size_factor=sample_log_uniform(0.7, 1.6),
        learning_rate=sample_log_uniform(0.04, 0.15),
        weight_decay=sample_log_uniform(0.005, 0.08),
        dropout=float(generator.choice([0, 0, 0.1, 0.25])),
        scale_rate_factor=scale_rate_factor,
        scale_decay_factor=scale_rate_factor**2 * sample_log_uniform(0.15, 1),
        amplitude_rate_factor=sample_log_uniform(0.05, 0.5),
        level_decay_factor=sample_log_uniform(1, 100),
        muon=MUON if generator.random() < 0.5 else None,
    )


EFFORT_PRESETS = {
    "fast": EffortPreset(4, (FAST_CONFIG,)),
    "default": EffortPreset(
        6,
        (SMALL_MUON_CONFIG, PIECEWISE_LINEAR_CONFIG),
        max_epoch_factor=1.3,
        constructs_features=True,
    ),
    "best": EffortPreset(
        8,
        (SMALL_MUON_CONFIG, SMALL_MUON_CONFIG, PIECEWISE_LINEAR_CONFIG, *ADDITIONAL_CONFIGS),
        max_epoch_factor=1.5,
        constructs_features=True,
        uses_random_search=True,
    ),
}
