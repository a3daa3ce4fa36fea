"""The trained model, which is all that storage, exporters, reports and commands depend on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import msgspec
import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import EmbeddingSpec
from deltarule.errors import InputError, map_row_indices
from deltarule.model.constructed import ConstructedFeatures
from deltarule.model.heads import DistributionHead, Head, RegressionHead
from deltarule.model.input_order import InputOrder
from deltarule.model.network import Network
from deltarule.model.trends import Extrapolator, Trend
from deltarule.tables.features.drift import DriftMonitor
from deltarule.tables.features.encoders import Encoder, PassthroughEncoder, encode_table
from deltarule.tables.file_layout import FileLayout
from deltarule.tables.record import Record
from deltarule.tables.table import Table

DecodeOutputs: TypeAlias = Callable[[FloatArray], FloatArray]
StopReason: TypeAlias = Literal[
    "no_improvement",
    "converged",
    "max_iter",
    "max_fun",
    "line_search",
    "time_limit",
    "callback",
    "interrupted",
    "diverged",
]


class History(Record, frozen=True):
    """The learning curves, with one value per epoch, and the reason that training stopped."""

    losses: tuple[float, ...] = ()
    validation_scores: tuple[float, ...] = ()
    processed_row_count: int = msgspec.field(name="n_rows_seen", default=0)
    validation_losses: tuple[float, ...] = ()
    stop_reason: StopReason | None = None


@dataclass(frozen=True)
class Model:
    """Encodes a table's columns, averages the member networks' outputs, and decodes the mean.

    Attributes
    ----------
    columns : tuple of Encoder
        One encoder per input column. It is empty for a model that was trained on an unnamed matrix,
        which takes a table's columns by position.
    members : tuple of Network
    head : Head
    history : History
    excluded_columns : mapping of str to str
        The training table's unused columns, each with the reason.
    state_tensors : mapping of str to ndarray
        What the training algorithm needs, besides the weights, to resume.
    file_layout : FileLayout or None
        The format of the training file, if there was one.
    member_weights : tuple of float
        The weights of the members in the mean. If it is empty, they are equal.
    residuals : ndarray of shape (row_count, target_count) or None
        The calibration scores that `model.quantiles` defines, each column in ascending order.
    target_sentinels : tuple of str
        The values that denote a missing target.
    column_names : tuple of str
        The input columns of a table model's training table, in order.
    weight_column : str or None
        The column of the training table that held the sample weights.
    trends : tuple of Trend
        The inputs along which predictions continue beyond the training range.
    constructed : ConstructedFeatures
        The extra inputs of the members that take more than `encoded_width`.
    """

    columns: tuple[Encoder, ...]
    members: tuple[Network, ...]
    head: Head
    history: History
    excluded_columns: Mapping[str, str] = field(default_factory=dict)
    state_tensors: Mapping[str, FloatArray] = field(default_factory=dict)
    file_layout: FileLayout | None = None
    member_weights: tuple[float, ...] = ()
    residuals: FloatArray | None = None
    target_sentinels: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()
    weight_column: str | None = None
    trends: tuple[Trend, ...] = ()
    constructed: ConstructedFeatures = field(default_factory=ConstructedFeatures)

    def __post_init__(self) -> None:
        head, weights = self.head, self.member_weights
        if not self.members:
            raise ValueError("members must contain at least one network")
        if weights and (len(weights) != len(self.members) or min(weights) <= 0):
            raise ValueError(
                f"member_weights must have {len(self.members)} positive value(s), not {weights}"
            )
        target_count = head.target_count if isinstance(head, RegressionHead) else head.output_count
        if self.residuals is not None and self.residuals.shape[1:] != (target_count,):
            raise ValueError(
                f"residuals must have {target_count} column(s), but its shape is "
                f"{self.residuals.shape}"
            )
        if self.residuals is not None and not len(self.residuals):
            raise ValueError("residuals must have at least one row")
        input_counts = {self.encoded_width}
        if self.constructed:
            self.constructed.validate_columns(self.columns)
            if self.input_order is None:
                raise ValueError("constructed features require members with an embedding")
            embedding = self.constructed.expand_embedding(self.input_order.embedding)
            input_counts.add(embedding.input_count)
        for member in self.members:
            if not (
                member.input_count in input_counts
                and member.widths[-1] == head.output_count
                and (isinstance(head, RegressionHead) or member.activations[-1] == head.activation)
                and self._matches_embedding(member.embedding)
            ):
                raise ValueError(f"{member} does not match the model's columns and head")
        if self.trends and not (
            isinstance(head, DistributionHead)
            and all(len(trend.targets) == target_count for trend in self.trends)
            and self.extrapolator
        ):
            raise ValueError("trends do not match the model's columns and head")

    @classmethod
    def from_estimator(cls, estimator: Any) -> "Model":
        """Return the model of a fitted estimator, a `ThresholdUnit`, a `Network` or a `Model`."""
        if isinstance(estimator, Network):
            head = RegressionHead.create_unscaled(estimator.widths[-1])
            return cls((), (estimator,), head, History())
        if isinstance(model := getattr(estimator, "model_", estimator), Model):
            return model
        raise InputError(f"Expected a fitted model from deltarule, but got {estimator!r:.80}.")

    def _matches_embedding(self, embedding: EmbeddingSpec | None) -> bool:
        if embedding is None or self.input_order is None:
            return embedding is None and self.input_order is None
        expected = self.input_order.embedding
        return (
            embedding.categorical_count == expected.categorical_count
            and embedding.level_count == expected.level_count
        )

    @cached_property
    def encoded_width(self) -> int:
        """The number of features that the encoders give."""
        return sum(column.width for column in self.columns) or self.members[0].input_count

    @cached_property
    def input_order(self) -> InputOrder | None:
        """The order in which the members' embeddings take the features, if they have any."""
        has_embedding = self.members[0].embedding and self.columns
        return InputOrder.from_columns(self.columns) if has_embedding else None

    @cached_property
    def extrapolator(self) -> Extrapolator | None:
        """The `trends` for the networks' inputs, if there are any."""
        if not self.trends or self.input_order is None:
            return None
        return Extrapolator(self.trends, self.columns, self.input_order.permutation)

    @cached_property
    def input_column_indices(self) -> IntArray:
        """For each column of `encode_inputs`, the index of the column that it encodes."""
        indices = np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])
        indices = indices[self.input_order.permutation] if self.input_order else indices
        return np.array([*indices, *(op.column_index for op in self.constructed.operands)], np.intp)

    @property
    def constructed_names(self) -> list[str]:
        """The name of each constructed feature."""
        return self.constructed.list_names(self.columns)

    @cached_property
    def requires_encoding(self) -> bool:
        """Whether any column is transformed before it reaches the networks."""
        return not all(isinstance(column, PassthroughEncoder) for column in self.columns)

    @property
    def effective_member_weights(self) -> tuple[float, ...]:
        """`member_weights`, or equal weights if there are none."""
        if self.member_weights and len(self.members) > 1:
            return self.member_weights
        return (1 / len(self.members),) * len(self.members)

    def get_state_tensor(self, key: str, shape: tuple[int, ...]) -> FloatArray:
        """Return `state_tensors[key]`, or raise `InputError` unless it exists with `shape`."""
        if key not in self.state_tensors or self.state_tensors[key].shape != shape:
            raise InputError(
                f"Cannot resume training: the model has no state tensor {key!r} of shape {shape}. "
                "Fit it again."
            )
        return self.state_tensors[key]

    def encode_inputs(self, table: Table) -> FloatArray:
        """Return the `encoded_width` inputs of the networks, then any operands of `constructed`."""
        network = self.members[0]
        columns = self.columns or tuple(map(PassthroughEncoder, table.by_name))
        if not self.columns and len(columns) != network.widths[0]:
            raise InputError(
                f"The model was trained on {network.widths[0]} unnamed columns, but the table has "
                f"{len(columns)}. Pass only those columns, in the same order."
            )
        features = encode_table(columns, table, network.dtype)
        inputs = self.input_order.reorder_inputs(features) if self.input_order else features
        return self.append_operands(inputs, table)

    def append_operands(self, inputs: FloatArray, table: Table) -> FloatArray:
        """Return the encoded `inputs` of `table`, followed by any operands of `constructed`."""
        if not self.constructed:
            return inputs
        return np.hstack([inputs, self.constructed.read_operands(self.columns, table)])

    def compute_outputs(self, inputs: FloatArray, thread_count: int | None = None) -> FloatArray:
        """Return the weighted mean of the members' outputs, (row_count, output_count).

        With trends, their columns follow, as `DistributionHead` describes. Raises `RowError` for a
        row that overflows, so the result is always finite.
        """
        operands = None
        if self.constructed:
            inputs, operands = np.hsplit(inputs, [self.encoded_width])
            inputs = np.ascontiguousarray(inputs)
        if extrapolator := self.extrapolator:
            clamped_inputs = extrapolator.clamp_inputs(inputs)
            mean = self._average_members(clamped_inputs, operands, thread_count)
            return extrapolator.append_outputs(mean, inputs, clamped_inputs)
        return self._average_members(inputs, operands, thread_count)

    def _average_members(
        self, inputs: FloatArray, operands: FloatArray | None, thread_count: int | None
    ) -> FloatArray:
        expanded = inputs
        if operands is not None:
            assert self.input_order
            numeric_count = self.input_order.embedding.numeric_count
            expanded = self.constructed.expand_inputs(inputs, operands, numeric_count)

        def predict_member(member: Network) -> FloatArray:
            member_inputs = expanded if member.input_count > self.encoded_width else inputs
            return member.predict(member_inputs, thread_count, check_finite=True)

        mean = predict_member(self.members[0])
        if len(self.members) > 1:
            weights = self.effective_member_weights
            mean *= weights[0]
            for member, weight in zip(self.members[1:], weights[1:], strict=True):
                mean += weight * predict_member(member)
        return mean

    def predict(
        self, table: Table, thread_count: int | None = None, decode: DecodeOutputs | None = None
    ) -> FloatArray:
        """Return each row's class scores or target values, and log any drift in `table`.

        `decode` replaces the head's `decode_outputs`.
        """
        inputs = self.encode_inputs(table)
        DriftMonitor(self.columns).update(table).log_warnings()
        with map_row_indices(table.source_indices):
            return (decode or self.head.decode_outputs)(self.compute_outputs(inputs, thread_count))
