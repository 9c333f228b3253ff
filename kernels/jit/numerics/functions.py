"""Functions of float32 vectors, within a few units in the last place of the C library's."""

import math
from collections.abc import Sequence

from oneop.kernels.jit.codegen.values import F32, I32, Value, clamp, constant, intrinsic, multiply_add, select
from oneop.kernels.ops.activation.gelu_polynomials import TANH_DENOMINATOR, TANH_NUMERATOR
from oneop.schema.quantization import below_half

# Adding it leaves the nearest whole number in a float's low bits, with the bias of an exponent.
_ROUNDER = 1.5 * 2**23 + 127
_LN2_HEAD = 355 / 512  # few bits, so that whole multiples are exact
_TANH_REACH = 7.99881172  # where the fit gives 1, with fused multiply-adds
_GELU_REACH = 7.5  # beyond which the normal distribution has under 4e-14 of its mass

# Minimax fits, from the constant term up. `r` is what is left of an argument after taking out a power of 2.
_EXPM1 = (0.49999997, 0.166665435, 0.0416672006, 0.008366514, 0.00138825225)  # (exp(r) - 1 - r) / r**2
_EXP = (1, 0.999999702, 0.499991506, 0.166676357, 0.0418979302, 0.00829031412)
_EXP2 = (1, 0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273)
_LOG2_OF_TAIL = (  # of the normal distribution, beyond 0.._GELU_REACH
    *(-0.999998927, -1.15114486, -0.458964825, -0.0530631617, 0.00770979561),
    *(-0.000534174789, -5.34817482e-05, 1.7572147e-05, -1.76047843e-06, 6.64222526e-08),
)


def round_away(x: Value) -> Value:
    """To int32, with ties away from zero."""
    return (x + intrinsic("copysign", below_half(x.dtype), x)).to(I32)


def exp(x: Value) -> Value:
    shifted, r = _reduced(clamp(x, -104, 89))
    power = _power(shifted)
    half = power >> 1  # two factors reach the subnormals and infinity, and round once
    return (_expm1_near_zero(r) + 1) * _two_to(half) * _two_to(power - half)


def scaled_down(x: Value, power: Value) -> Value:
    """`x * 2**power`, rounded once, for an x near 1 and a whole float in -189..0."""
    return x * _scale(power + (_ROUNDER + 64)) * 2.0**-64


def decay(x: Value) -> Value:
    """A cheaper `exp` for x <= 0, which takes subnormal results for 0."""
    shifted, r = _reduced(x)
    return select(x < -87.3, 0, polynomial(r, _EXP) * _scale(shifted))


def logistic(x: Value) -> Value:
    small = decay(-abs(x))
    return select(x < 0, small, 1) / (small + 1)


def tanh(x: Value) -> Value:
    """The rational function that LiteRT's GELU uses."""
    x = clamp(x, -_TANH_REACH, _TANH_REACH)
    numerator = multiply_add(polynomial(x * x, TANH_NUMERATOR[::-1]), x * x * x, x)
    return clamp(numerator / polynomial(x * x, TANH_DENOMINATOR[::-1]), -1, 1)


def elu(x: Value) -> Value:
    shifted, r = _reduced(clamp(x, -20, 0))
    return select(x < 0, multiply_add(_expm1_near_zero(r), _scale(shifted), _scale(shifted) - 1), x)


def gelu(x: Value) -> Value:
    """The tail of the normal distribution is 2 to the power of a polynomial, which needs no division."""
    exponent = polynomial(abs(x), _LOG2_OF_TAIL)
    shifted = exponent + _ROUNDER
    tail = polynomial(exponent - (shifted - _ROUNDER), _EXP2) * _scale(shifted)
    tail = select(abs(x) < _GELU_REACH, tail, 0)
    return x * select(x < 0, tail, 1 - tail)


def gelu_through_tanh(x: Value) -> Value:
    root = math.sqrt(2 / math.pi)
    return x * logistic(x * multiply_add(x * x, 2 * root * 0.044715, 2 * root))


def quotient(x: Value, divisor: Value, reciprocal: Value) -> Value:
    """`x / divisor`, correctly rounded, at a third of the cost. No step may overflow or underflow.

    The reciprocal is correctly rounded, so one correction by the exact remainder is enough (Markstein).
    """
    estimate = x * reciprocal
    return intrinsic("fma", intrinsic("fma", -estimate, divisor, x), reciprocal, estimate)


def hard_swish(x: Value) -> Value:
    return x * clamp(x + 3, 0, 6) * (1 / 6)


def square(x: Value) -> Value:
    return x * x


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)


def squared_difference(a: Value, b: Value) -> Value:
    return square(a - b)


def leaky_relu(x: Value, slope: Value) -> Value:
    return select(x > 0, x, x * slope)


def prelu(x: Value, slope: Value) -> Value:
    return select(x >= 0, x, x * slope)


def _reduced(x: Value) -> tuple[Value, Value]:
    """`exp(x)` is `_scale(shifted) * exp(r)`."""
    shifted = multiply_add(x, 1 / math.log(2), _ROUNDER)
    whole = shifted - _ROUNDER
    return shifted, multiply_add(whole, _LN2_HEAD - math.log(2), multiply_add(whole, -_LN2_HEAD, x))


def _scale(shifted: Value) -> Value:
    """2 to the power that `_ROUNDER` was added to, if that is a normal number."""
    return (shifted.view(I32) << 23).view(F32)


def _power(shifted: Value) -> Value:
    return shifted.view(I32) - constant(_ROUNDER, F32, shifted.lanes).view(I32)


def _expm1_near_zero(r: Value) -> Value:
    return multiply_add(polynomial(r, _EXPM1), r * r, r)


def _two_to(power: Value) -> Value:
    return ((power + 127) << 23).view(F32)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The coefficients start at the constant term."""
    total = multiply_add(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = multiply_add(total, x, coefficient)
    return total
