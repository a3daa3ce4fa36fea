"""The online training kernel: batch size 1, with the gradient fused into the update."""

from deltarule.array_types import IntArray
from deltarule.engine.cpu.codegen.intrinsics import FLUSH_SUBNORMALS, get_float_mode, set_float_mode
from deltarule.engine.cpu.codegen.kernel_cache import Kernel
from deltarule.engine.cpu.codegen.matrix_view import get_pointer
from deltarule.engine.cpu.kernels.arguments import (
    INVALID_ORDER_RESULT,
    DataArgs,
    KernelResult,
    ModelArgs,
    ScratchBuffers,
    build_update_config,
    compute_batch_scaling,
    get_parameter_buffers,
    has_invalid_row_index,
    view_data,
)
from deltarule.engine.cpu.layers.optimizer import (
    apply_outer_product_gradient,
    slice_parameter_buffers,
)
from deltarule.engine.cpu.layers.propagation import (
    compute_output_deltas,
    get_dropout,
    propagate_backward,
    propagate_training_rows,
)
from deltarule.engine.cpu.memory.workspace import Workspace, get_gradient_factors
from deltarule.engine.cpu.parallel.partition import StepPartition


@Kernel
def train_online(
    worker_index: int,
    worker_count: int,
    counters: IntArray,
    model: ModelArgs,
    scratch_buffers: ScratchBuffers,
    partition: StepPartition,
    data_args: DataArgs,
    start: int,
    stop: int,
    completed_step_count: int,
) -> KernelResult:
    """Implement `train_minibatches` for dense rows at batch size 1, in a single thread."""
    data, buffers = view_data(model, data_args), get_parameter_buffers(model)
    if start == 0 and has_invalid_row_index(data):
        return INVALID_ORDER_RESULT
    saved_float_mode = get_float_mode()
    set_float_mode(saved_float_mode | FLUSH_SUBNORMALS)
    layers, totals, step_count = model.layers, scratch_buffers.totals, 0
    workspace = Workspace(get_pointer(scratch_buffers.workspaces), 1, 0, 1)
    pack_buffer, row_losses = get_pointer(scratch_buffers.pack_buffers), scratch_buffers.row_losses
    for position in range(start, stop):
        step = completed_step_count + step_count + 1
        scaling = compute_batch_scaling(model, data, position, 1, step)
        if scaling.loss_scale == 0:
            continue
        propagate_training_rows(
            layers, model.embeddings, buffers.weights, workspace, pack_buffer, data, position
        )
        compute_output_deltas(
            layers[-1], workspace, data, position, scaling.loss_scale, get_pointer(row_losses)
        )
        totals[0] += row_losses[0]
        dropout = get_dropout(data, position)
        propagate_backward(
            layers, buffers.weights, workspace, pack_buffer, dropout, partition.is_small_batch
        )
        for index in range(len(layers)):
            layer = layers[index]
            config = build_update_config(model, data_args.learning_rate_scale, scaling, index, 0, 0)
            left, right = get_gradient_factors(layer, workspace)
            views = slice_parameter_buffers(
                layer, buffers, 0, 0, layer.row_count, layer.column_count
            )
            totals[1] += apply_outer_product_gradient(config, left, right, views)
        step_count += 1
    set_float_mode(saved_float_mode)
    return step_count, step_count, totals[0], totals[1]
