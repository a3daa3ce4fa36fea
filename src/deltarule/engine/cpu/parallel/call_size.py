"""The cost model, and the amount of work per kernel call. Python handles SIGINT between calls."""

from deltarule.engine.cpu.memory.layout import Layout

# The unit of work is one vector multiply-add. A core executes about five per nanosecond.
WORK_PER_CALL = 400_000_000
WORK_PER_NEW_THREAD = 2_000_000  # Enough to amortize starting a thread.
LAYER_WORK = 200  # Per row and layer.
UNIT_WORK = 8  # Per row and vector of units.
NONZERO_WORK = 8  # Per nonzero of a sparse row and vector of weights, which is rarely in cache.
SECONDS_PER_CALL = 0.1


def estimate_forward_work(layout: Layout, mean_nonzero_count: int | None = None) -> int:
    """Estimate the work of one row's forward pass. A training step takes three times as much.

    `mean_nonzero_count` is per row, and is None for dense inputs.
    """
    scalar_work = layout.buffer_length + UNIT_WORK * sum(layout.widths[1:])
    if mean_nonzero_count is not None:
        first_layer = layout.layers[0]
        scalar_work += NONZERO_WORK * mean_nonzero_count * layout.pad_to_vectors(layout.widths[1])
        scalar_work -= int(first_layer["row_count"] * first_layer["weights_stride"])
    return scalar_work // layout.lane_count + LAYER_WORK * len(layout.layers)


class CallSizeTuner:
    """Chooses `items_per_call`, first from the cost model and then from measured durations.

    An item is the caller's unit of work, such as a row or a microbatch. Results do not depend on
    the call size.
    """

    def __init__(self, work_per_item: int) -> None:
        self.items_per_call = max(1, WORK_PER_CALL // work_per_item)

    def record_call(self, item_count: int, seconds: float) -> None:
        """Adjust `items_per_call` after a call that processed `item_count` items in `seconds`."""
        if seconds > SECONDS_PER_CALL:
            self.items_per_call = max(1, item_count // 2)
        elif seconds < SECONDS_PER_CALL / 4 and item_count >= self.items_per_call:
            self.items_per_call *= 2
