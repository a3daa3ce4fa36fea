"""The steps before the search: split into folds, learn from text, encode, detect trends."""

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import ArrayDataset, EmbeddingSpec
from deltarule.model.heads import ClassificationHead, ColumnHead, DistributionHead
from deltarule.model.input_order import InputOrder
from deltarule.model.model import Model
from deltarule.model.trends import Trend
from deltarule.tables.features.schema import Schema
from deltarule.tabular.config import TableConfig
from deltarule.tabular.construction.features import Construction
from deltarule.tabular.cross_fitting import CrossFitting
from deltarule.tabular.dataset import AssignFolds, Dataset, Fold, InMemoryDataset
from deltarule.tabular.decision import configure_decision
from deltarule.tabular.distribution import build_distribution_head
from deltarule.tabular.duplicates import Duplicates, find_duplicates, group_for_cross_validation
from deltarule.tabular.ensemble.initialization import compute_quantiles
from deltarule.tabular.ensemble.member import EnsembleData
from deltarule.tabular.ensemble.monotonic import compute_input_signs
from deltarule.tabular.ensemble.selection import WeightedEnsemble
from deltarule.tabular.ensemble.validation import ValidationSet
from deltarule.tabular.ensemble.validation_plan import ValidationPlan
from deltarule.tabular.out_of_core.dataset import DiskDataset
from deltarule.tabular.splitting import create_folds
from deltarule.tabular.text import DiskRows, TextFit, fit_text_columns
from deltarule.tabular.trends.detection import detect_trends, restrict_trends

TEXT_TIME_FRACTION = 0.3  # of the time that remains


