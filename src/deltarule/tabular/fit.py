"""The steps from a dataset to a model: prepare, search, calibrate."""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from deltarule.array_types import FloatArray
from deltarule.engine import get_backend
from deltarule.execution import Executor, LocalExecutor
from deltarule.model.heads import ClassificationHead, DistributionHead
from deltarule.model.model import Model
from deltarule.storage.checkpoint import Checkpoint
from deltarule.tables.features.schema import Schema
from deltarule.tabular.config import TableConfig
from deltarule.tabular.construction.features import Construction
from deltarule.tabular.dataset import Dataset, InMemoryDataset
from deltarule.tabular.decision import tune_threshold
from deltarule.tabular.duplicates import Duplicates
from deltarule.tabular.ensemble.calibration import (
    balance_means,
    calibrate_distribution,
    compute_class_weights,
    fit_temperature,
)
from deltarule.tabular.ensemble.hyperparameters import EFFORT_PRESETS, MIN_EMBEDDED_LEVELS
from deltarule.tabular.ensemble.search import DEFAULT_SEARCH_LIMITS, Search, SearchLimits
from deltarule.tabular.ensemble.selection import WeightedEnsemble
from deltarule.tabular.ensemble.validation import ValidationSet
from deltarule.tabular.preparation import PreparedDataset
from deltarule.tabular.stages import StagedSearch
from deltarule.tabular.text import load_text_kernels

# A longer warm-up is assumed to be compilation, which does not count against `time_limit`.
MAX_KERNEL_LOAD_SECONDS = 3.0
# The part of `time_limit` that is reserved for selection and calibration.
RESERVED_SECONDS = 0.02
RESERVED_TIME_FRACTION = 0.02
BLOCK_ROWS = 8192


@dataclass(frozen=True)
class EnsembleFit:
    """A fitted `model`, with the per-fold networks and features for out-of-fold prediction."""

    model: Model
    ensemble: WeightedEnsemble
    prepared: PreparedDataset
    construction: Construction

    @property
    def duplicates(self) -> Duplicates:
        """The duplicates among the rows that were in memory."""
        return self.prepared.duplicates

    def predict_out_of_fold(self, chunk: InMemoryDataset) -> FloatArray:
        """Predict each row of a chunk of the fitted dataset with networks that did not train on it.

        The result is that of `Model.predict`, with NaN for rows in no fold's validation set.
        """
        folds, model = self.prepared.assign_folds(chunk), self.model
        inputs = model.append_operands(self.prepared.encode_rows(chunk, folds).inputs, chunk.inputs)
        outputs = np.full((len(chunk), model.compute_outputs(inputs[:0]).shape[1]), np.nan)
        for fold_index, (_, indices) in enumerate(folds):
            fold_model = self.prepared.build_model(self.ensemble, self.construction, fold_index)
            outputs[indices] = fold_model.compute_outputs(inputs[indices])
        return model.head.decode_outputs(outputs)


def warm_up_engine(schema: Schema | None = None) -> float:
    """Load the kernels, with any for the text in `schema`. Return the seconds spent compiling."""
    start_time = time.monotonic()
    get_backend().warm_up()
    if schema:
        load_text_kernels(schema)
    elapsed_seconds = time.monotonic() - start_time
    return elapsed_seconds if elapsed_seconds > MAX_KERNEL_LOAD_SECONDS else 0.0


