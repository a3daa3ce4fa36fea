"""Synthetic inputs that exercise each code path of an export, and the model's features for them."""

import itertools
import re
import time
from collections.abc import Sequence

import numpy as np

from deltarule.array_types import FloatArray
from deltarule.exporters.inputs import has_qualifier_input, list_sentinels
from deltarule.exporters.program import Program
from deltarule.exporters.synthetic_text import generate_texts
from deltarule.model.model import Model
from deltarule.tables.features.encoders import (
    CategoricalEncoder,
    DatetimeEncoder,
    Encoder,
    NumericEncoder,
    QuantityEncoder,
    TextEncoder,
)
from deltarule.tables.features.numeric_dates import (
    EXCEL_UNIX_EPOCH,
    UNIX_TICKS_PER_SECOND,
    NumberFormat,
)
from deltarule.tables.features.sentinels import mask_sentinels
from deltarule.tables.parsing.dates import SECONDS_PER_DAY, Seconds
from deltarule.tables.table import Column

ROW_COUNT = 200
RANDOM_VALUES_PER_COLUMN = 20
UNSEEN_LEVEL = "never seen"


def generate_rows(program: Program, model: Model) -> tuple[list[np.ndarray], FloatArray]:
    """Return `ROW_COUNT` values for each of `program.inputs`, and the networks' inputs for them."""
    rng = np.random.default_rng(0)
    if program.has_matrix_input:
        x = program.inputs[0].symbol
        matrix = rng.normal(size=(ROW_COUNT, x.size)).astype(x.dtype)
        matrix[: ROW_COUNT // 2] = matrix[: ROW_COUNT // 2] > 0  # binary rows make step units tie
        return [matrix], matrix
    trend_indices = {trend.column_index for trend in model.trends}
    values_by_column = [
        rng.choice(_generate_values(encoder, index in trend_indices, rng), ROW_COUNT)
        for index, encoder in enumerate(model.columns)
    ]
    _insert_known_cells(model, values_by_column, rng)
    arrays_by_name, parsed_columns = {}, []
    for encoder, values in zip(model.columns, values_by_column, strict=True):
        arrays_by_name[encoder.name], parsed = _parse_values(encoder, values, rng)
        parsed_columns.append(parsed)
    column_names = dict.fromkeys(column_input.column_name for column_input in program.inputs)
    input_arrays = [array for name in column_names for array in arrays_by_name[name]]
    with np.errstate(over="ignore"):
        return input_arrays, _encode_inputs(model, parsed_columns)


def _insert_known_cells(
    model: Model, values_by_column: Sequence[np.ndarray], rng: np.random.Generator
) -> None:
    """Give half of the rows a known cell of a category cross, which random levels would miss."""
    for row, cross in zip(range(ROW_COUNT // 2), itertools.cycle(model.constructed.crosses)):
        codes = divmod(rng.choice(cross.keys), cross.right_code_count)
        for operand_index, code in zip((cross.left, cross.right), codes, strict=True):
            column_index = model.constructed.operands[operand_index].column_index
            encoder = model.columns[column_index]
            assert isinstance(encoder, CategoricalEncoder)
            level = encoder.levels[code - 1] if 0 < code <= len(encoder.levels) else UNSEEN_LEVEL
            if level.isprintable():
                values_by_column[column_index][row] = level


def _parse_values(
    encoder: Encoder, values: np.ndarray, rng: np.random.Generator
) -> tuple[list[np.ndarray], FloatArray]:
    """Return the values of each input of one column, and the matrix that the encoder parses."""
    column = _to_column(encoder, values)
    if not isinstance(encoder, QuantityEncoder):
        return [values], np.column_stack([encoder.parse_column(column)])
    # An export takes a quantity already parsed, so there is no text for `parse_column`.
    offsets = mask_sentinels(column, encoder.sentinels).compute_offsets(encoder.center)
    qualifiers = np.array(encoder.format.qualifiers or [""], object)
    indices = rng.integers(len(qualifiers), size=ROW_COUNT)
    arrays = [values, qualifiers[indices]] if has_qualifier_input(encoder) else [values]
    return arrays, np.column_stack([offsets, indices])


def _encode_inputs(model: Model, parsed_columns: Sequence[FloatArray]) -> FloatArray:
    """Return the result of `model.encode_inputs` for columns that are already parsed."""
    pairs = zip(model.columns, parsed_columns, strict=True)
    blocks = [block for encoder, parsed in pairs for block in encoder.encode(parsed)]
    features = np.hstack(blocks).astype(model.members[0].dtype)
    inputs = model.input_order.reorder_inputs(features) if model.input_order else features
    operands = model.constructed.operands
    return np.hstack(
        [inputs, *(op.convert_parsed(parsed_columns[op.column_index]) for op in operands)]
    )


def _generate_values(encoder: Encoder, has_trend: bool, rng: np.random.Generator) -> np.ndarray:
    """Return typical, extreme, missing and unseen values for one column."""
    if isinstance(encoder, CategoricalEncoder):
        levels = [level for level in encoder.levels if level.isprintable()][:ROW_COUNT]
        unnormalized_levels = [f" {level.upper()} " for level in levels if level.isascii()]
        missing_and_unseen = ["", UNSEEN_LEVEL] * (1 + len(levels) // 10)
        return np.array([*levels, *unnormalized_levels, *missing_and_unseen], object)
    if isinstance(encoder, TextEncoder):
        return np.array(generate_texts(encoder, rng), object)
    if not isinstance(encoder, NumericEncoder | DatetimeEncoder):
        return rng.integers(-2, 3, RANDOM_VALUES_PER_COLUMN).astype(float)
    if isinstance(encoder, DatetimeEncoder) and encoder.style == "clock":
        return np.append(rng.integers(SECONDS_PER_DAY, size=RANDOM_VALUES_PER_COLUMN), np.nan)
    low, high = encoder.training_range or (-1, 1)  # the oldest model files record no range
    fractions = np.append(rng.random(RANDOM_VALUES_PER_COLUMN), [0, 1, *[1.25] * has_trend])
    in_range = low * (1 - fractions) + high * fractions
    if isinstance(encoder, DatetimeEncoder) and encoder.number_format:
        in_range = _convert_to_numbers(in_range, encoder.number_format)
    return np.array([*in_range, np.nan, *list_sentinels(encoder)])


def _convert_to_numbers(seconds: Seconds, number_format: NumberFormat) -> np.ndarray:
    """Invert `convert_to_seconds`, up to the resolution of `number_format`."""
    if number_format == "Excel serials":
        return seconds / SECONDS_PER_DAY + EXCEL_UNIX_EPOCH
    if number_format in UNIX_TICKS_PER_SECOND:
        return seconds * UNIX_TICKS_PER_SECOND[number_format]
    texts = np.datetime_as_string(seconds.astype("M8[s]"))
    return np.array([float(re.sub(r"\D", "", text)[: len(number_format)]) for text in texts])


def _to_column(encoder: Encoder, values: np.ndarray) -> Column:
    """Return the column that has the same meaning as the export's input `values`."""
    if isinstance(encoder, DatetimeEncoder) and not encoder.number_format:
        return _to_date_column(encoder, values)
    if values.dtype == object:
        return Column(encoder.name, "text", values, np.arange(len(values)))
    return Column(encoder.name, "numbers", values)


def _to_date_column(encoder: DatetimeEncoder, seconds: Seconds) -> Column:
    """Return times whose clock reads `seconds`, in a kind of time zone that training had."""
    name, zones = encoder.name, encoder.time_zones
    offset_hours = None if zones is None or zones.has_naive else int(zones.has_local)
    if encoder.style == "clock":  # a `Column` can hold a time of day only as text
        pattern = "%H:%M:%S" + ("" if offset_hours is None else f"+{offset_hours:02}:00")
        texts = [None if np.isnan(x) else time.strftime(pattern, time.gmtime(x)) for x in seconds]
        return Column(name, "text", np.array(texts, object), np.arange(len(texts)))
    dates = mask_sentinels(Column(name, "dates", seconds), encoder.sentinels)
    if offset_hours is None:
        return dates
    offsets = np.full(len(seconds), 3600.0 * offset_hours)
    return Column(name, "dates", dates.values - offsets, utc_offsets=offsets)
