"""Generators for the segment reductions and the running sum."""

import math

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, f32, i32, i64
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator
from oneop.testing.generate.search.values import sum_tolerance

_UNSORTED = (
    Op.UNSORTED_SEGMENT_SUM,
    Op.UNSORTED_SEGMENT_PROD,
    Op.UNSORTED_SEGMENT_MAX,
    Op.UNSORTED_SEGMENT_MIN,
)


@generator(Op.SEGMENT_SUM, f32, i32)
def sorted_segments(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t[d.shape()]
    ids = np.cumsum([0, *d.rng.integers(0, 2, x.shape[0] - 1)]).astype(np.int32)
    return d.recipe(op, x, ids) if d.boolean() else d.recipe(op, x, i32[ids.shape], inputs=[d.values(x), ids])


@generator(_UNSORTED, f32, i32)
def unsorted_segments(d: Draw, op: Op, t: Spec) -> Recipe:
    x, count = t[d.shape(most=300)], d.size("segments", 6, 300)
    ids = i32[x.shape[: d.integer(1, len(x.shape))]]
    d.reserve(count * math.prod(x.shape[len(ids.shape) :]))
    values = d.values(x, -1.5, 1.5) if op == Op.UNSORTED_SEGMENT_PROD else d.values(x)
    inputs = [values, d.values(ids, -1, count - 1, "random")]
    return d.recipe(op, x, ids, count, inputs=inputs, tolerance=sum_tolerance(math.prod(ids.shape)))


@generator(Op.CUMSUM, f32, i32, i64)
def cumsum(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t[d.shape()]
    axis = d.axis(len(x.shape), "along")
    tolerance = sum_tolerance(x.shape[axis])
    return d.recipe(
        op, x, axis, tolerance=tolerance, exclusive=d.flag("exclusive"), reverse=d.flag("reverse")
    )
