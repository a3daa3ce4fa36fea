"""The partitioning of weight matrices into blocks."""

import numpy as np
import pytest

from deltarule.engine import NetworkSpec, get_backend
from deltarule.engine.cpu.parallel.partition import partition_weights


@pytest.mark.parametrize("thread_count", [1, 2, 8, 64])
@pytest.mark.parametrize("widths", [(64, 256, 256, 256, 2), (784, 1024, 1024, 10), (5000, 3, 700)])
def test_weight_blocks_cover_each_weight_once_and_are_balanced(widths, thread_count):
    spec = NetworkSpec(widths, ["relu"] * (len(widths) - 1), np.float32)
    parameters = get_backend("cpu").allocate_parameters(spec)
    layout, matrices = parameters.layout, parameters.to_matrices()
    blocks, _ = partition_weights(layout, False, thread_count)
    for group, row, column, row_count, column_count, *_ in blocks.tolist():
        stored = matrices[group].T if layout.layers[group]["is_transposed"] else matrices[group]
        stored[row : row + row_count, column : column + column_count] += 1
    assert all((matrix == 1).all() for matrix in matrices)
    if widths[1] > 3:
        sizes = blocks["row_count"] * blocks["column_count"]
        assert sizes.max() <= 1.5 * sizes.sum() / thread_count
