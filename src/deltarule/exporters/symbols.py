"""Symbolic arrays, which record the NumPy operations applied to them.

The library's formulas run on symbols unchanged, and the recorded graph is what gets exported. A
symbol represents an array of shape (row_count, *shape). Its `op` is the name of a ufunc, or one of:

    op                meaning                                          attribute
    input             an argument
    constant          a fixed array                                    the array
    cast, copy, where as in NumPy
    concat            hstack
    slice             [:, start : start + size]                        start
    take              [:, indices]
    sort              np.sort along axis 1
    expand            [:, None]
    sum, max, argmax  a reduction along axis 1                         keepdims
    all_finite        whether a row has neither NaN nor infinity
    dense             x @ weights + biases                             is_exact
    gather_rows       the rows of a matrix, concatenated
    lookup            the index of a category, or −1 if it is unknown  indices by key
    exact_lookup      the same, without normalizing the text           indices by text
    find_key          an integer's index in keys, or else their count  the ascending keys
    ngram_scores      a text's scores, then its word count             the `TextEncoder`
    call              a function call                                  the `Function`
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from deltarule.tables.features.encoders import TextEncoder

# Operations with these right operands are no-ops, and are not recorded.
RIGHT_IDENTITIES = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1, "power": 1}
COMMUTATIVE_OPS = "add", "multiply"

_creation_counter = itertools.count()


class Symbol(NDArrayOperatorsMixin):
    """A node of the graph. NumPy infers its dtype and shape by operating on a one-row `example`."""

    def __init__(
        self, op: str, operands: Iterable["Symbol"], example: Any, attribute: Any = None
    ) -> None:
        self.op = op
        self.operands = tuple(operands)
        self.attribute = attribute
        self.example: NDArray[Any] = np.asarray(example)
        self.dtype = self.example.dtype
        self.shape = self.example.shape[1:]
        self.size = self.example.size
        self.creation_index = next(_creation_counter)
        self.name = ""
        self.comment = ""

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("a Symbol has no truth value; use np.where instead of branching")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        *dtypes, _ = ufunc.resolve_dtypes((*map(_get_promotion_type, args), None))
        if "dtype" in kwargs:
            dtypes = [kwargs["dtype"]] * len(dtypes)
        operands = list(map(_to_symbol, args, dtypes))
        with np.errstate(all="ignore"):
            example = ufunc(*(operand.example for operand in operands))
        op = ufunc.__name__
        if op in RIGHT_IDENTITIES:
            for left, right in [operands, operands[::-1]] if op in COMMUTATIVE_OPS else [operands]:
                is_no_op = right.op == "constant" and np.all(
                    right.attribute == RIGHT_IDENTITIES[op]
                )
                if is_no_op and left.example.shape == example.shape:
                    return left
        return Symbol(op, operands, example)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.clip:
            values, lower_bound, upper_bound = args
            return np.minimum(np.maximum(values, lower_bound), upper_bound)
        if function is np.hstack:
            example = np.hstack([block.example for block in args[0]])
            return Symbol("concat", (block.astype(example.dtype) for block in args[0]), example)
        if function is np.sort:
            assert kwargs == {"axis": 1}
            return Symbol("sort", args, args[0].example)
        if function is np.where:
            condition, *branches = args
            dtype = np.result_type(*(x if type(x) in (int, float) else x.dtype for x in branches))
            operands = condition, *(_to_symbol(branch, dtype) for branch in branches)
            return Symbol("where", operands, np.where(*(operand.example for operand in operands)))
        return NotImplemented

    def __getitem__(self, key: tuple[slice, Any]) -> "Symbol":
        column_key, example = key[1], self.example[key]
        if column_key is None:
            return Symbol("expand", [self], example)
        indices = np.arange(self.size)[column_key]
        if np.any(np.diff(indices) != 1):
            return Symbol("take", [self, create_constant(indices, "order")], example)
        if len(indices) == self.size:
            return self
        return Symbol("slice", [self], example, int(indices[0]))

    def astype(self, dtype: DTypeLike) -> "Symbol":
        if self.dtype == dtype:
            return self
        if self.op == "cast" and np.can_cast(self.operands[0].dtype, self.dtype):
            return self.operands[0].astype(dtype)  # the earlier cast was lossless, so skip it
        return Symbol("cast", [self], np.zeros(self.example.shape, dtype))

    def sum(self, axis: int, keepdims: bool = False) -> "Symbol":
        return self._reduce("sum", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Symbol":
        return self._reduce("max", axis, keepdims)

    def argmax(self, axis: int, keepdims: bool = False) -> "Symbol":
        return self._reduce("argmax", axis, keepdims)

    def _reduce(self, op: str, axis: int, keepdims: bool) -> "Symbol":
        assert axis == 1
        return Symbol(op, [self], getattr(self.example, op)(axis=1, keepdims=keepdims), keepdims)

    def assign_name(self, name: str) -> "Symbol":
        """Name this symbol and return it, or a copy if it is an input or has another name.

        C stores the value in the array `name`, which overwrites any earlier value of that name.
        """
        needs_copy = self.name not in ("", name) or self.op == "input"
        symbol = Symbol("copy", [self], self.example) if needs_copy else self
        symbol.name = name
        return symbol

    def set_comment(self, comment: str) -> Self:
        """Set the comment that precedes this symbol's C code, and return the symbol."""
        self.comment = comment
        return self


