"""A table that needs both kinds of constructed feature, and a short search that builds them."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd

from deltarule.tabular.ensemble.hyperparameters import EFFORT_PRESETS, SMALL_MUON_CONFIG


def generate_table(row_count, seed=0):
    """Return a table in which `y` depends on `debt` / `assets`, and on `city` with `job`."""
    generator = np.random.default_rng(seed)
    assets = np.exp(2 * generator.normal(size=row_count))
    ratio, other, noise = generator.uniform(size=(3, row_count))
    city, job = generator.integers(20, size=row_count), generator.integers(17, size=row_count)
    cell_effects = np.random.default_rng(0).normal(size=(20, 17))
    return pd.DataFrame(
        {
            "assets": assets,
            "debt": assets * (1 + ratio / 20),
            "other": other,
            "city": [f"c{index}" for index in city],
            "job": [f"j{index}" for index in job],
            "y": np.cos(6 * ratio) + cell_effects[city, job] + other + noise / 10,
        }
    )


def use_short_search(**changes):
    """Give the default effort four folds and two small configs."""
    config = replace(SMALL_MUON_CONFIG, depth=2, epochs=8)
    preset = replace(EFFORT_PRESETS["default"], fold_count=4, member_configs=(config, config))
    return mock.patch.dict(EFFORT_PRESETS, default=replace(preset, **changes))
