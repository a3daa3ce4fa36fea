"""Exports of constructed features, compared with the models' predictions."""

import copy
import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from deltarule import InputError, Network, TableRegressor
from deltarule.exporters.verification import verify_export
from deltarule.model.constructed import (
    ArithmeticFeature,
    CategoryCross,
    ConstructedFeatures,
    Operand,
)

ROW_COUNT, SHOP_COUNT = 900, 300
QUANTILE_LEVELS = 0.1, 0.9


def generate_table(seed):
    rng = np.random.default_rng(seed)
    choose = functools.partial(rng.choice, size=ROW_COUNT)
    ordered = pd.to_datetime(rng.integers(1.6e9, 1.7e9, ROW_COUNT), unit="s")
    return pd.DataFrame(
        {
            "shop": choose([f"shop {number}" for number in range(SHOP_COUNT)]),
            "debt": choose([np.nan, 0, 0, *rng.normal(size=20)]),
            "color": choose(["red", "green", "blue", None]),
            "assets": choose([np.nan, 0, 0, *rng.lognormal(size=20)]),
            "ordered": ordered,
            "shipped": ordered + pd.to_timedelta(rng.integers(1e6, size=ROW_COUNT), unit="s"),
            "item": choose([f"item {number}" for number in range(SHOP_COUNT)]),
            "size": rng.uniform(0, 10, ROW_COUNT),
        }
    )


def create_cross(table, columns, operands, left, right, feature_count):
    """Return a cross with random statistics for the cells of `table`."""
    encoders = [columns[operands[index].column_index] for index in (left, right)]
    left_codes, right_codes = (
        1 + pd.Index(encoder.levels).get_indexer(table[encoder.name].fillna(""))
        for encoder in encoders
    )
    code_count = len(encoders[1].levels) + 1
    keys = np.unique(left_codes * code_count + right_codes).astype(np.int32)
    statistics = np.random.default_rng(0).normal(size=(len(keys) + 1, feature_count))
    return CategoryCross(left, right, code_count, keys, statistics.astype(np.float32))


@functools.cache
def create_problem():
    """Return a regressor with a trend, a trained member and a random one with more inputs."""
    table = generate_table(seed=0)
    regressor = TableRegressor("fast").fit(table, table["size"])
    model = regressor.model_
    columns = model.columns
    indices = {encoder.name: index for index, encoder in enumerate(columns)}
    operands = (
        *(Operand(indices[name], columns[indices[name]].center) for name in ("debt", "assets")),
        Operand(indices["size"], columns[indices["size"]].center, (0, 10)),
        *(Operand(indices[name], -1.65e9) for name in ("ordered", "shipped")),
        *(Operand(indices[name], 1) for name in ("shop", "color", "item")),
    )
    arithmetic = (
        ArithmeticFeature("-", 4, 3, 5e5, 3e5),
        ArithmeticFeature("/", 0, 1, 0.1, 2),
        ArithmeticFeature("/", 2, 1, 0, 1),
        ArithmeticFeature("/", 1, 2, 0, 1),
        ArithmeticFeature("+", 0, 2, 5, 3),
        ArithmeticFeature("*", 1, 2, 5, 9),
    )
    crosses = (
        create_cross(table[::2], columns, operands, 5, 6, feature_count=1),
        create_cross(table[40:60], columns, operands, 5, 7, feature_count=2),
    )
    constructed = ConstructedFeatures(operands, arithmetic, crosses)

    spec = model.members[0].spec
    embedding = constructed.expand_embedding(spec.embedding)
    widths = embedding.feature_count, *spec.widths[1:]
    member, rng = (
        Network.from_spec(replace(spec, widths=widths, embedding=embedding)),
        np.random.default_rng(0),
    )
    for array in (*member.weights, *member.biases):
        array[:] = rng.normal(size=array.shape) / np.sqrt(len(array))
    for array in member.embedding_matrices:
        array[:] = rng.normal(size=array.shape)
    regressor = copy.copy(regressor)
    regressor.model_ = replace(
        model, members=(member, model.members[0]), member_weights=(), constructed=constructed
    )
    return regressor, table


def test_predictions_and_quantiles_match_beyond_the_training_range(run_export):
    regressor, training_table = create_problem()
    assert regressor.model_.trends
    table = pd.concat([training_table[:150], generate_table(seed=1)[:50]], ignore_index=True)
    table.loc[:9, "shop"], table.loc[5:14, "color"] = "never seen", "never seen"
    table.loc[15:24, "size"], table.loc[20:29, "debt"] = 13, -1e300
    table.loc[30:34, "shipped"] = pd.NaT
    inputs = dict(table.fillna({"color": ""}).items())
    for name in ("ordered", "shipped"):
        inputs[name] = (table[name] - pd.Timestamp(0)).dt.total_seconds()
    inputs["assets"] = table["assets"].mask(table.index == 199, np.inf)

    actual = run_export(regressor, inputs, quantiles=QUANTILE_LEVELS)
    assert np.isnan(actual["prediction"][-1]).all()
    assert_allclose(actual["prediction"][:-1, 0], regressor.predict(table)[:-1], atol=1e-4)
    expected_quantiles = regressor.predict_quantiles(table, QUANTILE_LEVELS)
    assert_allclose(actual["quantiles"][:-1], expected_quantiles[:-1], atol=1e-4)


def test_verification_detects_wrong_features(export_onnx):
    model = create_problem()[0].model_
    export, constructed = export_onnx(model), model.constructed
    assert "differed by at most" in verify_export(export, model)

    # Random levels would match no cell of the sparse cross, except those of an unknown level.
    dense_cross, sparse_cross = constructed.crosses
    table = sparse_cross.table.copy()
    left_codes, right_codes = np.divmod(sparse_cross.keys, sparse_cross.right_code_count)
    table[:-1][(left_codes > 0) & (right_codes > 0)] = 0
    for change in (
        {"crosses": (dense_cross, replace(sparse_cross, table=table))},
        {"arithmetic": (*constructed.arithmetic[:-1], ArithmeticFeature("*", 0, 2, 5, 9))},
    ):
        with pytest.raises(InputError, match="differs from the model"):
            verify_export(export, replace(model, constructed=replace(constructed, **change)))
