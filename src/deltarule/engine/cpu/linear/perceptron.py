"""Rosenblatt's perceptron rule, with the state that the pocket and averaged variants need.

Evaluating a set of weights takes a pass over the rows. While one thread trains, a second thread
therefore evaluates the pocket *candidates* that the previous pass produced.
"""

from typing import Any, NamedTuple

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine.cpu.codegen.jit import jit_function, jit_inline
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.matrix_view import get_pointer, slice_matrix, view_matrix
from deltarule.engine.cpu.codegen.routines import Matrix, vector_routine
from deltarule.engine.cpu.codegen.vector_math import VectorOps
from deltarule.engine.cpu.linear.decision import (
    add_scaled_row,
    compute_preactivations,
    predict_binary,
    predict_multiclass,
)
from deltarule.engine.cpu.linear.row_loader import (
    LinearData,
    Row,
    RowLoader,
    allocate_layer,
    load_row,
)
from deltarule.engine.cpu.memory.allocation import allocate_aligned_zeros
from deltarule.engine.cpu.parallel.call_size import WORK_PER_NEW_THREAD
from deltarule.engine.cpu.parallel.scheduler import Worker, claim_first_task, claim_next_task
from deltarule.engine.cpu.parallel.threads import choose_thread_count
from deltarule.engine.dataset import ArrayDataset

STATE_RECORD = np.dtype(
    [(field, np.float64) for field in ("learning_rate", "margin", "prediction", "nan_flag")]
    + [
        (field, np.int64)
        for field in ("step_count", "mistake_count", "last_update_step", "row_count")
    ]
)
TRAINING_TASK, EVALUATION_TASK, TASK_COUNT = range(3)


class PerceptronBuffers(NamedTuple):
    """The arrays that training reads and writes. `PerceptronTrainer` documents the first four.

    For each segment of the pass, `snapshots` holds the weights that survived the most steps without
    an update, and `survival_counts` holds that number of steps, or −1 if there is no snapshot.
    """

    state: Any
    layer: FloatArray
    preactivations: FloatArray
    weighted_updates: FloatArray
    snapshots: FloatArray
    survival_counts: IntArray


class PocketCandidates(NamedTuple):
    """A stack of candidate models, scratch for their preactivations, and their weighted errors."""

    stack: FloatArray
    preactivations: FloatArray
    errors: FloatArray


