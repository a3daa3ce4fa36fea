"""Tracing of a model into a symbolic graph, from raw inputs to labels, probabilities or values.

Encoders, activations and heads are not reimplemented here: their NumPy code runs on symbols, which
are typed `Any` wherever they substitute for arrays.

A row is *invalid* if an input, a preactivation or a network output is not finite, apart from a
missing value. Its outputs are NaN and its class index is −1. This is tested explicitly, because
comparisons and argmax discard NaN, as do the maximum and tanh of some ONNX runtimes.
"""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deltarule.array_types import FloatArray
from deltarule.engine import NUMERIC_EMBEDDING_WIDTH, EmbeddingMatrices, EmbeddingSpec
from deltarule.errors import InputError, Option
from deltarule.exporters.inputs import Input, trace_encoders
from deltarule.exporters.labels import INVALID_CLASS_INDEX
from deltarule.exporters.symbols import (
    Symbol,
    apply_dense,
    call_function,
    create_constant,
    create_input,
    find_finite_rows,
    gather_rows,
    look_up_rows,
    sort_topologically,
)
from deltarule.formulas.activations import ACTIVATIONS, SOFTMAX, THRESHOLD_ACTIVATIONS
from deltarule.formulas.bases import BASES
from deltarule.model.heads import ClassificationHead, Head, RegressionHead
from deltarule.model.model import Model
from deltarule.model.network import Network
from deltarule.model.quantiles import QuantileDecoder
from deltarule.model.trends import Extrapolator

# In scale · x + offset, a large offset cancels the product and exposes its rounding error. The
# engine's fused multiply-add has no such error, and neither has a product of float32s in float64.
MAX_FLOAT32_OFFSET = 100


@dataclass(frozen=True)
class Program:
    """The computation that every export format implements.

    Attributes
    ----------
    title : str
        The estimator's name and size.
    inputs : tuple of Input
        One matrix, or the inputs of each column, in the order of the training table.
    outputs : dict
        Either "prediction" and any "quantiles", or "label" and "probabilities". The label is an
        index into `classes` or, for a multilabel model, a 0 or 1 for each label. For an invalid row
        it is `INVALID_CLASS_INDEX`.
    classes : ndarray or None
        The class labels of a single-label classifier.
    column_names : tuple of str
        The names of the columns of a matrix input, if it has any.
    targets : tuple of str
        The names of the target columns.
    target_units : dict
        The unit of each target that has one.
    is_exact : bool
        Whether sums must match the engine's bit for bit, because a threshold follows them.
    quantile_levels : tuple of float
        The output "quantiles" has these for the first target, then for the second, and so on.
    """

    title: str
    inputs: tuple[Input, ...]
    outputs: dict[str, Symbol]
    classes: np.ndarray | None
    column_names: tuple[str, ...]
    targets: tuple[str, ...]
    target_units: dict[str, str]
    is_exact: bool
    quantile_levels: tuple[float, ...]

    @property
    def has_matrix_input(self) -> bool:
        """Whether it takes one numeric matrix, and not the raw columns of a table."""
        return self.inputs[0].kind == "matrix"

    @property
    def text_column_names(self) -> list[str]:
        """The columns that are split into n-grams."""
        symbols = sort_topologically(self.outputs.values())
        return [symbol.attribute.name for symbol in symbols if symbol.op == "ngram_scores"]


def trace_model(
    model: Model, estimator_name: str, use_float32: bool = False, quantiles: ArrayLike = ()
) -> Program:
    """Return the `Program` of `model`. With `use_float32`, its networks are rounded to float32."""
    first_member, head = model.members[0], model.head
    decoder = None
    if np.size(quantiles):
        decoder = QuantileDecoder.from_levels(head, model.residuals, quantiles)
    has_threshold = not set(first_member.activations).isdisjoint(THRESHOLD_ACTIVATIONS)
    is_exact = has_threshold or estimator_name == "Perceptron"
    if is_exact and use_float32:
        raise InputError(
            Option("precision", "float32"),
            " would change the predictions of a perceptron, or of step and sign units, on ties. "
            "Export this model with ",
            Option("precision", "auto"),
            ".",
        )
    dtype = np.dtype(np.float64 if is_exact else np.float32 if use_float32 else first_member.dtype)
    if model.requires_encoding:
        inputs, x, operands = trace_encoders(model, dtype)
    else:
        x = create_input("x", first_member.input_count, dtype)
        inputs, operands = (Input("X", "matrix", x),), None
    if model.trends:  # an export keeps the features in the order of the columns
        extrapolator = Extrapolator(model.trends, model.columns, np.arange(x.size))
        clamped = extrapolator.clamp_inputs(x).assign_name("clamped")
        clamped.set_comment("Beyond its training range, an input follows a linear trend")
        network_outputs = _trace_members(model, clamped, operands, is_exact)
        mean_outputs = np.hstack([network_outputs, extrapolator.compute_outputs(x, clamped)])
    else:
        mean_outputs = _trace_members(model, x, operands, is_exact)
    output_dtype = np.dtype(np.float64) if model.requires_encoding else dtype
    is_ensemble = len(model.members) > 1
    size = f"{len(model.members)} networks" if is_ensemble else _describe_layers(first_member)
    return Program(
        title=f"{estimator_name} ({size})",
        inputs=inputs,
        outputs=_trace_head(head, mean_outputs, output_dtype, is_exact, decoder),
        classes=head.class_array if isinstance(head, ClassificationHead) else None,
        column_names=() if model.requires_encoding else tuple(c.name for c in model.columns),
        targets=head.targets,
        target_units=dict(head.units) if isinstance(head, RegressionHead) else {},
        is_exact=is_exact,
        quantile_levels=decoder.levels if decoder else (),
    )


