"""Quantizes floats at every run, step for step as the reference target does, and scales the sums back."""

from typing import NamedTuple, Self

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Variable, Work, loop, on_stack, spans
from oneop.kernels.jit.codegen.sizes import varying
from oneop.kernels.jit.codegen.values import (
    F32,
    F64,
    I32,
    DType,
    Value,
    constant,
    intrinsic,
    maximum,
    minimum,
    select,
)
from oneop.kernels.jit.expressions.stages import Site, Stage
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import scratch
from oneop.kernels.numerics.dynamic_range import LEAST_REACH, LEAST_SCALE
from oneop.kernels.ops.linear.plans import Dequantization, DynamicRangeSum
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .functions import round_away
from .requantize import as_codes

ORDERS = (Dequantization.ONE_SCALE, Dequantization.SCALES_IN_TURN, Dequantization.FLOAT_OFFSET)
_BLOCK_ROWS, _BLOCK_VALUES = 16, 4096  # a block stays in the first cache


@dataclass(frozen=True, eq=False)
class RowQuantizer:
    """The step that quantizes each row of a matrix by itself, and the scratch that it fills.

    Codes that are stored as floats are less their zero point, so that their products need no correction.
    """

    step: Native
    codes: Array
    scales: Array
    zero_points: Array
    offset: int  # which is taken from the codes and from their zero points
    has_zero_points: bool

    @classmethod
    def of(cls, x: Array, symmetric: bool, dtype: DType, offset: int = 0) -> Self:
        results = scratch(x.shape, dtype), scratch((len(x),), F32), scratch((len(x),), I32)
        rows = (Memory(array, free=(0,)) for array in (x, *results))
        step = Native(_quantize, symmetric, offset, *rows, items=len(x), cost=x.size / 2)
        return cls(step, *results, offset, has_zero_points=dtype != F32 and (bool(offset) or not symmetric))

    def dequantize(
        self, plan: DynamicRangeSum, weight_sums: Array | None, bias: Array | None, pixels: int = 1
    ) -> Stage:
        """For whole sums. `weight_sums` are needed if it `has_zero_points`. Each row gives `pixels` sites."""
        return _Dequantize(
            self._rows(pixels),
            plan.dequantization,
            self.offset,
            Memory(plan.weight_scales),
            _per_channel(weight_sums),
            _per_channel(bias),
        )

    def term_scales(self, plan: DynamicRangeSum, pixels: int) -> "TermScales":
        return TermScales(self._rows(pixels), Memory(plan.weight_scales))

    def dequantize_blocks(self, weight_sums: Array, bias: Array | None) -> Stage:
        """For the float sums of a `BlockwiseSum`."""
        return _DequantizeBlocks(self._rows(1), Memory(weight_sums), _per_channel(bias))

    def _rows(self, pixels: int) -> "_Rows":
        return _Rows(
            Memory(self.scales, free=(0,)),
            Memory(self.zero_points, free=(0,)),
            varying(pixels) if pixels > 1 else 1,
        )


def _per_channel(values: Array | None) -> Memory | None:
    return None if values is None else Memory(values.ravel())


class _Rows(NamedTuple):
    scales: Memory
    zero_points: Memory
    pixels: int

    def fetch(self, site: Site) -> tuple[Value, Value]:
        row = site.row // self.pixels
        return self.scales.at(row).load(), self.zero_points.at(row).load()


class TermScales(NamedTuple):
    """What each product is multiplied by, in turn, under `Dequantization.EACH_TERM`."""

    rows: _Rows
    weight_scales: Memory

    def fetch(self, site: Site) -> list[Value]:
        return [
            site.fetch(self.weight_scales).splat(site.lanes).resize(isa().lanes),
            self.rows.fetch(site)[0],
        ]


@dataclass(frozen=True)
class _Dequantize:
    rows: _Rows
    order: Dequantization  # one of `ORDERS`
    offset: int
    weight_scales: Memory
    weight_sums: Memory | None
    bias: Memory | None

    def __call__(self, value: Value, site: Site) -> Value:
        (scale, zero_point), weight_scale = self.rows.fetch(site), site.fetch(self.weight_scales)
        if self.weight_sums is None:
            sums = value.to(F32)
        elif self.order is Dequantization.FLOAT_OFFSET:
            weight_sum = site.fetch(self.weight_sums)
            dots = (value + self.offset * weight_sum).to(F32)
            sums = dots - (zero_point + self.offset).to(F32) * weight_sum.to(F32)
        else:
            sums = (value - zero_point * site.fetch(self.weight_sums)).to(F32)
        if self.order is Dequantization.SCALES_IN_TURN:
            real = sums * weight_scale * scale
        else:
            real = sums * (weight_scale * scale)
        return real + (site.fetch(self.bias) if self.bias else 0)  # adding 0 turns -0 into 0, as in LiteRT


