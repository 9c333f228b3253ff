"""Generators for the operators between real values and codes."""

import math

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f16, f32, i8, i16, i32, u8
from oneop.schema.values import integer_range
from oneop.testing.generate.ops.multipliers import multiplier_near_overflow, ratio
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator
from oneop.testing.generate.search.values import NEAR_OVERFLOW, PATTERNS, few, reach_of, scale_of

_REQUANTIZED = {i8.type: (i8, u8, i16), u8.type: (i8, u8, i16), i16.type: (i8, i16, i32), i32.type: (i8, i16)}


def _codes(d: Draw, t: Spec, name: str) -> Spec:
    """A quantized tensor, at times with a scale and a zero point for each channel."""
    shape = d.shape(min_rank=0)
    d.offset_int16(t, name == "output" or d.profile.takes_int16_zero_points)
    usual = False, False, d.profile.quantizes_by_channel
    if t.type == i16.type or not shape or not d.pick("per_channel", *usual, on_request=[True]):
        return d.quantized(t, name=name)[shape]
    axis = d.integer(0, len(shape) - 1)
    d.reserve(4 * shape[axis])
    zero_points = d.rng.integers(*integer_range(t.type), shape[axis])
    return t.quantized(d.scales(shape[axis]), zero_points, axis)[shape]


@generator(Op.QUANTIZE, f32)
def quantize(d: Draw, op: Op, t: Spec) -> Recipe:
    out = _codes(d, d.pick("output", i8, i8, u8, i16), "output")
    d.reserve(math.prod(out.shape))
    assert out.quantization
    scales, _ = out.quantization.broadcast(len(out.shape))
    reach = 2 ** (8 * out.dtype.itemsize + 1)
    halves = d.rng.integers(-reach, reach, out.shape) + d.rng.choice([0, 0, 1e-5, -1e-5, 0.3], out.shape)
    if d.flag("far_outliers", one_in=4):  # beyond 16 bits, but within the 32 that LiteRT converts to
        halves = np.where(
            few(d.rng, out.shape), np.sign(halves) * 2 ** d.rng.uniform(15, 30, out.shape), halves
        )
    return d.recipe(op, t[out.shape], inputs=[np.asarray(halves / 2 * scales, np.float32)], output=out)


@generator(Op.QUANTIZE, i8, u8, i16, i32)
def requantize(d: Draw, op: Op, t: Spec) -> Recipe:
    pattern, out = d.pattern(*PATTERNS, NEAR_OVERFLOW), d.pick("output", *_REQUANTIZED[t.type])
    d.offset_int16(
        i16 if i16.type in (t.type, out.type) else t, t.type != out.type or d.profile.takes_int16_zero_points
    )
    x = d.quantized(t.quantized(d.scale()), name="input")[d.shape(min_rank=0)]
    codes = d.values(x)
    # Only the zero point moves between the int8 and uint8 ends of a model, which has a path of its own.
    scale = scale_of(x) * (
        1 if d.flag("same_scale", one_in=4) else ratio(d, *d.choice((0.25, 4), (2**-8, 2**8)))
    )
    if pattern == NEAR_OVERFLOW and scale != scale_of(x):
        scale = scale_of(x) / multiplier_near_overflow(d, reach_of(x, codes))
    return d.recipe(op, x, inputs=[codes], output=d.quantized(out.quantized(scale), scale, "output"))


@generator(Op.DEQUANTIZE, i8, u8, i16, f16)
def dequantize(d: Draw, op: Op, t: Spec) -> Recipe:
    return d.recipe(op, t[d.shape()] if t.type == f16.type else _codes(d, t, "input"), tolerance=0)


@generator(Op.FAKE_QUANT, f32)
def fake_quant(d: Draw, op: Op, t: Spec) -> Recipe:
    low = d.rng.uniform(-4, 1)
    return d.recipe(
        op, t[d.shape()], min=low, max=low + d.scale(0.5, 8), num_bits=d.number("num_bits", 8, 2, 4, 16)
    )
