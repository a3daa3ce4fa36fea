"""The encoders of numeric columns."""

import sys
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from deltarule.tables.features.encoders.common import (
    Array,
    FeatureRole,
    RowMask,
    compute_quantile,
    find_outliers,
    sort_present,
)
from deltarule.tables.features.quantities import read_quantities
from deltarule.tables.features.sentinels import mask_sentinels
from deltarule.tables.parsing.quantity_format import QuantityFormat
from deltarule.tables.record import PositiveFloat, Record
from deltarule.tables.table import MAX_EXACT_INTEGER, Column, RowIndices


class PassthroughEncoder(Record, frozen=True, tag="plain"):
    """Passes numbers through unchanged, as for a model that was trained on arrays."""

    name: str

    @property
    def width(self) -> int:
        return 1

    @property
    def roles(self) -> tuple[FeatureRole, ...]:
        return ("number",)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def summary(self) -> str:
        return "numeric, unscaled"

    def parse_column(self, column: Column) -> Array:
        return column.to_numbers()

    def encode(self, numbers: Array) -> list[Array]:
        return [numbers]


class NumericEncoder(Record, frozen=True, tag="number"):
    """Scales x to u = (x − center) / scale. A missing value gives 0.

    Attributes
    ----------
    has_missing_indicator : bool
        Whether a second feature is 1 for missing values. It is set if training had any.
    clipped : bool
        Whether u is softly clipped to ±3 as u / √(1 + u²/9), after RealMLP. It is False for
        linear models.
    sentinels : tuple of str
        The normalized values that denote a missing value.
    training_range : (float, float) or None
        The minimum and maximum in training.
    is_binary : bool
        Whether training had at most two distinct values, so that an embedding cannot help.
    """

    name: str
    center: float
    scale: PositiveFloat
    has_missing_indicator: bool = msgspec.field(name="flags_missing")
    clipped: bool = True
    sentinels: tuple[str, ...] = msgspec.field(name="missing", default=())
    training_range: tuple[float, float] | None = msgspec.field(name="seen", default=None)
    is_binary: bool = msgspec.field(name="two_valued", default=False)

    @property
    def width(self) -> int:
        return 1 + self.has_missing_indicator

    @property
    def roles(self) -> tuple[FeatureRole, ...]:
        roles: tuple[FeatureRole, ...] = "flag" if self.is_binary else "number", "flag"
        return roles[: 1 + self.has_missing_indicator]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (self.name, f"{self.name} is missing, and counts as {self.center:g}")[
            : 1 + self.has_missing_indicator
        ]

    @property
    def summary(self) -> str:
        indicator = ", with a missing indicator" if self.has_missing_indicator else ""
        return f"numeric, centered at {self.center:g}{indicator}"

    def read_numbers(self, column: Column) -> Column:
        """Return the unscaled numbers of `column`, with its sentinels missing."""
        return mask_sentinels(column, self.sentinels)

    def parse_column(self, column: Column) -> Array:
        """Return x − center, which keeps the low digits of 64-bit integers."""
        return self.read_numbers(column).compute_offsets(self.center)

    def encode(self, parsed: Array) -> list[Array]:
        is_missing, u = np.isnan(parsed), parsed / self.scale
        if self.clipped:
            u = apply_soft_clip(u)
        return [np.where(is_missing, 0, u), is_missing][: 1 + self.has_missing_indicator]

    def find_drift(self, column: Column) -> RowMask:
        """Mask the rows far outside the training range, or negative if no training value was."""
        numbers = self.read_numbers(column).to_numbers()
        if self.training_range is None:
            return np.zeros(len(numbers), bool)
        was_nonnegative = self.training_range[0] >= 0
        return find_outliers(numbers, self.training_range) | (was_nonnegative & (numbers < 0))

    def find_missing(self, column: Column) -> RowMask:
        return np.isnan(self.read_numbers(column).to_numbers())


