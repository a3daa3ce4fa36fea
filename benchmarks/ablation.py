"""Ablate the default table model: python benchmarks/ablation.py DIRECTORY ...

See `suite.py` for the directories.
"""

import argparse
import contextlib
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from reporting import print_header, print_row
from suite import build_table_fit, compute_geometric_mean, load_problems

from deltarule.tabular import fit, preparation
from deltarule.tabular.ensemble import calibration, member, selection
from deltarule.tabular.ensemble.hyperparameters import (
    EFFORT_PRESETS,
    EffortPreset,
)
from deltarule.training.schedules import Schedule

DEFAULT_PRESET = EFFORT_PRESETS["default"]


def patch_member_configs(*configs):
    return mock.patch.dict(EFFORT_PRESETS, default=replace(DEFAULT_PRESET, member_configs=configs))


def patch_hyperparameters(**values):
    configs = (replace(config, **values) for config in DEFAULT_PRESET.member_configs)
    return patch_member_configs(*configs)


def keep_one_snapshot(index):
    get_snapshots = member.Member.snapshots.fget
    return mock.patch.object(
        member.Member, "snapshots", property(lambda self: [get_snapshots(self)[index]] * 2)
    )


def keep_first_fold():
    create_folds = preparation.create_folds
    return mock.patch.object(
        preparation, "create_folds", lambda *arguments: create_folds(*arguments)[:1]
    )


CHANGES = {
    "no constructed features": mock.patch.dict(
        EFFORT_PRESETS, default=replace(DEFAULT_PRESET, constructs_features=False)
    ),
    "no Muon": patch_hyperparameters(muon=None),
    "epochs not set by the pilot": mock.patch.object(
        EffortPreset, "scale_epochs", lambda self, config, fraction: config
    ),
    "one fold instead of six": keep_first_fold(),
    "no numeric embeddings": patch_hyperparameters(piecewise_linear_count=0, periodic_count=0),
    "no learned scales": patch_hyperparameters(scale_rate_factor=0),
    "no weight decay": patch_hyperparameters(weight_decay=0),
    "dropout of 0.1 added": patch_hyperparameters(dropout=0.1),
    "one-hot encoding for all categories": mock.patch.object(fit, "MIN_EMBEDDED_LEVELS", None),
    "constant learning rate, half the peak": mock.patch.object(
        Schedule, "compute_learning_rate_scale", return_value=0.5
    ),
    "no moving average of the weights": mock.patch.object(member, "AVERAGING_RATE", 1.0),
    "early-stopped snapshots only": keep_one_snapshot(0),
    "final snapshots only": keep_one_snapshot(1),
    "no clipping or shrinkage in selection": mock.patch.multiple(
        selection, PRIOR_ROW_COUNT=0, OUTLIER_THRESHOLD=1e9
    ),
    "no temperature scaling": mock.patch.object(calibration, "TEMPERATURE_FRACTION", 0.0),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", default=(), metavar="TABLE")
    parser.add_argument("--splits", type=int, default=2, help="the maximum per table")
    parser.add_argument("--changes", nargs="+", default=CHANGES, choices=CHANGES, metavar="NAME")
    arguments = parser.parse_args()
    problems = [
        problem
        for directory in arguments.directories
        for problem in load_problems(directory, arguments.only)
    ]
    is_classification = np.array([problem.is_classification for problem in problems])

    def compute_errors(patch):
        with patch:
            fit_table = build_table_fit("default")
            return np.array(
                [problem.evaluate_fit(fit_table, arguments.splits)[0] for problem in problems]
            )

    baseline_errors = compute_errors(contextlib.nullcontext())
    print_header("change", "classification", "regression", f"worse on, of {len(problems)}")
    for name in arguments.changes:
        ratios = compute_errors(CHANGES[name]) / baseline_errors
        means = (
            compute_geometric_mean(ratios[mask]) for mask in (is_classification, ~is_classification)
        )
        print_row(name, *(f"{mean - 1:+.1%}" for mean in means), (ratios > 1).sum())


if __name__ == "__main__":
    main()
