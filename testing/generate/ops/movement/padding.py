"""Generators for the operators that pad."""

import math

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f16
from oneop.schema.values import Array
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

from .operands import COMMON_TYPES, constant_or_input, indices, integers, mixed


def _halo(d: Draw) -> Array:
    """What converters put before a strided convolution: both axes alike, and any odd pixel last."""
    most = d.size("widest_padding", 3, 3)
    sides = [most - d.flag("uneven"), most]
    return np.array([[0, 0], sides, sides, [0, 0]])


def _sides(d: Draw, rank: int) -> Array:
    most = d.size("widest_padding", 3, 300)
    axes = {"any": range(rank), "spatial": range(1, rank - 1), "channels": [rank - 1]}
    padded = axes[d.pick("padded_axes", *(kind for kind in axes if axes[kind]))]
    sides = np.array([[d.integer(0, min(most, 3)) * (k in padded) for _ in range(2)] for k in range(rank)])
    sides[d.choice(*padded), d.integer(0, 1)] = most
    return sides


@generator((Op.PAD, Op.PADV2), *COMMON_TYPES, f16, boolean)
def pad(d: Draw, op: Op, t: Spec) -> Recipe:
    is_halo = d.pick("layer", "any", "any", "halo") == "halo"
    d.offset_int16(t, is_legal=False)  # tflite-micro takes one, but pads with 0
    x = d.quantized(t, name="input")[d.shape(4, 4) if is_halo else d.shape(max_rank=5)]
    sides = _halo(d) if is_halo else _sides(d, len(x.shape))
    d.reserve(math.prod((sides.sum(1) + x.shape).tolist()))
    paddings = indices(d, sides, "paddings")
    return mixed(d, op, x, paddings, *([constant_or_input(d, x[()])] if op == Op.PADV2 else []))


@generator(Op.MIRROR_PAD, *COMMON_TYPES)
def mirror_pad(d: Draw, op: Op, t: Spec) -> Recipe:
    x, mode = d.quantized(t)[d.shape()], d.pick("mode", "REFLECT", "SYMMETRIC")
    paddings = [[d.integer(0, size - (mode == "REFLECT")) for _ in range(2)] for size in x.shape]
    d.reserve(math.prod(size + sum(sides) for size, sides in zip(x.shape, paddings, strict=True)))
    return mixed(d, op, x, indices(d, paddings, "paddings"), mode=mode)


@generator(Op.STABLEHLO_PAD, *COMMON_TYPES, f16)
def stablehlo_pad(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t[d.shape()]
    gaps = [d.integer(0, 2) for _ in x.shape]
    spans = [size + (size - 1) * gap for size, gap in zip(x.shape, gaps, strict=True)]
    d.reserve(math.prod(span + 3 for span in spans))
    lows = [d.integer(1 - span, 3) for span in spans]
    highs = [d.integer(1 - span - low, 3) for span, low in zip(spans, lows, strict=True)]
    value = constant_or_input(d, t[1])
    return mixed(d, op, x, value, edge_padding_low=lows, edge_padding_high=highs, interior_padding=gaps)


@generator(Op.DILATE, *COMMON_TYPES)
def dilate(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t[d.shape()]
    dilations = [d.integer(1, 3) for _ in x.shape]
    d.reserve(math.prod(x.shape) * math.prod(dilations))
    return mixed(d, op, x, integers(dilations), constant_or_input(d, t[()]))
