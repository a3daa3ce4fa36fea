"""Resumable training of one member: one `MemberConfig` on one fold."""

import functools
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import ArrayDataset, EmbeddingSpec, StepConfig, get_backend
from deltarule.errors import DivergenceError
from deltarule.model.model import History
from deltarule.model.network import Network
from deltarule.tabular.dataset import Fold
from deltarule.tabular.ensemble.hyperparameters import MemberConfig
from deltarule.tabular.ensemble.initialization import (
    initialize_member_network,
    initialize_output_layer,
)
from deltarule.tabular.ensemble.monotonic_network import build_bounds, constrain_config
from deltarule.tabular.ensemble.samplers import DiskSampler, InMemorySampler, Sampler, SamplerState
from deltarule.tabular.ensemble.screening import screen_inputs
from deltarule.tabular.ensemble.validation import ValidationInputs, ValidationSet
from deltarule.tabular.out_of_core.buckets import BucketFile
from deltarule.training.loop import train_network
from deltarule.training.schedules import Schedule
from deltarule.training.state import TrainingState
from deltarule.training.stopping import StoppingConfig

# A run is divided into this many equal evaluation intervals, whatever its number of epochs. The
# training loop treats each interval as an epoch.
INTERVAL_COUNT = 24
AVERAGING_RATE = 0.4  # the weight of the latest interval in the moving average of the parameters
# Rows times parameters between two checks of the stop event and the deadline: about 20 ms.
WORK_PER_BLOCK = 400_000_000


@dataclass(frozen=True)
class EnsembleData:
    """The data that the members of one stage share. It is sent to each Dask worker once.

    The fold index `len(folds)` denotes all the rows.

    Attributes
    ----------
    dataset : ArrayDataset
        The encoded rows. With a `bucket_file`, a sample for initialization and validation only.
    sample_weights : ndarray or None
        The weight of each row. `InMemorySampler` describes how training applies them.
    embedding : EmbeddingSpec
        The number of inputs of each kind, without basis functions.
    validation_sets : list of ValidationSet
        One for each fold.
    refits_on_all_rows : bool
        Whether each member is trained a second time, on all rows, with the stopping point found on
        its fold. Time-ordered folds never train on the latest rows, which matter most.
    validation_inputs : ValidationInputs
    input_signs : ndarray of shape (input_count,) or None
        The monotonic constraint on each input, from `compute_input_signs`.
    nested_indices : sequence of int
        The inputs that differ by fold. Rows have each fold's version of them after their inputs.
    record_suffix : str
        Distinguishes the checkpoint records of members that have other inputs.
    """

    dataset: ArrayDataset
    sample_weights: FloatArray | None
    embedding: EmbeddingSpec
    quantiles: FloatArray
    folds: list[Fold]
    validation_sets: list[ValidationSet]
    refits_on_all_rows: bool
    bucket_file: BucketFile | None = None
    validation_inputs: ValidationInputs = field(default_factory=ValidationInputs)
    input_signs: IntArray | None = None
    nested_indices: Sequence[int] = ()
    record_suffix: str = ""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Dask may deliver a misaligned array, which every kernel call would then copy.
        vars(self).update(state, dataset=get_backend().upload_dataset(state["dataset"]))

    def select_train_rows(self, fold_index: int) -> tuple[IntArray, FloatArray | None]:
        """Return the indices in `dataset` of a fold's training rows, and their weights."""
        if fold_index < len(self.folds):
            indices = self.folds[fold_index].train_indices
        else:
            indices = np.arange(len(self.dataset))
        return indices, None if self.sample_weights is None else self.sample_weights[indices]

    def count_train_rows(self, fold_index: int) -> int:
        """Return the number of a fold's training rows, including those on disk."""
        if self.bucket_file:
            return self.bucket_file.train_row_counts[fold_index]
        return len(self.select_train_rows(fold_index)[0])

    def create_sampler(
        self, fold_index: int, first_bucket: int, generator: np.random.Generator
    ) -> Sampler:
        """Return a sampler of a fold's training rows."""
        select_inputs = functools.partial(self._select_fold_inputs, fold_index)
        if self.bucket_file:
            return DiskSampler(self.bucket_file, fold_index, first_bucket, generator, select_inputs)
        dataset = select_inputs(self.dataset)
        return InMemorySampler(dataset, *self.select_train_rows(fold_index), generator)

    def _select_fold_inputs(self, fold_index: int, rows: ArrayDataset) -> ArrayDataset:
        """Return `rows` with a fold's version of the nested inputs."""
        if not (count := len(self.nested_indices)):
            return rows
        columns = np.arange(self.embedding.input_count)
        columns[list(self.nested_indices)] = len(columns) + fold_index * count + np.arange(count)
        return replace(rows, inputs=rows.inputs.take(columns, axis=1))


