"""Time prediction and short fits against a peer: python benchmarks/calls.py [CALL ...]

Each `prepare_` function returns the peer's name, and the calls of deltarule and of the peer.
"""

import logging
import statistics
import warnings
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse
import sklearn.datasets
import sklearn.linear_model
import sklearn.neural_network
from reporting import print_header, print_row
from sklearn.preprocessing import scale
from timing import format_speedup, parse_arguments, print_machine, time_calls
from workloads import WORKLOADS

import deltarule

MIN_ROUND_SECONDS = 0.2
LIBRARIES = deltarule, sklearn.neural_network
DATASETS = "iris", "digits", "diabetes"


def prepare_predict_proba(row_count):
    import onnxruntime
    import skl2onnx

    X, y = WORKLOADS["default"].generate_data()
    peer = sklearn.neural_network.MLPClassifier(max_iter=1).fit(X, y)
    graph = skl2onnx.to_onnx(peer, X[:1], options={"zipmap": False}).SerializeToString()
    session = onnxruntime.InferenceSession(graph)
    model, rows = deltarule.MLPClassifier.from_sklearn(peer), np.resize(X, (row_count, X.shape[1]))
    calls = lambda: model.predict_proba(rows), lambda: session.run(["probabilities"], {"X": rows})
    np.testing.assert_allclose(calls[0](), calls[1]()[0], atol=1e-5)
    return "ONNX Runtime", calls


def prepare_partial_fit():
    X, y = WORKLOADS["default"].generate_data()
    models = [
        library.MLPClassifier().partial_fit(X[:99], y[:99], classes=range(7))
        for library in LIBRARIES
    ]
    return "scikit-learn", [partial(model.partial_fit, X[:1], y[:1]) for model in models]


def prepare_linear_call(class_name, method, row_count):
    X, labels = WORKLOADS["default"].generate_data()
    X, y = X.astype(float), 1.0 * (labels < 3)
    peer_name = {"Perceptron": "Perceptron", "LMS": "SGDRegressor"}[class_name]
    classes = getattr(deltarule, class_name), getattr(sklearn.linear_model, peer_name)
    rows = np.resize(X, (row_count, X.shape[1]))
    arguments = [rows] if method == "predict" else [rows, y[:row_count]]
    models = [estimator_class(max_iter=2).fit(X, y) for estimator_class in classes]
    return "scikit-learn", [partial(getattr(model, method), *arguments) for model in models]


def prepare_fit(X, y, **parameters):
    class_name = "MLPRegressor" if y.dtype.kind == "f" else "MLPClassifier"
    models = [getattr(library, class_name)(random_state=0, **parameters) for library in LIBRARIES]
    return "scikit-learn", [partial(model.fit, X, y) for model in models]


def prepare_dataset_fit(name, **parameters):
    X, y = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True)
    return prepare_fit(scale(X), scale(y) if name == "diabetes" else y, **parameters)


def prepare_sparse_fit():
    """Use 4,000 documents of 100 words, from a Zipf-distributed vocabulary of 20,000."""
    rng = np.random.default_rng(0)
    words = rng.zipf(1.2, (4000, 100)) % 20_000
    rows = np.repeat(np.arange(4000), 100)
    X = scipy.sparse.csr_array((np.full(words.size, 0.1), (rows, words.ravel())), (4000, 20_000))
    return prepare_fit(X, (X @ rng.normal(size=(20_000, 5))).argmax(axis=1), max_iter=3)


def prepare_table_predict(row_count):
    import catboost

    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(10_000, 10))).add_prefix("x")
    categories = {
        f"c{count}": rng.choice([f"level {i}" for i in range(count)], len(X))
        for count in (3, 12, 40)
    }
    signal = X["x0"] * X["x1"] + np.sin(3 * X["x2"]) + (categories["c3"] == "level 0")
    X, y = X.assign(**categories), signal > rng.normal(size=len(X))
    peer = catboost.CatBoostClassifier(
        cat_features=list(categories), verbose=0, allow_writing_files=False
    )
    rows = X.sample(row_count, replace=True, random_state=0)
    models = deltarule.TableClassifier().fit(X, y), peer.fit(X, y)
    return "CatBoost", [partial(model.predict, rows) for model in models]


CALLS = {
    "predict_proba-1": partial(prepare_predict_proba, 1),
    "predict_proba-200000": partial(prepare_predict_proba, 200_000),
    "partial_fit-1": prepare_partial_fit,
    **{f"fit-{name}": partial(prepare_dataset_fit, name) for name in DATASETS},
    **{f"lbfgs-{name}": partial(prepare_dataset_fit, name, solver="lbfgs") for name in DATASETS},
    "fit-sparse": prepare_sparse_fit,
    **{
        f"{name}-{method}-{row_count}": partial(prepare_linear_call, name, method, row_count)
        for name in ("Perceptron", "LMS")
        for method, row_count in (("predict", 1), ("predict", 200_000), ("partial_fit", 1))
    },
    "table-predict-1": partial(prepare_table_predict, 1),
    "table-predict-1000000": partial(prepare_table_predict, 1_000_000),
}


def format_median(times):
    seconds = statistics.median(times)
    return f"{1e6 * seconds:.3g} µs" if seconds < 1e-3 else f"{1e3 * seconds:,.4g} ms"


def main():
    names, round_count = parse_arguments(__doc__, CALLS)
    warnings.simplefilter("ignore")
    logging.getLogger("deltarule").setLevel(logging.ERROR)
    print_machine("onnxruntime", "catboost")
    print_header("call", "deltarule", "peer", "peer's time", "speedup (range)")
    for name in names:
        peer, calls = CALLS[name]()
        times, peer_times = time_calls(calls, round_count, MIN_ROUND_SECONDS)
        speedup = format_speedup(peer_times, times)
        print_row(name, format_median(times), peer, format_median(peer_times), speedup)


if __name__ == "__main__":
    main()
