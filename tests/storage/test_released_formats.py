"""Model files from earlier releases load, predict, resume training and keep their tensors.

`formats/NAME.json` has input rows and the outputs that the writing release predicted. If it has
`targets` too, `formats/resumed/NAME.safetensors` is what that release saved after more training.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
import safetensors
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

from deltarule import load, save
from deltarule.storage.schema import FORMAT_VERSION, METADATA_KEY, STATE_TENSOR_PREFIX, StateKey

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FORMATS_DIRECTORY = Path(__file__).with_name("formats")
MODEL_PATHS = sorted(FORMATS_DIRECTORY.glob("*.safetensors"))
RESUMED_PATHS = sorted(FORMATS_DIRECTORY.glob("resumed/*.safetensors"))


def get_test_id(path):
    return path.stem


def read_description(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()[METADATA_KEY])["model"]


def test_every_format_version_has_a_fixture():
    versions = {path.name.split("-")[0] for path in MODEL_PATHS}
    assert versions == {f"v{index + 1}" for index in range(FORMAT_VERSION)}


def test_every_state_key_has_a_resumed_fixture():
    keys = [value for name, value in vars(StateKey).items() if name.isupper()]
    keys.remove(StateKey.OPTIMIZER_STATE)
    names = {name for path in RESUMED_PATHS for name in safetensors.numpy.load_file(path)}
    assert {STATE_TENSOR_PREFIX + key for key in (*keys, *StateKey.OPTIMIZER_STATE)} <= names


@pytest.mark.parametrize("path", MODEL_PATHS, ids=get_test_id)
def test_released_file_predicts_recorded_outputs(path):
    model, expected = load(path), json.loads(path.with_suffix(".json").read_text())
    predict = getattr(model, "predict_proba", model.predict)
    assert_allclose(predict(pd.DataFrame(expected["rows"])), expected["outputs"], 1e-4, 1e-6)


@pytest.mark.parametrize(
    "path",
    # A ThresholdUnit is rebuilt from its parameters, with the current tie offset.
    [path for path in MODEL_PATHS if "threshold-unit" not in path.name],
    ids=get_test_id,
)
def test_released_file_is_saved_with_the_same_tensors(path, tmp_path):
    save(load(path), tmp_path / "model")
    actual = safetensors.numpy.load_file(tmp_path / "model")
    for name, expected in safetensors.numpy.load_file(path).items():
        assert_array_equal(actual[name], expected, name, strict=True)


@pytest.mark.parametrize(
    "path", sorted(FORMATS_DIRECTORY.glob("v2-*.safetensors")), ids=get_test_id
)
def test_released_file_is_saved_with_the_same_field_names(path, tmp_path):
    save(load(path), tmp_path / "model")
    actual, expected = read_description(tmp_path / "model"), read_description(path)
    assert actual.keys() >= expected.keys()
    for key in ("members", "head", "history"):
        assert actual[key] == expected[key]


@pytest.mark.parametrize("expected_path", RESUMED_PATHS, ids=get_test_id)
def test_released_file_resumes_to_the_recorded_tensors(expected_path, tmp_path):
    path = FORMATS_DIRECTORY / expected_path.name
    model, data = load(path), json.loads(path.with_suffix(".json").read_text())
    X, y = pd.DataFrame(data["rows"]), data["targets"]
    if hasattr(model, "resume"):
        model.set_params(max_iter=2 * model.max_iter).resume(X, y)
    else:
        model.partial_fit(X, y)
    save(model, tmp_path / "model")
    actual, expected = map(safetensors.numpy.load_file, (tmp_path / "model", expected_path))
    assert actual.keys() == expected.keys()
    for name in expected:  # Rounding depends on the processor's vector width.
        assert_allclose(actual[name], expected[name], rtol=1e-6, atol=1e-9, err_msg=name)
