"""Operators that reorder a tensor's axes, repeat it, or move blocks of it from one axis to another."""

import math
from itertools import chain
from typing import Any

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.index_maps import Rearranged
from oneop.kernels.machine.scratch import scratch
from oneop.kernels.node import Node
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops.copying import (
    cut,
    integer_list,
    margins,
    padding_value,
    require_kept_quantization,
    scalar,
)
from oneop.kernels.ops.versions import any_of, has_type, rank_above, shape_of
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import ANY, FLOAT8, INDICES, INT32, QUANTIZED, STRING
from oneop.kernels.views import View, dense_strides
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

from .padding import Paddings, padded

_MOST_BLOCK_AXES = 16  # each becomes two axes of a view, and NumPy allows 64


@dataclass(frozen=True)
class Transpose:
    """The input, seen as `shape`, has its axes put in `order`."""

    shape: Shape
    order: tuple[int, ...]

    def copy(self, x: Array, out: Array) -> Copy:
        source = x.reshape(self.shape).transpose(self.order)
        return Copy(source, out.reshape(source.shape))

    def index_map(self, node: Node) -> Rearranged:
        strides = dense_strides(self.shape)
        return Rearranged([View.of([self.shape[k] for k in self.order], [strides[k] for k in self.order])])


@dataclass(frozen=True)
class Repeat:
    """The input, seen as `source`, broadcasts to the output, seen as `target`."""

    source: Shape
    target: Shape

    def index_map(self, node: Node) -> Rearranged:
        return Rearranged([View.broadcast(self.source, self.target)])


@dataclass(frozen=True)
class Blocks:
    """A transposition between batches and a space that has margins around it."""

    transpose: Transpose
    space: Shape  # with the margins
    margins: Paddings
    fill: Any = None


@prepare(
    Op.TRANSPOSE,
    inputs=("input", "permutation"),
    versions={
        9: Type.FLOAT16,
        8: any_of(rank_above("input", 6), has_type("input", Type.BFLOAT16)),
        7: Type.INT4,
        6: rank_above("input", 5),
        5: Type.INT16,
        4: rank_above("input", 4),
        3: Type.BOOL,
        2: Type.INT8,
    },
    operand_types={"permutation": INT32},
    index_map=Transpose.index_map,
    example="f32[2, 3], permutation=[1, 0]",
)
def transpose(node: Node) -> Transpose:
    x, permutation = node.inputs
    order = tuple(x.axis(axis) for axis in integer_list(node, permutation, x.rank))
    require(len(set(order)) == x.rank, f"{permutation} repeats an axis: {list(order)}")
    node.output([x.shape[axis] for axis in order], x)
    return Transpose(x.shape, order)


