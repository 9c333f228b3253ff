"""Operators that change a shape and keep the bytes."""

import math
from typing import Any

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.ops.copying import one_integer
from oneop.kernels.steps import Copy, Steps
from oneop.kernels.types import ANY, INDICES, STRING, SUB_BYTE
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.values import DTYPES, Array

_WHOLE_BYTES = ANY - STRING - SUB_BYTE


@prepare(Op.RESHAPE, inputs=("input",), optional=("shape",), example="f32[2, 3], shape=[3, -1]")
def reshape(node: Node) -> None:
    (x,), wanted = node.inputs, requested_shape(node)
    require(len(wanted) <= node.limits.max_rank, f"{len(wanted)} dimensions are above max_rank")
    node.output(_filled(wanted, x), x)


def requested_shape(node: Node) -> list[int]:
    """A RESHAPE's sizes, from its operand or else its options. One may be -1."""
    sizes = node.optional("shape")
    if sizes and sizes.rank == 1 and sizes.type == Type.INT32:
        return node.integers(sizes)
    if sizes and sizes.size and not node.options.new_shape:  # LiteRT would ignore them, and give a scalar
        sizes.require_type(Type.INT32)
        sizes.require_rank(1)
    return [] if node.options.new_shape == [0] else list(node.options.new_shape)


def _filled(wanted: list[int], x: Operand) -> list[int]:
    """The shape with its -1 worked out."""
    if wanted.count(-1) > 1 or min(wanted, default=0) < -1:
        raise KernelError(f"a shape has at most one -1; got {wanted}")
    # Zeros are left out on both sides, so that an empty tensor can still have a dimension inferred.
    known = abs(math.prod(filter(None, wanted)))
    free = math.prod(filter(None, x.shape)) // known if x.size or 0 in wanted else 0
    shape = [free if size == -1 else size for size in wanted]
    if math.prod(shape) != x.size:
        note = "" if -1 in wanted else ", which is fixed and does not follow a resized input"
        raise KernelError(f"the {x.size} values of {x} do not fill shape {wanted}{note}")
    return shape


@prepare(Op.SQUEEZE, inputs=("input",), versions={2: Type.STRING}, example="f32[1, 3, 1], squeeze_dims=[2]")
def squeeze(node: Node) -> None:
    (x,) = node.inputs
    axes = {x.axis(axis) for axis in node.options.squeeze_dims}
    for axis in axes:
        require(x.shape[axis] == 1, f"axis {axis} of {x} cannot be squeezed: its size is not 1")
    node.output([size for axis, size in enumerate(x.shape) if (axis not in axes if axes else size != 1)], x)


@prepare(
    Op.EXPAND_DIMS, inputs=("input", "axis"), operand_types={"axis": INDICES}, example="f32[2, 3], axis=0"
)
def expand_dims(node: Node) -> None:
    x, position = node.inputs
    axis = x.axis(one_integer(node, position), added=1)
    node.output((*x.shape[:axis], 1, *x.shape[axis:]), x)


@prepare(Op.BITCAST, inputs=("input",), example="f32[3], output=u8")
def bitcast(node: Node) -> None:
    (x,) = node.inputs
    type = node.declared_type(x.type)
    require(type in _WHOLE_BYTES, f"the bytes of {x} cannot be read as {type}")
    old, new = x.dtype.itemsize, DTYPES[type].itemsize
    if old < new:
        require(x.shape[-1:] == (new // old,), f"the last axis of {x} must have size {new // old} for {type}")
        node.output(x.shape[:-1], type)
    else:
        node.output((*x.shape, old // new) if old > new else x.shape, type)


@kernel(Op.BITCAST, _WHOLE_BYTES, view=True)
@kernel((Op.RESHAPE, Op.SQUEEZE, Op.EXPAND_DIMS), ANY, view=True, copies=True)
def same_bytes(plan: Any, x: Array, *rest: Array) -> Steps:
    out = rest[-1]
    return [Copy(x.reshape(-1).view(out.dtype), out.reshape(-1))]
