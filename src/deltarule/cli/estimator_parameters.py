"""Parses the options of `train --model` into estimator parameters."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from deltarule.errors import InputError, quote_value

PYTHON_CONSTANTS = {"True": True, "False": False, "None": None}


def parse_estimator_parameters(
    model_name: str,
    hidden: str | None,
    rate: str | None,
    epochs: int | None,
    assignments: Sequence[str],
) -> dict[str, Any]:
    """Return the parameters given by --hidden, --rate, --epochs and --set, which overrides them."""
    rate_name = "learning_rate_init" if model_name == "mlp" else "learning_rate"
    parameters = {
        "hidden_layer_sizes": hidden and _parse_value(f"[{hidden}]"),
        rate_name: rate and _parse_value(f"[{rate}]" if "," in rate else rate),
        "max_iter": epochs,
    }
    parameters = {name: value for name, value in parameters.items() if value is not None}
    for assignment in assignments:
        name, equals_sign, text = assignment.partition("=")
        if not equals_sign:
            raise InputError(
                f"--set takes NAME=VALUE, as in momentum=0.9, got {quote_value(assignment)}."
            )
        parameters[name.strip()] = _parse_value(text)
    return parameters


def _parse_value(text: str) -> Any:
    """Parse `text` as a Python constant or as JSON. Anything else stays a string."""
    if text in PYTHON_CONSTANTS:
        return PYTHON_CONSTANTS[text]
    with contextlib.suppress(ValueError):
        return json.loads(re.sub(r"(?<!\d)\.(?=\d)", "0.", text))  # JSON requires 0.5 for .5
    return text