@prepare(
    Op.DEPTH_TO_SPACE,
    inputs=("input",),
    defaults={"block_size": 2},
    versions={2: Type.INT8},
    index_map=Transpose.index_map,
    example="f32[1, 2, 2, 4], block_size=2",
)
def depth_to_space(node: Node) -> Transpose:
    x, block = _image_and_block(node)
    batch, height, width, depth = x.shape
    require(depth % block**2 == 0, f"the channels of {x} do not divide into blocks of {block} by {block}")
    node.output((batch, height * block, width * block, depth // block**2), x)
    return Transpose((batch, height, width, block, block, depth // block**2), (0, 1, 3, 2, 4, 5))


@prepare(
    Op.SPACE_TO_DEPTH,
    inputs=("input",),
    defaults={"block_size": 2},
    versions={2: Type.INT8},
    index_map=Transpose.index_map,
    example="f32[1, 4, 4, 1], block_size=2",
)
def space_to_depth(node: Node) -> Transpose:
    x, block = _image_and_block(node)
    batch, height, width, depth = x.shape
    require(height % block == width % block == 0, f"{x} does not divide into blocks of {block} by {block}")
    node.output((batch, height // block, width // block, depth * block**2), x)
    return Transpose((batch, height // block, block, width // block, block, depth), (0, 1, 3, 2, 4, 5))


def _image_and_block(node: Node) -> tuple[Operand, int]:
    (x,), block = node.inputs, node.options.block_size
    x.require_rank(4)
    require(block >= 1, f"block_size must be positive; got {block}")
    return x, block


@kernel((Op.TRANSPOSE, Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH), copies=True)
def reorder(plan: Transpose, x: Array, *rest: Array) -> Steps:
    return [plan.copy(x, rest[-1])]


@prepare(
    Op.SPACE_TO_BATCH_ND,
    inputs=("input", "block_sizes", "paddings"),
    versions={4: Type.INT16, 3: lambda node: len(shape_of(node, "input")) != 4, 2: Type.INT8},
    operand_types={"block_sizes": INT32, "paddings": INT32},
    example="f32[1, 4, 4, 1], block_sizes=[2, 2], paddings=[[0, 0], [0, 0]]",
)
def space_to_batch(node: Node) -> Blocks:
    x, blocks, paddings = _blocks_and_margins(node)
    space = tuple(size + sum(pair) for size, pair in zip(x.shape, paddings, strict=True))
    batch, sizes, rest = space[0], space[1 : len(blocks) + 1], space[len(blocks) + 1 :]
    require(
        not any(size % block for size, block in zip(sizes, blocks, strict=True)),
        f"{x}, padded to {list(space)}, does not divide into blocks of {blocks}",
    )
    counts = [size // block for size, block in zip(sizes, blocks, strict=True)]
    out = _output_alike(node, (batch * math.prod(blocks), *counts, *rest), x)
    split = (batch, *chain(*zip(counts, blocks, strict=True)), math.prod(rest))
    fill = 0 if node.profile.pads_batches_with_code_zero else padding_value(out)
    return Blocks(Transpose(split, _blocks_first(len(blocks))), space, paddings, fill)


@kernel(Op.SPACE_TO_BATCH_ND, ANY - STRING, copies=True)
def pad_then_reorder(plan: Blocks, x: Array, blocks: Array, paddings: Array, out: Array) -> Steps:
    if plan.space == x.shape:
        return [plan.transpose.copy(x, out)]
    space = scratch(plan.space, x.dtype)
    return [*padded(x, plan.margins, scalar(plan.fill, out), space), plan.transpose.copy(space, out)]


@prepare(
    Op.BATCH_TO_SPACE_ND,
    inputs=("input", "block_sizes", "crops"),
    versions={4: Type.INT16, 3: lambda node: len(shape_of(node, "input")) != 4, 2: Type.INT8},
    operand_types={"block_sizes": INT32, "crops": INT32},
    example="f32[4, 2, 2, 1], block_sizes=[2, 2], crops=[[0, 0], [0, 0]]",
)
def batch_to_space(node: Node) -> Blocks:
    x, blocks, crops = _blocks_and_margins(node)
    batch, leftover = divmod(x.shape[0], math.prod(blocks))
    require(leftover == 0, f"the batches of {x} do not divide into blocks of {blocks}")
    counts, rest = x.shape[1 : len(blocks) + 1], x.shape[len(blocks) + 1 :]
    space = (batch, *(count * block for count, block in zip(counts, blocks, strict=True)), *rest)
    _output_alike(node, tuple(size - sum(pair) for size, pair in zip(space, crops, strict=True)), x)
    order = tuple(np.argsort(_blocks_first(len(blocks))).tolist())
    return Blocks(Transpose((*blocks, batch, *counts, math.prod(rest)), order), space, crops)


@kernel(Op.BATCH_TO_SPACE_ND, ANY - STRING, copies=True)
def reorder_then_crop(plan: Blocks, x: Array, blocks: Array, crops: Array, out: Array) -> Steps:
    if plan.space == out.shape:
        return [plan.transpose.copy(x, out)]
    space = scratch(plan.space, x.dtype)
    kept = [slice(low, low + size) for size, (low, _) in zip(out.shape, plan.margins, strict=True)]
    return [plan.transpose.copy(x, space), Copy(cut(space, kept), out)]


def _blocks_and_margins(node: Node) -> tuple[Operand, list[int], Paddings]:
    """The input, the block's size along the axes that follow the batch, and margins for all axes."""
    x, block_shape, amounts = node.inputs
    axes = block_shape.size
    require(axes < min(x.rank, _MOST_BLOCK_AXES + 1), f"{block_shape} has too many axes for {x}")
    blocks = integer_list(node, block_shape)
    require(min(blocks, default=1) >= 1, f"{block_shape} must be positive; got {blocks}")
    return x, blocks, ((0, 0), *margins(node, amounts, axes), *[(0, 0)] * (x.rank - axes - 1))


def _blocks_first(axes: int) -> tuple[int, ...]:
    """The order that takes (batch, count, block, count, block, rest) to (blocks, batch, counts, rest)."""
    return (*range(2, 2 * axes + 1, 2), 0, *range(1, 2 * axes + 2, 2))


def _output_alike(node: Node, shape: Shape, x: Operand) -> Operand:
    out = node.output(shape, x)
    if x.type in QUANTIZED:
        require_kept_quantization(node, x, out)
    return out


@prepare(
    Op.TILE,
    inputs=("input", "multiples"),
    versions={3: Type.INT8, 2: Type.STRING},
    operand_types={"multiples": INDICES},
    index_map=Repeat.index_map,
    example="f32[2, 3], multiples=[2, 1]",
)
def tile(node: Node) -> Repeat:
    x, multiples = node.inputs
    require(multiples.size == x.rank, f"{multiples} needs a value for every axis of {x}")
    counts = node.integers(multiples)
    require(min(counts, default=0) >= 0, f"{multiples} must not be negative; got {counts}")
    pairs = list(zip(counts, x.shape, strict=True))
    node.output([count * size for count, size in pairs], x)
    # Every axis becomes two. Leaving out those of size 1 keeps the rank within NumPy's limit.
    axes = [axis for count, size in pairs for axis in ((1, count), (size, size)) if axis[1] != 1]
    return Repeat(tuple(size for size, _ in axes), tuple(size for _, size in axes))


@prepare(
    Op.BROADCAST_TO,
    inputs=("input", "shape"),
    versions={4: FLOAT8, 3: (Type.INT8, Type.INT16), 2: lambda node: True},
    operand_types={"shape": INDICES},
    index_map=Repeat.index_map,
    example="f32[3], shape=[2, 3]",
)
def broadcast_to(node: Node) -> Repeat:
    x, wanted = node.inputs
    shape = integer_list(node, wanted)
    fits = all(size in (1, target) for size, target in zip(x.shape[::-1], shape[::-1], strict=False))
    require(fits and x.rank <= len(shape), f"{x} does not broadcast to {shape}")
    return Repeat(x.shape, node.output(shape, x).shape)


@kernel((Op.TILE, Op.BROADCAST_TO), copies=True)
def repeat(plan: Repeat, x: Array, sizes: Array, out: Array) -> Steps:
    return [Copy(x.reshape(plan.source), out.reshape(plan.target))]


@dataclass(frozen=True)
class Sequences:
    batch_axis: int
    time_axis: int
    name: str


@prepare(
    Op.REVERSE_SEQUENCE,
    inputs=("input", "seq_lengths"),
    defaults={"seq_dim": 1},
    operand_types={"seq_lengths": INDICES},
    example="f32[2, 4], seq_lengths=[3, 4]",
)
def reverse_sequence(node: Node) -> Sequences:
    x, lengths = node.inputs
    batch, time = x.axis(node.options.batch_dim), x.axis(node.options.seq_dim)
    require(batch != time, f"batch_dim and seq_dim are both axis {batch} of {x}")
    lengths.require_shape(x.shape[batch])
    node.output(x.shape, x)
    return Sequences(batch, time, x.name)


@formula(Op.REVERSE_SEQUENCE)
def reverse_prefixes(plan: Sequences, x: Array, lengths: Array) -> Array:
    axes = plan.batch_axis, plan.time_axis
    rows = np.moveaxis(x, axes, (0, 1))
    require(
        lengths.max() <= rows.shape[1], f"length {lengths.max()} is above {rows.shape[1]} of {plan.name!r}"
    )
    times, ends = np.arange(rows.shape[1]), lengths[:, None]
    picked = rows[np.arange(len(rows))[:, None], np.where(times < ends, ends - 1 - times, times)]
    return np.moveaxis(picked, (0, 1), axes)
