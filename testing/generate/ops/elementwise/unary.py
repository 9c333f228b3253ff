"""Generators for activations and other functions of one operand."""

import math
from typing import Any

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, c64, c128, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32
from oneop.schema.values import integer_range
from oneop.testing.generate.ops.multipliers import ratio
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator
from oneop.testing.generate.search.values import scale_of, zero_of

_RECTIFIERS = (Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.RELU_0_TO_1, Op.LEAKY_RELU, Op.GELU, Op.HARD_SWISH)
_CASTABLE = (f32, f16, f64, i8, u8, i16, u16, i32, u32, i64, boolean, c64)


def _shaped(d: Draw, t: Spec) -> Spec:
    return t[d.shape(min_rank=0)]


def _options(d: Draw, op: Op) -> dict[str, Any]:
    if op == Op.LEAKY_RELU:
        return {"alpha": d.number("alpha", 0.2, 0.01, 0.1, 0.5, -0.3, 1.5)}
    return {"approximate": d.flag("approximate")} if op == Op.GELU else {}


@generator((*_RECTIFIERS, Op.ELU, Op.EXP, Op.SQUARE, Op.CEIL), f32)
@generator((Op.LOGISTIC, Op.TANH, Op.SIN, Op.COS, Op.FLOOR), f32, f16)
@generator(Op.ABS, f32, i16, i32)
@generator(Op.NEG, f32, f16, i32, i64)
@generator(Op.SIGN, f32, f64, i32)
@generator(Op.LOGICAL_NOT, boolean)
@generator((Op.REAL, Op.IMAG, Op.COMPLEX_ABS), c64, c128)
def plain(d: Draw, op: Op, t: Spec) -> Recipe:
    x = _shaped(d, t)
    # Approximations change their formula near 0 and in the tails.
    reach = d.number("magnitude", 4.0, 4.0, 20.0, 0.01, 80.0) if t.type == f32.type else None
    return d.recipe(
        op, x, inputs=[d.values(x, -reach, reach) if reach else d.wide_values(x)], **_options(d, op)
    )


@generator((Op.LOG, Op.SQRT, Op.RSQRT), f32)
def positive(d: Draw, op: Op, t: Spec) -> Recipe:
    x = _shaped(d, t)
    return d.recipe(
        op, x, inputs=[d.values(x, 1e-3, 1) * np.float32(d.number("magnitude", 1.0, 1000.0, 1e-12, 1e12))]
    )


@generator(Op.ROUND, f32, f16)
def quarters(d: Draw, op: Op, t: Spec) -> Recipe:
    x = _shaped(d, t)
    d.reserve(math.prod(x.shape))
    return d.recipe(op, x, inputs=[np.asarray(d.rng.integers(-20, 21, x.shape) / 4, x.dtype)], tolerance=0)


@generator((*_RECTIFIERS, Op.LOGISTIC, Op.TANH), i8, u8)
@generator((Op.RELU, Op.RELU6, Op.LEAKY_RELU, Op.GELU, Op.LOGISTIC, Op.TANH), i16)
@generator((Op.ABS, Op.NEG, Op.EXP, Op.LOG, Op.SQRT, Op.RSQRT), i8, i16)
@generator(Op.ELU, i8)
def codes(d: Draw, op: Op, t: Spec) -> Recipe:
    (low, high), kind = integer_range(t.type), d.pick("layer", "every_code", "any", "any")
    d.offset_int16(
        t, op == Op.GELU or (op in (Op.RELU6, Op.LEAKY_RELU) and d.profile.takes_int16_zero_points)
    )
    # The real range is mostly one in which a curve bends.
    x = d.quantized(t, d.scale(*d.choice((2, 32), (1, 256))) / (high - low + 1), "input")
    if (op, t.type) == (Op.EXP, i16.type):  # LiteRT's table overflows float32 from about exp(80)
        x = t.quantized(min(scale_of(x), 64 / high))
    every = np.arange(zero_of(x) if op in (Op.SQRT, Op.RSQRT) else low, high + 1).astype(t.dtype)
    shape = (min(len(every), 4099),) if kind == "every_code" else d.shape()
    d.reserve(math.prod(shape))
    inputs = d.rng.choice(every, shape, replace=math.prod(shape) > len(every))
    if inputs.size < len(every) and d.boolean():
        inputs.flat[d.rng.integers(0, inputs.size, 2)] = every[[0, -1]]
    if op in (Op.LOGISTIC, Op.TANH):
        out = None
    elif op in (Op.EXP, Op.LOG, Op.SQRT, Op.RSQRT):
        out = d.quantized(t, d.scale(2, 32) / (high - low), "output")
    else:
        out = d.quantized(t, scale_of(x) * d.choice(1, *[ratio(d, 0.25, 4)] * 5), "output")
    return d.recipe(op, x[inputs.shape], inputs=[inputs], output=out, **_options(d, op))


@generator(Op.CAST, *_CASTABLE)
def cast(d: Draw, op: Op, t: Spec) -> Recipe:
    x = _shaped(d, t)
    values = d.wide_values(x)
    if x.dtype.kind in "fc":
        values = np.asarray(values * d.choice(1, 100, 10_000), x.dtype)
    out = d.pick("output", *_CASTABLE)
    if d.given and out.dtype.kind in "iu":  # runtimes differ on values that do not fit
        low, high = integer_range(out.type)
        d.require(low <= float(d.given.values.min()) and float(d.given.values.max()) <= high)
    return d.recipe(op, x, inputs=[values], output=out, tolerance=0)