@dataclass(frozen=True)
class _DequantizeBlocks:
    rows: _Rows
    weight_sums: Memory
    bias: Memory | None

    def __call__(self, value: Value, site: Site) -> Value:
        scale, zero_point = self.rows.fetch(site)
        real = (value - zero_point.to(F32) * site.fetch(self.weight_sums)) * scale
        return real + site.fetch(self.bias) if self.bias else real


def _quantize(
    work: Work, symmetric: bool, offset: int, x: Memory, codes: Memory, scales: Memory, zero_points: Memory
) -> None:
    """Scales a block of rows before it rounds any, so that their long chains of divisions overlap."""
    length, width = x.shape[1], 4 * isa().lanes
    block = min(ceil_div(_BLOCK_VALUES, length), _BLOCK_ROWS)
    gains = on_stack(constant(0, F32, block))
    for top in loop(work.last, block, work.first):
        bottom = minimum(top + block, work.last)
        for row in loop(bottom, start=top):
            low, high = _extremes(x.at(row), length, width)
            scale, gain, zero_point = (_symmetric if symmetric else _asymmetric)(low, high)
            scales.at(row).store(scale + (low * 0 + high * 0))  # NaN, unless the whole row is finite
            zero_points.at(row).store(zero_point - offset)
            (gains + (row - top)).store(gain)
        for row in loop(bottom, start=top):
            gain, shift = (gains + (row - top)).load(), zero_points.at(row).load()
            lowest, highest = ((code - offset - shift).to(F32) for code in (-127 if symmetric else -128, 127))
            in_eights = length // 8 * 8  # where 0.49999997 rounds up too
            for first, count in ((0, in_eights), (in_eights, length - in_eights)):
                for start, lanes in spans(count, width):
                    steps = _clamp_nan_too((x.at(row) + first + start).load(lanes) * gain, lowest, highest)
                    whole = round_away(steps) if first == in_eights else _round_by_adding_half(steps)
                    stored = whole.to(F32) if codes.dtype == F32 else as_codes(whole, shift, codes.dtype)
                    (codes.at(row) + first + start).store(stored)


def _extremes(row: Pointer, count: int, width: int) -> tuple[Value, Value]:
    """The least and greatest of a row and zero. Comparing the floats' bits lets a NaN win."""
    negative = Variable(constant(-0.0, F32, width).view("u4"))
    positive = Variable(constant(0, I32, width))
    for start, lanes in spans(count, width):
        values = (row + start).load(lanes).resize(width)
        negative.set(maximum(negative.get(), values.view("u4")))
        positive.set(maximum(positive.get(), values.view(I32)))
    return negative.get().fold(maximum).view(F32), positive.get().fold(maximum).view(F32)


def _round_by_adding_half(steps: Value) -> Value:
    return (steps + intrinsic("copysign", 0.5, steps)).to(I32)


def _symmetric(low: Value, high: Value) -> tuple[Value, Value, Value]:
    reach = maximum(-low, high)
    reach = select(reach.equals(0), 127, maximum(reach, LEAST_REACH))
    return reach / 127, 127 / reach, constant(0, I32)


def _asymmetric(low: Value, high: Value) -> tuple[Value, Value, Value]:
    scale = select(low.equals(high), 1, maximum((high - low).to(F64) / 255, LEAST_SCALE))
    low, high = low.to(F64) / scale, high.to(F64) / scale
    zero_point = round_away(_clamp_nan_too(select(128 - low < 127 + high, -128 - low, 127 - high), -128, 127))
    return scale.to(F32), 1 / scale.to(F32), zero_point


def _clamp_nan_too(steps: Value, low: Value | int, high: Value | int) -> Value:
    """A NaN becomes `low`, as it has no integer."""
    return minimum(select(steps > low, steps, low), high)
