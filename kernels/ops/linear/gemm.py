"""GEMM in each arithmetic: accumulate products of inputs and weights, then run the epilogue.

Integers are multiplied as floats, so that BLAS does the work, in a type that holds every sum exactly.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from oneop.kernels.machine.scratch import as_constant, is_constant, private, scratch, temporaries
from oneop.kernels.numerics.dynamic_range import exact_type, quantize_with_zero_points, signed
from oneop.kernels.steps import Copy, Step, Steps, derived
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

from .epilogue import add_bias_and_clamp, requantize
from .ordered import matmul_in_order, reserve_products
from .plans import Arithmetic, BlockwiseSum, Dequantization, DynamicRangeSum, FloatSum, IntegerSum


@dataclass(frozen=True, eq=False)
class GemmOperands:
    """The input and weights as stored, and the accumulators, `sums`, in whose type the work is done."""

    x: Array
    weights: Array
    sums: Array
    input_zero_point: int = 0
    weight_zero_point: int = 0
    in_order: bool = False  # whether floats are added as an exact `FloatSum` says
    term_scales: Sequence[Array] = ()  # for `Dequantization.EACH_TERM`; they broadcast against the sums

    def load(self, into: Array, x: Array | None = None) -> Step:
        """Writes the input, or a view of it, less its zero point."""
        x = self.x if x is None else x
        if self.input_zero_point:
            return partial(np.subtract, x, np.array(self.input_zero_point, into.dtype), into)
        return Copy(x, into)

    def loaded_input(self) -> tuple[Array, Steps]:
        """The input less its zero point, and the steps that make it so."""
        if self.x.dtype == self.sums.dtype and not self.input_zero_point:
            return self.x, []
        loaded = scratch(self.x.shape, self.sums.dtype)
        return loaded, [self.load(loaded)]

    def packed_weights(self, arrange: Callable[[Array], Array] | None = None) -> tuple[Array, Steps]:
        """The weights less their zero point, perhaps rearranged, and the steps that keep them so."""
        dtype, zero_point = self.sums.dtype, self.weight_zero_point
        if arrange is None and self.weights.dtype == dtype and not zero_point:
            return self.weights, []
        return derived(lambda w: (arrange or np.asarray)(w.astype(dtype) - zero_point), self.weights)


Accumulate = Callable[[GemmOperands], Steps]  # fills the accumulators; it knows the operator's geometry


def accumulate_matrices(operands: GemmOperands) -> Steps:
    """The input is `[..., rows, depth]`, and the weights are `[..., depth, channels]`."""
    (x, loading), sums = operands.loaded_input(), operands.sums
    if not operands.in_order:
        weights, packing = operands.packed_weights()
        return [*packing, *loading, partial(np.matmul, x, weights, sums)]
    is_packed = operands.weights.flags.c_contiguous
    weights, packing = operands.packed_weights(None if is_packed else np.ascontiguousarray)
    reserve_products(sums, x.shape[-1])
    return [*packing, *loading, partial(matmul_in_order, x, weights, sums)]


def accumulate_rows(operands: GemmOperands) -> Steps:
    """The input is `[rows, depth]`, and the weights are `[channels, depth]`."""
    if operands.in_order:
        return accumulate_matrices(replace(operands, weights=operands.weights.T))
    (x, loading), (weights, packing) = operands.loaded_input(), operands.packed_weights()
    return [*packing, *loading, partial(np.matmul, x, weights.T, operands.sums)]


def gemm(
    plan: Arithmetic,
    accumulate: Accumulate,
    x: Array,
    weights: Array,
    bias: Array | None,
    out: Array,
    *,
    depth_axes: Shape,
    row_axes: int = 1,
) -> Steps:
    """`depth_axes` are the axes of `weights` that one sum runs over. The first `row_axes` of `x` index the
    rows that a dynamic-range sum quantizes separately; they broadcast against those of `out`.
    """
    match plan:
        case FloatSum():
            sums = out if out.itemsize >= 4 else scratch(out.shape, np.float32)
            operands = GemmOperands(x, weights, sums, in_order=plan.exact)
            return [*accumulate(operands), *add_bias_and_clamp(sums, bias, plan.bounds, out)]
        case IntegerSum():
            weight_norm = _weight_norm(weights, plan.weight_zero_point, depth_axes)
            largest = _largest_magnitude(x, plan.input_zero_point) * weight_norm
            sums = scratch(out.shape, exact_type(largest))
            operands = GemmOperands(x, weights, sums, plan.input_zero_point, plan.weight_zero_point)
            return [*accumulate(operands), *requantize(sums, largest, bias, plan, out)]
        case DynamicRangeSum():
            rows = _QuantizedInput.of(x, row_axes, plan.symmetric)
            steps = _dynamic_range(plan, accumulate, rows, signed(weights), bias, out, depth_axes)
            return [rows.quantize, *steps]
        case BlockwiseSum():
            rows = _QuantizedInput.of(x, row_axes, symmetric=False)
            steps = _blockwise(plan, rows, signed(weights), out)
            return [rows.quantize, *steps, *add_bias_and_clamp(out, bias, plan.bounds, out)]


@dataclass(frozen=True, eq=False)
class _QuantizedInput:
    """The scales and zero points have the input's rank, and broadcast against the output."""

    rows: Array  # the input, with each row along the last axis
    symmetric: bool
    codes: Array  # less their zero point
    scales: Array
    zero_points: Array

    @classmethod
    def of(cls, x: Array, row_axes: int, symmetric: bool) -> Self:
        leading = x.shape[:row_axes]
        rows = x.reshape(*leading, math.prod(x.shape[row_axes:]))
        scales, zero_points = (scratch(leading + (1,) * (x.ndim - row_axes), np.float32) for _ in range(2))
        return cls(rows, symmetric, scratch(x.shape, np.float32), scales, zero_points)

    def quantize(self) -> None:
        results = quantize_with_zero_points(self.rows, self.symmetric)
        for into, result in zip((self.codes, self.scales, self.zero_points), results, strict=True):
            into[...] = result.reshape(into.shape)


