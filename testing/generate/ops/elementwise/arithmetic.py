"""Generators for the operators that combine two broadcast operands."""

import math
from typing import Any

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, c64, f16, f32, i8, i16, i32, i64, u8, u32
from oneop.schema.values import Array, Shape, integer_range
from oneop.testing.generate.ops.multipliers import multiplier_near_overflow, ratio
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.features import axes_of
from oneop.testing.generate.search.like import measures
from oneop.testing.generate.search.registry import domain, generator
from oneop.testing.generate.search.values import NEAR_OVERFLOW, PATTERNS, reach_of, scale_of, zero_of

_LEAST_RANKS = {
    "none": 0,
    "scalar": 1,
    "per_channel": 2,
    "per_pixel": 2,
    "shared_by_batch": 2,
    "squeeze_excite": 3,
    "any": 1,
}


def _narrowed(full: Shape) -> dict[str, Shape]:
    """The second operand's shape in each kind of broadcast that networks have."""
    shapes = {
        "none": full,
        "scalar": (),
        "per_channel": full[-1:],
        "per_pixel": (*full[:-1], 1),
        "shared_by_batch": (1, *full[1:]),
        "squeeze_excite": (*full[:1], *[1] * (len(full) - 2), *full[-1:]),
    }
    return {kind: shape for kind, shape in shapes.items() if len(full) >= _LEAST_RANKS[kind]}


def shapes(d: Draw, max_rank: int = 6) -> tuple[Shape, Shape]:
    """Two shapes that broadcast. The sizes that are features are the result's."""
    kind = d.pick("broadcast", "none", "none", *_LEAST_RANKS, "any")
    full = d.shape(_LEAST_RANKS[kind], max_rank, usual=4)
    d.reserve(math.prod(full))
    if kind == "any":
        sides = [d.choice((size, size), (size, 1), (1, size)) for size in full]
        a, b = (tuple(pair[side] for pair in sides) for side in range(2))
    else:
        a, b = full, _narrowed(full)[kind]
    if kind == "none":
        return a, b
    b = d.choice(b, (1,) * (len(a) - len(b)) + b, b[1:] if b[:1] == (1,) else b)
    return (b, a) if d.flag("swapped") else (a, b)


@measures(Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.SQUARED_DIFFERENCE, Op.MAXIMUM, Op.MINIMUM)
def _sizes(recipe: Recipe) -> dict[str, Any]:
    a, b = (operand.shape for operand in recipe.operands)
    full = np.broadcast_shapes(a, b)
    other = a if b == full else b

    def padded(shape: Shape) -> Shape:
        return (1,) * (len(full) - len(shape)) + shape

    kind = next((kind for kind, shape in _narrowed(full).items() if padded(shape) == padded(other)), "any")
    return {"broadcast": kind, "swapped": a != full, **axes_of(full)}


def quantized_pair(d: Draw, t: Spec) -> tuple[Spec, Spec]:
    """Kernels have short cuts for equal scales, and lose the finer operand when they are far apart."""
    first, second = shapes(d)
    a = d.quantized(t, name="input0")
    if not a.quantization:
        return t[first], t[second]
    reach = {"near": 4, "equal": 1, "far": 256}[d.pick("scales", "near", "near", "equal", "far")]
    return a[first], d.quantized(t, scale_of(a) * d.scale(1 / reach, reach), "input1")[second]


def pair(d: Draw, op: Op, a: Spec, b: Spec, x: Array, y: Array, **options: Any) -> Recipe:
    """The operands `a` and `b` hold `x` and `y`, and one of them may be a constant."""
    constant = d.pick("constant", "neither", "neither", "second", "first")
    if constant != "neither" and options.get("activation", "NONE") != "NONE":
        fixed, other = (a.shape, b.shape) if constant == "first" else (b.shape, a.shape)
        d.require(math.prod(fixed) > 1 or len(fixed) <= len(other))  # or XNNPACK loses the leading axes
    if constant == "first":
        return d.recipe(op, a.constant(x), b, inputs=[y], **options)
    if constant == "second":
        return d.recipe(op, a, b.constant(y), inputs=[x], **options)
    return d.recipe(op, a, b, inputs=[x, y], **options)


def nonzero(d: Draw, spec: Spec) -> Array:
    values, zero = d.values(spec), zero_of(spec)
    return np.asarray(np.where(values == zero, zero ^ 1, values), spec.dtype)


@generator(Op.ADD, f32, f16, i16, i32, i64)
@generator(Op.SUB, f32, i32, i64)
@generator(Op.MUL, f32, f16, i16, i32, i64, u32, c64)
@generator(Op.DIV, f32, i32)
def plain(d: Draw, op: Op, t: Spec) -> Recipe:
    a, b = (t[shape] for shape in shapes(d))
    activation = "NONE" if t.dtype.kind in "uc" else d.activation()
    share = 0.5 if op == Op.MUL else 0.97  # so that nothing overflows
    y = nonzero(d, b) if op == Op.DIV else d.wide_values(b, share)
    return pair(d, op, a, b, d.wide_values(a, share), y, activation=activation)