@dataclass(frozen=True)
class Function:
    """A subgraph from `parameter` to `result`. It becomes a function in C, and ONNX inlines it."""

    name: str
    comment: str
    parameter: Symbol
    result: Symbol


def create_input(name: str, width: int, dtype: DTypeLike) -> Symbol:
    """Return a placeholder for an array of shape (row_count, width)."""
    symbol = Symbol("input", [], np.zeros((1, width), dtype))
    symbol.name = name
    return symbol


def create_constant(values: Any, name: str = "") -> Symbol:
    """Return a symbol that has the same `values` for every row."""
    array = np.asarray(values)
    symbol = Symbol("constant", [], array[None] if array.ndim else array, array)
    symbol.name = name
    return symbol


def apply_dense(x: Symbol, weights: Symbol, biases: Symbol, is_exact: bool) -> Symbol:
    """Return x @ weights + biases.

    With `is_exact`, each sum starts from its bias and adds its terms in order, by fused
    multiply-add.
    """
    return Symbol("dense", [x, weights, biases], biases.example, is_exact)


def find_finite_rows(x: Symbol) -> Symbol:
    """Return `np.isfinite(x).all(axis=1, keepdims=True)`."""
    return Symbol("all_finite", [x], np.ones((1, 1), bool))


def gather_rows(matrix: Symbol, row_indices: Symbol) -> Symbol:
    """Return the rows of the constant `matrix` at `row_indices`, concatenated."""
    example = np.zeros((1, row_indices.size * matrix.shape[1]), matrix.dtype)
    return Symbol("gather_rows", [matrix, row_indices], example)


def look_up_level(text: Symbol, indices_by_key: Mapping[str, int]) -> Symbol:
    """Return the index of the normalized `text` in `indices_by_key`, or −1 if it is absent."""
    return Symbol("lookup", [text], np.zeros((1, 1), np.int64), indices_by_key)


def look_up_exact_text(text: Symbol, indices_by_text: Mapping[str, int]) -> Symbol:
    """Return the index of `text`, as it is spelled, in `indices_by_text`, or −1 if it is absent."""
    return Symbol("exact_lookup", [text], np.zeros((1, 1), np.int64), indices_by_text)


def look_up_rows(sorted_keys: NDArray[np.int32], table: NDArray[Any], keys: Symbol) -> Symbol:
    """Return the row of `table` for each of `keys`. Its last row is for those that are absent."""
    row_indices = Symbol("find_key", [keys], np.zeros((1, 1), np.int64), sorted_keys)
    return gather_rows(create_constant(table, "statistics"), row_indices)


def compute_ngram_scores(text: Symbol, encoder: TextEncoder) -> Symbol:
    """Return `encoder.parse_column` of `text`."""
    return Symbol("ngram_scores", [text], np.zeros((1, encoder.width)), encoder)


def call_function(
    name: str, comment: str, body: Callable[[Symbol], Symbol], argument: Symbol
) -> Symbol:
    """Trace `body` as a `Function`, and return the result of calling it with `argument`."""
    parameter = create_input("inputs", argument.size, argument.dtype)
    function = Function(name, comment, parameter, body(parameter).assign_name("outputs"))
    return Symbol("call", [argument], function.result.example, function)


def sort_topologically(results: Iterable[Symbol]) -> list[Symbol]:
    """Return `results` and every symbol that they depend on, in order of creation."""
    visited, pending = set(), list(results)
    while pending:
        if (symbol := pending.pop()) not in visited:
            visited.add(symbol)
            pending += symbol.operands
    return sorted(visited, key=lambda symbol: symbol.creation_index)


def _get_promotion_type(value: Any) -> Any:
    """Return the dtype of `value`, or the type of a Python scalar, which NumPy promotes weakly."""
    if type(value) in (int, float):
        return type(value)
    return value.dtype if isinstance(value, Symbol) else np.asarray(value).dtype


def _to_symbol(value: Any, dtype: DTypeLike) -> Symbol:
    if isinstance(value, Symbol):
        return value.astype(dtype)
    return create_constant(np.asarray(value, dtype))
