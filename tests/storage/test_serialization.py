import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from deltarule import Network
from deltarule.array_types import FloatArray
from deltarule.engine import EmbeddingSpec, NetworkSpec, ParameterSet
from deltarule.storage.serialization import decode_arrays, encode_arrays


def test_networks_parameters_and_arrays_round_trip():
    embedding = EmbeddingSpec(1, periodic_count=2)
    network = Network.from_spec(NetworkSpec((4, 3), ("logistic",), np.float32, 2.0, embedding))
    vector = np.arange(network.spec.parameter_count, dtype=np.float32)
    network.parameters.load_vector(vector)
    values = network, network.parameters, network.weights[0]
    decoded_network, parameters, weights = msgspec.msgpack.decode(
        msgspec.msgpack.encode(values, enc_hook=encode_arrays),
        type=tuple[Network, ParameterSet | None, FloatArray],
        dec_hook=decode_arrays,
    )
    for decoded in (decoded_network.parameters, parameters):
        assert decoded.spec == network.spec
        assert_array_equal(decoded.to_vector(), vector, strict=True)
    assert_array_equal(weights, network.weights[0], strict=True)


def test_float64_array_is_rejected_instead_of_rounded():
    with pytest.raises(TypeError, match="float64"):
        encode_arrays(np.ones(2))
