"""Random initial weights for the MLP estimators."""

import math

import numpy as np

from deltarule.engine import NetworkSpec
from deltarule.model.network import Network

MAX_SAMPLES_PER_DRAW = 2**13  # so that a block of samples stays in the cache


def initialize_network(
    spec: NetworkSpec,
    generator: np.random.RandomState,
    variance_scale: float = 6.0,
    bound: float | None = None,
) -> Network:
    """Return a network whose parameters are uniform in ±`bound`.

    The default bound of a layer is √(`variance_scale` / (inputs + outputs)), after Glorot and
    Bengio (2010). The samples are drawn in scikit-learn's order, so a seed gives the same weights.
    """
    network = Network.from_spec(spec)
    for weights, biases in zip(network.weights, network.biases, strict=True):
        input_count, output_count = weights.shape
        limit = math.sqrt(variance_scale / (input_count + output_count)) if bound is None else bound
        rows_per_draw = max(MAX_SAMPLES_PER_DRAW // output_count, 1)
        for start in range(0, input_count, rows_per_draw):
            block = weights[start : start + rows_per_draw]
            block[:] = generator.uniform(-limit, limit, block.shape)
        biases[:] = generator.uniform(-limit, limit, output_count)
    return network
