import shutil

import numpy as np
import onnx
import pytest

from deltarule.estimators.persistence import extract_model
from deltarule.exporters import build_export
from deltarule.exporters.runners import run_c, run_onnx
from deltarule.model.model import Model
from deltarule.storage.schema import Origin

ORIGIN = Origin("TableRegressor", {})
STRICT_FLAGS = "-Wall", "-Wextra", "-pedantic", "-Werror"
COMPILERS = {
    "C": ("cc", "-std=c99", "-O2", *STRICT_FLAGS),
    "C++": ("c++", "-x", "c++", *STRICT_FLAGS),
}


# C++ compiles the same header as C, so it is unoptimized and left to the slow tests.
@pytest.fixture(params=["ONNX", "C", pytest.param("C++", marks=pytest.mark.slow)])
def run_export(request):
    """A function that exports a model, and runs it on a matrix or on a dict of raw columns."""
    compiler = COMPILERS.get(request.param)
    if compiler and not shutil.which(compiler[0]):
        pytest.skip(f"requires {compiler[0]}")

    def export_and_run(model, X, **options):
        model, origin = (model, ORIGIN) if isinstance(model, Model) else extract_model(model)
        export = build_export(model, origin, "net.h" if compiler else "net.onnx", **options)
        program = export.program
        arrays = [
            np.asarray(X if program.has_matrix_input else X[column.name], column.symbol.dtype)
            for column in program.inputs
        ]
        if compiler:
            return run_c(export, arrays, compiler)
        onnx.checker.check_model(export.content, full_check=True)
        opsets = onnx.load_from_string(export.content).opset_import
        domains = {""}
        if program.text_column_names:
            domains |= {"ai.onnx.ml", "com.microsoft"}
        if model.constructed.crosses:
            domains.add("ai.onnx.ml")
        assert {opset.domain for opset in opsets} == domains
        outputs = run_onnx(export, arrays)
        for row_count in (0, 1):
            for name, values in run_onnx(export, [array[:row_count] for array in arrays]).items():
                assert values.shape == (row_count, *outputs[name].shape[1:])
        return outputs

    return export_and_run


@pytest.fixture
def export_onnx():
    """A function that returns the ONNX `Export` of a `Model`."""
    return lambda model: build_export(model, ORIGIN, "net.onnx")
