"""MediaPipe's max pool that tells where each maximum was, and the operator that puts values back there.

LiteRT runs both through XNNPACK, so the indices are XNNPACK's. An index counts down each column of the
window in turn, and it is stored as the bits of an int32 even in a float32 tensor.
"""

import struct

import numpy as np

from oneop.kernels.builtin import formula, kernel, prepare
from oneop.kernels.machine.scratch import temporaries
from oneop.kernels.node import Node
from oneop.kernels.operand import require
from oneop.kernels.ops.window import Window
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT32
from oneop.schema.enums import Padding
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

POOL, UNPOOL = "MaxPoolingWithArgmax2D", "MaxUnpooling2D"
_OPTIONS = struct.Struct("<6i")
_PADDINGS = {1: Padding.SAME, 2: Padding.VALID}
_EXAMPLE_OPTIONS = "custom_options=bytes([2, 0, 0, 0] * 5 + [0] * 20)"
_WORKING_BYTES = 16  # for each value of each window


@dataclass(frozen=True)
class ArgmaxPool:
    window: Window


@dataclass(frozen=True)
class Unpool:
    height: int
    width: int


def _options(node: Node) -> tuple[Padding, tuple[int, int]]:
    """The padding and the window's size, from the bytes of LiteRT's C struct for pools."""
    require(
        len(node.custom_options) >= _OPTIONS.size,
        "its options start with six int32s: padding, stride_w, stride_h, filter_width, filter_height, "
        f"activation; got {len(node.custom_options)} bytes",
    )
    padding, stride_w, stride_h, width, height, activation = _OPTIONS.unpack_from(node.custom_options)
    require(padding in _PADDINGS, f"padding must be 1 (SAME) or 2 (VALID); got {padding}")
    require(
        (stride_h, stride_w) == (height, width) and min(height, width) > 0,
        f"the filter and the strides must be equal and positive; got {[height, width]} and "
        f"{[stride_h, stride_w]}",
    )
    require(not activation, f"the activation is {activation}, which MediaPipe applies and XNNPACK ignores")
    return _PADDINGS[padding], (height, width)


@prepare(
    POOL,
    inputs=("input",),
    outputs=("output", "indices"),
    float_error="none",
    example=f"f32[1, 4, 4, 2], {_EXAMPLE_OPTIONS}",
)
def max_pool_with_argmax(node: Node) -> ArgmaxPool:
    (x,), (padding, sizes) = node.inputs, _options(node)
    x.require_rank(4)
    window = Window.over(x.shape[1:3], sizes, strides=sizes, padding=padding)
    out = node.output((x.shape[0], *window.output, x.shape[3]), x)
    node.output(out.shape, node.declared_type(Type.FLOAT32)).require_type(Type.FLOAT32, Type.INT32)
    node.limits.check_bytes(_WORKING_BYTES * out.size * sizes[0] * sizes[1], f"pooling {x}")
    return ArgmaxPool(window)


@kernel(POOL, FLOAT32, plan=ArgmaxPool)
def maxima(plan: ArgmaxPool, x: Array, out: Array, indices: Array) -> Steps:
    # The padding repeats the edge, so it can be the first place that holds the maximum.
    rows, columns = (
        np.clip(np.arange(axis.span) - axis.before, 0, axis.input - 1).reshape(axis.output, axis.size)
        for axis in plan.window.axes
    )
    temporaries(_WORKING_BYTES * out.size * rows.shape[1] * columns.shape[1])

    def run() -> None:
        windows = x[:, rows[:, None, None, :], columns[None, :, :, None]]
        windows = windows.reshape(*out.shape[:3], -1, out.shape[3])
        later = windows[:, :, :, 1:]
        later[np.isnan(later)] = -np.inf  # a NaN wins only if it comes first
        places = windows.argmax(axis=3, keepdims=True)
        out[...] = np.take_along_axis(windows, places, axis=3)[:, :, :, 0]
        indices.view(np.int32)[...] = places[:, :, :, 0]

    return [run]


@prepare(
    UNPOOL,
    inputs=("input", "indices"),
    example=f"f32[1, 2, 2, 2], indices=i32[1, 2, 2, 2], {_EXAMPLE_OPTIONS}",
)
def max_unpool(node: Node) -> Unpool:
    (x, indices), (_, (height, width)) = node.inputs, _options(node)
    x.require_rank(4)
    indices.require_type(Type.FLOAT32, Type.INT32)
    indices.require_shape(*x.shape)
    node.output((x.shape[0], x.shape[1] * height, x.shape[2] * width, x.shape[3]), x)
    return Unpool(height, width)


@formula(UNPOOL, FLOAT32, plan=Unpool)
def scattered(plan: Unpool, x: Array, indices: Array) -> Array:
    places, count = indices.view(np.int32), plan.height * plan.width
    outside = places[(places < 0) | (places >= count)]
    require(
        not outside.size,
        f"indices must hold the bits of int32s in 0..{count - 1}; got {outside[:8].tolist()}",
    )
    # The axes are batch, row, row of the window, column, column of the window and channel.
    window = np.arange(count).reshape(plan.width, plan.height).T[:, None, :, None]
    return np.where(places[:, :, None, :, None] == window, x[:, :, None, :, None], np.float32(0))