@generator((Op.ADD, Op.SUB), i8, u8, i16)
def quantized_sum(d: Draw, op: Op, t: Spec) -> Recipe:
    d.offset_int16(t, d.profile.takes_int16_zero_points)
    a, b = quantized_pair(d, t)
    larger = max(scale_of(a), scale_of(b))
    # LiteRT's shift-only sum needs the output to have the coarser scale, and ADD's cannot broadcast.
    only_shifts = t.type == i16.type and (op == Op.SUB or a.shape == b.shape) and d.flag("pot_scale_int16")
    out = d.quantized(t, larger * (1 if only_shifts else d.choice(1, *[ratio(d, 0.25, 4)] * 5)), "output")
    options = {"activation": d.activation(), "pot_scale_int16": only_shifts}
    return pair(d, op, a, b, d.values(a), d.values(b), output=out, **options)


@generator(Op.MUL, i8, u8, i16)
def quantized_product(d: Draw, op: Op, t: Spec) -> Recipe:
    pattern = d.pattern(*PATTERNS, NEAR_OVERFLOW)
    a, b = quantized_pair(d, t)
    x, y = d.values(a), d.values(b)
    least = 2 if t.type == i16.type else 0.5  # LiteRT wraps a 30-bit product if its multiplier is above 1
    steps = ratio(d, least, 2 ** (8 * t.dtype.itemsize))
    if pattern == NEAR_OVERFLOW:
        steps = 1 / multiplier_near_overflow(d, reach_of(a, x) * reach_of(b, y))
    out = d.quantized(t, scale_of(a) * scale_of(b) * steps, "output")
    # LiteRT refuses an activation whose bound is a code beyond 32 bits.
    activation = d.activation() if scale_of(out) > 2**-28 else d.pick("activation", "NONE", "RELU")
    return pair(d, op, a, b, x, y, output=out, activation=activation)


@generator(Op.MUL, i16)
def narrowing_product(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t.quantized(2**-15)[d.shape()]
    return d.recipe(op, x, x, output=d.quantized(d.pick("output", i8, u8), 2**-7), activation=d.activation())


@generator(Op.DIV, i8, u8, i16)
def quantized_quotient(d: Draw, op: Op, t: Spec) -> Recipe:
    a, b = quantized_pair(d, t)
    steps = ratio(d, 2**-10, 0.5)
    x, y = d.values(a), nonzero(d, b)
    # For a quotient below half a step LiteRT shifts by 32 bits or more, which C leaves undefined.
    least = np.abs(y.astype(np.int64) - zero_of(b)).max() * steps
    farthest = max(integer_range(t.type), key=lambda code: abs(code - zero_of(a)))
    x = np.where(np.abs(x.astype(np.int64) - zero_of(a)) < least, farthest, x).astype(x.dtype)
    out = d.quantized(t, scale_of(a) / scale_of(b) * steps, "output")
    return pair(d, op, a, b, x, y, output=out, activation=d.activation())


@domain(Op.DIV)
def _has_no_tiny_quotient(output: Spec, a: Spec, b: Spec) -> bool:
    if not (a.quantization and b.quantization):
        return True
    x, y = np.abs(a.quantization.dequantize(a.values)), np.abs(b.quantization.dequantize(b.values))
    return bool((x >= y * scale_of(output)).all())


@generator(Op.SQUARED_DIFFERENCE, f32, i32, i8)
def squared_difference(d: Draw, op: Op, t: Spec) -> Recipe:
    a, b = quantized_pair(d, t)
    out = d.quantized(t, max(scale_of(a), scale_of(b)) ** 2 * ratio(d, 1, 256), "output")
    return pair(d, op, a, b, d.values(a), d.values(b), output=out)


@generator(Op.PRELU, f32, i8, u8, i16)
def prelu(d: Draw, op: Op, t: Spec) -> Recipe:
    d.offset_int16(t)
    x = d.quantized(t, name="input")[d.shape()]
    shape = tuple(d.choice(size, 1) for size in x.shape[d.integer(0, len(x.shape) - 1) :])
    shape = shape if d.flag("any_broadcast") else (*[1] * d.integer(0, len(x.shape) - 1), x.shape[-1])
    alpha = d.quantized(i8 if t.type == i16.type else t, d.scale(2**-9, 2**-5), "alpha")[shape]
    out = d.quantized(t, scale_of(x) * ratio(d, 0.25, 4), "output")
    return pair(d, op, x, alpha, d.values(x), d.values(alpha), output=out)
