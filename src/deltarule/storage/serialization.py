"""msgspec hooks that let a checkpoint hold float32 arrays, parameter sets and networks.

Parameters are encoded as they are pickled: as a specification and plain matrices, without the
padding, which depends on the processor.
"""

from typing import Any

import msgspec
import numpy as np

from deltarule.engine import EmbeddingSpec, NetworkSpec, ParameterSet
from deltarule.model.network import Network


class _EncodedArray(msgspec.Struct, array_like=True):
    shape: tuple[int, ...]
    data: bytes  # little-endian float32


class _EncodedParameters(msgspec.Struct, array_like=True):
    widths: tuple[int, ...]
    activations: tuple[str, ...]
    logistic_slope: float
    embedding: EmbeddingSpec | None
    matrices: list[np.ndarray]


def encode_arrays(value: np.ndarray | ParameterSet | Network) -> msgspec.Struct:
    """Convert `value` to a struct, as the `enc_hook` of a MessagePack encoder."""
    if isinstance(value, np.ndarray):
        return _EncodedArray(
            value.shape, value.astype("<f4", casting="equiv", copy=False).tobytes()
        )
    parameters, spec = value.parameters if isinstance(value, Network) else value, value.spec
    return _EncodedParameters(
        spec.widths, spec.activations, spec.logistic_slope, spec.embedding, parameters.to_matrices()
    )


def decode_arrays(expected_type: Any, encoded: Any) -> np.ndarray | ParameterSet | Network:
    """Invert `encode_arrays`, as the `dec_hook` of a MessagePack decoder."""
    if expected_type not in (Network, ParameterSet):
        array = msgspec.convert(encoded, _EncodedArray)
        return np.frombuffer(array.data, "<f4").reshape(array.shape).copy()
    fields = msgspec.convert(encoded, _EncodedParameters, dec_hook=decode_arrays)
    network = Network.from_spec(
        NetworkSpec(
            fields.widths, fields.activations, np.float32, fields.logistic_slope, fields.embedding
        )
    )
    network.parameters.load_matrices(fields.matrices)
    return network if expected_type is Network else network.parameters
