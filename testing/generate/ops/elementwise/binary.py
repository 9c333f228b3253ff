"""Generators for comparisons, and for the binary operators that work on stored values."""

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f16, f32, f64, i8, i16, i32, i64, string, u8, u16, u32
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

from .arithmetic import nonzero, pair, shapes

_ORDERS = (Op.LESS, Op.LESS_EQUAL, Op.GREATER, Op.GREATER_EQUAL)
_STABLEHLO = (Op.STABLEHLO_ADD, Op.STABLEHLO_MULTIPLY, Op.STABLEHLO_MAXIMUM, Op.STABLEHLO_MINIMUM)


@generator((Op.MAXIMUM, Op.MINIMUM), f32, f16, i8, u8, i16, i32, i64)
@generator(Op.FLOOR_DIV, f32, i8, i16, i32)
@generator(Op.FLOOR_MOD, f32, i8, i16, i32, i64)
@generator((Op.BITWISE_XOR, Op.RIGHT_SHIFT), i8, u8, i16, u16, i32, u32)
@generator((Op.LOGICAL_AND, Op.LOGICAL_OR), boolean)
def stored_values(d: Draw, op: Op, t: Spec) -> Recipe:
    t = d.quantized(t) if op in (Op.MAXIMUM, Op.MINIMUM) else t
    a, b = (t[shape] for shape in shapes(d))
    if op == Op.RIGHT_SHIFT:
        y = d.values(b, -2 if t.dtype.kind == "i" else 0, 8 * t.dtype.itemsize + 2)
    else:
        y = nonzero(d, b) if op in (Op.FLOOR_DIV, Op.FLOOR_MOD) else d.wide_values(b)
    x = d.wide_values(a)
    if op == Op.FLOOR_DIV and t.dtype.kind == "i":  # LiteRT's least value over -1 varies with its position
        x = np.maximum(x, np.iinfo(t.dtype).min + 1)
    return pair(d, op, a, b, x, y)


@generator(Op.POW, f32, i32)
def power(d: Draw, op: Op, t: Spec) -> Recipe:
    a, b = (t[shape] for shape in shapes(d))
    whole = t.type == i32.type
    return pair(d, op, a, b, d.values(a, -9 if whole else 0.1, 9), d.values(b, 0 if whole else -3, 5))


@generator(_STABLEHLO, f32, f16, i8, u8, i16, i32, i64, boolean)
@generator(Op.STABLEHLO_AND, i8, u8, i16, i32, i64, boolean)
@generator(Op.STABLEHLO_SHIFT_LEFT, i8, i16, i32)
@generator(Op.ATAN2, f32, f16, f64)
def same_shapes(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t[d.shape()]
    y = d.values(x, 0, 31) if op == Op.STABLEHLO_SHIFT_LEFT else d.values(x)
    return pair(d, op, x, x, d.values(x), y)


@generator(Op.ADD_N, f32, i32)
def add_n(d: Draw, op: Op, t: Spec) -> Recipe:
    return d.recipe(op, *[t[d.shape()]] * d.size("count", 4, 33, least=2))


@generator((Op.EQUAL, Op.NOT_EQUAL), f32, f16, i8, u8, i16, i32, i64, boolean, string)
@generator(_ORDERS, f32, f16, i8, u8, i16, i32, i64)
def comparison(d: Draw, op: Op, t: Spec) -> Recipe:
    # With a scale of 1 or more LiteRT aborts.
    first, second = (d.quantized(t, d.scale(2**-10, 0.6)) for _ in range(2))
    a_shape, b_shape = shapes(d)
    # LiteRT's Python wrapper cannot pass a scalar string.
    a, b = first[a_shape or 1], (second if d.flag("rescales") else first)[b_shape or 1]
    x = d.wide_values(a)
    y = np.resize(x, b.shape)
    if t.dtype.kind in "iu":  # neighbours, which a comparison in float32 takes for equal
        y = np.asarray(y ^ (d.rng.random(b.shape) < 0.3))
    y = np.where(d.rng.random(b.shape) < 0.6, y, d.wide_values(b))
    return pair(d, op, a, b, x, y)
