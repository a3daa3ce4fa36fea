"""The base class of the estimators for raw data frames, which require no preprocessing."""

import copy
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from deltarule.array_types import FloatArray
from deltarule.errors import InputError
from deltarule.estimators import constraints
from deltarule.estimators.constraints import validate_parameters
from deltarule.estimators.validation import validate_sample_weight
from deltarule.evaluation.evaluator import TargetReader, read_aligned_targets
from deltarule.evaluation.naming import align_table, is_positional
from deltarule.execution import open_executor
from deltarule.execution.dask import MIN_ROWS_PER_TASK
from deltarule.model.heads import ClassificationHead, ColumnHead
from deltarule.model.model import DecodeOutputs, Model
from deltarule.tables.features.drift import DriftMonitor
from deltarule.tables.features.row_order import find_time_order
from deltarule.tables.features.schema import Schema
from deltarule.tables.frames import to_columns, to_table
from deltarule.tables.parsing.dates import DATE_ORDERS, DateOrder
from deltarule.tables.table import Table
from deltarule.tabular.config import PARAMETER_NAMES, TableConfig, collect_signs
from deltarule.tabular.dataset import InMemoryDataset, build_dataset, hash_groups
from deltarule.tabular.diagnostics import (
    log_duplicates,
    log_learned_features,
    log_schema,
    log_task,
    warn_of_random_folds,
)
from deltarule.tabular.ensemble.hyperparameters import EFFORT_PRESETS, MIN_EMBEDDED_LEVELS
from deltarule.tabular.ensemble.monotonic import log_constraints
from deltarule.tabular.fit import fit_ensemble
from deltarule.tabular.target_screening import screen_targets
from deltarule.tabular.validation_rows import (
    attribute_errors,
    check_validation_rows,
    screen_validation_targets,
    warn_of_shared_groups,
)

ColumnKey: TypeAlias = str | int

COLUMN = constraints.Constraint(
    "a column name or index",
    lambda value: isinstance(value, str | Integral) and not isinstance(value, bool),
)
MISSING_VALUE = constraints.allow_any(
    constraints.allow_instances("a string", str),
    constraints.allow_instances("a number", Real),
)
SIGN = constraints.allow_numbers("-1, 0 or 1", lambda value: value in (-1, 0, 1))
DASK_CLIENT = constraints.Constraint(
    "a Dask Client", lambda value: hasattr(value, "scatter") and hasattr(value, "submit")
)

SHARED_DOCSTRING_SECTIONS = {
    "shared_parameters": """
effort : {"fast", "default", "best"}, default="default"
    The number of networks and cross-validation folds to train. With a `time_limit`, "best"
    continues with a random hyperparameter search until the time is used.
time_limit : float or None, default=None
    The maximum duration of `fit` in seconds, excluding the first compilation of the kernels.
random_state : int, RandomState or None, default=0
    The seed of the folds, the initial weights and the row order.
n_threads : int or None, default=None
    The maximum number of threads. None uses the cores available to this process. It does not
    affect the model unless `time_limit` shortens training.
drop : str, int or list of them, default=()
    The columns to exclude, by name or by index.
categorical : str, int or list of them, default=()
    The columns to treat as categorical, whatever their values.
missing : str, float or list of them, default=()
    Sentinel values that denote a missing number or date, such as -200 or `np.inf`. "none"
    disables the detection of sentinels, and keeps a label such as "NA" as a class.
dates : {"day-first", "month-first", "year-first"} or None, default=None
    The order of day, month and year in ambiguous dates. None infers it from the table.
group : str, int or None, default=None
    A column whose rows with equal values stay in one validation fold. It is not an input.
time : str, int or None, default=None
    A column of dates or numbers. Validation rows are then later than the training rows.
""",
    "keyword_parameters": """
include : str, int or list of them, default=()
    The columns to keep even if they look like identifiers or row counters.
text : str, int or list of them, default=()
    The columns to learn from as text, by their words and characters. Others are detected.
monotonic_cst : dict, array-like of shape (n_features,) or None, default=None
    1 for each column in which the prediction must never decrease, -1 for each in which it must
    never increase, and 0 for no constraint. The keys of a dict are column names or indices.
client : distributed.Client, str or None, default=None
    A Dask client or a scheduler's address. Its workers train the networks, and predict for
    large tables. It does not affect the model, and is not saved or pickled with a fitted one.
""",
    "shared_attributes": """
left_out_ : dict of str to str
    The reason for each column that the model does not use.
constructed_features_ : list of str
    The features that the model built from pairs of columns, such as "debt / assets", or
    "city & job" for the target statistics of two categorical columns.
n_features_in_ : int
    The number of columns in the training table.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of those columns. It is not defined after fitting on a matrix.
model_ : Model
    The fitted column encoders, networks and head.
""",
}


