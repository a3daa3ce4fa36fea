"""Draw the manual's figures: python docs/draw.py [OUTPUT_DIRECTORY]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from deltarule import (
    MLPClassifier,
    Network,
    Perceptron,
    ThresholdUnit,
    datasets,
    plot,
    separability,
)

output_directory = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("images")


def create_axes_pair():
    return plt.subplots(1, 2, figsize=(8.4, 3.7), layout="constrained")[1]


def save_figure(ax, name):
    ax.figure.savefig(output_directory / f"{name}.png", dpi=90, metadata={"Software": None})
    plt.close(ax.figure)


X, y_xor = datasets.gate("XOR")
y_or = datasets.gate("OR")[1]

left, right = create_axes_pair()
plot.certificate(separability(X, y_or), X, y_or, ax=left)
save_figure(plot.certificate(separability(X, y_xor), X, y_xor, ax=right), "certificates")

OR, NAND, AND = map(ThresholdUnit.gate, ("OR", "NAND", "AND"))
weights = [np.column_stack([OR.weights, NAND.weights]), AND.weights[:, None]]
xor_network = Network.from_weights(weights, [[OR.bias, NAND.bias], [AND.bias]], ["step", "step"])
left, right = create_axes_pair()
plot.regions(xor_network, X, y_xor, ax=left)
save_figure(plot.hidden(xor_network, X, y_xor, ax=right), "xor")

model = Perceptron(record="update").fit(X, y_or)
left, right = create_axes_pair()
plot.updates(model, X, y_or, ax=left)
save_figure(plot.curves(model, ax=right), "perceptron")

network = Network.from_weights(
    [[[0.5, -0.4], [0.3, 0.8]], [[1.0], [-1.0]]], [[0.1, -0.2], [0.2]], ["logistic", "logistic"]
)
save_figure(plot.network(network, network.trace([1, 0], [1], learning_rate=0.5)), "trace")

(X, y), (X_val, y_val) = (datasets.double_moon(400, -4, seed=seed) for seed in (0, 1))
model = MLPClassifier(
    4, "tanh", learning_rate_init=0.03, batch_size=40, max_iter=150, tol=None, random_state=0
)
model.fit(X / 10, y, X_val=X_val / 10, y_val=y_val)
left, right = create_axes_pair()
plot.regions(model, X / 10, y, ax=left)
save_figure(plot.curves(model, ax=right), "moons")
