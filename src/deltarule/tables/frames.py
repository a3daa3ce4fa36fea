"""Conversion of pandas, Polars, Arrow and NumPy data to `Table` and `Column`."""

import dataclasses
import datetime
import decimal
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from numpy.typing import NDArray

from deltarule.errors import InputError
from deltarule.tables.limits import validate_column_count
from deltarule.tables.parsing.dates import format_dates, format_utc_offset
from deltarule.tables.parsing.scalars import Cell
from deltarule.tables.table import Column, RowIndices, Table, validate_column_names

CELL_TYPES = {str, bool, int, float, type(None)}
NUMPY_COMPATIBLE_DTYPES = nw.dtypes.FloatType, nw.Datetime, nw.Date, nw.Duration
UNSUPPORTED_DTYPES = nw.dtypes.NestedType, nw.Binary


def to_table(data: Any) -> Table:
    """Convert a pandas, Polars or Arrow table, or a matrix, whose columns become x0, x1, ...

    A series or a sequence of strings becomes a table of one column.
    """
    if isinstance(data, Table):
        return data
    if is_pandas_dataframe(data):  # Narwhals' wrappers would dominate a one-row prediction
        validate_column_names(list(map(str, data.columns.tolist())))
        return Table((_from_pandas(str(name), series) for name, series in data.items()), len(data))
    if hasattr(data, "column_names"):  # Arrow allows duplicate names
        validate_column_names(data.column_names)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError("Got a lazy frame. Call collect() on it first.")
    if not isinstance(frame, nw.DataFrame) and hasattr(data, "schema"):  # an Arrow record batch
        frame = nw.from_arrow(data, backend="pyarrow")
    if isinstance(frame, nw.DataFrame):
        validate_column_count(frame.shape[1])
        return Table(map(_from_narwhals, frame.iter_columns()), len(frame))
    array = _to_array(data)
    if array.ndim == 1 and any(isinstance(value, str) for value in array):
        column = to_column(data)
        named_column = dataclasses.replace(column, name=column.name or "x0")
        return Table([named_column], len(column), is_matrix=not column.name)
    matrix = _validate_matrix(array, type(data))
    columns = (_from_array(f"x{index}", values) for index, values in enumerate(matrix.T))
    return Table(columns, len(matrix), is_matrix=True)


def to_columns(data: Any) -> list[Column]:
    """Convert one or more targets: a table, a matrix, or anything that `to_column` accepts."""
    columns = _split_targets(data)
    for column in columns:
        column.raise_if_unsupported()
    return columns


def _split_targets(data: Any) -> list[Column]:
    if isinstance(nw.from_native(data, pass_through=True), nw.DataFrame):
        return list(to_table(data).columns)
    if hasattr(data, "name") or (array := _to_array(data)).ndim != 2 or array.shape[1] == 0:
        return [to_column(data)]
    return [
        _from_array(str(index + 1) if index else "", values) for index, values in enumerate(array.T)
    ]


def to_column(data: Any) -> Column:
    """Convert a pandas, Polars or Arrow series, a table of one column, or a sequence."""
    wrapped = nw.from_native(data, allow_series=True, eager_only=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame) and len(wrapped.columns) == 1:
        wrapped = next(wrapped.iter_columns())
    if isinstance(wrapped, nw.Series):
        return _from_narwhals(wrapped)
    array = _to_array(data)
    if array.ndim == 0 or array.size != len(array):
        raise InputError(
            f"y should be a 1d array, with a target for each row, but has the shape {array.shape}."
        )
    return _from_array("", array.ravel())


