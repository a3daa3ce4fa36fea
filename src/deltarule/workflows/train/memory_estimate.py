"""Estimates the memory that training needs from the shape of the table.

The factors were measured and rounded up. `benchmarks/streaming.py` checks them against real peaks.
"""

import itertools
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from deltarule.engine import EmbeddingSpec
from deltarule.formulas.distribution import COLUMNS_PER_TARGET, OUTPUTS_PER_TARGET
from deltarule.tables.features.column_statistics import count_levels
from deltarule.tables.features.encoders.categorical import MAX_ONE_HOT_LEVELS, MAX_ORDINAL_LEVELS
from deltarule.tables.features.encoders.text import MAX_TEXT_LENGTH
from deltarule.tables.features.text_detection import MIN_EMBEDDED_NAME_ROWS, are_texts
from deltarule.tables.io.spill_store import TEXT_BYTES_PER_CHARACTER, SpillStore
from deltarule.tables.parsing.scalars import format_cell
from deltarule.tables.table import Column, Table
from deltarule.tables.type_reconciler import infer_column_type
from deltarule.tabular.config import TableConfig
from deltarule.tabular.construction.arithmetic import MAX_FEATURE_COUNT
from deltarule.tabular.construction.crosses import MAX_STATISTIC_COUNT, MAX_TABLE_SIZE
from deltarule.tabular.construction.operands import MAX_CATEGORY_COUNT
from deltarule.tabular.construction.residuals import MAX_TESTED_OUTPUTS
from deltarule.tabular.cross_fitting import EARLY_PART_COUNT
from deltarule.tabular.ensemble.hyperparameters import (
    EFFORT_PRESETS,
    MIN_EMBEDDED_LEVELS,
    MemberConfig,
)
from deltarule.tabular.ensemble.search import MAX_RETAINED_CONFIGS
from deltarule.tabular.ensemble.selection import SELECTION_STEP_COUNT
from deltarule.tabular.ensemble.validation import (
    MAX_VALIDATION_OUTPUTS,
    MAX_VALIDATION_ROWS,
    VALIDATED_OUTPUTS,
)
from deltarule.tabular.out_of_core.buckets import BUCKET_BYTES
from deltarule.tabular.text.memory import (
    TextMemory,
    TextSize,
    count_text_features,
    estimate_text_memory,
)

FLOAT32_BYTES = 4
ROW_OVERHEAD_BYTES = 200
MAX_BATCH_SIZE = 512
NUMERIC_INPUTS_PER_DATE, FLAGS_PER_DATE = 3, 12


class OutputCounts(NamedTuple):
    """Upper bounds on a row's predictions, and on the default model's targets and outputs.

    `validated_count` counts the outputs on which the validation loss depends.
    """

    prediction_count: int
    encoded_count: int
    network_count: int
    validated_count: int

    @classmethod
    def from_counts(cls, class_count: int, target_count: int) -> Self:
        """Return bounds for `class_count` classes and also for `target_count` numeric targets."""
        factors = 1, COLUMNS_PER_TARGET, OUTPUTS_PER_TARGET, len(VALIDATED_OUTPUTS)
        return cls(*(max(class_count, factor * target_count) for factor in factors))


