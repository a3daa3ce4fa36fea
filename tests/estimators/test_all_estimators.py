"""Properties of every public estimator: parameter validation, docstrings and fitted state."""

import inspect
import pickle
import re

import numpy as np
import pytest
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

import deltarule
from deltarule import LMS, InputError, LeastSquares, MLPClassifier, MLPRegressor, Perceptron

X, Y = np.eye(4), np.array([0, 1, 0, 1])
PUBLIC_OBJECTS = [getattr(deltarule, name) for name in deltarule.__all__]
ESTIMATOR_CLASSES = [
    value
    for value in PUBLIC_OBJECTS
    if isinstance(value, type) and issubclass(value, BaseEstimator)
]


def test_estimator_discovery_finds_all_seven_classes():
    assert len(ESTIMATOR_CLASSES) == 7


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_constraints_cover_the_parameters_and_accept_the_defaults(estimator_class):
    defaults = estimator_class().get_params()
    assert estimator_class._constraints.keys() == defaults.keys()
    for name, constraint in estimator_class._constraints.items():
        assert constraint.accepts(defaults[name]), name


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_fit_rejects_an_invalid_value_for_every_parameter(estimator_class):
    for name in estimator_class().get_params():
        message = f"The '{name}' parameter of {estimator_class.__name__} must be .* Got <object"
        with pytest.raises(InputError, match=message):
            estimator_class(**{name: object()}).fit(X, Y)


def test_subclass_inherits_the_constraints():
    class CustomPerceptron(Perceptron):
        pass

    with pytest.raises(InputError, match=r"'shuffle' parameter of CustomPerceptron .* Got 'no'"):
        CustomPerceptron(shuffle="no").fit(X, Y)


@pytest.mark.parametrize("seed", [-1, 2**32, 1.5])
def test_fit_rejects_a_seed_that_numpy_cannot_use(seed):
    with pytest.raises(InputError, match="'random_state' parameter"):
        MLPRegressor(random_state=seed).fit(X, Y)


@pytest.mark.parametrize(
    "estimator",
    [Perceptron(max_iter=1), LMS(max_iter=1), MLPRegressor(solver="lbfgs", max_iter=1)],
    ids=repr,
)
def test_convergence_warning_has_a_string_argument_and_the_callers_location(estimator):
    with pytest.warns(ConvergenceWarning) as caught_warnings:
        estimator.fit(X, Y)
    warning = caught_warnings[0].message
    assert "`max_iter`" in warning.args[0]
    assert pickle.loads(pickle.dumps(warning)).args == (str(warning),)
    assert caught_warnings[0].filename == __file__


def parse_documented_names(estimator_class, section):
    """Return the names in one numpydoc `section` of the class docstring."""
    docstring = inspect.cleandoc(estimator_class.__doc__)
    body = docstring.split(f"{section}\n{'-' * len(section)}\n")[1].split("\n---")[0]
    entries = re.findall(r"^(\w[\w, ]*) : ", body, re.MULTILINE)
    return {name for entry in entries for name in entry.split(", ")}


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES)
def test_docstring_lists_exactly_the_constructor_parameters(estimator_class):
    expected = estimator_class().get_params().keys()
    assert parse_documented_names(estimator_class, "Parameters") == expected


@pytest.fixture(params=[MLPClassifier, MLPRegressor, Perceptron, LMS, LeastSquares])
def fitted_estimator(request):
    """Return an array estimator on which `fit` and `partial_fit` have set all their attributes."""
    estimator = request.param(record="epoch")
    estimator.set_params(**dict.fromkeys({"tol"} & estimator.get_params().keys()))
    return estimator.fit(X, Y).partial_fit(X, Y)


def test_docstring_lists_every_fitted_attribute(fitted_estimator):
    attributes = {name for name in dir(fitted_estimator) if re.fullmatch(r"[a-z]\w*_", name)}
    assert attributes <= parse_documented_names(type(fitted_estimator), "Attributes")


def test_clearing_fitted_attributes_leaves_only_the_parameters(fitted_estimator):
    """The private attributes are listed as strings, which a rename could leave out of date."""
    fitted_estimator._clear_fitted_attributes()
    assert vars(fitted_estimator).keys() == fitted_estimator.get_params().keys()
