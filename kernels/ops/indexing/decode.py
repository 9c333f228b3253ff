"""TFLM_DECODE, which expands constants that tflite-micro's compression tool has packed.

Each output has two inputs: a string of bits, most significant first, and a header with a table after it.

    byte 0     the method: 0 is a LUT, 1 is a Huffman code, 2 is pruning
    byte 1, 4  the versions of the header and of the method, both 1
    byte 5, 6  the method's parameters
    byte 16    the table
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Node
from oneop.kernels.node.signature import Many
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.steps import Steps
from oneop.kernels.types import INTEGERS
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

DECODE = "TFLM_DECODE"
_HEADER_BYTES = 16
_NO_AXIS = 15  # in a LUT's header: one table serves every channel
_LUT, _HUFFMAN, _PRUNING = range(3)
_TYPES = (Type.BOOL, Type.FLOAT32, Type.INT8, Type.INT16, Type.INT32, Type.INT64)
_LONGEST_CODE = 64  # in tables looked up; no tensor has enough values to need more
_VALUE_BYTES, _BIT_BYTES = 32, 96  # of working memory, for each output and each bit of a Huffman code


@dataclass(frozen=True)
class Lut:
    """Each value is an index of `width` bits into its channel's part of the table."""

    table: Array
    width: int
    stride: int
    channels: Array  # broadcasts against the output


@dataclass(frozen=True)
class Pruning:
    """A bit for each value tells whether it is the table's next entry or the zero point."""

    table: Array
    zero_points: Array  # broadcasts against the output


@dataclass(frozen=True)
class Huffman:
    """A tree of tables, in which the next few bits pick an entry.

    An entry is a flag, a count in four bits, and a value. If the flag is set, the value is a symbol that
    took `count` of the bits. If not, the next table lies `value` entries on, and reads `count + 1` bits.
    """

    table: Array
    root_width: int


Method = Lut | Pruning | Huffman


@prepare(
    DECODE,
    inputs=(Many("input", least=2),),
    outputs=(Many("output"),),
    example="u8.constant([0x6C]), u8.constant([0, 1, 0, 0, 1, 2, 4] + [0] * 9 + [10, 20, 30, 40]), "
    "output=i8[4]",
)
def decode(node: Node) -> tuple[Method, ...]:
    require(len(node.inputs) % 2 == 0, f"it takes two inputs for each output; got {len(node.inputs)}")
    for operand in node.inputs:
        operand.require_type(*INTEGERS)
        require(operand.constant is not None, f"{operand} must be a constant")
    pairs = zip(node.inputs[::2], node.inputs[1::2], strict=True)
    return tuple(_method(node, encoded, ancillary) for encoded, ancillary in pairs)


def _method(node: Node, encoded: Operand, ancillary: Operand) -> Method:
    """Reads a header, and adds the output that it describes."""
    if (declared := node.declared_output()) is None:
        raise KernelError(f"the output for {encoded} must be declared, as only that tells its type and shape")
    out = node.output(declared.shape, declared.type)
    out.require_type(*_TYPES)
    node.limits.check_bytes(_VALUE_BYTES * out.size, f"decoding {out}")
    data = _bytes(node.values(ancillary))
    require(len(data) >= _HEADER_BYTES, f"{ancillary} must start with a header of {_HEADER_BYTES} bytes")
    method, version, _, _, method_version, parameters, stride = data[:7].tolist()
    require(method <= _PRUNING, f"{ancillary} names the method {method}; 0 to {_PRUNING} are known")
    require(version == method_version == 1, f"{ancillary} has versions {version} and {method_version}, not 1")
    if method == _HUFFMAN:
        is_wide, bits = parameters & 1, 8 * encoded.nbytes
        out.require_type(Type.INT8, Type.INT16 if is_wide else Type.INT8)
        node.limits.check_bytes(_BIT_BYTES * bits, f"decoding {encoded}")
        node.work_budget(f"decoding {encoded}").charge(values=4 * _LONGEST_CODE * bits)
        return Huffman(_table(data, np.uint32 if is_wide else np.uint16), root_width=(parameters >> 4) + 1)
    table = _table(data, np.uint8 if out.type == Type.BOOL else out.dtype)
    width = 1 if method == _PRUNING else parameters & 7
    require(width, f"{ancillary} gives its indices a width of 0 bits")
    require(8 * encoded.nbytes >= width * out.size, f"{encoded} needs {width} bits for each value of {out}")
    channels = _channels(out)
    if method == _PRUNING:
        zero_points = out.quantization.zero_points.ravel() if out.quantization else np.zeros(1, np.int64)
        require(out.type == Type.INT8 or not zero_points.any(), f"{out} must have the zero point 0")
        return Pruning(table, zero_points.take(channels, mode="clip"))
    if channels.ndim and stride * channels.size > len(table):
        # tflite-micro would read past the table. The header has the axis that its compressor meant.
        axis = parameters >> 4
        channels = _indices_along(out, None if axis == _NO_AXIS else axis)
    return Lut(table, width, stride, channels)


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _table(data: Array, dtype: DTypeLike) -> Array:
    count = (len(data) - _HEADER_BYTES) // np.dtype(dtype).itemsize
    return np.frombuffer(data[_HEADER_BYTES:].tobytes(), dtype, count)


