"""Operators that read or write a regular part of a tensor."""

from collections.abc import Sequence

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.index_maps import Box, Rearranged
from oneop.kernels.node import Node
from oneop.kernels.operand import KernelError, Operand, require, same_type
from oneop.kernels.ops.copying import Region, copy_unless_shared, cut, integer_list
from oneop.kernels.ops.versions import has_option, has_type, rank_above
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import FLOAT8, INDICES, INT32
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.options.builtin import StridedSliceOptions
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape


@dataclass(frozen=True)
class Slice:
    region: Region


@dataclass(frozen=True)
class DynamicSlice:
    """A slice of a fixed size, which starts where an input says."""

    x: Operand

    def region(self, begin: Array, sizes: Shape) -> Region:
        return _box(self.x, begin.tolist(), sizes)


def _index_map(plan: Slice | DynamicSlice, node: Node) -> Rearranged | None:
    """No view starts where an input says, or runs backwards."""
    if isinstance(plan, DynamicSlice):
        return None
    shape = node.inputs[0].shape
    ranges = tuple(range(size)[part] for size, part in zip(shape, plan.region, strict=True))
    return Rearranged([Box(shape, ranges).view]) if all(indices.step > 0 for indices in ranges) else None


@prepare(
    Op.SLICE,
    inputs=("input", "begin", "size"),
    versions={
        8: Type.FLOAT16,
        7: Type.INT4,
        6: Type.UINT32,
        5: rank_above("input", 4),
        4: Type.INT16,
        3: Type.STRING,
        2: Type.INT8,
    },
    operand_types={"begin": INDICES, "size": "begin"},
    index_map=_index_map,
    example="f32[3, 4], begin=[1, 0], size=[2, -1]",
)
def slice_(node: Node) -> Slice | DynamicSlice:
    x, begin, size = node.inputs
    begin.require_shape(x.rank)
    sizes = integer_list(node, size, x.rank)
    if begin.constant is None and min(sizes, default=0) > 0:
        node.output(sizes, x)
        return DynamicSlice(x)
    region = _box(x, integer_list(node, begin), sizes)
    node.output([side.stop - side.start for side in region], x)
    return Slice(region)


def _box(x: Operand, starts: Sequence[int], sizes: Sequence[int]) -> Region:
    """A size of -1 reaches the end of its axis."""
    region = []
    for whole, start, size in zip(x.shape, starts, sizes, strict=True):
        stop = whole if size == -1 else start + size
        if not 0 <= start <= stop <= whole:
            raise KernelError(f"a slice of size {list(sizes)} at {list(starts)} does not fit in {x}")
        region.append(slice(start, stop))
    return tuple(region)


@prepare(
    Op.STRIDED_SLICE,
    inputs=("input", "begin", "end", "strides"),
    versions={
        8: has_option("offset"),
        7: Type.UINT32,
        6: has_option("ellipsis_mask", "new_axis_mask"),
        5: Type.STRING,
        4: rank_above("input", 4),
        3: Type.BOOL,
        2: (Type.INT8, Type.INT16),
    },
    operand_types={"begin": INT32, "end": INT32, "strides": INT32},
    index_map=_index_map,
    example="f32[3, 4], begin=[0, 0], end=[3, 4], strides=[1, 2]",
)
def strided_slice(node: Node) -> Slice:
    (x, *bounds), options = node.inputs, node.options
    begins, ends, strides = (integer_list(node, bound) for bound in bounds)
    require(
        len(begins) == len(ends) <= len(strides), f"{', '.join(map(str, bounds))} must have the same length"
    )
    shape: list[int] = []
    region: list[slice] = []
    for entry in _entries(options, len(begins), x):
        if entry is not None and options.new_axis_mask >> entry & 1:
            shape.append(1)
            continue
        require(len(region) < x.rank, f"its masks leave more indices than {x} has axes")
        taken = range(x.shape[len(region)])
        if entry is not None:
            taken = _taken(options, entry, begins[entry], ends[entry], strides[entry], len(taken))
        if entry is None or not options.shrink_axis_mask >> entry & 1:
            shape.append(len(taken))
        elif not taken:
            raise KernelError(f"index {begins[entry]} is outside axis {len(region)} of {x}")
        region.append(_as_slice(taken))
    node.output(shape, x)
    return Slice(tuple(region))


