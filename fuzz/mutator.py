"""Damages a model, in its bytes or in its structure.

Most changes to the structure keep the file well-formed, so that they get past the reader and reach
the prepare rules and the kernels.
"""

import copy
import math
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from random import Random
from typing import Any

import numpy as np

import oneop
from oneop import Model, Op, TensorType
from oneop.kernels.node.attributes import read_attributes, write_attributes
from oneop.schema.options.unions import BUILTIN_OPTIONS_2, options_table
from oneop.schema.tables import Buffer, Operator, QuantizationParameters, SubGraph, Tensor
from oneop.schema.values import DTYPES, stored_size

SMALL = (-2, -1, -1, 0, 0, 1, 1, 2, 2, 3, 4, 5, 7, 8)
LARGE = (-(2**31), -65536, -129, 31, 32, 64, 127, 128, 255, 256, 1000, 4096, 32767, 65536, 2**24, 2**31 - 1)
REALS = (0.0, -0.0, -1.0, 1.0, 0.5, 1e-45, 1e-30, 1e-9, 1e9, 1e30, 3.4e38, math.inf, -math.inf, math.nan)
_LARGEST_REFILL = 1 << 16  # bytes


def mutate(content: bytes, random: Random) -> bytes:
    if random.random() < 0.15:
        return _mutate_bytes(content, random)
    for _ in range(random.choice((1, 1, 1, 2, 2, 3, 5))):
        try:
            model = oneop.load(content)
        except oneop.ModelError:
            break
        graph = random.choice(model.subgraphs)
        if graph.tensors and graph.operators:
            random.choice(_MUTATIONS)(model, graph, random)
        try:
            content = model.to_bytes()
        except oneop.ModelError:
            continue  # a value too wide for its field
    return content


def integer(random: Random) -> int:
    return random.choice(SMALL if random.random() < 0.65 else LARGE)


def _mutate_bytes(content: bytes, random: Random) -> bytes:
    data = bytearray(content)
    for _ in range(random.choice((1, 1, 2, 4, 16))):
        at, kind = random.randrange(len(data) or 1), random.random()
        if kind < 0.05:
            del data[at : random.choice((at + 1, at + 4, len(data)))]
        elif kind < 0.5:
            data[at : at + 1] = bytes([random.choice((0, 1, 127, 128, 255, random.randrange(256)))])
        elif kind < 0.9:
            data[at & ~3 : (at & ~3) + 4] = struct.pack("<i", integer(random))
        else:
            source = random.randrange(len(data) or 1) & ~3
            data[at & ~3 : (at & ~3) + 8] = data[source : source + 8]
    return bytes(data)


def _changed(value: Any, random: Random) -> Any:
    """Another value of the same kind."""
    if isinstance(value, list):
        items, at, kind = list(value), random.randrange(len(value) or 1), random.random()
        if not items or kind < 0.2:
            items.insert(at, copy.deepcopy(random.choice(items)) if items else integer(random))
        elif kind < 0.35:
            del items[at : random.choice((at + 1, at + 1, None))]
        elif kind < 0.45:
            random.shuffle(items)
        elif not is_dataclass(items[at]):
            items[at] = _changed(items[at], random)
        return items
    if isinstance(value, bool):
        return not value
    if isinstance(value, Op | TensorType):
        return random.choice(list(type(value)))
    if isinstance(value, int):
        return random.choice((integer(random), integer(random), value - 1, value + 1))
    if isinstance(value, float):
        return random.choice((*REALS, value * 2, value / 1000, value * 1000))
    if isinstance(value, bytes | memoryview):
        return _mutate_bytes(bytes(value), random)
    return random.choice(("", "\x1b[2J\0", None)) if isinstance(value, str) else None


def _tables(value: Any) -> Iterator[Any]:
    if is_dataclass(value):
        yield value
    for item in vars(value).values() if is_dataclass(value) else value if isinstance(value, list) else ():
        if not isinstance(item, int | float):
            yield from _tables(item)


