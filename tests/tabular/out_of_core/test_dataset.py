"""`DiskDataset` against `InMemoryDataset`, on a table whose target is the row index."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from deltarule.engine import ArrayDataset
from deltarule.tables.frames import to_table
from deltarule.tabular.config import TableConfig
from deltarule.tabular.fit import fit_ensemble
from deltarule.tabular.holdout import split_in_memory
from deltarule.tabular.out_of_core.dataset import DiskDataset
from deltarule.tabular.splitting import create_folds
from tests.tabular.splits import split_frame_on_disk

ROW_COUNT = 3000


@pytest.fixture
def frame(random):
    frame = pd.DataFrame(random.normal(size=(ROW_COUNT, 3)), columns=["a", "b", "c"])
    return frame.assign(g=np.arange(ROW_COUNT) // 20, y=np.arange(ROW_COUNT))


def read_row_indices(dataset):
    return np.concatenate([chunk.targets[:, 0] for chunk in dataset.iterate_chunks()]).astype(int)


def test_statistics_cover_all_rows_as_in_memory(frame):
    on_disk = split_frame_on_disk(frame).full
    in_memory = split_in_memory(to_table(frame), TableConfig(targets=["y"])).full
    assert (len(on_disk.sample), on_disk.row_count) == (256, in_memory.row_count)
    actual, expected = on_disk.summarize_targets(), in_memory.summarize_targets()
    for name in ("means", "stds", "minimums", "maximums"):
        assert_allclose(getattr(actual, name), getattr(expected, name))


@pytest.mark.parametrize(
    ("class_weight", "expected_weights", "expected_pass_count"),
    [(None, (), 0), ("balanced", (0.25, 1), 1)],
)
def test_classes_are_counted_only_for_balanced_weights(
    frame, class_weight, expected_weights, expected_pass_count
):
    dataset = split_frame_on_disk(frame.assign(y=np.where(frame["y"] % 5, "no", "yes"))).full
    config = TableConfig("fast", time_limit=1e-9, class_weight=class_weight)
    with mock.patch.object(
        DiskDataset, "summarize_targets", autospec=True, side_effect=DiskDataset.summarize_targets
    ) as summarize_targets:
        model = fit_ensemble(dataset, config).model
    assert summarize_targets.call_count == expected_pass_count
    assert model.head.class_weights == pytest.approx(expected_weights)


@pytest.mark.parametrize("settings", [{}, {"group": "g"}, {"time": "g"}], ids=str)
def test_holdout_partitions_all_rows(frame, settings):
    split = split_frame_on_disk(frame, **settings)
    train, test = read_row_indices(split.train), read_row_indices(split.test)
    assert sorted([*train, *test]) == list(range(ROW_COUNT))
    assert len(test) == pytest.approx(ROW_COUNT / 5, rel=0.25)
    if settings:
        assert not set(frame["g"][train]) & set(frame["g"][test])


def test_buckets_hold_each_training_row_once_and_have_similar_means(frame, random):
    dataset = split_frame_on_disk(frame).full

    def encode_chunk(chunk, folds):
        targets = chunk.targets.astype(np.float32)
        return ArrayDataset(-targets, targets)

    sample_folds = create_folds(dataset.sample, 3, random)
    assign_folds = dataset.extend_folds(sample_folds, 3, random)
    with dataset.open_buckets(assign_folds, encode_chunk, random) as bucket_file:
        assert bucket_file.bucket_count > 10
        for fold_index in range(3):
            expected, actual = [], []
            for chunk in dataset.iterate_chunks():
                expected.extend(chunk.targets[assign_folds(chunk)[fold_index].train_indices, 0])
            for bucket_index in range(bucket_file.bucket_count):
                records, train_indices = bucket_file.read_bucket(bucket_index, fold_index)
                rows = bucket_file.decode_records([records[train_indices]])
                assert (rows.inputs == -rows.targets).all()
                assert rows.targets.mean() == pytest.approx(ROW_COUNT / 2, rel=0.15)
                actual.extend(rows.targets[:, 0])
            assert sorted(actual) == expected
            assert bucket_file.train_row_counts[fold_index] == len(expected)
        assert bucket_file.train_row_counts[3] == ROW_COUNT
