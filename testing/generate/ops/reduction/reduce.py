"""Generators for the reductions."""

import math

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f32, i8, i16, i32, i64, u8
from oneop.schema.values import Array, integer_range
from oneop.testing.generate.ops.multipliers import multiplier_near_overflow
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator
from oneop.testing.generate.search.values import NEAR_OVERFLOW, PATTERNS, scale_of, sum_tolerance, zero_of


def _shape_and_axes(d: Draw) -> tuple[tuple[int, ...], list[int]]:
    kind = d.pick("layer", "any", "any", "global_pool", "last_axis")
    if kind == "global_pool":
        return d.shape(4, 4, usual=14), d.choice([1, 2], [1, 2], [2, 1])
    if kind == "last_axis":
        shape = d.shape()
        return shape, [d.choice(-1, len(shape) - 1)]
    shape = d.shape(min_rank=0)
    if d.given:  # converters list no axis twice
        axes = d.rng.permutation(len(shape))[: d.integer(1, len(shape))]
        return shape, [int(axis) - d.choice(0, 0, len(shape)) for axis in axes]
    return shape, [d.integer(-len(shape), len(shape) - 1) for _ in range(d.integer(0, len(shape)))]


def _terms(shape: tuple[int, ...], axes: list[int]) -> int:
    return math.prod(shape[axis] for axis in {axis % len(shape) for axis in axes})


def _recipe(d: Draw, op: Op, x: Spec, axes: list[int], out: Spec, values: Array) -> Recipe:
    listed, inputs = i32[len(axes)], [values]
    if axes and d.flag("fed_indices", one_in=4):
        inputs.append(np.array(axes, np.int32))
    else:
        listed = listed.constant(axes)
    tolerance = sum_tolerance(_terms(x.shape, axes))
    return d.recipe(
        op, x, listed, inputs=inputs, tolerance=tolerance, output=out, keep_dims=d.flag("keep_dims")
    )


@generator((Op.REDUCE_MAX, Op.REDUCE_MIN), f32, i8, u8, i16, i32, i64)
@generator((Op.REDUCE_ANY, Op.REDUCE_ALL), boolean)
def selection(d: Draw, op: Op, t: Spec) -> Recipe:
    (shape, axes), t = _shape_and_axes(d), d.quantized(t)
    return _recipe(d, op, t[shape], axes, t, d.wide_values(t[shape]))


@generator((Op.MEAN, Op.SUM), f32, i8, u8, i16, i32, i64)
def total(d: Draw, op: Op, t: Spec) -> Recipe:
    d.pattern(*PATTERNS, *[NEAR_OVERFLOW] * (op == Op.SUM and t.dtype.itemsize <= 2))
    d.offset_int16(t, d.profile.takes_int16_zero_points)
    shape, axes = _shape_and_axes(d)
    x, terms = d.quantized(t, d.scale(), "input")[shape], _terms(shape, axes)
    if not x.quantization:
        return _recipe(d, op, x, axes, t, d.wide_values(x, 0.4))
    (low, high), most = integer_range(t.type), 2**29 // terms  # LiteRT's sums have 32 bits
    values = d.values(x, max(low, -most), min(high, most))
    if d.flag("same_scale", one_in=4):  # which kernels take for a sum of codes
        return _recipe(d, op, x, axes, t.quantized(scale_of(x), zero_of(x)), values)
    sums = (values.astype(np.float64) - zero_of(x)).sum(tuple({axis % len(shape) for axis in axes}))
    gain = d.scale(0.25, 4) * (
        1 if op == Op.MEAN else max(1, 2 ** round(np.log2(np.abs(sums).max() / high + 0.1)))
    )
    if d.pattern() == NEAR_OVERFLOW:
        gain = 1 / multiplier_near_overflow(d, np.abs(sums).max())
    return _recipe(d, op, x, axes, d.quantized(t, scale_of(x) * gain, "output"), values)


@generator(Op.REDUCE_PROD, f32, i8, i16, i32, i64)
def product(d: Draw, op: Op, t: Spec) -> Recipe:
    shape = d.shape(1, 4, usual=3)
    short = [axis for axis, size in enumerate(shape) if size <= 4]  # a long product is 0 or overflows
    axes = [d.choice(*short) for _ in range(d.integer(0, 2) if short else 0)]
    step = 2.0 ** (1 - 8 * t.dtype.itemsize)  # real values stay near 1, and so do their products
    count = math.prod(shape[axis] for axis in set(axes))
    reach = 2 ** (1 / count) if t.type == i16.type else 2  # LiteRT's partial products have 32 bits
    x, out = d.quantized(t, step * d.scale(1, reach)), d.quantized(t, step * d.scale(1, 2 * count))
    return _recipe(d, op, x[shape], axes, out, d.values(x[shape]))
