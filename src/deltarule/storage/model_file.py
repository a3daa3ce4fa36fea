"""Reads and writes a model as one safetensors file with JSON metadata. See `docs/model-file.md`."""

import functools
import hashlib
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from deltarule.errors import InputError
from deltarule.model.constructed import CategoryCross, ConstructedFeatures
from deltarule.model.model import Model
from deltarule.model.network import Network
from deltarule.storage.atomic import write_atomically
from deltarule.storage.schema import (
    DESCRIPTION_TENSOR_NAME,
    FORMAT_VERSION,
    METADATA_KEY,
    RARE_HASHES_FIELD,
    RESIDUALS_TENSOR_NAME,
    STATE_TENSOR_PREFIX,
    Envelope,
    Origin,
    StoredCross,
    StoredEmbedding,
    StoredMember,
    StoredModel,
    format_cross_tensor_names,
    format_embedding_tensor_names,
    format_layer_tensor_name,
    format_rare_tensor_name,
)
from deltarule.tables.features.encoders import Encoder, TextEncoder
from deltarule.tables.features.encoders.categorical import HASH_DTYPE, CategoricalEncoder

Tensors: TypeAlias = dict[str, NDArray[Any]]

# A longer description, from long labels or many levels, is a tensor. safetensors limits its header
# to 100 MB, in which each character of the description may be escaped.
MAX_INLINE_DESCRIPTION_BYTES = 10_000_000


def write_model(path: Path, model: Model, origin: Origin) -> None:
    """Write `model` to `path` atomically, after verifying that the content can be read back."""
    tensors = _collect_tensors(model)
    try:
        description = msgspec.json.encode(_describe_model(model, origin))
        if _build_model(description, tensors)[0].head != model.head:
            raise TypeError("class labels must be strings, numbers or booleans")
    except (TypeError, ValueError) as error:
        raise InputError(f"This model cannot be saved: {error}.") from error
    checksum = compute_checksum(description, tensors)
    if len(description) > MAX_INLINE_DESCRIPTION_BYTES:
        tensors[DESCRIPTION_TENSOR_NAME], description = (
            np.frombuffer(description, np.uint8),
            b"null",
        )
    envelope = Envelope(FORMAT_VERSION, checksum, msgspec.Raw(description))
    metadata = {METADATA_KEY: msgspec.json.encode(envelope).decode()}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


def read_model(path: Path) -> tuple[Model, Origin]:
    """Read a model file and validate all of it, because the kernels do not check bounds."""
    path.open("rb").close()  # Raises the operating system's error, which names the cause.
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if METADATA_KEY not in metadata:
                raise ValueError("it has no deltarule metadata")
            envelope = msgspec.json.decode(metadata[METADATA_KEY], type=Envelope)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if envelope.version <= FORMAT_VERSION:
            description = bytes(tensors.pop(DESCRIPTION_TENSOR_NAME, envelope.model))
            if envelope.version < 1 or envelope.sha256 != compute_checksum(description, tensors):
                raise ValueError("its checksum does not match")
            return _build_model(description, tensors)
    except (safetensors.SafetensorError, TypeError, ValueError, OSError) as error:
        raise InputError(
            f"{path} is damaged, or is not a deltarule model ({error}). Check the path, restore "
            "the file from a copy, or train again."
        ) from error
    raise InputError(
        f"{path} has format version {envelope.version}, but this deltarule reads versions up to "
        f"{FORMAT_VERSION}. Upgrade deltarule."
    )


