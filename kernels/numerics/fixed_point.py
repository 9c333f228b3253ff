"""Integer arithmetic on scaled numbers. Every function takes and gives int64 arrays."""

from enum import StrEnum
from functools import lru_cache, reduce
from typing import Any, Self

import numpy as np

from oneop.kernels.operand import KernelError
from oneop.kernels.plan import Parameters
from oneop.schema.quantization import below_half, round_away
from oneop.schema.records import dataclass
from oneop.schema.values import Array, frozen

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1
_FAR = 2**60  # where results saturate: past any code, and a few of them still add up in 64 bits


class Rule(StrEnum):
    """The ways in which runtimes round an accumulator times a real multiplier."""

    DOUBLE = "double"  # the product with ties upward, then the shift with ties away from zero
    SINGLE = "single"  # once, ties upward
    UPWARD = "upward"  # twice, both ties upward
    SHORT = "short"  # the multiplier cut to 15 bits; once, ties upward
    FLOAT64 = "float64"  # ties away from zero
    FLOAT32 = "float32"  # ties to even


def wrap32(x: Any) -> Array:
    """What is left of `x` in a 32-bit register."""
    return np.asarray(x).astype(np.int32).astype(np.int64)


def split_multiplier(real: Any) -> tuple[Array, Array]:
    """As QuantizeMultiplier: `real` is close to `fraction * 2**(exponent - 31)`."""
    mantissa, exponent = np.frexp(np.asarray(real, np.float64))
    fraction = round_away(mantissa * 2.0**31).astype(np.int64)
    carried = fraction == 2**31
    fraction, exponent = fraction >> carried, exponent.astype(np.int64) + carried
    vanishes = exponent < -31
    return np.where(vanishes, 0, fraction), np.where(vanishes, 0, exponent)


def high_product(a: Any, b: Any) -> Array:
    """`a * b / 2**31` with ties upward, saturated to 32 bits: SaturatingRoundingDoublingHighMul."""
    return np.asarray(np.minimum((np.multiply(a, b, dtype=np.int64) + 2**30) >> 31, INT32_MAX))


def shift_right(x: Any, bits: Any) -> Array:
    """`x / 2**bits` with ties away from zero: RoundingDivideByPOT."""
    x = np.asarray(x, np.int64)
    half = np.left_shift(1, bits, dtype=np.int64) >> 1
    return np.asarray((x + half - ((x < 0) & (half > 0))) >> bits)


def round_saturating(real: Any) -> Array:
    """Float64 values as integers, with ties away from zero."""
    real = np.clip(real, -float(_FAR), float(_FAR))
    return np.asarray(real + np.copysign(below_half(np.float64), real)).astype(np.int64)


def multiply(x: Any, fraction: Any, exponent: Any) -> Array:
    """`x * fraction * 2**(exponent - 31)` with double rounding, for int32: MultiplyByQuantizedMultiplier."""
    return shift_right(_first_rounding(x, fraction, exponent), np.maximum(np.negative(exponent), 0))


