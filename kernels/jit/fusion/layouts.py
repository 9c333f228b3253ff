"""The operators that only rearrange their input, as strided views of it."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from oneop.kernels.operand import Operand
from oneop.kernels.ops.movement.joining import Parts
from oneop.kernels.ops.movement.rearrange import Repeat, Transpose
from oneop.kernels.ops.movement.slicing import Slice
from oneop.kernels.registry.op_definition import Key
from oneop.kernels.target import KernelCall
from oneop.kernels.views import View, dense_strides
from oneop.schema.enums import Op


def layout_of(call: KernelCall) -> tuple[Any, Sequence[View]] | None:
    """The input that the operator rearranges, and each output as a view of it."""
    assert call.node
    assert call.kernel
    if call.kernel.view:
        x, out = call.inputs[0], call.outputs[0]
        return (x, [View.whole(x.operand.size)]) if x and x.operand.type == out.operand.type else None
    if call.node.op not in _VIEWS:
        return None
    x = call.inputs[1 if call.node.op == Op.SPLIT else 0]
    views = _VIEWS[call.node.op](call.plan, x.operand)
    return (x, views) if views else None


def _transposed(plan: Transpose, x: Operand) -> list[View]:
    strides = dense_strides(plan.shape)
    return [View.of([plan.shape[axis] for axis in plan.order], [strides[axis] for axis in plan.order])]


def _repeated(plan: Repeat, x: Operand) -> list[View]:
    return [View.broadcast(plan.source, plan.target)]


def _sliced(plan: object, x: Operand) -> list[View]:
    """No view starts where an input says, or runs backwards."""
    if not isinstance(plan, Slice):
        return []
    taken = [range(size)[part] for size, part in zip(x.shape, plan.region, strict=True)]
    return [_box(x, taken)] if all(indices.step > 0 for indices in taken) else []


def _parted(plan: Parts, x: Operand) -> list[View]:
    whole = [range(size) for size in x.shape]
    parts = (range(stop - size, stop) for size, stop in zip(plan.sizes, accumulate(plan.sizes), strict=True))
    return [_box(x, [*whole[: plan.axis], part, *whole[plan.axis + 1 :]]) for part in parts]


def _box(x: Operand, taken: Sequence[range]) -> View:
    pairs = list(zip(taken, dense_strides(x.shape), strict=True))
    offset = sum(indices.start * stride for indices, stride in pairs)
    return View.of([*map(len, taken)], [indices.step * stride for indices, stride in pairs], offset)


_VIEWS: dict[Key, Callable[[Any, Operand], list[View]]] = {
    **dict.fromkeys((Op.TRANSPOSE, Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH), _transposed),
    **dict.fromkeys((Op.BROADCAST_TO, Op.TILE), _repeated),
    **dict.fromkeys((Op.SLICE, Op.STRIDED_SLICE), _sliced),
    **dict.fromkeys((Op.SPLIT, Op.SPLIT_V, Op.UNPACK), _parted),
}
