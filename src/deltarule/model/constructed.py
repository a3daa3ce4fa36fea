"""Constructed features: functions of two columns, which some member networks take as extra inputs.

They are computed from *operands*, one float32 value per column involved. Operands travel beside the
encoded inputs, so that permuting a column also changes the features that are built on it.
The exporters trace `expand_inputs`, so it uses whole-array arithmetic.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from deltarule.array_types import FloatArray
from deltarule.engine import EmbeddingSpec
from deltarule.tables.features.encoders import (
    CategoricalEncoder,
    DatetimeEncoder,
    Encoder,
    NumericEncoder,
    match_encoder_names,
)
from deltarule.tables.features.encoders.numeric import apply_soft_clip
from deltarule.tables.record import PositiveFloat, Record
from deltarule.tables.table import Table

Index: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]
Operator: TypeAlias = Literal["-", "/", "+", "*"]
LookUpRows: TypeAlias = Callable[[NDArray[np.int32], FloatArray, Any], Any]

OPERATORS: dict[Operator, np.ufunc] = {
    "-": np.subtract,
    "/": np.divide,
    "+": np.add,
    "*": np.multiply,
}
MAX_OPERAND = 1e38  # finite in float32


class Operand(Record, frozen=True):
    """What the encoder at `column_index` parses, plus `offset`, clipped to `bounds`.

    That is a number, a date's seconds from a common origin, or a level's code, with 0 for unknown.
    """

    column_index: Index
    offset: float
    bounds: tuple[float, float] = (-MAX_OPERAND, MAX_OPERAND)

    def convert_parsed(self, parsed: Any) -> Any:
        """Return the operand, (row_count, 1), for a matrix from the encoder's `parse_column`."""
        value = parsed[:, :1].astype(np.float64) + self.offset
        return np.where(np.isnan(value), np.nan, np.clip(value, *self.bounds)).astype(np.float32)


class ArithmeticFeature(Record, frozen=True):
    """The operands at `left` and `right`, combined by `operator` and scaled as numbers are."""

    operator: Operator
    left: Index
    right: Index
    center: float
    scale: PositiveFloat


@dataclass(frozen=True)
class CategoryCross:
    """Target statistics for each *cell*: a pair of the codes at the operands `left` and `right`.

    Attributes
    ----------
    right_code_count : int
        A cell's key is left code · `right_code_count` + right code.
    keys : ndarray of shape (cell_count,)
        The keys that occurred in training, in ascending order.
    table : ndarray of shape (cell_count + 1, feature_count)
        The features of each key, then those of any other.
    """

    left: int
    right: int
    right_code_count: int
    keys: NDArray[np.int32]
    table: FloatArray

    def __post_init__(self) -> None:
        keys, table = self.keys, self.table
        if not (keys.ndim == 1 and table.ndim == 2 and 0 < len(keys) == len(table) - 1):
            raise ValueError(f"keys {keys.shape} and table {table.shape} have inconsistent shapes")

    def compute_keys(self, operands: Any) -> Any:
        """Return each row's key, (row_count, 1)."""
        left, right = (operands[:, i : i + 1].astype(np.int64) for i in (self.left, self.right))
        return left * self.right_code_count + right


