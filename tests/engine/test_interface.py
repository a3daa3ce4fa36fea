"""The specifications validate themselves, and no other package uses the engine's internals."""

import re

import numpy as np
import pytest

from deltarule.engine import EmbeddingSpec, NetworkSpec, get_backend


def test_get_backend_rejects_an_unknown_device():
    with pytest.raises(ValueError, match=r"device must be one of \['cpu'\], not 'abacus'"):
        get_backend("abacus")


def test_equivalent_network_specs_are_equal():
    first = NetworkSpec([np.int64(3), 2], ["relu"], "f4")
    second = NetworkSpec((3, 2), ("relu",), np.float32)
    assert (first, hash(first), first.parameter_count) == (second, hash(second), 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dtype": np.float16}, "dtype must be float32 or float64, not float16"),
        ({"widths": (3,)}, "widths must"),
        ({"widths": (3, 0)}, "widths must"),
        ({"logistic_slope": 0}, "logistic_slope must"),
        ({"embedding": EmbeddingSpec(1)}, "4 features, not 3"),
    ],
)
def test_network_spec_rejects_an_invalid_field(arguments, message):
    with pytest.raises(ValueError, match=message):
        NetworkSpec(**{"widths": (3, 2), "activations": ("relu",), "dtype": float} | arguments)


def test_other_packages_use_only_the_engine_interface(repository):
    package = repository / "src" / "deltarule"
    private_use = re.compile(r"(from|import) deltarule\.engine\.|parameters\.(buffer|layout)\b")
    violations = [
        path
        for path in package.rglob("*.py")
        if not path.is_relative_to(package / "engine")
        and private_use.search(path.read_text("utf-8"))
    ]
    assert violations == []
