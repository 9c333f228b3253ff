"""Generators for the operators that read or write at indices."""

import math

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f16, f32, i8, i16, i32, i64, string, u8
from oneop.schema.values import Array, Shape
from oneop.testing.generate.ops.movement.operands import (
    COMMON_TYPES,
    constant_or_input,
    either_end,
    indices,
    integers,
    mixed,
)
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


@generator(Op.GATHER, *COMMON_TYPES, f16, boolean, string)
def gather(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape(max_rank=1 if t.dtype.hasobject else 6)]
    given = d.axis(len(x.shape))
    axis = given % len(x.shape)
    shared = d.choice(0, d.integer(0, axis))
    shape = (*x.shape[:shared], *_batch(d, int(t.dtype.hasobject)))
    d.reserve(math.prod(x.shape) // x.shape[axis] * math.prod(shape[shared:]))
    picks = integers(_vectors(d, shape, x.shape[axis : axis + 1])[..., 0], _index_type(d, x.shape))
    batch_dims = either_end(d, shared, len(shape)) if shared < len(shape) else shared
    return mixed(d, op, x, picks, axis=given, batch_dims=batch_dims)


def _vectors(d: Draw, batch: Shape, sizes: Shape) -> Array:
    """Often the last index of an axis, which needs the most bits."""
    vectors = d.rng.integers(0, sizes, (*batch, len(sizes)))
    return np.where(d.rng.random(vectors.shape) < 0.2, np.array(sizes) - 1, vectors)


def _batch(d: Draw, min_rank: int) -> Shape:
    """The shape of a list of indices."""
    rank = d.pick("indices_rank", 1, *range(min_rank, 3))
    return (*d.small_shape(rank - 1, rank - 1), d.size("count", 9, 1100)) if rank else ()


def _index_type(d: Draw, shape: Shape) -> Spec:
    return d.pick("indices", i32, i32, i64, *([i16] if max(shape) <= 2**15 else []))


@generator(Op.GATHER_ND, *COMMON_TYPES, f16, boolean, string)
def gather_nd(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape()]
    vectors = _vectors(d, _batch(d, int(t.dtype.hasobject)), x.shape[: d.integer(1, len(x.shape))])
    d.reserve(vectors.size * math.prod(x.shape[vectors.shape[-1] :]))
    return mixed(d, op, x, integers(vectors, _index_type(d, x.shape)))


@generator(Op.SCATTER_ND, f32, i8, u8, i32, i64, boolean)
def scatter_nd(d: Draw, op: Op, t: Spec) -> Recipe:
    shape, batch = d.shape(), _batch(d, 1)
    d.reserve(math.prod(shape))
    length = d.integer(1, len(shape))
    updates = d.quantized(t)[*batch, *shape[length:]]
    return mixed(d, op, integers(_vectors(d, batch, shape[:length])), updates, integers(shape), wide=False)


@generator(Op.SPARSE_TO_DENSE, f32, i8, u8, i32, i64)
def sparse_to_dense(d: Draw, op: Op, t: Spec) -> Recipe:
    shape, count = d.shape(max_rank=4), d.size("count", 9, 1100)
    d.reserve(math.prod(shape))
    vectors = _vectors(d, (count,), shape)
    places = indices(d, vectors[:, 0] if len(shape) == 1 and d.boolean() else vectors, "indices")
    return mixed(
        d, op, places, indices(d, shape, "shape"), t[d.choice((count,), ())], constant_or_input(d, t[()])
    )


@generator(Op.ONE_HOT, f32, i8, u8, i32, i64, boolean)
def one_hot(d: Draw, op: Op, t: Spec) -> Recipe:
    shape, depth = d.shape(0, 3), d.size("depth", 9)
    d.reserve(math.prod(shape) * depth)
    classes = indices(d, d.rng.integers(-2, depth + 2, shape), "indices")
    on, off = (constant_or_input(d, t[()]) for _ in range(2))
    return mixed(d, op, classes, integers(depth), on, off, axis=d.pick("axis", *range(-1, len(shape) + 1)))
