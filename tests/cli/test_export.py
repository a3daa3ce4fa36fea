import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from deltarule import exporters
from deltarule.exporters import verification
from deltarule.exporters.c import function_body
from deltarule.exporters.onnx import graph

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
RELEASED_MODELS = sorted((Path(__file__).parents[1] / "storage" / "formats").glob("*.safetensors"))
OUTPUT_NAMES = ["net.onnx", pytest.param("net.h", marks=needs_cc)]


@pytest.mark.parametrize("output_name", OUTPUT_NAMES)
@pytest.mark.parametrize("path", RELEASED_MODELS, ids=lambda path: path.stem)
def test_every_released_model_format_exports(run_cli, path, output_name):
    shutil.copy(path, "old.safetensors")
    assert "differed by at most" in run_cli(f"export old.safetensors {output_name}").stderr


@pytest.mark.parametrize(
    "options",
    [
        "species --effort fast",
        "sex --model perceptron",
        "species --model perceptron",
        "body_mass_g --model least-squares",
        "body_mass_g --model mlp --hidden 4",
    ],
)
def test_onnx_output_matches_predict(run_cli, options):
    run_cli(f"train birds.csv --target {options}")
    run_cli("predict model.safetensors birds.csv")
    run_cli("export model.safetensors net.onnx")
    birds, session = pd.read_csv("birds.csv"), onnxruntime.InferenceSession("net.onnx")
    names = [port.name for port in session.get_inputs()]
    assert names == [name for name in birds if name != options.split()[0]]
    feed = {
        port.name: birds[port.name].fillna("").to_numpy(object)
        if port.type == "tensor(string)"
        else birds[port.name].to_numpy(float)
        for port in session.get_inputs()
    }
    actual, expected = session.run(None, feed)[0], pd.read_csv("predictions.csv")["prediction"]
    if actual.dtype == object:
        assert actual.tolist() == expected.fillna("NA").tolist()
    else:
        assert_allclose(actual, expected.to_numpy()[:, None], rtol=1e-5)


@pytest.mark.parametrize("output_name", OUTPUT_NAMES)
def test_incorrect_export_is_detected_and_not_written(run_cli, monkeypatch, output_name):
    run_cli("train birds.csv --target species --model mlp --hidden 4")
    monkeypatch.setitem(graph.OPERATORS, "sqrt", "Identity")
    monkeypatch.setitem(function_body.LIBM_FUNCTIONS, "sqrt", "fabs")
    assert (
        "differs from the model"
        in run_cli(f"export model.safetensors {output_name}", status=1).stderr
    )
    assert not Path(output_name).exists()
    assert "not checked" in run_cli(f"export model.safetensors {output_name} --no-check").stderr


def test_missing_tools_are_named(run_cli, monkeypatch):
    shutil.copy(RELEASED_MODELS[0], "old.safetensors")
    monkeypatch.setattr(verification, "COMPILERS", ("no-cc", "nor-this"))
    assert (
        "not checked: no C compiler was found (no-cc"
        in run_cli("export old.safetensors net.h").stderr
    )
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert ".[onnx]" in run_cli("export old.safetensors net.onnx").stderr
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, graph.__name__)
    monkeypatch.delattr(exporters.onnx, "graph")
    assert ".[onnx]" in run_cli("export old.safetensors other.onnx", status=1).stderr


@pytest.mark.parametrize("output_name", OUTPUT_NAMES)
@pytest.mark.slow
def test_time_of_day_and_many_long_levels_export(run_cli, output_name):
    rows = np.arange(900)
    table = {
        "at": [f"{index % 24:02}:30" for index in rows],
        "what": [f"Product name {index % 300}" for index in rows],
    }
    pd.DataFrame(table | {"y": rows % 24 + rows % 300 / 7}).to_csv("t.csv", index=False)
    run_cli("train t.csv --target y --effort fast --categorical what")
    command = [sys.executable, "-m", "deltarule", "export", "model.safetensors", output_name]
    assert subprocess.run(command, capture_output=True, check=True).stderr.count(b"\n") == 1
    assert b"seconds since midnight" in Path(output_name).read_bytes()


def test_input_named_like_an_output_is_renamed(run_cli):
    pd.DataFrame({"label": np.arange(40) % 7, "y": list("ab") * 20}).to_csv("t.csv", index=False)
    run_cli("train t.csv --target y --effort fast")
    assert "'label' is named 'label_input'" in run_cli("export model.safetensors net.onnx").stderr
    assert [port.name for port in onnx.load("net.onnx").graph.input] == ["label_input"]


@pytest.mark.slow
@needs_cc
def test_two_headers_link_together_and_have_no_mutable_state(run_cli, species_model):
    run_cli("export model.safetensors 1st.h")
    run_cli("export model.safetensors second.h --prefix Birds_")
    Path("both.c").write_text(
        '#include "1st.h"\n#include "second.h"\n#include "second.h"\n'
        "int one(const model_1st_row *row, double *p) { return model_1st_predict(row, p); }\n"
        "int two(const Birds_row *row, double *p) { return Birds_predict(row, p); }\n"
    )
    subprocess.run(
        ["cc", "-std=c99", "-fno-pic", "-fno-stack-protector", "-c", "both.c"], check=True
    )
    lines = subprocess.check_output(["nm", "both.o"], text=True).splitlines()
    symbols = [line.split()[-2:] for line in lines]
    assert {kind for kind, _ in symbols} <= set("rtTU")
    assert {name for kind, name in symbols if kind == "U"} <= {"expf", "pow", "rintf", "sqrt"}