def fit_ensemble(
    dataset: Dataset,
    config: TableConfig,
    executor: Executor | None = None,
    checkpoint: Checkpoint | None = None,
    on_progress: Callable[[float], None] | None = None,
    limits: SearchLimits = DEFAULT_SEARCH_LIMITS,
    schema: Schema | None = None,
    validation: InMemoryDataset | None = None,
) -> EnsembleFit:
    """Fit the default table model to `dataset`.

    Members train on `executor`, by default local threads, and resume from `checkpoint`.
    `on_progress` receives the completed fraction of the search. `schema` is that of `dataset`, if
    the caller has already inferred it. `validation` replaces the folds' validation rows.
    """
    time_limit = math.inf if config.time_limit is None else config.time_limit
    deadline = time.monotonic() + time_limit * (1 - RESERVED_TIME_FRACTION) - RESERVED_SECONDS
    preset, generator = EFFORT_PRESETS[config.effort], np.random.default_rng(config.random_state)
    schema = schema or dataset.infer_schema(MIN_EMBEDDED_LEVELS)
    deadline += warm_up_engine(schema)
    executor = executor or LocalExecutor()
    thread_count = (LocalExecutor() if executor.is_remote else executor).count_cores()
    prepared = PreparedDataset.from_dataset(
        dataset, config, schema, validation, preset.fold_count, generator, thread_count, deadline
    )
    head, plan, sample = prepared.head, prepared.plan, dataset.sample
    validation_set = ValidationSet.concatenate(plan.fold_sets)

    configs = preset.list_member_configs(len(schema.encoders), config.time_limit is not None)
    search = Search(
        validation_set,
        len(configs),
        config.random_state,
        deadline,
        executor,
        checkpoint or Checkpoint(),
        on_progress,
        limits,
    )
    configs = [member_config.adapt_to_head(head) for member_config in configs]
    with contextlib.closing(StagedSearch(prepared, search)) as stages:
        ensemble, construction = stages.find_ensemble(configs, preset)
    model = prepared.build_model(ensemble, construction, train_row_counts=stages.train_row_counts)

    if plan.external_rows is None:
        outputs = ensemble.outputs
        indices = np.concatenate([fold.validation_indices for fold in plan.folds])
        is_independent = ~prepared.has_ungrouped_duplicate[indices]
        if isinstance(head, DistributionHead) and is_independent.any():
            validation_set, outputs = validation_set[is_independent], outputs[is_independent]
    else:  # no network trained on these rows, so the whole ensemble can be calibrated
        assert plan.external_set
        outputs = model.compute_outputs(model.encode_inputs(plan.external_rows.inputs), 1)
        validation_set = ValidationSet.concatenate([plan.external_set]).remove_shifts(outputs)
    model = _calibrate_model(model, dataset, config, validation_set, outputs, generator)
    # On disk, the sample's total would have more noise than the bias that it corrects.
    if isinstance(head, DistributionHead) and head.objective.is_deviance and dataset is sample:
        model = balance_means(model, _predict_sample(model, prepared, construction), sample)
    return EnsembleFit(model, ensemble, prepared, construction)


def _predict_sample(
    model: Model, prepared: PreparedDataset, construction: Construction
) -> FloatArray:
    """Predict the sample's rows from features that were learned without their own targets."""
    sample = prepared.dataset.sample
    inputs = model.append_operands(prepared.inputs, sample.inputs)
    predictions = np.empty(sample.targets.shape)
    for part_index, (_, indices) in enumerate(prepared.cross_fitting.parts):
        part_model = replace(model, constructed=construction.get_part(part_index))
        for block in np.array_split(indices, len(indices) // BLOCK_ROWS + 1):
            outputs = part_model.compute_outputs(inputs[block], thread_count=1)
            predictions[block] = model.head.decode_outputs(outputs)
    return predictions


def _calibrate_model(
    model: Model,
    dataset: Dataset,
    config: TableConfig,
    validation_set: ValidationSet,
    outputs: FloatArray,
    generator: np.random.Generator,
) -> Model:
    """Return `model` calibrated on the networks' `outputs` for the rows of `validation_set`."""
    if not isinstance(model.head, ClassificationHead):
        head, residuals = calibrate_distribution(validation_set, outputs, generator)
        return replace(model, head=head, residuals=residuals)
    calibrated = msgspec.structs.replace(
        model.head,
        temperature=fit_temperature(validation_set, outputs),
        class_weights=compute_class_weights(config.class_weight, dataset),
    )
    return replace(model, head=tune_threshold(calibrated, config, validation_set, outputs))
