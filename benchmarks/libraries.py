"""One complete fit in each library, from NumPy arrays to trained weights.

Each function takes (workload, X, y, epoch_count) and returns its last epoch's mean loss, which
shows that they solved the same problem. All shuffle every epoch, except in full-batch training.
PyTorch and JAX do not compute the L2 penalty.
"""

import contextlib
import functools
from dataclasses import replace
from itertools import pairwise

import jax
import numpy as np
import optax
import sklearn.neural_network
import torch
from workloads import LEARNING_RATE, MOMENTUM, fit_estimator

import deltarule

SKLEARN_ACTIVATIONS = "identity", "logistic", "tanh", "relu"
# Each activation's PyTorch and JAX implementations.
ACTIVATIONS = {
    "identity": (lambda v: v, lambda v: v),
    "logistic": (torch.sigmoid_, jax.nn.sigmoid),
    "tanh": (torch.tanh_, jax.nn.tanh),
    "relu": (torch.relu_, jax.nn.relu),
    "leaky_relu": (torch.nn.functional.leaky_relu_, jax.nn.leaky_relu),
    "gelu": (functools.partial(torch.nn.functional.gelu, approximate="tanh"), jax.nn.gelu),
    "silu": (torch.nn.functional.silu, jax.nn.silu),
    "softplus": (torch.nn.functional.softplus, jax.nn.softplus),
    "exp": (torch.exp_, jax.numpy.exp),
}


def fit_torch(workload, X, y, epoch_count):
    torch.manual_seed(0)
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    layers = [torch.nn.Linear(*shape, dtype=X.dtype) for shape in pairwise(workload.widths)]
    parameters = torch.nn.ModuleList(layers).parameters()
    if workload.solver == "adam":
        optimizer = torch.optim.Adam(parameters, LEARNING_RATE, fused=True)
    else:
        optimizer = torch.optim.SGD(parameters, LEARNING_RATE, MOMENTUM, fused=True)

    def compute_loss(x, y_batch):
        for layer in layers[:-1]:
            x = ACTIVATIONS[workload.activation][0](layer(x))
        if workload.is_classification:
            return torch.nn.functional.cross_entropy(layers[-1](x), y_batch)
        return torch.nn.functional.mse_loss(layers[-1](x), y_batch) / 2

    def iterate_batches():
        if workload.batch_size == len(X):
            return [(X, y)]
        batches = torch.randperm(len(X)).split(workload.batch_size)
        return ((X.index_select(0, indices), y.index_select(0, indices)) for indices in batches)

    for _ in range(epoch_count):
        losses = []
        for batch in iterate_batches():
            optimizer.zero_grad()
            with torch.autocast("cpu") if workload.bfloat16 else contextlib.nullcontext():
                loss = compute_loss(*batch)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return np.mean(losses)


@functools.cache
def build_jax_epoch(workload):
    """Return the optimizer and a jitted epoch. The cache keeps compilation out of timed fits."""
    optimizer = (
        optax.adam(LEARNING_RATE)
        if workload.solver == "adam"
        else optax.sgd(LEARNING_RATE, MOMENTUM)
    )

    def multiply(x, weights):
        if workload.bfloat16:
            x, weights = x.astype("bfloat16"), weights.astype("bfloat16")
        return jax.numpy.dot(x, weights, preferred_element_type=workload.dtype)

    def compute_loss(layers, x, y_batch):
        for weights, biases in layers[:-1]:
            x = ACTIVATIONS[workload.activation][1](multiply(x, weights) + biases)
        outputs = multiply(x, layers[-1][0]) + layers[-1][1]
        if workload.is_classification:
            return optax.softmax_cross_entropy_with_integer_labels(outputs, y_batch).mean()
        return optax.l2_loss(outputs, y_batch).mean()

    def run_step(state, x, y_batch):
        layers, optimizer_state = state
        loss, gradient = jax.value_and_grad(compute_loss)(layers, x, y_batch)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state)
        return (optax.apply_updates(layers, updates), optimizer_state), loss

    @functools.partial(jax.jit, donate_argnums=0)
    def run_epoch(state, X, y, batches):
        if batches is None:
            return run_step(state, X, y)
        state, losses = jax.lax.scan(
            lambda old, rows: run_step(old, X[rows], y[rows]), state, batches
        )
        return state, losses.mean()

    return optimizer, run_epoch


def fit_jax(workload, X, y, epoch_count):
    rng = np.random.default_rng(0)
    optimizer, run_epoch = build_jax_epoch(workload)
    layers, batches = [], None
    for fan_in, fan_out in pairwise(workload.widths):
        bound = np.sqrt(6 / (fan_in + fan_out))
        matrix = rng.uniform(-bound, bound, (1 + fan_in, fan_out)).astype(workload.dtype)
        layers.append((matrix[1:], matrix[0]))
    with jax.enable_x64(workload.dtype == "float64"):
        layers, X, y = jax.device_put((layers, X, y.astype(np.int32) if y.ndim == 1 else y))
        state = layers, optimizer.init(layers)
        for _ in range(epoch_count):
            if workload.batch_size < len(X):
                indices = rng.permutation(len(X)).astype(np.int32)
                batches = indices.reshape(-1, workload.batch_size)
            state, loss = run_epoch(state, X, y, batches)
        return float(loss)


FIT_FUNCTIONS = {
    "deltarule": functools.partial(fit_estimator, deltarule),
    "scikit-learn": functools.partial(fit_estimator, sklearn.neural_network),
    "PyTorch": fit_torch,
    "JAX": fit_jax,
}


def wrap_in_bfloat16(fit):
    return lambda workload, *arguments: fit(replace(workload, bfloat16=True), *arguments)


BFLOAT16_FIT_FUNCTIONS = {
    f"{name} bf16": wrap_in_bfloat16(fit)
    for name, fit in FIT_FUNCTIONS.items()
    if name != "scikit-learn"
}