def concatenate_columns(chunks: Sequence[Column]) -> Column:
    """Concatenate the `chunks` of one column, which may differ in kind."""
    first, kinds = chunks[0], {chunk.kind for chunk in chunks}
    if len(chunks) == 1:
        return first
    if "other" in kinds:
        return _build_unsupported_column(first.name, sum(map(len, chunks)))
    if len(kinds) == 1 and all(chunk.codes is None for chunk in chunks):
        values, offsets = np.concatenate([chunk.values for chunk in chunks]), None
        if any(chunk.utc_offsets is not None for chunk in chunks):
            offsets = np.concatenate([chunk.parsed_dates.utc_offsets for chunk in chunks])
        return dataclasses.replace(first, values=values, utc_offsets=offsets)
    if kinds == {"numbers"} and any(chunk.values.dtype.kind == "f" for chunk in chunks):
        numbers = np.concatenate([chunk.parsed_numbers[0] for chunk in chunks])
        return _from_array(first.name, numbers)
    codes_by_value: dict[Cell, int] = {}
    merged_codes = []
    for uniques, codes in (_format_time_zones(chunk).factorized for chunk in chunks):
        cells = (value if value == value else None for value in uniques)  # since NaN != NaN
        new_codes = [codes_by_value.setdefault(cell, len(codes_by_value)) for cell in cells]
        merged_codes.append(np.array(new_codes)[codes])
    return _from_factorized(first.name, list(codes_by_value), np.concatenate(merged_codes))


def _format_time_zones(column: Column) -> Column:
    """Return dates that have a time zone as text, which keeps it. Other columns are unchanged."""
    if column.utc_offsets is None:
        return column
    texts = format_dates(column.values + np.nan_to_num(column.utc_offsets))
    pairs = zip(texts, map(format_utc_offset, column.utc_offsets), strict=True)
    return _from_list(column.name, [text and f"{text}{offset}" for text, offset in pairs])


