"""Assembly of a C99 header: its usage comment, its interface and its implementation."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from deltarule.errors import InputError, Option, quote_value
from deltarule.exporters.c.definitions import Definitions
from deltarule.exporters.c.function_body import FunctionBody
from deltarule.exporters.c.syntax import (
    INDENT,
    LINE_WIDTH,
    NOINLINE_SPECIFIERS,
    STRING_TYPE,
    TYPE_SIZES,
    escape_comment_text,
    format_comment,
    format_declaration,
    format_number_literal,
    format_string_literal,
    generate_field_names,
    get_c_type,
    sanitize_identifier,
)
from deltarule.exporters.labels import choose_invalid_text
from deltarule.exporters.program import Program
from deltarule.exporters.symbols import Function, sort_topologically
from deltarule.version import __version__

# Measured for a Cortex-M4 with GCC's -Os.
CODE_BYTES_PER_OPERATION = 8
CODE_BYTES_PER_LINE = 14
LOOKUP_CODE_BYTES = 400
STACK_FRAME_BYTES = 88
MAX_CALL_DEPTH = 3

PREAMBLE = """\
#include <limits.h>
#include <math.h>
#include <stdint.h>

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "This header tests for NAN. Remove -ffast-math and -Ofast, or add -fno-finite-math-only."
#endif"""
# `_choose_label_type` gives an integer type only to classes that are above its minimum.
INVALID_NUMBER_LABELS = {"int": "INT_MIN", "long long": "LLONG_MIN", "double": "NAN"}


class _MemoryUse(NamedTuple):
    constant_bytes: int
    code_bytes: int
    stack_bytes: int


def resolve_prefix(prefix: str | None, file_stem: str) -> str:
    """Return the validated `prefix`, or derive one from `file_stem` if it is None."""
    if prefix is None:
        identifier = sanitize_identifier(file_stem)
        return identifier if identifier[:1].isalpha() else f"model_{identifier}".rstrip("_")
    if not re.fullmatch("[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*_?", prefix):
        raise InputError(
            Option("prefix", prefix),
            " is not a valid C identifier. Start it with a letter, and use only ASCII letters, "
            "digits and single underscores.",
        )
    return prefix.rstrip("_")


def get_output_arrays(program: Program) -> dict[str, tuple[str, int]]:
    """Return the C type and length of each array that `predict` fills, by parameter name.

    The class index of a single-label classifier is the return value, and is not among them.
    """
    return {
        name: (get_c_type(symbol.dtype), symbol.size)
        for name, symbol in program.outputs.items()
        if name != "label" or program.classes is None
    }


def generate_header(program: Program, prefix: str, file_name: str) -> str:
    """Return the source of the header `file_name`, whose names start with `prefix`."""
    definitions = Definitions(prefix)
    column_names = [column.name for column in program.inputs]
    field_names = generate_field_names(column_names, [f"{prefix}_row"])
    symbols = sort_topologically(program.outputs.values())
    networks = [symbol.attribute for symbol in symbols if symbol.op == "call"]
    network_sources, network_bodies = zip(
        *(_generate_network(network, definitions, len(networks) > 1) for network in networks),
        strict=True,
    )
    predict_source, predict_body = _generate_predict(program, definitions, field_names)
    functions = [*network_sources, predict_source]
    if program.classes is not None:
        functions.append(_generate_label_function(program.classes, definitions))
    definition_sources = definitions.finalize()

    memory_use = _estimate_memory_use(definitions, predict_body, network_bodies)
    usage_comment = _format_usage_comment(program, prefix, file_name, memory_use)
    include_guard = f"{prefix.upper()}_DELTARULE_H"
    sections = [
        f"{usage_comment}\n#ifndef {include_guard}\n#define {include_guard}",
        PREAMBLE,
        _format_interface(program, prefix, field_names),
        *definition_sources,
        *functions,
        "#endif",
    ]
    return "\n\n".join(sections) + "\n"


def _generate_network(
    function: Function, definitions: Definitions, is_ensemble: bool
) -> tuple[str, FunctionBody]:
    x, y = function.parameter, function.result
    constant_prefix = f"{function.name}_" if is_ensemble else ""
    body = FunctionBody(definitions, constant_prefix, [y], {x: x.name}, [y.name])
    c_type = get_c_type(x.dtype)
    source = _format_function(
        "void",
        f"{definitions.prefix}_{function.name}",
        [f"const {c_type} {x.name}[{x.size}]", f"{c_type} {y.name}[{y.size}]"],
        body.lines,
        is_inline=not is_ensemble,
    )
    return f"{format_comment(function.comment)}\n{source}", body


