"""The options of schema inference."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from deltarule.errors import InputError, Option, format_values, quote_value
from deltarule.tables.parsing.dates import DATE_ORDERS, DateOrder
from deltarule.tables.parsing.scalars import normalize_cell


@dataclass(frozen=True)
class SchemaOptions:
    """Settings that override or extend what `infer_schema` infers from the data.

    Attributes
    ----------
    missing : sequence of str or float
        Values that denote a missing value in numeric and datetime columns, such as -200. Others
        are detected, unless one of them is "none".
    dates : {"day-first", "month-first", "year-first"} or None
        The order of an ambiguous date such as 01/02/2020. None infers it.
    keep_all_numeric : bool
        Whether to keep every numeric column as it is, with no detection of identifiers, constants,
        sentinels or dates.
    min_ordinal_levels : int or None
        The number of levels from which a categorical column gets an `OrdinalEncoder`. None is for
        the classic models: every categorical column gets a `OneHotEncoder`, and text is excluded.
    include : sequence of str
        The columns to keep even if they look like row counters, identifiers or free text.
    monotonic : sequence of str
        The columns with a monotonic constraint. It holds for every number, so they keep any outlier
        that would be detected as a missing value.
    text : sequence of str
        The columns that hold text, whatever their values.
    """

    missing: Sequence[str | float] = ()
    dates: DateOrder | None = None
    keep_all_numeric: bool = False
    min_ordinal_levels: int | None = None
    include: Sequence[str] = ()
    monotonic: Sequence[str] = ()
    text: Sequence[str] = ()

    def __post_init__(self) -> None:
        is_scalar = isinstance(self.missing, str) or not isinstance(self.missing, Iterable)
        object.__setattr__(self, "missing", (self.missing,) if is_scalar else tuple(self.missing))
        if self.dates not in (None, *DATE_ORDERS):
            raise InputError(
                Option("dates"),
                f" must be one of {format_values(DATE_ORDERS)}, not {quote_value(self.dates)}.",
            )

    @property
    def learns_text(self) -> bool:
        """Whether a column that is found to hold text gets a `TextEncoder`."""
        return self.min_ordinal_levels is not None

    @property
    def sentinels(self) -> tuple[str, ...]:
        """The normalized `missing` values, as encoders store them."""
        return tuple(map(normalize_cell, self.missing))


DEFAULT_SCHEMA_OPTIONS = SchemaOptions()