def _validate_matrix(matrix: NDArray[Any], source_type: type) -> NDArray[Any]:
    """Return `matrix` if it is 2D. scikit-learn's checks search for phrases of the messages."""
    if matrix.ndim != 2:
        raise InputError(
            "Expected a pandas, Polars or Arrow table, or a matrix with a row for each sample, "
            f"but got a {source_type.__name__} of shape {matrix.shape}. Reshape your data: with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )
    if matrix.shape[1] == 0:
        raise InputError(
            f"Found 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    validate_column_count(matrix.shape[1])
    return matrix


def _to_array(data: Any) -> NDArray[Any]:
    """Return a dense array. Lists get the object dtype, or a NaN among text would become "nan"."""
    if hasattr(data, "toarray"):
        raise InputError("Got a sparse matrix, which is not supported. Convert it with toarray().")
    if isinstance(data, np.ma.MaskedArray):
        token = {"f": "NaN", "M": "NaT", "m": "NaT"}.get(data.dtype.kind)
        missing_value = np.array(token, data.dtype if token else object)
        return np.where(np.ma.getmaskarray(data), missing_value, data.data)
    if not isinstance(data, list | tuple):
        return np.asarray(data)
    if any(issubclass(item_type, np.ma.MaskedArray) for item_type in set(map(type, data))):
        data = [item.tolist() if isinstance(item, np.ma.MaskedArray) else item for item in data]
    return np.asarray(data, object)


def _from_pandas(name: str, series: Any) -> Column:
    dtype, array = series.dtype, series.array
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_array(name, np.asarray(array))
    if len(array) == 1 and type(cell := array[0]) is str and str(dtype).startswith("str"):
        return _from_list(name, [cell])  # a third of the cost of `factorize` for one row
    if dtype.kind == "f":
        return _from_array(name, array.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind in "iu" and not array.isna().any():
        return _from_array(name, array.to_numpy())
    unit = getattr(getattr(dtype, "pyarrow_dtype", dtype), "unit", None)
    if dtype.kind in "Mm" and unit:  # Arrow-backed, or with a time zone
        na_value = np.dtype(f"{dtype.kind}8[{unit}]").type("NaT", unit)
        column = _from_array(name, array.to_numpy(na_value.dtype, na_value=na_value))
        if (zone := getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None)) is None:
            return column
        local_times = series.dt.tz_localize(None).to_numpy(na_value.dtype, na_value=na_value)
        return _add_utc_offsets(column, local_times, str(zone))
    is_arrow = hasattr(dtype, "pyarrow_dtype")
    if is_arrow and isinstance(nw.from_native(series, series_only=True).dtype, UNSUPPORTED_DTYPES):
        return _build_unsupported_column(name, len(series))
    try:
        codes, uniques = array.factorize()
    except TypeError:  # an unhashable value, such as a list
        return _build_unsupported_column(name, len(series))
    values = uniques.tolist()
    if len(codes) and codes.min() < 0:  # `factorize` gives -1 for every kind of missing value
        codes = np.where(codes < 0, len(values), codes)
        values.append(None)
    column = _from_factorized(name, values, codes)
    return column.to_categorical() if str(dtype).startswith(("category", "dictionary")) else column


def _from_narwhals(series: "nw.Series[Any]") -> Column:
    name = "" if series.name is None else str(series.name)
    if is_pandas_series(native := series.to_native()):
        return _from_pandas(name, native)
    dtype = series.dtype
    is_complete_integer = dtype.is_integer() and not series.null_count()
    if is_complete_integer or isinstance(dtype, NUMPY_COMPATIBLE_DTYPES):
        column = _from_array(name, series.to_numpy())
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            return _add_utc_offsets(
                column, series.dt.replace_time_zone(None).to_numpy(), dtype.time_zone
            )
        return column
    if isinstance(dtype, UNSUPPORTED_DTYPES):
        return _build_unsupported_column(name, len(series))
    column = _from_list(name, series.to_list())
    return column.to_categorical() if isinstance(dtype, nw.Categorical | nw.Enum) else column


def _from_array(name: str, array: NDArray[Any]) -> Column:
    """Convert a NumPy array. Datetimes and durations become seconds."""
    if array.dtype.kind in "iuf":
        return Column(name, "numbers", array)
    if array.dtype.kind == "M":
        return Column(name, "dates", _to_seconds(array), is_lossless=False)
    if array.dtype.kind == "m":
        return Column(name, "numbers", _to_seconds(array), is_lossless=False)
    if array.dtype.kind == "c":
        raise InputError(
            "Complex data not supported. Split the real and imaginary parts into two columns."
        )
    return _from_list(name, array.tolist())


def _add_utc_offsets(column: Column, local_times: NDArray[Any], zone: str) -> Column:
    offsets = np.round(_to_seconds(local_times) - column.values)
    is_region = "/" in zone and "UTC" not in zone and not zone.startswith("Etc/")
    return dataclasses.replace(column, utc_offsets=offsets, has_local_zone=is_region)


def _to_seconds(times: NDArray[Any]) -> NDArray[np.float64]:
    """Return float seconds. The fraction is added last, as for text, so both round identically."""
    floored = times.astype(f"{times.dtype.kind}8[s]")
    fractions = (times - floored) / np.timedelta64(1, "s")
    seconds: NDArray[np.float64] = floored.view(np.int64) + fractions
    return seconds


def _from_list(name: str, values: list[Any]) -> Column:
    try:
        codes_by_value = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError:  # an unhashable value, such as a list
        return _build_unsupported_column(name, len(values))
    codes = np.fromiter(map(codes_by_value.__getitem__, values), np.intp, len(values))
    return _from_factorized(name, list(codes_by_value), codes)


def _from_factorized(name: str, values: list[Any], codes: RowIndices) -> Column:
    """Convert distinct `values`. Python dates and times become text, to be parsed as such."""
    types, is_lossless = set(map(type, values)), True
    if not types <= CELL_TYPES:
        cells = list(map(_to_cell, values))
        is_lossless = all(
            cell is None or _is_scalar(value) for value, cell in zip(values, cells, strict=True)
        )
        values = cells
        types = set(map(type, values))
    is_numeric = types <= {int, float, type(None)}
    return Column(
        name, "numbers" if is_numeric else "text", np.array(values, object), codes, is_lossless
    )


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Cell | np.integer | np.floating | np.bool_ | decimal.Decimal)


def _to_cell(value: Any) -> Cell:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "s"))
    if isinstance(value, decimal.Decimal):
        is_integer = value.is_finite() and value == value.to_integral_value()
        return int(value) if is_integer else float(value)
    if not _is_scalar(value):
        return None if (text := str(value)) in ("NaT", "<NA>") else text
    cell: Cell = value.item() if isinstance(value, np.generic) else value
    return cell


def _build_unsupported_column(name: str, row_count: int) -> Column:
    """Return a placeholder for a column of nested or binary values, which no model reads."""
    values = np.array(["a list or bytes"], object)
    return Column(name, "other", values, np.zeros(row_count, np.intp))
