"""The networks that are timed, and their synthetic training data."""

import warnings
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.exceptions import ConvergenceWarning

warnings.simplefilter("ignore", ConvergenceWarning)  # every fit runs a fixed number of epochs

LEARNING_RATE, MOMENTUM, L2_PENALTY = 0.001, 0.9, 0.0001


@dataclass(frozen=True)
class Workload:
    widths: tuple[int, ...]
    batch_size: int  # divides row_count
    solver: str  # "adam", or "sgd" with momentum
    row_count: int
    epoch_count: int
    target_speedup: float | None = None  # over the fastest peer
    bfloat16_target_speedup: float | None = None
    bfloat16: bool = False
    activation: str = "relu"
    dtype: str = "float32"
    is_classification: bool = True  # softmax cross-entropy; otherwise squared error

    @property
    def flops_per_row(self):
        """The forward, backward and gradient products. The inputs need no backward product."""
        sizes = [fan_in * fan_out for fan_in, fan_out in pairwise(self.widths)]
        return 2 * (3 * sum(sizes) - sizes[0])

    def generate_data(self):
        """Return normal inputs, and targets from a random linear function with noise."""
        rng = np.random.default_rng(0)
        input_count, output_count = self.widths[0], self.widths[-1]
        X = rng.standard_normal((self.row_count, input_count), self.dtype)
        scores = X @ rng.standard_normal((input_count, output_count)) / np.sqrt(input_count)
        scores = 3 * scores + rng.gumbel(size=scores.shape)
        if not self.is_classification:
            return X, (scores / 3).astype(self.dtype)
        labels = scores.argmax(axis=1)
        labels[:output_count] = range(output_count)  # every class must occur
        return X, labels


WORKLOADS = {
    "online": Workload((16, 32, 26), 1, "sgd", 20_000, 10, 6),
    "tiny": Workload((8, 32, 16, 4), 32, "adam", 32_000, 30, 6),
    "default": Workload((54, 100, 7), 200, "adam", 50_000, 20, 3.5),
    "table": Workload((64, 256, 256, 256, 2), 256, "adam", 25_600, 5, 1.8, 2.6),
    "image": Workload((784, 128, 10), 128, "adam", 32_000, 5, 1.8, 2.4),
    "wide": Workload((784, 1024, 1024, 10), 512, "adam", 10_240, 3, 1.25, 2),
    "simplechains": Workload(
        (4, 32, 16, 4), 10_000, "adam", 10_000, 500, activation="tanh", is_classification=False
    ),
}


def fit_estimator(library, workload, X, y, epoch_count):
    """Fit the MLP of deltarule or scikit-learn, and return its last loss."""
    # These two sum the squared error over the outputs, and the other peers average it.
    is_summed = workload.solver == "sgd" and not workload.is_classification
    model = (library.MLPClassifier if workload.is_classification else library.MLPRegressor)(
        hidden_layer_sizes=workload.widths[1:-1],
        activation=workload.activation,
        solver=workload.solver,
        batch_size=workload.batch_size,
        learning_rate_init=LEARNING_RATE / workload.widths[-1] if is_summed else LEARNING_RATE,
        momentum=MOMENTUM,
        nesterovs_momentum=False,
        alpha=L2_PENALTY,
        max_iter=epoch_count,
        n_iter_no_change=epoch_count,
        shuffle=workload.batch_size < len(X),
        random_state=0,
        **{"precision": "bfloat16"} if workload.bfloat16 else {},
    )
    return model.fit(X, y[:, 0] if y.shape[1:] == (1,) else y).loss_
