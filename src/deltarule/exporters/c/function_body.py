"""Translation of a symbolic graph into the statements of a C function, which handles one row.

A symbol that has a name, or that requires a separate loop, is *materialized* in a variable. Any
other symbol is an expression, fused into the loop of each materialized symbol that uses it.
An `index` is a sequence of C expressions, one for each axis of a symbol.
"""

import contextlib
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from deltarule.exporters.c import templates
from deltarule.exporters.c.definitions import Definitions
from deltarule.exporters.c.ngrams import define_ngram_scores
from deltarule.exporters.c.syntax import (
    INDENT,
    LINE_WIDTH,
    TYPE_SIZES,
    format_comment,
    format_number_literal,
    get_c_type,
    get_function_suffix,
)
from deltarule.exporters.symbols import Symbol, sort_topologically


class Precedence(IntEnum):
    """C's operator precedence, from lowest to highest."""

    CONDITIONAL = auto()
    LOGICAL = auto()
    COMPARISON = auto()
    ADDITIVE = auto()
    MULTIPLICATIVE = auto()
    UNARY = auto()
    PRIMARY = auto()


INFIX_OPERATORS = {
    "add": ("+", Precedence.ADDITIVE),
    "subtract": ("-", Precedence.ADDITIVE),
    "multiply": ("*", Precedence.MULTIPLICATIVE),
    "divide": ("/", Precedence.MULTIPLICATIVE),
    "less": ("<", Precedence.COMPARISON),
    "greater": (">", Precedence.COMPARISON),
    "greater_equal": (">=", Precedence.COMPARISON),
    "equal": ("==", Precedence.COMPARISON),
}
# For boolean operands. Compilers warn if these are mixed without parentheses.
LOGICAL_OPERATORS = {"bitwise_and": "&&", "bitwise_or": "||"}
PREFIX_OPERATORS = {"negative": "-", "invert": "!"}
LIBM_FUNCTIONS = {
    "power": "pow",
    **{name: name for name in ("exp", "log", "sqrt", "tanh", "sin", "cos", "floor", "rint")},
}
HELPER_FUNCTIONS = {
    "maximum": ("at_least", templates.MAXIMUM),
    "minimum": ("at_most", templates.MINIMUM),
}
REDUCTION_VARIABLES = {
    "sum": "total",
    "max": "maximum",
    "argmax": "argmax",
    "all_finite": "is_finite",
}
REDUCTION_INITIAL_VALUES = {"max": "-INFINITY", "all_finite": "1"}
LOOKUP_FUNCTIONS = {"lookup": "find", "exact_lookup": "search"}
LOOP_OPS = *REDUCTION_VARIABLES, "sort", "ngram_scores"
VIEW_OPS = "slice", "take", "expand"


class Expression(NamedTuple):
    """C source, and the precedence of its outermost operator."""

    code: str
    precedence: Precedence = Precedence.PRIMARY

    def format_operand(self, min_precedence: int) -> str:
        """Return the code, in parentheses if its precedence is below `min_precedence`."""
        return self.code if self.precedence >= min_precedence else f"({self.code})"


