"""Verification of an export against its model."""

import shutil

import numpy as np
import pytest

from deltarule import InputError, Network, ThresholdUnit
from deltarule.estimators.persistence import extract_model
from deltarule.exporters import build_export
from deltarule.exporters.verification import verify_export

requires_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="requires a C compiler")
pytestmark = pytest.mark.parametrize(
    "file_name", ["net.onnx", pytest.param("net.h", marks=requires_compiler)]
)


def test_output_difference_is_detected_above_the_tolerance(file_name):
    def build_model(bias):
        return extract_model(Network.from_weights([np.ones((2, 1))], [[bias]], ["tanh"]))

    export = build_export(*build_model(0.0), file_name)
    assert "differed by at most 1.0e-06" in verify_export(export, build_model(1e-6)[0])
    with pytest.raises(InputError, match=r"differs from the model by 1\.0e-04"):
        verify_export(export, build_model(1e-4)[0])


def test_label_difference_on_ties_is_detected(file_name):
    model, origin = extract_model(ThresholdUnit([1, 1], threshold=2))
    export = build_export(model, origin, file_name)
    assert "labels matched" in verify_export(export, model)
    with pytest.raises(InputError, match=r"in [1-9]\d* label"):
        verify_export(export, extract_model(ThresholdUnit([1, 1], threshold=2 + 1e-12))[0])
