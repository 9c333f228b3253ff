"""A generator for TFLM_DECODE, which packs constants in each of its three ways."""

import math

import numpy as np

from oneop.kernels.ops.indexing.decode import DECODE
from oneop.schema.spec import Spec, boolean, f32, i8, i16, i32, i64, u8
from oneop.schema.values import Array
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

_Packed = tuple[Array, list[int], Array]  # the bits, the method's parameters and its table


@generator(DECODE, u8, runtime="tflm")
def decode(d: Draw, op: str, t: Spec) -> Recipe:
    method = d.pick("method", "lut", "lut", "huffman", "pruning")
    type = d.pick("decoded", i8, i8, i16, *([] if method == "huffman" else [f32, i32, i64, boolean]))
    operands, outputs = [], []
    for _ in range(d.pick("outputs", 1, 1, 2)):
        out = type[*d.small_shape(1, 2), d.integer(2, 35)]
        d.reserve(16 * math.prod(out.shape))
        if type is i8 and d.boolean():
            axis = d.choice(0, len(out.shape) - 1)
            count = out.shape[axis]
            out = out.quantized(d.rng.uniform(0.1, 1, count), d.rng.integers(-9, 9, count), axis)
        code, pack = {"lut": (0, _lut), "huffman": (1, _huffman), "pruning": (2, _pruning)}[method]
        bits, parameters, table = pack(d, out)
        header = bytes([code, 1, 0, 0, 1, *parameters]).ljust(16, b"\0")
        # tflite-micro reads a Huffman code by words, and may look one ahead.
        encoded = np.packbits(np.append(bits, np.zeros(64, np.uint8)))
        operands += [t.constant(encoded), t.constant(np.frombuffer(header + table.tobytes(), np.uint8))]
        outputs.append(out)
    return d.recipe(op, *operands, output=outputs)


def _lut(d: Draw, out: Spec) -> _Packed:
    width, scales = d.integer(1, 7), out.quantization
    stride = d.choice(2**width, d.integer(1, 2**width))
    axis, tables = (scales.axis, scales.scales.size) if scales and not scales.per_tensor else (15, 1)
    indices = d.rng.integers(0, stride, (math.prod(out.shape), 1), np.uint8)
    bits = np.unpackbits(indices, axis=1)[:, -width:]
    return bits.ravel(), [axis << 4 | width, stride], d.values(Spec(out.type)[tables, stride])


def _pruning(d: Draw, out: Spec) -> _Packed:
    bits = (d.rng.random(math.prod(out.shape)) < d.choice(0.5, 0.1, 1.0)).astype(np.uint8)
    return bits, [], d.values(Spec(out.type)[int(bits.sum())])


def _huffman(d: Draw, out: Spec) -> _Packed:
    """A random tree of tables. Every string of bits is a valid code for it."""
    dtype = np.uint32 if out.type == i16.type or d.boolean() else np.uint16
    value_bits, root_width = 8 * np.dtype(dtype).itemsize - 5, d.integer(1, 4)
    entries: list[int] = []

    def add_table(width: int, depth: int) -> None:
        start = len(entries)
        entries.extend([0] * 2**width)
        for place in range(start, start + 2**width):
            if depth < 2 and d.integer(0, 3) == 0:
                deeper = d.integer(1, 3)
                entries[place] = (deeper - 1) << value_bits | (len(entries) - place)
                add_table(deeper, depth + 1)
            else:
                symbol = d.integer(0, 2 ** (8 * out.dtype.itemsize) - 1)
                entries[place] = (16 | d.integer(1, width)) << value_bits | symbol

    add_table(root_width, 0)
    bits = d.rng.integers(0, 2, 16 * math.prod(out.shape), np.uint8)
    return bits, [(root_width - 1) << 4 | (dtype is np.uint32)], np.array(entries, dtype)