def _describe_layers(network: Network) -> str:
    return "-".join(map(str, network.widths)) + ", " + ", ".join(dict.fromkeys(network.activations))


def _trace_members(model: Model, x: Symbol, operands: Symbol | None, is_exact: bool) -> Any:
    """Trace each network as a function, and return the weighted mean of their outputs."""
    is_ensemble = len(model.members) > 1
    expanded = x if operands is None else _trace_constructed_features(model, x, operands)
    mean: Any = 0
    weighted_members = zip(model.members, model.effective_member_weights, strict=True)
    for number, (member, weight) in enumerate(weighted_members, 1):
        name = f"network_{number}" if is_ensemble else "network"
        body = functools.partial(_trace_network, model, member, is_exact)
        argument = expanded if member.input_count > model.encoded_width else x
        outputs = call_function(name, _describe_layers(member), body, argument)
        outputs = outputs.assign_name("outputs")
        if number == 1:
            outputs.set_comment("Forward pass")
        mean = (mean + weight * outputs).assign_name("mean" if is_ensemble else "outputs")
    return mean


def _trace_constructed_features(model: Model, x: Symbol, operands: Symbol) -> Symbol:
    """Return the features `x` and the constructed ones, in the order that an embedding takes."""
    order, constructed = model.input_order, model.constructed
    assert order is not None  # `Model` rejects constructed features without one
    numeric_count = order.embedding.numeric_count
    expanded = constructed.expand_inputs(
        x[:, order.permutation], operands, numeric_count, look_up_rows
    )
    symbol: Symbol = expanded.astype(x.dtype).assign_name("expanded")
    names = ", ".join(constructed.list_names(model.columns))
    return symbol.set_comment(f"Constructed features: {names}")


def _trace_network(model: Model, network: Network, is_exact: bool, x: Any) -> Any:
    """Trace `network`. Its outputs are NaN unless every preactivation is finite."""
    dtype, is_finite_by_layer = x.dtype, []
    if network.embedding:
        x = _trace_embedding(model, network, x)
    layers = zip(network.weights, network.biases, network.activations, strict=True)
    for number, (weights, biases, activation) in enumerate(layers, 1):
        name = "outputs" if number == len(network.weights) else f"layer_{number}"
        preactivations: Any = apply_dense(
            x,
            create_constant(weights.astype(dtype), f"weights_{number}"),
            create_constant(biases.astype(dtype), f"biases_{number}"),
            is_exact,
        ).assign_name(name)
        preactivations.set_comment(f"Layer {number}: {len(biases)} {activation} unit(s)")
        is_finite_by_layer.append(find_finite_rows(preactivations))
        if activation == SOFTMAX:
            exponentials: Any = np.exp(preactivations - preactivations.max(axis=1, keepdims=True))
            x = exponentials.assign_name(name) / exponentials.sum(axis=1, keepdims=True)
        else:
            x = ACTIVATIONS[activation].value(np, preactivations, float(network.logistic_slope))
        x = x.assign_name(name)
    is_finite: Any = functools.reduce(operator.and_, is_finite_by_layer)
    return np.where(is_finite, x, np.nan)


