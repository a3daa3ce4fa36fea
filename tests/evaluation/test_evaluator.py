"""Evaluation of a fitted model on the chunks of a table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from deltarule import InputError, Network
from deltarule.evaluation.evaluator import evaluate_chunks
from deltarule.model.model import Model
from deltarule.tables.frames import to_table

ROW_COUNT = 1000


def evaluate_identity_model(y, chunk_count, max_sample_rows):
    """Evaluate a model that predicts each row's index."""
    model = Model.from_estimator(Network.from_weights([[[1.0]]], [[0.0]], ["identity"]))
    table = to_table(pd.DataFrame({"x": np.arange(ROW_COUNT), "y": y}))
    chunks = (table[rows] for rows in np.array_split(np.arange(ROW_COUNT), chunk_count))
    pairs = ((chunk.drop_columns(["y"]), [chunk.by_name["y"]]) for chunk in chunks)
    return evaluate_chunks(model, pairs, model.predict, max_sample_rows)


def test_sample_is_bounded_and_independent_of_chunking():
    y = np.where(np.arange(ROW_COUNT) < 200, np.nan, np.arange(ROW_COUNT) + 2)
    unchunked, chunked = (evaluate_identity_model(y, count, 150) for count in (1, 7))
    assert (chunked.scores.row_count, chunked.scores.metrics["rmse"]) == (800, pytest.approx(2))
    assert 50 < len(chunked.y_true) <= 150
    assert_array_equal(chunked.y_true, unchunked.y_true)
    assert_array_equal(chunked.y_pred[:, 0], chunked.table.source_indices)
    assert len(evaluate_identity_model(y, 7, max_sample_rows=0).y_true) == 0


def test_error_has_row_number_in_whole_table():
    y = [str(index) for index in range(ROW_COUNT)]
    y[776] = "typo"
    with pytest.raises(InputError, match="row 777"):
        evaluate_identity_model(y, 7, max_sample_rows=0)


def test_table_without_labeled_rows_is_rejected():
    with pytest.raises(InputError, match="every row"):
        evaluate_identity_model(np.full(ROW_COUNT, np.nan), 2, max_sample_rows=0)
