"""Processor and system primitives for kernels: atomics, yielding and the floating-point mode."""

import ctypes
import sys
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from deltarule.engine.cpu.codegen.emitter import INT32, INT64, call_function
from deltarule.engine.cpu.codegen.target import ARCHITECTURE

if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system_yield = ctypes.CDLL(None).sched_yield
# Kernels call it through a symbol, because a kernel that embeds an address cannot be cached.
llvm.add_symbol("deltarule_yield", ctypes.cast(_system_yield, ctypes.c_void_p).value)
yield_processor = types.ExternalFunction("deltarule_yield", types.int32())

# The bits of the floating-point control register that flush subnormal numbers to zero. On other
# architectures the register is not modified.
FLUSH_SUBNORMALS = {"x86_64": 0x8040, "aarch64": 1 << 24, "arm64": 1 << 24}.get(ARCHITECTURE, 0)


@intrinsic  # type: ignore[untyped-decorator]
def get_float_mode(typing_context: Any) -> Any:
    """Return the calling thread's floating-point control register."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if ARCHITECTURE == "x86_64":
            slot = cgutils.alloca_once(builder, INT32)
            call_function(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
            return builder.zext(builder.load(slot), INT64)
        if FLUSH_SUBNORMALS:
            return call_function(builder, "llvm.aarch64.get.fpcr", INT64)
        return INT64(0)

    return types.int64(), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def set_float_mode(typing_context: Any, mode: Any) -> Any:
    """Write `mode` to the calling thread's floating-point control register."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if ARCHITECTURE == "x86_64":
            slot = cgutils.alloca_once_value(builder, builder.trunc(arguments[0], INT32))
            call_function(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
        elif FLUSH_SUBNORMALS:
            call_function(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), arguments[0])
        return context.get_dummy_value()

    return types.void(types.int64), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def atomic_load(typing_context: Any, counter: Any) -> Any:
    """Load `counter` with acquire ordering, so that writes before its last update are visible."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "acquire", 8)

    return types.int64(counter), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def atomic_increment(typing_context: Any, counter: Any) -> Any:
    """Add 1 to `counter` with acquire-release ordering, and return its previous value."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", arguments[0], INT64(1), "acq_rel")

    return types.int64(counter), generate_code


@intrinsic  # type: ignore[untyped-decorator]
def compare_and_swap(typing_context: Any, counter: Any, expected: Any, desired: Any) -> Any:
    """Atomically set `counter` to `desired` if it equals `expected`. Return whether it did."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*arguments, "acq_rel", "acquire"), 1)

    return types.boolean(counter, types.int64, types.int64), generate_code