def _change_field(table: Any, random: Random) -> None:
    if names := [field.name for field in fields(table) if field.name != "unknown_fields"]:
        name = random.choice(names)
        setattr(table, name, _changed(getattr(table, name), random))


def _refill(model: Model, tensor: Tensor) -> None:
    """Repeats or cuts a constant's bytes to fit its new shape or type."""
    data, size = model.data(tensor), stored_size(tensor.type, math.prod(tensor.shape))
    if data is not None and 0 <= size <= _LARGEST_REFILL:
        tensor.buffer = len(model.buffers)
        model.buffers.append(Buffer(np.resize(np.frombuffer(data, np.uint8), size).tobytes()))


def _any_field(model: Model, graph: SubGraph, random: Random) -> None:
    _change_field(random.choice(list(_tables(model))), random)


def _shape(model: Model, graph: SubGraph, random: Random) -> None:
    tensor = random.choice(graph.tensors)
    whole = random.choice(([], [1], [0], [1] * random.choice((5, 9, 33, 63)) + tensor.shape[-1:]))
    tensor.shape = whole if random.random() < 0.2 else [abs(size) for size in _changed(tensor.shape, random)]
    _refill(model, tensor)


def _size_everywhere(model: Model, graph: SubGraph, random: Random) -> None:
    """Changes one size in every tensor that has it, so that the operands still agree."""
    old, new = random.choice(random.choice(graph.tensors).shape or [1]), abs(integer(random))
    for tensor in graph.tensors:
        tensor.shape = [new if size == old else size for size in tensor.shape]
        _refill(model, tensor)


