"""Test error and time on a directory of tables: python benchmarks/tables.py DIRECTORY [MODEL ...]

See `suite.py` for the directory. If it has a `peers.json`, with each peer's error by table,
those errors are used for the peers that are not run.
"""

import argparse
import json
import statistics
import warnings
from pathlib import Path

import joblib
import pandas as pd
from reporting import print_header, print_row
from suite import build_table_fit, compute_geometric_mean, load_problems
from timing import print_machine, validate_environment

from deltarule.engine import get_backend

EFFORTS = "fast", "default", "best"


def find_text_columns(X):
    return [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]


def fit_catboost(X, y, is_classification, **parameters):
    import catboost

    text = find_text_columns(X)
    estimator_class = (
        catboost.CatBoostClassifier if is_classification else catboost.CatBoostRegressor
    )
    model = estimator_class(
        verbose=0, allow_writing_files=False, thread_count=joblib.cpu_count(), **parameters
    )
    fill_values = dict.fromkeys(text, "missing")
    model.fit(X.fillna(fill_values), y, cat_features=text)
    return lambda rows: (model.predict_proba if is_classification else model.predict)(
        rows.fillna(fill_values)
    )


def fit_realmlp(X, y, is_classification):
    """Use its authors' settings for probabilities. It does not accept missing values."""
    import pytabkit

    text = find_text_columns(X)
    fill_values = {name: "missing" if name in text else X[name].median() for name in X}
    settings = {"device": "cpu", "random_state": 0, "n_threads": joblib.cpu_count(), "verbosity": 0}
    model = pytabkit.RealMLP_TD_Regressor(**settings)
    if is_classification:
        settings |= {"val_metric_name": "cross_entropy", "use_ls": False}
        model = pytabkit.RealMLP_TD_Classifier(**settings)

    def fill_missing(rows):
        return rows.fillna(fill_values).astype(dict.fromkeys(text, object))

    model.fit(fill_missing(X), y, cat_col_names=text)
    return lambda rows: (model.predict_proba if is_classification else model.predict)(
        fill_missing(rows)
    )


MODELS = {name: build_table_fit(name) for name in EFFORTS} | {
    "catboost": fit_catboost,
    "realmlp": fit_realmlp,
}


def print_comparison(errors, seconds):
    peers = {name: model_errors for name, model_errors in errors.items() if name not in EFFORTS}
    for effort in (name for name in errors if name in EFFORTS and peers):
        effort_errors = errors[effort]
        lowest = {table: min(peer[table] for peer in peers.values()) for table in effort_errors}
        for name, peer in (peers | {"the best peer of each table": lowest}).items():
            ratios = [effort_errors[table] / peer[table] for table in effort_errors]
            line = f"{effort}: {compute_geometric_mean(ratios):.3f} of the error of {name}"
            line += f", median {statistics.median(ratios):.3f}"
            line += f", lower on {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
            if name in seconds:
                speedups = [
                    seconds[name][table] / seconds[effort][table] for table in effort_errors
                ]
                total_speedup = sum(seconds[name].values()) / sum(seconds[effort].values())
                line += (
                    f"; speedup {total_speedup:.1f}× ({min(speedups):.1f} to {max(speedups):.1f})"
                )
            print(line)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--only", nargs="+", default=(), metavar="TABLE")
    parser.add_argument("--splits", type=int, default=5, help="the maximum per table")
    arguments = parser.parse_args()
    names = arguments.models or ["default", "catboost"]
    validate_environment()
    warnings.simplefilter("ignore")
    packages = {"catboost": "catboost", "realmlp": "pytabkit"}
    print_machine(*(__import__(packages[name]).__name__ for name in names if name in packages))
    get_backend().warm_up()

    recorded = arguments.directory / "peers.json"
    errors = json.loads(recorded.read_text()) if recorded.exists() and arguments.splits >= 5 else {}
    errors |= {name: {} for name in names}
    seconds = {name: {} for name in names}
    problems = list(load_problems(arguments.directory, arguments.only))
    for problem in problems:
        for peer, error in (problem.peer_errors or {}).items():
            errors.setdefault(peer, {})[problem.name] = error
    print_header("table", "rows", *errors)
    for problem in problems:
        table = problem.name
        for name in names:
            errors[name][table], seconds[name][table] = problem.evaluate_fit(
                MODELS[name], arguments.splits
            )
        cells = (
            f"{model_errors[table]:.5g}"
            + (f" ({seconds[name][table]:.2f} s)" if name in seconds else "")
            for name, model_errors in errors.items()
        )
        print_row(table, f"{len(problem.y):,}", *cells)
    print_comparison(errors, seconds)


if __name__ == "__main__":
    main()
