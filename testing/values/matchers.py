"""Matchers: what a result or a model is compared with, to learn where and by how much it differs."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.values import as_strings

from .expecting import EXACT, Tolerance
from .results import Result, Results, is_approx, stacked


class Matcher:
    """Something that a result or a model can be compared with."""

    __array_ufunc__ = None  # so that `array == matcher` comes here, and gives one bool
    __hash__ = None  # type: ignore[assignment]

    def differences(self, actual: Any) -> list[str]:
        """Nothing if `actual` matches; otherwise the lines of an explanation."""
        raise NotImplementedError

    def __eq__(self, actual: object) -> bool:
        if isinstance(actual, Results):
            return actual == self  # it says what to write
        return not self.differences(actual)

    def __bool__(self) -> NoReturn:
        raise UsageError(
            f"{self!r:.80} is neither true nor false; compare with it, as in y == near(expected)"
        )


@dataclass(frozen=True, eq=False)
class Near(Matcher):
    expected: Any
    tolerance: Tolerance

    def __repr__(self) -> str:
        return f"near({self.expected!r:.200})"

    def differences(self, actual: Any) -> list[str]:
        if isinstance(actual, Result):
            return actual.differences(self.expected, self.tolerance)
        try:
            array = np.asarray(actual)
        except ValueError:
            return [f"{actual!r:.80} is not a rectangular array"]
        if isinstance(actual, list | tuple) and actual and all(isinstance(x, Result) for x in actual):
            return stacked(actual).differences(self.expected, self.tolerance)
        if array.dtype.kind in "SU":
            array = as_strings(actual)
        # Python's floats most likely came from a float32 result, through `tolist()` or `float()`.
        is_python = not hasattr(actual, "dtype") and array.dtype in (float, complex)
        tolerance = self.tolerance.or_that_of("float32") if is_python else self.tolerance
        return Result(array).differences(self.expected, tolerance)


@keeps_subnormals
def near(
    expected: Any,
    atol: float | None = None,
    *,
    rtol: float | None = None,
    steps: float | None = None,
    nan_ok: bool = False,
) -> Matcher:
    """Matches within a tolerance: one step if quantized, the type's own if float, none if integer.

    One number stands for every value. Any of `atol`, `rtol` and `steps` replace that tolerance with their
    sum. A step of a float is the gap to the next one. NaN matches NaN only with `nan_ok`.
    """
    for name, limit in (("atol", atol), ("rtol", rtol), ("steps", steps)):
        if limit is not None and not (np.ndim(limit) == 0 and limit >= 0):
            raise UsageError(
                f"{name} must be a number, 0 or more, as in y == near(expected, {name}=1); got {limit!r:.80}"
            )
    return Near(expected, Tolerance(atol, rtol, steps, nan_ok))


def explain(actual: Any, expected: Any) -> list[str]:
    """Why `actual == expected` is false, or nothing if it is true."""
    return (expected if isinstance(expected, Matcher) else Near(expected, EXACT)).differences(actual)


def explain_equality(left: Any, right: Any) -> list[str]:
    """As `explain`, with the sides in either order. Nothing if neither is a result or a matcher."""
    if isinstance(right, Matcher) or isinstance(left, Result | Results):
        actual, expected = left, right
    elif isinstance(left, Matcher) or isinstance(right, Result | Results):
        actual, expected = right, left
    else:
        return []
    if not isinstance(actual, Results):
        return [] if is_approx(expected) else explain(actual, expected)
    if len(actual) != len(expected):
        return [f"{len(actual)} outputs, expected {len(expected)}"]
    pairs = enumerate(zip(actual, expected, strict=True))
    return [f"output {k}: {line}" for k, pair in pairs for line in explain_equality(*pair)]