@dataclass(frozen=True)
class MemoryEstimate:
    """The dimensions of a table that determine the memory of training on it.

    Attributes
    ----------
    row_count, column_count : int
        `column_count` counts the input columns.
    outputs : OutputCounts
    table_bytes : int
        The size of the parsed table in memory.
    inputs : EmbeddingSpec
        Upper bounds on the default model's inputs of each kind.
    one_hot_input_count : int
        An upper bound on a classic model's inputs.
    text_sizes : tuple of TextSize
        The size of each text column.
    code_counts : tuple of int
        Upper bounds on the levels of each categorical column.
    cross_table_size : int
        An upper bound on the values in the tables of the category crosses.
    cross_feature_count : int
        An upper bound on their features.
    """

    row_count: int
    column_count: int
    outputs: OutputCounts
    table_bytes: int
    inputs: EmbeddingSpec
    one_hot_input_count: int
    text_sizes: tuple[TextSize, ...] = ()
    code_counts: tuple[int, ...] = ()
    cross_table_size: int = 0
    cross_feature_count: int = 0

    @classmethod
    def from_store(
        cls,
        store: SpillStore,
        sample: Table,
        non_input_names: Collection[str | None],
        outputs: OutputCounts,
        declared_text_names: Collection[str] = (),
    ) -> Self:
        """Measure the input columns of `store`, whose types are inferred from `sample`."""
        types = {
            column.name: infer_column_type(column)
            for column in sample.columns
            if column.name not in non_input_names
        }
        text_sizes = {
            name: _measure_text(sample.by_name[name], store.row_count)
            for name in types
            if name in declared_text_names or (types[name] == "text" and _is_text(sample, name))
        }
        text_feature_count = len(text_sizes) * count_text_features(outputs.prediction_count)
        bounds = {
            name: store.distinct_count_bounds[name] for name in types if types[name] == "text"
        }
        # What is text in the sample is categorical in the table only if its values are frequent.
        max_name_count = max(store.row_count // MIN_EMBEDDED_NAME_ROWS, MAX_ONE_HOT_LEVELS)
        bounds |= {name: min(bounds[name], max_name_count) for name in bounds if name in text_sizes}
        level_counts = np.array(list(bounds.values()), int)
        is_embedded = level_counts >= MIN_EMBEDDED_LEVELS
        embedded_level_counts = level_counts[is_embedded]
        type_counts = Counter(types.values())
        numeric_count = type_counts["numbers"] + NUMERIC_INPUTS_PER_DATE * type_counts["dates"]
        flag_count = (
            len(store.columns_with_missing.intersection(types))
            + FLAGS_PER_DATE * type_counts["dates"]
            + int(level_counts[~is_embedded].sum())
        )
        level_count = int(np.minimum(embedded_level_counts, MAX_ORDINAL_LEVELS + 1).sum())
        one_hot_count = int(np.minimum(embedded_level_counts, MAX_ONE_HOT_LEVELS).sum())
        return cls(
            row_count=store.row_count,
            column_count=len(types),
            outputs=outputs,
            table_bytes=store.estimated_bytes,
            inputs=EmbeddingSpec(
                numeric_count + text_feature_count,
                flag_count,
                len(embedded_level_counts),
                level_count,
            ),
            one_hot_input_count=numeric_count + flag_count + one_hot_count,
            text_sizes=tuple(text_sizes.values()),
            code_counts=tuple(level_counts.tolist()),
        )

    def add_constructed_features(self) -> Self:
        """Return the estimate with as many constructed features as the columns allow."""
        inputs, width = self.inputs, min(self.outputs.prediction_count, MAX_TESTED_OUTPUTS) + 1
        largest_counts = sorted(self.code_counts)[-MAX_CATEGORY_COUNT:]
        cell_counts = sorted(
            min(left * right, self.row_count)
            for left, right in itertools.combinations(largest_counts, 2)
        )[-(MAX_STATISTIC_COUNT // width) :]
        expanded = replace(
            inputs,
            numeric_count=inputs.numeric_count + min(inputs.numeric_count, MAX_FEATURE_COUNT),
            flag_count=inputs.flag_count + width * len(cell_counts),
        )
        table_size = min(width * sum(cell_counts), MAX_TABLE_SIZE)
        return replace(
            self,
            inputs=expanded,
            cross_table_size=table_size,
            cross_feature_count=width * len(cell_counts),
        )

    def estimate_text_bytes(self, config: TableConfig, row_count: int) -> TextMemory:
        """Return the memory for the text columns' models, with `row_count` rows in memory."""
        part_count = EFFORT_PRESETS[config.effort].fold_count
        part_count += 0 if config.time is None else EARLY_PART_COUNT
        return estimate_text_memory(
            self.text_sizes, self.row_count, row_count, self.outputs.prediction_count, part_count
        )

    def estimate_data_bytes(self, row_count: int) -> int:
        """Return the memory for the default model to hold `row_count` parsed and encoded rows."""
        encoded_bytes = (
            8 * self.inputs.input_count + 12 * self.outputs.encoded_count + ROW_OVERHEAD_BYTES
        )
        return int(row_count * (2 * self.table_bytes / self.row_count + encoded_bytes))

    def estimate_nested_bytes(self, config: TableConfig) -> int:
        """Return the memory for each fold's nested features, if the whole table is in memory."""
        text_count = len(self.text_sizes) * count_text_features(self.outputs.prediction_count)
        row_size = EFFORT_PRESETS[config.effort].fold_count * (
            text_count + self.cross_feature_count
        )
        return 2 * FLOAT32_BYTES * self.row_count * row_size

    def estimate_classic_bytes(self) -> int:
        """Return the memory for a classic model to train on the whole table."""
        encoded_bytes = (
            24 * (self.one_hot_input_count + self.outputs.prediction_count) + ROW_OVERHEAD_BYTES
        )
        return 3 * self.table_bytes + self.row_count * encoded_bytes

    def estimate_search_bytes(
        self, config: TableConfig, validation_size: int = 0
    ) -> tuple[int, int]:
        """Return the memory for the retained members and the model file, and that per thread."""
        preset = EFFORT_PRESETS[config.effort]
        fold_count = preset.fold_count
        members = preset.list_member_configs(self.column_count, config.time_limit is not None)
        network_sizes = sorted(map(self._estimate_network_bytes, members))
        validation_rows = min(
            MAX_VALIDATION_ROWS, validation_size or self.row_count // fold_count + 1
        )
        output_bytes = FLOAT32_BYTES * min(
            validation_rows * self.outputs.network_count, MAX_VALIDATION_OUTPUTS
        )
        # With a time split, each member also has a network that is refitted on all rows.
        network_count = 1 if config.time is None else 2
        member_bytes = network_count * (sum(network_sizes) // len(members)) + 2 * output_bytes
        retained_count = fold_count * min(len(members), MAX_RETAINED_CONFIGS + 2)
        model_file_bytes = 3 * fold_count * sum(network_sizes[-SELECTION_STEP_COUNT:])
        batch_bytes = 3 * FLOAT32_BYTES * MAX_BATCH_SIZE * self.inputs.feature_count
        loss_bytes = output_bytes * self.outputs.validated_count // self.outputs.network_count
        validation_bytes = 2 * output_bytes + 6 * loss_bytes
        thread_bytes = 12 * network_sizes[-1] + batch_bytes + 4 * BUCKET_BYTES + validation_bytes
        # One table for each part, one for new rows, and the copies that saving makes.
        table_count = fold_count + 4 + (0 if config.time is None else EARLY_PART_COUNT)
        cross_bytes = FLOAT32_BYTES * self.cross_table_size * table_count
        return 2 * retained_count * member_bytes + model_file_bytes + cross_bytes, thread_bytes

    def _estimate_network_bytes(self, member: MemberConfig) -> int:
        """Return the size of one network, with a fixed allowance for alignment.

        The backend's exact size depends on the processor. The plan must not, because it decides
        between two storage modes that give different models.
        """
        spec = member.build_network_spec(self.inputs, self.row_count, self.outputs.network_count)
        assert spec.embedding
        widths = np.array(spec.widths) + 16
        embedding_size = sum(rows * (columns + 8) for rows, columns in spec.embedding.matrix_shapes)
        return FLOAT32_BYTES * int(widths[:-1] @ widths[1:] + embedding_size)


def _is_text(sample: Table, name: str) -> bool:
    return are_texts(count_levels(sample.by_name[name], np.arange(sample.row_count)))


def _measure_text(column: Column, row_count: int) -> TextSize:
    """Return the size of `row_count` rows like those of `column`."""
    text = "".join(column.map(lambda cell: format_cell(cell)[:MAX_TEXT_LENGTH], object)) or " "
    byte_count = len(text.encode(errors="replace"))
    return TextSize(byte_count * row_count / len(column), byte_count / len(text))


def estimate_sample_row_bytes(sample: Table, output_count: int) -> float:
    """Return the memory of one row of an out-of-core table's in-memory sample.

    It depends on the values in `sample`, and not on the types that their chunks were parsed as.
    """

    def estimate_cell_bytes(column: Column) -> float:
        if column.kind != "text" or column.is_numeric:
            return 12
        mean_length = column.map(lambda cell: len(format_cell(cell)), int).mean()
        one_hot_bytes = FLOAT32_BYTES * min(len(column.values), MIN_EMBEDDED_LEVELS)
        return float(8 + TEXT_BYTES_PER_CHARACTER * mean_length + one_hot_bytes)

    return sum(map(estimate_cell_bytes, sample.columns)) + 8 * output_count
