"""Sines and logarithms of float32 vectors. Arguments that the fast formula can't take go to the C library."""

import math
from functools import partial

import numpy as np

from oneop.kernels.jit.codegen.language import patched
from oneop.kernels.jit.codegen.values import F32, F64, I32, Value, multiply_add

from .functions import polynomial
from .libm import call_c

_LARGEST_ANGLE = 2.0**20  # whose remainder float64 still gives to a float32's precision
_ROUNDER = 1.5 * 2**23
_TWO_THIRDS = int(np.float32(2 / 3).view(I32))
# Minimax fits of the relative error, from the constant term up.
_SINE = (-0.166666597, 0.00833306648, -0.000198096022, 2.60578054e-06)  # (sin(r) / r - 1) / r**2, in r**2
_LOG = (  # (log(1 + r) - r) / r**2
    *(-0.499999374, 0.333331972, -0.250078201, 0.200111687),
    *(-0.164159611, 0.139958084, -0.153885409, 0.140263513),
)


def sin(x: Value) -> Value:
    size = abs(x)
    result = _sine(size, 0).view(I32) ^ (x.view(I32) ^ size.view(I32))
    return _or_c("sinf", x, size < _LARGEST_ANGLE, result.view(F32))


def cos(x: Value) -> Value:
    return _or_c("cosf", x, abs(x) < _LARGEST_ANGLE, _sine(x, 0.5))


def _sine(x: Value, phase: float) -> Value:
    """`sin(x + phase * pi)`, from the remainder after a whole number of half turns."""
    shifted = multiply_add(x, 1 / math.pi, phase) + _ROUNDER
    r = multiply_add((shifted - _ROUNDER - phase).to(F64), -math.pi, x.to(F64)).to(F32)
    sine = multiply_add(polynomial(r * r, _SINE), r * r * r, r)
    return (sine.view(I32) ^ (shifted.view(I32) << 31)).view(F32)


def log(x: Value) -> Value:
    """`x` is `2**power * (1 + r)`, with `r` within a third of 0."""
    x = x.or_else(1)
    power = (x.view(I32) - _TWO_THIRDS) >> 23
    r = (x.view(I32) - (power << 23)).view(F32) - 1
    result = multiply_add(power.to(F32), math.log(2), multiply_add(polynomial(r, _LOG), r * r, r))
    return _or_c("logf", x, (x >= float(np.finfo(F32).tiny)) & (x < math.inf), result)


def _or_c(name: str, x: Value, is_usual: Value, fast: Value) -> Value:
    """Each lane's result depends on that lane alone, so it is the same in any vector."""
    return patched(is_usual ^ 1, partial(call_c, name), x, fast)
