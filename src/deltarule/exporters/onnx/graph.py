"""Translation of a `Program` into an ONNX model."""

import json
from collections.abc import Sequence

import numpy as np
from onnx import helper

from deltarule.errors import InputError, format_values
from deltarule.exporters.labels import append_invalid_label
from deltarule.exporters.onnx.builder import GraphBuilder, describe_tensor, get_tensor_type
from deltarule.exporters.onnx.fused_multiply_add import emulate_fused_multiply_add
from deltarule.exporters.onnx.level_patterns import generate_weighted_patterns
from deltarule.exporters.onnx.ngrams import emit_ngram_scores
from deltarule.exporters.program import Program
from deltarule.exporters.symbols import Symbol, create_input, sort_topologically
from deltarule.version import __version__

OPSET = 18
OPSET_WITH_TEXT = 20  # for RegexFullMatch
MAX_MODEL_BYTES = 2_100_000_000  # Protocol Buffers allow 2 GiB, which must also hold the metadata
ROW_AXIS = "rows"
# The ONNX operators that take the same operands as their NumPy equivalents.
OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "power": "Pow",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "tanh": "Tanh",
    "sin": "Sin",
    "floor": "Floor",
    "rint": "Round",
    "less": "Less",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
    "isnan": "IsNaN",
    "isinf": "IsInf",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "invert": "Not",
    "maximum": "Max",
    "minimum": "Min",
    "where": "Where",
    "copy": "Identity",
}


def get_input_names(program: Program) -> list[str]:
    """Return the graph's input names: the column names, with "_input" added if empty or in use."""
    column_names = [_replace_surrogates(program_input.name) for program_input in program.inputs]
    used_names = {"", *program.outputs}
    input_names = []
    for name in column_names:
        while name in used_names:
            name += "_input_" if f"{name}_input" in column_names else "_input"
        used_names.add(name)
        input_names.append(name)
    return input_names


def generate_model(program: Program) -> bytes:
    """Return the serialized ONNX model of `program`."""
    input_names = get_input_names(program)
    builder = _SymbolTranslator([*input_names, *program.outputs])
    inputs, bindings = [], {}
    for name, program_input in zip(input_names, program.inputs, strict=True):
        symbol, is_matrix = program_input.symbol, program.has_matrix_input
        shape = symbol.shape if is_matrix else ()
        value_info = describe_tensor(name, symbol.dtype, (ROW_AXIS, *shape))
        value_info.doc_string = _replace_surrogates(program_input.description)
        inputs.append(value_info)
        bindings[symbol] = name if is_matrix else builder.insert_axis(name, 1)

    classes = None if program.classes is None else _to_label_tensor(program.classes)
    outputs, results = [], builder.emit_symbols(list(program.outputs.values()), bindings)
    for (name, symbol), result in zip(program.outputs.items(), results, strict=True):
        dtype, shape = symbol.dtype, symbol.shape
        if name == "label" and classes is not None:
            labels = append_invalid_label(classes)
            class_indices = builder.add_node("Squeeze", result, builder.add_constant([1]))
            result = builder.add_node("Gather", builder.add_constant(labels), class_indices)
            dtype, shape = labels.dtype, ()
        builder.nodes.append(helper.make_node("Identity", [result], [name]))
        outputs.append(describe_tensor(name, dtype, (ROW_AXIS, *shape)))

    _validate_size(builder.byte_count, program)
    has_text = any(program_input.kind == "text" for program_input in program.inputs)
    versions = {"": OPSET_WITH_TEXT if has_text else OPSET} | builder.extra_opsets
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    model = helper.make_model(
        helper.make_graph(builder.nodes, "deltarule", inputs, outputs, builder.initializers),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets[:1]),
        producer_name="deltarule",
        producer_version=__version__,
        doc_string=program.title,
    )
    metadata = {
        "columns": program.column_names,
        "targets": [target for target in program.targets if target],
        "units": program.target_units,
        "quantiles": program.quantile_levels,
        "classes": [] if classes is None else classes.tolist(),
    }
    helper.set_model_props(
        model, {key: json.dumps(values) for key, values in metadata.items() if values}
    )
    content: bytes = model.SerializeToString()
    return content


def _validate_size(byte_count: int, program: Program) -> None:
    if byte_count <= MAX_MODEL_BYTES:
        return
    hint = "Export it as C"
    if names := program.text_column_names:
        hint += f", or train it with fewer of the text columns {format_values(names)}"
    raise InputError(
        f"The model needs {byte_count:,} bytes in ONNX, whose limit is {MAX_MODEL_BYTES:,}. {hint}."
    )


