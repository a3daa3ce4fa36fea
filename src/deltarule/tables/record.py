"""The base class and field constraints of the metadata in a model file."""

from typing import Annotated, TypeAlias

import msgspec

PositiveFloat: TypeAlias = Annotated[float, msgspec.Meta(gt=0)]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable metadata record, validated against its annotations when a file is read.

    Field names and tags are part of the file format. To rename an attribute, keep its stored name
    with `msgspec.field(name=...)`.
    """
