"""Convergence warnings whose options each interface can format for its own users."""

import warnings
from typing import Self

from sklearn.exceptions import ConvergenceWarning

from deltarule.errors import Message, MessagePart


class WarningMessage(Message, str):  # type: ignore[misc]
    """A `Message` that is also its Python text, since callers expect a `str` in `args[0]`."""

    def __new__(cls, *parts: MessagePart) -> Self:
        return str.__new__(cls, Message(*parts))


def issue_convergence_warning(*parts: MessagePart, stacklevel: int) -> None:
    """Issue a `ConvergenceWarning`. `stacklevel` counts from the caller, as in `warnings.warn`."""
    warnings.warn(ConvergenceWarning(WarningMessage(*parts)), stacklevel=stacklevel + 1)
