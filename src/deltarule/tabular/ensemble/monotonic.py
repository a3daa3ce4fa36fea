"""Translation of `monotonic_cst`, which names columns, to a constraint on each network input."""

import logging
from collections.abc import Mapping

import numpy as np

from deltarule.array_types import IntArray
from deltarule.errors import InputError, Option, format_values, quote_value
from deltarule.model.heads import ClassificationHead, ColumnHead
from deltarule.model.input_order import InputOrder
from deltarule.tables.features.encoders import (
    CategoricalEncoder,
    DatetimeEncoder,
    Encoder,
    NumericEncoder,
    OneHotEncoder,
    TextEncoder,
)
from deltarule.tables.features.schema import Schema
from deltarule.tables.parsing.scalars import NA_TOKENS
from deltarule.tabular.config import TableConfig
from deltarule.tabular.decision import configure_decision
from deltarule.tabular.ensemble.monotonic_network import DISABLED

OPTION = Option("monotonic_cst")
BOOLEAN_SIGNS = {"false": -1, "true": 1}

logger = logging.getLogger("deltarule")


def compute_input_signs(config: TableConfig, schema: Schema, head: ColumnHead) -> IntArray | None:
    """Return the constraint on each input of the networks, or None if no column is constrained.

    It is 1 or −1 if the outputs must not decrease or increase with the input, 0 if the input is
    free, and `DISABLED` if any use of it could violate its column's constraint.
    """
    constraints = config.monotonic_cst
    if not constraints:
        return None
    _validate_constraints(constraints, schema, head)
    direction = -1 if _is_reversed(head) else 1
    signs: list[int] = []
    for encoder in schema.encoders:
        sign = direction * constraints.get(encoder.name, 0)
        signs += _compute_column_signs(encoder, sign) if sign else [0] * encoder.width
    return np.array(signs)[InputOrder.from_columns(schema.encoders).permutation]


def log_constraints(config: TableConfig, schema: Schema, head: ColumnHead) -> None:
    """Validate and log any constraints, and log the features that they disable."""
    constraints = config.monotonic_cst
    if not constraints:
        return
    _validate_constraints(constraints, schema, head)
    subject = "The prediction"
    if isinstance(head, ClassificationHead):
        head = configure_decision(head, config)
        label = head.classes[0 if _is_reversed(head) else -1]
        subject = f"The probability of class {quote_value(label)}"
    for sign, verb in ((1, "decreases"), (-1, "increases")):
        if names := [name for name in constraints if constraints[name] == sign]:
            logger.info(f"{subject} never {verb} with an increase in {format_values(names)}.")
    disabled_names = [
        name
        for encoder in schema.encoders
        if encoder.name in constraints
        for name, sign in zip(encoder.feature_names, _compute_column_signs(encoder, 1), strict=True)
        if sign == DISABLED
    ]
    if disabled_names:
        names_text = format_values(disabled_names, max_count=4)
        logger.info(f"Features that are not monotonic are unused: {names_text}.")


def _is_reversed(head: ColumnHead) -> bool:
    """Return whether the positive class is the first. The output is the second's probability."""
    return isinstance(head, ClassificationHead) and head.positive_class_index == 0


def _validate_constraints(constraints: Mapping[str, int], schema: Schema, head: ColumnHead) -> None:
    """Raise `InputError` unless the target and each constrained column have an order."""
    if isinstance(head, ClassificationHead) and len(head.classes) > 2:
        raise InputError(
            OPTION,
            f" requires a regression or two classes, but the target has {len(head.classes):,}.",
        )
    encoders = {encoder.name: encoder for encoder in schema.encoders}
    for name in constraints:
        encoder = encoders.get(name)
        if encoder is None:
            reason = f"is not an input of the model ({schema.excluded.get(name, 'excluded')})"
        elif isinstance(encoder, TextEncoder):
            reason = "is text"
        elif isinstance(encoder, CategoricalEncoder) and not _is_boolean(encoder):
            reason = (
                f"is categorical ({format_values(encoder.levels, max_count=4)}), and only numbers, "
                "dates and booleans have an order"
            )
        else:
            continue
        raise InputError(OPTION, f" names the column {quote_value(name)}, which {reason}.")


def _is_boolean(encoder: CategoricalEncoder) -> bool:
    present_levels = set(encoder.levels).difference(NA_TOKENS)
    return isinstance(encoder, OneHotEncoder) and present_levels == set(BOOLEAN_SIGNS)


def _compute_column_signs(encoder: Encoder, sign: int) -> list[int]:
    """Return the constraint on each feature of a column whose own constraint is `sign`.

    A missing indicator is free, since it is constant over the values that have an order.
    """
    if isinstance(encoder, OneHotEncoder):  # a single feature increases toward the first level
        return [sign * BOOLEAN_SIGNS.get(level, 0) for level in encoder.levels[: encoder.width]]
    assert isinstance(encoder, NumericEncoder | DatetimeEncoder)
    indicator = [0] * encoder.has_missing_indicator
    # The other features, for the calendar or for a unit or bound, are not monotonic in the value.
    others = [DISABLED] * (encoder.width - 1 - len(indicator))
    if isinstance(encoder, DatetimeEncoder):
        return [sign, *others, *indicator]
    return [sign, *indicator, *others]