@dataclass(eq=False, repr=False)
class BaseTable(BaseEstimator):  # type: ignore[misc]
    """The implementation that `TableClassifier` and `TableRegressor` share."""

    effort: str = "default"
    time_limit: float | None = None
    random_state: int | np.random.RandomState | None = 0
    n_threads: int | None = None
    drop: Sequence[ColumnKey] = ()
    categorical: Sequence[ColumnKey] = ()
    missing: Sequence[str | float] = ()
    dates: DateOrder | None = None
    group: ColumnKey | None = None
    time: ColumnKey | None = None
    include: Sequence[ColumnKey] = field(default=(), kw_only=True)
    text: Sequence[ColumnKey] = field(default=(), kw_only=True)
    monotonic_cst: Mapping[Any, int] | ArrayLike | None = field(default=None, kw_only=True)
    client: Any = field(default=None, kw_only=True)

    _task: ClassVar[str]
    _constraints: ClassVar[constraints.ConstraintTable] = {
        "effort": constraints.allow_strings(*EFFORT_PRESETS),
        "time_limit": constraints.TIME_LIMIT,
        "random_state": constraints.RANDOM_STATE,
        "n_threads": constraints.THREAD_COUNT,
        "drop": constraints.allow_one_or_many(COLUMN),
        "categorical": constraints.allow_one_or_many(COLUMN),
        "include": constraints.allow_one_or_many(COLUMN),
        "text": constraints.allow_one_or_many(COLUMN),
        "missing": constraints.allow_one_or_many(MISSING_VALUE),
        "dates": constraints.allow_any(constraints.NONE, constraints.allow_strings(*DATE_ORDERS)),
        "group": constraints.allow_any(constraints.NONE, COLUMN),
        "time": constraints.allow_any(constraints.NONE, COLUMN),
        "monotonic_cst": constraints.allow_any(
            constraints.NONE, constraints.allow_dicts(COLUMN, SIGN), constraints.allow_lists(SIGN)
        ),
        "client": constraints.allow_any(
            constraints.NONE, constraints.allow_instances("an address", str), DASK_CLIENT
        ),
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        X_val: Any = None,
        y_val: Any = None,
        *,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Infer an encoding for each column of `X`, then train an ensemble to predict `y`.

        Parameters
        ----------
        X : DataFrame, Arrow table or array-like of shape (n_samples, n_features)
            A pandas, Polars or Arrow table, or a matrix. It may contain numbers, text, dates and
            missing values. A series or a list of strings is a table of one column.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. Only regression supports more than one. Rows with a missing target are
            dropped.
        sample_weight : array-like of shape (n_samples,), default=None
            The relative weight of each row.
        X_val : DataFrame, Arrow table or array-like of shape (n_val, n_features), default=None
            Validation rows, which are never trained on. They replace the out-of-fold rows in
            early stopping, ensemble selection, calibration and threshold tuning.
        y_val : array-like of shape (n_val,) or (n_val, n_targets), default=None
            The targets of `X_val`. Each class must also be in `y`.
        sample_weight_val : array-like of shape (n_val,), default=None
            The relative weight of each validation row.

        Returns
        -------
        self : object
            The fitted estimator.

        Raises
        ------
        InputError
            If a parameter is invalid, or the table has no usable rows, columns or target.
        """
        start_time = time.monotonic()
        validate_parameters(self)
        if y is None:
            raise InputError("A table model requires y to be passed, but the target y is None.")
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise InputError("Validation rows require both X_val and y_val.")
        table, targets = to_table(X), to_columns(y)
        if table.row_count != len(targets[0]):
            raise InputError(f"X has {table.row_count:,} rows, but y has {len(targets[0]):,}.")
        if table.row_count == 0:
            raise InputError("X has no rows.")
        is_classifier = self._task == ClassificationHead.task
        if is_classifier and len(targets) == 1 and np.asarray(y, object).ndim == 2:
            warning = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(warning, DataConversionWarning, stacklevel=2)

        config = self._build_config(list(table.by_name))
        if X_val is not None:
            config = replace(config, holdout="none")
        dataset, classes = build_dataset(table, targets, config), None
        if isinstance(dataset.head, ClassificationHead):
            classes = dataset.head.class_array
            if not targets[0].is_lossless:  # the model has the text of dates or intervals
                first_indices = np.unique(dataset.targets, return_index=True)[1]
                classes = np.asarray(y).ravel()[dataset.row_indices[first_indices]]
            config = self._resolve_labels(config, dataset.head, classes.tolist())
        if (weights := validate_sample_weight(sample_weight, table.row_count)) is not None:
            dataset = dataset.with_weights(weights[dataset.row_indices])
        dataset = screen_targets(dataset, config)
        schema = dataset.infer_schema(MIN_EMBEDDED_LEVELS)
        self._log_diagnostics(table, dataset, schema, config)
        validation = None
        if X_val is not None:
            with attribute_errors("X_val and y_val"):
                inputs = _align_validation_table(to_table(X_val), table)
                validation = _build_validation_rows(dataset, inputs, y_val, sample_weight_val)
                validation = screen_validation_targets(validation, dataset, config)
                check_validation_rows(validation, dataset, schema)
            if config.group in inputs.by_name:
                groups = hash_groups(inputs, config.group, validation.row_indices)
                training_groups = hash_groups(table, config.group, dataset.row_indices)
                warn_of_shared_groups(replace(validation, groups=groups), training_groups)
        with open_executor(self.client, self.n_threads) as executor:
            if self.time_limit is not None:
                elapsed_seconds = time.monotonic() - start_time
                config = replace(config, time_limit=self.time_limit - elapsed_seconds)
            result = fit_ensemble(dataset, config, executor, schema=schema, validation=validation)
        log_learned_features(result.model)
        if dataset.is_unconstrained:
            log_duplicates(result.duplicates)
        column_names = () if table.is_matrix else tuple(table.by_name)
        self._set_model(replace(result.model, column_names=column_names))
        if classes is not None:
            self.classes_ = classes
        return self

    def _resolve_labels(
        self, config: TableConfig, head: ColumnHead, labels: Sequence[Any]
    ) -> TableConfig:
        """Return `config` in terms of the classes of `head`, which are `labels` in `y`."""
        return config

    def _log_diagnostics(
        self, table: Table, dataset: InMemoryDataset, schema: Schema, config: TableConfig
    ) -> None:
        log_task(dataset.head, f"the estimator is a {type(self).__name__}", "TableRegressor")
        log_schema(schema, list(table.by_name))
        log_constraints(config, schema, dataset.head)
        options = config.schema_options
        if config.detects_time_order and (time_order := find_time_order(table, options)):
            warn_of_random_folds(time_order)

    def _build_config(self, column_names: list[str]) -> TableConfig:
        """Return the parameters as a `TableConfig`. A dict `class_weight` is left unresolved."""
        # An integer is a column's index, unless it is also a column's name.
        known_names = set(column_names)
        names_by_index = {
            index: name for index, name in enumerate(column_names) if str(index) not in known_names
        }

        def get_name(key: Any) -> str:
            return names_by_index.get(key, str(key))

        signs = self._get_monotonic_signs(column_names)
        parameters = {name: getattr(self, name) for name in PARAMETER_NAMES if hasattr(self, name)}
        config = replace(
            TableConfig(**parameters, task=self._task),
            random_state=self._draw_seed(),
            drop=list(map(get_name, np.array(self.drop, object).flat)),
            categorical=list(map(get_name, np.array(self.categorical, object).flat)),
            include=list(map(get_name, np.array(self.include, object).flat)),
            text=list(map(get_name, np.array(self.text, object).flat)),
            group=None if self.group is None else get_name(self.group),
            time=None if self.time is None else get_name(self.time),
            monotonic_cst=collect_signs((get_name(key), int(sign)) for key, sign in signs.items()),
        )
        return config.resolve_columns(column_names)

    def _get_monotonic_signs(self, column_names: list[str]) -> Mapping[Any, int]:
        """Return `monotonic_cst` as a mapping whose keys are column names or indices."""
        if self.monotonic_cst is None or isinstance(self.monotonic_cst, Mapping):
            return self.monotonic_cst or {}
        signs = np.asarray(self.monotonic_cst).tolist()
        if len(signs) != len(column_names):
            raise InputError(
                f"monotonic_cst has {len(signs)} values, but X has {len(column_names)} columns. "
                "Pass one value per column, or a dict."
            )
        labels = list(map(str, getattr(self.monotonic_cst, "keys", list)()))  # of a pandas Series
        if labels not in ([], column_names, list(map(str, range(len(signs))))):
            raise InputError(
                "The index of monotonic_cst is not the columns of X in their order. To match it by "
                "name, pass monotonic_cst.to_dict()."
            )
        return dict(zip(column_names, signs, strict=True))

    def _draw_seed(self) -> int:
        # An integer is used unchanged, so that it gives the same model as `deltarule train`.
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _set_model(self, model: Model) -> None:
        self.model_ = model
        self.left_out_ = dict(model.excluded_columns)
        self.constructed_features_ = model.constructed_names
        self.n_features_in_ = len(model.columns) + len(model.excluded_columns)
        self.__dict__.pop("feature_names_in_", None)
        if model.column_names:
            self.feature_names_in_ = np.array(model.column_names, object)
        if isinstance(model.head, ClassificationHead):
            self.classes_ = model.head.class_array

    def _predict_table(self, X: Any, decode: DecodeOutputs | None = None) -> FloatArray:
        """Return `Model.predict` for `X`, computed on the cluster if there are enough rows."""
        check_is_fitted(self)
        table, model = to_table(X), self.model_
        if is_positional(model, table) and len(table.columns) != self.n_features_in_:
            raise InputError(
                f"X has {len(table.columns)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        table = align_table(model, table)
        is_client_closed = getattr(self.client, "status", None) == "closed"
        if self.client is None or is_client_closed or table.row_count < MIN_ROWS_PER_TASK:
            return model.predict(table, self.n_threads, decode)
        with (
            open_executor(self.client) as executor,
            executor.open_predictor(model, decode) as predict,
        ):
            predictions = predict(table)
        DriftMonitor(model.columns).update(table).log_warnings()
        return predictions

    def _predict_labeled_rows(
        self, X: Any, y: Any, sample_weight: ArrayLike | None
    ) -> tuple[np.ndarray, FloatArray, FloatArray | None]:
        """Return the parsed targets, `Model.predict` and the weights of the rows with a target."""
        predictions = self._predict_table(X)
        row_indices, y_true = read_aligned_targets(
            self.model_, y, len(predictions), allow_unknown_classes=True
        )
        weights = validate_sample_weight(sample_weight, len(predictions))
        return y_true, predictions[row_indices], None if weights is None else weights[row_indices]

    def __sklearn_clone__(self) -> Self:
        # A Dask client cannot be copied, so the clone shares it. `copy.copy` omits the client,
        # through `__getstate__`.
        clone: Self = BaseEstimator.__sklearn_clone__(copy.copy(self))
        clone.client = self.client
        return clone

    def __getstate__(self) -> dict[str, Any]:
        # A Dask client cannot be pickled, but an address can.
        state: dict[str, Any] = super().__getstate__()
        return state if isinstance(self.client, str) else state | {"client": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A fitted model must not send rows to an address that came with its pickle. An unfitted
        # estimator keeps it, because a parallel grid search pickles each one that it trains.
        super().__setstate__(state | {"client": None} if "model_" in state else state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags


def _align_validation_table(inputs: Table, training_table: Table) -> Table:
    """Return `inputs` with the training names, by position, if either table is a matrix."""
    if not (inputs.is_matrix or training_table.is_matrix):
        return inputs
    if len(inputs.columns) != len(training_table.columns):
        raise InputError(
            f"X_val has {len(inputs.columns)} columns, but X has {len(training_table.columns)}."
        )
    return inputs.rename_columns(list(training_table.by_name))


def _build_validation_rows(
    training: InMemoryDataset, inputs: Table, y: Any, sample_weight: ArrayLike | None
) -> InMemoryDataset:
    """Return the labeled rows of `inputs`, with `y` parsed for the head of `training`."""
    targets, target_count = to_columns(y), training.targets[0].size
    if (len(targets[0]), len(targets)) != (inputs.row_count, target_count) or not inputs.row_count:
        raise InputError(
            f"X_val has {inputs.row_count:,} row(s) and y has {target_count} column(s), but y_val "
            f"has the shape {len(targets[0]), len(targets)}. They must agree, with at least 1 row."
        )
    reader = TargetReader(training.head, training.schema_options.sentinels)
    validation = InMemoryDataset(inputs, *reader.read_chunk(targets), training.head)
    reader.report_missing()
    weights = validate_sample_weight(sample_weight, inputs.row_count)
    return (
        validation if weights is None else validation.with_weights(weights[validation.row_indices])
    )
