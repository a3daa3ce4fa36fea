"""Executors, which run independent tasks on local threads or on a Dask cluster."""

import contextlib
from typing import Any

from deltarule.execution.base import Executor
from deltarule.execution.dask import DaskExecutor, open_dask_executor
from deltarule.execution.local import LocalExecutor

__all__ = ["DaskExecutor", "Executor", "LocalExecutor", "open_executor"]


def open_executor(
    client: Any, thread_count: int | None = None
) -> contextlib.AbstractContextManager[Executor]:
    """Return a context manager for the executor that `client` selects.

    `client` is a `distributed.Client`, a scheduler's address, or None for at most `thread_count`
    local threads.
    """
    if client is None:
        return contextlib.nullcontext(LocalExecutor(thread_count))
    return open_dask_executor(client)
