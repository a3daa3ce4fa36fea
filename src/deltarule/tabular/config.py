"""The settings of a table model, shared by the estimators and the command line."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, TypeAlias

from deltarule.errors import InputError, Message, Option, format_values, quote_value
from deltarule.model.heads import ClassificationHead, Label, RegressionHead
from deltarule.model.objective import DEFAULT_TWEEDIE_POWER, ObjectiveName
from deltarule.tables.features.schema_options import SchemaOptions
from deltarule.tables.parsing.dates import DateOrder
from deltarule.tables.table import match_column_names

ClassWeight: TypeAlias = Literal["balanced"] | tuple[float, ...] | None


@dataclass(frozen=True)
class TableConfig:
    """Every setting that affects the fitted model or its holdout set.

    The fields before `targets` are the parameters that the table estimators document, with these
    restrictions: columns are names, `random_state` is an integer, a tuple `class_weight` has one
    weight per class, and `monotonic_cst` has no zeros. Settings that cannot change the model, such
    as the thread count, belong to the executor instead.

    Attributes
    ----------
    targets : sequence of str
        The target columns, if they are in the same table as the inputs.
    task : {"classification", "regression"} or None
        None infers the task from the targets.
    holdout : {"auto", "random", "none"}
        "auto" holds out the latest rows if the rows are in chronological order.
    cv : int or None
        The number of cross-validation folds that are scored instead of one holdout set.
    weight : str or None
        The column of sample weights, which like a target is not an input.
    """

    effort: str = "default"
    time_limit: float | None = None
    random_state: int = 0
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: Sequence[str | float] = ()
    dates: DateOrder | None = None
    group: str | None = None
    time: str | None = None
    class_weight: ClassWeight = None
    include: Sequence[str] = ()
    loss: Literal["auto"] | ObjectiveName = "auto"
    tweedie_power: float = DEFAULT_TWEEDIE_POWER
    monotonic_cst: Mapping[str, int] | None = None
    positive_class: Label | None = None
    metric: str | None = None
    threshold: float | None = None
    text: Sequence[str] = ()
    targets: Sequence[str] = ()
    task: str | None = None
    holdout: Literal["auto", "random", "none"] = "auto"
    cv: int | None = None
    weight: str | None = None

    @property
    def schema_options(self) -> SchemaOptions:
        """The settings that control how input columns are parsed."""
        monotonic = tuple(self.monotonic_cst or ())
        include = (*self.include, *self.time_columns, *monotonic)
        return SchemaOptions(
            self.missing, self.dates, include=include, monotonic=monotonic, text=self.text
        )

    @property
    def time_columns(self) -> tuple[str, ...]:
        """The `time` column, if there is one."""
        return () if self.time is None else (self.time,)

    @property
    def weight_columns(self) -> tuple[str, ...]:
        """The `weight` column, if there is one."""
        return () if self.weight is None else (self.weight,)

    @property
    def non_input_columns(self) -> tuple[str, ...]:
        """The columns that the estimators take as `y` and `sample_weight`, outside `X`."""
        return (*self.targets, *self.weight_columns)

    @property
    def detects_time_order(self) -> bool:
        """Whether the rows are checked for chronological order."""
        return self.time is None and self.holdout == "auto"

    @property
    def columns_by_option(self) -> dict[str, Sequence[str]]:
        """The columns that each option gives a role other than that of a target."""
        return {
            "drop": self.drop,
            "include": self.include,
            "text": self.text,
            "group": [] if self.group is None else [self.group],
            "time": self.time_columns,
            "weight": self.weight_columns,
            "monotonic_cst": list(self.monotonic_cst or ()),
        }

    def resolve_columns(self, column_names: Sequence[str]) -> Self:
        """Return a copy that names each input column exactly as `column_names` does.

        Raise `InputError` if a column has two roles that exclude each other.
        """

        def match_names(option: str, names: Sequence[str]) -> list[str]:
            hint = Message("Each value of ", Option(option), " must be one column name.")
            return match_column_names(names, column_names, hint)

        signs = self.monotonic_cst or {}
        signed_names = match_names("monotonic_cst", list(signs))
        signs = collect_signs(zip(signed_names, signs.values(), strict=True))
        config = replace(
            self,
            monotonic_cst={name: signs[name] for name in column_names if signs.get(name)} or None,
            drop=match_names("drop", self.drop),
            categorical=match_names("categorical", self.categorical),
            group=None if self.group is None else match_names("group", [self.group])[0],
            time=None if self.time is None else match_names("time", [self.time])[0],
            weight=None if self.weight is None else match_names("weight", [self.weight])[0],
            include=match_names("include", self.include),
            text=match_names("text", self.text),
        )
        config._validate_roles()
        return config

    def _validate_roles(self) -> None:
        columns = self.columns_by_option | {"categorical": self.categorical}
        for first, second in EXCLUSIVE_OPTIONS:
            if conflicts := [name for name in columns[first] if name in columns[second]]:
                raise InputError(
                    f"The column {format_values(conflicts)} is passed to both ",
                    Message(Option(first), " and ", Option(second)),
                    ". Remove it from one of them.",
                )

    def validate_task(self, task: str) -> None:
        """Raise `InputError` if an option of the other task is set."""
        for name, option_task in TASKS_BY_PARAMETER.items():
            if option_task != task and not self._is_default(name):
                raise InputError(
                    Option(name),
                    f" is for {option_task}. Remove it, or pass ",
                    Option("task", option_task),
                    ".",
                )

    def _is_default(self, name: str) -> bool:
        return bool(getattr(self, name) == getattr(TableConfig, name))

    def to_parameters(self) -> dict[str, Any]:
        """Return the estimator parameters that a model file records."""
        values = self._to_dict()
        for option in ("categorical", "drop"):
            values[option] = [name for name in values[option] if name not in self.non_input_columns]
        parameters = {name: values[name] for name in PARAMETER_NAMES}
        if self.monotonic_cst:  # as `save` encodes a dict
            parameters["monotonic_cst"] = {"pairs": list(map(list, self.monotonic_cst.items()))}
        for name in filter(self._is_default, TASKS_BY_PARAMETER):
            del parameters[name]
        return parameters

    def to_checkpoint_settings(self) -> dict[str, Any]:
        """Return every field, in a form that is equal for configs that give the same model."""
        normalized = replace(
            self,
            drop=sorted(self.drop),
            categorical=sorted(self.categorical),
            include=sorted(self.include),
            text=sorted(self.text),
        )
        return normalized._to_dict()

    def _to_dict(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in vars(self).items()
        }


def collect_signs(pairs: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Return the monotonic constraint of each column, which `pairs` may repeat but not change."""
    signs: dict[str, int] = {}
    for name, sign in pairs:
        if signs.setdefault(name, sign) != sign:
            raise InputError(
                Option("monotonic_cst"), f" has two directions for the column {quote_value(name)}."
            )
    return signs


# Pairs of options that cannot name the same column.
EXCLUSIVE_OPTIONS = [
    *itertools.product(["include", "monotonic_cst"], ["drop", "group", "weight"]),
    *itertools.product(
        ["text"], ["categorical", "drop", "group", "time", "weight", "monotonic_cst"]
    ),
    ("group", "weight"),
    ("time", "weight"),
]
# The parameters that only one of the two estimators has.
TASKS_BY_PARAMETER = {
    "class_weight": ClassificationHead.task,
    "positive_class": ClassificationHead.task,
    "metric": ClassificationHead.task,
    "threshold": ClassificationHead.task,
    "loss": RegressionHead.task,
    "tweedie_power": RegressionHead.task,
}
# The fields that are estimator parameters. The others apply only to a table with its targets.
PARAMETER_NAMES = tuple(
    itertools.takewhile(
        lambda name: name != "targets", (field.name for field in fields(TableConfig))
    )
)
