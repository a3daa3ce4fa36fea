import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from deltarule import InputError
from deltarule.model.heads import ClassificationHead, RegressionHead
from deltarule.tables.table import Table
from deltarule.tabular.dataset import InMemoryDataset
from deltarule.tabular.splitting import create_folds, create_holdout_fold


def create_dataset(targets, **constraints):
    """Return a dataset with no input columns. Two-dimensional `targets` are for regression."""
    if targets.ndim == 2:
        head = RegressionHead.create_unscaled(1)
    else:
        head = ClassificationHead("y", tuple(range(9)))
    row_count = len(targets)
    return InMemoryDataset(Table([], row_count), np.arange(row_count), targets, head, **constraints)


@st.composite
def generate_datasets(draw):
    row_count = draw(st.integers(2, 200))
    generator = np.random.default_rng(draw(st.integers(0, 999)))
    if draw(st.booleans()):
        targets = generator.integers(9, size=row_count)
    else:
        targets = generator.random((row_count, 1))
    constraints = {
        name: generator.integers(draw(st.sampled_from([2, 7, 1000])), size=row_count).astype(dtype)
        for name, dtype in (("groups", int), ("times", float))
        if draw(st.booleans())
    }
    return create_dataset(targets, **constraints)


@given(generate_datasets(), st.integers(2, 10))
def test_validation_rows_do_not_leak_into_training(dataset, fold_count):
    generator = np.random.default_rng(0)
    try:
        folds = create_folds(dataset, fold_count, generator)
        holdout_fold = create_holdout_fold(dataset, generator)
    except InputError:
        assume(False)
    for train, validation in [*folds, holdout_fold]:
        assert len(train)
        assert len(validation)
        assert not set(train) & set(validation)
        if dataset.groups is not None:
            assert not set(dataset.groups[train]) & set(dataset.groups[validation])
        if dataset.times is not None:
            assert dataset.times[train].max() < dataset.times[validation].min()
    validated = sorted(np.concatenate([fold.validation_indices for fold in folds]))
    assert validated == sorted(range(len(dataset)) if dataset.times is None else set(validated))


@pytest.mark.parametrize("groups", [None, np.arange(146)], ids=["rows", "groups"])
@pytest.mark.parametrize("seed", range(5))
def test_holdout_is_stratified_and_keeps_every_class_in_training(seed, groups):
    targets = np.repeat(np.arange(7), [1, 2, 1, 1, 1, 100, 40])
    dataset = create_dataset(targets, groups=groups)
    train, test = create_holdout_fold(dataset, np.random.default_rng(seed))
    assert sorted([*train, *test]) == list(range(len(targets)))
    assert set(targets[train]) == set(range(7))
    assert np.bincount(targets[test])[5:] == pytest.approx([20, 8], abs=0 if groups is None else 1)


def test_time_ordered_holdout_is_the_latest_fifth(random):
    times = random.permutation(100).astype(float)
    _, test = create_holdout_fold(create_dataset(random.random((100, 1)), times=times), random)
    assert sorted(times[test]) == list(range(80, 100))


def test_grouped_folds_have_similar_sizes(random):
    dataset = create_dataset(random.random((1000, 1)), groups=random.zipf(1.2, 1000) % 50)
    sizes = [len(fold.validation_indices) for fold in create_folds(dataset, 4, random)]
    assert max(sizes) - min(sizes) < 10


@pytest.mark.parametrize("name", ["groups", "times"])
def test_single_group_or_time_raises(name, random):
    with pytest.raises(InputError, match=f"three.* {name}"):
        create_folds(create_dataset(np.arange(8) % 2, **{name: np.zeros(8)}), 4, random)