def compute_checksum(description: bytes, tensors: Tensors) -> str:
    """Return the SHA-256 of `description` and of each tensor's name, dtype, shape and data."""
    digest = hashlib.sha256(description)
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.astype(tensor.dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()


def _collect_tensors(model: Model) -> Tensors:
    """Return all the arrays of `model` by stored name, contiguous and without padding."""
    tensors: Tensors = {
        STATE_TENSOR_PREFIX + key: tensor for key, tensor in model.state_tensors.items()
    }
    for index, member in enumerate(model.members):
        for layer, (weights, biases) in enumerate(zip(member.weights, member.biases, strict=True)):
            tensors[format_layer_tensor_name(index, layer, "weights")] = weights
            tensors[format_layer_tensor_name(index, layer, "biases")] = biases
        if member.embedding_matrices:
            names = format_embedding_tensor_names(index)
            tensors.update(zip(names, member.embedding_matrices, strict=True))
    for index, column in enumerate(model.columns):
        if isinstance(column, CategoricalEncoder) and column.rare_hashes:
            tensors[format_rare_tensor_name(index)] = np.frombuffer(column.rare_hashes, HASH_DTYPE)
        elif isinstance(column, TextEncoder):
            for field, dtype in column.ARRAY_DTYPES.items():
                if data := getattr(column, field):
                    tensors[_format_text_tensor_name(index, field)] = np.frombuffer(data, dtype)
    for index, cross in enumerate(model.constructed.crosses):
        tensors.update(
            zip(format_cross_tensor_names(index), (cross.keys, cross.table), strict=True)
        )
    if model.residuals is not None:
        tensors[RESIDUALS_TENSOR_NAME] = model.residuals
    return {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}


def _format_text_tensor_name(column_index: int, field: str) -> str:
    return f"columns.{column_index}.{field}"


def _remove_arrays(column: Encoder) -> Encoder:
    """Return `column` without the fields that are stored as tensors."""
    if isinstance(column, CategoricalEncoder):
        return msgspec.structs.replace(column, rare_hashes=b"")
    if isinstance(column, TextEncoder):
        return msgspec.structs.replace(column, **dict.fromkeys(column.ARRAY_DTYPES, b""))
    return column


def _describe_model(model: Model, origin: Origin) -> StoredModel:
    members = tuple(
        StoredMember(
            member.activations,
            float(member.logistic_slope),
            StoredEmbedding.from_spec(member.embedding) if member.embedding else None,
        )
        for member in model.members
    )
    return StoredModel(
        columns=tuple(map(_remove_arrays, model.columns)),
        members=members,
        head=model.head,
        history=model.history,
        excluded_columns=dict(model.excluded_columns),
        origin=origin,
        file_layout=model.file_layout,
        member_weights=model.member_weights,
        target_sentinels=model.target_sentinels,
        column_names=model.column_names,
        weight_column=model.weight_column,
        trends=model.trends,
        operands=model.constructed.operands,
        arithmetic=model.constructed.arithmetic,
        crosses=tuple(
            StoredCross(cross.left, cross.right, cross.right_code_count)
            for cross in model.constructed.crosses
        ),
    )


def _build_model(description: bytes, tensors: Tensors) -> tuple[Model, Origin]:
    """Build a model, or raise `ValueError` if the description and the tensors are inconsistent."""
    remaining = dict(tensors)
    stored = _decode_description(description, remaining)
    crosses = tuple(_build_cross(*pair, remaining) for pair in enumerate(stored.crosses))
    if any(tensor.dtype not in (np.float32, np.float64) for tensor in remaining.values()):
        raise ValueError("its tensors must be float32 or float64")
    if not all(np.isfinite(tensor).all() for tensor in remaining.values()):
        raise ValueError("its tensors must be finite")
    members = tuple(
        _build_network(index, member, remaining) for index, member in enumerate(stored.members)
    )
    state_tensors = {
        name.removeprefix(STATE_TENSOR_PREFIX): remaining.pop(name)
        for name in tensors
        if name.startswith(STATE_TENSOR_PREFIX)
    }
    residuals = remaining.pop(RESIDUALS_TENSOR_NAME, None)
    if remaining:
        raise ValueError(f"it has an unexpected tensor, {min(remaining)!r}")
    model = Model(
        columns=stored.columns,
        members=members,
        head=stored.head,
        history=stored.history,
        excluded_columns=stored.excluded_columns,
        state_tensors=state_tensors,
        file_layout=stored.file_layout,
        member_weights=stored.member_weights,
        residuals=residuals,
        target_sentinels=stored.target_sentinels,
        column_names=stored.column_names,
        weight_column=stored.weight_column,
        trends=stored.trends,
        constructed=ConstructedFeatures(stored.operands, stored.arithmetic, crosses),
    )
    return model, stored.origin


def _decode_description(description: bytes, tensors: Tensors) -> StoredModel:
    """Decode `description` with its columns' arrays, and remove those from `tensors`."""
    fields = msgspec.json.decode(description, type=dict[str, Any])
    fields["columns"] = msgspec.convert(fields.get("columns"), list[dict[str, Any]])
    for index, column in enumerate(fields["columns"]):
        # Format 2 lists the hashes in the description.
        listed = msgspec.convert(column.pop(RARE_HASHES_FIELD, []), list[int])
        hashes = tensors.pop(format_rare_tensor_name(index), np.array(listed))
        if hashes.size:
            column[RARE_HASHES_FIELD] = hashes.astype(HASH_DTYPE).tobytes()
        for field, dtype in TextEncoder.ARRAY_DTYPES.items():
            if (tensor := tensors.pop(_format_text_tensor_name(index, field), None)) is not None:
                column[field] = tensor.astype(dtype, casting="equiv").tobytes()
    return msgspec.convert(fields, StoredModel)


def _pop_tensor(tensors: Tensors, name: str) -> NDArray[Any]:
    if name not in tensors:
        raise ValueError(f"the tensor {name} is missing")
    return tensors.pop(name)


def _build_cross(index: int, cross: StoredCross, tensors: Tensors) -> CategoryCross:
    """Build the cross at `index`, and remove its tensors from `tensors`."""
    keys, table = (_pop_tensor(tensors, name) for name in format_cross_tensor_names(index))
    if keys.dtype != np.int32 or table.dtype != np.float32 or not np.isfinite(table).all():
        raise ValueError(f"cross {index} must have int32 keys and a finite float32 table")
    return CategoryCross(cross.left, cross.right, cross.right_code_count, keys, table)


def _build_network(index: int, member: StoredMember, tensors: Tensors) -> Network:
    """Build the member at `index`, and remove the tensors that it uses from `tensors`."""
    pop_tensor = functools.partial(_pop_tensor, tensors)
    layers = range(len(member.activations))
    weights = [pop_tensor(format_layer_tensor_name(index, layer, "weights")) for layer in layers]
    biases = [pop_tensor(format_layer_tensor_name(index, layer, "biases")) for layer in layers]
    network = Network.from_weights(weights, biases, member.activations, member.logistic_slope)
    if member.embedding is None:
        return network
    matrices = [pop_tensor(name) for name in format_embedding_tensor_names(index)]
    return network.prepend_embedding(member.embedding.to_spec(), matrices)
