"""Cross-fitted text scores, in memory and streamed from disk."""

import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from deltarule.resources.scratch import ScratchSpace
from deltarule.tables.frames import to_columns, to_table
from deltarule.tabular.config import TableConfig
from deltarule.tabular.dataset import Fold, build_dataset
from deltarule.tabular.distribution import build_distribution_head
from deltarule.tabular.text import (
    DiskRows,
    fit_text_columns,
    load_text_kernels,
    ridge,
    streaming,
    vocabulary,
)
from deltarule.tabular.text import fit as text_fit
from deltarule.tabular.text.memory import TextSize, estimate_text_memory
from tests.text_reference import compute_tfidf, generate_reviews, hash_text

PART_COUNT = 3
REVIEWS, SENTIMENTS = generate_reviews(600)


def create_dataset(texts, y):
    task = "regression" if y.dtype.kind == "f" else "classification"
    config = TableConfig(task=task, text=["review"])
    return build_dataset(to_table(pd.DataFrame({"review": texts})), to_columns(y), config)


def split_parts(rows):
    masks = (rows.row_indices % PART_COUNT == index for index in range(PART_COUNT))
    return [Fold(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]


def fit_text(sample, thread_count=1, deadline=math.inf, all_rows=None):
    head = sample.head
    if head.task == "regression":
        head = build_distribution_head(sample, TableConfig())
    schema, parts = sample.infer_schema(17), split_parts(sample)
    return fit_text_columns(sample, schema, head, parts, thread_count, deadline, all_rows)


def create_disk_rows(dataset, chunk_count):
    chunks = [dataset[indices] for indices in np.array_split(np.arange(len(dataset)), chunk_count)]
    pairs = [(chunk, split_parts(chunk)) for chunk in chunks]
    return DiskRows(lambda: iter(pairs), len(dataset), ScratchSpace())


def correlate_new_rows(fit):
    dataset = create_dataset(*generate_reviews(500, seed=1))
    return np.corrcoef(dataset.encode_inputs(fit.schema)[:, 0], dataset.targets[:, 0])[0, 1]


@pytest.mark.parametrize("is_streamed", [False, True])
def test_weights_are_the_weighted_ridge_solution(is_streamed, monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", (1.0,))
    monkeypatch.setattr(streaming, "BATCH_BYTES", 10_000)
    for module in (ridge, streaming):
        monkeypatch.setattr(module, "TOLERANCE", 1e-10)
        monkeypatch.setattr(module, "MAX_EPOCHS", 60)
    monkeypatch.setattr(text_fit, "MIN_Z_SCORE", -math.inf)
    texts, y = [*REVIEWS[:130], *REVIEWS[:20], ""], (SENTIMENTS[:151] > 0).astype(int)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    dataset = create_dataset(texts, y).with_weights(weights)
    all_rows = create_disk_rows(dataset, 2) if is_streamed else None
    (encoder,) = fit_text(dataset, all_rows=all_rows).schema.encoders

    features, weights = compute_tfidf(texts, encoder), weights / weights.mean()
    has_ngram, centered = features > 0, y - np.average(y, weights=weights)
    assert has_ngram.sum(axis=0).min() == 2
    idfs = 1 + np.log((1 + len(y)) / (1 + has_ngram.sum(axis=0)))
    z = centered / np.sqrt(np.average(centered**2, weights=weights))
    relevances = 0.05 + np.abs((weights * z) @ has_ngram) / (weights @ has_ngram + 4)
    np.testing.assert_allclose(encoder.squared_idfs, idfs * relevances, rtol=1e-4)
    expected = Ridge(1.0, fit_intercept=False).fit(features, centered, weights).predict(features)
    scores = encoder.parse_column(dataset.table.columns[0])[:, 0]
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_out_of_fold_scores_ignore_the_targets_of_their_part(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", (1.0,))
    dataset = create_dataset(REVIEWS, (SENTIMENTS > 0).astype(int))
    part_indices = dataset.row_indices % PART_COUNT
    is_flipped = (part_indices == 0) & (dataset.row_indices < 100)
    fits = fit_text(dataset), fit_text(replace(dataset, targets=dataset.targets ^ is_flipped))
    first, second = ([part["review"].weight_data for part in fit.part_encoders] for fit in fits)
    assert list(map(bytes.__eq__, first, second)) == [True, False, False]
    inputs = fits[0].encode_out_of_fold(dataset, part_indices)
    for index, part in enumerate(fits[0].part_encoders):
        schema = replace(fits[0].schema, encoders=(part["review"],))
        assert (inputs == dataset.encode_inputs(schema))[part_indices == index].all()


def test_noise_gives_a_constant_feature():
    generator = np.random.default_rng(0)
    texts = [review[: 10 + index % 40] for index, review in enumerate(REVIEWS)]
    for y in (generator.normal(size=600), generator.integers(3, size=600)):
        dataset = create_dataset(texts, y)
        assert dataset.encode_inputs(fit_text(dataset).schema).tolist() == [[0]] * 600


def test_word_count_is_kept_if_only_it_predicts():
    counts = np.arange(600) % 9 + 3
    dataset = create_dataset(["word " * count for count in counts], counts.astype(float))
    (feature,) = dataset.encode_inputs(fit_text(dataset).schema).T
    assert np.corrcoef(feature, counts)[0, 1] > 0.95


@pytest.mark.parametrize("texts", [[None] * 9, ["same"] * 9, list("abcdefghi"), ["\0"] * 9])
def test_column_with_nothing_to_learn_is_constant(texts):
    dataset = create_dataset(texts, np.arange(9.0))
    assert np.abs(dataset.encode_inputs(fit_text(dataset).schema)).max() < 1e-6


def test_heavy_tail_does_not_decide_the_weights():
    assert correlate_new_rows(fit_text(create_dataset(REVIEWS, np.exp(3 * SENTIMENTS)))) > 0.8


def test_expired_deadline_still_gives_scores():
    dataset = create_dataset(REVIEWS, SENTIMENTS)
    fit = fit_text(dataset, deadline=0, all_rows=create_disk_rows(dataset, 1))
    assert correlate_new_rows(fit) > 0.7


def test_streaming_learns_from_all_rows_of_a_sorted_table(monkeypatch):
    monkeypatch.setattr(streaming, "BATCH_BYTES", 200_000)
    reviews, sentiments = generate_reviews(2000)
    order = np.argsort(sentiments)
    dataset = create_dataset(np.array(reviews)[order], sentiments[order])
    sample = dataset[np.arange(0, len(dataset), 20)]
    fit = fit_text(sample, all_rows=create_disk_rows(dataset, 1))
    assert correlate_new_rows(fit) > 0.95 > 0.8 > correlate_new_rows(fit_text(sample))
    assert fit == fit_text(sample, thread_count=3, all_rows=create_disk_rows(dataset, 7))


def test_many_classes_have_a_bounded_size(monkeypatch):
    monkeypatch.setattr(text_fit, "MAX_SCORE_COUNT", 8)
    monkeypatch.setattr(vocabulary, "MIN_VOCABULARY_LIMIT", 1)
    monkeypatch.setattr(vocabulary, "MAX_WEIGHT_COUNT", 8000)
    y = np.unique([review[0] for review in REVIEWS], return_inverse=True)[1]
    (encoder,) = fit_text(create_dataset(REVIEWS, y)).schema.encoders
    assert encoder.weights.shape == (1000, 8)


def test_ngram_counts_are_merged_across_batches(monkeypatch):
    monkeypatch.setattr("deltarule.tables.features.encoders.text.BATCH_CHARACTERS", 200)
    monkeypatch.setattr(vocabulary, "MIN_MERGED_ENTRIES", 500)
    row_counts = np.arange(40) % 3 + 1
    unfitted = text_fit.TextEncoder("review", prefix_length=30)
    encoder = vocabulary.fit_vocabulary(unfitted, REVIEWS[:40], row_counts, 1)
    rows = [set().union(*hash_text(text, encoder)[:2]) for text in REVIEWS[:40]]
    counts = pd.Series([key for row in np.repeat(rows, row_counts) for key in row]).value_counts()
    counts = counts[counts > 1].sort_index()
    assert encoder.hashes.tolist() == counts.index.tolist()
    idfs = 1 + np.log((1 + row_counts.sum()) / (1 + counts))
    np.testing.assert_allclose(encoder.squared_idfs, idfs**2, rtol=1e-6)


def test_long_texts_have_no_character_ngrams():
    texts = [review * 60 for review in REVIEWS[:300]]
    (encoder,) = fit_text(create_dataset(texts, SENTIMENTS[:300])).schema.encoders
    assert encoder.prefix_length == 0
    assert encoder.hashes.max() < 2**31


def test_memory_estimate_bounds_the_peak():
    reviews, sentiments = generate_reviews(1500, word_count=30)
    dataset = create_dataset(reviews, np.digitize(sentiments, [-1, 0, 1]))
    load_text_kernels(dataset.infer_schema(17))
    tracemalloc.start()
    try:
        fit_text(dataset)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    sizes = [TextSize(sum(map(len, reviews)), 1)]
    estimate = estimate_text_memory(sizes, len(reviews), len(reviews), 4, PART_COUNT)
    assert peak_bytes < estimate.peak_bytes < 3 * peak_bytes
