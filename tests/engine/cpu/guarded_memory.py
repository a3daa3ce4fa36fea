"""Guard pages around the CPU backend's own buffers, so that an out-of-bounds access crashes."""

import contextlib
import functools
import sys
from unittest import mock

import pytest

from deltarule.engine.cpu import predictor, trainer
from deltarule.engine.cpu.kernels import jacobian
from deltarule.engine.cpu.linear import perceptron, row_loader
from deltarule.engine.cpu.memory import parameters
from tests.guard_pages import allocate_guarded_zeros

HAS_MPROTECT = sys.platform != "win32"
requires_mprotect = pytest.mark.skipif(not HAS_MPROTECT, reason="requires mprotect")


@contextlib.contextmanager
def guard_engine_allocations(at_end):
    """Put a guard page directly after (`at_end`) or before each buffer. Yield the allocator."""
    allocate = functools.partial(allocate_guarded_zeros, at_end=at_end)
    with contextlib.ExitStack() as stack:
        for module in (parameters, trainer, predictor, jacobian, row_loader, perceptron):
            stack.enter_context(mock.patch.object(module, "allocate_aligned_zeros", allocate))
        yield allocate
