"""Chooses an operator's arithmetic from its operands' types: float, integer or dynamic-range."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds, activation_bounds
from oneop.kernels.numerics.fixed_point import Rule
from oneop.kernels.operand import Operand, require, same_type
from oneop.kernels.plan import Plan
from oneop.kernels.registry.tails import with_scalar_tail
from oneop.kernels.types import FLOATS
from oneop.schema.enums import Activation, Op
from oneop.schema.enums import TensorType as Type

from .checks import check_bias_scale
from .plans import (
    SIGNED_WEIGHTS,
    Arithmetic,
    Dequantization,
    DynamicRangeSum,
    FloatSum,
    IntegerSum,
    channel_scales,
)

_MULTIPLIER_BYTES = 48  # while it is worked out


def convolution_sum(
    node: Node, x: Operand, weights: Operand, bias: Operand | None, out: Operand, form: str = ""
) -> Arithmetic:
    """The arithmetic that the types call for. Only UINT8 weights have a zero point."""
    if x.type in FLOATS:
        bounds = activation_bounds(node.options, out)
        if weights.type in FLOATS:
            return float_sum(node, x, weights, bias, bounds)
        return dynamic_range_sum(weights, bias, out, symmetric=False, bounds=bounds)
    if x.type != Type.UINT8:
        weights.require_type(*SIGNED_WEIGHTS)
        return integer_sum(node, x, weights, bias, out, form=form)
    weights.require_type(Type.UINT8)
    check_bias_scale(x, weights, bias, out)
    return integer_sum(node, x, weights, bias, out, weight_zero_point=weights.zero_point, form=form)


def float_sum(node: Node, x: Operand, weights: Operand, bias: Operand | None, bounds: Bounds) -> FloatSum:
    same_type(x, *filter(None, (weights, bias)))
    return FloatSum(bounds, exact=node.exact)


def integer_sum(
    node: Node,
    x: Operand,
    weights: Operand,
    bias: Operand | None,
    out: Operand,
    *,
    weight_zero_point: int = 0,
    bits: int | None = None,
    form: str = "",
) -> IntegerSum:
    """Unless told otherwise, 32-bit sums are rounded twice, and 64-bit sums by a short multiplier."""
    if bias:
        bias_types = (Type.INT32, Type.INT64) if x.type == Type.INT16 else (Type.INT32,)
        bias.require_type(*bias_types)
        bias.require_symmetric()
    zero_point, out_zero_point = _zero_points(node, x, out)
    bits = bits or accumulator_bits(node, x, bias)
    usual = Rule.DOUBLE if bits == 32 else Rule.SHORT
    node.limits.check_bytes(_MULTIPLIER_BYTES * out.shape[-1], f"a multiplier for each channel of {out}")
    scales = channel_scales(weights, out.shape[-1])
    rescale = node.rescale(x.scale, scales, over=out.scale, usual=usual, form=form)
    activation = getattr(node.options, "fused_activation_function", Activation.NONE)
    bounds = activation_bounds(activation, out, to_even=node.profile.bounds_round_to_even)
    return IntegerSum(
        input_zero_point=zero_point,
        weight_zero_point=weight_zero_point,
        rescale=rescale,
        output_zero_point=out_zero_point,
        output_type=out.dtype,
        bounds=bounds,
        accumulator_bits=bits,
    )


def in_vectors(node: Node, plan: Any, *, run: int, lanes: int) -> Plan:
    """The plan of a convolution that requantizes each `run` of 32-bit sums in vectors of `lanes`."""
    scalar, rule = plan.arithmetic, node.profile.vector_rule
    if not (rule and isinstance(scalar, IntegerSum) and scalar.accumulator_bits == 32):
        return cast(Plan, plan)
    vector = replace(scalar, rescale=replace(scalar.rescale, rule=rule))
    return with_scalar_tail(replace(plan, arithmetic=vector), plan, run=run, lanes=lanes)


def dynamic_range_sum(
    weights: Operand,
    bias: Operand | None,
    out: Operand,
    *,
    symmetric: bool,
    bounds: Bounds,
    dequantization: Dequantization = Dequantization.ONE_SCALE,
) -> DynamicRangeSum:
    out.require_type(Type.FLOAT32)
    weights.require_type(Type.FLOAT32, *SIGNED_WEIGHTS, Type.UINT8)
    if bias:
        bias.require_type(Type.FLOAT32)
    scales = channel_scales(weights, out.shape[-1]).astype(np.float32)
    return DynamicRangeSum(scales, symmetric, bounds, dequantization)


def _zero_points(node: Node, x: Operand, out: Operand) -> tuple[int, int]:
    """LiteRT refuses them at 16 bits. tflite-micro's FULLY_CONNECTED uses them; its convolutions don't."""
    if x.type == out.type == Type.INT16:
        if not node.profile.takes_int16_zero_points or node.op == Op.BATCH_MATMUL:
            x.require_symmetric()
            out.require_symmetric()
        if node.op != Op.FULLY_CONNECTED:
            return 0, 0
    return x.zero_point, out.zero_point


def accumulator_bits(node: Node, x: Operand, bias: Operand | None) -> int:
    if x.type != Type.INT16:
        return 32
    declared = getattr(node.options, "quantized_bias_type", Type.FLOAT32)
    fitting = (bias.type,) if bias else (Type.INT32, Type.INT64)
    require(
        declared == Type.FLOAT32 or declared in fitting,  # FLOAT32 stands for an option that is not set
        f"quantized_bias_type is {declared}, which does not go with {bias or 'an omitted bias'}",
    )
    return 32 if (bias.type if bias else declared) == Type.INT32 else 64
