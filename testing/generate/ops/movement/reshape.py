"""Generators for the operators that only change a shape."""

import math

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f32, i8, i16, i32, i64, u8
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

_TYPES = (f32, i8, u8, i16, i32, i64, boolean)


@generator(Op.RESHAPE, *_TYPES)
def reshape(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape()]
    sizes = d.rng.permutation([*x.shape, 1]).tolist()
    if d.boolean():  # as converters write it: neighbouring axes are joined, or one is split
        axis = d.integer(0, len(x.shape) - 1)
        joined = math.prod(x.shape[axis : (end := axis + d.integer(1, 3))])
        part = d.choice(*(k for k in range(1, 9) if joined % k == 0))
        sizes = [*x.shape[:axis], *([part, joined // part] if part > 1 else [joined]), *x.shape[end:]]
    if d.boolean():
        sizes[d.integer(0, len(sizes) - 1)] = -1
    return d.recipe(op, x, sizes) if d.boolean() else d.recipe(op, x, new_shape=sizes)


@generator(Op.SQUEEZE, *_TYPES)
def squeeze(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape(usual=3)]
    axes = [
        axis - d.choice(0, len(x.shape)) for axis, size in enumerate(x.shape) if size == 1 and d.boolean()
    ]
    return d.recipe(op, x, squeeze_dims=axes)


@generator(Op.EXPAND_DIMS, *_TYPES)
def expand_dims(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape()]
    return d.recipe(op, x, d.integer(-len(x.shape) - 1, len(x.shape)))


@generator(Op.BITCAST, f32, i8, u8, i16, i32, i64)
def bitcast(d: Draw, op: Op, t: Spec) -> Recipe:
    other = d.choice(i8, u8, i16, i32, i64)
    ratio = other.dtype.itemsize // t.dtype.itemsize
    shape = (*d.shape(), ratio) if ratio > 1 else d.shape()
    return d.recipe(op, t[shape], output=other)