def _entries(options: StridedSliceOptions, count: int, x: Operand) -> list[int | None]:
    """For each axis, old or new, the position of its bounds; None if it is taken whole."""
    ellipses = [k for k in range(count) if options.ellipsis_mask >> k & 1]
    require(len(ellipses) <= 1, f"ellipsis_mask may have one bit set; got {options.ellipsis_mask:#b}")
    rank = x.rank + sum(options.new_axis_mask >> k & 1 for k in range(count) if k not in ellipses)
    at = ellipses[0] if ellipses else count
    # LiteRT gives an ellipsis at least one axis, and drops the last bounds for it, unless they add an axis.
    least = 0 if count and options.new_axis_mask >> count - 1 & 1 else 1
    return [*range(at), *[None] * max(rank - count + len(ellipses), least), *range(at + 1, count)][:rank]


def _taken(options: StridedSliceOptions, entry: int, begin: int, end: int, stride: int, size: int) -> range:
    """The indices that one entry selects from an axis."""
    require(stride != 0, f"stride {entry} is 0")
    first = None if options.begin_mask >> entry & 1 else begin
    start, stop, _ = slice(first, end, stride).indices(size)
    if options.shrink_axis_mask >> entry & 1:
        return range(size)[start : start + 1] if start >= 0 else range(0)
    if options.offset:  # the end counts from the start
        stop = min(max(start + end, -1), size)
    if options.end_mask >> entry & 1:
        stop = size if stride > 0 else -1
    return range(start, stop, stride)


def _as_slice(indices: range) -> slice:
    if len(indices) < 2:
        return slice(indices.start, indices.start + len(indices))
    return slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step)


@prepare(
    Op.REVERSE_V2,
    inputs=("input", "axes"),
    versions={4: FLOAT8, 3: Type.INT8, 2: Type.BOOL},
    operand_types={"axes": INT32},
    example="f32[2, 3], axes=[1]",
)
def reverse(node: Node) -> Slice:
    x, listed = node.inputs
    axes = [x.axis(axis) for axis in integer_list(node, listed)]
    require(len(set(axes)) == len(axes), f"{listed} repeats an axis: {axes}")
    node.output(x.shape, x)
    return Slice(tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(x.rank)))


@kernel((Op.SLICE, Op.STRIDED_SLICE, Op.REVERSE_V2), copies=lambda plan: not isinstance(plan, DynamicSlice))
def take_slice(plan: Slice | DynamicSlice, x: Array, begin: Array, *rest: Array) -> Steps:
    out = rest[-1]
    if isinstance(plan, DynamicSlice):
        return [lambda: np.copyto(out, cut(x, plan.region(begin, out.shape)))]
    source = cut(x, plan.region)
    return [Copy(source, out.reshape(source.shape))]


@prepare(
    Op.DYNAMIC_UPDATE_SLICE,
    inputs=("input", "update", "start_indices"),
    versions={
        6: Type.BFLOAT16,
        5: Type.INT4,
        4: Type.INT16,
        3: Type.FLOAT16,
        2: has_type("start_indices", Type.INT64),
    },
    operand_types={"start_indices": INDICES},
    example="f32[4, 3], update=f32[1, 3], start_indices=i32[2]",
)
def dynamic_update_slice(node: Node) -> Slice | None:
    x, update, starts = node.inputs
    starts.require_shape(x.rank)
    update.require_rank(x.rank)
    require(all(a <= b for a, b in zip(update.shape, x.shape, strict=True)), f"{update} does not fit in {x}")
    node.output(x.shape, same_type(x, update))
    return None if starts.constant is None else Slice(_clamped(starts.constant, update.shape, x.shape))


def _clamped(starts: Array, sizes: Shape, shape: Shape) -> Region:
    """The box at `starts`, moved until it is inside `shape`."""
    region = []
    for start, size, whole in zip(starts.tolist(), sizes, shape, strict=True):
        first = min(max(start, 0), whole - size)
        region.append(slice(first, first + size))
    return tuple(region)


@kernel(Op.DYNAMIC_UPDATE_SLICE, in_place=(0,))
def update_slice(plan: Slice | None, x: Array, update: Array, starts: Array, out: Array) -> Steps:
    def write() -> None:
        np.copyto(cut(out, _clamped(starts, update.shape, out.shape)), update)

    keep = copy_unless_shared(x, out)
    if not update.size:
        return keep
    return [*keep, Copy(update, cut(out, plan.region)) if plan else write]
