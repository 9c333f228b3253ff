"""Transposed convolutions, which spread each input pixel over a window of the output."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import activation_bounds
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops import delegation, ranges
from oneop.kernels.ops.versions import all_of, has_option, has_type, has_types
from oneop.kernels.ops.window import Axis, Window
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOATS, INT32, QUANTIZED
from oneop.schema.enums import Op, Padding
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .arithmetic import convolution_sum, float_sum, in_vectors
from .bias import bias_defaults, with_optional_bias
from .checks import check_bias, check_filter, check_ordered_work, check_sliding
from .gemm import gemm
from .im2col import convolve_transposed
from .plans import UNBOUNDED, Arithmetic, Dequantization, DynamicRangeSum

MEDIAPIPE = "Convolution2DTransposeBias"
_MEDIAPIPE_OPTIONS = struct.Struct("<3i")  # padding, stride_w, stride_h
_MEDIAPIPE_PADDINGS = {1: Padding.SAME, 2: Padding.VALID}


@dataclass(frozen=True)
class TransposedConvolution(Plan):
    """`window` is that of the forward convolution: its input is this operator's output."""

    window: Window
    channel_axis: int  # of the weights; their last axis is the input's channels
    arithmetic: Arithmetic

    def parameters(self) -> Parameters:
        return self.window.parameters() | self.arithmetic.parameters()


def _defaults(operands: Sequence[Operand | None], given: Mapping[str, Any]) -> dict[str, Any]:
    _sizes, _weights, x, *bias = operands
    return bias_defaults(x, *bias[:1])


def _macs(plan: Plan, node: Node) -> int:
    """Every weight is used once for each pixel of the input."""
    return math.prod(node.operand("input").shape[:-1]) * node.operand("weights").size


@prepare(
    Op.TRANSPOSE_CONV,
    inputs=("sizes", "weights", "input"),
    optional=("bias",),
    data="input",
    complete=with_optional_bias,
    exports_positions=False,
    defaults=_defaults,
    versions={
        5: all_of(has_types(input=Type.INT16, weights=Type.INT8), has_option("quantized_bias_type")),
        4: has_option("fused_activation_function"),
        3: lambda node: node.optional("bias"),
        2: has_type("weights", Type.INT8),
    },
    result_range=ranges.weighted(over=(1, 2, 3)),
    operand_types={"sizes": INT32},
    example="[1, 8, 8, 2], weights=f32[2, 3, 3, 4], input=f32[1, 4, 4, 4], stride=2",
    macs=_macs,
    is_sum=True,
)
def transpose_conv(node: Node) -> Plan:
    (_, weights, x), bias = node.inputs, node.optional("bias")
    window, out = _geometry(node, rank=4, channel_axis=0)
    node.offer(delegation.transpose_conv)
    arithmetic = convolution_sum(node, x, weights, bias, out)
    if isinstance(arithmetic, DynamicRangeSum) and node.exact:
        arithmetic = replace(arithmetic, dequantization=Dequantization.EACH_TERM)
    run, lanes = (out.size, 16) if x.type == Type.UINT8 else (out.shape[-1], 8)
    return in_vectors(node, _plan(node, window, 0, arithmetic), run=run, lanes=lanes)


@prepare(
    Op.CONV_3D_TRANSPOSE,
    inputs=("sizes", "weights", "input"),
    optional=("bias",),
    data="input",
    operand_types={"sizes": INT32},
    example="[1, 4, 4, 4, 2], weights=f32[2, 2, 2, 2, 3], input=f32[1, 2, 2, 2, 3], stride=2",
    macs=_macs,
    is_sum=True,
)
def conv_3d_transpose(node: Node) -> TransposedConvolution:
    (_, weights, x), bias = node.inputs, node.optional("bias")
    window, out = _geometry(node, rank=5, channel_axis=3)
    return _plan(node, window, 3, float_sum(node, x, weights, bias, activation_bounds(node.options, out)))


