"""ADD and MUL as the vector loops of LiteRT's optimized kernels compute them."""

import math
from dataclasses import replace
from itertools import groupby

import numpy as np

from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.fixed_point import Rescale, Rule, high_product
from oneop.kernels.numerics.lut import all_codes, centred_codes
from oneop.kernels.operand import Operand
from oneop.kernels.plan import Parameters, Plan
from oneop.kernels.registry.tails import with_scalar_tail
from oneop.schema.enums import TensorType as Type
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

from .quantized_binary import CommonScaleBinary, QuantizedBinary

_INT16 = np.iinfo(np.int16)


@dataclass(frozen=True, eq=False)
class VectorAdd(CommonScaleBinary):
    """Each input's right shift truncates."""

    shifts_first: bool  # before the input is multiplied, or else after
    wraps: bool  # at 16 bits, before it clamps

    def combine(self, a: Array, b: Array) -> Array:
        steps = self.rescale(self._term(a, self.a_rescale) + self._term(b, self.b_rescale))
        return _wrapped(steps, self.out_zero_point) if self.wraps else steps

    def _term(self, x: Array, rescale: Rescale) -> Array:
        if self.shifts_first:
            return high_product(x << self.left_shift >> -rescale.exponent, rescale.fraction)
        return np.asarray(high_product(x << self.left_shift, rescale.fraction) >> -rescale.exponent)


@dataclass(frozen=True, eq=False)
class VectorMul(QuantizedBinary):
    """The rescaled product is narrowed to 16 bits, where adding the zero point can wrap it."""

    rescale: Rescale
    saturates: bool  # while it narrows

    def combine(self, a: Array, b: Array) -> Array:
        steps = self.rescale(a * b)
        return _wrapped(
            np.clip(steps, _INT16.min, _INT16.max) if self.saturates else steps, self.out_zero_point
        )

    def parameters(self) -> Parameters:
        return super().parameters() | self.rescale.parameters()


def add_in_vectors(plan: CommonScaleBinary, a: Operand, b: Operand) -> Plan:
    """`plan` is the scalar loop's. It stays where it gives the same codes, as it compiles best."""
    run, repeats_one_value = _inner_loop(a.shape, b.shape)
    shifts_first = a.type != Type.UINT8 and not repeats_one_value
    numbers = *_codes(plan), plan.left_shift, plan.a_rescale, plan.b_rescale, plan.rescale
    vector: CommonScaleBinary = VectorAdd(*numbers, shifts_first=shifts_first, wraps=a.type != Type.INT16)
    if a.type != Type.INT16:
        pairs = all_codes(a.dtype)[:, None], all_codes(b.dtype)
        if np.array_equal(vector(*pairs), plan(*pairs)):
            return plan
    elif not a.size == b.size == run:
        return plan  # no 16-bit broadcast is vectorized
    elif min(plan.a_rescale.exponent, plan.b_rescale.exponent) >= -plan.left_shift:  # so no bit is truncated
        a_rescale, b_rescale = (replace(x, rule=Rule.SINGLE) for x in (plan.a_rescale, plan.b_rescale))
        vector = replace(plan, a_rescale=a_rescale, b_rescale=b_rescale)
    return with_scalar_tail(vector, plan, run=run, lanes=16 if shifts_first else 8)


def mul_in_vectors(plan: QuantizedBinary, rescale: Rescale, a: Operand, b: Operand) -> Plan:
    """`plan` itself, unless some product lies over a hundred times outside the output's 8-bit range."""
    ends = [np.array([codes.min(), codes.max()]) for codes in map(centred_codes, (a, b))]
    if np.abs(rescale(np.outer(*ends))).max() + abs(plan.out_zero_point) <= _INT16.max:
        return plan
    run, repeats_one_value = _inner_loop(a.shape, b.shape)
    is_signed = a.type == Type.INT8
    vector = VectorMul(*_codes(plan), rescale, saturates=is_signed or not repeats_one_value)
    return with_scalar_tail(vector, plan, run=run, lanes=16 if is_signed else 8)


def _codes(plan: QuantizedBinary) -> tuple[int, int, int, Bounds]:
    return plan.a_zero_point, plan.b_zero_point, plan.out_zero_point, plan.bounds


def _wrapped(steps: Array, zero_point: int) -> Array:
    return (steps + zero_point).astype(np.int16).astype(np.int64) - zero_point


def _inner_loop(a: Shape, b: Shape) -> tuple[int, bool]:
    """The length of LiteRT's vectorized loop, and whether one operand stays the same along it.

    Each operand may be broadcast along one run of axes. Any other pattern goes value by value.
    """
    rank = max(len(a), len(b))
    pairs = zip(*((1,) * (rank - len(shape)) + shape for shape in (a, b)), strict=True)
    sides = [(np.sign(m - n), max(m, n)) for m, n in pairs if (m, n) != (1, 1)]
    runs = [(side, math.prod(size for _, size in axes)) for side, axes in groupby(sides, lambda x: x[0])]
    broadcast = [side for side, _ in runs if side]
    if not runs or len(broadcast) > len(set(broadcast)):
        return 1, False
    side, length = runs[-1]
    return length, bool(side)
