"""Generators for the operators that reorder or repeat a tensor."""

import math

from oneop.schema.enums import Op
from oneop.schema.spec import Spec, boolean, f16, f32, i8, i16, i32, i64, string, u8
from oneop.testing.generate.search.draw import Draw, Recipe
from oneop.testing.generate.search.features import axis_names
from oneop.testing.generate.search.registry import generator

from .operands import COMMON_TYPES, either_end, indices, integers, mixed

_TRANSPOSES = {
    "matrix": [1, 0],
    "matrices": [0, 2, 1],
    "to_channels_first": [0, 3, 1, 2],
    "to_channels_last": [0, 2, 3, 1],
    "heads": [0, 2, 1, 3],
}


@generator(Op.TRANSPOSE, *COMMON_TYPES, f16, boolean)
def transpose(d: Draw, op: Op, t: Spec) -> Recipe:
    kind = d.pick("layer", "any", "any", "any", *_TRANSPOSES)
    if order := _TRANSPOSES.get(kind):
        x = d.quantized(t)[d.shape(len(order), len(order), usual=35 if len(order) == 2 else 19)]
        return mixed(d, op, x, integers(order))
    x = d.quantized(t)[d.shape(usual=4)]
    rank = len(x.shape)
    axes = d.rng.permutation(rank)
    # Converters count these from the front, and some compilers take a graph only then.
    return mixed(d, op, x, integers(axes if d.given else [either_end(d, axis, rank) for axis in axes]))


@generator((Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH), f32, i8, u8, i32, i64)
def depth_and_space(d: Draw, op: Op, t: Spec) -> Recipe:
    block = d.size("block_size", 4, 9)
    factors = (1, 1, 1, block**2) if op == Op.DEPTH_TO_SPACE else (1, block, block, 1)
    shape = [
        d.size(x, 17 if x == "channels" else 4, step=factors[k], given=d.given_size(k))
        for k, x in enumerate(axis_names(4))
    ]
    return mixed(d, op, d.quantized(t)[shape], block_size=block)


@generator(Op.SPACE_TO_BATCH_ND, *COMMON_TYPES)
def space_to_batch(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t, name="input")[d.shape(3, 4)]
    blocks = [d.integer(1, 3) for _ in x.shape[2:]]
    befores = [d.integer(0, 3) for _ in blocks]
    sides = zip(x.shape[1:-1], befores, blocks, strict=True)
    paddings = [[before, -(size + before) % block] for size, before, block in sides]
    return mixed(d, op, x, integers(blocks), integers(paddings))


@generator(Op.BATCH_TO_SPACE_ND, *COMMON_TYPES)
def batch_to_space(d: Draw, op: Op, t: Spec) -> Recipe:
    batch, *sizes, depth = d.shape(3, 4, usual=4)
    blocks = [d.integer(1, 3) for _ in sizes]
    x = d.quantized(t)[batch if d.given else batch * math.prod(blocks), *sizes, depth]
    d.require(x.shape[0] % math.prod(blocks) == 0)
    spare = [(size * block - 1) // 2 for size, block in zip(sizes, blocks, strict=True)]
    return mixed(d, op, x, integers(blocks), integers([[d.integer(0, n), d.integer(0, n)] for n in spare]))


@generator(Op.TILE, f32, i8, u8, i32, i64, boolean, string)
def tile(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape(usual=3)]
    multiples = [d.integer(1, 3) for _ in x.shape]
    multiples[d.integer(0, len(x.shape) - 1)] = d.size("copies", 4, 300)
    d.reserve(math.prod(x.shape) * math.prod(multiples))
    return mixed(d, op, x, indices(d, multiples, "multiples"))


@generator(Op.BROADCAST_TO, *COMMON_TYPES, boolean)
def broadcast_to(d: Draw, op: Op, t: Spec) -> Recipe:
    shape = d.shape()
    if d.given:
        x = d.quantized(t)[shape]
        shape = tuple(d.integer(1, 4) if size == 1 else size for size in (1,) * d.integer(0, 1) + shape)
    else:
        x = d.quantized(t)[[d.choice(size, 1) for size in shape[d.integer(0, len(shape) - 1) :]]]
    d.reserve(math.prod(shape))
    return mixed(d, op, x, indices(d, shape, "shape"))


@generator(Op.REVERSE_SEQUENCE, f32, u8, i16, i32, i64)
def reverse_sequence(d: Draw, op: Op, t: Spec) -> Recipe:
    x = d.quantized(t)[d.shape(min_rank=2)]
    batch, time = d.rng.permutation(len(x.shape))[:2].tolist()
    lengths = d.rng.integers(0, x.shape[time], x.shape[batch], endpoint=True)
    return mixed(d, op, x, indices(d, lengths, "seq_lengths"), batch_dim=batch, seq_dim=time)
