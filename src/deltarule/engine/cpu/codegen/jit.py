"""Decorators that make Python functions callable from kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without reference counting (`_nrt`), which costs atomic
# operations. A callee inherits the flags of its first caller, so every function gets the same ones.
JIT_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def jit_function(function: Function) -> Function:
    """Make `function` callable from kernels."""
    return cast(Function, register_jitable(**JIT_OPTIONS)(function))


def jit_inline(function: Function) -> Function:
    """Make `function` callable from kernels, and inline it to avoid the overhead of a call."""
    return cast(Function, register_jitable(forceinline=True, **JIT_OPTIONS)(function))
