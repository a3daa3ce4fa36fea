"""Univariate feature screening for very wide tables.

Among thousands of irrelevant inputs, a network memorizes its rows before it finds the useful ones.
"""

import math

import numpy as np

from deltarule.array_types import FloatArray, IntArray
from deltarule.engine import NUMERIC_EMBEDDING_WIDTH, ArrayDataset
from deltarule.model.heads import ClassificationHead, ColumnHead
from deltarule.model.network import Network

MAX_SCREENING_ROWS = 5000
MIN_RETAINED_INPUTS = 5
TRANSITION_WIDTH = 10.0  # the range of z² over which a scale rises from 0 to 1


def screen_inputs(
    network: Network, dataset: ArrayDataset, train_indices: IntArray, head: ColumnHead
) -> None:
    """Set each input's scale from the correlation r of it, or its square, with any target.

    With n rows and m irrelevant inputs, the largest z² = n·r² is about 2·ln m, so the transition
    is centered there.
    """
    embedding, matrices = network.spec.embedding, network.embedding_matrices
    assert embedding
    assert matrices
    stride = -(-len(train_indices) // MAX_SCREENING_ROWS)
    rows = dataset[train_indices[::stride]]
    inputs = rows.inputs[:, : embedding.input_count - embedding.categorical_count]
    targets = rows.targets
    if isinstance(head, ClassificationHead):
        targets = (targets == np.arange(len(head.classes))[-head.output_count :]).astype(np.float32)
    inputs, targets = _standardize_columns(inputs), _standardize_columns(targets)
    products = np.vstack([targets.T @ inputs, targets.T @ _standardize_columns(inputs**2)])
    squared_z_scores = (products**2).max(axis=0) / len(rows)
    noise_threshold = 2 * math.log(max(products.size, 1)) - TRANSITION_WIDTH / 2
    min_retained_score = np.sort(squared_z_scores)[-MIN_RETAINED_INPUTS:].min(initial=math.inf)
    threshold = min(noise_threshold, min_retained_score - 1)
    scales = np.clip((squared_z_scores - threshold) / TRANSITION_WIDTH, 0, 1)
    scales = np.append(scales, np.tile(scales[: embedding.numeric_count], NUMERIC_EMBEDDING_WIDTH))
    matrices.scales[0, : len(scales)] = scales


def _standardize_columns(columns: FloatArray) -> FloatArray:
    centered = columns - columns.mean(axis=0)
    standardized: FloatArray = centered / np.maximum(centered.std(axis=0), 1e-4)
    return standardized