def _replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which are invalid in the UTF-8 strings of Protocol Buffers."""
    return text.encode(errors="replace").decode()


def _to_label_tensor(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind in "biuf":
        return classes
    return np.array([_replace_surrogates(str(label)) for label in classes], object)


class _SymbolTranslator(GraphBuilder):
    """Adds the nodes that compute symbols."""

    def emit_symbols(self, results: Sequence[Symbol], bindings: dict[Symbol, str]) -> list[str]:
        """Add the nodes that compute `results` from the tensors that `bindings` names."""
        names = dict(bindings)
        for symbol in sort_topologically(results):
            if symbol not in names:
                operands = [names[operand] for operand in symbol.operands]
                names[symbol] = self._emit_symbol(symbol, *operands)
        return [names[symbol] for symbol in results]

    def _emit_symbol(self, symbol: Symbol, *operands: str) -> str:
        attribute = symbol.attribute
        match symbol.op:
            case "constant":
                return self.add_constant(attribute, symbol.name)
            case "cast":
                return self.add_node("Cast", *operands, to=get_tensor_type(symbol.dtype))
            case "cos":  # ONNX Runtime 1.22 has Sin for doubles, but not Cos
                right_angle = self.add_constant(np.array(np.pi / 2, symbol.dtype))
                return self.add_node("Sin", self.add_node("Add", *operands, right_angle))
            case "concat" if len(operands) == 1:
                return operands[0]
            case "concat":
                return self.add_node("Concat", *operands, axis=1)
            case "slice":
                start_stop_axis = [attribute], [attribute + symbol.size], [1]
                return self.add_node("Slice", *operands, *map(self.add_constant, start_stop_axis))
            case "take":
                return self.add_node("Gather", *operands, axis=1)
            case "sort":
                return self._emit_sort(operands[0], symbol.size)
            case "expand":
                return self.insert_axis(operands[0], 1)
            case "sum" | "max":
                operator, axes = f"Reduce{symbol.op.title()}", self.add_constant([1])
                return self.add_node(operator, *operands, axes, keepdims=int(attribute))
            case "argmax":
                return self.add_node("ArgMax", *operands, axis=1, keepdims=int(attribute))
            case "all_finite":
                zeros = self.add_node("Sub", *operands, *operands)  # or NaN, where not finite
                total = self.add_node("ReduceSum", zeros, self.add_constant([1]))
                return self.add_node("Not", self.add_node("IsNaN", total))
            case "dense" if attribute:
                return self._emit_exact_dense(symbol.size, *operands)
            case "dense":
                return self.add_node("Gemm", *operands)
            case "gather_rows":
                return self.add_node("Flatten", self.add_node("Gather", *operands), axis=1)
            case "lookup" | "exact_lookup":
                return self._emit_lookup(operands[0], attribute, symbol.op == "exact_lookup")
            case "find_key":
                return self.find_indices(operands[0], attribute)
            case "ngram_scores":
                return emit_ngram_scores(self, operands[0], attribute)
            case "call":
                return self.emit_symbols([attribute.result], {attribute.parameter: operands[0]})[0]
        return self.add_node(OPERATORS[symbol.op], *operands)

    def _emit_sort(self, values: str, width: int) -> str:
        """Add a TopK, with an extra row because ONNX Runtime 1.22 crashes on an empty batch."""
        padded = self.add_node("Pad", values, self.add_constant([0, 0, 1, 0]))
        ordered = self.add_node("TopK", padded, self.add_constant([width]), axis=1, largest=0)
        self.add_output("indices")
        return self.add_node("Slice", ordered, *map(self.add_constant, ([0], [-1], [0])))

    def _emit_lookup(self, text: str, indices_by_key: dict[str, int], is_exact: bool) -> str:
        index = self.add_constant(-1)
        # Without levels, one pattern of weight 0 still gives the result its row axis.
        weighted_patterns = list(generate_weighted_patterns(indices_by_key, is_exact)) or [(0, "")]
        for weight, pattern in weighted_patterns:
            is_match = self.add_node("RegexFullMatch", text, pattern=pattern)
            term = self.add_node("Where", is_match, self.add_constant(weight), self.add_constant(0))
            index = self.add_node("Add", index, term)
        return index

    def _emit_exact_dense(self, unit_count: int, x: str, weights: str, biases: str) -> str:
        """Add a Scan over the inputs of the layer, since Gemm may sum them in any order."""
        bindings = {
            create_input("", 1, float): self.generate_name(stem) for stem in ("sum", "x", "weights")
        }
        with self.collect_subgraph() as body_nodes:
            (result,) = self.emit_symbols([emulate_fused_multiply_add(*bindings)], bindings)
        sums_shape = ROW_AXIS, unit_count
        shapes: list[Sequence[str | int]] = [sums_shape, (ROW_AXIS, 1), (unit_count,), sums_shape]
        *body_inputs, body_output = (
            describe_tensor(name, float, shape)
            for name, shape in zip([*bindings.values(), result], shapes, strict=True)
        )
        body = helper.make_graph(body_nodes, "add_a_term", body_inputs, [body_output])
        row_count = self.add_node("Shape", x, end=1)
        output_shape = self.add_node("Concat", row_count, self.add_constant([unit_count]), axis=0)
        columns = self.insert_axis(self.add_node("Transpose", x), 2)
        initial_sums = self.add_node("Expand", biases, output_shape)
        return self.add_node("Scan", initial_sums, columns, weights, body=body, num_scan_inputs=2)