@dataclass(frozen=True)
class PreparedDataset:
    """A `dataset` with all that is decided before any network trains.

    Attributes
    ----------
    schema : Schema
        The encoders for new rows. `text_fit` has those for the training rows.
    inputs : ndarray of shape (sample_size, input_count)
        The encoded sample, in `InputOrder`.
    duplicates, has_ungrouped_duplicate
        The duplicates in the sample, and a mask of those that the folds may separate.
    folds : list of Fold
        The folds of the sample. `assign_folds` gives those of any chunk.
    fold_trends : list of tuple of Trend
        With times, a fold's validation rows are beyond the range on which its networks train.
    seed : int
        Seeds every call of `open_data`, so that all have the same buckets on disk.
    """

    dataset: Dataset
    head: ColumnHead
    schema: Schema
    text_fit: TextFit
    inputs: FloatArray
    input_signs: IntArray | None
    duplicates: Duplicates
    has_ungrouped_duplicate: NDArray[np.bool_]
    folds: list[Fold]
    assign_folds: AssignFolds
    cross_fitting: CrossFitting
    trends: tuple[Trend, ...]
    fold_trends: list[tuple[Trend, ...]]
    plan: ValidationPlan
    seed: int

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        config: TableConfig,
        schema: Schema,
        validation: InMemoryDataset | None,
        fold_count: int,
        generator: np.random.Generator,
        thread_count: int,
        deadline: float,
    ) -> Self:
        """Prepare `dataset`, whose `schema` has unfitted text encoders."""
        sample = dataset.sample
        head: ColumnHead
        if isinstance(sample.head, ClassificationHead):
            head = configure_decision(sample.head, config)
        else:
            head = build_distribution_head(dataset, config)
        inputs = _reorder_inputs(schema, sample.encode_inputs(schema))
        duplicates = find_duplicates(inputs)
        grouped_sample, has_ungrouped_duplicate = group_for_cross_validation(sample, duplicates)
        folds = create_folds(grouped_sample, fold_count, generator)
        assign_folds = dataset.extend_folds(folds, fold_count, generator)

        cross_fitting = CrossFitting.from_folds(sample, folds)
        text_deadline = TEXT_TIME_FRACTION * deadline + (1 - TEXT_TIME_FRACTION) * time.monotonic()
        all_rows = _create_disk_rows(dataset, assign_folds, cross_fitting)
        text_fit = fit_text_columns(
            sample, schema, head, cross_fitting.parts, thread_count, text_deadline, all_rows
        )
        if text_fit.schema is not schema:
            schema, part_indices = text_fit.schema, cross_fitting.assign_parts(sample, folds)
            inputs = _reorder_inputs(schema, text_fit.encode_out_of_fold(sample, part_indices))

        input_signs = compute_input_signs(config, schema, head)
        trends: tuple[Trend, ...] = ()
        if isinstance(head, DistributionHead):
            detected = detect_trends(sample, inputs, schema, head, config.time, input_signs)
            trends, schema, head = detected.trends, detected.schema, detected.head
        fold_trends = [
            trends if sample.times is None else restrict_trends(trends, inputs, indices, schema)
            for indices, _ in folds
        ]
        plan = ValidationPlan.from_folds(
            sample, inputs, validation, schema, head, folds, fold_trends, generator
        )
        return cls(
            dataset=dataset,
            head=head,
            schema=schema,
            text_fit=replace(text_fit, schema=schema),
            inputs=inputs,
            input_signs=input_signs,
            duplicates=duplicates,
            has_ungrouped_duplicate=has_ungrouped_duplicate,
            folds=folds,
            assign_folds=assign_folds,
            cross_fitting=cross_fitting,
            trends=trends,
            fold_trends=fold_trends,
            plan=plan,
            seed=int(generator.integers(2**63)),
        )

    @functools.cached_property
    def embedding(self) -> EmbeddingSpec:
        """The number of `inputs` of each kind."""
        return InputOrder.from_columns(self.schema.encoders).embedding

    def encode_rows(
        self,
        chunk: InMemoryDataset,
        folds: Sequence[Fold],
        construction: Construction | None = None,
    ) -> ArrayDataset:
        """Encode training rows, whose folds are `folds`, without use of their own targets."""
        part_indices = self.cross_fitting.assign_parts(chunk, folds)
        inputs = self.inputs
        if chunk is not self.dataset.sample:
            features = self.text_fit.encode_out_of_fold(chunk, part_indices)
            inputs = _reorder_inputs(self.schema, features)
        if construction:
            inputs = construction.expand_rows(chunk, inputs, self.schema, part_indices)
        return ArrayDataset(inputs, self.head.encode_targets(chunk.targets).astype(np.float32))

    def _list_nested_inputs(self, construction: Construction) -> list[int]:
        """Return the indices of the inputs that differ by fold, as `CrossFitting` explains."""
        if self.dataset.sample.times is not None:  # no training row learns from a later one
            return []
        permutation = InputOrder.from_columns(self.schema.encoders).permutation
        text_indices = np.argsort(permutation)[self.text_fit.nested_features].tolist()
        start = self.embedding.numeric_count
        return [*text_indices, *(start + index for index in construction.nested_features)]

    def _encode_rows_by_fold(
        self, chunk: InMemoryDataset, folds: Sequence[Fold], construction: Construction
    ) -> ArrayDataset:
        """Return `encode_rows`, followed by each fold's version of the nested inputs."""
        encoded = self.encode_rows(chunk, folds, construction)
        if not (indices := self._list_nested_inputs(construction)):
            return encoded
        blocks: list[FloatArray] = []
        if count := len(self.text_fit.nested_features):
            scores = encoded.inputs[:, None, indices[:count]]
            blocks.append(scores + self.text_fit.compute_part_effects(chunk))
        if construction.nested_features:
            part_indices = self.cross_fitting.assign_parts(chunk, folds)
            blocks.append(construction.compute_nested(chunk, self.schema, part_indices))
        versions = np.concatenate(blocks, axis=2).reshape(len(chunk), -1)
        return replace(encoded, inputs=np.hstack([encoded.inputs, versions]))

    @contextlib.contextmanager
    def open_data(self, construction: Construction) -> Iterator[EnsembleData]:
        """Provide the data of members that take the features of `construction`, if it has any."""
        sample, plan, generator = self.dataset.sample, self.plan, np.random.default_rng(self.seed)
        encode_chunk = functools.partial(self._encode_rows_by_fold, construction=construction)
        # The sample of a table on disk is not trained on, so it needs no versions by fold.
        encode_sample = self._encode_rows_by_fold if self.dataset is sample else self.encode_rows
        encoded = encode_sample(sample, self.folds, construction)
        embedding = construction.features.expand_embedding(self.embedding)
        is_encoded = np.ones(embedding.input_count, bool)
        start = self.embedding.numeric_count
        is_encoded[start : start + embedding.input_count - self.embedding.input_count] = False
        validation_inputs, input_signs = plan.inputs, None
        if construction:
            validation_inputs = replace(validation_inputs, encoded_columns=is_encoded)
        if construction and plan.external_rows is not None:
            assert plan.inputs.external_inputs is not None
            external_inputs = construction.expand_rows(
                plan.external_rows, plan.inputs.external_inputs, self.schema
            )
            validation_inputs = replace(validation_inputs, external_inputs=external_inputs)
        if self.input_signs is not None:  # no constructed feature depends on a constrained column
            input_signs = np.zeros(embedding.input_count, np.int64)
            input_signs[is_encoded] = self.input_signs

        with self.dataset.open_buckets(self.assign_folds, encode_chunk, generator) as bucket_file:
            yield EnsembleData(
                encoded,
                sample.weights,
                embedding,
                compute_quantiles(encoded.inputs[:, : embedding.numeric_count], generator),
                plan.folds,
                [ValidationSet.concatenate([fold_set]) for fold_set in plan.fold_sets],
                refits_on_all_rows=sample.times is not None,
                bucket_file=bucket_file,
                validation_inputs=validation_inputs,
                input_signs=input_signs,
                nested_indices=self._list_nested_inputs(construction),
                record_suffix=construction.digest + self.text_fit.record_suffix,
            )

    def build_model(
        self,
        ensemble: WeightedEnsemble,
        construction: Construction,
        fold_index: int | None = None,
        train_row_counts: Sequence[int] = (),
    ) -> Model:
        """Return the uncalibrated model, or that which has not seen a fold's validation rows."""
        if fold_index is None:
            weights = ensemble.compute_member_weights(train_row_counts)
            trends, constructed = self.trends, construction.features
        else:
            weights = ensemble.compute_fold_weights(fold_index)
            trends, constructed = self.fold_trends[fold_index], construction.get_part(fold_index)
        return Model(
            self.schema.encoders,
            tuple(weights),
            self.head,
            ensemble.history,
            self.schema.excluded,
            member_weights=tuple(weights.values()),
            target_sentinels=self.dataset.sample.schema_options.sentinels,
            trends=trends,
            constructed=constructed,
        )


def _create_disk_rows(
    dataset: Dataset, assign_folds: AssignFolds, cross_fitting: CrossFitting
) -> DiskRows | None:
    if not isinstance(dataset, DiskDataset):
        return None

    def iterate_parts() -> Iterator[tuple[InMemoryDataset, list[Fold]]]:
        for chunk in dataset.iterate_chunks():
            yield chunk, cross_fitting.split_chunk(chunk, assign_folds(chunk))

    return DiskRows(iterate_parts, dataset.row_count, dataset.resources.scratch)


def _reorder_inputs(schema: Schema, features: FloatArray) -> FloatArray:
    return InputOrder.from_columns(schema.encoders).reorder_inputs(features)
