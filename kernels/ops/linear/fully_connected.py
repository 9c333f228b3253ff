"""FULLY_CONNECTED: rows of inputs times a matrix of weights."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from oneop.kernels.builtin import kernel, prepare
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import REAL_BOUNDS, Bounds, activation_bounds
from oneop.kernels.operand import KernelError, Operand, require
from oneop.kernels.ops import delegation, ranges
from oneop.kernels.ops.versions import all_of, has_option, has_scale_for_each, has_type
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.registry.op_definition import Condition
from oneop.kernels.steps import Steps, derived
from oneop.kernels.types import FLOATS, QUANTIZED
from oneop.schema.enums import Activation, Op
from oneop.schema.enums import FullyConnectedOptionsWeightsFormat as WeightsFormat
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from . import versions
from .accumulators import accumulators
from .arithmetic import dynamic_range_sum, float_sum, integer_sum
from .bias import default_options, with_optional_bias, with_required_bias
from .checks import check_bias, check_bias_scale, check_ordered_work
from .gemm import accumulate_rows, gemm
from .plans import (
    SIGNED_WEIGHTS,
    UNBOUNDED,
    Arithmetic,
    BlockwiseSum,
    Dequantization,
    FullyConnected,
    IntegerSum,
)
from .quant_spec import A4W2FullyConnected, a4w2

_WEIGHTS_FORMATS = frozenset(WeightsFormat)
_CLAMPS = (Activation.NONE, Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1)
_CURVES: dict[Activation, np.ufunc] = {Activation.TANH: np.tanh, Activation.SIGN_BIT: np.signbit}


@dataclass(frozen=True)
class ShuffledFullyConnected(Plan):
    """The weights are stored in tiles of 4 by 16, as int8."""

    dense: FullyConnected

    def parameters(self) -> Parameters:
        return self.dense.parameters()


@dataclass(frozen=True)
class ActivatedFullyConnected(Plan):
    """A dynamic-range form whose activation is not a clamp."""

    dense: FullyConnected
    activation: Activation

    def parameters(self) -> Parameters:
        return self.dense.parameters()


@dataclass(frozen=True)
class EmptyFullyConnected:
    """There is nothing to multiply. As in LiteRT, the output is zeros, even with a bias."""


AnyFullyConnected = FullyConnected | ShuffledFullyConnected | ActivatedFullyConnected | EmptyFullyConnected


def _has_sparse_weights(node: Node) -> bool:
    weights = node.optional("weights")
    return bool(weights and weights.is_sparse)


def _macs(plan: AnyFullyConnected, node: Node) -> int:
    return node.outputs[0].size * node.operand("weights").shape[1]


_VERSIONS: dict[int, Condition] = {
    14: has_type("weights", Type.INT2),
    13: versions.is_form(Type.INT16, Type.INT4),
    12: all_of(versions.DYNAMIC_RANGE, has_scale_for_each("weights", 0)),
    11: versions.INT16_WITH_TYPED_BIAS,
    8: _has_sparse_weights,
    7: versions.INT16_BY_INT16,
    6: lambda node: len(node.operands) == 2,
    5: has_option("keep_num_dims"),
    4: versions.INT8_WEIGHTS,
    10: versions.INT8_BY_INT4,
    9: versions.ASYMMETRIC_DYNAMIC_RANGE,
    3: versions.DYNAMIC_RANGE,
    2: has_option("weights_format"),
}


@prepare(
    Op.FULLY_CONNECTED,
    form={"weights_format": WeightsFormat.SHUFFLED4x16INT8},
    inputs=("input", "weights"),
    optional=("bias",),
    outputs=("output", "workspace"),
    complete=with_required_bias,  # LiteRT crashes without one
    versions=_VERSIONS,
    example="u8.quantized(0.5, 128)[1, 16], weights=u8.quantized(0.5, 128)[4, 16], "
    "output=i16.quantized(0.25), weights_format=1",
    macs=_macs,
)
@prepare(
    Op.FULLY_CONNECTED,
    inputs=("input", "weights"),
    optional=("bias",),
    complete=with_optional_bias,
    exports_positions=False,
    defaults=default_options,
    versions=_VERSIONS,
    result_range=ranges.weighted(over=(1,)),
    example="f32[1, 4], weights=f32[3, 4], bias=f32[3]",
    macs=_macs,
    is_sum=True,
    accumulators=accumulators,
)
def fully_connected(node: Node) -> AnyFullyConnected | A4W2FullyConnected:
    (x, weights), bias, options = node.inputs, node.optional("bias"), node.options
    weights.require_rank(2)
    channels, depth = weights.shape
    check_bias(bias, channels)
    if x.shape[-1:] != (depth,) and (not depth or x.size % depth or options.keep_num_dims):
        raise KernelError(f"{x} does not make rows of {depth} values for {weights}")
    if options.weights_format not in _WEIGHTS_FORMATS:
        raise KernelError(f"weights_format {options.weights_format} is unknown")
    rows = x.size // depth if depth else math.prod(x.shape[:-1])
    shape = (*x.shape[:-1], channels) if options.keep_num_dims else (rows, channels)
    is_shuffled = options.weights_format != WeightsFormat.DEFAULT
    type = x.type if x.type in FLOATS else Type.INT16 if is_shuffled else node.declared_type(x.type)
    out = node.output(shape, x if type == x.type else type)
    if options.quant_spec:
        require(not is_shuffled, "shuffled weights cannot have a quant_spec")
        return a4w2(node)
    activation = options.fused_activation_function
    is_dynamic_range = x.type in FLOATS and weights.type not in FLOATS
    if activation not in _CLAMPS and not (is_dynamic_range and activation in _CURVES):
        raise KernelError(f"it cannot fuse the activation {activation} for {x} and {weights}")
    arithmetic: Arithmetic
    if is_shuffled:
        arithmetic = _shuffled(node, out)
    elif is_dynamic_range:
        arithmetic = _dynamic_range(node, out)
    elif x.type in FLOATS:
        arithmetic = float_sum(node, x, weights, bias, activation_bounds(options, out))
    else:
        arithmetic = _integer(node, out)
    check_ordered_work(node, arithmetic, out.size * depth)
    plan = FullyConnected(rows, depth, arithmetic)
    if not depth or (is_shuffled and not out.size):
        return EmptyFullyConnected()
    if is_shuffled:
        return ShuffledFullyConnected(plan)
    return plan if activation in _CLAMPS else ActivatedFullyConnected(plan, activation)


def _integer(node: Node, out: Operand) -> IntegerSum:
    (x, weights), bias = node.inputs, node.optional("bias")
    out.require_type(x.type, *([Type.INT16] if x.type == Type.UINT8 else []))  # it picks LiteRT's kernel
    if x.type == Type.UINT8:
        weights.require_type(Type.UINT8)
    elif x.type == Type.INT16:
        weights.require_type(*SIGNED_WEIGHTS, Type.INT16)
    else:
        weights.require_type(*SIGNED_WEIGHTS)
    per_tensor = weights.scales.size == 1
    if per_tensor:
        check_bias_scale(x, weights, bias, out)
    else:
        axis = weights.quantization and weights.quantization.axis
        require(axis == 0, f"{weights} must have its scales along axis 0; it has {weights.quantization}")
    zero_point = weights.zero_point if per_tensor else 0
    if weights.type == Type.INT16:
        return integer_sum(node, x, weights, bias, out, weight_zero_point=zero_point, bits=64)
    node.offer(delegation.fully_connected)
    if weights.is_sparse:  # LiteRT has no reference kernel for it, and its optimized one rounds twice
        form = "sparse"
    else:
        is_wide = Type.INT64 in (node.options.quantized_bias_type, bias and bias.type)
        form = "loops" if x.type == Type.INT16 and (is_wide or zero_point) else "gemm"
    return integer_sum(node, x, weights, bias, out, weight_zero_point=zero_point, form=form)


def _shuffled(node: Node, out: Operand) -> IntegerSum:
    """LiteRT takes both zero points to be 128, and the output's to be 0."""
    x, weights = node.inputs
    x.require_type(Type.UINT8)
    weights.require_type(Type.UINT8)
    require(weights.shape[0] % 4 == weights.shape[1] % 16 == 0, f"{weights} must be whole tiles of 4 by 16")
    node.output(x.shape, x)  # LiteRT's workspace
    return replace(
        integer_sum(node, x, weights, node.optional("bias"), out), input_zero_point=128, output_zero_point=0
    )


