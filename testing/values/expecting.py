"""Reads what a test expects as the result would hold it, and picks the bounds for comparing the two."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.quantization import Quantization
from oneop.schema.values import Array, as_strings

from .comparing import NARROW_TOLERANCES, Comparison, ErrorBounds, is_float, widened

_TOLERANCES = NARROW_TOLERANCES | {"float64": 1e-12, "complex128": 1e-12, "float32": 1e-5, "complex64": 1e-5}
# A scale and its product with a code are rounded to float32, so 9 steps of 0.1 are not quite 0.9.
_SCALE_ROUNDING = 2.0**-21


class IncomparableError(Exception):
    """The expected values are of another shape or kind. The message explains a failed comparison."""


@dataclass(frozen=True)
class Tolerance:
    """The arguments of `near`. With no limit given, the result's type decides."""

    atol: float | None = None
    rtol: float | None = None
    steps: float | None = None
    nan_ok: bool = False

    @property
    def is_default(self) -> bool:
        return self.atol is None and self.rtol is None and self.steps is None

    def or_that_of(self, type: str) -> "Tolerance":
        """If no limit is given, those of this float type."""
        return Tolerance(_TOLERANCES[type], _TOLERANCES[type], None, self.nan_ok) if self.is_default else self

    def bounds(self, got: Array, quantization: Quantization | None) -> ErrorBounds:
        atol, rtol, steps = self.atol or 0.0, self.rtol or 0.0, self.steps or 0.0
        if self.is_default:
            steps = 1.0 if quantization else 0.0
            atol = rtol = 0.0 if quantization else _TOLERANCES.get(got.dtype.name, 0.0)
        if quantization and is_float(got):
            step = widened(quantization.broadcast(got.ndim)[0])
            return ErrorBounds(atol + steps * step + _rounding(got, step), rtol, nan_ok=self.nan_ok)
        return ErrorBounds(atol, rtol, steps, nan_ok=self.nan_ok)


EXACT = Tolerance(atol=0)


@keeps_subnormals
def compare(got: Array, quantization: Quantization | None, expected: Any, tolerance: Tolerance) -> Comparison:
    """`got` holds real values or codes. One expected number stands for every value."""
    want = _as_array(expected, got)
    is_literal = not hasattr(expected, "dtype")
    if want.ndim == 0 and got.size:
        want = np.broadcast_to(want, got.shape)
    elif is_literal and want.shape == (got.size,):
        want = want.reshape(got.shape)
    if want.shape != got.shape:
        raise IncomparableError(
            f"shape {list(got.shape)} ({got.size} values), expected {list(want.shape)} ({want.size})"
        )
    if (
        tolerance is EXACT
        and is_literal
        and is_float(got)
        and (want.dtype.kind != "c" or got.dtype.kind == "c")
    ):
        with np.errstate(over="ignore"):
            nearest = want.astype(got.dtype)  # 0.1 means the type's nearest value to 0.1
        overflows = np.isfinite(want) & ~np.isfinite(nearest)  # but no number means infinity
        want = np.where(overflows, widened(want), widened(nearest)) if overflows.any() else nearest
    return Comparison(got, want, tolerance.bounds(got, quantization))


def _rounding(real: Array, step: Array) -> Array:
    """How far a real value may be from the number that names its code. It never reaches another code."""
    return np.asarray(np.minimum(_SCALE_ROUNDING * np.abs(widened(real)), step / 4))


def _as_array(expected: Any, got: Array) -> Array:
    try:
        want = as_strings(expected) if got.dtype.hasobject else np.asarray(expected)
    except (TypeError, ValueError):
        raise IncomparableError(f"{expected!r:.80} is not an array of {got.dtype}") from None
    if not got.dtype.hasobject and {want.dtype.kind, got.dtype.kind} & set("OSUT"):
        raise IncomparableError(f"{got.dtype} values cannot equal {expected!r:.80}")
    if got.dtype.kind in "iu" and got.itemsize == 8 and want.dtype != got.dtype and want.dtype.kind != "c":
        return _as_integers(np.asarray(expected, object), got.dtype, otherwise=want)
    return want


def _as_integers(numbers: Array, dtype: np.dtype[Any], otherwise: Array) -> Array:
    """float64 cannot tell large integers apart, so whole numbers are compared in the result's own type."""
    try:
        integers = numbers.astype(dtype)
    except (OverflowError, ValueError):
        return otherwise
    return integers if (integers.astype(object) == numbers).all() else otherwise
