"""Encoders that convert a column to network inputs. They are stored in model files.

Encoding has two steps. `parse_column` gives one number per row, or several for a quantity or a
text, and `encode` maps those, as a matrix, to blocks of feature columns. The exporters trace
`encode` with symbolic arrays, so it must use only whole-array arithmetic.

Every encoder has a `width` (its number of features), the `roles` and `feature_names` of those
features, and a one-line `summary`.
"""

from collections.abc import Collection, Sequence
from typing import TypeAlias

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.errors import RowError, map_row_indices, quote_value
from deltarule.tables.features.column_errors import merge_column_errors
from deltarule.tables.features.encoders.categorical import (
    UNKNOWN_LEVEL,
    CategoricalEncoder,
    OneHotEncoder,
    OrdinalEncoder,
    hash_level,
)
from deltarule.tables.features.encoders.common import FeatureRole
from deltarule.tables.features.encoders.datetimes import DatetimeEncoder
from deltarule.tables.features.encoders.numeric import (
    NumericEncoder,
    PassthroughEncoder,
    QuantityEncoder,
)
from deltarule.tables.features.encoders.text import TextEncoder
from deltarule.tables.table import Table, match_column_names

__all__ = [
    "UNKNOWN_LEVEL",
    "CategoricalEncoder",
    "DatetimeEncoder",
    "Encoder",
    "FeatureRole",
    "NumericEncoder",
    "OneHotEncoder",
    "OrdinalEncoder",
    "PassthroughEncoder",
    "QuantityEncoder",
    "TextEncoder",
    "encode_table",
    "hash_level",
    "match_encoder_names",
]

Encoder: TypeAlias = (
    PassthroughEncoder
    | NumericEncoder
    | QuantityEncoder
    | DatetimeEncoder
    | OneHotEncoder
    | OrdinalEncoder
    | TextEncoder
)


def match_encoder_names(encoders: Sequence[Encoder], names: Collection[str]) -> list[str]:
    """Return the column name in `names` that each encoder reads."""
    hint = "The model needs every column that it was trained on."
    return match_column_names([encoder.name for encoder in encoders], names, hint)


def encode_table(encoders: Sequence[Encoder], table: Table, dtype: np.dtype) -> FloatArray:
    """Return the features of `table`, of shape (row_count, total width of `encoders`).

    Columns are matched by name, and those that no encoder reads are ignored.
    """
    features = np.empty((table.row_count, sum(encoder.width for encoder in encoders)), dtype)
    offset, names = 0, match_encoder_names(encoders, table.by_name)
    errors: dict[str, RowError] = {}
    with np.errstate(over="ignore"), map_row_indices(table.source_indices):
        for encoder, name in zip(encoders, names, strict=True):
            column = table.by_name[name]
            column.raise_if_unsupported()
            try:
                parsed = encoder.parse_column(column)
                for block in encoder.encode(parsed if parsed.ndim == 2 else parsed[:, None]):
                    features[:, offset : offset + block.shape[1]] = block
                    offset += block.shape[1]
                if isinstance(encoder, PassthroughEncoder):
                    _validate_finite(name, features[:, offset - 1])
            except RowError as error:
                errors[name] = error
        if errors:
            raise merge_column_errors(errors)
    return features


def _validate_finite(name: str, numbers: FloatArray) -> None:
    if (is_invalid := ~np.isfinite(numbers)).any():
        raise RowError(
            "Row ",
            is_invalid.argmax(),
            f" of column {quote_value(name)} is empty or too large for {numbers.dtype}. A model "
            "trained on arrays needs a finite number in every cell.",
            value=float(numbers[is_invalid.argmax()]),
        )
