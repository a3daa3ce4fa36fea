"""Literals, comments and identifiers that have the same meaning in C99 and in C++."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

LINE_WIDTH = 100
INDENT = "    "
STRING_TYPE = "const char *"
C_TYPES = {
    "float32": "float",
    "float64": "double",
    "int64": "int",
    "uint32": "uint32_t",
    "bool": "int",
    "object": STRING_TYPE,
}
# On a 32-bit target.
TYPE_SIZES = {"float": 4, "double": 8, "int": 4, "uint32_t": 4, "long long": 8, STRING_TYPE: 4}
MAX_STRING_LITERAL_BYTES = 4095  # the limit that C99 guarantees
MAX_IDENTIFIER_LENGTH = 48
# If functions with large arrays were inlined into one caller, their stack use would add up.
NOINLINE_SPECIFIERS = "#ifdef __GNUC__\n__attribute__((noinline))\n#endif\nstatic"

# The keywords of both languages, and the lowercase macros of their headers and compilers.
RESERVED_WORDS = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl complex concept const const_cast consteval
    constexpr constinit continue contract_assert decltype default delete do double dynamic_cast
    else enum errno explicit export extern false far float for friend goto i386 if imaginary
    inline int interface linux long math_errhandling mips mutable namespace near new noexcept
    noreturn not not_eq nullptr operator or or_eq pascal powerpc private protected public register
    reinterpret_cast requires restrict return short signed signgam sizeof small sparc static
    static_assert static_cast stderr stdin stdout struct sun switch template this thread_local
    throw true try typedef typeid typename typeof typeof_unqual union unix unsigned using vector
    virtual void volatile wchar_t while xor xor_eq
    """.split()  # noqa: SIM905
)


def get_c_type(dtype: np.dtype[Any]) -> str:
    """Return the C type that holds values of `dtype`."""
    return C_TYPES[dtype.name]


def get_function_suffix(c_type: str) -> str:
    """Return the suffix of libm's functions for `c_type`, as in expf."""
    return "f" if c_type == "float" else ""


def format_declaration(c_type: str, name: str) -> str:
    """Return the declaration of `name`, without a space after a pointer's asterisk."""
    return c_type + name if c_type.endswith("*") else f"{c_type} {name}"


def format_number_literal(value: np.generic) -> str:
    """Return the shortest literal that parses to the same bits as `value`."""
    if not isinstance(value, np.floating):
        return str(int(value))
    if not np.isfinite(value):
        return "NAN" if np.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return str(value) + ("f" if value.dtype == np.float32 else "")


def format_string_literal(text: str) -> str:
    """Return an ASCII literal for the UTF-8 encoding of `text`."""
    # Unlike a hexadecimal escape, an octal one cannot absorb a following digit.
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", escaped) + '"'  # ?? would start a trigraph


def escape_comment_text(text: str) -> str:
    """Escape the control characters, comment delimiters and trigraphs in `text`."""
    printable_text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable_text)


def format_comment(text: str) -> str:
    """Return a one-line comment, with `text` escaped and truncated."""
    shortened = textwrap.shorten(escape_comment_text(text), LINE_WIDTH - 10, placeholder=" ...")
    return f"/* {shortened} */"


def sanitize_identifier(text: str) -> str:
    """Return the ASCII letters and digits of `text` in snake case. The result may be empty."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return "_".join(re.findall("[a-z0-9]+", ascii_text))[:MAX_IDENTIFIER_LENGTH].rstrip("_")


def generate_field_names(column_names: Iterable[str], reserved_names: Iterable[str]) -> list[str]:
    """Return a valid and unique struct field name for each of `column_names`."""
    field_names, used_names = [], set(reserved_names)
    for column_number, column_name in enumerate(column_names, 1):
        stem = sanitize_identifier(column_name) or str(column_number)
        if not stem[0].isalpha():
            stem = f"column_{stem}"
        field_name = f"{stem}_" if stem in RESERVED_WORDS else stem
        while field_name in used_names:
            stem = field_name = f"{stem}_{column_number}"
        used_names.add(field_name)
        field_names.append(field_name)
    return field_names


def format_static_array(declaration: str, items: Iterable[str]) -> str:
    """Return the definition of a static array, with as many `items` on each line as fit."""
    lines = [INDENT[1:]]  # each item brings one space
    for item in items:
        if len(lines[-1]) + len(item) + 2 > LINE_WIDTH and lines[-1].strip():
            lines.append(INDENT[1:])
        lines[-1] += f" {item},"
    return f"static {declaration} = {{\n" + "\n".join(lines) + "\n};"
