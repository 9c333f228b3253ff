"""The convolutions and matrix products."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.expressions.stages import Stage
from oneop.kernels.jit.fusion.roles import Prologue, TakesEpilogue
from oneop.kernels.jit.movement.copies import native_copy
from oneop.kernels.machine.scratch import is_constant, scratch
from oneop.kernels.node import Node
from oneop.kernels.operand import Packed
from oneop.kernels.ops.linear.batch_matmul import BatchMatMul
from oneop.kernels.ops.linear.plans import (
    BlockwiseSum,
    Convolution,
    DepthwiseConvolution,
    DynamicRangeSum,
    FloatSum,
    FullyConnected,
    IntegerSum,
    sums_in_order,
)
from oneop.kernels.steps import Copy, Step, Steps
from oneop.kernels.types import FLOAT32, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.values import Array

from . import batched, depthwise, nibbles, winograd
from .launch import Factors, gemm, is_finite, supports
from .prologues import as_matrices, is_function_of_view, is_own_padding, is_view, unpadded, view_and_function

_TYPES = FLOAT32 | QUANTIZED
_SMALL_IMAGE = 1 << 16
_MAX_SEPARATE_PRODUCTS = 256


def _is_supported(plan: Convolution | DepthwiseConvolution | FullyConnected, node: Node) -> bool:
    x, weights = node.inputs
    if isinstance(plan, Convolution | DepthwiseConvolution):  # staging makes the padding real
        window = plan.window
        if window.is_mostly_padding and math.prod(window.padded) > _SMALL_IMAGE:
            return False
        if window.is_padded and sums_in_order(plan.arithmetic) and not is_finite(weights):
            return False
    axis = -1 if isinstance(plan, DepthwiseConvolution) else 0
    return supports(plan.arithmetic, x, weights, node.optional("bias"), axis)


def _has_nibbles(plan: FullyConnected, node: Node) -> bool:
    x, weights = node.inputs
    return bool(x.size) and nibbles.supports(plan.arithmetic, weights)


def _has_panels(plan: FullyConnected, node: Node) -> bool:
    return not _has_nibbles(plan, node) and _is_supported(plan, node)


@kernel(Op.FULLY_CONNECTED, FLOAT32, target="jit", plan=FullyConnected, when=_has_nibbles, packed=(1,))
@TakesEpilogue
def fully_connected_4_bit(
    plan: FullyConnected, x: Array, weights: Packed, bias: Array | None, out: Array, then: Sequence[Stage]
) -> Steps:
    assert isinstance(plan.arithmetic, DynamicRangeSum | BlockwiseSum)
    return nibbles.nibble_product(plan.arithmetic, x.reshape(plan.rows, plan.depth), weights, bias, out, then)


@kernel(Op.FULLY_CONNECTED, _TYPES, target="jit", plan=FullyConnected, when=_has_panels)
@TakesEpilogue
def fully_connected(
    plan: FullyConnected, x: Array, weights: Array, bias: Array | None, out: Array, then: Sequence[Stage]
) -> Steps:
    factors = Factors.of_matrices(x.reshape(1, plan.rows, plan.depth), weights[None])
    return gemm(plan.arithmetic, factors, bias, out, then)


@kernel(Op.CONV_2D, _TYPES, target="jit", when=_is_supported)
@partial(TakesEpilogue, prologues=[is_own_padding])
def convolution(
    plan: Convolution, image: Prologue, weights: Array, bias: Array | None, out: Array, then: Sequence[Stage]
) -> Steps:
    plan, x = unpadded(plan, image)
    if winograd.is_worthwhile(plan, x, weights):
        return winograd.convolve(plan, x, weights, bias, out, then)
    factors = Factors(x, weights[None], plan.window, plan.groups)
    is_pointwise = all(axis.size == 1 and axis.input == axis.output == axis.span for axis in plan.window.axes)
    if is_pointwise and plan.groups == 1 and not plan.window.is_padded:
        # All pixels are one column, unless each image has a scale of its own.
        images = len(x) if isinstance(plan.arithmetic, DynamicRangeSum) else 1
        column = Factors.of_matrices(x.reshape(images, -1, x.shape[3]), weights[None, :, 0, 0])
        factors = Factors(column.x, column.weights, column.window)
    return gemm(plan.arithmetic, factors, bias, out, then)


@kernel(Op.DEPTHWISE_CONV_2D, _TYPES, target="jit", when=_is_supported)
@partial(TakesEpilogue, prologues=[is_own_padding])
def depthwise_convolution(
    plan: DepthwiseConvolution,
    image: Prologue,
    weights: Array,
    bias: Array | None,
    out: Array,
    then: Sequence[Stage],
) -> Steps:
    plan, x = unpadded(plan, image)
    arithmetic = plan.arithmetic
    is_ready = isinstance(arithmetic, FloatSum) or is_constant(weights)
    fits = plan.multiplier == 1 and math.prod(plan.window.sizes) <= depthwise.MAX_TAPS
    if fits and is_ready and not isinstance(arithmetic, BlockwiseSum):
        return depthwise.depthwise(arithmetic, plan.window, x, weights, bias, out, then)
    # Otherwise it is a convolution with a group for each input channel.
    factors = Factors(x, np.moveaxis(weights, (0, 3), (3, 0))[None], plan.window, groups=x.shape[3])
    return gemm(arithmetic, factors, bias, out, then)


def _has_constant_matrix(plan: BatchMatMul, node: Node) -> bool:
    x, y = node.inputs
    is_one_matrix = y.is_constant and math.prod(y.shape[:-2]) == 1
    return is_one_matrix and supports(plan.arithmetic, x, y, None, -2 if plan.adj_y else -1)


def _is_batched(plan: BatchMatMul, node: Node) -> bool:
    x, y = node.inputs
    return batched.supports(plan.arithmetic, x, y, plan.depth) and not _has_constant_matrix(plan, node)


def _by_constant(plan: BatchMatMul, x: Array, y: Array, out: Array, then: Sequence[Stage]) -> Steps:
    steps = []
    if plan.adj_x:
        x, source = scratch(x.mT.shape, x.dtype), x.mT
        steps.append(native_copy(Copy(source, x)))
    y = y.reshape(1, *y.shape[-2:])
    factors = Factors.of_matrices(x.reshape(1, -1, x.shape[-1]), y if plan.adj_y else y.mT)
    return [*steps, *gemm(plan.arithmetic, factors, None, out, then)]


kernel(Op.BATCH_MATMUL, _TYPES, target="jit", when=_has_constant_matrix)(TakesEpilogue(_by_constant))


def _has_dynamic_range_batch(plan: BatchMatMul, node: Node) -> bool:
    (x, y), (out,) = node.inputs, node.outputs
    is_few = math.prod(y.shape[:-2]) > 1 and math.prod(out.shape[:-2]) <= _MAX_SEPARATE_PRODUCTS
    is_dynamic = isinstance(plan.arithmetic, DynamicRangeSum)
    return is_few and is_dynamic and supports(plan.arithmetic, x, y, None, -2 if plan.adj_y else -1)


@kernel(Op.BATCH_MATMUL, FLOAT32, target="jit", when=_has_dynamic_range_batch)
def matmul_by_constants(plan: BatchMatMul, x: Array, y: Array, out: Array) -> Steps:
    """Dynamic-range weights with a batch of their own, as in relative attention: one product for each."""
    steps: list[Step] = []
    for index in np.ndindex(out.shape[:-2]):
        left, right = (
            z[tuple(k % n for k, n in zip(index[len(index) + 2 - z.ndim :], z.shape, strict=False))]
            for z in (x, y)
        )
        steps += _by_constant(plan, left, right, out[index], ())
    return steps


@kernel(Op.BATCH_MATMUL, _TYPES, target="jit", when=_is_batched)
@partial(TakesEpilogue, prologues=[is_view, is_function_of_view])
def batch_matmul(
    plan: BatchMatMul, left: Prologue, right: Prologue, out: Array, then: Sequence[Stage]
) -> Steps:
    assert isinstance(plan.arithmetic, FloatSum | IntegerSum)
    view, function = view_and_function(right.expression)
    steps, (x, y) = as_matrices([*left.expression.operands, view], [left.shape, right.shape], out.shape[:-2])
    x, y = x.mT if plan.adj_x else x, y.mT if plan.adj_y else y
    return [*steps, *batched.batched_product(plan.arithmetic, x, y, out, then, function)]