@prepare(
    MEDIAPIPE,
    inputs=("input", "weights", "bias"),
    example="f32[1, 4, 4, 4], weights=f32[2, 2, 2, 4], bias=f32[2], "
    "custom_options=bytes([1, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0])",
    macs=_macs,
    is_sum=True,
)
def transpose_conv_with_bias(node: Node) -> TransposedConvolution:
    x, weights, bias = node.inputs
    _check(x, weights, bias, rank=4, channel_axis=0)
    require(
        len(node.custom_options) >= _MEDIAPIPE_OPTIONS.size,
        f"its options are three int32s: padding, stride_w, stride_h; got {len(node.custom_options)} bytes",
    )
    code, stride_w, stride_h = _MEDIAPIPE_OPTIONS.unpack_from(node.custom_options)
    require(code in _MEDIAPIPE_PADDINGS, f"padding must be 1 (SAME) or 2 (VALID); got {code}")
    require(min(stride_h, stride_w) > 0, f"strides must be positive; got {[stride_h, stride_w]}")
    axes = []
    for length, size, stride in zip(x.shape[1:3], weights.shape[1:3], (stride_h, stride_w), strict=True):
        # MediaPipe crops what a forward convolution of the *input* would have padded.
        cropped = max(size - 1 - (length - 1) % stride, 0) if _MEDIAPIPE_PADDINGS[code] == Padding.SAME else 0
        grown = (length - 1) * stride + size - cropped
        axes.append(Axis(input=grown, output=length, size=size, stride=stride, before=cropped // 2))
    node.output((x.shape[0], *(axis.input for axis in axes), weights.shape[0]), x)
    window = Window(tuple(axes))
    check_sliding(node, window, x, weights)
    return _plan(node, window, 0, float_sum(node, x, weights, bias, UNBOUNDED))


def _plan(node: Node, window: Window, channel_axis: int, arithmetic: Arithmetic) -> TransposedConvolution:
    plan = TransposedConvolution(window, channel_axis, arithmetic)
    check_ordered_work(node, arithmetic, _macs(plan, node))
    return plan


def _check(x: Operand, weights: Operand, bias: Operand | None, rank: int, channel_axis: int) -> None:
    check_filter(x, weights, rank)
    require(weights.shape[-1] == x.shape[-1], f"the last axes of {weights} and {x} must be equal")
    check_bias(bias, weights.shape[channel_axis])


def _geometry(node: Node, rank: int, channel_axis: int) -> tuple[Window, Operand]:
    sizes, weights, x = node.inputs
    _check(x, weights, node.optional("bias"), rank, channel_axis)
    sizes.require_shape(rank)
    shape, channels = node.integers(sizes), weights.shape[channel_axis]
    require(
        (shape[0], shape[-1]) == (x.shape[0], channels),
        f"the output shape {shape} must have the batch of {x} and the {channels} channels of {weights}",
    )
    out = node.output(shape, x)
    filter = [size for axis, size in enumerate(weights.shape[:-1]) if axis != channel_axis]
    window = Window.of(node.options, shape[1:-1], filter)
    if node.profile.crops_transpose_conv and node.op == Op.TRANSPOSE_CONV:
        # tflite-micro spreads every input pixel, and drops what falls outside the output.
        pairs = zip(window.axes, x.shape[1:-1], strict=True)
        window = Window(tuple(axis._replace(output=length) for axis, length in pairs))
    require(
        window.output == x.shape[1:-1],
        f"the output shape {shape} goes with an input of size {list(window.output)}, not with {x}",
    )
    check_sliding(node, window, x, weights)
    return window, out


@kernel(Op.TRANSPOSE_CONV, FLOATS | QUANTIZED)
@kernel(Op.CONV_3D_TRANSPOSE, FLOATS)
def transposed(
    plan: TransposedConvolution, sizes: Array, weights: Array, x: Array, bias: Array | None, out: Array
) -> Steps:
    return input_first(plan, x, weights, bias, out)


@kernel(MEDIAPIPE, FLOATS)
def input_first(
    plan: TransposedConvolution, x: Array, weights: Array, bias: Array | None, out: Array
) -> Steps:
    accumulate = partial(convolve_transposed, plan.window, plan.channel_axis)
    depth_axes = tuple(axis for axis in range(weights.ndim) if axis != plan.channel_axis)
    return gemm(plan.arithmetic, accumulate, x, weights, bias, out, depth_axes=depth_axes)
