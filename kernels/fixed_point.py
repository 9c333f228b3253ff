"""Integer arithmetic on scaled numbers. Every function takes and gives int64 arrays."""

from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from typing import Any, Self

import numpy as np

from ..schema.quantization import round_away
from ..schema.values import Array
from .operand import require

INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


class Rule(StrEnum):
    """The ways in which runtimes round an accumulator times a real multiplier."""

    DOUBLE = "double"  # the product with ties upward, then the shift with ties away from zero
    SINGLE = "single"  # once, ties upward
    UPWARD = "upward"  # twice, both ties upward
    SHORT = "short"  # the multiplier cut to 15 bits; once, ties upward
    FLOAT64 = "float64"  # ties away from zero
    FLOAT32 = "float32"  # ties to even


def below_half(real: Any) -> Any:
    """Adding it, with the sign of a number, and truncating rounds ties away from zero and nothing else."""
    return np.nextafter(real(0.5), real(0))


def wrap32(x: Any) -> Array:
    """What is left of `x` in a 32-bit register."""
    return np.asarray(x).astype(np.int32).astype(np.int64)


def split_multiplier(real: Any) -> tuple[Array, Array]:
    """A 31-bit fraction and an exponent: `real` is close to `fraction * 2**(exponent - 31)`."""
    mantissa, exponent = np.frexp(np.asarray(real, np.float64))
    fraction = round_away(mantissa * 2.0**31).astype(np.int64)
    carried = fraction == 2**31
    fraction, exponent = fraction >> carried, exponent.astype(np.int64) + carried
    vanishes = exponent < -31
    return np.where(vanishes, 0, fraction), np.where(vanishes, 0, exponent)


def high_product(a: Any, b: Any) -> Array:
    """`a * b / 2**31` with ties upward, saturated to 32 bits."""
    return np.asarray(np.minimum((np.multiply(a, b, dtype=np.int64) + 2**30) >> 31, INT32_MAX))


def shift_right(x: Any, bits: Any) -> Array:
    """`x / 2**bits` with ties away from zero."""
    x = np.asarray(x, np.int64)
    half = np.left_shift(1, bits, dtype=np.int64) >> 1
    return np.asarray((x + half - ((x < 0) & (half > 0))) >> bits)


def multiply(x: Any, fraction: Any, exponent: Any) -> Array:
    """`x * fraction * 2**(exponent - 31)` with double rounding."""
    raised = wrap32(np.left_shift(x, np.maximum(exponent, 0), dtype=np.int64))
    return shift_right(high_product(raised, fraction), np.maximum(np.negative(exponent), 0))


@dataclass(frozen=True, eq=False)
class Rescale:
    """Multiplies accumulators by a real number, or by one for each index of their last axis."""

    rule: Rule
    real: Array
    fraction: Array
    exponent: Array

    @classmethod
    def of(cls, rule: Rule, *factors: Any, over: Any = 1.0) -> Self:
        """The multiplier is the product of `factors`, divided by `over`."""
        precision: Any = np.float32 if rule == Rule.FLOAT32 else np.float64
        with np.errstate(all="ignore"):
            real = np.asarray(
                reduce(np.multiply, [np.asarray(f, precision) for f in factors]) / precision(over)
            )
        require(
            (np.abs(real) < 2**30).all(),
            f"the scales give the multiplier {np.max(real, initial=0)}, past 2**30",
        )
        return cls(rule, real, *split_multiplier(real))

    def __getitem__(self, channels: Any) -> Self:
        return type(self)(self.rule, self.real[channels], self.fraction[channels], self.exponent[channels])

    def __call__(self, x: Any) -> Array:
        fraction, exponent = self.fraction, self.exponent
        match self.rule:
            case Rule.DOUBLE:
                return multiply(x, fraction, exponent)
            case Rule.SINGLE:
                return _shift_upward(x * fraction, 31 - exponent)
            case Rule.UPWARD:
                raised = wrap32(np.left_shift(x, np.maximum(exponent, 0), dtype=np.int64))
                return _shift_upward(high_product(raised, fraction), np.maximum(-exponent, 0))
            case Rule.SHORT:
                return _shift_upward(x * self.short_fraction, np.maximum(15 - exponent, 0))
            case Rule.FLOAT64:
                product = np.clip(x * self.real, -(2.0**62), 2.0**62)
                return np.asarray(product + np.copysign(below_half(np.float64), product)).astype(np.int64)
            case Rule.FLOAT32:
                product = np.asarray(x, np.float32) * self.real
                return np.asarray(np.rint(np.clip(product, -(2.0**62), 2.0**62)), np.int64)

    @property
    def short_fraction(self) -> Array:
        return np.asarray(np.minimum((self.fraction + 2**15) >> 16, 0x7FFF))


def _shift_upward(x: Array, bits: Array) -> Array:
    return np.asarray((x + (1 << bits >> 1)) >> bits)
