"""Warnings about prediction inputs that lie outside the training distribution."""

import numpy as np

from deltarule.tables.features.drift import DriftMonitor
from deltarule.tables.features.encoders import encode_table
from deltarule.tables.features.schema import infer_schema
from tests.tables.features.single_column import build_table, infer_encoder


def test_each_kind_of_drift_is_logged_once_per_column_and_not_by_encoding(caplog):
    training_table = build_table(n=[10, 15, 20], c=list("abc"), stable=[1, 2, 4])
    encoders = infer_schema(training_table, np.arange(3)).encoders
    new_table = build_table(N=[24, -200, 90, None], c=["A ", "z", None, "b"], stable=3)
    encode_table(encoders, new_table, np.dtype(float))
    assert not caplog.messages
    DriftMonitor(encoders).update(new_table).log_warnings()
    unseen, out_of_range, missing = caplog.messages
    assert "'c' has 1 value(s) not seen in training, such as 'z'" in unseen
    assert (
        "'N' has 2 value(s) far outside the training range of 10 to 20, such as -200"
        in out_of_range
    )
    assert "'N' has 1 missing value(s), and had none in training" in missing


def test_counts_accumulate_over_chunks_and_keep_the_first_example():
    monitor = DriftMonitor([infer_encoder([10, 15, 20])])
    (report,) = monitor.update(build_table(x=[90, 15])).update(build_table(x=[70, 80])).reports
    assert report.row_count == 3
    assert "such as 90" in report.description
