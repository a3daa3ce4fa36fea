"""Reorders encoded columns into the input order of an embedding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import EmbeddingSpec
from deltarule.tables.features.encoders import Encoder, FeatureRole, OrdinalEncoder


@dataclass(frozen=True)
class InputOrder:
    """Maps features in column order to numeric values, then flags, then category codes.

    Attributes
    ----------
    permutation : ndarray of shape (input_count,)
        For each input of the embedding, the index of its encoded feature.
    level_offsets : ndarray of shape (categorical_count,)
        For each categorical column, the index of its first row in the shared table of levels.
    embedding : EmbeddingSpec
        The input counts only. Each ensemble member chooses its own basis functions.
    """

    permutation: IntArray
    level_offsets: IntArray
    embedding: EmbeddingSpec

    @classmethod
    def from_columns(cls, columns: Sequence[Encoder]) -> Self:
        """Build the order from the roles of the encoders' features."""
        ranks = [get_args(FeatureRole).index(role) for column in columns for role in column.roles]
        sizes = [column.code_count for column in columns if isinstance(column, OrdinalEncoder)]
        embedding = EmbeddingSpec(
            numeric_count=ranks.count(0),
            flag_count=ranks.count(1),
            categorical_count=len(sizes),
            level_count=sum(sizes),
        )
        return cls(np.argsort(ranks, kind="stable"), np.cumsum([0, *sizes])[:-1], embedding)

    def reorder_inputs(self, features: FloatArray) -> FloatArray:
        """Return a permuted copy of `features`, with `level_offsets` added to the codes."""
        inputs = features.take(self.permutation, axis=1)
        inputs[:, len(self.permutation) - len(self.level_offsets) :] += self.level_offsets
        return inputs
