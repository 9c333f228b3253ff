"""Generators for the operators that combine two broadcast operands."""

from typing import Any

import numpy as np

from ...schema.enums import Op
from ...schema.spec import Spec, c64, f16, f32, i8, i16, i32, i64, u8, u32
from ...schema.values import Array, Shape
from .draw import Draw, Recipe
from .registry import generator


def shapes(d: Draw, max_rank: int = 5) -> tuple[Shape, Shape]:
    """Two shapes that broadcast. A few are large, which kernels treat differently."""
    full = (*d.shape(0, max_rank - 1, largest=4), d.choice(3, 1, 8, 17, 67, 2051))
    if d.boolean():
        return full, full
    a, b = (tuple(d.choice(size, size, 1) for size in full) for _ in range(2))
    b = b[d.integer(0, len(b)) :]
    return d.choice((a, b), (b, a))


def pair(d: Draw, op: Op, a: Spec, b: Spec, x: Array, y: Array, **options: Any) -> Recipe:
    """The operands `a` and `b` hold `x` and `y`, and one of them may be a constant."""
    operands, inputs = d.choice(((a, b), (x, y)), ((a, b.constant(y)), (x,)), ((a.constant(x), b), (y,)))
    return d.recipe(op, *operands, inputs=inputs, **options)


def nonzero(d: Draw, spec: Spec) -> Array:
    values = d.values(spec)
    zero = int(spec.quantization.zero_points[0]) if spec.quantization else 0
    return np.asarray(np.where(values == zero, zero ^ 1, values), spec.dtype)


def scale_of(spec: Spec) -> float:
    return float(spec.quantization.scales[0]) if spec.quantization else 1.0


@generator(Op.ADD, f32, f16, i16, i32, i64)
@generator(Op.SUB, f32, i32, i64)
@generator(Op.MUL, f32, f16, i16, i32, i64, u32, c64)
@generator(Op.DIV, f32, i32)
def plain(d: Draw, op: Op, t: Spec) -> Recipe:
    a, b = (t[shape] for shape in shapes(d))
    activation = "NONE" if t.dtype.kind in "uc" else d.activation()
    return pair(d, op, a, b, d.values(a), nonzero(d, b), activation=activation)


@generator((Op.ADD, Op.SUB), i8, u8, i16)
def quantized_sum(d: Draw, op: Op, t: Spec) -> Recipe:
    a, b = (d.quantized(t)[shape] for shape in shapes(d))
    larger = max(scale_of(a), scale_of(b))
    # LiteRT's shift-only sum needs the output to have the coarser scale, and ADD's cannot broadcast.
    only_shifts = t.type == i16.type and (op == Op.SUB or a.shape == b.shape) and d.boolean()
    out = d.quantized(t, larger * (1 if only_shifts else d.scale(0.25, 4)))
    options = {"activation": d.activation(), "pot_scale_int16": only_shifts}
    return pair(d, op, a, b, d.values(a), d.values(b), output=out, **options)


@generator(Op.MUL, i8, u8, i16)
def quantized_product(d: Draw, op: Op, t: Spec) -> Recipe:
    a, b = (d.quantized(t)[shape] for shape in shapes(d))
    out = d.quantized(t, scale_of(a) * scale_of(b) * d.scale(0.5, 2 ** (8 * t.dtype.itemsize)))
    return pair(d, op, a, b, d.values(a), d.values(b), output=out, activation=d.activation())


@generator(Op.MUL, i16)
def narrowing_product(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t.quantized(2**-15)[d.shape()]
    return d.recipe(op, x, x, output=d.quantized(d.choice(i8, u8), 2**-7), activation=d.activation())