class Snapshot(NamedTuple):
    """A member at one point of its training.

    `fold_network` trained on the fold and produced `validation_outputs`. `network` goes into the
    model: it is the refit on all rows if there is one, and otherwise `fold_network`.
    """

    fold_network: Network
    validation_outputs: FloatArray
    network: Network
    history: History


@dataclass
class TrainingRun:
    """The progress of one network between two evaluation intervals.

    Attributes
    ----------
    state : TrainingState or None
        None once the run has finished.
    averaged_network : Network
        The moving average of the parameters.
    saved_network : Network
        A copy of `averaged_network` from the last interval that early stopping accepted.
    is_latest_accepted : bool
        Whether that is the latest interval.
    """

    step_config: StepConfig
    step_count: int
    state: TrainingState | None
    averaged_network: Network
    saved_network: Network
    is_latest_accepted: bool = False
    sampler_state: SamplerState | None = None
    elapsed_seconds: float = 0.0
    history: History = field(default_factory=History)

    @property
    def best_network(self) -> Network:
        """The early-stopped network. If it equals the final one, the model stores it only once."""
        return self.averaged_network if self.is_latest_accepted else self.saved_network


@dataclass
class Member:
    """The complete state of a member. Training from a copy gives the same weights.

    `runs` has the run on the fold, then any refit on all rows. `validation_outputs` has the outputs
    of the first run's best interval, then those of its latest interval if that is another.
    """

    runs: list[TrainingRun] = field(default_factory=list)
    validation_losses: list[float] = field(default_factory=list)
    validation_outputs: list[FloatArray] = field(default_factory=list)
    is_finished: bool = False

    @property
    def snapshots(self) -> tuple[Snapshot, Snapshot]:
        """The early-stopped snapshot and the final one."""
        first_run, last_run, outputs = self.runs[0], self.runs[-1], self.validation_outputs
        losses = tuple(self.validation_losses)
        history = msgspec.structs.replace(first_run.history, validation_losses=losses)
        return (
            Snapshot(first_run.best_network, outputs[0], last_run.best_network, history),
            Snapshot(first_run.averaged_network, outputs[-1], last_run.averaged_network, history),
        )


@dataclass(frozen=True)
class MemberTask:
    """The arguments for training one member.

    If `time_limit` is too short for every step, the learning rate schedule is compressed to fit.
    Training pauses at the first interval boundary after `time_slice`. Both are in seconds.
    """

    config: MemberConfig
    fold_index: int
    seed: Sequence[int]
    time_limit: float
    thread_count: int
    time_slice: float


def train_member(
    data: EnsembleData, member: Member, task: MemberTask, stop_event: threading.Event
) -> Member:
    """Train `member` in place for about `task.time_slice` seconds, and return it.

    If `stop_event` is set, the member cannot be resumed.
    """
    pause_time = time.monotonic() + task.time_slice
    validation_set = data.validation_sets[task.fold_index]
    validation_inputs = data.validation_inputs.select_rows(
        data.dataset.inputs[:, : data.embedding.input_count], data.folds, task.fold_index
    )

    def accept_if_best(network: Network, interval_count: int) -> bool:
        outputs = network.predict(validation_inputs, task.thread_count)
        loss = validation_set.compute_loss(validation_set.compute_loss_inputs(outputs))
        member.validation_losses.append(loss)
        is_best = loss <= min(member.validation_losses)
        member.validation_outputs = (
            [outputs] if is_best else [member.validation_outputs[0], outputs]
        )
        return is_best

    def accept_until_best_interval(network: Network, interval_count: int) -> bool:
        losses = member.validation_losses
        best_interval_count = len(losses) - int(np.argmin(losses[::-1]))
        return member.runs[0].is_latest_accepted or interval_count <= best_interval_count

    stages = [(task, accept_if_best)]
    if data.refits_on_all_rows:
        fold_task = replace(task, time_limit=task.time_limit / 2)
        refit_task = replace(fold_task, fold_index=len(data.folds), seed=[*task.seed, 1])
        stages = [(fold_task, accept_if_best), (refit_task, accept_until_best_interval)]
    for run_index, (run_task, accept_interval) in enumerate(stages):
        generator = np.random.default_rng(run_task.seed)
        if run_index == len(member.runs):
            member.runs.append(_start_run(data, run_task, generator))
        run = member.runs[run_index]
        if run.state:
            first_bucket = run.step_config.dropout_seed  # any number that differs between members
            sampler = data.create_sampler(run_task.fold_index, first_bucket, generator)
            _continue_run(
                run, sampler, data.input_signs, run_task, accept_interval, pause_time, stop_event
            )
        if run.state:
            return member
    member.is_finished = True
    return member


