"""Bounds on a member's parameters that make it monotonic, as an ordinary dense network.

Every feature and every unit has a sign: 1 if it never decreases as a constrained input moves in its
direction, −1 if it never increases, and 0 if it does not depend on those inputs. The outputs have
the sign 1. A weight from a sign s ≠ 0 to a sign t is zero or has the sign s·t, and other weights
are free. By induction over the layers, a monotonic activation then gives each unit its sign.

With non-negative weights alone, a ReLU network would be convex. The units of sign −1 supply the
concave parts (Sartor, Sinigaglia and Susto, 2025).
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltarule.array_types import IntArray
from deltarule.engine import NUMERIC_EMBEDDING_WIDTH, EmbeddingSpec, NetworkSpec, ParameterSet
from deltarule.model.network import Network
from deltarule.tabular.ensemble.hyperparameters import MemberConfig

DISABLED = 2  # in place of an input's sign: the network must not depend on the input
HIDDEN_UNIT_SIGNS = 1, -1, 0  # repeated over each hidden layer
MIN_PIECEWISE_LINEAR_COUNT = 16


class ParameterBounds(NamedTuple):
    """The least and the greatest value of each parameter."""

    lower: ParameterSet
    upper: ParameterSet

    def clip_parameters(self, parameters: ParameterSet) -> None:
        """Move each of `parameters` to the nearest value within its bounds."""
        vector = parameters.to_vector()
        parameters.load_vector(vector.clip(self.lower.to_vector(), self.upper.to_vector()))


def constrain_config(config: MemberConfig) -> MemberConfig:
    """Return `config` with an activation and some basis functions that are monotonic.

    Muon would move the weights out of their bounds.
    """
    basis_count = max(config.piecewise_linear_count, MIN_PIECEWISE_LINEAR_COUNT)
    activation = "relu" if config.activation == "relu" else "leaky_relu"
    return replace(config, activation=activation, piecewise_linear_count=basis_count, muon=None)


def build_bounds(spec: NetworkSpec, input_signs: IntArray) -> ParameterBounds:
    """Return the bounds within which every output is monotonic in each input with a sign of ±1."""
    embedding = spec.embedding
    assert embedding
    feature_signs = _compute_feature_signs(embedding, input_signs)
    is_disabled = feature_signs == DISABLED
    feature_signs[is_disabled] = 0
    hidden_signs = (np.resize(HIDDEN_UNIT_SIGNS, width) for width in spec.widths[1:-1])
    layer_signs = [feature_signs, *hidden_signs, np.ones(spec.widths[-1], int)]
    is_constrained = input_signs[: embedding.numeric_count] != 0

    def build_bound(direction: int) -> ParameterSet:
        bound = Network.from_spec(spec)
        bound.parameters.load_vector(np.full(spec.parameter_count, direction * np.inf))
        for weights, (source_signs, target_signs) in zip(
            bound.weights, itertools.pairwise(layer_signs), strict=True
        ):
            is_allowed = np.outer(source_signs, target_signs) == direction
            weights[(source_signs[:, None] != 0) & ~is_allowed] = 0
        matrices = bound.embedding_matrices
        assert matrices
        matrices.scales[0, is_disabled] = 0
        periodic_row_count = NUMERIC_EMBEDDING_WIDTH * embedding.periodic_count
        matrices.amplitudes[:periodic_row_count, is_constrained] = 0
        if direction < 0:  # Each piecewise-linear basis function has a fixed, non-negative slope.
            matrices.scales[0, feature_signs != 0] = 0
            matrices.amplitudes[:, is_constrained] = 0
        return bound.parameters

    return ParameterBounds(build_bound(-1), build_bound(1))


def _compute_feature_signs(embedding: EmbeddingSpec, input_signs: IntArray) -> IntArray:
    """Return the sign of the input from which each of the embedding's features derives."""
    numeric_signs = input_signs[: embedding.numeric_count]
    passthrough_signs = input_signs[: embedding.numeric_count + embedding.flag_count]
    signs = np.append(passthrough_signs, np.tile(numeric_signs, NUMERIC_EMBEDDING_WIDTH))
    return np.pad(signs, (0, embedding.feature_count - len(signs)))
