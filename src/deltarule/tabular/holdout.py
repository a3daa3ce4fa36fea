"""The train/test split of a table that contains its own target columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deltarule.errors import (
    InputError,
    Message,
    MessagePart,
    Option,
    format_values,
    map_row_indices,
)
from deltarule.model.heads import ColumnHead
from deltarule.resources import Resources
from deltarule.tables.features.row_order import TimeColumns, find_time_order
from deltarule.tables.features.schema import Schema
from deltarule.tables.io.spill_store import SpillStore
from deltarule.tables.table import Table
from deltarule.tables.weights import parse_weights
from deltarule.tabular.config import TableConfig
from deltarule.tabular.cross_validation import (
    SelectFold,
    create_latest_folds,
    create_random_folds,
    create_time_folds,
)
from deltarule.tabular.dataset import Dataset, InMemoryDataset, build_dataset, find_max_weight
from deltarule.tabular.diagnostics import log_duplicates
from deltarule.tabular.duplicates import find_duplicates, group_for_holdout
from deltarule.tabular.ensemble.hyperparameters import MIN_EMBEDDED_LEVELS
from deltarule.tabular.latest_rows import LatestRows
from deltarule.tabular.out_of_core.buckets import BUCKET_BYTES
from deltarule.tabular.out_of_core.loading import build_disk_dataset
from deltarule.tabular.out_of_core.sampling import SpilledTargets
from deltarule.tabular.splitting import create_holdout_fold, split_dataset
from deltarule.tabular.target_screening import screen_targets
from deltarule.tabular.targets import (
    infer_target_format,
    parse_numeric_labels,
)
from deltarule.tabular.task import select_task

# A classic model trains on every row of a table this small: it may be a truth table, and a fifth of
# it would be too few rows to evaluate on.
MAX_ROWS_WITHOUT_HOLDOUT = 32


@dataclass(frozen=True)
class HoldoutSplit:
    """The labeled rows of a table, split into a training set and a test set.

    Attributes
    ----------
    table : Table
        The table as it was read, with its targets, or the sample of a table on disk.
    full, train, test : Dataset
        All the labeled rows, and their two parts. Without a holdout, they are the same object.
    schema : Schema
        The schema of the model that will be saved. It is at first the default model's.
    task_reason : str or Message
        Why the task was chosen, as a clause that follows "because".
    time_order : TimeColumns or None
        The time by which the rows were found to be sorted.
    latest_by : tuple of str
        The columns by which the test rows are the latest, if they are.
    folds : sequence of callable
        The folds of a cross-validation, if there is one. `train` and `test` are those of the last.
    validation_name : str or None
        The name of the file that `test` was read from, if it is not part of `full`.
    """

    table: Table
    full: Dataset
    train: Dataset
    test: Dataset
    schema: Schema
    task_reason: MessagePart
    seed: int
    time_order: TimeColumns | None = None
    latest_by: tuple[str, ...] = ()
    folds: Sequence[SelectFold] = ()
    validation_name: str | None = None

    @property
    def head(self) -> ColumnHead:
        """The head that parsed the targets."""
        return self.full.sample.head

    @property
    def is_held_out(self) -> bool:
        """Whether the test rows are disjoint from the training rows."""
        return self.test is not self.train

    def iterate_folds(self) -> Iterator["HoldoutSplit"]:
        """Yield the split of each cross-validation fold."""
        for select_fold in self.folds:
            train, test = select_fold()
            yield replace(self, train=train, test=test)

    def with_folds(self, folds: Sequence[SelectFold]) -> "HoldoutSplit":
        """Return a split with the cross-validation `folds`."""
        train, test = folds[-1]()
        return replace(self, train=train, test=test, folds=folds)


def split_in_memory(
    table: Table, config: TableConfig, model_name: str | None = None, textbook: bool = False
) -> HoldoutSplit:
    """Split `table`, whose column names `config` must match exactly.

    `model_name` selects a classic model instead of the default one. With `textbook`, every row and
    every numeric column is used for training.
    """
    _validate_config(config)
    if model_name and config.text:
        raise InputError(
            Message(Option("text"), " requires the default model, and "),
            Message(Option("model", model_name), " cannot learn from text. Remove one of them."),
        )
    targets = [table.by_name[name] for name in config.targets]
    task, task_reason = select_task(targets, config, model_name)
    config.validate_task(task)
    inputs = table.drop_columns(config.non_input_columns)
    full = build_dataset(inputs, targets, replace(config, task=task), parse_numeric_labels)
    full = replace(full, schema_options=replace(full.schema_options, keep_all_numeric=textbook))
    if config.weight is not None:
        weights = parse_weights(table.by_name[config.weight], full.row_indices)
        max_weight = find_max_weight([weights])
        # The step sizes and penalties of the classic models depend on the scale of the weights.
        full = full.with_weights(weights, 1.0 if model_name else max_weight)
    if model_name is None:
        full = screen_targets(full, config)
    schema = full.infer_schema(MIN_EMBEDDED_LEVELS)
    split = HoldoutSplit(table, full, full, full, schema, task_reason, config.random_state)
    is_too_small = model_name and len(full) <= MAX_ROWS_WITHOUT_HOLDOUT
    if config.holdout == "none" or ((textbook or is_too_small) and not config.cv):
        return split

    time_order = _find_time_order(split, config)
    split = replace(split, time_order=time_order, latest_by=config.time_columns)
    if time_order:
        timed = replace(full, sort_times=time_order.parse_times(table)[full.row_indices])
        if latest_split := _split_latest_rows(split, timed, config):
            return latest_split
    grouped = full
    if full.is_unconstrained:
        duplicates = find_duplicates(full.encode_inputs(schema))
        log_duplicates(duplicates)
        grouped = group_for_holdout(full, duplicates)
    generator = np.random.default_rng(config.random_state)
    if config.cv:
        return _split_folds(split, grouped, config.cv, generator)
    fold = create_holdout_fold(grouped, generator)
    return replace(split, train=full[fold.train_indices], test=full[fold.validation_indices])


def split_on_disk(
    store: SpillStore,
    config: TableConfig,
    sample_size: int,
    resources: Resources,
    bucket_bytes: int = BUCKET_BYTES,
) -> HoldoutSplit:
    """Split the table in `store` for the default model, holding `sample_size` rows in memory."""
    _validate_config(config)
    generator = np.random.default_rng(config.random_state)
    targets = SpilledTargets(store, config.targets, weight_name=config.weight)
    target_sample = targets.sample_values(sample_size, generator)
    with map_row_indices(target_sample.source_indices):
        task, task_reason = select_task(target_sample.columns, config)
        config.validate_task(task)
        inputs = targets.iterate_inputs(sample_size)
        target_format = infer_target_format(
            target_sample.columns, inputs, task, config.schema_options
        )
    table, full, schema = build_disk_dataset(
        replace(targets, format=target_format),
        replace(config, task=task),
        sample_size,
        resources,
        bucket_bytes,
        generator,
    )
    full = screen_targets(full, config)
    split = HoldoutSplit(table, full, full, full, schema, task_reason, config.random_state)
    if config.holdout == "none":
        return split

    time_order = _find_time_order(split, config, store.iterate_chunks)
    split = replace(split, time_order=time_order, latest_by=config.time_columns)
    if time_order:
        timed = full.with_sort_times(time_order, table, store.objects)
        if latest_split := _split_latest_rows(split, timed, config):
            return latest_split
    if config.cv:
        return _split_folds(split, full.sample, config.cv, generator)
    train, test = full.split_holdout(generator)
    return replace(split, train=train, test=test)


def _split_latest_rows(
    split: HoldoutSplit, timed: Dataset, config: TableConfig
) -> HoldoutSplit | None:
    """Split `timed`, which is `split.full` with `sort_times`, unless they give no usable split."""
    has_groups = config.group is not None
    if (selector := LatestRows.select_holdout(timed, has_groups)) is None:
        return None
    assert split.time_order
    split = replace(split, latest_by=split.time_order.names)
    if config.cv:
        return split.with_folds(create_latest_folds(timed, config.cv, has_groups))
    train, test = split_dataset(timed, selector.assign_fold)
    return replace(split, train=train, test=test)


def _split_folds(
    split: HoldoutSplit, grouped: InMemoryDataset, fold_count: int, generator: np.random.Generator
) -> HoldoutSplit:
    if grouped.times is None:
        return split.with_folds(create_random_folds(split.full, grouped, fold_count, generator))
    return split.with_folds(create_time_folds(split.full, fold_count, split.seed))


def _find_time_order(
    split: HoldoutSplit,
    config: TableConfig,
    read_chunks: Callable[[Sequence[str]], Iterable[Table]] | None = None,
) -> TimeColumns | None:
    if not config.detects_time_order:
        return None
    inputs = split.table.drop_columns(config.non_input_columns)
    return find_time_order(inputs, config.schema_options, read_chunks)


def _validate_config(config: TableConfig) -> None:
    if config.time is not None and config.holdout == "random":
        raise InputError(
            Message(Option("time"), " holds out the latest rows. Remove it or "),
            Message(Option("holdout", "random"), "."),
        )
    for option, names in config.columns_by_option.items():
        if conflicts := [name for name in config.targets if name in names]:
            raise InputError(
                f"The target {format_values(conflicts)} cannot also be passed to ",
                Option(option),
                ".",
            )
