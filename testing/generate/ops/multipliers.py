"""Ratios of scales that take a rescale to its limits."""

import math

import numpy as np

from oneop.testing.generate.search.draw import Draw

ROOM = 2**31 - 2**18  # for a rescaled value, to which a zero point is still to be added


def ratio(d: Draw, low: float, high: float) -> float:
    """Two thirds of a power of two leaves ties to the last bit of the multiplier."""
    if d.boolean():
        return d.scale(low, high)
    return float(2.0 ** round(np.log2(d.scale(low, high))) * d.choice(2 / 3, 0.8))


def multiplier_near_overflow(d: Draw, largest: float) -> float:
    """One with the furthest left shift that keeps `largest` in 32 bits, as runtimes shift first."""
    shift = min(math.floor(math.log2(ROOM / max(largest, 1))), 28)
    return math.ldexp(d.rng.uniform(0.7, 0.999), shift)
