"""Partial dependence (Friedman, 2001): the mean prediction as a function of one column."""

from dataclasses import replace
from typing import Any

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.errors import InputError, quote_value
from deltarule.evaluation.naming import align_column_names, get_input_columns, get_output_names
from deltarule.model.heads import RegressionHead
from deltarule.model.model import Model
from deltarule.model.result_table import ResultTable
from deltarule.tables.features.encoders import (
    CategoricalEncoder,
    DatetimeEncoder,
    Encoder,
    NumericEncoder,
    TextEncoder,
)
from deltarule.tables.frames import to_table
from deltarule.tables.parsing.scalars import format_cell
from deltarule.tables.table import Column, RowIndices, Table, match_column_names

MAX_GRID_VALUES = 20
MAX_GRID_CATEGORIES = 12
TAIL_FRACTION = 0.01  # of a column's values, excluded from the grid at each end


def effect(
    model: Any, X: Any, column: str | int, *, n_rows: int = 300, random_state: int = 0
) -> ResultTable:
    """Compute the partial dependence of a model's predictions on one column.

    For each value on a grid, this is the mean prediction for a sample of rows in which the column
    is set to that value. The grid has up to 20 of the column's values, between its 1st and 99th
    percentiles if it has more, or its 12 most frequent categories. For a text column, it has 12
    texts that span the range of the column's first score.

    Parameters
    ----------
    model : estimator, ThresholdUnit or Network
        A fitted model.
    X : table or array of shape (n_samples, n_features)
        The inputs, from which the grid and the sample are taken.
    column : str or int
        The name of the column, or its 0-based index in `X`.
    n_rows : int, default=300
        The maximum number of rows in the sample.
    random_state : int, default=0
        The seed of the sample.

    Returns
    -------
    ResultTable
        One row for each `output` (a class or a target) and each `value` on the grid. `prediction`
        is the mean probability or the mean predicted value. `low` and `high` are its minimum and
        maximum over the networks of an ensemble.

    Raises
    ------
    InputError
        If the model does not read `column`, all of its values are missing, or `n_rows` is below 1.
    """
    if n_rows < 1:
        raise InputError(f"{n_rows=} must be at least 1.")
    model, table = Model.from_estimator(model), to_table(X)
    if isinstance(column, str) and not model.columns and table.is_matrix:
        raise InputError(
            f"column={quote_value(column)} is a name, but X is an array. Pass the column's "
            "0-based index."
        )
    given_names = list(table.by_name)
    model, table = align_column_names(model, table)
    if column in given_names:  # a model that was fitted to a matrix renames the columns
        column = list(table.by_name)[given_names.index(str(column))]
    column_index = _find_encoder_index(model, table, column)
    encoder = model.columns[column_index]
    grid_rows, grid_values = _select_grid(encoder, get_input_columns(model, table)[encoder.name])
    if len(grid_rows) == 0:
        raise InputError(f"column={quote_value(column)} has only missing or unseen values in X.")

    sample_indices = np.random.default_rng(random_state).permutation(table.row_count)[:n_rows]
    sample = model.encode_inputs(table[sample_indices])
    inputs = np.tile(sample, (len(grid_rows), 1, 1))  # (grid_size, sample_size, input_count)
    feature_mask = model.input_column_indices == column_index
    inputs[:, :, feature_mask] = model.encode_inputs(table[grid_rows])[:, None, feature_mask]
    head, output_names = model.head, np.array(get_output_names(model.head), object)

    def average_predictions(outputs: FloatArray) -> FloatArray:
        """Return the sample means, flattened from (output_count, grid_size)."""
        predictions = head.decode_outputs(outputs)
        if not isinstance(head, RegressionHead):
            predictions = head.to_probabilities(predictions)
        means: FloatArray = predictions.reshape(*inputs.shape[:2], -1).mean(axis=1, dtype=float)
        return means.T[: len(output_names)].ravel()

    member_models = (
        replace(model, members=(member,), member_weights=()) for member in model.members
    )
    member_outputs = [
        member.compute_outputs(inputs.reshape(-1, sample.shape[1])) for member in member_models
    ]
    member_means = [average_predictions(outputs) for outputs in member_outputs]
    ensemble_outputs = np.average(member_outputs, axis=0, weights=model.effective_member_weights)
    return ResultTable(
        {
            "output": np.repeat(output_names, len(grid_values)),
            "value": np.tile(grid_values, len(output_names)),
            "prediction": average_predictions(ensemble_outputs),
            "low": np.min(member_means, axis=0),
            "high": np.max(member_means, axis=0),
        }
    )


def _find_encoder_index(model: Model, table: Table, column: str | int) -> int:
    """Return the index in `model.columns` of `column`. An integer that names a column is a name."""
    name, table_names = str(column), list(table.by_name)
    if not isinstance(column, str) and name not in table_names and 0 <= column < len(table_names):
        name = table_names[column]
    encoder_names = [encoder.name for encoder in model.columns]
    (name,) = match_column_names([name], encoder_names, "The model reads no other columns.")
    return encoder_names.index(name)


def _select_grid(encoder: Encoder, column: Column) -> tuple[RowIndices, np.ndarray]:
    """Return the index of one row that holds each grid value, and the grid values."""
    if isinstance(encoder, TextEncoder):
        return _select_text_grid(encoder, column)
    if isinstance(encoder, CategoricalEncoder):
        level_indices = encoder.parse_column(column)
        _, rows, counts = np.unique(level_indices, return_index=True, return_counts=True)
        rows = rows[np.argsort(-counts, kind="stable")]
        rows = rows[level_indices[rows] >= 0][:MAX_GRID_CATEGORIES]
        return rows, np.array([format_cell(column.get_value(row)) for row in rows], object)
    if isinstance(encoder, NumericEncoder):  # whose `parse_column` would subtract the center
        numbers = encoder.read_numbers(column).to_numbers()
    else:
        numbers = encoder.parse_column(column)
    rows = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]  # NaN sorts last
    if len(np.unique(numbers[rows])) > MAX_GRID_VALUES:
        quantiles = np.linspace(TAIL_FRACTION, 1 - TAIL_FRACTION, MAX_GRID_VALUES)
        rows = rows[np.rint(quantiles * (len(rows) - 1)).astype(int)]
    values, first_indices = np.unique(numbers[rows], return_index=True)
    if isinstance(encoder, DatetimeEncoder):
        values = values.astype("timedelta64[s]" if encoder.style == "clock" else "datetime64[s]")
    return rows[first_indices], values


def _select_text_grid(encoder: TextEncoder, column: Column) -> tuple[RowIndices, np.ndarray]:
    """Return rows at evenly spaced ranks of the encoder's first feature, and their texts."""
    rows = np.unique(encoder.parse_column(column)[:, 0], return_index=True)[1]
    if len(rows) > MAX_GRID_CATEGORIES:
        quantiles = np.linspace(TAIL_FRACTION, 1 - TAIL_FRACTION, MAX_GRID_CATEGORIES)
        rows = rows[np.rint(quantiles * (len(rows) - 1)).astype(int)]
    return rows, np.array([format_cell(column.get_value(row)) for row in rows], object)
