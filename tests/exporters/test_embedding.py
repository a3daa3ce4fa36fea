"""The precision of an exported numeric embedding."""

import numpy as np
from numpy.testing import assert_allclose

from deltarule import Network
from deltarule.engine import EmbeddingSpec, NetworkSpec
from deltarule.model.heads import RegressionHead
from deltarule.model.model import History, Model
from deltarule.tables.features.encoders import NumericEncoder


def test_steep_piecewise_linear_basis_loses_no_precision(run_export):
    """Rounding scale · x to float32 would change this basis function by up to 0.016."""
    scale, offset = 200_001.0, -400_002.0
    embedding = EmbeddingSpec(numeric_count=1, piecewise_linear_count=1)
    spec = NetworkSpec((embedding.feature_count, 1), ("identity",), np.float32, embedding=embedding)
    network = Network.from_spec(spec)
    matrices = network.embedding_matrices
    matrices.projections[:, 0] = scale, offset
    matrices.scales[:], matrices.amplitudes[0], network.weights[0][1] = 1, 1, 1
    encoder = NumericEncoder("x", 0, 1, has_missing_indicator=False, clipped=False)
    model = Model((encoder,), (network,), RegressionHead.create_unscaled(1), History())

    x = 2 + np.arange(-10, 11) * 2.0**-22
    assert_allclose(run_export(model, {"x": x})["prediction"][:, 0], scale * x + offset, atol=1e-6)