def _dynamic_range(
    plan: DynamicRangeSum,
    accumulate: Accumulate,
    rows: _QuantizedInput,
    weights: Array,
    bias: Array | None,
    out: Array,
    depth_axes: Shape,
) -> Steps:
    order, weight_scales = plan.dequantization, plan.weight_scales
    if order is Dequantization.EACH_TERM:
        scales = weight_scales, rows.scales
        steps = accumulate(GemmOperands(rows.codes, weights, out, in_order=True, term_scales=scales))
        return [*steps, *add_bias_and_clamp(out, bias, plan.bounds, out)]
    sums = scratch(out.shape, exact_type(255 * _weight_norm(weights, 0, depth_axes)))
    steps = accumulate(GemmOperands(rows.codes, weights, sums))

    def dequantize() -> None:
        if order is Dequantization.SCALES_IN_TURN:
            np.multiply(np.multiply(sums, weight_scales, out, dtype=np.float32), rows.scales, out)
        else:
            np.multiply(sums, weight_scales * rows.scales, out, dtype=np.float32)

    if order in (Dequantization.ONE_SCALE, Dequantization.SCALES_IN_TURN):
        # Without a bias LiteRT adds to zeros, so no result is -0.
        bias = as_constant(np.zeros_like(weight_scales)) if bias is None else bias
        return [*steps, dequantize, *add_bias_and_clamp(out, bias, plan.bounds, out)]
    weight_sums, summing = derived(partial(_weight_sums, depth_axes), weights)
    temporaries(32 * out.size)
    finish = partial(_subtract_offset_in_floats, plan, sums, rows, weight_sums, bias, out)
    return [*steps, *summing, finish, *add_bias_and_clamp(out, None, plan.bounds, out)]


def _weight_sums(depth_axes: Shape, weights: Array) -> Array:
    """Of a matrix or a batch of them, shaped `[..., 1, channels]`."""
    return np.asarray(weights.sum(depth_axes, np.float64))[..., None, :]


def _subtract_offset_in_floats(
    plan: DynamicRangeSum,
    sums: Array,
    rows: _QuantizedInput,
    weight_sums: Array,
    bias: Array | None,
    out: Array,
) -> None:
    """The orders of `Dequantization` that take the zero point's share from a sum only after rounding it."""
    dots = (sums + rows.zero_points * weight_sums).astype(np.float32)
    scales, weight_sums = plan.weight_scales * rows.scales, weight_sums.astype(np.float32)
    start = np.float32(0) if bias is None else bias.ravel()
    if plan.dequantization is Dequantization.FLOAT_OFFSET:
        out[...] = start + (dots - rows.zero_points * weight_sums) * scales
        return
    if plan.dequantization is Dequantization.SPARSE_PER_TENSOR:
        offsets = scales * rows.zero_points
    else:
        offsets = rows.scales * rows.zero_points * plan.weight_scales
    out[...] = start - offsets * weight_sums + dots * scales


def _blockwise(plan: BlockwiseSum, rows: _QuantizedInput, weights: Array, out: Array) -> Steps:
    """A last row of ones gives the sums of the weights."""
    blocks, packing = derived(partial(_as_blocks, plan), weights)
    scales = private(plan.weight_scales.T.shape, np.float32, plan.weight_scales.T)
    codes = scratch((len(out) + 1, weights.shape[1]), blocks.dtype)
    dots, terms = (scratch((len(codes), out.shape[1]), np.float32) for _ in range(2))
    temporaries(dots.size * blocks.itemsize)

    def multiply() -> None:
        codes[:-1], codes[-1], dots[...] = rows.codes + rows.zero_points, 1, 0
        for inputs, block, scale in zip(np.hsplit(codes, len(blocks)), blocks, scales, strict=True):
            np.add(dots, np.multiply(inputs @ block, scale, terms, dtype=np.float32), dots)
        np.multiply(dots[:-1] - rows.zero_points * dots[-1], rows.scales, out)

    return [*packing, multiply]


def _as_blocks(plan: BlockwiseSum, weights: Array) -> Array:
    """`[blocks, depth of a block, channels]`, less their zero points, in a type whose sums are exact."""
    blocks, zero_points = weights.reshape(*plan.weight_scales.shape, -1), plan.weight_zero_points
    if zero_points is not None:
        blocks = blocks - zero_points[..., None].astype(np.float64)
    is_narrow = zero_points is None and exact_type(128 * 128 * blocks.shape[-1]) is np.float32
    return blocks.transpose(1, 2, 0).astype(np.float32 if is_narrow else np.float64)


def _largest_magnitude(codes: Array, zero_point: int) -> int:
    """How far from the zero point a code of this type can be."""
    limits = np.iinfo(codes.dtype)
    return max(limits.max - zero_point, zero_point - limits.min)


def _weight_norm(weights: Array, zero_point: int, depth_axes: Shape) -> int:
    """The largest L1 norm of one channel's weights."""
    if not is_constant(weights):
        return _largest_magnitude(weights, zero_point) * math.prod(weights.shape[axis] for axis in depth_axes)
    return int(np.abs(weights.astype(np.int32) - zero_point).sum(depth_axes, np.int64).max(initial=0))
