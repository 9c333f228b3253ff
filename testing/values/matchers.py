"""Results that compare with `==`, and say where and by how much they differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.quantization import Quantization
from oneop.schema.values import Array, Shape, as_strings, has_dtype

from .regions import region_of

_TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float8_e4m3fn": 0.125, "float8_e5m2": 0.25}
_TOLERANCES |= {"float64": 1e-12, "complex128": 1e-12, "float32": 1e-5, "complex64": 1e-5}
_SHOWN = 8
TOLERANCE = 1e-5  # between two runtimes' floats, unless the user says otherwise


class Matcher:
    """Something that a result or a model can be compared with."""

    __array_ufunc__ = None  # so that `array == matcher` comes here, and gives one bool
    __hash__ = None  # type: ignore[assignment]

    def differences(self, actual: Any) -> list[str]:
        """Nothing if `actual` matches; otherwise the lines of an explanation."""
        raise NotImplementedError

    def __eq__(self, actual: object) -> bool:
        return not self.differences(actual)


class Result:
    """An output: real values, with the stored codes in `raw`."""

    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 1  # so that `array == result` comes here too

    def __init__(self, codes: Array, quantization: Quantization | None = None, *, raw: bool = False) -> None:
        self._codes, self.quantization = codes, quantization if codes.dtype.kind in "iu" else None
        self._values = self.quantization.dequantize(codes) if self.quantization and not raw else codes

    @property
    def raw(self) -> "Result":
        return Result(self._codes, self.quantization, raw=True)

    @property
    def shape(self) -> Shape:
        return self._values.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._values.dtype

    def tolist(self) -> Any:
        return self._values.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._values, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]

    def __eq__(self, expected: object) -> bool:
        return not explain(self, expected)

    def __repr__(self) -> str:
        values = np.array2string(self._values.ravel(), threshold=24, separator=", ", max_line_width=10_000)
        return f"{self.dtype}{list(self.shape)} {values}"


@dataclass(frozen=True, eq=False)
class Near(Matcher):
    expected: Any
    atol: float | None = None
    rtol: float | None = None
    steps: float | None = None
    nan_ok: bool = False
    exact: bool = False

    def __repr__(self) -> str:
        return f"near({self.expected!r:.200})"

    def differences(self, actual: Any) -> list[str]:
        result = actual if isinstance(actual, Result) else Result(np.asarray(actual))
        is_array = isinstance(self.expected, np.ndarray | np.generic | Result)
        if is_array and has_dtype(self.expected, result.raw.dtype):
            result = result.raw  # an array of the tensor's own type holds codes
        got = np.asarray(result)
        try:
            want = as_strings(self.expected) if got.dtype.hasobject else np.asarray(self.expected)
        except (TypeError, ValueError):
            return [f"{self.expected!r:.80} is not an array of {got.dtype}"]
        if not got.dtype.hasobject and {want.dtype.kind, got.dtype.kind} & set("OSUT"):
            return [f"{actual!r:.80} and {self.expected!r:.80} are not both arrays of numbers"]
        fills = (not is_array or isinstance(self.expected, np.generic)) and want.ndim <= 1
        if want.shape != got.shape and not (fills and want.size == got.size):
            return [f"shape {list(got.shape)} ({got.size} values), expected {list(want.shape)} ({want.size})"]
        if self.exact and not is_array and got.dtype.name in _TOLERANCES:
            with np.errstate(over="ignore"):  # 0.1 means the type's nearest value to 0.1
                want = want if want.dtype.kind == "c" != got.dtype.kind else want.astype(got.dtype)
        want = want.reshape(got.shape)
        wrong = self.wrong(result, want)
        return _report(result, want, wrong) if wrong.any() else []

    def wrong(self, result: Result, want: Array) -> Array:
        """Which values are out of tolerance."""
        got = np.asarray(result)
        loosened = any(limit is not None for limit in (self.atol, self.rtol, self.steps))
        if got.dtype.hasobject or (got.dtype.kind in "biu" and want.dtype.kind in "biu" and not loosened):
            return np.asarray(got != want)
        atol, rtol, steps = self.atol or 0.0, self.rtol or 0.0, self.steps or 0.0
        is_real = result.quantization is not None and got.dtype.kind == "f"
        if not (self.exact or loosened):
            steps = 1.0 if is_real else 0.0
            atol = rtol = 0.0 if is_real else _TOLERANCES.get(got.dtype.name, 0.0)
        if is_real and steps:
            rtol += 2.0**-22  # real values are float32, so whole steps can come out a hair longer
        a, b = widened(got), widened(want)
        with np.errstate(invalid="ignore", over="ignore"):
            allowed = atol + rtol * np.abs(b) + (steps * _step(result) if steps else 0)
            close = (a == b) | ((np.abs(a - b) <= allowed) & np.isfinite(b))
        return np.asarray(~(close | (np.isnan(a) & np.isnan(b) & self.nan_ok)))


def near(
    expected: Any,
    atol: float | None = None,
    *,
    rtol: float | None = None,
    steps: float | None = None,
    nan_ok: bool = False,
) -> Matcher:
    """Matches within a tolerance: one step if quantized, the type's own if float, none if integer.

    Any of `atol`, `rtol` and `steps` replace that tolerance with their sum. A step of a float is the gap to
    the next one. NaN matches NaN only with `nan_ok`.
    """
    for name, limit in (("atol", atol), ("rtol", rtol), ("steps", steps)):
        if limit is not None and not limit >= 0:
            raise UsageError(f"{name} must be 0 or more; got {limit}")
    return Near(expected, atol, rtol, steps, nan_ok)


def like_golden(golden: Array, tolerance: float = TOLERANCE) -> Near:
    """What another runtime must give: equal integers, and floats near the value plus the largest value."""
    if golden.dtype.name not in _TOLERANCES:
        return Near(golden, exact=True)
    if tolerance and golden.dtype.itemsize <= 2:
        tolerance = max(tolerance, _TOLERANCES[golden.dtype.name])
    sizes = np.abs(widened(golden))
    # A clamped infinity would excuse anything, and sums that cancel leave only rounding errors.
    largest = np.max(sizes, initial=1e-2, where=sizes < 1e30)
    return Near(golden, tolerance * float(largest), tolerance, nan_ok=True)


def explain(actual: Any, expected: Any) -> list[str]:
    """Why `actual == expected` is false, or nothing if it is true."""
    return (expected if isinstance(expected, Matcher) else Near(expected, exact=True)).differences(actual)


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _step(result: Result) -> Any:
    values = np.asarray(result)
    if values.dtype.kind in "biu":
        return 1.0
    if result.quantization:
        return result.quantization.broadcast(values.ndim)[0]
    return widened(np.asarray(np.spacing(np.abs(values))))


def _report(result: Result, want: Array, wrong: Array) -> list[str]:
    got, lines = np.asarray(result), [f"{wrong.sum()} of {wrong.size} values differ"]
    places = [tuple(index) for index in np.argwhere(wrong)[:_SHOWN].tolist()]
    with np.errstate(all="ignore"):
        if not got.dtype.hasobject:
            lines[0] += f", by up to {np.asarray(np.abs(widened(got) - widened(want)))[wrong].max():.6g}"
        if wrong.sum() > 1 and (region := region_of(wrong)):
            lines[0] += f", all in {region}"
        if result.quantization and want.dtype.kind != "c":
            lines += _quantized_lines(result, result.quantization, widened(want), places)
        else:
            lines += [f"at {list(at)}: {got[at]!s}, expected {want[at]!s}" for at in places]
    return lines + ["..."] * bool(wrong.sum() > _SHOWN)


def _quantized_lines(
    result: Result, quantization: Quantization, want: Array, places: list[Shape]
) -> list[str]:
    codes = np.asarray(result.raw)
    scales, zero_points = quantization.broadcast(codes.ndim)
    wanted_codes = want if result.dtype == codes.dtype else np.asarray(want / scales + zero_points)
    real, wanted = quantization.dequantize(codes), quantization.dequantize(wanted_codes)
    return [
        f"at {list(at)}: {real[at]!s} (code {codes[at]}), expected {wanted[at]!s} "
        f"(code {round(wanted_codes[at], 2):.12g}), steps {round(codes[at] - wanted_codes[at], 2):+.12g}"
        for at in places
    ]
