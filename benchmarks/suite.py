"""A directory of tables, and the test error of a model on each.

`tables.json` in it is a list of {"name", "target", "task"}, and NAME.* is each table's file.
An entry with a "metric" (a key of `METRICS`) instead of a task has one fixed split, in the column
`split`, and may have the errors of "peers" by name.
"""

import json
import logging
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from deltarule import TableClassifier, TableRegressor, read_table

LOSS_FLOOR = 0.01  # added to a log loss, to keep ratios of near-zero losses stable
METRICS = {
    "rmse": root_mean_squared_error,
    "1-roc_auc": lambda y, p: 1 - roc_auc_score(y, p[:, 1]),
    "log_loss": lambda y, p: log_loss(y, p, labels=range(p.shape[1])),
}


@dataclass(frozen=True)
class Problem:
    name: str
    X: pd.DataFrame
    y: np.ndarray
    is_classification: bool
    metric: str | None = None
    is_test: np.ndarray | None = None
    peer_errors: dict | None = None

    def iterate_splits(self, max_splits):
        """Yield train and test indices, with a 25% test set. Smaller tables get more splits."""
        if self.is_test is not None:
            return [(np.flatnonzero(~self.is_test), np.flatnonzero(self.is_test))]
        count = 5 if len(self.y) < 2500 else 3 if len(self.y) < 10_000 else 1
        splitter_class = StratifiedShuffleSplit if self.is_classification else ShuffleSplit
        return splitter_class(min(count, max_splits), test_size=0.25, random_state=0).split(
            self.X, self.y
        )

    def evaluate_fit(self, fit, max_splits=5):
        """Return the mean test error and seconds of `fit`, which returns a predict function."""
        results = []
        for train, test in self.iterate_splits(max_splits):
            start = time.perf_counter()
            predict = fit(self.X.iloc[train], self.y[train], self.is_classification)
            seconds = time.perf_counter() - start
            results.append((self.compute_error(predict(self.X.iloc[test]), self.y[test]), seconds))
        return np.mean(results, axis=0)

    def compute_error(self, predictions, y_true):
        if self.metric:
            return METRICS[self.metric](y_true, predictions)
        if self.is_classification:
            probabilities = predictions[np.arange(len(y_true)), y_true]
            return LOSS_FLOOR - np.log(np.maximum(probabilities, 1e-7)).mean()
        return np.sqrt(np.mean((np.ravel(predictions) - y_true) ** 2))


def load_problems(directory, only=()):
    logging.getLogger("deltarule").setLevel(logging.ERROR)
    for entry in json.loads((directory / "tables.json").read_text()):
        if not only or entry["name"] in only:
            X = read_table(min(directory.glob(f"{entry['name']}.*"))).to_pandas()
            y = X.pop(entry["target"]).to_numpy()
            metric = entry.get("metric")
            is_test = (X.pop("split") == "test").to_numpy() if metric else None
            is_classification = metric != "rmse" if metric else entry["task"] == "classification"
            y = np.unique(y, return_inverse=True)[1] if is_classification else y.astype(float)
            yield Problem(
                entry["name"], X, y, is_classification, metric, is_test, entry.get("peers")
            )


def build_table_fit(effort, **parameters):
    def fit(X, y, is_classification):
        if is_classification:
            return TableClassifier(effort, **parameters).fit(X, y).predict_proba
        return TableRegressor(effort, **parameters).fit(X, y).predict

    return fit


def compute_geometric_mean(ratios):
    return float(np.exp(np.mean(np.log(list(ratios)))))
