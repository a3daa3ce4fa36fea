"""The Python threads that execute one kernel together."""

import operator
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, Self, TypeAlias

from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.parallel.scheduler import allocate_counters, close_counters
from deltarule.errors import InputError

KernelCall: TypeAlias = tuple[Callable[..., None], tuple[Any, ...]]


def choose_thread_count(max_useful_count: int, requested_count: int | None) -> int:
    """Return how many threads to use for work that can occupy `max_useful_count` of them.

    The limit is `requested_count` or, if that is None, the number of CPUs available to the process.
    """
    if requested_count is not None and operator.index(requested_count) < 1:
        raise InputError(f"n_threads must be None or at least 1, not {requested_count}.")
    if max_useful_count <= 1:
        return 1
    if requested_count is None:
        import joblib  # Imported lazily, to keep the start-up of short commands fast.

        requested_count = joblib.cpu_count()  # Respects CPU affinity and container limits.
        # joblib sets this variable in its workers. It may list a limit for each nesting level.
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        if limit.isdecimal() and int(limit) > 0:
            requested_count = min(requested_count, int(limit))
    return min(max_useful_count, int(requested_count))


class WorkerThreads:
    """The calling thread (worker 0) and background workers, started on demand until `shutdown`.

    There is no global thread pool, so a forked child cannot inherit a broken one.
    """

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._single_worker_counters = allocate_counters(1)
        self._call_queues: list[SimpleQueue[KernelCall | None]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.shutdown()

    def shutdown(self) -> None:
        """Signal the background workers to exit, without waiting for them."""
        while self._call_queues:
            self._call_queues.pop().put(None)

    def run_kernel(
        self, kernel: Kernel, dtype: object, *arguments: Any, worker_count: int = 0
    ) -> Any:
        """Call kernel(worker_index, worker_count, counters, *arguments) in every worker.

        A `worker_count` of 0 means `thread_count`. Return the result of worker 0, which returns
        once every task is complete, whichever worker ran it.
        """
        worker_count = worker_count or self.thread_count
        counters = (
            self._single_worker_counters if worker_count == 1 else allocate_counters(worker_count)
        )
        arguments = (worker_count, counters, *arguments)
        function = kernel.prepare(dtype, 0, *arguments)
        for worker_index in range(1, worker_count):
            if len(self._call_queues) < worker_index:
                self._start_worker(worker_index)
            self._call_queues[worker_index - 1].put((function, arguments))
        result = function(0, *arguments)
        if worker_count > 1:
            close_counters(counters)
        return result

    def _start_worker(self, worker_index: int) -> None:
        self._call_queues.append(SimpleQueue())
        arguments = worker_index, self._call_queues[-1]
        threading.Thread(target=_run_worker, args=arguments, name="deltarule", daemon=True).start()


def _run_worker(worker_index: int, call_queue: SimpleQueue[Any]) -> None:
    for function, arguments in iter(call_queue.get, None):
        function(worker_index, *arguments)
