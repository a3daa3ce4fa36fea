"""`TableConfig` is the one list of table settings, so everything else must agree with it."""

import inspect
import re
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

from deltarule import InputError, TableClassifier, TableRegressor
from deltarule.estimators.persistence import _decode_parameter
from deltarule.tabular.config import PARAMETER_NAMES, TableConfig

EXECUTOR_PARAMETERS = {"n_threads", "client"}
CLASSIFIER_PARAMETERS = {"class_weight", "positive_class", "metric", "threshold"}
REGRESSOR_PARAMETERS = {"loss", "tweedie_power"}
NON_DEFAULT_SETTINGS = {
    "effort": "fast",
    "time_limit": 9.0,
    "random_state": 3,
    "drop": ["a"],
    "categorical": ["b"],
    "missing": [-200],
    "dates": "day-first",
    "group": "c",
    "time": "d",
    "class_weight": "balanced",
    "text": ["f"],
    "include": ["e"],
    "loss": "tweedie",
    "tweedie_power": 1.2,
    "monotonic_cst": {"e": -1},
    "positive_class": "yes",
    "metric": "f1",
    "threshold": 0.3,
    "targets": ["y"],
    "holdout": "random",
    "cv": 5,
    "weight": "w",
    "task": "classification",
}


@pytest.mark.parametrize(
    ("estimator_class", "unsupported"),
    [(TableClassifier, REGRESSOR_PARAMETERS), (TableRegressor, CLASSIFIER_PARAMETERS)],
)
def test_constructor_has_the_config_fields_and_defaults(estimator_class, unsupported):
    parameters = estimator_class().get_params()
    actual = {name: parameters[name] for name in parameters.keys() - EXECUTOR_PARAMETERS}
    expected = {name: getattr(TableConfig(), name) for name in set(PARAMETER_NAMES) - unsupported}
    assert actual == expected


@pytest.mark.parametrize("estimator_class", [TableClassifier, TableRegressor])
def test_docstring_lists_the_constructor_parameters_in_order(estimator_class):
    section = inspect.getdoc(estimator_class).split("\nParameters\n")[1].split("\nAttributes\n")[0]
    documented = re.findall(r"^(\w+) : ", section, re.MULTILINE)
    assert documented == list(inspect.signature(estimator_class).parameters)


@pytest.mark.parametrize(
    ("estimator_class", "unsupported"),
    [(TableClassifier, REGRESSOR_PARAMETERS), (TableRegressor, CLASSIFIER_PARAMETERS)],
)
def test_saved_parameters_reconstruct_the_config(estimator_class, unsupported):
    names = set(PARAMETER_NAMES) - unsupported
    settings = {name: NON_DEFAULT_SETTINGS[name] for name in names}
    config = TableConfig(**settings, task=estimator_class._task)
    parameters = {name: _decode_parameter(value) for name, value in config.to_parameters().items()}
    actual = estimator_class(**parameters)._build_config(list("abcdef"))
    assert actual.to_checkpoint_settings() == config.to_checkpoint_settings()


@pytest.mark.parametrize(
    "monotonic_cst", [{"C": -1, "a": 1, "b": 0}, {0: 1, 2: -1}, [1, 0, -1], np.array([1.0, 0, -1])]
)
def test_monotonic_constraints_resolve_to_column_names(monotonic_cst):
    config = TableRegressor(monotonic_cst=monotonic_cst)._build_config(list("abc"))
    assert list(config.monotonic_cst.items()) == [("a", 1), ("c", -1)]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotonic_cst": [1]}, "has 1 values, but X has 2 columns"),
        ({"monotonic_cst": {"a": 2}}, "must be None or a dict"),
        ({"monotonic_cst": {"z": 1}}, "no column 'z'"),
        ({"monotonic_cst": {"a": 1, 0: -1}}, "two directions for the column 'a'"),
        ({"monotonic_cst": {"a": 1}, "drop": "a"}, "both `monotonic_cst` and `drop`"),
        ({"loss": "huber"}, "'loss' parameter"),
        ({"tweedie_power": 2.5}, "'tweedie_power' parameter"),
    ],
)
def test_invalid_objective_is_rejected(parameters, message):
    with pytest.raises(InputError, match=message):
        TableRegressor(**parameters).fit(pd.DataFrame({"a": [1, 2], "b": [3, 4]}), [1, 2])


def test_saved_parameters_of_a_regressor_omit_class_weight():
    parameters = TableConfig(task="regression").to_parameters()
    assert parameters.keys() <= TableRegressor().get_params().keys()


@pytest.mark.parametrize("name", [field.name for field in fields(TableConfig)])
def test_every_field_changes_the_checkpoint_settings(name):
    changed = TableConfig(**{name: NON_DEFAULT_SETTINGS[name]})
    assert changed.to_checkpoint_settings() != TableConfig().to_checkpoint_settings()


@pytest.mark.parametrize("settings", [{"drop": ["A"]}, {"group": "a"}])
def test_included_column_cannot_be_excluded(settings):
    with pytest.raises(InputError, match="'a' is passed to both `include` and"):
        TableConfig(include=["a"], **settings).resolve_columns(["a", "b"])


def test_checkpoint_settings_ignore_the_order_of_columns():
    first = TableConfig(drop=("a", "b"), categorical=("c", "d"), include=("e", "f"))
    second = TableConfig(drop=["b", "a"], categorical=["d", "c"], include=["f", "e"])
    assert first.to_checkpoint_settings() == second.to_checkpoint_settings()
