"""The content of the report. The template `page.html` lays it out and escapes it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from deltarule.errors import InputError, escape_control_characters, truncate_label
from deltarule.evaluation.evaluator import Evaluation
from deltarule.evaluation.formatting import describe_scores, format_number, format_score_table
from deltarule.evaluation.naming import align_column_names, get_input_columns, get_output_names
from deltarule.evaluation.partial_dependence import effect
from deltarule.evaluation.permutation_importance import (
    MAX_MEMBERS,
    choose_row_count,
    compute_top_importances,
)
from deltarule.evaluation.scores import Scores
from deltarule.model.heads import ClassificationHead, RegressionHead
from deltarule.model.model import Model
from deltarule.model.quantiles import QuantileDecoder
from deltarule.report import charts, error_charts
from deltarule.tables.features.schema import Schema
from deltarule.tables.parsing.scalars import format_cell
from deltarule.tables.table import RowIndices, Table
from deltarule.version import __version__

MAX_CLASSES = 30
MAX_TARGETS = 3
INTERVAL_COVERAGES = 0.5, 0.8, 0.9, 0.95
MAX_IMPORTANCES = 15
MAX_ERROR_ROWS, MAX_ERROR_COLUMNS = 10, 6
MAX_EXPANDED_COLUMNS = 25  # a longer list of column encodings starts collapsed

MAX_DEPENDENCE_CHARTS = 4
MIN_RELATIVE_IMPORTANCE = 0.005  # for a chart, as a fraction of the top column's increase in error
MULTIPLY_ADDS_PER_GRID_VALUE = 1_000_000_000
MIN_DEPENDENCE_ROWS, MAX_DEPENDENCE_ROWS = 30, 300


@dataclass(frozen=True)
class Report:
    """The template's `variables`, which do not refer to the model, and the `scores` on its rows."""

    variables: Mapping[str, Any]
    scores: Scores

    def render_html(self, scores: Scores | None = None) -> str:
        """Return the page. `scores` replaces those of the evaluation, if more is known by now."""
        scores = scores or self.scores
        template = jinja2.Template(
            files(__package__).joinpath("page.html").read_text("utf-8"),
            autoescape=True,
            finalize=_escape_value,
            undefined=jinja2.StrictUndefined,
        )
        page: str = template.render(
            self.variables,
            scores=scores,
            score_table=format_score_table(scores),
            score_notes=describe_scores(scores),
        )
        return page


def build_report(evaluation: Evaluation, provenance: str, command: str, seed: int) -> Report:
    """Return the report of `evaluation`.

    `provenance` says which model and rows were evaluated, and `command` reproduces the report.
    `seed` determines the samples for feature importance and partial dependence.
    """
    model, table = align_column_names(evaluation.model, evaluation.table[evaluation.row_indices])
    head = model.head
    importances = compute_top_importances(
        model, table, evaluation.y_true, seed, MAX_IMPORTANCES, evaluation.weights
    )
    schema = Schema(model.columns, dict(model.excluded_columns))
    encodings = schema.describe_columns(model.column_names or list(table.by_name))
    confusion_matrix, intervals = [], []
    if isinstance(head, ClassificationHead):
        confusion_matrix = _compute_confusion_matrix(evaluation, head)
        figures = _plot_classification_errors(evaluation, head)
    else:
        intervals = _format_intervals(evaluation, model, table)
        figures = _plot_regression_errors(evaluation)
    has_history = len(model.history.losses) > 1

    variables = {
        "title": ", ".join(truncate_label(name) for name in head.targets if name) or "a target",
        "is_weighted": evaluation.weights is not None,
        "sample_row_count": table.row_count,
        "provenance": provenance,
        "confusion_matrix": confusion_matrix,
        "error_charts": figures,
        "intervals": intervals,
        "importances": importances,
        "member_count": len(model.members),
        "max_importance_members": MAX_MEMBERS,
        "dependence_charts": _plot_partial_dependences(model, table, importances, seed),
        "largest_errors": _format_largest_errors(evaluation, model, table, importances),
        "learning_curves": charts.plot_learning_curves(model) if has_history else None,
        "encodings": list(encodings.items()),
        "constructed_names": model.constructed_names,
        "expand_encodings": len(encodings) <= MAX_EXPANDED_COLUMNS,
        "command": command,
        "version": __version__,
    }
    return Report(variables, evaluation.scores)


def _escape_value(value: Any) -> Any:
    """Escape control characters in plain strings. The `Markup` of a macro passes unchanged."""
    is_unprintable = type(value) is str and not value.isprintable()
    return escape_control_characters(value) if is_unprintable else value


def _compute_confusion_matrix(
    evaluation: Evaluation, head: ClassificationHead
) -> list[tuple[str, list[tuple[float, str]]]]:
    """Return each true class's name and its cells. Rare classes share a last row and column.

    A cell is its fraction of the row, and the text of its count or its share of the total weight.
    """
    y_true, class_count = evaluation.y_true, len(head.classes)
    by_frequency = np.argsort(-np.bincount(y_true, minlength=class_count), kind="stable")
    listed_classes = np.sort(by_frequency[:MAX_CLASSES])
    names = [truncate_label(head.classes[index]) for index in listed_classes]
    if class_count > MAX_CLASSES:
        names.append("(others)")
    matrix_indices = np.full(class_count, len(listed_classes))
    matrix_indices[listed_classes] = np.arange(len(listed_classes))
    counts = np.zeros((len(names), len(names)))
    cell_indices = matrix_indices[y_true], matrix_indices[evaluation.select_classes()]
    np.add.at(counts, cell_indices, 1 if evaluation.weights is None else evaluation.weights)
    format_count = "{:.0f}".format
    if evaluation.weights is not None:  # training rescales the weights, so their unit is arbitrary
        counts, format_count = 100 * counts / counts.sum(), "{:.3g}%".format
    return [
        (name, [(count and count / sum(row), format_count(count)) for count in row])
        for name, row in zip(names, counts.tolist(), strict=True)
    ]


