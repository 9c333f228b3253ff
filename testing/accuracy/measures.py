"""Real values and their codes, and the sums from which a signal-to-noise ratio comes."""

import math
from dataclasses import dataclass, field

import numpy as np

from oneop.kernels.operand import Operand
from oneop.kernels.types import FLOAT8, FLOATS
from oneop.schema.quantization import Quantization, round_away
from oneop.schema.spec import Spec
from oneop.schema.values import Array, Shape, integer_range, is_integer

Format = Operand | Spec  # a type and its scales
_SHORTEST_ROW = 8  # the ratio of fewer values is mostly chance


def scales_of(x: Format) -> Quantization | None:
    return x.quantization if is_integer(x.type) else None


def is_real(x: Format) -> bool:
    """Whether it holds real values, unlike indices, masks and strings."""
    return x.type in FLOATS | FLOAT8 or scales_of(x) is not None


def hold_alike(x: Format, y: Format) -> bool:
    return x.shape == y.shape and (x.type == y.type or (is_real(x) and is_real(y)))


@np.errstate(all="ignore")
def to_real(array: Array, x: Format) -> Array:
    quantization = scales_of(x)
    return quantization.dequantize(array) if quantization else array


@np.errstate(all="ignore")
def to_stored(real: Array, x: Format) -> Array:
    """Rounds and clamps as the QUANTIZE operator does."""
    if not (quantization := scales_of(x)):
        return np.asarray(real, x.dtype)
    return np.asarray(np.clip(_unclamped(real, quantization), *integer_range(x.type)), x.dtype)


def as_stored(real: Array, x: Format) -> Array:
    """The real values that remain once they are stored in this format."""
    return to_real(to_stored(real, x), x)


@np.errstate(all="ignore")
def clipped(real: Array, x: Format) -> Array:
    """Which of the values lie outside the range of the codes."""
    if not (quantization := scales_of(x)):
        return np.zeros(real.shape, bool)
    codes, (first, last) = _unclamped(real, quantization), integer_range(x.type)
    return np.asarray((codes < first) | (codes > last))


def _unclamped(real: Array, quantization: Quantization) -> Array:
    scales, zero_points = quantization.over(real.shape)
    steps = np.nan_to_num(real.astype(np.float32) / scales)
    return np.asarray(round_away(steps).astype(np.float64) + zero_points)


@np.errstate(all="ignore")
def _errors(values: Array, reference: Array) -> Array:
    return np.where(np.isfinite(reference), values.astype(np.float64) - reference.astype(np.float64), 0)


def squared_error(values: Array, reference: Array) -> float:
    """Over the reference's finite values. It is infinite if one of them came out as NaN."""
    error = _errors(values, reference)
    total = float(np.vdot(error, error))
    return math.inf if math.isnan(total) else total


def power(values: Array) -> float:
    return squared_error(np.zeros(()), values)


def decibels(signal: float, noise: float) -> float:
    if not noise:
        return math.inf
    return 10 * (math.log10(signal) - math.log10(noise)) if signal and noise < math.inf else -math.inf


@dataclass(frozen=True)
class Likeness:
    """How a constant compares with its partner."""

    snr: float
    cosine: float  # which a wrong scale leaves near 1, and other weights bring near 0
    gain: float  # the ratio of their sizes
    mean_error: float  # squared

    @classmethod
    def of(cls, values: Array, reference: Array) -> "Likeness":
        signal, expected, noise = power(values), power(reference), squared_error(values, reference)
        mean_error = noise / max(values.size, 1)
        if not (signal and expected):
            return cls(
                decibels(expected, noise),
                float(signal == expected),
                float(signal > 0 or not expected),
                mean_error,
            )
        x, y = (_errors(np.zeros(()), each) for each in (values, reference))
        cosine = float(np.vdot(x, y)) / (math.sqrt(signal) * math.sqrt(expected))
        return cls(decibels(expected, noise), cosine, math.sqrt(signal / expected), mean_error)


@dataclass
class Span:
    """The least and the greatest finite value so far."""

    low: float = math.inf
    high: float = -math.inf

    def __bool__(self) -> bool:
        return self.low <= self.high

    def __str__(self) -> str:
        return f"{self.low:.3g}..{self.high:.3g}"

    def add(self, values: Array) -> None:
        if (finite := values[np.isfinite(values)]).size:
            self.low, self.high = min(self.low, float(finite.min())), max(self.high, float(finite.max()))


def code_range(x: Format) -> Span:
    """The real values of the first and the last code. It is empty for floats."""
    span = Span()
    if quantization := scales_of(x):
        for code in integer_range(x.type):
            span.add(np.asarray((float(code) - quantization.zero_points) * quantization.scales))
    return span


@dataclass
class RowErrors:
    """The signal and the error of each row along the last axis, such as a token or a pixel."""

    _sums: dict[Shape, Array] = field(default_factory=dict)

    def add(self, values: Array, reference: Array) -> None:
        if values.ndim > 1 and _SHORTEST_ROW <= values.shape[-1] < values.size:
            parts = (_errors(x, reference) for x in (np.zeros(()), values))
            sums = np.stack([np.einsum("...i,...i", x, x) for x in parts])
            self._sums[values.shape] = self._sums.get(values.shape, 0) + sums

    @np.errstate(all="ignore")
    def worst(self) -> tuple[float, tuple[int, ...]] | None:
        """Its ratio and its place. A row of zeros in the reference has no ratio."""
        found = []
        for signal, error in self._sums.values():
            shares = np.where(signal > 0, np.where(np.isnan(error), np.inf, error) / signal, -1)
            if signal[at := np.unravel_index(shares.argmax(), shares.shape)]:
                found.append((decibels(float(signal[at]), float(error[at])), tuple(map(int, at))))
        return min(found, default=None)
