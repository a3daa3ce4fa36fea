"""The raw inputs of an exported table model, and tracing of the encoders that read them."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from deltarule.errors import InputError, quote_value
from deltarule.exporters.symbols import (
    Symbol,
    compute_ngram_scores,
    create_input,
    look_up_exact_text,
    look_up_level,
)
from deltarule.exporters.text_normalization import fold_keys, select_exportable_keys
from deltarule.model.model import Model
from deltarule.tables.features.encoders import (
    CategoricalEncoder,
    DatetimeEncoder,
    Encoder,
    NumericEncoder,
    QuantityEncoder,
    TextEncoder,
)
from deltarule.tables.features.numeric_dates import convert_to_seconds
from deltarule.tables.features.sentinels import parse_sentinels
from deltarule.tables.parsing.quantities import BOUNDS
from deltarule.tables.parsing.quantity_format import QuantityFormat

InputKind: TypeAlias = Literal["matrix", "number", "text"]


@dataclass(frozen=True)
class Input:
    """One input of an exported model. `description` documents the format of its values.

    `column_name` is the column that it comes from. A quantity's column can have two inputs.
    """

    name: str
    kind: InputKind
    symbol: Symbol
    description: str = ""
    column_name: str = ""


class TracedColumns(NamedTuple):
    """The raw `inputs` in the order of the training table, and what the model computes from them.

    `features` is in the order of the encoders. `operands` are those of any constructed features.
    """

    inputs: tuple[Input, ...]
    features: Symbol
    operands: Symbol | None


def trace_encoders(model: Model, dtype: np.dtype[Any]) -> TracedColumns:
    """Trace the equivalent of `model.encode_inputs`, with features of `dtype`."""
    column_names = {encoder.name for encoder in model.columns}
    inputs: list[Input] = []
    blocks, parsed_columns = [], []
    for encoder in model.columns:
        column_inputs = _create_inputs(encoder, column_names)
        parsed, is_invalid = _trace_parsing(encoder, *(item.symbol for item in column_inputs))
        encoded: list[Any] = encoder.encode(parsed)
        if is_invalid is not None:  # a NaN feature invalidates the row in the first layer
            encoded[0] = np.where(is_invalid, np.nan, encoded[0])
        block: Any = np.hstack([values.astype(dtype) for values in encoded])
        blocks.append(block.set_comment(f"{encoder.name}: {encoder.summary}"))
        parsed_columns.append(parsed)
        inputs += column_inputs
    features: Any = np.hstack(blocks)
    file_names = [column.name for column in model.file_layout.columns] if model.file_layout else []
    indices = {name: index for index, name in enumerate(model.column_names or file_names)}
    inputs.sort(key=lambda column_input: indices.get(column_input.column_name, 0))
    operands = _trace_operands(model, parsed_columns) if model.constructed else None
    return TracedColumns(tuple(inputs), features.assign_name("inputs"), operands)


def _trace_operands(model: Model, parsed_columns: Sequence[Symbol]) -> Symbol:
    blocks = []
    for operand in model.constructed.operands:
        index = operand.column_index
        # C stores a named symbol, so the column is parsed once for its features and its operand.
        block = operand.convert_parsed(parsed_columns[index].assign_name(f"parsed_{index + 1}"))
        blocks.append(block.set_comment(f"Operand: {model.columns[index].name}"))
    operands: Any = np.hstack(blocks)
    symbol: Symbol = operands.assign_name("operands")
    return symbol


def list_sentinels(encoder: NumericEncoder | DatetimeEncoder) -> list[float]:
    """Return the values of the encoder's input, other than NaN, that denote a missing value."""
    takes_seconds = isinstance(encoder, DatetimeEncoder) and not encoder.number_format
    sentinels = parse_sentinels(encoder.sentinels, takes_seconds)
    return [float(sentinel) for sentinel in sentinels if not np.isnan(sentinel)]


def has_qualifier_input(encoder: Encoder) -> bool:
    """Return whether `encoder` takes a unit, a bound or a word as a second input."""
    return isinstance(encoder, QuantityEncoder) and len(encoder.format.qualifiers) > 1


