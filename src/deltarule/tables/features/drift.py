"""Detection of prediction inputs that lie outside the training distribution."""

import logging
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from deltarule.errors import quote_value
from deltarule.tables.features.encoders import (
    DatetimeEncoder,
    Encoder,
    NumericEncoder,
    PassthroughEncoder,
    TextEncoder,
    match_encoder_names,
)
from deltarule.tables.table import Column, Table

MISSING_VALUES_DESCRIPTION = (
    "missing value(s), and had none in training. They are imputed with a central value, so "
    "predictions for those rows are less reliable."
)

logger = logging.getLogger("deltarule")


class DriftReport(NamedTuple):
    """The number of rows of column `name` that show one kind of drift, and its `description`."""

    name: str
    row_count: int
    description: str


class DriftMonitor:
    """Counts drifted rows over a table's chunks, so that each warning is logged once."""

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        self._encoders = encoders
        # The key is the encoder's index, and whether the report is about missing values.
        self._reports: dict[tuple[int, bool], DriftReport] = {}

    def update(self, table: Table) -> Self:
        """Count the out-of-range values, unseen levels and unexpected missing values in `table`."""
        names = match_encoder_names(self._encoders, table.by_name)
        for index, (encoder, name) in enumerate(zip(self._encoders, names, strict=True)):
            if isinstance(encoder, PassthroughEncoder):
                continue
            column = table.by_name[name]
            has_drift = encoder.find_drift(column)
            if row_count := int(np.count_nonzero(has_drift)):
                example = quote_value(column[np.flatnonzero(has_drift)[:1]].get_value(0))
                description = _describe_drift(encoder, example)
                self._add_report((index, False), DriftReport(name, row_count, description))
            if row_count := _count_unexpected_missing(encoder, column):
                report = DriftReport(name, row_count, MISSING_VALUES_DESCRIPTION)
                self._add_report((index, True), report)
        return self

    @property
    def reports(self) -> list[DriftReport]:
        """The reports so far, in the order of the encoders."""
        return [self._reports[key] for key in sorted(self._reports)]

    def log_warnings(self) -> None:
        """Log one warning for each report."""
        for name, row_count, description in self.reports:
            logger.warning(f"Column {quote_value(name)} has {row_count:,} {description}")

    def _add_report(self, key: tuple[int, bool], report: DriftReport) -> None:
        """Add the row count of `report`, keeping the first chunk's example."""
        if previous := self._reports.get(key):
            report = previous._replace(row_count=previous.row_count + report.row_count)
        self._reports[key] = report


def _count_unexpected_missing(encoder: Encoder, column: Column) -> int:
    if (isinstance(encoder, TextEncoder) and not encoder.expects_missing) or (
        isinstance(encoder, NumericEncoder | DatetimeEncoder) and not encoder.has_missing_indicator
    ):
        return int(np.count_nonzero(encoder.find_missing(column)))
    return 0


def _describe_drift(encoder: Encoder, example: str) -> str:
    if isinstance(encoder, TextEncoder):
        return f"value(s) in letters not seen in training, such as {example}. Those are ignored."
    if isinstance(encoder, NumericEncoder) and encoder.training_range:
        minimum, maximum = encoder.training_range
        return (
            f"value(s) far outside the training range of {minimum:.7g} to {maximum:.7g}, such as "
            f"{example}. Check their units, and whether they denote missing values."
        )
    if isinstance(encoder, DatetimeEncoder):
        bounds = "" if encoder.style == "clock" else " of {} to {}".format(*encoder.training_dates)
        return (
            f"value(s) far outside the training range{bounds}, such as {example}. Their "
            "predictions assume that the training period is representative."
        )
    return f"value(s) not seen in training, such as {example}. They are encoded as unknown."
