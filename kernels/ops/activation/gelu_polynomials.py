"""Float32 GELU with LiteRT's bits, written once for NumPy arrays and for generated code's vectors.

LiteRT takes erfc, exp and tanh for it from Eigen. The coefficients are those of Eigen 5's minimax fits,
and every operation rounds by itself, as in the x86-64 wheel, which has no fused multiply-add.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from oneop.schema.records import dataclass

Vector = Any  # of float32

# Each polynomial starts at its highest power.
TANH_NUMERATOR = (1.394553628e-8, 2.102733560e-5, 3.520756727e-3, 1.340216100e-1)
TANH_DENOMINATOR = (8.015776984e-7, 3.326951409e-4, 2.597254514e-2, 4.673548340e-1, 1.0)
_ERFC_NEAR_ZERO = (
    5.618022988e-4,
    -4.913816694e-3,
    2.670751512e-2,
    -1.128001064e-1,
    3.761229515e-1,
    -1.128379107,
)
_ERFC_NUMERATOR = (1.020811647e-1, 4.292066693e-1, 3.237907887e-1, 5.397197604e-2)
_ERFC_DENOMINATOR = (1.725167781e-2, 3.913716376e-1, 1.0, 6.217324138e-1, 9.566286206e-2)
_EXP_EVEN = (1.374496380e-3, 4.166965187e-2, 4.999998808e-1)
_EXP_ODD = (8.368944749e-3, 1.666651815e-1)

_TANH_REACH = 7.907389641  # where the fit gives exactly 1
_ERFC_REACH = 11.0  # beyond which the tail is 0
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4


@dataclass(frozen=True, kw_only=True)
class Float32Gelu:
    """The fields are the operations that a target must supply, beyond arithmetic and comparisons."""

    select: Callable[[Any, Any, Any], Vector]
    clamp: Callable[[Vector, float, float], Vector]  # NaN passes
    floor: Callable[[Vector], Vector]
    ldexp: Callable[[Vector, Vector], Vector]  # rounds once; only whole powers in -175..0 count
    fused: Callable[[Vector, Any, Vector], Vector]  # `a * b + c`, where float32 holds the true result
    # `select(condition, function(x), usual)`, which need not call the function where it is not chosen.
    patched: Callable[[Any, Callable[[Vector], Vector], Vector, Vector], Vector]

    def through_tanh(self, x: Vector) -> Vector:
        return 0.5 * x * (1 + self._tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))

    def through_erfc(self, x: Vector, exp: Callable[[Vector], Vector] | None = None) -> Vector:
        return 0.5 * x * self._erfc(x * -math.sqrt(0.5), exp or self._exp)

    def _tanh(self, x: Vector) -> Vector:
        x = self.clamp(x, -_TANH_REACH, _TANH_REACH)
        square = x * x
        return (square * x * _horner(square, TANH_NUMERATOR) + x) / _horner(square, TANH_DENOMINATOR)

    def _erfc(self, x: Vector, exp: Callable[[Vector], Vector]) -> Vector:
        """A polynomial within -1..1, and beyond that `exp(-x * x)` times a rational function."""
        square = x * x
        near = x * _horner(square, _ERFC_NEAR_ZERO) + 1
        return self.patched(square > 1, lambda x: self._erfc_tail(x, exp), x, near)

    def _erfc_tail(self, x: Vector, exp: Callable[[Vector], Vector]) -> Vector:
        square = x * x
        gaussian = exp(-square)
        gaussian = gaussian - gaussian * self.fused(x, x, -square)
        inverse = 1 / square
        ratio = _horner(inverse, _ERFC_NUMERATOR) / (x * _horner(inverse, _ERFC_DENOMINATOR))
        tail = self.select(square < _ERFC_REACH**2, gaussian * ratio, 0)
        return self.select(x < 0, tail + 2, tail)

    def _exp(self, x: Vector) -> Vector:
        """For x <= 0."""
        power = self.floor(x * math.log2(math.e) + 0.5)
        rest = self.fused(power, -_LN2_HIGH, x) - power * _LN2_LOW
        square = rest * rest
        series = square * (rest * _horner(square, _EXP_ODD) + _horner(square, _EXP_EVEN)) + (rest + 1)
        return self.ldexp(series, power)


def _horner(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total
