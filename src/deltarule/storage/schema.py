"""The names and structs that a model file stores. See `docs/model-file.md`.

Every string here, and every field name of a struct, is part of the file format. To rename a field
in Python, pin its stored name with `msgspec.field(name=...)`.
"""

from typing import Any, Final, Literal, Self

import msgspec

from deltarule.engine import EmbeddingMatrices, EmbeddingSpec
from deltarule.model.constructed import ArithmeticFeature, Index, Operand
from deltarule.model.heads import Head
from deltarule.model.model import History
from deltarule.model.trends import Trend
from deltarule.tables.features.encoders import Encoder
from deltarule.tables.file_layout import FileLayout
from deltarule.tables.record import Record

FORMAT_VERSION = 3
METADATA_KEY = "deltarule"
STATE_TENSOR_PREFIX = "memory."
RESIDUALS_TENSOR_NAME = "residuals"
DESCRIPTION_TENSOR_NAME = "description"
RARE_HASHES_FIELD = "rare"
EMBEDDING_MATRIX_NAMES = EmbeddingMatrices(
    scales="scales", projections="placings", amplitudes="amplitudes", levels="levels"
)


class StateKey:
    """The keys of a `TrainingState`'s tensors, which follow `STATE_TENSOR_PREFIX` in a file."""

    STEP_COUNT: Final = "n_steps"
    EPOCH_COUNT: Final = "n_epochs"
    TRAIN_ROW_COUNT: Final = "n_rows"
    EPOCHS_WITHOUT_IMPROVEMENT: Final = "n_stale_epochs"
    DROPOUT_SEED: Final = "seed"
    LEARNING_RATE_SCALE: Final = "rate_scale"
    BEST_LOSS: Final = "best_loss"
    BEST_VALIDATION_METRIC: Final = "best_merit"
    REFERENCE_LOSS: Final = "yardstick"
    DAMPING: Final = "damping"
    L2_PENALTY: Final = "ridge"
    EFFECTIVE_PARAMETER_COUNT: Final = "n_effective"
    OPTIMIZER_STATE: Final = "rule.0", "rule.1"
    BEST_PARAMETERS: Final = "best"
    LAST_PARAMETERS: Final = "last"
    INITIAL_GENERATOR_STATE: Final = "random_start"


def format_layer_tensor_name(
    member_index: int, layer_index: int, kind: Literal["weights", "biases"]
) -> str:
    """Return the tensor name of one layer's weights or biases."""
    return f"members.{member_index}.layers.{layer_index}.{kind}"


def format_rare_tensor_name(column_index: int) -> str:
    """Return the tensor name of the hashes of a categorical column's rare levels."""
    return f"columns.{column_index}.{RARE_HASHES_FIELD}"


def format_cross_tensor_names(cross_index: int) -> tuple[str, str]:
    """Return the tensor names of the keys and the table of a `CategoryCross`."""
    return f"crosses.{cross_index}.keys", f"crosses.{cross_index}.table"


def format_embedding_tensor_names(member_index: int) -> list[str]:
    """Return the tensor names of a member's embedding matrices, in the engine's order."""
    return [f"members.{member_index}.embedding.{name}" for name in EMBEDDING_MATRIX_NAMES]


class Origin(Record, frozen=True):
    """The class name and parameters of the estimator that `load` reconstructs."""

    estimator: str
    parameters: dict[str, Any]


class StoredEmbedding(msgspec.Struct, frozen=True):
    """The dimensions of a member's embedding."""

    numeric_count: int = msgspec.field(name="n_numbers")
    flag_count: int = msgspec.field(name="n_flags", default=0)
    categorical_count: int = msgspec.field(name="n_codes", default=0)
    level_count: int = msgspec.field(name="n_levels", default=0)
    periodic_count: int = msgspec.field(name="n_waves", default=0)
    piecewise_linear_count: int = msgspec.field(name="n_ramps", default=0)

    @classmethod
    def from_spec(cls, spec: EmbeddingSpec) -> Self:
        """Convert the engine's specification to the stored form."""
        return cls(
            numeric_count=spec.numeric_count,
            flag_count=spec.flag_count,
            categorical_count=spec.categorical_count,
            level_count=spec.level_count,
            periodic_count=spec.periodic_count,
            piecewise_linear_count=spec.piecewise_linear_count,
        )

    def to_spec(self) -> EmbeddingSpec:
        """Convert to the engine's specification, which validates the counts."""
        return EmbeddingSpec(
            numeric_count=self.numeric_count,
            flag_count=self.flag_count,
            categorical_count=self.categorical_count,
            level_count=self.level_count,
            periodic_count=self.periodic_count,
            piecewise_linear_count=self.piecewise_linear_count,
        )


class StoredMember(Record, frozen=True):
    """The part of a network's specification that its tensors' shapes do not determine."""

    activations: tuple[str, ...]
    logistic_slope: float = 1.0
    embedding: StoredEmbedding | None = None


class StoredCross(Record, frozen=True):
    """The fields of a `CategoryCross` that are not tensors."""

    left: Index
    right: Index
    right_code_count: Index


class StoredModel(Record, frozen=True):
    """The JSON description of a `Model`. The fields with defaults were added after format 1."""

    columns: tuple[Encoder, ...]
    members: tuple[StoredMember, ...]
    head: Head
    history: History
    excluded_columns: dict[str, str] = msgspec.field(name="left_out")
    origin: Origin
    file_layout: FileLayout | None = msgspec.field(name="layout", default=None)
    member_weights: tuple[float, ...] = msgspec.field(name="shares", default=())
    target_sentinels: tuple[str, ...] = msgspec.field(name="missing", default=())
    column_names: tuple[str, ...] = msgspec.field(name="names", default=())
    weight_column: str | None = None
    trends: tuple[Trend, ...] = ()
    operands: tuple[Operand, ...] = ()
    arithmetic: tuple[ArithmeticFeature, ...] = ()
    crosses: tuple[StoredCross, ...] = ()


class Envelope(msgspec.Struct):
    """The metadata that every format version has in common."""

    version: int
    sha256: str
    model: msgspec.Raw
