"""The file-scope definitions of a header: types, constant arrays and helper functions."""

from collections.abc import Iterable, Mapping
from string import Template
from typing import Any

import numpy as np

from deltarule.exporters.c import templates
from deltarule.exporters.c.syntax import (
    MAX_STRING_LITERAL_BYTES,
    STRING_TYPE,
    TYPE_SIZES,
    format_number_literal,
    format_static_array,
    format_string_literal,
    get_c_type,
    get_function_suffix,
)
from deltarule.exporters.text_normalization import find_variants

LOOKUP_ENTRY_BYTES = 2 * TYPE_SIZES[STRING_TYPE]
KEY_PADDING_BYTES = 32  # spare capacity of the key buffer, for zero-padded numbers


class Definitions:
    """Collects the definitions that the generated functions refer to.

    Attributes
    ----------
    prefix : str
        The start of every name.
    constant_bytes : int
        The total size of the constants on a 32-bit target.
    key_buffer_bytes : int
        The size of the stack buffer for category lookup, or 0 if there are no categories.
    helper_code_bytes, helper_stack_bytes : int
        The total code size and the largest stack use that were given to `define_helper`.
    """

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.constant_bytes = 0
        self.key_buffer_bytes = 0
        self.helper_code_bytes = 0
        self.helper_stack_bytes = 0
        self._constants: list[str] = []
        self._helpers: dict[str, None] = {}  # an ordered set
        self._used_names: set[str] = set()
        self._names_by_content: dict[tuple[Any, bytes], str] = {}
        self._level_keys: list[str] = []

    def require_helper(self, template: Template, c_type: str) -> None:
        """Include the helper function `template` for `c_type`, if it is not yet included."""
        suffix = get_function_suffix(c_type)
        self.define_helper(template.substitute(prefix=self.prefix, type=c_type, suffix=suffix))

    def define_helper(self, source: str, code_bytes: int = 0, stack_bytes: int = 0) -> None:
        """Include the functions in `source` after the earlier ones, unless they are included."""
        if source not in self._helpers:
            self._helpers[source] = None
            self.helper_code_bytes += code_bytes
            self.helper_stack_bytes = max(self.helper_stack_bytes, stack_bytes)

    def define_array(self, declaration: str, items: Iterable[str], byte_count: int) -> None:
        """Define a static array from the C source of its `items`."""
        self._constants.append(format_static_array(declaration, items))
        self.constant_bytes += byte_count

    def define_numbers(self, stem: str, values: np.ndarray) -> str:
        """Define a flat array of `values`, unless an equal one exists, and return its name."""
        content = values.dtype, values.tobytes()
        if content not in self._names_by_content:
            self._names_by_content[content] = name = self.generate_name(stem)
            c_type, size = get_c_type(values.dtype), " * ".join(map(str, values.shape))
            items = map(format_number_literal, values.ravel())
            byte_count = values.size * TYPE_SIZES[c_type]
            self.define_array(f"const {c_type} {name}[{size}]", items, byte_count)
        return self._names_by_content[content]

    def define_levels(self, stem: str, indices_by_key: Mapping[str, int]) -> tuple[str, int]:
        """Define a lookup table sorted by key, and return its name and length."""
        name = self.generate_name(stem)
        entries = sorted((indices_by_key or {"": -1}).items())  # C has no empty arrays
        items = [f"{{{self.define_string(key)}, {index}}}" for key, index in entries]
        self._define_lookup_table("level", name, items)
        self._level_keys += indices_by_key
        max_key_bytes = max(len(key.encode()) for key, _ in entries)
        self.key_buffer_bytes = max(self.key_buffer_bytes, max_key_bytes + KEY_PADDING_BYTES)
        return name, len(items)

    def define_string(self, text: str) -> str:
        """Return a string literal or, if `text` is too long for one, the name of a new array."""
        content = text.encode(errors="replace") + b"\0"
        if len(content) <= MAX_STRING_LITERAL_BYTES:
            self.constant_bytes += len(content)
            return format_string_literal(text)
        name = self.generate_name("text")
        items = (f"'\\{byte:03o}'" for byte in content)
        self.define_array(f"const char {name}[]", items, len(content))
        return name

    def finalize(self) -> list[str]:
        """Add the support for category lookup, and return all definitions in dependency order."""
        if not self.key_buffer_bytes:
            return [*self._constants, *self._helpers]
        items = [
            f"{{{self.define_string(folded)}, {self.define_string(multibyte_variants)}}}"
            for folded, variants in find_variants(self._level_keys).items()
            if (multibyte_variants := "".join(char for char in variants if not char.isascii()))
        ]
        self._define_lookup_table("spelling", f"{self.prefix}_spellings", items)
        types = templates.LOOKUP_TYPES.substitute(prefix=self.prefix)
        functions = templates.LOOKUP_FUNCTIONS.substitute(
            prefix=self.prefix, buffer_size=self.key_buffer_bytes, variant_count=len(items)
        )
        return [types, *self._constants, functions, *self._helpers]

    def _define_lookup_table(self, entry_type: str, name: str, items: list[str]) -> None:
        declaration = f"const {self.prefix}_{entry_type} {name}[{len(items)}]"
        self.define_array(declaration, items, LOOKUP_ENTRY_BYTES * len(items))

    def generate_name(self, stem: str) -> str:
        """Return an unused file-scope name."""
        name = f"{self.prefix}_{stem}"
        while name in self._used_names:
            name += f"_{len(self._used_names)}"
        self._used_names.add(name)
        return name
