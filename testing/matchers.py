"""Results that compare with `==`, and say where and by how much they differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..schema.quantization import Quantization
from ..schema.values import Array, Shape, as_strings

_TOLERANCES = {"float16": 2e-3, "bfloat16": 1.6e-2, "float8_e4m3fn": 0.125, "float8_e5m2": 0.25}
_TOLERANCES |= {"float64": 1e-12, "complex128": 1e-12, "float32": 1e-5, "complex64": 1e-5}
_SHOWN = 8


class Matcher:
    """Something that a result can be compared with."""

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

    def __init__(self, codes: Array, quantization: Quantization | None = None) -> None:
        self._codes, self.quantization = codes, quantization
        self._values = quantization.dequantize(codes) if quantization else codes
        self._failure: list[str] = []

    @property
    def raw(self) -> "Result":
        return Result(self._codes)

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
        self._failure = explain(self, expected)
        return not self._failure

    def __repr__(self) -> str:
        values = np.array2string(self._values.ravel(), threshold=24, separator=", ", max_line_width=10_000)
        return "; ".join([f"{self.dtype}{list(self.shape)} {values}", *self._failure[:2]])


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
        got = np.asarray(result)
        try:
            want = as_strings(self.expected) if got.dtype.hasobject else np.asarray(self.expected)
        except (TypeError, ValueError):
            return [f"{self.expected!r:.80} is not an array of {got.dtype}"]
        if want.dtype.kind in "OSUT" and not got.dtype.hasobject:
            return [f"{self.expected!r:.80} is not an array of numbers"]
        is_flat_list = not isinstance(self.expected, np.ndarray | Result) and want.ndim <= 1
        if want.shape != got.shape and not (is_flat_list and want.size == got.size):
            return [f"shape {list(got.shape)} ({got.size} values), expected {list(want.shape)} ({want.size})"]
        if (
            self.exact
            and not isinstance(self.expected, np.ndarray | Result)
            and got.dtype.name in _TOLERANCES
        ):
            want = want.astype(got.dtype) if want.dtype.kind != "c" else want  # 0.1 means the nearest to 0.1
        want = want.reshape(got.shape)
        wrong = self._wrong(result, got, want)
        return _report(result, want, wrong) if wrong.any() else []

    def _wrong(self, result: Result, got: Array, want: Array) -> Array:
        loosened = any(limit is not None for limit in (self.atol, self.rtol, self.steps))
        if got.dtype.hasobject or (got.dtype.kind in "biu" and want.dtype.kind in "biu" and not loosened):
            return np.asarray(got != want)
        default = (
            0.0 if self.exact or loosened or result.quantization else _TOLERANCES.get(got.dtype.name, 0.0)
        )
        step = result.quantization.broadcast(got.ndim)[0] if result.quantization else 1.0
        steps = self.steps or (0 if self.exact or loosened or not result.quantization else 1)
        a, b = _wide(got), _wide(want)
        with np.errstate(invalid="ignore", over="ignore"):
            # Real values are float32, so a distance of whole steps can come out a hair longer.
            allowed = (self.atol or default) + (self.rtol or default) * np.abs(b) + steps * step * (1 + 1e-4)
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

    Any of `atol`, `rtol` and `steps` replace that tolerance with their sum. NaN matches only with `nan_ok`.
    """
    return Near(expected, atol, rtol, steps, nan_ok)


def explain(actual: Any, expected: Any) -> list[str]:
    """Why `actual == expected` is false, or nothing if it is true."""
    return (expected if isinstance(expected, Matcher) else Near(expected, exact=True)).differences(actual)


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _report(result: Result, want: Array, wrong: Array) -> list[str]:
    got, lines = np.asarray(result), [f"{wrong.sum()} of {wrong.size} values differ"]
    with np.errstate(all="ignore"):
        distance = None if got.dtype.hasobject else np.abs(_wide(got) - _wide(want))
        steps = None
        if result.quantization and distance is not None:
            steps = np.asarray(distance / result.quantization.broadcast(got.ndim)[0])
    if distance is not None:
        lines[0] += f", by up to {np.asarray(distance)[wrong].max():.6g}"
    for index in map(tuple, np.argwhere(wrong)[:_SHOWN].tolist()):
        line = f"at {list(index)}: {got[index]!s}, expected {want[index]!s}"
        lines.append(
            line if steps is None else f"{line} (code {result.raw[index]}, {steps[index]:.2f} steps off)"
        )
    return lines + ["..."] * bool(wrong.sum() > _SHOWN)
