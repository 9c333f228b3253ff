"""From int32 accumulators to codes, by any rounding rule.

Every integer rule is one sum, `(x * fraction + nudge) >> shift`. Two roundings in a row only make the
nudge larger, and rounding the second away from zero takes 2**31 from it where `x` is negative.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory
from oneop.kernels.jit.codegen.values import (
    F32,
    I16,
    I32,
    I64,
    DType,
    Index,
    Value,
    clamp,
    concatenate,
    intrinsic,
)
from oneop.kernels.jit.expressions.stages import Site, Stage
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.fixed_point import Rescale, Rule
from oneop.schema.quantization import below_half
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .functions import round_away

_FAR = 2**30  # beyond any code, and safe to add a zero point to
_FLOAT_RULES = Rule.FLOAT64, Rule.FLOAT32


def requantize(rescale: Rescale, zero_point: int, bounds: Bounds, dtype: DType) -> list[Stage]:
    # Where every negative result is clamped, it does not matter which way its ties go.
    signed, exponents = bounds.low < zero_point, rescale.exponent[rescale.fraction != 0]
    if rescale.rule not in _FLOAT_RULES and ((exponents < 0) & (exponents >= 8 * dtype.itemsize - 29)).all():
        # Shifted left, the zero point still fits the nudge, which saves adding it.
        return [scale(rescale, signed, zero_point), narrow(None, bounds, dtype)]
    return [scale(rescale, signed), narrow(zero_point, bounds, dtype)]


def scale(rescale: Rescale, signed: bool = True, offset: int = 0) -> Stage:
    """An `offset` is added to the result, by an integer rule only."""
    rule, fraction = rescale.rule, rescale.fraction
    if rule in _FLOAT_RULES:
        return _FloatScale(Memory(np.array(rescale.real)), bool(np.abs(rescale.real).max() > 0.5), signed)
    exponent = np.where(fraction == 0, -1, rescale.exponent)
    if rule == Rule.SHORT:
        fraction = rescale.short_fraction << 16
    shift = np.maximum(31 - exponent, 0)  # with no shift left to do, all but 0 saturate already
    nudge = (1 << shift >> 1) + (offset << shift)
    if rule in (Rule.DOUBLE, Rule.UPWARD):
        nudge = nudge + np.where(exponent < 0, 2**30, 0)
    corrects = signed and rule == Rule.DOUBLE
    if (exponent < 0).all():
        return _HighScale(
            _by_parity(fraction), _by_parity(nudge), Memory(np.array(shift - 32, I32)), corrects
        )
    correction = np.where(corrects & (exponent < 0), 2**31, 0)
    return _WideScale(*(Memory(np.array(x, I64)) for x in (fraction, nudge, correction, shift)))


def scale_48_bits(rescale: Rescale) -> Stage:
    """For int64 accumulators, by `Rule.SHORT` with exponents of at most 15."""
    shift = 15 - rescale.exponent
    return _WideScale(
        *(Memory(np.array(x, I64)) for x in (rescale.short_fraction, 1 << shift >> 1, 0, shift))
    )


def narrow(zero_point: int | None, bounds: Bounds, dtype: DType) -> Stage:
    limits = np.iinfo(dtype.name)
    ends = [Memory(np.array(bound, dtype)) for bound in bounds if bounds != (limits.min, limits.max)]
    offset = None if zero_point is None else Memory(np.array(zero_point, I16 if dtype.itemsize == 1 else I32))
    return _Narrow(dtype, offset, ends)


def _by_parity(table: Array) -> Memory:
    """A row of the even channels' entries and one of the odd ones', as vectors take every other lane."""
    if table.size == 1:
        return Memory(np.array(table, I64).reshape(()))
    return Memory(np.pad(table, (0, 4 - table.size % 2)).reshape(-1, 2).T.astype(I64, order="C"))


def _every_other(table: Memory, first: Index, parity: int, lanes: int) -> Value:
    if not table.shape:
        return (table + 0).load().splat(lanes)
    channel = first + parity
    return table.at(channel % 2, channel // 2).load(lanes)


@dataclass(frozen=True)
class _HighScale:
    """For shifts of 32 or more: only the products' high halves count, and those fit 32-bit lanes."""

    fraction: Memory
    nudge: Memory
    shift: Memory  # less 32
    corrects: bool

    def __call__(self, value: Value, site: Site) -> Value:
        pairs = value.resize(site.lanes + site.lanes % 2).view(I64)
        even, odd = (self._product(x, site, k) for k, x in enumerate((pairs, pairs.view("u8") >> 32)))
        high = even.pick(((lane | 1) + lane % 2 * even.lanes for lane in range(site.lanes)), odd)
        return high >> site.fetch(self.shift)

    def _product(self, pairs: Value, site: Site, parity: int) -> Value:
        """Of the low half of each lane."""
        x = pairs.to(I64)
        fraction, nudge = (
            site.for_all_rows((table, parity), partial(_every_other, table, site.channel, parity, x.lanes))
            for table in (self.fraction, self.nudge)
        )
        total = (x << 32 >> 32) * (fraction << 32 >> 32) + nudge
        return (total - (x & 2**31) if self.corrects else total).view(I32)


