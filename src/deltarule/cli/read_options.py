"""The file-parsing options, which every command that reads a table accepts."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from deltarule.errors import InputError, quote_value
from deltarule.tables.io.options import ReadOptions

MAX_LINE_RANGE_LENGTH = 100_000


def _build_read_options(
    *,
    encoding: Annotated[str, Option(metavar="NAME", help="Text encoding of the file.")] = "utf-8",
    separator: Annotated[
        str | None,
        Option(metavar="DELIMITER", help="Field delimiter: a character, tab, tabs or spaces."),
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar=".|,", help="Decimal separator, if it is ambiguous.")
    ] = None,
    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header",
            help="Whether the first row holds column names. If not, they are 0, 1, 2...",
        ),
    ] = None,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="Workbook sheet, by name or by number from 1.")
    ] = None,
    skip_lines: Annotated[
        list[str] | None,
        Option(metavar="LINES", help="Line numbers to skip, such as 2, 1-3,9 or -1 for the last."),
    ] = None,
    keep_lines: Annotated[
        list[str] | None,
        Option(metavar="LINES", help="Lines to keep though they resemble titles, units or totals."),
    ] = None,
) -> ReadOptions:
    return ReadOptions(
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        header=header,
        sheet=sheet,
        skip_lines=_parse_line_numbers("--skip-lines", skip_lines),
        keep_lines=_parse_line_numbers("--keep-lines", keep_lines),
    )


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `read_options` parameter of `command` with the individual options, for Typer."""
    command_parameters = dict(inspect.signature(command).parameters)
    del command_parameters["read_options"]
    read_parameters = inspect.signature(_build_read_options).parameters

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        read_arguments = {name: arguments.pop(name) for name in read_parameters}
        command(**arguments, read_options=_build_read_options(**read_arguments))

    parameters = [*command_parameters.values(), *read_parameters.values()]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _parse_line_numbers(flag: str, arguments: list[str] | None) -> tuple[int, ...]:
    """Expand the `arguments` of `flag`, such as ["1-3,9", "-1"], to line numbers."""
    line_numbers: list[int] = []
    for part in ",".join(arguments).split(",") if arguments else ():
        match = re.fullmatch(r"(-?\d{1,12})(?:-(\d{1,12}))?", part.strip())
        line_range = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not 0 < len(line_range) <= MAX_LINE_RANGE_LENGTH:
            raise InputError(
                f"{flag} takes line numbers as in 2, 1-3,9 or -1, with up to "
                f"{MAX_LINE_RANGE_LENGTH:,} in a range, got {quote_value(part)}."
            )
        line_numbers += line_range
    return tuple(line_numbers)
