"""The judge's lower floor: compares two arrays under given bounds, and says how they differ."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.quantization import Quantization
from oneop.schema.values import Array, Shape

from .regions import region_of

# The relative error that a float narrower than float32 is allowed.
NARROW_TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float8_e4m3fn": 0.125, "float8_e5m2": 0.25}
_SHOWN = 8


@dataclass(frozen=True, eq=False)
class ErrorBounds:
    """A value may be off by `atol + rtol * |expected|` plus `ulps` gaps between neighbouring values.

    The default asks for equal values. For integers, `atol` and `ulps` both count steps.
    """

    atol: float | Array = 0.0  # an array gives each value its own
    rtol: float = 0.0
    ulps: float = 0.0
    nan_ok: bool = True  # NaN matches NaN
    saturates: bool = False  # infinity counts as one step past the largest finite value
    signed_zeros: bool = False  # 0.0 does not match -0.0


class Comparison:
    """How `got` differs from `expected`, which has the same shape. Their types may differ."""

    def __init__(self, got: Array, expected: Array, bounds: ErrorBounds | None = None) -> None:
        self.got, self.expected, self.bounds = np.asarray(got), np.asarray(expected), bounds or ErrorBounds()

    @cached_property
    @keeps_subnormals
    def gaps(self) -> Array:
        """Each value's distance from the expected one. It is infinite for a stray NaN or another string."""
        got, expected = self.got, self.expected
        if got.dtype.hasobject or expected.dtype.hasobject:
            return np.where(got == expected, 0.0, np.inf)
        if got.dtype == expected.dtype and got.dtype.kind in "iu":  # float64 cannot hold every int64
            high, low = (np.asarray(pick(got, expected), np.uint64) for pick in (np.maximum, np.minimum))
            return np.asarray(np.subtract(high, low), np.float64)
        with np.errstate(all="ignore"):
            a, b = widened(got), widened(expected)
            gaps = np.abs(a - b)
            if self.bounds.saturates and is_float(got) and got.dtype.kind != "c":
                top = float(float_info(got).max)
                beyond = np.abs(np.clip(a, -top, top) - np.clip(b, -top, top)) + _last_gap(got)
                gaps = np.where(np.isinf(gaps), beyond, gaps)
            same = (a == b) | (np.isnan(a) & np.isnan(b) & self.bounds.nan_ok)
        if not (is_float(got) or is_float(expected)):
            return np.where(got == expected, 0.0, np.maximum(gaps, 1))
        return np.where(same, 0.0, np.where(np.isnan(gaps), np.inf, gaps))

    @cached_property
    def allowed(self) -> Array:
        return allowed_gaps(self.expected, self.bounds, self.got)

    @cached_property
    @keeps_subnormals
    def wrong(self) -> Array:
        """Which values are out of bounds."""
        got, expected = self.got, self.expected
        if got.dtype == expected.dtype and self.bounds.nan_ok and got.tobytes() == expected.tobytes():
            return np.zeros(got.shape, bool)
        wrong = (self.gaps > self.allowed) | np.isinf(self.gaps)
        if self.bounds.signed_zeros and is_float(got):
            a, b = widened(got), widened(expected)
            for x, y in ((a.real, b.real), (a.imag, b.imag)):
                wrong |= (y == 0) & (np.signbit(x) != np.signbit(y))
        return np.asarray(wrong)

    @cached_property
    def count(self) -> int:
        """The number of wrong values."""
        return int(np.count_nonzero(self.wrong))

    @property
    def largest(self) -> float:
        """The largest gap, even if it is within the bounds."""
        return float(self.gaps.max(initial=0))

    @property
    def share_used(self) -> float:
        """The largest gap as a share of its value's allowance. Above 1, a value is wrong."""
        with np.errstate(all="ignore"):
            return float(np.max(self.gaps / self.allowed, initial=0, where=self.gaps > 0))

    @property
    def region(self) -> str:
        return region_of(self.wrong)

    def places(self, most: int = _SHOWN) -> list[Shape]:
        """The indices of the first wrong values."""
        flat = np.flatnonzero(self.wrong)[:most]
        return [tuple(map(int, np.unravel_index(index, self.wrong.shape))) for index in flat]

    def headline(self) -> str:
        line = f"{self.count} of {self.wrong.size} values differ"
        if not self.got.dtype.hasobject:
            line += f", by up to {self.gaps[self.wrong].max():.6g}"
        return f"{line}, all in {region}" if (region := self.region) else line

    @keeps_subnormals
    def lines(self, quantization: Quantization | None = None, codes: Array | None = None) -> list[str]:
        """Nothing if all values are right; otherwise the headline and the first wrong values.

        With `quantization`, they show both codes and real values. Pass `codes` if `got` holds real values.
        """
        if not self.count:
            return []
        if quantization and self.expected.dtype.kind != "c":
            with np.errstate(all="ignore"):
                shown = self._quantized_lines(quantization, codes)
        else:
            shown = [f"at {list(at)}: {_contrasted(self.got[at], self.expected[at])}" for at in self.places()]
        return [self.headline(), *shown, *["..."] * (self.count > _SHOWN)]

    def _quantized_lines(self, quantization: Quantization, codes: Array | None) -> list[str]:
        wanted_codes = widened(self.expected)
        if codes is None:
            codes = self.got
        else:
            scales, zero_points = quantization.broadcast(codes.ndim)
            wanted_codes = np.asarray(wanted_codes / scales + zero_points)
        real, wanted = quantization.dequantize(codes), quantization.dequantize(wanted_codes)
        return [
            f"at {list(at)}: {real[at]!s} (code {codes[at]}), expected {wanted[at]!s} "
            f"(code {round(wanted_codes[at], 2):.12g}), steps {round(codes[at] - wanted_codes[at], 2):+.12g}"
            for at in self.places()
        ]


@keeps_subnormals
def allowed_gaps(expected: Array, bounds: ErrorBounds, like: Array | None = None) -> Array:
    """How far each value may be off. Steps are those of the type of `like`, by default of `expected`."""
    if expected.dtype.hasobject:
        return np.zeros(expected.shape)
    like, step = expected if like is None else like, 1.0
    with np.errstate(all="ignore"):
        sizes = np.nan_to_num(np.abs(widened(expected)), posinf=np.inf)
        if is_float(like):
            info = float_info(like)
            sizes = np.where(np.isinf(sizes), float(info.max) * bounds.saturates, sizes)
            if bounds.ulps:
                step = float(info.eps) * 2 ** np.floor(np.log2(np.maximum(sizes, float(info.tiny))))
        return np.asarray(bounds.atol + bounds.rtol * sizes + bounds.ulps * step)


def is_float(array: Array) -> bool:
    """Complex numbers count, and so do bfloat16 and float8, which NumPy gives no kind of their own."""
    return array.dtype.kind in "fc" or "float" in array.dtype.name


def float_info(array: Array) -> Any:
    if array.dtype.isbuiltin != 2:
        return np.finfo(array.dtype)
    import ml_dtypes  # it is already loaded if an array has one of its types

    return ml_dtypes.finfo(array.dtype)  # type: ignore[no-untyped-call]


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _contrasted(got: Any, expected: Any) -> str:
    """Two floats of different types may differ, and still print alike."""
    if str(got) == str(expected) and type(got) is not type(expected):
        return f"{got!s} in {type(got).__name__}, expected {expected!s} in {type(expected).__name__}"
    return f"{got!s}, expected {expected!s}"


def _last_gap(array: Array) -> float:
    info = float_info(array)
    return float(info.eps) * 2.0 ** (int(info.maxexp) - 1)
