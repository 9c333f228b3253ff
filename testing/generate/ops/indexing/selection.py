"""Generators for the operators that choose values."""

import math

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f16, f32, i8, i32, i64, u8, u32
from oneop.testing.generate.ops.movement.operands import COMMON_TYPES, mixed
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


@generator(Op.SELECT, *COMMON_TYPES, u32, f16, boolean)
def select(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape()]
    return mixed(d, op, boolean[d.choice(x.shape, x.shape[:1], ())], x, x)


@generator(Op.SELECT_V2, *COMMON_TYPES, u32, f16, boolean)
def select_v2(d: Draw, op: Op, t: Spec) -> Recipe:
    t, whole = d.quantized(t), d.shape()
    d.reserve(math.prod(whole))
    shapes = [[d.choice(size, 1) for size in whole[d.integer(0, len(whole)) :]] for _ in range(3)]
    return mixed(d, op, boolean[shapes[0]], t[shapes[1]], t[shapes[2]])


@generator(Op.WHERE, boolean, f32, i8, u8, i32, u32, i64)
def where(d: Draw, op: Op, t: Spec) -> Recipe:
    shape = d.shape()
    d.reserve(math.prod(shape) * len(shape))
    condition = (d.rng.random(shape) < 0.4).astype(t.dtype)
    condition.flat[d.integer(0, condition.size - 1)] = 3  # LiteRT's wrapper cannot return an empty tensor
    return mixed(d, op, condition)


@generator(Op.MATRIX_DIAG, *COMMON_TYPES)
def matrix_diag(d: Draw, op: Op, t: Spec) -> Recipe:
    shape = d.shape(max_rank=3, most=300)
    d.reserve(math.prod(shape) * shape[-1])
    return mixed(d, op, d.quantized(t)[shape])


@generator(Op.MATRIX_SET_DIAG, *COMMON_TYPES)
def matrix_set_diag(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape(min_rank=2)]
    return mixed(d, op, x, x[*x.shape[:-2], min(x.shape[-2:])])