class PerceptronTrainer:
    """Applies the perceptron rule to `dataset`, whose targets are class indices.

    Each pass is divided into `segment_count` segments, and the longest-surviving weights of each
    become a pocket candidate. Array attributes are views of the kernel's memory.

    Attributes
    ----------
    weights : (unit_count, input_count + 1)
        The biases are the last column.
    weighted_updates : (unit_count, input_count + 1)
        Σ t·Δw over the updates, where t is the step count before each. Empty unless `averaging`.
    preactivations : (unit_count,)
        w·x + b for the last row, before its update.
    state : record
        `learning_rate`, which is 0 to evaluate the candidates without training; `margin`, by which
        the target class must win; `step_count`; `mistake_count`; the last row's `prediction`; and
        `nan_flag`, which is NaN if a preactivation was not finite.
    """

    def __init__(
        self,
        dataset: ArrayDataset,
        unit_count: int,
        segment_count: int,
        averaging: bool,
        thread_count: int | None,
        use_bias: bool = True,
    ) -> None:
        input_count, candidate_count = dataset.inputs.shape[1], 1 + segment_count
        min_target, max_target = dataset.targets.min(), dataset.targets.max()
        class_count = max(unit_count, 2)
        if not 0 <= min_target <= max_target < class_count:
            raise ValueError(
                f"targets must be class indices from 0 to {class_count - 1}, got {min_target:g} "
                f"to {max_target:g}."
            )
        self._loader = RowLoader(dataset, candidate_count * unit_count, use_bias)
        pass_work = len(dataset) * self._loader.row_work
        max_useful_threads = min(TASK_COUNT, pass_work // WORK_PER_NEW_THREAD)
        self._thread_count = choose_thread_count(max_useful_threads, thread_count)
        self._buffers = buffers = PerceptronBuffers(
            state=allocate_aligned_zeros((1,), STATE_RECORD),
            layer=allocate_layer(unit_count, input_count),
            preactivations=allocate_layer(1, unit_count),
            weighted_updates=allocate_layer(averaging * unit_count, input_count),
            snapshots=allocate_layer(segment_count * unit_count, input_count),
            survival_counts=np.full(segment_count, -1),
        )
        self._errors = allocate_layer(1, candidate_count)[0]
        score_shape = (candidate_count, unit_count) if unit_count > 1 else (1, candidate_count)
        self._candidates = PocketCandidates(
            stack=allocate_layer(candidate_count * unit_count, input_count),
            preactivations=allocate_layer(*score_shape),
            errors=self._errors[:0],
        )
        self.weights = buffers.layer[:, : input_count + 1]
        self.weighted_updates = buffers.weighted_updates[:, : input_count + 1]
        self.preactivations, self.state = buffers.preactivations[0, :unit_count], buffers.state[0]
        self.state["row_count"] = dataset.active_row_count

    def run_steps(self, row_order: IntArray) -> None:
        """Train on each row in `row_order` with a nonzero weight, and evaluate the candidates."""
        is_parallel = len(row_order) > 1 and len(self._candidates.errors)
        arguments = row_order, self._buffers, self._candidates
        thread_count = self._thread_count if is_parallel else 1
        self._loader.run_kernel(train_perceptron, *arguments, thread_count=thread_count)

    def promote_candidates(self) -> None:
        """Make the snapshots and the current weights the candidates of the next pass."""
        buffers = self._buffers
        snapshots = self._split_models(buffers.snapshots)[buffers.survival_counts >= 0]
        models = self._split_models(self._candidates.stack)
        models[: len(snapshots)], models[len(snapshots)] = snapshots, buffers.layer
        buffers.survival_counts[:], self._errors[:] = -1, 0
        self._candidates = self._candidates._replace(errors=self._errors[: len(snapshots) + 1])

    def get_best_candidate(self) -> tuple[float, FloatArray]:
        """After a whole pass, return the lowest weighted error and the first weights with it."""
        best_index = self._candidates.errors.argmin()
        weights = self._split_models(self._candidates.stack)[best_index, :, : self.weights.shape[1]]
        return float(self._errors[best_index]), weights

    def _split_models(self, stack: FloatArray) -> FloatArray:
        return stack.reshape(-1, *self._buffers.layer.shape)


@Kernel
def train_perceptron(
    worker_index: int,
    worker_count: int,
    counters: IntArray,
    data: LinearData,
    row_order: IntArray,
    buffers: PerceptronBuffers,
    candidates: PocketCandidates,
) -> None:
    """Run training and candidate evaluation over `row_order` as two independent tasks."""
    worker = Worker(get_pointer(counters), worker_index, worker_count)
    task = claim_first_task(worker, 0, TASK_COUNT)
    while task >= 0:
        if task == TRAINING_TASK and buffers.state[0].learning_rate > 0:
            train_rows(data, row_order, buffers)
        if task == EVALUATION_TASK and len(candidates.errors):
            evaluate_candidates(data, row_order, candidates, len(buffers.layer))
        task = claim_next_task(worker, 0, TASK_COUNT, task)


@jit_function
def train_rows(data: LinearData, row_order: IntArray, buffers: PerceptronBuffers) -> None:
    """Predict each row in turn, and update the weights after each mistake."""
    state, unit_count = buffers.state[0], len(buffers.layer)
    preactivations = slice_matrix(view_matrix(buffers.preactivations), 0, 0, 1, unit_count)
    for position in range(len(row_order)):
        row = load_row(data, row_order, position)
        if row.weight == 0:
            continue
        target = row.targets[0]
        compute_preactivations(preactivations, view_matrix(buffers.layer), data, row)
        if unit_count == 1:
            prediction = predict_binary(preactivations, 0, state.margin * (1 - 2 * target))
        else:
            prediction = predict_multiclass(preactivations, 0, int(target), state.margin)
        state.prediction = prediction
        state.nan_flag += 0 * preactivations.data[0]
        if prediction != target:
            update_snapshot(buffers)
            step_size = state.learning_rate * row.weight
            if unit_count == 1:
                update_unit(buffers, 0, step_size * (2 * target - 1), data, row)
            else:
                update_unit(buffers, int(target), step_size, data, row)
                update_unit(buffers, int(prediction), -step_size, data, row)
            state.mistake_count += 1
        state.step_count += 1


@jit_function
def evaluate_candidates(
    data: LinearData, row_order: IntArray, candidates: PocketCandidates, unit_count: int
) -> None:
    """Add the weight of each misclassified row to the candidate's element of `errors`."""
    candidate_count, errors = len(candidates.errors), get_pointer(candidates.errors)
    # Single-unit models share one row of preactivations, so that they fill the vector lanes.
    height, width = (1, candidate_count) if unit_count == 1 else (candidate_count, unit_count)
    preactivations = slice_matrix(view_matrix(candidates.preactivations), 0, 0, height, width)
    for position in range(len(row_order)):
        row = load_row(data, row_order, position)
        compute_preactivations(preactivations, view_matrix(candidates.stack), data, row)
        for index in range(candidate_count):
            if unit_count == 1:
                prediction = predict_binary(preactivations, index, 0.0)
            else:
                prediction = predict_multiclass(preactivations, index, 0, 0.0)
            errors[index] += row.weight * (prediction != row.targets[0])


@jit_inline
def update_unit(
    buffers: PerceptronBuffers, unit: int, scale: float, data: LinearData, row: Row
) -> None:
    """Compute w += scale·x for `unit`, where `scale` is η·e, and update the sum for averaging."""
    add_scaled_row(view_matrix(buffers.layer), unit, scale, data, row)
    if len(buffers.weighted_updates):
        weighted_updates = view_matrix(buffers.weighted_updates)
        add_scaled_row(weighted_updates, unit, buffers.state[0].step_count * scale, data, row)


@jit_inline
def update_snapshot(buffers: PerceptronBuffers) -> None:
    """Before an update, save the weights if they are the longest-surviving in this segment.

    Weights that survive many steps tend to have a low error (Gallant, 1990).
    """
    state, segment_count, segment = buffers.state[0], len(buffers.survival_counts), 0
    survival_count = state.step_count - state.last_update_step
    state.last_update_step = state.step_count
    if segment_count > 1:
        segment = state.step_count % state.row_count * segment_count // state.row_count
    if segment_count and survival_count > buffers.survival_counts[segment]:
        buffers.survival_counts[segment] = survival_count
        unit_count, width = buffers.layer.shape
        snapshots = view_matrix(buffers.snapshots)
        snapshot = slice_matrix(snapshots, segment * unit_count, 0, unit_count, width)
        copy_matrix(snapshot, view_matrix(buffers.layer))


@vector_routine
def copy_matrix(ops: VectorOps, out: Matrix, source: Matrix) -> None:
    """Set out = source. Both must be padded to whole vectors."""
    for row in out.iterate_rows():
        for column in out.iterate_columns():
            out[row, column] = source[row, column]