def _grow(model: Model, graph: SubGraph, random: Random) -> None:
    """Makes one size so large that the tensors nearly fill the memory. Its constants become inputs."""
    old = random.choice(random.choice(graph.tensors).shape or [1])
    grown = {k: tensor for k, tensor in enumerate(graph.tensors) if old in tensor.shape}
    count, new = 2 ** random.randint(16, 24), 2**24
    for tensor in grown.values():
        others = math.prod(abs(size) or 1 for size in tensor.shape if size != old)
        new = min(new, int((count // others) ** (1 / tensor.shape.count(old))))
    for index, tensor in grown.items():
        graph.inputs += [index] if model.data(tensor) is not None else []
        tensor.shape, tensor.buffer = [new if size == old else size for size in tensor.shape], 0
        if tensor.quantization:
            del tensor.quantization.scale[1:], tensor.quantization.zero_point[1:]


def _rank_everywhere(model: Model, graph: SubGraph, random: Random) -> None:
    """Gives all tensors of one rank another. Parts of NumPy stop at 32 dimensions, and the rest at 64."""
    old, new = len(random.choice(graph.tensors).shape), random.choice((0, 1, 2, 5, 7, 32, 33, 63, 64, 64))
    for tensor in graph.tensors:
        if len(tensor.shape) == old:
            tensor.shape = ([1] * new + tensor.shape)[old:]
            _refill(model, tensor)


def _type(model: Model, graph: SubGraph, random: Random) -> None:
    chosen, new = random.choice(graph.tensors), random.choice(list(TensorType))
    for tensor in [chosen] if random.random() < 0.5 else [t for t in graph.tensors if t.type == chosen.type]:
        tensor.type = new
        _refill(model, tensor)


def _quantization(model: Model, graph: SubGraph, random: Random) -> None:
    tensor, kind = random.choice(graph.tensors), random.random()
    if tensor.quantization is None or not tensor.quantization.scale or kind < 0.2:
        axis = random.randrange(len(tensor.shape) or 1)
        count = random.choice((1, min(tensor.shape[axis] if tensor.shape else 2, 64)))
        table = QuantizationParameters(scale=[0.5] * count, zero_point=[0] * count, quantized_dimension=axis)
        tensor.quantization = random.choice((None, table, table))
    elif kind < 0.7:
        scales = tensor.quantization.scale
        scales[random.randrange(len(scales))] = _changed(scales[0], random)
    else:
        zero_points = tensor.quantization.zero_point
        zero_points[random.randrange(len(zero_points))] = random.choice((integer(random),) * 9 + (2**63 - 1,))


def _option(model: Model, graph: SubGraph, random: Random) -> None:
    operator = random.choice(graph.operators)
    if operator.custom_options:
        operator.custom_options = _mutate_custom_options(bytes(operator.custom_options), random)
    elif operator.options and random.random() < 0.95:
        _change_field(operator.options, random)
    else:
        _set_options(operator, options_table(random.choice(list(Op))))


def _mutate_custom_options(data: bytes, random: Random) -> bytes:
    """Damaged bytes are seldom a flexbuffer still, so most changes are to one attribute."""
    with suppress(oneop.Error):
        if (attributes := read_attributes(data)) and random.random() < 0.8:
            value = random.choice((*[integer(random)] * 6, random.choice(REALS), None, "text", [1]))
            return write_attributes(attributes | {random.choice(list(attributes)): value})
    return _mutate_bytes(data, random)


def _set_options(operator: Operator, table: type | None) -> None:
    options, is_second = table and table(), table in BUILTIN_OPTIONS_2
    operator.builtin_options, operator.builtin_options_2 = (None, options) if is_second else (options, None)


def _opcode(model: Model, graph: SubGraph, random: Random) -> None:
    operator, op = random.choice(graph.operators), random.choice(list(Op))
    code = model.operator_codes[operator.opcode_index]
    code.builtin_code, code.deprecated_builtin_code = op, 0
    if random.random() < 0.7:
        _set_options(operator, options_table(op))


def _wiring(model: Model, graph: SubGraph, random: Random) -> None:
    operator = random.choice(graph.operators)
    ends = [operator.inputs] * 4 + [operator.outputs, operator.intermediates, graph.inputs, graph.outputs]
    indices, index = random.choice(ends), random.randrange(-1, len(graph.tensors))
    if random.random() < 0.15:
        index = len(graph.tensors)
        graph.tensors.append(copy.deepcopy(random.choice(graph.tensors)))
    at = random.randrange(len(indices) + 1)
    indices[at : at + random.choice((0, 1, 1))] = random.choice(([index], [index], []))


def _order(model: Model, graph: SubGraph, random: Random) -> None:
    graph.operators = _changed(graph.operators, random)


def _values(model: Model, graph: SubGraph, random: Random) -> None:
    """Puts an awkward value in a constant, or in a tensor that becomes one."""
    constants = [tensor for tensor in graph.tensors if model.data(tensor)]
    tensor = random.choice(constants if constants and random.random() < 0.7 else graph.tensors)
    dtype, size = DTYPES[tensor.type], stored_size(tensor.type, math.prod(tensor.shape))
    data = bytearray(model.data(tensor) or bytes(min(size, _LARGEST_REFILL)))
    dtype = np.dtype(np.int32) if dtype.hasobject else dtype
    if (values := np.frombuffer(data, dtype, len(data) // dtype.itemsize)).size:
        where = slice(None) if random.random() < 0.2 else random.randrange(values.size)
        value = integer(random) if dtype.kind in "iu" else random.choice(REALS)
        with np.errstate(all="ignore"):
            values[where] = np.array(value).astype(dtype)
    tensor.buffer = len(model.buffers or [None])
    model.buffers = [*(model.buffers or [Buffer()]), Buffer(bytes(data))]
    graph.inputs = [index for index in graph.inputs if graph.tensors[index] is not tensor]


def _role(model: Model, graph: SubGraph, random: Random) -> None:
    """Makes a constant an input, or a tensor a variable."""
    index = random.randrange(len(graph.tensors))
    tensor = graph.tensors[index]
    if tensor.buffer and random.random() < 0.7:
        graph.inputs.append(index)
    else:
        tensor.is_variable = not tensor.is_variable
    tensor.buffer = 0


_MUTATIONS = (
    *(_shape, _option, _values) * 3,
    *(_any_field, _size_everywhere, _rank_everywhere, _type, _quantization, _wiring) * 2,
    *(_opcode, _order, _role, _grow),
)
