"""Generators for the operators that join and part tensors."""

import numpy as np

from oneop.kernels.ops.copying import with_size
from oneop.schema.enums import Op, TensorType
from oneop.schema.spec import Spec, boolean, f16, f32, i8, i16, i32, u8, u32
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.registry import generator

from .operands import COMMON_TYPES, constant_or_input, either_end, indices, integers, mixed

_MOST_OUTPUTS = 130


@generator(Op.CONCATENATION, *COMMON_TYPES, u32, f16, boolean)
def concatenation(d: Draw, op: Op, t: Spec) -> Recipe:
    joins_channels = d.pick("layer", "any", "any", "channels") == "channels"  # as in Inception or U-Net
    step = d.number("multiple_of", 1, 4, 8, 16) if joins_channels else 1
    shared, shape = d.quantized(t), d.shape(4, 4, step=step) if joins_channels else d.shape()
    axis = d.pick("axis", 3, -1) if joins_channels else d.axis(len(shape))
    count = d.size("count", 4, 33)
    types = [d.quantized(t) if t.type == TensorType.UINT8 else shared for _ in range(count - 1)]
    lengths = [
        d.choice(shape[axis], step * d.integer(1, 9), d.integer(1, 35) // step * step or step) for _ in types
    ]
    others = [
        constant_or_input(d, x[with_size(shape, axis % len(shape), n)])
        for x, n in zip(types, lengths, strict=True)
    ]
    others.insert(d.integer(0, len(others)) if d.given else 0, shared[shape])
    return mixed(d, op, *others, axis=axis)


@generator(Op.PACK, *COMMON_TYPES, u32)
def pack(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape(min_rank=0)]
    return mixed(d, op, *[x] * d.size("count", 4, 33), axis=d.axis(len(x.shape) + 1))


@generator(Op.UNPACK, f32, f16, i8, u8, i16, i32, boolean)
def unpack(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape()]
    axis = d.axis(len(x.shape))
    d.require(x.shape[axis] <= _MOST_OUTPUTS)
    return mixed(d, op, x, axis=axis, num=x.shape[axis])


@generator(Op.SPLIT, *COMMON_TYPES)
def split(d: Draw, op: Op, t: Spec) -> Recipe:
    """The sizes that are features are each part's."""
    shape, count = d.shape(), d.size("num_splits", 4, 33)
    axis = d.integer(0, len(shape) - 1)
    x = d.quantized(t)[shape if d.given else with_size(shape, axis, shape[axis] * count)]
    d.require(x.shape[axis] % count == 0)
    return mixed(d, op, integers(either_end(d, axis, len(shape))), x, num_splits=count)


@generator(Op.SPLIT_V, *COMMON_TYPES)
def split_v(d: Draw, op: Op, t: Spec) -> Recipe:
    shape = d.shape()
    axis, x = d.integer(0, len(shape) - 1), d.quantized(t)[shape]
    cuts = {d.integer(1, shape[axis]) for _ in range(d.integer(0, 4))}
    sizes = np.diff(sorted({0, *cuts, shape[axis]})).tolist()
    if d.boolean():
        sizes[d.integer(0, len(sizes) - 1)] = -1
    return mixed(d, op, x, indices(d, sizes, "size_splits"), integers(either_end(d, axis, len(shape))))