@dataclass(frozen=True)
class _WideScale:
    fraction: Memory
    nudge: Memory
    correction: Memory
    shift: Memory

    def __call__(self, value: Value, site: Site) -> Value:
        x = value.to(I64)
        total = (
            x * site.fetch(self.fraction) + site.fetch(self.nudge) - (x >> 63 & site.fetch(self.correction))
        )
        return (total >> site.fetch(self.shift)).saturate(I32)


@dataclass(frozen=True)
class _FloatScale:
    multiplier: Memory
    may_overflow: bool
    signed: bool

    def __call__(self, value: Value, site: Site) -> Value:
        product = value.to(self.multiplier.dtype) * site.fetch(self.multiplier)
        product = clamp(product, -_FAR, _FAR) if self.may_overflow else product
        if product.dtype == F32:
            return intrinsic("roundeven", product).to(I32)
        return round_away(product) if self.signed else (product + below_half(np.float64)).to(I32)


@dataclass(frozen=True)
class _Narrow:
    dtype: DType
    zero_point: Memory | None  # none if it has been added
    bounds: Sequence[Memory]  # none if they are the type's

    def __call__(self, value: Value, site: Site) -> Value:
        zero_point = site.fetch(self.zero_point) if self.zero_point else None
        codes = _narrowed(value, zero_point, self.dtype)
        return clamp(codes, *map(site.fetch, self.bounds)) if self.bounds else codes


def as_codes(steps: Value, zero_point: Value, dtype: DType) -> Value:
    """Their int32 sum, which fits the type. Packing is still the fastest way to bytes."""
    if dtype.itemsize == 1 and not zero_point.lanes:
        return _narrowed(steps, zero_point.to(I16), dtype)
    return (steps + zero_point).to(dtype)


def _narrowed(value: Value, zero_point: Value | None, dtype: DType) -> Value:
    """Adds the zero point to int32 values, and saturates. For bytes it is an int16."""
    if dtype.itemsize == 1 and isa().packs and value.lanes > isa().lanes:
        return _packed_bytes(value, zero_point, dtype)
    if zero_point is None:
        return value.saturate(dtype)
    if dtype.itemsize == 1:  # in saturating steps, each of which is one instruction
        return intrinsic("sadd.sat", value.saturate(I16), zero_point).saturate(dtype)
    return (clamp(value, -_FAR, _FAR) + zero_point).saturate(dtype)


def _packed_bytes(value: Value, zero_point: Value | None, dtype: DType) -> Value:
    """Narrows four vectors at a time. Packing shuffles their quads, which one permutation then undoes."""
    target, count = isa(), ceil_div(value.lanes, isa().lanes)
    whole, results = value.resize(count * target.lanes), []
    vectors = [whole.pick(range(k * target.lanes, (k + 1) * target.lanes)) for k in range(count)]
    for group in (vectors[k : k + 4] for k in range(0, count, 4)):
        halves = [target.pack(group[k], group[k : k + 2][-1], I16) for k in range(0, len(group), 2)]
        if zero_point is not None:
            halves = [intrinsic("sadd.sat", half, zero_point) for half in halves]
        quads = target.pack(halves[0], halves[-1], dtype).view(I32)
        results.append(quads.pick(4 * quad + k for k in range(4) for quad in range(target.lanes // 4)))
    return concatenate(results).view(dtype).pick(range(value.lanes))