def _start_run(data: EnsembleData, task: MemberTask, generator: np.random.Generator) -> TrainingRun:
    start_time, config, head = time.monotonic(), task.config, data.validation_sets[0].head
    train_indices, sample_weights = data.select_train_rows(task.fold_index)
    row_count = data.count_train_rows(task.fold_index)
    if data.input_signs is not None:
        config = constrain_config(config)
    spec = config.build_network_spec(data.embedding, row_count, head.output_count, head.activation)
    network = initialize_member_network(spec, config.frequency_std, data.quantiles, generator)
    initialize_output_layer(network, head, data.dataset.targets[train_indices], sample_weights)
    if config.screens_inputs:
        screen_inputs(network, data.dataset, train_indices, head)
    if data.input_signs is not None:
        build_bounds(spec, data.input_signs).clip_parameters(network.parameters)
    step_config, step_count = config.build_step_config(spec, head, row_count, generator)
    return TrainingRun(
        step_config,
        step_count,
        TrainingState(network),
        averaged_network=network.copy(),
        saved_network=network.copy(),
        elapsed_seconds=time.monotonic() - start_time,
    )


def _continue_run(
    run: TrainingRun,
    sampler: Sampler,
    input_signs: IntArray | None,
    task: MemberTask,
    accept_interval: Callable[[Network, int], bool],
    pause_time: float,
    stop_event: threading.Event,
) -> None:
    """Train until the run finishes, `pause_time` passes or `stop_event` is set."""
    state, start_time = run.state, time.monotonic() - run.elapsed_seconds
    assert state
    parameters, averaged = state.network.parameters, run.averaged_network.parameters
    if run.sampler_state:
        sampler.restore_state(run.sampler_state)

    def finish_interval(state: TrainingState) -> bool:
        if state.stop_reason == "diverged":
            raise DivergenceError("Training of a table model diverged. Please report this bug.")
        averaged.interpolate_toward(parameters, max(1 / state.epoch_count, AVERAGING_RATE))
        run.is_latest_accepted = accept_interval(run.averaged_network, state.epoch_count)
        if run.is_latest_accepted:
            run.saved_network.parameters.copy_from(averaged)
        return stop_event.is_set() or (not state.stop_reason and time.monotonic() > pause_time)

    batch_size = run.step_config.batch_size
    max_block_rows = min(WORK_PER_BLOCK // parameters.allocated_size, sampler.max_block_rows)
    source = _IntervalRowSource(
        sampler,
        interval_rows=batch_size * math.ceil(run.step_count / INTERVAL_COUNT),
        block_rows=batch_size * max(max_block_rows // batch_size, 1),
        interval_seconds=task.time_limit / INTERVAL_COUNT,
        stop_event=stop_event,
    )
    stopping = StoppingConfig(
        INTERVAL_COUNT, math.inf, 0, deadline=start_time + task.time_limit, on_epoch=finish_interval
    )
    schedule = Schedule(
        "triangle", epoch_count=INTERVAL_COUNT, start_time=start_time, time_limit=task.time_limit
    )
    state.stop_reason = None
    bounds = None if input_signs is None else build_bounds(parameters.spec, input_signs)
    train_network(state, source, run.step_config, stopping, schedule, task.thread_count, bounds)
    run.sampler_state, run.elapsed_seconds = sampler.state, time.monotonic() - start_time
    if state.stop_reason != "callback":
        run.state, run.history, run.saved_network = None, state.history, run.best_network


@dataclass(frozen=True)
class _IntervalRowSource:
    """A `RowSource` whose epoch is `interval_rows` or `interval_seconds`, whichever ends first."""

    sampler: Sampler
    interval_rows: int
    block_rows: int
    interval_seconds: float
    stop_event: threading.Event
    mean_nonzero_count = None

    def iterate_epoch(self, state: TrainingState) -> Iterator[tuple[ArrayDataset, IntArray]]:
        deadline = time.monotonic() + self.interval_seconds
        for start in range(0, self.interval_rows, self.block_rows):
            yield self.sampler.sample_block(min(self.block_rows, self.interval_rows - start))
            if self.stop_event.is_set() or time.monotonic() > deadline:
                return
