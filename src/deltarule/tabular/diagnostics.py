"""Log messages on how a training table was interpreted, for the estimators and for `train`."""

import logging
from collections.abc import Callable, Mapping, Sequence

from deltarule.errors import Message, MessagePart, Option, format_values, quote_value
from deltarule.model.heads import ClassificationHead, ColumnHead
from deltarule.model.model import Model
from deltarule.tables.features.encoders import TextEncoder
from deltarule.tables.features.identifiers import (
    FREE_TEXT,
    IDENTIFIER,
    ROW_COUNTER,
    UNPREDICTIVE_TEXT,
)
from deltarule.tables.features.row_order import TimeColumns
from deltarule.tables.features.schema import Schema
from deltarule.tabular.dataset import DROPPED_REASON, GROUP_REASON
from deltarule.tabular.duplicates import Duplicates
from deltarule.tabular.targets import may_be_quantities

MAX_LISTED_COLUMNS = 100
MAX_NAMED_EXCLUSIONS = 10

MAX_LOGGED_FEATURES = 20

logger = logging.getLogger("deltarule")


def log_task(head: ColumnHead, reason: MessagePart, regression_hint: MessagePart | None) -> None:
    """Log the task and its `reason`, and the classes or the units of the targets.

    `regression_hint` says how to select regression, in case the classes are counts or amounts.
    """
    names = format_values(name or "y" for name in head.targets)
    logger.info(Message(f"Task: {head.task} of {names}, because ", reason, "."))
    if isinstance(head, ClassificationHead):
        logger.info(f"Classes: {format_values(head.classes)}.")
        if regression_hint and may_be_quantities(head.classes):
            prefix = "If these are counts or amounts, predict them as numbers with "
            logger.info(Message(prefix, regression_hint, "."))
    else:
        for name, unit in head.units.items():
            logger.info(f"Predictions of {quote_value(name or 'y')} are in {quote_value(unit)}.")


def log_descriptions(descriptions: Mapping[str, str]) -> None:
    """Log the description of each column, in one record."""
    lines = (f"\n  {quote_value(name)}: {text}" for name, text in descriptions.items())
    logger.info("Columns:" + "".join(lines))


def log_schema(
    schema: Schema,
    column_names: Sequence[str],
    show_descriptions: Callable[[Mapping[str, str]], None] = log_descriptions,
) -> None:
    """Show the excluded columns and the first inputs, and warn of any not read as written."""
    descriptions = schema.describe_columns(column_names)
    input_names = [name for name in descriptions if name not in schema.excluded]
    if unlisted_names := set(input_names[MAX_LISTED_COLUMNS:]):
        logger.info(
            f"The model has {len(input_names):,} input columns. The first {MAX_LISTED_COLUMNS} are "
            "listed."
        )
    show_descriptions(
        {name: text for name, text in descriptions.items() if name not in unlisted_names}
    )
    _warn_of_exclusions(schema.excluded)
    for note in schema.notes:
        logger.warning(note)


def _warn_of_exclusions(excluded: Mapping[str, str]) -> None:
    names = [name for name in excluded if excluded[name] not in (DROPPED_REASON, GROUP_REASON)]
    if not names:
        return
    listed = [f"{quote_value(name)} ({excluded[name]})" for name in names[:MAX_NAMED_EXCLUSIONS]]
    remainder = f" and {len(names) - len(listed):,} more" if len(names) > len(listed) else ""
    guessed = [name for name in names if excluded[name] in (IDENTIFIER, FREE_TEXT, ROW_COUNTER)]
    hint = Message(" To keep one, name it as in ", Option("include", guessed[:1]), ".")
    logger.warning(
        Message(f"Excluded the column(s) {', '.join(listed)}{remainder}.", hint if guessed else "")
    )


def log_learned_features(model: Model) -> None:
    """Log what a fitted `model` learned from each text column, and the features that it built."""
    if names := model.constructed_names:
        listed = format_values(names, max_count=MAX_LOGGED_FEATURES)
        logger.info(f"Constructed {len(names)} feature(s) from pairs of columns: {listed}.")
    for name, reason in model.excluded_columns.items():
        if reason == UNPREDICTIVE_TEXT:
            logger.info(f"Column {quote_value(name)} is excluded, as {reason}.")
    for encoder in model.columns:
        if isinstance(encoder, TextEncoder):
            logger.info(f"Column {quote_value(encoder.name)} is {encoder.summary}.")


def log_duplicates(duplicates: Duplicates) -> None:
    """Log how the splits treat repeated rows, if there are any."""
    if duplicates.has_few_distinct_rows:
        log_few_distinct_rows()
    elif duplicates.count:
        logger.info(
            f"{duplicates.count:,} row(s) duplicate another row's inputs. Errors are not measured "
            "on a duplicate of a training row."
        )


def log_few_distinct_rows() -> None:
    """Log that equal rows are split like any others."""
    logger.info(
        "The table consists of a few distinct rows, each repeated. Errors are measured on repeats "
        "of the training rows, and do not apply to other inputs."
    )


def warn_of_random_folds(time_columns: TimeColumns) -> None:
    """Warn that the rows are sorted by time, which the validation folds ignore."""
    names = time_columns.names
    logger.warning(
        Message(
            f"The rows are sorted by {format_values(names)}, but the validation folds are random. "
            "If the model will predict later rows, validate it on the latest ones with ",
            Option("time", names[0] if len(names) == 1 else None),
            ".",
        )
    )
