"""The callback through which a workflow reports its progress."""

import contextlib
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

ChunkT = TypeVar("ChunkT")


class ProgressCallback(Protocol):
    """The protocol that an interface implements to display the progress of a workflow."""

    def track_stage(
        self, title: str, is_measurable: bool = True
    ) -> AbstractContextManager[Callable[[float], None]]:
        """Return a context that spans one stage.

        If the stage `is_measurable`, the context's value is called with the completed fraction.
        """

    def show_schema(self, descriptions: Mapping[str, str]) -> None:
        """Receive the description of each column, by name, before training starts."""


class SilentProgress:
    """A `ProgressCallback` that ignores everything."""

    def track_stage(
        self, title: str, is_measurable: bool = True
    ) -> AbstractContextManager[Callable[[float], None]]:
        return contextlib.nullcontext(lambda fraction: None)

    def show_schema(self, descriptions: Mapping[str, str]) -> None:
        pass


SILENT = SilentProgress()


@contextlib.contextmanager
def track_chunks(
    chunks: Generator[ChunkT], progress: ProgressCallback
) -> Iterator[Iterator[ChunkT]]:
    """Yield an iterator over `chunks`, and close them on exit.

    A "Reading" stage starts at the second chunk, so that a small file reports none.
    """

    def iterate_chunks() -> Iterator[ChunkT]:
        for index, chunk in enumerate(chunks):
            if index == 1:
                stack.enter_context(progress.track_stage("Reading", is_measurable=False))
            yield chunk

    with contextlib.closing(chunks), contextlib.ExitStack() as stack:
        yield iterate_chunks()