def _plot_classification_errors(
    evaluation: Evaluation, head: ClassificationHead
) -> list[charts.Chart]:
    if not head.has_probabilities or len(head.classes) < 2:
        return []
    curves = error_charts.plot_ranking_curves(evaluation, head)
    return [*curves, error_charts.plot_calibration(evaluation, head)]


def _plot_regression_errors(evaluation: Evaluation) -> list[charts.Chart]:
    y_true, y_pred = evaluation.y_true, evaluation.y_pred
    return [
        chart
        for index, name in enumerate(get_output_names(evaluation.model.head)[:MAX_TARGETS])
        for chart in error_charts.plot_residuals(
            y_true[:, index], y_pred[:, index], evaluation.weights, name
        )
    ]


def _format_intervals(evaluation: Evaluation, model: Model, table: Table) -> list[tuple[str, ...]]:
    """Return (target, nominal coverage, median width, measured coverage) for each interval."""
    names, weights = get_output_names(model.head)[:MAX_TARGETS], evaluation.weights
    rows_by_target: list[list[tuple[str, ...]]] = [[] for _ in names]
    outputs = model.compute_outputs(model.encode_inputs(table))
    for coverage in INTERVAL_COVERAGES:
        try:
            decoder = QuantileDecoder.from_coverage(model.head, model.residuals, coverage)
        except InputError:  # the model has no calibration residuals, or too few
            break
        bounds = decoder.decode_outputs(outputs)
        for index, (name, rows) in enumerate(zip(names, rows_by_target, strict=True)):
            (lower, upper), y_true = bounds[:, index].T, evaluation.y_true[:, index]
            measured = np.average((lower <= y_true) & (y_true <= upper), weights=weights)
            width = np.quantile(upper - lower, 0.5, weights=weights, method="inverted_cdf")
            rows.append((str(name), f"{coverage:.0%}", format_number(width), f"{measured:.1%}"))
    return [row for rows in rows_by_target for row in rows]


def _plot_partial_dependences(
    model: Model, table: Table, importances: Mapping[str, float], seed: int
) -> list[charts.Chart]:
    min_factor = 1 + MIN_RELATIVE_IMPORTANCE * (max(importances.values(), default=1) - 1)
    column_names = [name for name, factor in importances.items() if factor >= min_factor]
    row_count = choose_row_count(
        model, MULTIPLY_ADDS_PER_GRID_VALUE, MIN_DEPENDENCE_ROWS, MAX_DEPENDENCE_ROWS
    )
    return [
        charts.plot_partial_dependence(
            effect(model, table, name, n_rows=row_count, random_state=seed), name, model.head
        )
        for name in column_names[:MAX_DEPENDENCE_CHARTS]
    ]


def _format_largest_errors(
    evaluation: Evaluation, model: Model, table: Table, important_names: Iterable[str]
) -> list[tuple[str, ...]]:
    """Return a header row, then the rows of largest error with their most important columns."""
    if isinstance(model.head, ClassificationHead):
        indices, prediction_columns = _find_classification_errors(evaluation, model.head)
    else:
        assert isinstance(model.head, RegressionHead)
        indices, prediction_columns = _find_regression_errors(evaluation, model.head)
    source_indices = table.get_source_indices(indices)
    columns = [("row", [f"{index + 1:,}" for index in source_indices]), *prediction_columns]
    input_columns = get_input_columns(model, table)
    for name in list(dict.fromkeys([*important_names, *input_columns]))[:MAX_ERROR_COLUMNS]:
        cells = input_columns[name][indices].map(format_cell, object)
        columns.append((truncate_label(name), [truncate_label(cell) for cell in cells]))
    return list(zip(*([header, *cells] for header, cells in columns), strict=True))


def _find_classification_errors(
    evaluation: Evaluation, head: ClassificationHead
) -> tuple[RowIndices, list[tuple[str, list[str]]]]:
    """Return the rows whose true class scores lowest, and their (header, cells) columns."""
    y_true, y_pred = evaluation.y_true, evaluation.y_pred
    true_class_scores = y_pred[np.arange(len(y_true)), y_true]
    if not head.has_probabilities:  # raw scores are comparable only within a row
        true_class_scores = true_class_scores - y_pred.max(axis=1)
    indices = np.argsort(true_class_scores, kind="stable")[:MAX_ERROR_ROWS]
    columns = [
        (header, [truncate_label(head.classes[index]) for index in class_indices[indices]])
        for header, class_indices in (("true", y_true), ("predicted", evaluation.select_classes()))
    ]
    if head.has_probabilities:
        probabilities = [f"{probability:.3f}" for probability in true_class_scores[indices]]
        columns.append(("probability of the true class", probabilities))
    return indices, columns


def _find_regression_errors(
    evaluation: Evaluation, head: RegressionHead
) -> tuple[RowIndices, list[tuple[str, list[str]]]]:
    """Return the rows of largest standardized error, and their (header, cells) columns."""
    y_true, y_pred = evaluation.y_true, evaluation.y_pred
    errors = (np.abs(y_true - y_pred) / head.scales).max(axis=1)
    indices = np.argsort(-errors, kind="stable")[:MAX_ERROR_ROWS]
    columns = [
        (f"{kind} {truncate_label(name)}", [format_number(x) for x in values[indices, output]])
        for output, name in enumerate(get_output_names(head)[:MAX_TARGETS])
        for kind, values in (("true", y_true), ("predicted", y_pred))
    ]
    return indices, columns