def _generate_predict(
    program: Program, definitions: Definitions, field_names: Sequence[str]
) -> tuple[str, FunctionBody]:
    prefix, output_arrays = definitions.prefix, get_output_arrays(program)
    symbols = [program_input.symbol for program_input in program.inputs]
    if program.has_matrix_input:
        parameters = [f"const {get_c_type(symbols[0].dtype)} x[{symbols[0].size}]"]
        expressions = ["x"]
    else:
        parameters = [f"const {prefix}_row *row"]
        expressions = [f"row->{field_name}" for field_name in field_names]
    parameters += [f"{c_type} {name}[{size}]" for name, (c_type, size) in output_arrays.items()]
    inputs = dict(zip(symbols, expressions, strict=True))
    body = FunctionBody(definitions, "", list(program.outputs.values()), inputs, output_arrays)
    return_type, lines = "void", body.lines
    if program.classes is not None:
        return_type, lines = "int", [*lines, f"{INDENT}return label[0];"]
    return _format_function(return_type, f"{prefix}_predict", parameters, lines), body


def _generate_label_function(classes: np.ndarray, definitions: Definitions) -> str:
    c_type, array_name = _choose_label_type(classes), f"{definitions.prefix}_labels"
    if c_type == STRING_TYPE:
        element_type = f"{c_type}const"
        items = [definitions.define_string(str(label)) for label in classes]
    else:
        element_type = f"const {c_type}"
        items = [format_number_literal(label) for label in classes]
    declaration = f"{element_type} {array_name}[{len(items)}]"
    definitions.define_array(declaration, items, TYPE_SIZES[c_type] * len(items))
    invalid_label = _format_invalid_label(classes)
    lines = [
        f"{INDENT}if (class_index < 0 || class_index >= {len(items)}) return {invalid_label};",
        f"{INDENT}return {array_name}[class_index];",
    ]
    return _format_function(c_type, f"{definitions.prefix}_label", ["int class_index"], lines)


def _format_invalid_label(classes: np.ndarray) -> str:
    """Return the C expression for a label that is not among `classes`."""
    if (c_type := _choose_label_type(classes)) == STRING_TYPE:
        return format_string_literal(choose_invalid_text(classes))
    return INVALID_NUMBER_LABELS[c_type]


def _choose_label_type(classes: np.ndarray) -> str:
    if classes.dtype.kind in "biu" and (max_abs := np.abs(classes.astype(float)).max()) < 2**63:
        return "int" if max_abs < 2**15 else "long long"  # an int may have only 16 bits
    return "double" if classes.dtype.kind == "f" else STRING_TYPE


def _format_function(
    return_type: str,
    name: str,
    parameters: Iterable[str],
    lines: Iterable[str],
    is_inline: bool = True,
) -> str:
    specifiers = "static inline" if is_inline else NOINLINE_SPECIFIERS
    signature = f"{specifiers} {format_declaration(return_type, name)}({', '.join(parameters)})"
    return "\n".join([signature, "{", *lines, "}"])


def _estimate_memory_use(
    definitions: Definitions, predict_body: FunctionBody, network_bodies: Sequence[FunctionBody]
) -> _MemoryUse:
    code_bytes = definitions.helper_code_bytes + sum(
        CODE_BYTES_PER_OPERATION * body.operation_count + CODE_BYTES_PER_LINE * len(body.lines)
        for body in (predict_body, *network_bodies)
    )
    if definitions.key_buffer_bytes:
        code_bytes += LOOKUP_CODE_BYTES
    callee_bytes = max(
        definitions.key_buffer_bytes,
        definitions.helper_stack_bytes,
        *(body.stack_bytes for body in network_bodies),
    )
    stack_bytes = predict_body.stack_bytes + callee_bytes + MAX_CALL_DEPTH * STACK_FRAME_BYTES
    return _MemoryUse(definitions.constant_bytes, code_bytes, stack_bytes)


def _get_size_macro(prefix: str, array_name: str) -> str:
    return f"{prefix.upper()}_N_{'QUANTILES' if array_name == 'quantiles' else 'OUTPUTS'}"


