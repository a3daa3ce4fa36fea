"""Waiting for another thread in a way that Ctrl-C can interrupt."""

from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")


def wait_for_result(future: Future[Result]) -> Result:
    """Return the result of `future`, or raise its exception.

    Importing Polars installs a SIGINT handler with SA_RESTART, under which a wait without a
    timeout, such as that of `Future.result`, is never interrupted.
    """
    while not future.done():
        wait([future], timeout=1.0)
    return future.result()