def _dynamic_range(node: Node, out: Operand) -> Arithmetic:
    weights, bias = node.operand("weights"), node.optional("bias")
    # Unlike the float kernel, this one lets infinities through.
    bounds = Bounds(*REAL_BOUNDS.get(node.options.fused_activation_function, UNBOUNDED))
    if not (weights.quantization and weights.quantization.block_size):
        symmetric = not node.options.asymmetric_quantize_inputs
        order = Dequantization.ONE_SCALE
        if weights.is_sparse and not symmetric and node.exact:
            is_per_tensor = weights.scales.size == 1
            order = Dequantization.SPARSE_PER_TENSOR if is_per_tensor else Dequantization.SPARSE_PER_CHANNEL
        return dynamic_range_sum(weights, bias, out, symmetric=symmetric, bounds=bounds, dequantization=order)
    weights.require_type(*SIGNED_WEIGHTS)
    for operand in (out, bias or out):
        operand.require_type(Type.FLOAT32)
    scales, zero_points = weights.quantization.scales, weights.quantization.zero_points
    node.work_budget(f"adding up the blocks of {weights}").charge(
        values=out.size * scales.shape[1], turns=scales.shape[1]
    )
    is_symmetric = not (zero_points.any() if any(zero_points.strides) else zero_points.flat[0])
    return BlockwiseSum(scales, None if is_symmetric else zero_points, bounds, node.exact)


