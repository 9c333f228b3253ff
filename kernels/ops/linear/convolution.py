"""Convolutions in two and three dimensions, and the depthwise one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import activation_bounds
from oneop.kernels.operand import Operand, require
from oneop.kernels.ops import delegation, ranges
from oneop.kernels.ops.versions import all_of, has_option, has_scale_for_each, shape_of
from oneop.kernels.ops.window import Window
from oneop.kernels.plan import Plan
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOATS, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.enums import TensorType as Type
from oneop.schema.values import Array, Shape

from . import versions
from .accumulators import accumulators
from .arithmetic import accumulator_bits, convolution_sum, dynamic_range_sum, float_sum, in_vectors
from .bias import default_options, with_optional_bias, with_required_bias
from .checks import check_bias, check_filter, check_ordered_work, check_sliding
from .gemm import GemmOperands, gemm
from .im2col import convolve, convolve_depthwise
from .plans import SIGNED_WEIGHTS, Convolution, DepthwiseConvolution, Dequantization


def _is_grouped(node: Node) -> bool:
    x, weights = shape_of(node, "input"), shape_of(node, "weights")
    return bool(x) and x[3:] != weights[3:]


def _macs(plan: Plan, node: Node) -> int:
    """Every weight is used once for each pixel of the output."""
    return math.prod(node.outputs[0].shape[:-1]) * node.operand("weights").size


def _depthwise_defaults(operands: Sequence[Operand | None], given: Mapping[str, Any]) -> dict[str, Any]:
    inputs, outputs = (x.shape[-1] if x and x.shape else 0 for x in operands[:2])
    return {"depth_multiplier": outputs // inputs} if inputs else {}


@prepare(
    Op.CONV_2D,
    inputs=("input", "weights"),
    optional=("bias",),
    complete=with_required_bias,
    exports_positions=False,
    defaults=default_options,
    versions={
        8: versions.INT16_WITH_TYPED_BIAS,
        6: _is_grouped,
        4: versions.INT16_BY_INT16,
        3: versions.INT8_WEIGHTS,
        7: versions.INT8_BY_INT4,
        5: all_of(versions.DYNAMIC_RANGE, has_scale_for_each("weights", 0)),
        2: versions.DYNAMIC_RANGE,
    },
    result_range=ranges.weighted(over=(1, 2, 3)),
    example="f32[1, 8, 8, 3], weights=f32[4, 3, 3, 3], bias=f32[4], stride=2",
    macs=_macs,
    is_sum=True,
    accumulators=accumulators,
)
def conv_2d(node: Node) -> Convolution:
    x, weights = node.inputs
    check_filter(x, weights, rank=4)
    channels, depth = weights.shape[0], weights.shape[3]
    groups = x.shape[3] // depth
    require(
        x.shape[3] % depth == 0 and channels % groups == 0,
        f"the {x.shape[3]} channels of {x} do not make whole groups for {weights}, which reads {depth}",
    )
    window, out = _window_and_output(node, weights.shape[1:3], channels)
    if x.type in (Type.INT8, Type.INT16):
        weights.require_symmetric()
    bias = _bias(node, out)
    if x.type not in FLOATS or weights.type in FLOATS:
        node.offer(delegation.convolution)
        form = "gemm" if groups == 1 and accumulator_bits(node, x, bias) == 32 else "loops"
        plan = Convolution(window, groups, convolution_sum(node, x, weights, bias, out, form))
        check_ordered_work(node, plan.arithmetic, _macs(plan, node))
        return plan
    weights.require_type(Type.FLOAT32, *SIGNED_WEIGHTS, Type.UINT8)
    # LiteRT has two dynamic-range kernels, and picks one by whether the scales differ.
    asymmetric = groups > 1 or np.unique(weights.scales).size > 1
    bounds = activation_bounds(node.options, out)
    order = Dequantization.SCALES_IN_TURN if asymmetric else Dequantization.ONE_SCALE
    arithmetic = dynamic_range_sum(
        weights, bias, out, symmetric=not asymmetric, bounds=bounds, dequantization=order
    )
    return Convolution(window, groups, arithmetic)


@prepare(
    Op.DEPTHWISE_CONV_2D,
    inputs=("input", "weights"),
    optional=("bias",),
    complete=with_optional_bias,
    exports_positions=False,
    defaults=_depthwise_defaults,
    versions={
        5: versions.INT16_BY_INT16,
        6: all_of(versions.DYNAMIC_RANGE, has_scale_for_each("weights", 3)),
        4: versions.DYNAMIC_RANGE,
        3: versions.INT8_WEIGHTS,
        7: versions.INT8_BY_INT4,
        2: has_option("dilation_w_factor", "dilation_h_factor", other_than=1),
    },
    result_range=ranges.weighted(over=(0, 1, 2)),
    example="f32[1, 8, 8, 4], weights=f32[1, 3, 3, 4], bias=f32[4]",
    macs=_macs,
    is_sum=True,
    accumulators=accumulators,
)
def depthwise_conv_2d(node: Node) -> Plan:
    x, weights = node.inputs
    check_filter(x, weights, rank=4)
    channels = weights.shape[3]
    require(
        weights.shape[0] == 1 and channels % x.shape[3] == 0,
        f"{weights} must be [1, height, width, a multiple of the {x.shape[3]} channels of {x}]",
    )
    window, out = _window_and_output(node, weights.shape[1:3], channels)
    node.offer(delegation.depthwise)
    arithmetic = convolution_sum(node, x, weights, _bias(node, out), out)
    plan = DepthwiseConvolution(window, channels // x.shape[3], arithmetic)
    check_ordered_work(node, arithmetic, _macs(plan, node))
    return in_vectors(node, plan, run=channels, lanes=8) if x.type == Type.INT8 else plan


@prepare(
    Op.CONV_3D,
    inputs=("input", "weights"),
    optional=("bias",),
    example="f32[1, 4, 4, 4, 2], weights=f32[3, 3, 3, 2, 4], bias=f32[4]",
    macs=_macs,
    is_sum=True,
)
def conv_3d(node: Node) -> Convolution:
    x, weights = node.inputs
    check_filter(x, weights, rank=5)
    require(
        weights.shape[3] == x.shape[4], f"axis 3 of {weights} must match the {x.shape[4]} channels of {x}"
    )
    window, out = _window_and_output(node, weights.shape[:3], weights.shape[4])
    arithmetic = float_sum(node, x, weights, _bias(node, out), activation_bounds(node.options, out))
    plan = Convolution(window, groups=1, arithmetic=arithmetic)
    check_ordered_work(node, arithmetic, _macs(plan, node))
    return plan


def _window_and_output(node: Node, sizes: Shape, channels: int) -> tuple[Window, Operand]:
    x, weights = node.inputs
    window = Window.of(node.options, x.shape[1:-1], sizes)
    out = node.output((x.shape[0], *window.output, channels), x)
    check_sliding(node, window, x, weights)
    return window, out


def _bias(node: Node, out: Operand) -> Operand | None:
    bias = node.optional("bias")
    check_bias(bias, out.shape[-1])
    return bias


@kernel(Op.CONV_2D, FLOATS | QUANTIZED)
def convolution(plan: Convolution, x: Array, weights: Array, bias: Array | None, out: Array) -> Steps:
    accumulate = partial(convolve, plan.window, plan.groups)
    return gemm(plan.arithmetic, accumulate, x, weights, bias, out, depth_axes=(1, 2, 3))


@kernel(Op.DEPTHWISE_CONV_2D, FLOATS | QUANTIZED)
def depthwise(plan: DepthwiseConvolution, x: Array, weights: Array, bias: Array | None, out: Array) -> Steps:
    accumulate = partial(convolve_depthwise, plan.window, plan.multiplier)
    return gemm(plan.arithmetic, accumulate, x, weights, bias, out, depth_axes=(1, 2))


@kernel(Op.CONV_3D, FLOATS)
def convolution_3d(plan: Convolution, x: Array, weights: Array, bias: Array | None, out: Array) -> Steps:
    def accumulate(operands: GemmOperands) -> Steps:
        channels_first, packing = operands.packed_weights(lambda w: np.moveaxis(w, -1, 0))
        return [*packing, *convolve(plan.window, 1, replace(operands, weights=channels_first))]

    return gemm(plan.arithmetic, accumulate, x, weights, bias, out, depth_axes=(0, 1, 2, 3))
