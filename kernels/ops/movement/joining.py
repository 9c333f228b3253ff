"""Operators that join tensors along an axis, or part one."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.index_maps import Box, Joined, Rearranged
from oneop.kernels.node import Node
from oneop.kernels.node.signature import Many
from oneop.kernels.operand import Operand, require, same_type
from oneop.kernels.ops import ranges
from oneop.kernels.ops.copying import (
    along,
    copies,
    cut,
    one_integer,
    require_kept_quantization,
    require_same_quantization,
    scale_and_zero_point,
    with_size,
)
from oneop.kernels.registry.op_definition import ResultRange
from oneop.kernels.steps import Copy, Step, Steps
from oneop.kernels.types import FLOAT8, INDICES
from oneop.kernels.views import View
from oneop.schema.enums import Activation, Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.quantization import round_away
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape


@dataclass(frozen=True)
class Parts:
    axis: int  # of the whole
    sizes: tuple[int, ...]

    def of(self, whole: Array) -> list[Array]:
        edges = pairwise(accumulate(self.sizes, initial=0))
        return [cut(whole, along(self.axis, start, stop)) for start, stop in edges]

    def views(self, whole: Shape) -> list[View]:
        ranges, edges = [*map(range, whole)], pairwise(accumulate(self.sizes, initial=0))
        return [
            Box(whole, (*ranges[: self.axis], range(*edge), *ranges[self.axis + 1 :])).view for edge in edges
        ]

    def as_split(self, node: Node) -> Rearranged:
        return Rearranged(self.views(node.operand("input").shape))


@dataclass(frozen=True)
class Join(Parts):
    tables: tuple[Array | None, ...]  # for each input that is rescaled, the output's code for each of its own

    @property
    def keeps_codes(self) -> bool:
        return all(table is None for table in self.tables)

    def as_joined(self, node: Node) -> Joined | None:
        return Joined(self.views(node.outputs[0].shape)) if self.keeps_codes else None


def _joined_range(node: Node) -> ResultRange | None:
    """Only uint8 is rescaled."""
    first = node.inputs[0]
    rescales = first.type == Type.UINT8 and any(x.quantization != first.quantization for x in node.inputs)
    return ranges.union(node) if rescales else None


@prepare(
    Op.CONCATENATION,
    inputs=(Many("input"),),
    versions={7: FLOAT8, 6: Type.FLOAT16, 5: Type.INT4, 4: Type.UINT32, 3: Type.INT16, 2: Type.INT8},
    result_range=_joined_range,
    index_map=Join.as_joined,
    example="f32[2, 3], f32[2, 1], axis=1",
)
def concatenation(node: Node) -> Join:
    first, activation = same_type(*node.inputs), node.options.fused_activation_function
    require(activation == Activation.NONE, f"it takes no fused activation; got {activation}")
    axis = first.axis(node.options.axis, added=first.rank == 0)  # scalars join into a vector
    for x in node.inputs:
        require(
            x.rank == first.rank and with_size(x.shape, axis, 0) == with_size(first.shape, axis, 0),
            f"{first} and {x} may differ only along axis {axis}",
        )
    sizes = tuple(x.shape[axis] if x.rank else 1 for x in node.inputs)
    out = node.output(with_size(first.shape, axis, sum(sizes)), first)
    if out.type == Type.INT8:
        require_same_quantization(out, *node.inputs)
    return Join(axis, sizes, tuple(_rescaling(x, out) for x in node.inputs))


def _rescaling(x: Operand, out: Operand) -> Array | None:
    if x.type != Type.UINT8 or scale_and_zero_point(x) == scale_and_zero_point(out):
        return None
    ratio = np.float32(x.scale) * (np.float32(1) / np.float32(out.scale))
    steps = np.arange(256, dtype=np.float32) * ratio + np.float32(-x.zero_point) * ratio
    exact = (np.arange(256) - x.zero_point) * x.scale / out.scale
    steps = np.where(np.isfinite(steps), steps, exact)  # where float32 overflows
    return np.asarray(np.clip(round_away(steps) + out.zero_point, 0, 255), np.uint8)


@prepare(
    Op.PACK,
    inputs=(Many("input"),),
    defaults=lambda operands, given: {"values_count": len(operands)},
    versions={5: FLOAT8, 4: Type.UINT32, 3: Type.INT16, 2: Type.INT8},
    index_map=Join.as_joined,
    example="f32[3], f32[3]",
)
def pack(node: Node) -> Join:
    first, count = same_type(*node.inputs), node.options.values_count
    require(count == len(node.inputs), f"values_count is {count}, but it has {len(node.inputs)} inputs")
    for x in node.inputs:
        x.require_shape(*first.shape)
    axis = first.axis(node.options.axis, added=1)
    out = node.output((*first.shape[:axis], count, *first.shape[axis:]), first)
    require_kept_quantization(node, out, *node.inputs)
    return Join(axis, (1,) * count, (None,) * count)


@kernel((Op.CONCATENATION, Op.PACK), copies=lambda plan: plan.keeps_codes)
def join(plan: Join, *arrays: Array) -> Steps:
    def place(x: Array, table: Array | None, part: Array) -> Step:
        x = x.reshape(part.shape)
        return Copy(x, part) if table is None else partial(table.take, x, None, part, "clip")

    triples = zip(arrays[:-1], plan.tables, plan.of(arrays[-1]), strict=True)
    return [place(x, table, part) for x, table, part in triples if x.size]


def _size(x: Operand | None, axis: object = 0) -> int:
    """For a default count. Prepare explains an axis that does not fit."""
    return x.shape[axis] if x and isinstance(axis, int) and -x.rank <= axis < x.rank else 1


@prepare(
    Op.UNPACK,
    inputs=("input",),
    outputs=(Many("output"),),
    defaults=lambda operands, given: {"num": _size(operands[0], given.get("axis", 0))},
    versions={
        6: FLOAT8,
        5: (Type.FLOAT16, Type.BFLOAT16),
        4: Type.INT16,
        3: Type.BOOL,
        2: (Type.INT8, Type.UINT8),
    },
    index_map=Parts.as_split,
    example="f32[2, 3]",
)
def unpack(node: Node) -> Parts:
    (x,), count = node.inputs, _output_count(node, "num")
    axis = x.axis(node.options.axis)
    require(count == x.shape[axis], f"num is {count}, but axis {axis} of {x} has size {x.shape[axis]}")
    outputs = [node.output((*x.shape[:axis], *x.shape[axis + 1 :]), x) for _ in range(count)]
    require_kept_quantization(node, x, *outputs)
    return Parts(axis, (1,) * count)


@prepare(
    Op.SPLIT,
    inputs=("axis", "input"),
    outputs=(Many("output"),),
    data="input",
    defaults={"num_splits": 2},
    versions={5: FLOAT8, 4: Type.INT16, 3: Type.INT32, 2: Type.INT8},
    operand_types={"axis": INDICES},
    index_map=Parts.as_split,
    example="axis=1, input=f32[2, 4], num_splits=2",
)
def split(node: Node) -> Parts:
    (position, x), count = node.inputs, _output_count(node, "num_splits")
    axis = x.axis(one_integer(node, position, [x] * count))
    require(x.shape[axis] % count == 0, f"axis {axis} of {x} does not split into {count} equal parts")
    return _parted(node, x, axis, [x.shape[axis] // count] * count)


@prepare(
    Op.SPLIT_V,
    inputs=("input", "size_splits", "axis"),
    outputs=(Many("output"),),
    defaults=lambda operands, given: {"num_splits": _size(operands[1])},
    versions={3: FLOAT8, 2: Type.INT8},
    operand_types={"size_splits": INDICES, "axis": INDICES},
    index_map=Parts.as_split,
    example="f32[2, 4], size_splits=[1, 3], axis=1",
)
def split_v(node: Node) -> Parts:
    (x, lengths, position), count = node.inputs, _output_count(node, "num_splits")
    lengths.require_shape(count)
    axis, wanted = x.axis(one_integer(node, position, [x] * count)), node.integers(lengths, [x] * count)
    rest = x.shape[axis] - sum(size for size in wanted if size != -1)
    sizes = [rest if size == -1 else size for size in wanted]
    require(
        wanted.count(-1) <= 1 and min(sizes) >= 0 and sum(sizes) == x.shape[axis],
        f"sizes {wanted}, with at most one -1, must add up to axis {axis} of {x}",
    )
    return _parted(node, x, axis, sizes)


def _output_count(node: Node, option: str) -> int:
    count: int = getattr(node.options, option)
    require(count >= 1, f"{option} must be positive; got {count}")
    is_listed = node.key is None or count == len(node.declared)  # a builder lists the outputs afterwards
    require(is_listed, f"{option} is {count}, but the model lists {len(node.declared)} outputs")
    return count


def _parted(node: Node, x: Operand, axis: int, sizes: Sequence[int]) -> Parts:
    for size in sizes:
        node.output(with_size(x.shape, axis, size), x)
    return Parts(axis, tuple(sizes))


@kernel((Op.UNPACK, Op.SPLIT_V), copies=True)
def part(plan: Parts, x: Array, *rest: Array) -> Steps:
    pairs = zip(plan.of(x), rest[-len(plan.sizes) :], strict=True)
    return copies((source, out.reshape(source.shape)) for source, out in pairs)


@kernel(Op.SPLIT, copies=True)
def part_evenly(plan: Parts, axis: Array, x: Array, *outputs: Array) -> Steps:
    return part(plan, x, *outputs)