def _trace_embedding(model: Model, network: Network, inputs: Any) -> Any:
    """Trace the layer that `EmbeddingSpec` defines, on `inputs` in the order of the columns.

    Inputs that include constructed features are already in the embedding's order.
    """
    embedding, matrices = network.embedding, network.embedding_matrices
    input_order, dtype = model.input_order, inputs.dtype
    assert embedding is not None
    assert matrices is not None
    assert input_order is not None  # `Model` rejects an embedding without one
    is_expanded = inputs.size > model.encoded_width
    permutation = np.arange(inputs.size) if is_expanded else input_order.permutation
    passthrough_count = embedding.numeric_count + embedding.flag_count

    blocks = [inputs[:, permutation[:passthrough_count]]] if passthrough_count else []
    if embedding.numeric_count:
        numeric_indices = permutation[: embedding.numeric_count]
        blocks += _trace_numeric_embedding(embedding, matrices, inputs, numeric_indices)
    if embedding.categorical_count:
        level_indices = inputs[:, permutation[passthrough_count:]].astype(np.int64)
        level_indices += create_constant(input_order.level_offsets, "first_levels")
        level_vectors = create_constant(matrices.levels.astype(dtype), "levels")
        blocks.append(gather_rows(level_vectors, level_indices))
    features: Any = np.hstack(blocks)
    features = features.assign_name("features")
    features = features * create_constant(matrices.scales[0].astype(dtype), "scales")
    return features.assign_name("features")


def _trace_numeric_embedding(
    embedding: EmbeddingSpec,
    matrices: EmbeddingMatrices[FloatArray],
    inputs: Any,
    indices: np.ndarray,
) -> list[Any]:
    """Return Σₖ amplitudeⱼₖ · gₖ(scaleₖ · x + offsetₖ) for each embedding dimension j.

    x is `inputs[:, indices]`, and gₖ is a periodic or a piecewise-linear basis function.
    """
    if not matrices.projections.size:
        return [0 * inputs[:, indices]] * NUMERIC_EMBEDDING_WIDTH

    def create_parameter(values: FloatArray, name: str) -> Any:
        return create_constant(values.astype(inputs.dtype), name)

    dimensions: list[Any] = [0] * NUMERIC_EMBEDDING_WIDTH
    # Each stem is a key of `BASES`, and part of the names of the exported constants.
    for basis, stem, span in (
        ("periodic", "wave", slice(embedding.periodic_count)),
        ("piecewise_linear", "ramp", slice(embedding.periodic_count, None)),
    ):
        scales, offsets = matrices.projections[0::2][span], matrices.projections[1::2][span]
        if not scales.size:
            continue
        x = inputs[:, indices][:, None]
        if np.abs(offsets).max() > MAX_FLOAT32_OFFSET:
            x = x.astype(np.float64)
        z = create_parameter(scales, f"{stem}_rates") * x
        z = (z + create_parameter(offsets, f"{stem}_phases")).astype(inputs.dtype)
        basis_values = BASES[stem].value(np, z).assign_name(basis)
        basis_values.set_comment(f"Numeric embedding: {basis.replace('_', '-')} basis functions")
        for j in range(NUMERIC_EMBEDDING_WIDTH):
            amplitudes = matrices.amplitudes[j::NUMERIC_EMBEDDING_WIDTH][span]
            terms = create_parameter(amplitudes, f"{stem}_heights_{j + 1}") * basis_values
            dimensions[j] += terms.sum(axis=1).assign_name(f"{basis}_sum_{j + 1}")
    return dimensions


def _trace_head(
    head: Head, outputs: Any, dtype: np.dtype[Any], is_exact: bool, decoder: QuantileDecoder | None
) -> dict[str, Symbol]:
    """Return `Program.outputs`. An exact classifier gives its predicted class probability 1."""
    is_valid: Any = find_finite_rows(outputs).assign_name("is_valid")

    def mask_invalid_rows(values: Any, fill_value: float, name: str) -> Symbol:
        masked: Any = np.where(is_valid, values, fill_value)
        symbol: Symbol = masked.assign_name(name)
        return symbol

    decoded: Any = head.decode_outputs(outputs)
    if isinstance(head, RegressionHead):
        results = {"prediction": mask_invalid_rows(decoded.astype(dtype), np.nan, "prediction")}
        if decoder:
            quantiles = np.hstack(decoder.decode_by_target(outputs))
            results["quantiles"] = mask_invalid_rows(quantiles, np.nan, "quantiles")
        return results
    probabilities: Any = head.to_probabilities(decoded)
    label: Any = head.select_classes(decoded, keepdims=True)
    if is_exact and isinstance(head, ClassificationHead):
        probabilities = label == np.arange(decoded.size)
    return {
        "label": mask_invalid_rows(label, INVALID_CLASS_INDEX, "label"),
        "probabilities": mask_invalid_rows(probabilities.astype(dtype), np.nan, "probabilities"),
    }