def _create_inputs(encoder: Encoder, column_names: Collection[str]) -> list[Input]:
    def create_column_input(name: str, kind: InputKind, description: str) -> Input:
        symbol = create_input("", 1, object if kind == "text" else np.float64)
        return Input(name, kind, symbol, description, encoder.name)

    if isinstance(encoder, CategoricalEncoder):
        example = quote_value(next(filter(None, encoder.levels), ""), 20)
        description = f'UTF-8 text such as {example}, or "" if missing'
        return [create_column_input(encoder.name, "text", description)]
    if isinstance(encoder, TextEncoder):
        return [create_column_input(encoder.name, "text", 'any UTF-8 text, or "" if missing')]
    description = f"{_describe_number(encoder)}, or NAN if missing"
    inputs = [create_column_input(encoder.name, "number", description)]
    if isinstance(encoder, QuantityEncoder) and has_qualifier_input(encoder):
        name = f"{encoder.name}_qualifier"
        while name in column_names:
            name += "_input"
        description = f"one of {json.dumps(encoder.format.qualifiers, ensure_ascii=False)}"
        inputs.append(create_column_input(name, "text", description))
    return inputs


def _describe_number(encoder: Encoder) -> str:
    if isinstance(encoder, QuantityEncoder):
        if len(encoder.format.units) > 1:
            return "a number in the unit that its qualifier names"
        if label := encoder.format.units[0].label:
            return f"a number in the table's unit {quote_value(label)}"
    if not isinstance(encoder, DatetimeEncoder):
        return "a number"
    if encoder.number_format:
        return f"a date as {encoder.number_format}"
    if encoder.style == "clock":
        return "seconds since midnight"
    has_local_zone = encoder.time_zones and encoder.time_zones.has_local
    return "Unix seconds plus the local UTC offset" if has_local_zone else "Unix seconds"


def _trace_parsing(encoder: Encoder, value: Any, qualifier: Any = None) -> tuple[Any, Any]:
    """Trace the equivalent of `encoder.parse_column` on a double or a string.

    Also return the mask of the rows for which it would raise, or None if there can be none.
    """
    if isinstance(encoder, CategoricalEncoder):
        return _trace_level_lookup(encoder, value), None
    if isinstance(encoder, TextEncoder):
        if not encoder.is_fitted:
            raise InputError(
                f"Cannot export text column {quote_value(encoder.name)}: it is unfitted."
            )
        return compute_ngram_scores(value, encoder), None
    if not isinstance(encoder, NumericEncoder | DatetimeEncoder):
        return value, None

    sentinels = list_sentinels(encoder)
    if isinstance(encoder, NumericEncoder):  # a float32 column rounds large sentinels too
        with np.errstate(over="ignore"):
            sentinels += filter(np.isfinite, np.array(sentinels, np.float32).tolist())
    for sentinel in dict.fromkeys(sentinels):
        value = np.where(value == sentinel, np.nan, value)

    parsed, is_invalid = value, np.isinf(value)
    if isinstance(encoder, NumericEncoder):
        parsed = value - encoder.center
    elif encoder.number_format:
        parsed = convert_to_seconds(value, encoder.number_format)
        is_invalid = np.isnan(parsed) & ~np.isnan(value)
    if isinstance(encoder, QuantityEncoder) and qualifier is not None:
        index: Any = look_up_exact_text(qualifier, _index_qualifiers(encoder.format))
        parsed = np.hstack([parsed, index])
        is_invalid = is_invalid | ((index < 0) & ~np.isnan(value))
    return parsed, is_invalid


def _trace_level_lookup(encoder: CategoricalEncoder, text: Symbol) -> Any:
    index: Any = look_up_level(text, fold_keys(encoder.indices_by_key))
    if not (indices_by_variant := select_exportable_keys(encoder.indices_by_variant)):
        return index
    exact_index: Any = look_up_exact_text(text, indices_by_variant)
    return np.where(exact_index < 0, index, exact_index)


def _index_qualifiers(quantity_format: QuantityFormat) -> dict[str, int]:
    """Return the index of each valid qualifier. One that training lacked has no indicator."""
    units, qualifiers = quantity_format.units, quantity_format.qualifiers
    labels = [unit.label for unit in units] if len(units) > 1 else [""]
    texts = (f"{bound} {label}".strip() for bound in ("", *BOUNDS) for label in labels)
    unseen = dict.fromkeys(texts, len(qualifiers))
    return select_exportable_keys(unseen | {text: i for i, text in enumerate(qualifiers)})
