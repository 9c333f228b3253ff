"""Vectors of `expf`, `tanhf` and `expm1f` with the bits of glibc's, and no branch.

Those are not correctly rounded, so these use the same coefficients, and round where that matters.
`fuzz/all_floats.py` holds them to the library on every float32.
"""

import math

import numpy as np

from oneop.kernels.jit.codegen.shuffles import interleave, look_up_words
from oneop.kernels.jit.codegen.values import (
    F32,
    F64,
    I32,
    I64,
    Value,
    constant,
    intrinsic,
    minimum,
    select,
)

_TABLE_BITS = 5
_ROUNDER = 1.5 * 2 ** (52 - _TABLE_BITS)  # adding it leaves the nearest 32nd in a float64's low bits
_EXP2 = (1.0, 0.6931471806916203, 0.2402284522445722, 0.05550361559341535)  # near 0, from the constant up
_EXPM1 = (1.0, -3.3333335072e-02, 1.5873016091e-03, -7.9365076090e-05, 4.0082177293e-06, -2.0109921195e-07)
_LN2_HEAD, _LN2_TAIL = 6.9313812256e-01, 9.0580006145e-06
_HALF_LN2 = math.log(2) / 2


def expf(x: Value, *, fused: bool) -> Value:
    """For x in -104..89: `2**(n / 32)` from a table times a cubic in the rest, in float64.

    Fusing changes two results.
    """

    def multiply_add(a: Value, b: Value | float, c: Value | float) -> Value:
        return intrinsic("fma", a, b, c) if fused else a * b + c

    wide = x.to(F64)
    shifted = multiply_add(wide, math.log2(math.e), _ROUNDER)
    rest = multiply_add(wide, math.log2(math.e), _ROUNDER - shifted)
    cubic = multiply_add(rest, _EXP2[3], _EXP2[2])
    cubic = multiply_add(multiply_add(cubic, rest, _EXP2[1]), rest, _EXP2[0])
    return (cubic * _power_of_two(shifted.view(I32).pick(range(0, 2 * x.lanes, 2)))).to(F32)


def _power_of_two(n: Value) -> Value:
    """`2**(n / 32)` as float64, put together from its two words."""
    indices, shift = np.arange(2**_TABLE_BITS), 20 - _TABLE_BITS
    bits = np.array([2 ** (k / len(indices)) for k in indices.tolist()]).view(I64)
    # Adding all of `n` to the exponent also adds the index below it, so the table lacks that much.
    low, high = bits.astype(I32), ((bits >> 32) - (indices << shift)).astype(I32)
    return interleave(look_up_words(low, n), look_up_words(high, n) + (n << shift)).view(F64)


def tanhf(x: Value) -> Value:
    size = minimum(abs(x), 11)  # the result is 1 from about 9 on
    is_large = size >= 1
    t = expm1f(size * select(is_large, constant(2, F32), -2))
    ratio = select(is_large, 2, t) / (t + 2)
    return intrinsic("copysign", select(is_large, 1 - ratio, ratio), x)


def expm1f(x: Value) -> Value:
    """For x in -20..0. For x in 2..22 it is as close as `tanhf` needs.

    With `x = k * ln(2) + r`, a rational function of `r` gives the difference `expm1(r) - r`.
    """
    k = intrinsic("trunc", x * math.log2(math.e) + intrinsic("copysign", 0.5, x))
    k = select(abs(x) > _HALF_LN2, k, 0)
    head = x - k * _LN2_HEAD
    r = head - k * _LN2_TAIL
    lost = (head - r) - k * _LN2_TAIL
    half = r * 0.5
    half_square = r * half
    series = half_square * _EXPM1[-1]
    for coefficient in reversed(_EXPM1[1:-1]):
        series = (series + coefficient) * half_square
    series += _EXPM1[0]
    t = 3 - series * half
    error = half_square * ((series - t) / (6 - r * t))
    reduced = r - ((r * (error - lost) - lost) - half_square)
    bits = k.to(I32) << 23
    one = int(np.float32(1).view(I32))
    scale, inverse = (one + bits).view(F32), (one - bits).view(F32)
    return select(k < -1, (1 + reduced) * scale - 1, ((1 - inverse) + reduced) * scale)
