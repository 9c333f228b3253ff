"""From accumulators to an operator's output: add the bias, requantize and clamp."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from oneop.kernels.machine.scratch import is_constant, private, scratch
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.fixed_point import Rule, wrap32
from oneop.kernels.steps import Copy, Step, Steps, derived
from oneop.schema.values import Array

from .plans import UNBOUNDED, IntegerSum

_BLOCK = 24_576  # values that go through every pass before the next ones start, and so stay in the cache
_LINE = 2048  # per-channel constants are repeated up to this length, as NumPy is slow on short rows


def add_bias_and_clamp(sums: Array, bias: Array | None, bounds: Bounds, out: Array) -> Steps:
    """`sums` is overwritten, and may be `out`."""
    repeats = _repeats(out)
    steps: list[Step] = []
    if bias is not None:
        bias, packing = derived(lambda b: b.astype(sums.dtype).reshape(1, -1).repeat(repeats, 0), bias)
        steps += packing
    low, high = (np.array(bound, sums.dtype) for bound in bounds)
    for (block,) in _blocks(repeats, sums):
        if bias is not None:
            steps.append(partial(np.add, block, bias.ravel(), block))
        if bounds != UNBOUNDED:
            steps.append(partial(block.clip, low, high, block))
    return steps if sums is out else [*steps, Copy(sums, out)]


def requantize(sums: Array, largest_sum: int, bias: Array | None, plan: IntegerSum, out: Array) -> Steps:
    """`sums` holds whole numbers of at most this magnitude, in any type."""
    linear = None
    if bias is None or is_constant(bias):
        linear = _LinearMap.exact_for(
            plan, largest_sum, np.zeros(out.shape[-1]) if bias is None else bias, out.dtype
        )
    if linear is None:
        return [
            partial(_requantize_in_integers, plan, block, bias, into) for block, into in _blocks(1, sums, out)
        ]
    repeats = _repeats(out)
    linear = _LinearMap(*(private((repeats, row.size), np.float64, row).ravel() for row in linear))
    blocks = list(_blocks(repeats, sums, out))
    work = scratch((2, *blocks[0][0].shape), np.float64)
    return [step for block, into in blocks for step in linear.steps(plan, block, work[:, : len(block)], into)]


def add_bias(plan: IntegerSum, sums: Array, bias: Array | None) -> Array:
    """What the accumulators hold, as int64."""
    totals = sums.astype(np.int64) + (0 if bias is None else bias.ravel())
    return wrap32(totals) if plan.accumulator_bits == 32 else totals


def _requantize_in_integers(plan: IntegerSum, sums: Array, bias: Array | None, out: Array) -> None:
    codes = plan.rescale(add_bias(plan, sums, bias)) + plan.output_zero_point
    out[...] = np.minimum(np.maximum(codes, plan.bounds.low), plan.bounds.high)


class _LinearMap(NamedTuple):
    """Double rounding to eight bits in float64, which NumPy does in fewer and faster passes than integers.

    With `t = (sum + bias) * slope`, the two roundings come to `floor(t + 1/2 + copysign(nudge, t))`,
    where `nudge` is half a step of the first. If negative results are clamped away, all but `sum * slope`
    is a constant.
    """

    slope: Array
    intercept: Array
    nudge: Array

    @classmethod
    def exact_for(
        cls, plan: IntegerSum, largest_sum: int, bias: Array, dtype: np.dtype[np.integer]
    ) -> Self | None:
        """None unless it gives the same codes as integer arithmetic, for every possible sum."""
        fraction, exponent = plan.rescale.fraction, plan.rescale.exponent
        bias = bias.ravel().astype(np.float64)
        may_wrap = np.ldexp(largest_sum + np.abs(bias), np.maximum(exponent, 0)).max() >= 2**31
        if plan.rescale.rule != Rule.DOUBLE or dtype.itemsize > 1 or may_wrap:
            return None
        slope = np.ldexp(fraction, exponent - 31)
        nudge = np.where(exponent < 0, np.ldexp(1.0, exponent - 1), 0)
        constant = nudge + _offset(plan, dtype) if _is_one_sided(plan) else 0
        linear = cls(slope, bias * slope + constant, nudge)
        # All terms are multiples of 2**(exponent - 31), so they are exact below 2**(exponent + 22).
        inexact = np.abs(bias * slope) + 1024 >= np.ldexp(1.0, np.minimum(exponent, 0) + 22)
        doubtful = np.flatnonzero(inexact & (slope > 0))
        agrees = (
            linear._agrees(plan, bias, doubtful[k : k + 64], dtype) for k in range(0, len(doubtful), 64)
        )
        return linear if all(agrees) else None

    def _agrees(self, plan: IntegerSum, bias: Array, channels: Array, dtype: np.dtype[np.integer]) -> bool:
        """Float64 errs by far less than one sum, so only the sum nearest to a change of code can go wrong."""
        linear, bias = _LinearMap(*(row[channels] for row in self)), bias[channels]
        low, high = (bound - plan.output_zero_point for bound in plan.bounds)
        changes = np.arange(low, high)[:, None] + 0.5
        totals = np.rint((changes - np.copysign(linear.nudge, changes)) / linear.slope).clip(
            1 - 2**31, 2**31 - 1
        )
        codes = np.empty(totals.shape, dtype)
        for step in linear.steps(plan, totals - bias, np.empty((2, *totals.shape)), codes):
            step()
        exact = plan.rescale[channels](totals.astype(np.int64)).clip(low, high)
        return np.array_equal(codes, exact + plan.output_zero_point)

    def steps(self, plan: IntegerSum, sums: Array, work: Array, out: Array) -> Iterator[Step]:
        t, nudges = work
        yield partial(np.copyto, t, sums)
        yield partial(np.multiply, t, self.slope, t)
        yield partial(np.add, t, self.intercept, t)
        if not _is_one_sided(plan):
            yield partial(np.copysign, self.nudge, t, nudges)
            yield partial(np.add, t, nudges, t)
            yield partial(np.add, t, np.array(_offset(plan, out.dtype)), t)
        first, unsigned = np.iinfo(out.dtype).min, out.view(np.uint8)
        yield partial(t.clip, *(np.array(float(bound - first)) for bound in plan.bounds), t)
        yield partial(np.copyto, unsigned, t, "unsafe")
        if first:
            yield partial(np.bitwise_xor, unsigned, np.array(0x80, np.uint8), unsigned)


def _is_one_sided(plan: IntegerSum) -> bool:
    return bool(plan.bounds.low >= plan.output_zero_point)


def _offset(plan: IntegerSum, dtype: np.dtype[np.integer]) -> float:
    """Codes are counted from the type's first, so that a cast, which truncates, rounds them down."""
    return plan.output_zero_point - np.iinfo(dtype).min + 0.5


def _repeats(out: Array) -> int:
    """How many rows of channels make a line: a divisor of their number."""
    rows = out.size // out.shape[-1]
    return next(n for n in range(min(max(_LINE // out.shape[-1], 1), rows), 0, -1) if rows % n == 0)


def _blocks(repeats: int, *arrays: Array) -> Iterator[list[Array]]:
    lines = [array.reshape(-1, repeats * array.shape[-1]) for array in arrays]
    count = max(_BLOCK // lines[0].shape[1], 1)
    for start in range(0, len(lines[0]), count):
        yield [array[start : start + count] for array in lines]
