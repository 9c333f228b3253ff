"""Checks that a model's indices point at something, and that its constants have their bytes."""

import math
from collections.abc import Iterable, Iterator, Sized

from .codec import flat_bytes
from .enums import TensorType
from .errors import ModelError
from .tables import OMITTED, VERSION, BlockwiseQuantization, Buffer, Model, SubGraph, Tensor
from .values import DTYPES, TYPES, stored_size

MAX_RANK = 64  # NumPy's own limit
MAX_DIMENSION = 2**31 - 1  # a file stores sizes as int32


def validate(model: Model) -> None:
    validate_indices(model)
    for number, graph in enumerate(model.subgraphs):
        for index in range(len(graph.tensors)):
            validate_tensor(model, number, index)


def validate_for_saving(model: Model) -> None:
    """Refuses all that loading would, and data that cannot be what its tensor was meant to hold."""
    if model.version != VERSION:
        raise ModelError(f"the model has schema version {model.version}; only {VERSION} is supported")
    validate(model)
    require_fitting_data(model, trusts_views=False)


def require_fitting_data(model: Model, trusts_views: bool) -> None:
    """A file may hold more bytes than a tensor needs, so no reader would notice float64 given for float32."""
    for tensor, buffer, needed in dense_constants(model):
        assert buffer.data is not None
        dtype, size = getattr(buffer.data, "dtype", None), len(flat_bytes(buffer.data))
        is_excused = size == buffer.padded_size or (trusts_views and isinstance(buffer.data, memoryview))
        if 0 <= needed < size and not is_excused:
            given = f"{size} bytes"
        elif dtype is not None and dtype not in ("uint8", DTYPES[tensor.type]):
            given = f"{dtype} values"
        else:
            continue
        what = f"tensor {tensor.name or ''!r} is {tensor.type}{tensor.shape} and needs {needed} bytes"
        raise ModelError(f"{what}; its buffer has {given}")


def dense_constants(model: Model) -> Iterator[tuple[Tensor, Buffer, int]]:
    """Each constant whose shape sets its size, with its buffer and that size."""
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors):
        buffer = model.buffers[tensor.buffer] if 0 < tensor.buffer < len(model.buffers) else None
        is_dense = tensor.sparsity is None and tensor.type in TYPES and tensor.type != TensorType.STRING
        if buffer and buffer.data is not None and is_dense:
            yield tensor, buffer, stored_size(tensor.type, math.prod(tensor.shape))


def validate_indices(model: Model) -> None:
    """Enough to walk the model's graphs, though not to read its tensors."""
    if not model.subgraphs:
        raise ModelError("the model has no subgraph")
    for index, graph in enumerate(model.subgraphs):
        _check_graph(model, graph, f"subgraph {index}: " if index else "")
    _check_indices([entry.buffer for entry in model.metadata], model.buffers, "metadata", "buffer")
    for signature in model.signature_defs:
        owner = f"signature {signature.signature_key!r}"
        _check_indices([signature.subgraph_index], model.subgraphs, owner, "subgraph")
        aliased = [alias.tensor_index for alias in signature.inputs + signature.outputs]
        _check_indices(aliased, model.subgraphs[signature.subgraph_index].tensors, owner, "tensor")


def validate_tensor(model: Model, subgraph: int, index: int) -> None:
    graph = model.subgraphs[subgraph]
    tensor, prefix = graph.tensors[index], f"subgraph {subgraph}: " if subgraph else ""
    owner = f"{prefix}tensor {index} ({tensor.name or ''!r})"
    _check_tensor(model, tensor, owner)
    _check_quantization(graph, tensor, owner)


def _check_indices(indices: Iterable[int], items: Sized, owner: str, kind: str) -> None:
    for index in indices:
        if not 0 <= index < len(items):
            raise ModelError(f"{owner} refers to {kind} {index}, but there are {len(items)}")


def _check_graph(model: Model, graph: SubGraph, prefix: str) -> None:
    _check_indices([*graph.inputs, *graph.outputs], graph.tensors, f"{prefix}an input or output", "tensor")
    for index, operator in enumerate(graph.operators):
        owner = f"{prefix}op {index}"
        _check_indices([operator.opcode_index], model.operator_codes, owner, "operator code")
        present = [i for i in operator.inputs if i != OMITTED]
        _check_indices([*present, *operator.outputs, *operator.intermediates], graph.tensors, owner, "tensor")


def _check_tensor(model: Model, tensor: Tensor, owner: str) -> None:
    if tensor.type not in TYPES:
        raise ModelError(f"{owner} has the unknown type {int(tensor.type)}")
    if len(tensor.shape) > MAX_RANK:
        raise ModelError(f"{owner} has rank {len(tensor.shape)}, above the limit of {MAX_RANK}")
    if min(tensor.shape, default=0) < 0:
        raise ModelError(f"{owner} has a negative dimension: {tensor.shape}")
    if tensor.buffer:
        _check_indices([tensor.buffer], model.buffers, owner, "buffer")
    data = model.data(tensor)
    if data is None:
        return
    if tensor.is_variable:
        raise ModelError(f"{owner} is a variable, so it may not have data")
    if tensor.sparsity is None and tensor.type != TensorType.STRING:
        needed = stored_size(tensor.type, math.prod(tensor.shape))
        if (size := len(flat_bytes(data))) < needed:
            raise ModelError(
                f"{owner} is {tensor.type}{tensor.shape} and needs {needed} bytes; its buffer has {size}"
            )


def _check_quantization(graph: SubGraph, tensor: Tensor, owner: str) -> None:
    table = tensor.quantization
    if table is None:
        return
    if isinstance(table.details, BlockwiseQuantization):
        named = [table.details.scales, *({table.details.zero_points} - {OMITTED})]
        _check_indices(named, graph.tensors, f"the quantization of {owner}", "tensor")
    scales, axis = len(table.scale), table.quantized_dimension
    if scales and len(table.zero_point) not in (1, scales):
        raise ModelError(f"{owner} has {scales} scales but {len(table.zero_point)} zero points")
    # A vector has one axis whatever the file says: published models give their biases axis 3.
    along = tensor.shape if len(tensor.shape) == 1 else tensor.shape[axis : axis + 1] if axis >= 0 else []
    if scales > 1 and tensor.shape and list(along) != [scales]:
        raise ModelError(f"{owner} has {scales} scales along axis {axis} of shape {tensor.shape}")
