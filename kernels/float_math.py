"""What NumPy lacks for float kernels."""

import math
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev

from ..schema.values import Array

_ERFC_REACH = 26.0  # beyond it, erfc is about to underflow in float64


def widened(x: Array) -> Array:
    """16-bit floats as float32, so that a formula rounds only once."""
    return x if x.itemsize >= 4 else x.astype(np.float32)


def erfc(x: Array) -> Array:
    """The complementary error function of float64 values, to twelve digits."""
    z = np.minimum(np.abs(x), _ERFC_REACH)
    tail = np.exp(-x * x) * _scaled_erfc()(2 / (2 + z))
    return np.where(x < 0, 2 - tail, tail)


@cache
def _scaled_erfc() -> Chebyshev:
    """`erfc(z) * exp(z * z)`, which is smooth as a function of `2 / (2 + z)`."""

    def sample(points: Array) -> Array:
        return np.array([math.erfc(z) * math.exp(z * z) for z in 2 / points - 2])

    return Chebyshev.interpolate(sample, 20, domain=[2 / (2 + _ERFC_REACH), 1])
