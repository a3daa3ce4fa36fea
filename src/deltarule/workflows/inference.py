"""Applies a saved model to a file, one chunk at a time, for `predict` and `evaluate`."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from deltarule.array_types import FloatArray
from deltarule.evaluation.naming import get_matrix_column_names
from deltarule.execution import open_executor
from deltarule.model.model import DecodeOutputs, Model
from deltarule.resources import MemoryBudget, Resources, estimate_prediction_bytes
from deltarule.storage.model_file import read_model
from deltarule.tables.features.drift import DriftMonitor
from deltarule.tables.features.encoders import (
    CategoricalEncoder,
    DatetimeEncoder,
    Encoder,
    NumericEncoder,
    TextEncoder,
    match_encoder_names,
)
from deltarule.tables.features.time_order import DateOrderTracker
from deltarule.tables.file_layout import FileColumn, FileLayout
from deltarule.tables.frames import to_table
from deltarule.tables.io.chunking import ChunkBudget
from deltarule.tables.io.formats.libsvm import find_libsvm_non_input_names
from deltarule.tables.io.options import ReadOptions
from deltarule.tables.io.reader import TableReader
from deltarule.tables.io.sources import open_table
from deltarule.tables.io.text_chunk import TextChunk
from deltarule.tables.parsing.dates import DateOrder
from deltarule.tables.table import Table
from deltarule.workflows.paths import choose_scratch_space
from deltarule.workflows.progress import ProgressCallback, track_chunks

MEMORY_PER_MODEL_FILE_BYTE = 5


@dataclass(frozen=True)
class InferenceConfig:
    """The inputs and resources for applying a saved model to a table.

    Attributes
    ----------
    model_path : Path
    table_path : Path
        A file, a directory of files, or "-" for standard input.
    read_options : ReadOptions
        How to parse the file. Anything ambiguous is parsed as it was in the training file.
    date_order : {"day-first", "month-first", "year-first"} or None
        Overrides the date order of the training file.
    memory : MemoryBudget
    scratch_directory : Path or None
    scheduler : str or None
        The address of a Dask scheduler.
    """

    model_path: Path
    table_path: Path
    read_options: ReadOptions = field(default_factory=ReadOptions)
    date_order: DateOrder | None = None
    memory: MemoryBudget = field(default_factory=MemoryBudget)
    scratch_directory: Path | None = None
    scheduler: str | None = None

    def build_resources(
        self, output_path: Path | None = None, has_report: bool = False
    ) -> Resources:
        """Choose the scratch space, and reserve memory for the libraries that the run imports."""
        memory = self.memory.reserve_libraries(matplotlib=has_report, dask=bool(self.scheduler))
        return Resources(memory, choose_scratch_space(self.scratch_directory, output_path))


@dataclass(frozen=True)
class InferenceStream:
    """The `chunks` of a file, and a `predict` function whose drift warnings are deferred."""

    source_name: str
    chunks: Iterator[TextChunk]
    predict: Callable[[Table], FloatArray]


def load_model(config: InferenceConfig, memory: MemoryBudget) -> Model:
    """Read the model if it fits in `memory`, and apply `config.date_order` to it."""
    path = config.model_path
    byte_count = MEMORY_PER_MODEL_FILE_BYTE * path.stat().st_size
    memory.require(byte_count, f"The model {path}", "train a smaller model")
    model, _ = read_model(path)
    if config.date_order is None:
        return model
    encoders = tuple(
        msgspec.structs.replace(encoder, style=config.date_order)
        if isinstance(encoder, DatetimeEncoder) and encoder.style != "clock"
        else encoder
        for encoder in model.columns
    )
    return replace(model, columns=encoders)


def estimate_row_bytes(model: Model, quantile_count: int = 0) -> int:
    """Return the memory that `model` needs to predict one row, with `quantile_count` quantiles."""
    output_count = model.head.output_count + quantile_count * len(model.head.targets)
    input_count = max(member.input_count for member in model.members)
    return estimate_prediction_bytes(
        input_count + 2 * len(model.constructed.operands), output_count
    )


@contextlib.contextmanager
def open_inference_stream(
    model: Model,
    config: InferenceConfig,
    resources: Resources,
    progress: ProgressCallback,
    decode: DecodeOutputs | None = None,
    quantile_count: int = 0,
) -> Iterator[InferenceStream]:
    """Open the table for `model`, and log the drift warnings for the whole table on exit.

    `decode` is that of `Model.predict`. Chunks leave memory for `quantile_count` quantiles.
    """
    drift_monitor, date_tracker = DriftMonitor(model.columns), DateOrderTracker(model.columns)
    with (
        open_table(config.table_path, resources) as source,
        open_executor(config.scheduler) as executor,
        executor.open_predictor(model, decode) as predict,
    ):

        def predict_and_monitor(inputs: Table) -> FloatArray:
            inputs = date_tracker.parse_dates(inputs)
            predictions = predict(inputs)
            drift_monitor.update(inputs)
            return predictions

        named_encoders = () if get_matrix_column_names(model) else model.columns
        expected_names = [encoder.name for encoder in named_encoders]
        layout = model.file_layout or _infer_positional_layout(model)
        reader = TableReader(source, config.read_options, resources, expected_names, layout)
        budget = ChunkBudget(
            resources.memory.chunk_bytes,
            estimate_row_bytes(model, quantile_count),
            resources.memory,
        )
        with track_chunks(reader.iterate_chunks(budget), progress) as chunks:
            yield InferenceStream(source.name, chunks, predict_and_monitor)
    drift_monitor.log_warnings()


def parse_inputs(model: Model, chunk: TextChunk, non_input_names: Collection[str]) -> Table:
    """Parse the columns that `model` names or, if it names none, all but `non_input_names`."""
    # Every LIBSVM row has a label, which would shift inputs that are matched by index.
    excluded_names = {*non_input_names, *find_libsvm_non_input_names(chunk.column_names)}
    names = [name for name in chunk.column_names if name not in excluded_names]
    matrix_names = get_matrix_column_names(model)
    is_positional = len(matrix_names) == len(names) and not set(matrix_names) <= set(names)
    if is_positional:
        names = [names[matrix_names.index(encoder.name)] for encoder in model.columns]
    elif model.columns:
        names = match_encoder_names(model.columns, chunk.column_names)
    table = parse_encoder_columns(model.columns, names, chunk)
    if is_positional:
        return table.rename_columns([encoder.name for encoder in model.columns])
    return table


def parse_encoder_columns(
    encoders: Sequence[Encoder], names: Sequence[str], chunk: TextChunk
) -> Table:
    """Parse the columns `names` of `chunk`, each for its entry of `encoders`, if there are any."""
    # A categorical or text column stays text, even if it has only digits in this file.
    text_encoders = {
        name: encoder
        for encoder, name in zip(encoders, names, strict=False)
        if isinstance(encoder, CategoricalEncoder | TextEncoder)
    }
    padded_names = [
        name
        for name, encoder in text_encoders.items()
        if isinstance(encoder, CategoricalEncoder)
        and any(variant != variant.strip() for variant in encoder.indices_by_variant)
    ]
    numeric_encoders = (encoder for encoder in encoders if isinstance(encoder, NumericEncoder))
    sentinels = {text for encoder in numeric_encoders for text in encoder.sentinels}
    columns = to_table(chunk.parse_columns(names, text_encoders, sentinels, padded_names)).columns
    return Table(columns, len(chunk), source_indices=chunk.row_indices)


def _infer_positional_layout(model: Model) -> FileLayout | None:
    """Return a headerless layout if the columns of `model` are named "0", "1", and so on.

    A model has such names if it was fitted in Python to a file that has no header.
    """
    input_names = (encoder.name for encoder in model.columns)
    names = {*model.head.targets, *model.excluded_columns, *input_names}
    positional_names = [str(index) for index in range(len(names))]
    if not model.columns or names != set(positional_names):
        return None
    columns = tuple(map(FileColumn, positional_names))
    return FileLayout(columns, model.head.targets, has_header=False)