def _channels(out: Operand) -> Array:
    """The channel of each value. As in tflite-micro, the scales decide, and not a LUT's own axis."""
    scales = out.quantization
    return _indices_along(out, None if scales is None or scales.per_tensor else scales.axis)


def _indices_along(out: Operand, axis: int | None) -> Array:
    if axis is None:
        return np.zeros((), np.int64)
    axis = out.axis(axis)
    return np.arange(out.shape[axis]).reshape(-1, *[1] * (out.rank - 1 - axis))


@kernel(DECODE, INTEGERS, plan=tuple)
def expand(plan: tuple[Method, ...], *arrays: Array) -> Steps:
    sources, outputs = arrays[: 2 * len(plan) : 2], arrays[2 * len(plan) :]
    temporaries(_VALUE_BYTES * max(out.size for out in outputs))

    def run() -> None:
        for method, encoded, out in zip(plan, sources, outputs, strict=True):
            if out.size:
                np.copyto(out, _decoded(method, _bytes(encoded), out.shape), "unsafe")

    return [run]


def _decoded(method: Method, encoded: Array, shape: Shape) -> Array:
    count = math.prod(shape)
    match method:
        case Lut(table, width, stride, channels):
            indices = _numbers(np.unpackbits(encoded, count=count * width).reshape(count, width))
            places = indices.reshape(shape) + stride * channels
        case Pruning(table, _):
            is_kept = np.unpackbits(encoded, count=count).view(bool)
            require(
                is_kept.sum() <= len(table), f"it keeps {is_kept.sum()} values of a table of {len(table)}"
            )
            values = np.broadcast_to(method.zero_points, shape).astype(table.dtype, order="C")
            values[is_kept.reshape(shape)] = table[: is_kept.sum()]
            return values
        case Huffman():
            return _symbols(method, np.unpackbits(encoded), count).reshape(shape)
    require(places.max() < len(table), f"it looks up entry {places.max()} of a table of {len(table)}")
    return np.asarray(table[places])


def _numbers(bits: Array) -> Array:
    """Each row of bits as a number."""
    numbers = np.zeros(len(bits), np.int64)
    for column in bits.T:
        numbers = numbers << 1 | column
    return numbers


def _symbols(code: Huffman, bits: Array, count: int) -> Array:
    """Decodes a symbol from every bit at once. Doubling then finds the bits at which symbols really start."""
    value_bits, invalid = 8 * code.table.itemsize - 5, len(bits) + 1
    ahead = _numbers(sliding_window_view(np.append(bits, np.zeros(16, np.uint8)), 16))
    symbols, ends = np.zeros(invalid + 1, np.int64), np.full(invalid + 1, invalid)
    starts = cursors = np.arange(len(bits) + 1)
    places, widths = np.zeros_like(starts), np.full_like(starts, code.root_width)
    for _ in range(_LONGEST_CODE):
        places = places + (ahead.take(cursors, mode="clip") >> (16 - widths))
        is_inside = places < len(code.table)
        starts, cursors, places, widths = (x[is_inside] for x in (starts, cursors, places, widths))
        entries = code.table[places].astype(np.int64)
        values, counts = entries & (2**value_bits - 1), entries >> value_bits & 15
        is_symbol = entries >> (value_bits + 4) == 1
        symbols[starts[is_symbol]] = values[is_symbol]
        ends[starts[is_symbol]] = np.minimum(cursors + np.minimum(counts, widths), invalid)[is_symbol]
        deeper = (starts, cursors + widths, places + values, counts + 1)
        starts, cursors, places, widths = (x[~is_symbol] for x in deeper)
        if not starts.size:
            break
    chain, jumps = np.zeros(1, np.int64), ends
    while len(chain) <= count:
        chain, jumps = np.append(chain, jumps[chain]), jumps[jumps]
    found = np.count_nonzero(chain[1 : count + 1] != invalid)
    require(found == count, f"its Huffman code ends or leaves its table after {found} of {count} values")
    return symbols[chain[:count]]
