"""The export workflow, from a model file to an ONNX file or a C header."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from deltarule.errors import InputError, Message, Option, format_values, quote_value
from deltarule.exporters import Export, Precision, build_export
from deltarule.exporters.verification import verify_export
from deltarule.storage.atomic import write_atomically
from deltarule.storage.model_file import read_model
from deltarule.workflows.paths import format_output_path, validate_output_path

EXPORT_SUFFIXES = {"onnx": ".onnx", "c": ".h"}

logger = logging.getLogger("deltarule")


def export_model(
    model_path: Path,
    output_path: Path,
    prefix: str | None = None,
    precision: Precision = "auto",
    check: bool = True,
    format_name: Literal["onnx", "c"] | None = None,
    quantiles: Sequence[float] = (),
) -> None:
    """Export a saved model in the format that `format_name` or the suffix of `output_path` selects.

    `prefix`, `precision` and `quantiles` are those of `deltarule.export`. With `check`, the export
    is run on synthetic rows first, and is not written if it disagrees with the model.
    """
    validate_output_path(output_path, "the output path", model_path)
    export_name = _select_export_name(output_path, format_name)
    model, origin = read_model(model_path)
    export = build_export(model, origin, export_name, prefix, precision, quantiles)
    try:
        summary = verify_export(export, model) if check else "It was not checked."
    except InputError as error:
        raise InputError(
            error.message,
            " Nothing was written. ",
            "Pass " if precision == "auto" else Message("Omit ", Option("precision"), ", or pass "),
            Option("check", False),
            " to write it anyway.",
        ) from error
    write_atomically(output_path, export.content)
    name = format_output_path(output_path)
    logger.info(f"Wrote {len(export.content):,} bytes to {name}. {summary}")
    if precision != "auto" and not model.requires_encoding:
        logger.warning(
            "float32 has 7 significant digits. If the inputs are large relative to their standard "
            "deviation, test the export on them."
        )
    if export.prefix is None:
        _log_renamed_onnx_inputs(export)
        if names := export.program.text_column_names:
            logger.info(
                f"The text in {format_values(names)} needs ONNX Runtime's operator "
                "com.microsoft.Tokenizer, which other runtimes may lack."
            )


def _select_export_name(output_path: Path, format_name: str | None) -> Path:
    """Return the file name that gives an export its format and its default prefix."""
    suffix = output_path.suffix.lower()
    if suffix in EXPORT_SUFFIXES.values():
        if format_name and EXPORT_SUFFIXES[format_name] != suffix:
            raise InputError(
                Option("format", format_name), f" contradicts the suffix of {output_path}. Omit it."
            )
        return output_path
    if format_name is None:
        raise InputError(
            f"Unknown export format for {format_output_path(output_path)}. The name must end with "
            ".onnx or .h, or pass ",
            Option("format", "onnx"),
            " or ",
            Option("format", "c"),
            ".",
        )
    return Path("model" + EXPORT_SUFFIXES[format_name])


def _log_renamed_onnx_inputs(export: Export) -> None:
    from deltarule.exporters.onnx.graph import get_input_names  # requires the onnx extra

    for column, name in zip(export.program.inputs, get_input_names(export.program), strict=True):
        if name != column.name:
            logger.info(
                f"The input for column {quote_value(column.name)} is named {quote_value(name)}."
            )
