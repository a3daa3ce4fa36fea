"""The size limit of a table."""

from deltarule.errors import InputError

MAX_COLUMNS = 20_000


def validate_column_count(column_count: int, source_name: str = "The table") -> None:
    """Raise an `InputError` if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"{source_name} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Select fewer columns or, if each column is a sample, transpose the table."
        )
