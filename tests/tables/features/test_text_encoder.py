"""The n-grams and scores of `TextEncoder`, against plain Python and scikit-learn's `Ridge`."""

import msgspec
import numpy as np
import pytest
from sklearn.linear_model import Ridge

from deltarule.engine import NgramMatrix, NgramRidge
from deltarule.tables.features.encoders import TextEncoder, encode_table
from deltarule.tables.features.encoders import text as text_module
from deltarule.tables.table import Column, Table
from deltarule.tabular.text.vocabulary import index_texts
from tests.text_reference import compute_tfidf, create_random_encoder, hash_text

TEXTS = [
    "",
    " -- ",
    "a",
    "the cat, the  cat; the hat!",
    "Crème brûlée for $5",
    "这本书很好看，iPhone也不错",
    "x" * 33 + "yz " + "x" * 70,
    "nul\0and\ud800surrogate 🙂🙂",
    "!" * 300,
    " ".join(map(str, range(3000))),  # longer than `max_length`
]


def create_column(texts):
    return Column("review", "text", np.array(texts, object), np.arange(len(texts)))


@pytest.mark.parametrize("prefix_length", [0, 1, 3, 40])
def test_hashes_match_reference(prefix_length):
    encoder = create_random_encoder("review", TEXTS, 1, prefix_length)
    ((sets, word_counts),) = encoder.hash_texts(encoder.read_texts(create_column(TEXTS)))
    actual = [sorted(part.tolist()) for part in np.split(sets.elements, sets.offsets[1:-1])]
    for row, text in enumerate(TEXTS):
        words, characters, word_count = hash_text(text, encoder)
        assert actual[2 * row : 2 * row + 2] == [sorted(words), sorted(characters)]
        assert word_counts[row] == word_count


@pytest.mark.parametrize("score_count", [1, 3, 17])
def test_features_match_reference(score_count, monkeypatch):
    monkeypatch.setattr(text_module, "BATCH_CHARACTERS", 50)
    encoder = create_random_encoder("review", TEXTS, score_count)
    scores = compute_tfidf(TEXTS, encoder) / np.sqrt(encoder.squared_idfs) @ encoder.weights
    lengths = np.log1p([hash_text(text, encoder)[2] for text in TEXTS])
    u = (np.column_stack([scores, lengths]) - encoder.centers) / encoder.scales
    table = Table([create_column(TEXTS)], len(TEXTS))
    features = encode_table([encoder], table, np.dtype(float))
    np.testing.assert_allclose(features, u / np.sqrt(1 + u * u / 9), atol=1e-4)
    assert encode_table([encoder], table[np.arange(0)], np.dtype(float)).shape == (0, encoder.width)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("CRÈME Brûlée", "creme, brulee."),
        ("cre\u0300me", "crème"),
        ("ｃａｔ ５", "cat 5"),
        ("cat\u0416hat", "cat hat"),  # a letter that training lacked
        (None, ""),
        (5, "5"),
    ],
)
def test_equivalent_texts_have_equal_features(first, second):
    parsed = create_random_encoder("review", TEXTS, 2).parse_column(
        create_column([first, second, "the hat"])
    )
    assert parsed[0].tolist() == parsed[1].tolist() != parsed[2].tolist()


def test_unfitted_encoder_identifies_equal_texts():
    digests = TextEncoder("review").parse_column(create_column([*TEXTS, " A"]))
    assert len(set(digests.tolist())) == len(TEXTS)
    assert digests[-1] == digests[TEXTS.index("a")]


@pytest.mark.parametrize("score_count", [1, 19])
def test_ridge_matches_scikit_learn(score_count):
    generator, encoder = np.random.default_rng(0), create_random_encoder("review", TEXTS, 1)
    sets, _ = index_texts(encoder, encoder.read_texts(create_column(TEXTS)))
    matrix = NgramMatrix.from_sets(sets, encoder.squared_idfs, character_norm=0.6)
    rows = np.arange(1, len(TEXTS))
    targets = generator.normal(size=(len(rows), score_count))
    sample_weights = generator.uniform(0.2, 3, len(rows))
    ridge = NgramRidge(matrix, rows, targets, sample_weights)
    gains = [ridge.run_epoch(0.7, generator) for _ in range(30)]
    features = compute_tfidf(TEXTS, encoder)[rows] * np.where(encoder.hashes < 2**31, 1, 0.6)
    sums = (features > 0).T @ targets
    np.testing.assert_allclose(matrix.sum_by_ngram(rows, targets), sums, atol=1e-5)
    expected = Ridge(0.7, fit_intercept=False).fit(features, targets, sample_weights)
    predictions = expected.predict(features).reshape(targets.shape)
    np.testing.assert_allclose(matrix.multiply(ridge.weights, rows), predictions, atol=1e-4)
    loss = sample_weights @ ((targets - predictions) ** 2).sum(axis=1)
    assert sum(gains) == pytest.approx(loss + 0.7 * (expected.coef_**2).sum(), rel=1e-4)


@pytest.mark.parametrize(
    "fields",
    [
        {"scales": (1.0,)},
        {"weight_data": b""},
        {"idf_data": b""},
        {"hash_data": bytes(8)},
        {"alphabet_data": bytes(4)},
        {"alphabet_data": np.array([2**31, 2], "<u4").tobytes()},
        {"alphabet_data": np.array([97, 2**22], "<u4").tobytes()},
    ],
)
def test_inconsistent_fields_are_rejected(fields):
    valid_fields = msgspec.structs.asdict(create_random_encoder("review", TEXTS[:4], 1))
    with pytest.raises(ValueError, match=r"must|range|reshape"):
        TextEncoder(**valid_fields | fields)
