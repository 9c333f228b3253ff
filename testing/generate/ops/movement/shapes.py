"""Generators for the operators that tell a shape, or make a tensor from one."""

import math

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f16, f32, i32, i64
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

from .operands import COMMON_TYPES, constant_or_input, indices, integers, mixed


@generator(Op.SHAPE, *COMMON_TYPES, boolean)
def shape(d: Draw, op: Op, t: Spec) -> Recipe:
    return mixed(d, op, d.quantized(t)[d.shape()], out_type=d.pick("out_type", i32, i64))


@generator((Op.RANK, Op.ZEROS_LIKE), f32, i32, i64)
def of_one_tensor(d: Draw, op: Op, t: Spec) -> Recipe:
    return mixed(d, op, t[d.shape(min_rank=0)])


@generator(Op.BROADCAST_ARGS, i32, i64)
def broadcast_args(d: Draw, op: Op, t: Spec) -> Recipe:
    whole = d.small_shape(max_rank=6)
    shapes = [[d.choice(size, 1) for size in whole[d.integer(0, len(whole) - 1) :]] for _ in range(2)]
    return mixed(d, op, *(integers(sizes, t) for sizes in shapes))


@generator(Op.FILL, *COMMON_TYPES, f16, boolean)
def fill(d: Draw, op: Op, t: Spec) -> Recipe:
    sizes = d.shape()
    d.reserve(math.prod(sizes))
    return mixed(d, op, indices(d, sizes, "shape"), constant_or_input(d, d.quantized(t)[()]))


@generator(Op.RANGE, f32, i32, i64)
def range_(d: Draw, op: Op, t: Spec) -> Recipe:
    start, sign = d.values(t[()]), d.choice(1, -1)
    count, delta = d.size("count", most=4100), sign * d.values(t[()], 1, 3)
    d.reserve(count)
    limit = start + delta * count - sign * d.choice(0, 0.5 if t.type == f32.type else abs(delta) - 1)
    return mixed(d, op, *(np.asarray(bound, t.dtype) for bound in (start, limit, delta)))
