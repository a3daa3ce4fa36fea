"""The assembly of the selected features into a `Construction`."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.model.constructed import ConstructedFeatures, Operand, find_keys
from deltarule.model.heads import ColumnHead
from deltarule.model.input_order import InputOrder
from deltarule.model.trends import Trend
from deltarule.tables.features.schema import Schema
from deltarule.tabular.construction.arithmetic import (
    list_candidates,
    select_arithmetic,
)
from deltarule.tabular.construction.crosses import fit_crosses, remove_second_part, select_pairs
from deltarule.tabular.construction.operands import OperandPool
from deltarule.tabular.construction.residuals import Residuals, encode_targets
from deltarule.tabular.dataset import Fold, InMemoryDataset

MIN_ROW_COUNT = 300


@dataclass(frozen=True)
class Construction:
    """The constructed `features` for new rows, and for the rows of each cross-fitting part."""

    features: ConstructedFeatures = field(default_factory=ConstructedFeatures)
    parts: Sequence[ConstructedFeatures] = ()

    def __bool__(self) -> bool:
        return bool(self.features)

    @property
    def digest(self) -> str:
        """Identifies the features, so that a member is resumed only with those it trained on."""
        features = self.features
        pairs = [(cross.left, cross.right) for cross in features.crosses]
        description = msgspec.json.encode([features.operands, features.arithmetic, pairs])
        return f"-{hashlib.sha256(description).hexdigest()[:8]}" if features else ""

    def get_part(self, part_index: int) -> ConstructedFeatures:
        """Return the features that were learned without the rows of a part."""
        return self.parts[part_index] if self.parts else self.features

    @property
    def nested_features(self) -> list[int]:
        """The indices of the features that depend on targets: all of a cross but its count."""
        is_nested = [False] * len(self.features.arithmetic)
        for cross in self.features.crosses:
            is_nested += [True] * (cross.table.shape[1] - 1) + [False]
        return np.flatnonzero(is_nested).tolist()

    def compute_nested(
        self, rows: InMemoryDataset, schema: Schema, part_indices: IntArray
    ) -> FloatArray:
        """Return `nested_features` without each row's own part and each other part in turn.

        The shape is (row_count, part_count, feature_count).
        """
        operands, blocks = self.features.read_operands(schema.encoders, rows.inputs), []
        for index, cross in enumerate(self.features.crosses):
            cells = find_keys(cross.keys, cross.compute_keys(operands)[:, 0])
            others = np.stack([part.crosses[index].table[cells] for part in self.parts], axis=1)
            first, final = others[np.arange(len(cells)), part_indices], cross.table[cells]
            blocks.append(
                remove_second_part(*np.broadcast_arrays(first[:, None], others, final[:, None]))
            )
        return np.concatenate(blocks, axis=2)

    def expand_rows(
        self,
        rows: InMemoryDataset,
        inputs: FloatArray,
        schema: Schema,
        part_indices: IntArray | None = None,
    ) -> FloatArray:
        """Insert the features into the `inputs` of new `rows`, or of those in `part_indices`."""
        embedding = InputOrder.from_columns(schema.encoders).embedding
        operands = self.features.read_operands(schema.encoders, rows.inputs)
        width = self.features.expand_embedding(embedding).input_count
        expanded = np.empty((len(rows), width), np.float32)
        groups = np.zeros(len(rows), int) if part_indices is None else part_indices
        for group in np.unique(groups):
            features = self.features if part_indices is None else self.get_part(group)
            mask = groups == group
            expanded[mask] = features.expand_inputs(
                inputs[mask], operands[mask], embedding.numeric_count
            )
        return expanded


def construct_features(
    sample: InMemoryDataset,
    schema: Schema,
    head: ColumnHead,
    trends: Sequence[Trend],
    parts: Sequence[Fold],
    residuals: Residuals,
) -> Construction:
    """Return the features that are worth training with, given a pilot model's `residuals`."""
    if len(residuals) < MIN_ROW_COUNT or not residuals.fold_indices.any():
        return Construction()
    table, encoders = sample[residuals.row_indices].inputs, schema.encoders
    targets = encode_targets(sample, head)
    deviations = residuals.replace_with_deviations(targets[residuals.row_indices])
    pool = OperandPool.from_encoders(encoders, trends, sample.schema_options.monotonic)
    pool = pool.limit_by_relevance(table, deviations)

    values, categories = pool.numbers + pool.dates, pool.categories
    candidates = list_candidates(pool.number_scales, len(pool.dates))
    arithmetic = select_arithmetic(
        pool.read_operands(values, table), candidates, residuals, deviations
    )
    codes, code_counts = pool.read_operands(categories, table).astype(np.int64), pool.code_counts
    pairs = select_pairs(codes, code_counts, residuals, deviations)

    # Only the operands that are used are kept, in the order of their first use.
    indices: dict[Operand, int] = {}

    def register(operand: Operand) -> int:
        return indices.setdefault(operand, len(indices))

    arithmetic = [
        msgspec.structs.replace(f, left=register(values[f.left]), right=register(values[f.right]))
        for f in arithmetic
    ]
    sized_pairs = [
        ((register(categories[left]), register(categories[right])), code_counts[right])
        for left, right in pairs
    ]
    features = ConstructedFeatures(tuple(indices), tuple(arithmetic))
    if not pairs:
        return Construction(features)
    operands = features.read_operands(encoders, sample.inputs)
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    weights = weights / weights.mean()
    row_sets = [np.arange(len(sample)), *(part.train_indices for part in parts)]
    versions = (
        fit_crosses(operands, pair, code_count, targets, weights, row_sets, len(pairs))
        for pair, code_count in sized_pairs
    )
    final, *others = (replace(features, crosses=row) for row in zip(*versions, strict=True))
    return Construction(final, others)