def find_keys(sorted_keys: NDArray[np.int32], keys: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return the index of each of `keys` in `sorted_keys`, or `len(sorted_keys)` if absent."""
    indices = sorted_keys.searchsorted(keys.astype(np.int32))
    return np.where(sorted_keys.take(indices, mode="clip") == keys, indices, len(sorted_keys))


def look_up_rows(sorted_keys: NDArray[np.int32], table: FloatArray, keys: Any) -> FloatArray:
    """Return the row of `table` for each of `keys`, (row_count, 1). The last is for absent keys."""
    return table.take(find_keys(sorted_keys, keys[:, 0]), axis=0)


@dataclass(frozen=True)
class ConstructedFeatures:
    """The `arithmetic` features and category `crosses` of a model, and their `operands`."""

    operands: tuple[Operand, ...] = ()
    arithmetic: tuple[ArithmeticFeature, ...] = ()
    crosses: tuple[CategoryCross, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.operands)

    def validate_columns(self, columns: Sequence[Encoder]) -> None:
        """Raise `ValueError` unless every feature is built on encoders of the right type."""
        encoders = dict(enumerate(columns))
        operands = {
            i: encoders.get(operand.column_index) for i, operand in enumerate(self.operands)
        }
        indices_by_type: dict[Any, list[int]] = {
            NumericEncoder | DatetimeEncoder: [
                i for f in self.arithmetic for i in (f.left, f.right)
            ],
            CategoricalEncoder: [i for cross in self.crosses for i in (cross.left, cross.right)],
        }
        if set(operands) != set(itertools.chain(*indices_by_type.values())) or not all(
            isinstance(operands[index], expected_type)
            for expected_type, indices in indices_by_type.items()
            for index in indices
        ):
            raise ValueError("the constructed features do not match the model's columns")

    def list_names(self, columns: Sequence[Encoder]) -> list[str]:
        """Return a name such as "debt / assets" for each feature, and "city & job" for a cross."""
        names = [columns[operand.column_index].name for operand in self.operands]
        return [
            *(f"{names[f.left]} {f.operator} {names[f.right]}" for f in self.arithmetic),
            *(f"{names[cross.left]} & {names[cross.right]}" for cross in self.crosses),
        ]

    def read_operands(self, columns: Sequence[Encoder], table: Table) -> FloatArray:
        """Return the operands of `table`, (row_count, operand_count)."""
        encoders = [columns[operand.column_index] for operand in self.operands]
        names = match_encoder_names(encoders, table.by_name)
        values = np.empty((table.row_count, len(names)), np.float32, order="F")
        for index, (operand, encoder) in enumerate(zip(self.operands, encoders, strict=True)):
            parsed = encoder.parse_column(table.by_name[names[index]])
            values[:, index : index + 1] = operand.convert_parsed(np.column_stack([parsed]))
        return values

    def expand_embedding(self, embedding: EmbeddingSpec) -> EmbeddingSpec:
        """Return the input counts after `expand_inputs`."""
        statistic_count = sum(cross.table.shape[1] for cross in self.crosses)
        return replace(
            embedding,
            numeric_count=embedding.numeric_count + len(self.arithmetic),
            flag_count=embedding.flag_count + statistic_count,
        )

    def expand_inputs(
        self, inputs: Any, operands: Any, numeric_count: int, look_up: LookUpRows = look_up_rows
    ) -> Any:
        """Insert the features after the `numeric_count` numeric columns of `inputs`.

        `inputs` is in `InputOrder`. So arithmetic features are numeric, and statistics are flags.
        """
        blocks = [self.compute_arithmetic(operands).astype(inputs.dtype)] if self.arithmetic else []
        blocks += [look_up(c.keys, c.table, c.compute_keys(operands)) for c in self.crosses]
        before = [inputs[:, :numeric_count]] if numeric_count else []
        after = [inputs[:, numeric_count:]] if numeric_count < inputs.shape[-1] else []
        return np.hstack([*before, *blocks, *after])

    def compute_arithmetic(self, operands: Any) -> Any:
        """Return the scaled `arithmetic` features. A missing operand, or 0 / 0, gives 0."""
        operands, blocks = operands.astype(np.float64), []
        with np.errstate(all="ignore"):
            for operator, left, right, centers, scales in self._operator_groups:
                values = OPERATORS[operator](operands[:, left], operands[:, right])
                scaled = apply_soft_clip((values - centers) / scales)
                blocks.append(np.where(np.isnan(values), 0, scaled))
        return np.hstack(blocks)

    @cached_property
    def _operator_groups(self) -> list[tuple[Any, ...]]:
        """For each run of features with one operator: it, then their other fields as arrays."""
        groups = []
        for operator, run in itertools.groupby(self.arithmetic, lambda feature: feature.operator):
            fields = zip(*((f.left, f.right, f.center, f.scale) for f in run), strict=True)
            groups.append((operator, *map(np.array, fields)))
        return groups
