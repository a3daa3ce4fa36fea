"""Which columns are text, at every size of the table."""

import uuid

import numpy as np
import pandas as pd
import pytest

from deltarule.tables.features.encoders import OneHotEncoder, OrdinalEncoder, TextEncoder
from deltarule.tables.features.schema import infer_schema
from deltarule.tables.features.schema_options import SchemaOptions
from deltarule.tables.features.text_detection import are_texts
from tests.tables.features.single_column import build_table
from tests.text_reference import generate_reviews

REVIEWS = generate_reviews(2000)[0]
TITLES = generate_reviews(2000, word_count=2)[0]
PARAGRAPHS = generate_reviews(20, word_count=40)[0]
CHINESE = ["".join(chr(0x4E00 + ord(letter)) for letter in review[:12]) for review in REVIEWS]
UUIDS = [str(uuid.uuid5(uuid.NAMESPACE_OID, str(index))) for index in range(2000)]


def infer_type(values, **options):
    table = build_table(x=values, other=np.arange(len(values)) % 7)
    options = SchemaOptions(min_ordinal_levels=17, **options)
    schema = infer_schema(table, np.arange(len(values)), options)
    return schema.excluded.get("x") or type(schema.encoders[-1])


@pytest.mark.parametrize("row_count", [200, 2000, 50_000])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (REVIEWS, True),
        (REVIEWS[:300], True),
        (REVIEWS[:300] + ["ok"] * 900 + [""] * 300, True),
        (CHINESE, True),
        (PARAGRAPHS, True),
        (REVIEWS[:25], False),
        (TITLES[:40], False),
        (PARAGRAPHS[:8], False),
        ([f"order {index}" for index in range(2000)], False),
        (UUIDS, False),
    ],
)
def test_detection_does_not_depend_on_row_count(values, expected, row_count):
    indices = np.random.default_rng(0).integers(len(values), size=row_count)
    assert are_texts(pd.Series(values)[indices].value_counts().to_dict()) == expected


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (TITLES, {}, TextEncoder),
        (TITLES[:100] * 4, {}, TextEncoder),
        (TITLES[:100] * 5, {}, OrdinalEncoder),
        (TITLES[:100] * 15 + TITLES[100:300], {}, OrdinalEncoder),
        (pd.Categorical(REVIEWS[:100] * 2), {}, OrdinalEncoder),
        (REVIEWS, {"include": ["x"]}, TextEncoder),
        (UUIDS, {}, "an identifier"),
        (UUIDS, {"include": ["x"]}, OneHotEncoder),
        (UUIDS, {"text": ["x"]}, TextEncoder),
        (["2020-01-01", "2020-01-02"] * 5, {"text": ["x"]}, TextEncoder),
        ([1.5, 2.5, None] * 5, {"text": ["x"]}, TextEncoder),
    ],
)
def test_column_gets_expected_encoder(values, options, expected):
    assert infer_type(values, **options) == expected
