"""`deltarule train`"""

import json
import math
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from deltarule.cli.estimator_parameters import parse_estimator_parameters
from deltarule.cli.flags import format_flag
from deltarule.cli.options import (
    DatesOption,
    JsonOption,
    MemoryOption,
    ReportOption,
    SchedulerOption,
    ScratchOption,
    TableArgument,
    format_command_line,
)
from deltarule.cli.read_options import add_read_options
from deltarule.cli.terminal import TerminalProgress, divert_messages, print_message
from deltarule.errors import InputError, escape_control_characters, format_values
from deltarule.evaluation.metric_names import THRESHOLD_METRICS
from deltarule.resources import MemoryBudget
from deltarule.tables.io.options import ReadOptions

if TYPE_CHECKING:
    from deltarule.workflows.train.result import TrainResult


@add_read_options
def run_train(
    file: TableArgument,
    target: Annotated[
        list[str],
        Option(metavar="COLUMN", help="Target column. Repeat it for multi-output regression."),
    ],
    out: Annotated[Path, Option(help="Output path for the model, or - for stdout.")] = Path(
        "model.safetensors"
    ),
    effort: Annotated[
        Literal["fast", "default", "best"] | None,
        Option(help="Size of the hyperparameter search and of the ensemble."),
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Time limit for the whole command.")
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        Option(help="Task type. Default: inferred from the target."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Column to exclude. Repeatable.")
    ] = None,
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Column to treat as categorical. Repeatable."),
    ] = None,
    text: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Column to learn from as text. Repeatable."),
    ] = None,
    include: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Column to keep even if it looks like an ID. Repeatable."),
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(
            metavar="VALUE",
            help="Sentinel to treat as a missing value. Repeatable. none disables detection.",
        ),
    ] = None,
    dates: DatesOption = None,
    group: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Split by group, so that no group spans two splits."),
    ] = None,
    time_column: Annotated[
        str | None,
        Option("--time", metavar="COLUMN", help="Split by time, holding out the latest rows."),
    ] = None,
    holdout: Annotated[
        Literal["auto", "random"],
        Option(help="auto holds out the latest rows if the rows are in date order."),
    ] = "auto",
    cv: Annotated[
        int | None,
        Option(metavar="K", help="Score by K-fold cross-validation instead of one holdout set."),
    ] = None,
    validation_path: Annotated[
        Path | None,
        Option(
            "--validation",
            metavar="FILE",
            help="Table for early stopping, calibration and scoring, instead of a holdout set.",
        ),
    ] = None,
    weight: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Column of sample weights or exposures. It is not an input."),
    ] = None,
    balanced: Annotated[
        bool, Option("--balanced", help="Give every class the same total weight.")
    ] = False,
    loss: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Regression loss: squared_error, absolute_error, poisson, tweedie or "
            "squared_log_error. Default: auto, which predicts the mean.",
        ),
    ] = None,
    tweedie_power: Annotated[
        float | None,
        Option(metavar="P", help="Variance power of --loss tweedie, from 1 to 2. Default: 1.5."),
    ] = None,
    monotonic: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=SIGN",
            help="Make the prediction increase (+1) or decrease (-1) with a column. Repeatable.",
        ),
    ] = None,
    positive_class: Annotated[
        str | None,
        Option(metavar="LABEL", help="Class that precision, recall and the threshold refer to."),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Tune the decision threshold for one of {', '.join(THRESHOLD_METRICS)}.",
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="Predict the positive class from this probability up."),
    ] = None,
    predictions_path: Annotated[
        Path | None,
        Option("--predictions", help="Output path for a table of out-of-fold predictions."),
    ] = None,
    model_name: Annotated[
        Literal["perceptron", "least-squares", "lms", "mlp"] | None,
        Option("--model", help="Train a classic model instead of the default ensemble."),
    ] = None,
    textbook: Annotated[
        bool,
        Option("--textbook", help="Train on every row in file order, with no scaling or holdout."),
    ] = False,
    hidden: Annotated[
        str | None, Option(metavar="N[,N...]", help="Hidden layer sizes of an mlp.")
    ] = None,
    rate: Annotated[
        str | None, Option(metavar="ETA", help="Learning rate, or one rate per layer.")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Maximum number of epochs.")] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any parameter of the --model. Repeatable."),
    ] = None,
    history_path: Annotated[
        Path | None,
        Option("--history", help="Output path for a table of weights and errors in training."),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Random seed.")] = 0,
    report_path: ReportOption = None,
    as_json: JsonOption = False,
    resume: Annotated[
        bool, Option("--resume", help="Resume an interrupted run that had the same --out.")
    ] = False,
    memory: MemoryOption = None,
    scratch_directory: ScratchOption = None,
    scheduler: SchedulerOption = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Train a model, score it on a holdout set, and save it."""
    start_time = time.monotonic()  # the time limit includes the imports

    from deltarule.cli.objective_options import (
        parse_loss,
        parse_metric,
        parse_monotonic_constraints,
        parse_tweedie_power,
    )
    from deltarule.tabular.config import TableConfig
    from deltarule.workflows.train import ClassicModelConfig, TrainConfig, train_model

    classic_model = None
    if model_name:
        _reject_flags(
            {
                "--effort": effort,
                "--time-limit": time_limit,
                "--predictions": predictions_path,
                "--balanced": balanced,
                "--loss": loss,
                "--tweedie-power": tweedie_power,
                "--monotonic": monotonic or None,
                "--metric": metric,
                "--threshold": threshold,
                "--resume": resume,
                "--scheduler": scheduler,
            },
            "is for the default model. Remove it or --model.",
        )
        parameters = parse_estimator_parameters(model_name, hidden, rate, epochs, assignments or ())
        classic_model = ClassicModelConfig(model_name, parameters, textbook, history_path)
    else:
        _reject_flags(
            {
                "--hidden": hidden,
                "--rate": rate,
                "--epochs": epochs,
                "--history": history_path,
                "--set": assignments or None,
                "--textbook": textbook,
            },
            "needs --model: the default model chooses its own hyperparameters.",
        )
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise InputError(f"--time-limit must be a number of seconds above 0, got {time_limit:g}.")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"--threshold must be a probability between 0 and 1, got {threshold:g}.")
    config = TrainConfig(
        table_path=file,
        model_path=out,
        table=TableConfig(
            targets=tuple(target),
            task=task,
            effort=effort or "default",
            time_limit=time_limit,
            random_state=seed,
            drop=tuple(drop or ()),
            categorical=tuple(categorical or ()),
            text=tuple(text or ()),
            include=tuple(include or ()),
            missing=tuple(missing or ()),
            dates=dates,
            group=group,
            time=time_column,
            holdout=holdout,
            cv=cv,
            weight=weight,
            class_weight="balanced" if balanced else None,
            loss=parse_loss(loss),
            tweedie_power=parse_tweedie_power(tweedie_power, loss),
            monotonic_cst=parse_monotonic_constraints(monotonic or ()),
            positive_class=positive_class,
            metric=parse_metric(metric),
            threshold=threshold,
        ),
        read_options=read_options,
        validation_path=validation_path,
        classic_model=classic_model,
        predictions_path=predictions_path,
        report_path=report_path,
        command_line=format_command_line(),
        format_message=lambda message: message.format(lambda option: format_flag(option, ())),
        resume=resume,
        memory=MemoryBudget.from_size(memory),
        scratch_directory=scratch_directory,
        scheduler=scheduler,
    )
    with divert_messages(*config.output_paths.values(), as_json=as_json):
        _print_result(train_model(config, TerminalProgress(), start_time), as_json)


def _reject_flags(values: Mapping[str, object], reason: str) -> None:
    """Raise `InputError` for the first flag in `values` that was given."""
    for flag, value in values.items():
        if value is not None and value is not False:
            raise InputError(f"{flag} {reason}")


def _print_result(result: "TrainResult", as_json: bool) -> None:
    from deltarule.cli.results import print_coefficients, print_importances, print_scores

    scores = result.scores
    print_message()
    if result.coefficients and not as_json:
        print_coefficients(result.coefficients)
    print_importances(scores.importances or {}, sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        print_scores(scores, f"Scores on {scores.row_count:,} {_describe_scored_rows(result)}:")


def _describe_scored_rows(result: "TrainResult") -> str:
    if result.validation_name:
        return f"validation rows of {escape_control_characters(result.validation_name)}"
    rows = "holdout rows" if result.has_holdout else "training rows (no holdout)"
    if result.scores.folds:
        rows += f" of {len(result.scores.folds)} cross-validation folds"
    if result.time_columns:
        rows += f" (the latest by {format_values(result.time_columns)})"
    return rows