def _format_interface(program: Program, prefix: str, field_names: Sequence[str]) -> str:
    """Return the size macros and, for a table model, the struct that holds one row."""
    sizes = {
        _get_size_macro(prefix, name): size
        for name, (_, size) in get_output_arrays(program).items()
    }
    output_macro = "\n".join(f"#define {macro} {size}" for macro, size in sizes.items())
    if program.has_matrix_input:
        return f"#define {prefix.upper()}_N_INPUTS {program.inputs[0].symbol.size}\n{output_macro}"
    lines = [output_macro, "", "typedef struct {"]
    for field_name, column in zip(field_names, program.inputs, strict=True):
        declaration = format_declaration(get_c_type(column.symbol.dtype), field_name)
        original_name = "" if field_name == column.name else f"{quote_value(column.name)}: "
        comment = escape_comment_text(original_name + column.description)
        if len(line := f"{INDENT}{declaration}; /* {comment} */") <= LINE_WIDTH:
            lines.append(line)
        else:  # a list of qualifiers must not be truncated
            lines += [f"{INDENT}/* {comment} */", f"{INDENT}{declaration};"]
    return "\n".join([*lines, f"}} {prefix}_row;"])


def _format_usage_comment(
    program: Program, prefix: str, file_name: str, memory_use: _MemoryUse
) -> str:
    summary = f"{program.title}, exported by deltarule {__version__}."
    if targets := ", ".join(quote_value(target) for target in program.targets if target):
        summary += f" It predicts {targets}."
    for target, unit in program.target_units.items():
        summary += f" {quote_value(target)} is in {unit}."
    classes = [] if program.classes is None else program.classes.tolist()
    paragraphs = [summary] + [
        f"{title}, in order: {', '.join(map(quote_value, names))}."
        for title, names in (
            ("Inputs", program.column_names),
            ("Classes", classes),
            ("Quantile levels of each target", program.quantile_levels),
        )
        if names
    ]
    paragraphs += [
        _describe_invalid_rows(program),
        f"Flash: {memory_use.constant_bytes:,} bytes of constants and about "
        f"{round(memory_use.code_bytes, -2) or 100:,} of code. Stack: about "
        f"{round(memory_use.stack_bytes, -1):,} bytes. Both are for a 32-bit processor, and "
        "exclude libm.",
        "The code is stateless, allocates no memory and depends only on libm (-lm). Do not compile "
        "it with -ffast-math, which removes the NAN checks and reorders sums.",
    ]
    blocks = [
        textwrap.wrap(escape_comment_text(paragraph), LINE_WIDTH - 3, break_on_hyphens=False)
        for paragraph in paragraphs
    ]
    example = [
        escape_comment_text(f'#include "{file_name}"'),
        "",
        *_format_example(program, prefix),
    ]
    blocks.insert(1, [INDENT + line for line in example])
    lines = [line for block in blocks for line in ("", *block)][1:]
    return "\n".join(["/*", *(f" * {line}".rstrip() for line in lines), " */"])


def _describe_invalid_rows(program: Program) -> str:
    causes = (
        "NAN, an infinite input" if program.has_matrix_input else "An infinite or invalid input"
    )
    results = "NAN outputs"
    if program.classes is not None:
        results += f" and class index -1, whose label is {_format_invalid_label(program.classes)}"
    elif "label" in program.outputs:
        results += " and labels of -1"
    return f"{causes} or an overflow gives {results}."


def _format_example(program: Program, prefix: str) -> list[str]:
    """Return the lines of C that call the header."""
    macro_prefix, output_arrays = prefix.upper(), get_output_arrays(program)
    if program.has_matrix_input:
        input_type = get_c_type(program.inputs[0].symbol.dtype)
        lines, argument = [f"{input_type} x[{macro_prefix}_N_INPUTS] = {{...}};"], "x"
    else:
        lines, argument = [f"{prefix}_row row = {{...}};  (set every field listed below)"], "&row"
    lines += [
        f"{c_type} {name}[{_get_size_macro(prefix, name)}];"
        for name, (c_type, _) in output_arrays.items()
    ]
    call = f"{prefix}_predict({', '.join([argument, *output_arrays])});"
    if program.classes is None:
        return [*lines, call]
    label = format_declaration(_choose_label_type(program.classes), "label")
    return [*lines, f"int class_index = {call}", f"{label} = {prefix}_label(class_index);"]
