"""Generators for the operators that read rows of a table."""

import math

import numpy as np

from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.spec import Spec, f32, i2, i4, i8, i32, u8
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator


@generator(Op.EMBEDDING_LOOKUP, f32, i8, u8, i32, i4, i2)
def embedding_lookup(d: Draw, op: Op, t: Spec) -> Recipe:
    is_packed = t.type in (Type.INT4, Type.INT2)
    shape = d.shape(2, 4, step=4 if is_packed else 1)  # LiteRT misreads rows that do not start on a byte
    count = d.size("count", 6, 1100)
    d.reserve(count * math.prod(shape[1:]))
    table, output = d.quantized(t)[shape], None
    if is_packed or (t.type == Type.INT8 and d.pick("output", t, f32) is f32):
        scales = d.scales(shape[0] if d.flag("per_channel") else 1)
        table, output = t[shape].quantized(scales), f32
    ids = i32[count]
    return d.recipe(op, ids, d.constant(table), inputs=[d.values(ids, 0, shape[0] - 1)], output=output)


@generator(Op.EMBEDDING_LOOKUP_SPARSE, f32)
def embedding_lookup_sparse(d: Draw, op: Op, t: Spec) -> Recipe:
    table, dense_shape, count = d.constant(t[d.shape(2, 3)]), d.small_shape(1, 3, 3), d.size("count", 8, 130)
    d.reserve(math.prod(table.shape[1:]) * (count + math.prod(dense_shape)))
    positions = np.argwhere(np.ones(dense_shape)).astype(np.int32)
    positions = positions[np.sort(d.rng.integers(0, len(positions), count))]
    ids, weights = i32[count], f32[count]
    inputs = [d.values(ids, 0, table.shape[0] - 1), d.values(weights, 0.1, 2)]
    combiner = d.pick("combiner", "SUM", "MEAN", "SQRTN")
    return d.recipe(op, ids, positions, dense_shape, weights, table, inputs=inputs, combiner=combiner)
