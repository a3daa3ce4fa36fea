"""Boolean functions, and a brute-force oracle for those that are linearly separable."""

import functools
import itertools

import numpy as np


def build_binary_inputs(input_count):
    """Return all 2^input_count rows of zeros and ones, in counting order."""
    return np.array(list(itertools.product((0, 1), repeat=input_count)))


@functools.cache
def enumerate_threshold_functions(input_count):
    """Map the outputs of each threshold function to the minimum Σ|w| that computes it.

    It tries every integer weight from −3 to 3, which suffices for up to four inputs.
    """
    X, min_norms = build_binary_inputs(input_count), {}
    weight_vectors = itertools.product(range(-3, 4), repeat=input_count)
    for weights in sorted(weight_vectors, key=lambda weights: sum(map(abs, weights))):
        sums = X @ weights
        for threshold in range(sums.min(), sums.max() + 2):
            min_norms.setdefault(tuple((1 * (sums >= threshold)).tolist()), sum(map(abs, weights)))
    return min_norms