class QuantityEncoder(NumericEncoder, frozen=True, tag="quantity", kw_only=True):
    """Encodes text such as "$1,200" or ">20" as a number, and its bound or unit as indicators.

    Each of `format.qualifiers` but the most frequent has an indicator, after the numeric features.
    """

    format: QuantityFormat

    @classmethod
    def from_encoder(cls, encoder: NumericEncoder, quantity_format: QuantityFormat) -> Self:
        """Extend an `encoder` that was fitted to the converted numbers."""
        return cls(**msgspec.structs.asdict(encoder), format=quantity_format)

    @property
    def width(self) -> int:
        return super().width + len(self.format.qualifiers[1:])

    @property
    def roles(self) -> tuple[FeatureRole, ...]:
        flags: list[FeatureRole] = ["flag" for _ in self.format.qualifiers[1:]]
        return *super().roles, *flags

    @property
    def feature_names(self) -> tuple[str, ...]:
        names = (
            f"{self.name} has {text or 'a plain number'}" for text in self.format.qualifiers[1:]
        )
        return *super().feature_names, *names

    @property
    def summary(self) -> str:
        return f"{super().summary}; numbers {self.format.description}"

    def read_numbers(self, column: Column) -> Column:
        return self._parse_rows(column)[0]

    def parse_column(self, column: Column) -> Array:
        """Return x − center and the index into `format.qualifiers`, (row_count, 2)."""
        numbers, qualifier_indices = self._parse_rows(column)
        return np.column_stack([numbers.compute_offsets(self.center), qualifier_indices])

    def encode(self, parsed: Array) -> list[Array]:
        blocks, qualifier_count = super().encode(parsed[:, :1]), len(self.format.qualifiers)
        if qualifier_count > 1:
            blocks.append(parsed[:, 1:] == np.arange(1, qualifier_count))
        return blocks

    def _parse_rows(self, column: Column) -> tuple[Column, RowIndices]:
        parsed = read_quantities(mask_sentinels(column, self.sentinels), self.format)
        numbers = Column(column.name, "numbers", parsed.numbers)
        return mask_sentinels(numbers, self.sentinels), parsed.qualifier_indices


def apply_soft_clip(u: Array) -> Array:
    """Return u / √(1 + u²/9), which lies within ±3."""
    u = np.minimum(np.maximum(u, -1e9), 1e9)  # so that u² cannot overflow
    clipped: Array = u / np.sqrt(1 + u * u / 9)
    return clipped


def invert_soft_clip(features: Array, is_clipped: Array) -> Array:
    """Return the u of `NumericEncoder` for each column of `features` that `is_clipped`."""
    # A float32 feature can round to the limit of the clip, at which u would be infinite.
    denominators = np.maximum(1 - features * features * (is_clipped / 9), 1e-8)
    unclipped: Array = features / np.sqrt(denominators)
    return unclipped


def fit_numeric_encoder(
    column: Column,
    row_indices: RowIndices,
    extremes: NDArray[np.float64],
    sentinels: tuple[str, ...],
) -> tuple[NumericEncoder, int] | None:
    """Fit a robust scaler to these rows of `column`, and to `extremes` from the table's other rows.

    Return the encoder and the number of distinct values, or None if every value is missing.
    """
    values = np.append(column.to_numbers()[row_indices], extremes)
    sorted_values = sort_present(values)
    if len(sorted_values) == 0:
        return None
    has_missing = len(sorted_values) < len(values)
    training_range = float(sorted_values[0]), float(sorted_values[-1])
    center = median = compute_quantile(sorted_values, 0.5)
    if MAX_EXACT_INTEGER <= abs(center) < 2**64:  # distinct integers may round to one float64
        offsets = column.compute_offsets(center)[row_indices]
        sorted_values = sort_present(np.append(offsets, extremes - center))
        median = compute_quantile(sorted_values, 0.5)
    distinct_count = 1 + int(np.count_nonzero(sorted_values[1:] != sorted_values[:-1]))
    scale = compute_robust_scale(sorted_values, median) if distinct_count > 1 else 0
    encoder = NumericEncoder(
        column.name,
        center,
        scale or abs(center) or 1.0,
        has_missing,
        sentinels=sentinels,
        training_range=training_range,
        is_binary=distinct_count <= 2,
    )
    return encoder, distinct_count


def compute_robust_scale(sorted_values: NDArray[np.float64], median: float) -> float:
    """Return the interquartile range, with a lower bound if most values equal the `median`.

    The bound is the median absolute deviation of the other values, up to half of the range. Unlike
    the range itself, it is insensitive to a heavy tail.
    """
    scale = compute_quantile(sorted_values, 0.75) - compute_quantile(sorted_values, 0.25)
    off_median = sorted_values[sorted_values != median]
    if len(off_median) < len(sorted_values) / 2:
        deviation = 2 * compute_quantile(np.sort(np.abs(off_median / 2 - median / 2)), 0.5)
        scale = max(scale, min(deviation, float(sorted_values[-1] / 2 - sorted_values[0] / 2)))
    return min(scale, sys.float_info.max)
