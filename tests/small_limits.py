"""Injects small limits into the commands, so that small tables take the paths of large ones.

Run as a script, this is the `deltarule` command with all of these limits applied.
"""

import contextlib
from dataclasses import replace
from unittest import mock

import numpy as np
import polars as pl

from deltarule.cli.app import main
from deltarule.resources import MemoryBudget
from deltarule.tabular.ensemble.search import SearchLimits
from deltarule.workflows import train
from deltarule.workflows.train.memory_plan import TrainLimits

SAMPLE_SIZE = 1024


def use_small_chunks(chunk_bytes=400_000):
    """Give every memory budget that a command parses a chunk size of `chunk_bytes`."""
    parse_budget = MemoryBudget.from_size
    return mock.patch.object(
        MemoryBudget,
        "from_size",
        lambda size: replace(parse_budget(size), fixed_chunk_bytes=chunk_bytes),
    )


def override_train_limits(**overrides):
    """Set fields of the `TrainLimits` of every `train` command."""
    train_model = train.train_model

    def train_with_limits(config, *arguments):
        limits = replace(config.limits or TrainLimits(), **overrides)
        return train_model(replace(config, limits=limits), *arguments)

    return mock.patch.object(train, "train_model", train_with_limits)


@contextlib.contextmanager
def force_out_of_core(chunk_bytes=400_000):
    """Train from disk on any table of more than `SAMPLE_SIZE` rows."""
    with (
        use_small_chunks(chunk_bytes),
        override_train_limits(
            max_in_memory_rows=SAMPLE_SIZE, max_sample_rows=SAMPLE_SIZE, bucket_bytes=2**15
        ),
    ):
        yield


def use_short_time_slices():
    """Checkpoint every member after each evaluation interval."""
    return override_train_limits(search=SearchLimits(time_slice=0, checkpoint_delay=0))


def generate_table(row_count, seed=0):
    """Return a table whose numeric `y` and four-class `kind` depend on the other columns."""
    generator = np.random.default_rng(seed)
    a, b, noise = generator.normal(size=(3, row_count)).round(4)
    shop = generator.integers(5, size=row_count)
    y = (a * b + shop / 2 + 0.3 * noise).round(4)
    kind = np.array(list("pqrs"))[np.digitize(y, [0, 1, 2])]
    shop_names = [f"s{index}" for index in shop]
    return pl.DataFrame({"a": a, "b": b, "shop": shop_names, "y": y, "kind": kind})


if __name__ == "__main__":
    with force_out_of_core(), use_short_time_slices():
        main()