@kernel(Op.FULLY_CONNECTED, FLOATS | QUANTIZED, plan=FullyConnected)
def dense(plan: FullyConnected, x: Array, weights: Array, bias: Array | None, out: Array) -> Steps:
    x, out = x.reshape(plan.rows, plan.depth), out.reshape(plan.rows, len(weights))
    return gemm(plan.arithmetic, accumulate_rows, x, weights, bias, out, depth_axes=(1,))


@kernel(Op.FULLY_CONNECTED, FLOATS | QUANTIZED, plan=EmptyFullyConnected)
def empty(plan: EmptyFullyConnected, x: Array, weights: Array, bias: Array | None, *outputs: Array) -> Steps:
    return [partial(out.fill, 0) for out in outputs]


@kernel(Op.FULLY_CONNECTED, FLOATS, plan=ActivatedFullyConnected)
def activated(
    plan: ActivatedFullyConnected, x: Array, weights: Array, bias: Array | None, out: Array
) -> Steps:
    return [*dense(plan.dense, x, weights, bias, out), partial(_CURVES[plan.activation], out, out)]


@kernel(Op.FULLY_CONNECTED, QUANTIZED, plan=ShuffledFullyConnected)
def shuffled(
    plan: ShuffledFullyConnected, x: Array, weights: Array, bias: Array | None, out: Array, workspace: Array
) -> Steps:
    weights, packing = derived(_unshuffled, weights)
    # LiteRT leaves the input in its workspace as int8, in runs of 16 from each row in turn.
    runs = x.reshape(plan.dense.rows, -1, 16).swapaxes(0, 1)
    shuffle = partial(np.bitwise_xor, runs, 0x80, workspace.reshape(runs.shape))
    return [*packing, shuffle, *dense(plan.dense, x, weights, bias, out)]


def _unshuffled(weights: Array) -> Array:
    channels, depth = weights.shape
    return (
        weights.view(np.int8).reshape(channels // 4, depth // 16, 4, 16).swapaxes(1, 2).reshape(weights.shape)
    )
