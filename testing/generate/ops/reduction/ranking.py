"""Generators for the operators that answer with positions."""

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f32, f64, i8, i16, i32, i64, u8
from oneop.schema.values import Array
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


def _with_repeats(d: Draw, x: Spec) -> Array:
    values = d.wide_values(x)
    if d.flag("repeats", one_in=3):
        return np.asarray(d.rng.choice(values.ravel()[:3], x.shape))
    return values


def _ranked(d: Draw, op: Op, x: Spec, axis: int) -> Array:
    """A long row of codes would hold its extreme early on, and no position would need many bits."""
    values = _with_repeats(d, x)
    if not d.flag("late_winner", one_in=3):
        return values
    ordered = np.sort(np.moveaxis(values, axis, -1))
    ordered = ordered[..., ::-1] if op == Op.ARG_MIN else ordered
    losers = np.where(ordered == ordered[..., -1:], ordered[..., :1], ordered)
    losers[..., -d.integer(1, min(3, x.shape[axis]))] = ordered[..., -1]
    return np.ascontiguousarray(np.moveaxis(losers, -1, axis))


@generator((Op.ARG_MAX, Op.ARG_MIN), f32, i8, u8, i32, boolean)
def arg_extreme(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape()]
    axis = d.axis(len(x.shape), "along")
    values, listed = _ranked(d, op, x, axis), d.pick("axis", i32, i64).constant([axis])
    return d.recipe(op, x, listed, inputs=[values], output_type=d.pick("output_type", i32, i64))


@generator(Op.TOPK_V2, f32, i8, u8, i16, i32, i64)
def top_k(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape(1, 3)]
    types = [i32, i16] if x.shape[-1] < 2**15 else [i32]
    k = d.pick("k", *types).constant(d.choice(1, min(5, x.shape[-1]), d.integer(1, x.shape[-1])))
    return d.recipe(op, x, k, inputs=[_ranked(d, op, x, -1)], output=[None, d.pick("indices", *types)])


@generator(Op.UNIQUE, f32, i8, u8, i16, i32, i64)
def unique(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape(1, 1)]
    return d.recipe(op, x, inputs=[_with_repeats(d, x)], idx_out_type=d.pick("idx_out_type", i32, i64))


@generator(Op.BUCKETIZE, f32, f64, i32, i64)
def bucketize(d: Draw, op: Op, t: Spec) -> Recipe:
    x = t[d.shape()]
    values = d.values(x)
    boundaries = np.sort(
        d.rng.choice(values.ravel(), d.size("count", 6, 300))
    )  # so that some values lie on one
    return d.recipe(op, x, inputs=[values], boundaries=boundaries.tolist())
