"""A transposed convolution is an ordinary one whose channels hold a block of output pixels."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.movement.copies import native_copy
from oneop.kernels.machine.scratch import as_constant, cached, private, scratch
from oneop.kernels.node import Node
from oneop.kernels.ops.linear.plans import DynamicRangeSum, IntegerSum, sums_in_order
from oneop.kernels.ops.linear.transpose_conv import MEDIAPIPE, TransposedConvolution
from oneop.kernels.ops.window import Axis, Window
from oneop.kernels.steps import Copy, Step, Steps
from oneop.kernels.types import FLOAT32, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.values import Array, ceil_div

from .launch import Factors, gemm, is_finite, supports

_LARGEST_BLOCK = 64


def _is_supported(plan: TransposedConvolution, node: Node) -> bool:
    x, weights, bias = node.operand("input"), node.operand("weights"), node.optional("bias")
    if isinstance(plan.arithmetic, DynamicRangeSum) and not all(map(_is_covered, plan.window.axes)):
        return False  # an image with a NaN must leave the outputs alone that no input reaches
    if sums_in_order(plan.arithmetic):
        has_gaps = any(axis.size < axis.stride for axis in plan.window.axes)
        if has_gaps or not is_finite(weights):
            return False
    return (
        all(operand.constant is not None for operand in (weights, bias or weights))
        and math.prod(axis.stride for axis in plan.window.axes) <= _LARGEST_BLOCK
        and supports(plan.arithmetic, x, weights, bias)
    )


def _is_covered(forward: Axis) -> bool:
    reach = (forward.output - 1) * forward.stride + forward.size
    return forward.size >= forward.stride and reach >= forward.before + forward.input


@kernel(Op.TRANSPOSE_CONV, FLOAT32 | QUANTIZED, target="jit", when=_is_supported)
def transposed(
    plan: TransposedConvolution, sizes: Array, weights: Array, x: Array, bias: Array | None, out: Array
) -> Steps:
    return input_first(plan, x, weights, bias, out)


@kernel(MEDIAPIPE, FLOAT32, target="jit", when=_is_supported)
def input_first(
    plan: TransposedConvolution, x: Array, weights: Array, bias: Array | None, out: Array
) -> Steps:
    (rows, columns), channels = plan.window.axes, len(weights)
    down, across = _block_count(rows), _block_count(columns)
    shape = (len(x), down * rows.stride, across * columns.stride, channels)
    whole = out if shape == out.shape else scratch(shape, out.dtype)
    blocks = whole.reshape(len(x), down, rows.stride, across, columns.stride, channels).swapaxes(2, 3)
    steps: list[Step] = []
    exact = sums_in_order(plan.arithmetic)
    for phases in product(_phase_groups(rows, exact), _phase_groups(columns, exact)):
        steps += _convolve_phases(plan, phases, x, weights, bias, blocks[:, :, :, *phases])
    return steps if whole is out else [*steps, native_copy(Copy(plan.window.interior(whole), out))]


def _block_count(forward: Axis) -> int:
    return ceil_div(forward.before + forward.input, forward.stride)


def _phase_groups(forward: Axis, exact: bool) -> list[slice]:
    """The phases, or places within a block, that one convolution computes together.

    Later phases may have one tap fewer. A weight of zero can stand in for it, but not in an exact sum,
    as it would turn an infinite input into NaN.
    """
    longer = forward.size % forward.stride
    return (
        [slice(0, longer), slice(longer, forward.stride)] if exact and longer else [slice(0, forward.stride)]
    )


def _convolve_phases(
    plan: TransposedConvolution,
    phases: tuple[slice, slice],
    x: Array,
    weights: Array,
    bias: Array | None,
    out: Array,
) -> Steps:
    """`out` is `[images, blocks down, blocks across, phases down, phases across, channels]`."""
    axes = []
    for forward, group in zip(plan.window.axes, phases, strict=True):
        taps = ceil_div(forward.size - group.start, forward.stride)
        axes.append(Axis(input=forward.output, output=_block_count(forward), size=taps, before=taps - 1))
    window, arithmetic, zero = Window(tuple(axes)), plan.arithmetic, 0
    repeated = np.tile(np.arange(len(weights)), math.prod(out.shape[3:5]))
    if isinstance(arithmetic, IntegerSum):
        arithmetic = replace(arithmetic, rescale=arithmetic.rescale[repeated])
        zero = arithmetic.weight_zero_point
    elif isinstance(arithmetic, DynamicRangeSum):
        arithmetic = replace(arithmetic, weight_scales=arithmetic.weight_scales[repeated])
    strides, ranges = (axis.stride for axis in plan.window.axes), (range(p.start, p.stop) for p in phases)
    factors = Factors(x, cached(_phase_filters, weights, zero, *strides, *ranges), window)
    results = scratch((len(x), *window.output, len(repeated)), out.dtype)
    biases = None if bias is None else as_constant(bias.ravel()[repeated])
    return [*gemm(arithmetic, factors, biases, results), native_copy(Copy(results.reshape(out.shape), out))]


def _phase_filters(weights: Array, zero: int, rows: int, columns: int, down: range, across: range) -> Array:
    """`[1, phases and channels, *taps, depth]`: every stride-th tap of each phase, in reverse."""
    channels, height, width, depth = weights.shape
    taps = ceil_div(height - down.start, rows), ceil_div(width - across.start, columns)
    filters = private((len(down), len(across), channels, *taps, depth), weights.dtype, zero)
    for (i, top), (j, left) in product(enumerate(down), enumerate(across)):
        phase = weights[:, top::rows, left::columns]
        filters[i, j, :, ::-1, ::-1][:, : phase.shape[1], : phase.shape[2]] = phase
    return filters.reshape(1, -1, *taps, depth)
