"""The workflows, called without the command line."""

import contextlib
from dataclasses import fields, replace

import pandas as pd
import pytest

from deltarule import InputError
from deltarule.tables.io.options import ReadOptions
from deltarule.tabular.config import TableConfig
from deltarule.workflows.evaluate import evaluate_model
from deltarule.workflows.export import export_model
from deltarule.workflows.inference import InferenceConfig
from deltarule.workflows.predict import write_predictions
from deltarule.workflows.train import TrainConfig, train_model


class RecordingProgress:
    def __init__(self):
        self.fractions_by_stage, self.descriptions = {}, {}

    def track_stage(self, title, is_measurable=True):
        return contextlib.nullcontext(self.fractions_by_stage.setdefault(title, []).append)

    def show_schema(self, descriptions):
        self.descriptions = descriptions


@pytest.fixture
def config(penguins_file, tmp_path):
    table_config = TableConfig(effort="fast", targets=["species"])
    return TrainConfig(penguins_file, tmp_path / "model", table_config)


def test_workflows_report_through_the_callback_and_print_nothing(config, tmp_path, capfd):
    progress = RecordingProgress()
    result = train_model(config, progress)
    assert (result.row_count, result.scores.row_count, result.has_holdout) == (344, 69, True)
    assert "island" in progress.descriptions
    assert len(progress.fractions_by_stage) == 2
    for fractions in progress.fractions_by_stage.values():
        assert 0 <= min(fractions) <= max(fractions) <= 1

    inference = InferenceConfig(config.model_path, config.table_path)
    assert write_predictions(inference, tmp_path / "predictions.csv") == 344
    is_correct = (
        pd.read_csv(tmp_path / "predictions.csv")["prediction"]
        == pd.read_csv(config.table_path)["species"]
    )
    assert evaluate_model(inference).scores.metrics["accuracy"] == pytest.approx(is_correct.mean())
    export_model(config.model_path, tmp_path / "model.h", check=False)
    assert (tmp_path / "model.h").exists()
    assert capfd.readouterr() == ("", "")


def test_errors_name_no_command_line_flag(config):
    with pytest.raises(InputError, match="`targets`") as error_info:
        train_model(replace(config, table=TableConfig(targets=["absent"])))
    assert "--" not in str(error_info.value)


def test_checkpoint_settings_include_every_table_and_read_option(config):
    names = [field.name for options in (TableConfig, ReadOptions) for field in fields(options)]
    assert sorted(config.checkpoint_settings) == sorted(names)