class FunctionBody:
    """The statements that compute `results`, which the constructor generates.

    Parameters
    ----------
    definitions : Definitions
        Receives the constants and helper functions that the statements use.
    constant_prefix : str
        Distinguishes the names of this function's constants from those of other functions.
    results : sequence of Symbol
        The named symbols to compute.
    input_expressions : mapping
        The C expression for each input symbol.
    output_parameters : iterable of str
        The names of the results that are written to the caller's arrays.

    Attributes
    ----------
    lines : list of str
        The indented statements.
    stack_bytes, operation_count : int
        The size of the local variables and the number of operators, for the size estimates.
    """

    def __init__(
        self,
        definitions: Definitions,
        constant_prefix: str,
        results: Sequence[Symbol],
        input_expressions: Mapping[Symbol, str],
        output_parameters: Iterable[str],
    ) -> None:
        self.lines: list[str] = []
        self.stack_bytes = 0
        self.operation_count = 0
        self._definitions = definitions
        self._constant_prefix = constant_prefix
        self._declared_names = set(output_parameters)
        self._variables = dict(input_expressions)
        self._scalars = {symbol for symbol in input_expressions if not symbol.name}
        self._temporaries: dict[tuple[Symbol, tuple[str, ...]], Expression] = {}
        self._temporary_count = 0
        self._loop_depth = 0
        self._outer_loop_line = 0  # the index in `lines` at which loop invariants are inserted

        symbols = sort_topologically(results)
        self._use_counts = Counter(operand for symbol in symbols for operand in symbol.operands)
        # A concatenation that only feeds another is written directly into the outer one's array.
        indexed_symbols = {
            operand for symbol in symbols if symbol.op != "concat" for operand in symbol.operands
        }
        for symbol in symbols:
            is_indexed_concat = symbol.op == "concat" and symbol in indexed_symbols
            needs_loop = symbol.op in LOOP_OPS or is_indexed_concat
            if symbol.op not in ("input", "constant") and (symbol.name or needs_loop):
                self._materialize(symbol)

    def _materialize(self, symbol: Symbol) -> None:
        """Emit the declaration and the statements that store `symbol` in a variable."""
        c_type = get_c_type(symbol.dtype)
        name = symbol.name or REDUCTION_VARIABLES.get(symbol.op, "values")
        if not symbol.name and name in self._declared_names:
            name += f"_{len(self._declared_names)}"
        is_scalar = symbol.op in REDUCTION_VARIABLES and symbol.size == 1
        self._emit_comment(symbol)
        if name not in self._declared_names:
            self._declared_names.add(name)
            self.stack_bytes += symbol.size * TYPE_SIZES[c_type]
            if not is_scalar:
                self._emit_statement(f"{c_type} {name}[{' * '.join(map(str, symbol.shape))}];")
        if symbol.op == "call":
            self._emit_call(symbol.attribute.name, self._variables[symbol.operands[0]], name)
        elif symbol.op == "dense":
            template = templates.EXACT_DENSE if symbol.attribute else templates.DENSE
            self._definitions.require_helper(template, c_type)
            x, weights, biases = map(self._get_array_name, symbol.operands)
            self._emit_call("dense", x, symbol.operands[0].size, weights, biases, name, symbol.size)
        elif symbol.op == "sort":
            self._definitions.require_helper(templates.SORT, c_type)
            self._emit_assignment(symbol.operands[0], name, 0)
            self._emit_call("sort" + get_function_suffix(c_type), name, symbol.size)
        elif symbol.op == "ngram_scores":
            text = self._variables[symbol.operands[0]]
            field_name = text.removeprefix("row->")
            function = define_ngram_scores(self._definitions, field_name, symbol.attribute)
            self._emit_statement(f"{function}({text}, {name});")
        elif is_scalar:
            self._scalars.add(symbol)
            self._emit_reduction(symbol, name, ["0"] * (len(symbol.operands[0].shape) - 1))
        elif symbol.op in REDUCTION_VARIABLES:
            with self._emit_loops({"i": symbol.size}) as index:
                self._emit_reduction(symbol, "sum", index)
                self._emit_statement(f"{name}[{index[0]}] = sum;")
        else:
            self._emit_assignment(symbol, name, 0)
        self._variables[symbol] = name
        self._temporaries.clear()

    def _emit_assignment(self, symbol: Symbol, array_name: str, offset: int) -> None:
        """Emit the loops that write the elements of `symbol` to an array, starting at `offset`."""
        if symbol.op == "concat" and symbol not in self._variables:
            for block in symbol.operands:
                if block not in self._variables:
                    self._emit_comment(block)
                self._emit_assignment(block, array_name, offset)
                offset += block.size
            return
        trip_counts = dict(zip("ki"[-len(symbol.shape) :], symbol.shape, strict=True))
        with self._emit_loops(trip_counts) as index:
            value = self._translate_element(symbol, index, is_statement_value=True)
            subscript = _add_offset(offset, _flatten_index(symbol, index))
            self._emit_statement(f"{array_name}[{subscript}] = {value.code};")

    def _emit_reduction(self, symbol: Symbol, name: str, outer_index: list[str]) -> None:
        """Emit a loop over the first axis of the operand that reduces into the scalar `name`."""
        (operand,) = symbol.operands
        initial_value = REDUCTION_INITIAL_VALUES.get(symbol.op, "0")
        self._emit_statement(f"{get_c_type(symbol.dtype)} {name} = {initial_value};")
        if symbol.op == "argmax":
            self._emit_statement(f"{get_c_type(operand.dtype)} top = -INFINITY;")
        with self._emit_loops({"k": operand.shape[0]}) as inner_index:
            value = self._translate_element(operand, inner_index + outer_index)
            left_side = value.format_operand(Precedence.ADDITIVE)
            if symbol.op == "sum":
                statement = f"{name} += {value.code};"
            elif symbol.op == "all_finite":
                statement = f"{name} &= isfinite({value.code}) != 0;"
            elif symbol.op == "max":
                statement = f"if ({left_side} > {name}) {name} = {value.code};"
            else:
                statement = f"if ({left_side} > top) top = {value.code}, {name} = {inner_index[0]};"
            self._emit_statement(statement)

    @contextlib.contextmanager
    def _emit_loops(self, trip_counts: Mapping[str, int]) -> Iterator[list[str]]:
        """Enclose the block's statements in a loop for each counter, and yield the index.

        An axis of length 1 gets no loop, and its index is "0".
        """
        loops = {counter: count for counter, count in trip_counts.items() if count > 1}
        if self._loop_depth == 0:
            self._outer_loop_line = len(self.lines)
        for counter, count in loops.items():
            self._emit_statement(f"for (int {counter} = 0; {counter} < {count}; {counter}++) {{")
            self._loop_depth += 1
        yield [counter if counter in loops else "0" for counter in trip_counts]
        for _ in loops:
            self._loop_depth -= 1
            self._emit_statement("}")
        # Only the temporaries that were hoisted out of the loops are still in scope.
        self._temporaries = {
            key: temporary for key, temporary in self._temporaries.items() if key[0].size <= 1
        }

    def _translate_element(
        self, symbol: Symbol, index: Sequence[str], is_statement_value: bool = False
    ) -> Expression:
        """Return the expression for one element of `symbol`, broadcast to `index`.

        A common or loop-invariant subexpression is stored in a temporary, unless it is the whole
        right-hand side of a statement (`is_statement_value`).
        """
        index = index[len(index) - len(symbol.shape) :]
        index = [i if length > 1 else "0" for i, length in zip(index, symbol.shape, strict=True)]
        if symbol.op == "constant":
            return self._translate_constant(symbol, index)
        if symbol in self._scalars:
            return Expression(self._variables[symbol])
        if symbol in self._variables:
            return Expression(f"{self._variables[symbol]}[{_flatten_index(symbol, index)}]")
        if (key := (symbol, tuple(index))) in self._temporaries:
            return self._temporaries[key]

        expression = self._translate_operation(symbol, index)
        is_loop_invariant = symbol.size == 1 and self._loop_depth > 0
        is_reused = self._use_counts[symbol] > 1 or is_loop_invariant
        if is_statement_value or symbol.op in VIEW_OPS or not is_reused:
            return expression
        self._temporary_count += 1
        self._temporaries[key] = temporary = Expression(f"t{self._temporary_count}")
        statement = f"const {get_c_type(symbol.dtype)} {temporary.code} = {expression.code};"
        if is_loop_invariant:
            lines = _wrap_statement(statement, loop_depth=0)
            self.lines[self._outer_loop_line : self._outer_loop_line] = lines
            self._outer_loop_line += len(lines)
        else:
            self._emit_statement(statement)
        return temporary

    def _translate_operation(self, symbol: Symbol, index: Sequence[str]) -> Expression:
        """Return the expression that applies `symbol.op` to the elements of its operands."""
        source = symbol.operands[0]
        self.operation_count += symbol.op not in VIEW_OPS
        match symbol.op:
            case "slice":
                return self._translate_element(source, [_add_offset(symbol.attribute, index[0])])
            case "take":
                source_index = self._translate_element(symbol.operands[1], index)
                return self._translate_element(source, [source_index.code])
            case "expand":
                return self._translate_element(source, index[1:])
            case "gather_rows":
                width = source.shape[1]
                row_index = self._translate_element(symbol.operands[1], [f"{index[0]} / {width}"])
                row_offset = f"{row_index.format_operand(Precedence.MULTIPLICATIVE)} * {width}"
                subscript = f"{row_offset} + {index[0]} % {width}"
                return Expression(f"{self._get_array_name(source)}[{subscript}]")
            case "lookup" | "exact_lookup":
                text = self._variables[source]
                stem = f"levels_of_{text.removeprefix('row->')}"
                table = self._definitions.define_levels(stem, symbol.attribute)
                return Expression(self._format_call(LOOKUP_FUNCTIONS[symbol.op], text, *table))
            case "find_key":
                self._definitions.require_helper(templates.FIND_KEY, "uint32_t")
                keys = self._definitions.define_numbers("keys", symbol.attribute.astype(np.uint32))
                key = self._translate_element(source, index).format_operand(Precedence.UNARY)
                arguments = f"(uint32_t){key}", keys, len(symbol.attribute)
                return Expression(self._format_call("find_key", *arguments))
        operands = [self._translate_element(operand, index) for operand in symbol.operands]
        return self._translate_elementwise(symbol.op, get_c_type(symbol.dtype), operands)

    def _translate_elementwise(
        self, op: str, c_type: str, operands: Sequence[Expression]
    ) -> Expression:
        first, suffix = operands[0], get_function_suffix(c_type)
        arguments = ", ".join(operand.code for operand in operands)
        match op:
            case "copy":
                return first
            case "cast":
                code = f"({c_type}){first.format_operand(Precedence.UNARY)}"
                return Expression(code, Precedence.UNARY)
            case "negative" | "invert":
                code = PREFIX_OPERATORS[op] + first.format_operand(Precedence.PRIMARY)
                return Expression(code, Precedence.UNARY)
            case "bitwise_and" | "bitwise_or":
                left, right = (item.format_operand(Precedence.COMPARISON) for item in operands)
                return Expression(f"{left} {LOGICAL_OPERATORS[op]} {right}", Precedence.LOGICAL)
            case "isnan" | "isinf":
                return Expression(f"{op}({arguments})")
            case "where":
                condition, if_true, if_false = (
                    operand.format_operand(Precedence.LOGICAL) for operand in operands
                )
                return Expression(f"{condition} ? {if_true} : {if_false}", Precedence.CONDITIONAL)
        if op in HELPER_FUNCTIONS:
            name, template = HELPER_FUNCTIONS[op]
            self._definitions.require_helper(template, c_type)
            return Expression(self._format_call(name + suffix, arguments))
        if op in LIBM_FUNCTIONS:
            return Expression(f"{LIBM_FUNCTIONS[op]}{suffix}({arguments})")
        operator, precedence = INFIX_OPERATORS[op]
        left, right = first.format_operand(precedence), operands[1].format_operand(precedence + 1)
        return Expression(f"{left} {operator} {right}", precedence)

    def _translate_constant(self, symbol: Symbol, index: Sequence[str]) -> Expression:
        """Return a literal for a uniform array, the index for a range, or else an array element."""
        values = symbol.attribute.ravel()
        if values.size == 1 or (values == values[0]).all():
            literal = format_number_literal(values[0])
            return Expression(
                literal, Precedence.UNARY if literal[0] == "-" else Precedence.PRIMARY
            )
        if not symbol.name and np.array_equal(values, np.arange(values.size)):
            return Expression(index[0])
        return Expression(f"{self._get_array_name(symbol)}[{_flatten_index(symbol, index)}]")

    def _get_array_name(self, symbol: Symbol) -> str:
        """Return the array of a materialized symbol, or of a constant (defined on first use)."""
        if symbol not in self._variables:
            stem = self._constant_prefix + (symbol.name or "table")
            self._variables[symbol] = self._definitions.define_numbers(stem, symbol.attribute)
        return self._variables[symbol]

    def _format_call(self, name: str, *arguments: object) -> str:
        """Return a call to one of the header's functions. `name` excludes the prefix."""
        return f"{self._definitions.prefix}_{name}({', '.join(map(str, arguments))})"

    def _emit_call(self, name: str, *arguments: object) -> None:
        self._emit_statement(self._format_call(name, *arguments) + ";")

    def _emit_comment(self, symbol: Symbol) -> None:
        if symbol.comment:
            if self.lines:
                self.lines.append("")
            self.lines.append(INDENT + format_comment(symbol.comment))

    def _emit_statement(self, statement: str) -> None:
        self.lines += _wrap_statement(statement, self._loop_depth)


def _wrap_statement(statement: str, loop_depth: int) -> list[str]:
    indent = INDENT * (loop_depth + 1)
    return textwrap.wrap(
        statement,
        LINE_WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + INDENT,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _flatten_index(symbol: Symbol, index: Sequence[str]) -> str:
    """Return the row-major subscript for an `index` of one or two axes."""
    if len(index) == 1 or index[0] == "0":
        return index[-1]
    return index[0] if symbol.shape[1] == 1 else f"{index[0]} * {symbol.shape[1]} + {index[1]}"


def _add_offset(offset: int, subscript: str) -> str:
    if subscript.isdecimal():
        return str(offset + int(subscript))
    return f"{offset} + {subscript}" if offset else subscript
