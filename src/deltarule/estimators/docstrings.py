"""Sharing of docstring text, so that `help` on each estimator lists all of its parameters."""

import inspect
from collections.abc import Callable
from typing import TypeVar

ClassT = TypeVar("ClassT", bound=type)


def insert_docstring_sections(**sections: str) -> Callable[[ClassT], ClassT]:
    """Return a class decorator that replaces each `{name}` in the docstring by `sections[name]`."""

    def decorate(documented_class: ClassT) -> ClassT:
        docstring = inspect.cleandoc(documented_class.__doc__ or "")  # None under python -OO
        for name, text in sections.items():
            docstring = docstring.replace(f"{{{name}}}", text.strip())
        documented_class.__doc__ = docstring
        return documented_class

    return decorate
