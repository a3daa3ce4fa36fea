"""The default executor, which runs each task on the calling thread."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import final

from deltarule.engine import choose_thread_count
from deltarule.execution.base import ComputeOutputs, Executor, RunTask
from deltarule.model.model import Model

UNLIMITED_THREADS = 2**16


@final
class LocalExecutor(Executor):
    """Uses at most `thread_count` threads, or by default the cores available to this process."""

    is_remote = False

    def __init__(self, thread_count: int | None = None) -> None:
        self._thread_count = thread_count

    def count_cores(self) -> int:
        return choose_thread_count(UNLIMITED_THREADS, self._thread_count)

    @contextlib.contextmanager
    def share_data(self, data: object, stop_event: threading.Event) -> Iterator[RunTask]:
        yield lambda function, *arguments: function(data, *arguments, stop_event)

    @contextlib.contextmanager
    def open_networks(self, model: Model) -> Iterator[ComputeOutputs]:
        yield functools.partial(model.compute_outputs, thread_count=self._thread_count)
