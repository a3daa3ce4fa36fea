"""The features that numeric and categorical encoders produce."""

import pickle

import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from deltarule.tables.features.encoders import (
    Encoder,
    NumericEncoder,
    OneHotEncoder,
    OrdinalEncoder,
    encode_table,
)
from deltarule.tables.features.schema import infer_schema
from deltarule.tables.features.schema_options import SchemaOptions
from tests.tables.features.single_column import (
    build_table,
    count_drifted_rows,
    encode_values,
    fit_and_encode,
    infer_encoder,
)


def test_numbers_are_centered_scaled_and_clipped_with_a_missing_indicator():
    encoder = infer_encoder([1, 2, 3, 4, 5, None])
    assert encoder == NumericEncoder(
        "x", center=3, scale=2, has_missing_indicator=True, training_range=(1, 5)
    )
    expected = [[0, 0], [2.4, 0], [-3, 0], [0, 1]]  # 4 / √(1 + 16/9) = 2.4
    assert_allclose(encode_values(encoder, [3, 11, -1e308, None]), expected)


@pytest.mark.parametrize(("scale", "offset"), [(1e-300, 0), (1e300, 0), (2**-10, 1.7e9)])
def test_numeric_features_are_invariant_to_scale_and_offset(scale, offset):
    x = np.random.default_rng(0).integers(-500, 500, 101).astype(float)
    assert_allclose(fit_and_encode(x * scale + offset), fit_and_encode(x), atol=1e-9)


def test_largest_floats_do_not_overflow():
    features = fit_and_encode([-1.7e308, -1.6e308, 1.6e308, 1.7e308])
    assert (np.diff(features.ravel()) > 0).all()


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", object, str])
@pytest.mark.parametrize("sign", [1, -1])
def test_nanosecond_timestamps_keep_their_low_digits(dtype, sign):
    x = np.random.default_rng(0).permutation(101) - 50
    timestamps = pd.Series(x + (1 if dtype == "uint64" else sign) * 17 * 10**17).astype(dtype)
    assert_allclose(fit_and_encode(timestamps), fit_and_encode(x))


@pytest.mark.parametrize("zero_fraction", [0.74, 0.95])
def test_zero_inflated_heavy_tail_is_neither_flattened_nor_saturated(zero_fraction):
    is_zero = np.random.default_rng(0).random(5000) < zero_fraction
    x = np.where(is_zero, 0, np.exp(np.random.default_rng(0).normal(0, 3, 5000)))
    assert 0.5 < np.median(encode_values(infer_encoder(x), x[x > 0])) < 1.5


def test_levels_ignore_case_spacing_and_number_format():
    encoder = infer_encoder(["Red", " red", "BLUE", "07", None, "red"])
    assert encoder == OneHotEncoder("x", ("red", "", "7", "blue"), is_complete=True)
    expected = [[0, 0, 0, 1], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert_array_equal(encode_values(encoder, ["blue", 7.0, "NA", "green"]), expected)


@pytest.mark.parametrize(
    ("training_values", "new_values"),
    [([False, True], [0.0, 1.0]), ([0, 1], [False, True]), ([-1, 2], [-1.0, 2.0])],
)
def test_equal_values_of_different_types_are_one_level(training_values, new_values):
    encoder = infer_encoder(pd.Categorical(training_values))
    assert_array_equal(encode_values(encoder, new_values), [[1], [-1]])


def test_one_hot_encoder_keeps_only_the_most_frequent_levels():
    encoder = infer_encoder([f"v{index % 300}" for index in range(950)])
    assert (encoder.width, encoder.is_complete) == (100, False)
    assert {f"v{index}" for index in range(50)} <= set(encoder.levels)


def test_two_levels_share_a_feature_that_is_zero_for_unknown_values():
    encoder = infer_encoder(["yes", "no", "no"])
    assert encode_values(encoder, ["No", "YES", "maybe"]).tolist() == [[1], [-1], [0]]


def test_ordinal_encoder_gives_rare_levels_code_zero_without_reporting_drift():
    encoder = infer_encoder([*"bbbaacc", "once"], min_ordinal_levels=4)
    assert (type(encoder), encoder.code_count) == (OrdinalEncoder, 4)
    new_values = ["B", "a", " c", "Once", "never"]
    assert encode_values(encoder, new_values).ravel().tolist() == [1, 2, 3, 0, 0]
    assert count_drifted_rows(encoder, new_values) == 1
    assert type(infer_encoder(list("bbbaacc"), min_ordinal_levels=4)) is OneHotEncoder


@pytest.mark.parametrize(("min_ordinal_levels", "level_count"), [(None, 100), (10, 10_000)])
def test_high_cardinality_column_is_truncated_not_excluded(min_ordinal_levels, level_count):
    values = [f"shop {index % 12_000}" for index in range(30_000)]
    encoder = infer_encoder(values, min_ordinal_levels=min_ordinal_levels)
    assert len(encoder.levels) == level_count
    assert count_drifted_rows(encoder, [*values, "shop 12000"]) == 1


def test_feature_roles_follow_the_column_type():
    assert infer_encoder([1, 2, 3, None]).roles == ("number", "flag")
    assert infer_encoder([0, 1, 1]).roles == infer_encoder([True, False]).roles == ("flag",)
    assert infer_encoder(list("abc")).roles == ("flag",) * 3
    assert infer_encoder(list("abcabc"), min_ordinal_levels=3).roles == ("code",)


def test_every_encoder_type_survives_json_and_pickle():
    generator = np.random.default_rng(0)
    ages = generator.integers(18, 90, 600)
    table = build_table(
        age=ages,
        is_senior=ages > 50,
        day=pd.date_range("2020-01-01", periods=600, freq="17h").strftime("%d/%m/%Y %H:%M"),
        shop=[f"k{index}" for index in generator.zipf(1.5, 600)],
    )
    options = SchemaOptions(missing=[20], min_ordinal_levels=9)
    encoders = infer_schema(table, np.arange(600), options).encoders
    assert len(set(map(type, encoders))) == 4
    expected = encode_table(encoders, table, np.dtype(float))
    decoded = msgspec.json.decode(msgspec.json.encode(encoders), type=tuple[Encoder, ...])
    for restored in (decoded, pickle.loads(pickle.dumps(encoders))):
        assert restored == encoders
        assert_array_equal(encode_table(restored, table, np.dtype(float)), expected)
    for encoder in encoders:
        assert len(encoder.roles) == len(encoder.feature_names) == encoder.width
