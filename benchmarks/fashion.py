"""Train the Fashion-MNIST paper's three MLPs: python benchmarks/fashion.py [DIRECTORY]

Xiao, Rasul and Vollgraf (2017), table 3: standardized pixels, and scikit-learn's defaults.
DIRECTORY holds the four .gz files, by default where Debian's dataset-fashion-mnist puts them.
Each fit is timed once, since scikit-learn's take a minute or more.
"""

import functools
import gzip
import sys
import warnings
from pathlib import Path

import numpy as np
import sklearn.neural_network
from reporting import print_header, print_row
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from timing import print_machine, time_call, validate_environment

import deltarule

warnings.simplefilter("ignore", ConvergenceWarning)

PUBLISHED_ACCURACIES = {("relu", 100): 0.871, ("tanh", 100): 0.868, ("relu", 10): 0.848}
ESTIMATORS = {
    "deltarule": deltarule.MLPClassifier,
    "deltarule, bfloat16": functools.partial(deltarule.MLPClassifier, precision="bfloat16"),
    "scikit-learn": sklearn.neural_network.MLPClassifier,
}


def read_split(directory, split):
    pixels = gzip.decompress((directory / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((directory / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    X = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784)
    return X, np.frombuffer(labels, np.uint8, offset=8)


def main(directory="/usr/share/datasets/fashion-mnist"):
    validate_environment()
    print_machine()
    X, y = read_split(Path(directory), "train")
    X_test, y_test = read_split(Path(directory), "t10k")
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    for estimator_class in ESTIMATORS.values():
        estimator_class(max_iter=1).fit(X[:999], y[:999])  # compiles
    print_header(
        "network", "published", "library", "test accuracy", "epochs", "seconds", "ms/epoch"
    )
    for (activation, width), published in PUBLISHED_ACCURACIES.items():
        for name, estimator_class in ESTIMATORS.items():
            seconds, model = time_call(estimator_class(width, activation, random_state=0).fit, X, y)
            cells = (
                *(f"{activation}, {width}", published, name, f"{model.score(X_test, y_test):.3f}"),
                *(model.n_iter_, f"{seconds:.1f}", f"{1e3 * seconds / model.n_iter_:.0f}"),
            )
            print_row(*cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