@dataclass(frozen=True, eq=False)
class Rescale:
    """Multiplies accumulators by a real number, or by one for each index of their last axis.

    Nothing wraps, whatever the multiplier: where a runtime's registers overflow, the result is right.
    """

    rule: Rule
    real: Array
    fraction: Array
    exponent: Array

    @classmethod
    def of(cls, rule: Rule, *factors: Any, over: Any = 1.0) -> Self:
        """The multiplier is the product of `factors`, divided by `over`."""
        return (cls._of_numbers if all(type(x) is float for x in (over, *factors)) else cls._of)(
            rule, factors, over
        )

    @classmethod
    @lru_cache(1024)
    def _of_numbers(cls, rule: Rule, factors: tuple[float, ...], over: float) -> Self:
        """A builder prepares an operator before its interpreter does, and each resize does so again."""
        return cls._of(rule, factors, over)

    @classmethod
    def _of(cls, rule: Rule, factors: tuple[Any, ...], over: Any) -> Self:
        real = _ratio(factors, over, np.float64)
        if not np.isfinite(real).all():
            raise KernelError(f"its multiplier must be finite; got {np.max(real, initial=0)}")
        if rule == Rule.FLOAT32:
            # A product of scales can leave float32's range although the multiplier does not.
            narrow = _ratio(factors, over, np.float32)
            is_sound = np.isclose(narrow, real, rtol=1e-6, atol=0)
            real = np.where(is_sound, narrow, np.clip(real, -float(_FAR), float(_FAR))).astype(np.float32)
        return cls(rule, *map(frozen, (real, *split_multiplier(real))))

    @classmethod
    def in_256ths(cls, real: Any) -> Self:
        """The multiplier rounded to eight fractional bits, as in XNNPACK's unary kernels."""
        return cls.of(Rule.SINGLE, np.rint(256 * real), over=256)

    def __getitem__(self, channels: Any) -> Self:
        return type(self)(self.rule, self.real[channels], self.fraction[channels], self.exponent[channels])

    def __call__(self, x: Any) -> Array:
        x = np.asarray(x, np.int64)
        if self.rule == Rule.FLOAT64:
            return round_saturating(x * self.real)
        if self.rule == Rule.FLOAT32:
            with np.errstate(over="ignore"):
                return round_saturating(np.rint(x.astype(np.float32) * self.real).astype(np.float64))
        widest = 2**47 if self.rule == Rule.SHORT else 2**31  # times the fraction, it still fits 64 bits
        if x.min(initial=0) >= -widest and x.max(initial=0) <= widest:
            return self._in_integers(x)
        fitting = np.clip(x, -widest, widest)
        return np.where(x == fitting, self._in_integers(fitting), round_saturating(x * self.real))

    def parameters(self, prefix: str = "") -> Parameters:
        """A scalar for one multiplier, and an array for one to each channel."""
        parts = {
            "multiplier": self.fraction.astype(np.int32),
            "shift": self.exponent.astype(np.int32),
            "real_multiplier": np.array(self.real),
        }
        return {"rounding": str(self.rule)} | {prefix + name: part[()] for name, part in parts.items()}

    def _in_integers(self, x: Array) -> Array:
        fraction, exponent = self.fraction, self.exponent
        match self.rule:
            case Rule.DOUBLE:
                return multiply(x, fraction, exponent)
            case Rule.UPWARD:
                return _shift_upward(_first_rounding(x, fraction, exponent), np.maximum(-exponent, 0))
            case Rule.SHORT:
                return _shift_upward(x * self.short_fraction, 15 - exponent)
            case _:
                return _shift_upward(x * fraction, 31 - exponent)

    @property
    def short_fraction(self) -> Array:
        return np.asarray(np.minimum((self.fraction + 2**15) >> 16, 0x7FFF))


def _ratio(factors: tuple[Any, ...], over: Any, precision: Any) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(reduce(np.multiply, [np.asarray(f, precision) for f in factors]) / precision(over))


def _first_rounding(x: Any, fraction: Any, exponent: Any) -> Array:
    """Runtimes shift `x` left by a positive exponent. Shifting the product less is equal, and never wraps."""
    return _shift_upward(np.multiply(x, fraction, dtype=np.int64), 31 - np.maximum(exponent, 0))


def _shift_upward(x: Array, bits: Any) -> Array:
    """`x / 2**bits` with ties upward. A negative count shifts left, and saturates."""
    if np.count_nonzero(bits < 0):
        left = np.clip(-bits, 0, 60).astype(np.int64)
        raised = np.clip(x, -_FAR >> left, _FAR >> left) << left
        x, bits = np.where(bits < 0, raised, x), np.maximum(bits, 0)
    return np.asarray((x + (np.left_shift(1, bits, dtype=np.int64) >> 1)) >> bits)
