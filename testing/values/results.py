"""What a model's call gives: arrays of real values that know their codes, and compare with `==`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, overload

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin as Operators

from oneop.schema.errors import UsageError
from oneop.schema.process.forks import cached_property
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.quantization import Quantization
from oneop.schema.values import Array, Shape, frozen, has_dtype

from .comparing import Comparison, is_float
from .expecting import EXACT, IncomparableError, Tolerance, compare

_Scalar = complex | str | bytes | np.generic
_DATA = (complex, float, int, np.generic, np.ndarray, Sequence)
_LAYOUT_METHODS = {"copy", "flatten", "ravel", "reshape", "squeeze", "swapaxes", "take", "transpose"}


class Result(Operators):
    """An output: a read-only array of real values, with the stored codes in `raw`.

    `==` with a list, an array or a matcher gives one bool. With one number it compares each value, as
    NumPy does. Indexing and reshaping keep the quantization; arithmetic gives plain arrays.
    """

    # NumPy then hands `array == result` to this class. With `__array_ufunc__`, that could not be told from
    # `np.equal(array, result)`, which must compare each value.
    __array_priority__ = 1
    if TYPE_CHECKING:
        __array_ufunc__: Any = ...  # the stubs call it abstract
    else:
        # `y += 1` makes a new array, as it does for a number.
        __iadd__, __isub__, __imul__ = Operators.__add__, Operators.__sub__, Operators.__mul__
        __itruediv__, __ifloordiv__ = Operators.__truediv__, Operators.__floordiv__
        __imod__, __ipow__, __imatmul__ = Operators.__mod__, Operators.__pow__, Operators.__matmul__
        __iand__, __ior__, __ixor__ = Operators.__and__, Operators.__or__, Operators.__xor__
        __ilshift__, __irshift__ = Operators.__lshift__, Operators.__rshift__

    @keeps_subnormals
    def __init__(self, codes: Array, quantization: Quantization | None = None, *, raw: bool = False) -> None:
        self._codes, self.quantization = codes, quantization if codes.dtype.kind in "iu" else None
        self._is_raw = raw

    @cached_property
    @keeps_subnormals
    def _values(self) -> Array:
        return (
            self._codes
            if self._is_raw or not self.quantization
            else self.quantization.dequantize(self._codes)
        )

    @property
    def raw(self) -> "Result":
        """The stored codes."""
        return Result(self._codes, self.quantization, raw=True)

    @property
    def shape(self) -> Shape:
        return self._codes.shape

    @property
    def size(self) -> int:
        return self._codes.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._values.dtype

    # As an array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(frozen(self._values.view()), dtype, copy=copy is not False)

    def __getattr__(self, name: str) -> Any:
        """The rest of an array's attributes, such as `sum` and `tolist`."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a Result has no attribute {name!r}", name=name, obj=self)
        if name in _LAYOUT_METHODS:
            return lambda *args, **how: self._moved(lambda x: getattr(x, name)(*args, **how))
        return self._moved(np.transpose) if name == "T" else getattr(frozen(self._values.view()), name)

    def max(self, axis: Any = None, **how: Any) -> Any:
        return self._extreme(np.max, axis, how)

    def min(self, axis: Any = None, **how: Any) -> Any:
        return self._extreme(np.min, axis, how)

    def _extreme(self, pick: Callable[..., Any], axis: Any, how: dict[str, Any]) -> Any:
        """Under one scale it is the extreme code's value, so it keeps the quantization."""
        if (
            self.quantization
            and self.quantization.per_tensor
            and how.get("out") is how.get("initial") is None
        ):
            return self._moved(lambda x: pick(x, axis, **how))
        return pick(self._values, axis, **how)

    def __getitem__(self, index: Any) -> Any:
        """A `Result`, or a NumPy scalar for one value that is not quantized."""
        part = self._moved(lambda x: x[index]) if self.quantization else self._codes[index]
        return Result(part) if isinstance(part, np.ndarray) else part

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TypeError("a result is read-only; change a copy, np.array(y)")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self!r} is a scalar, and has no length or items; write y.item()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: object) -> bool:
        if _is_scalar(item):
            return bool(np.any(self == item))
        return any(part == item for part in self)

    def _moved(self, move: Callable[[Array], Any]) -> "Result":
        """The same values in another layout, or some of them, each with its scale."""
        quantization = self.quantization
        if quantization and not quantization.per_tensor:
            each = (np.broadcast_to(x, self.shape) for x in quantization.broadcast(len(self.shape)))
            quantization = _simplest(*(np.asarray(move(x)) for x in each))
        return Result(np.asarray(move(self._codes), self._codes.dtype), quantization, raw=self._is_raw)

    # As a number

    def __bool__(self) -> bool:
        if self.size != 1:
            raise UsageError(
                f"{self.size} values, {self!r:.80}, are neither true nor false. Write y == near(0) or "
                "(y == 0).all() to compare every value with one number, or use .all(), .any() or .size"
            )
        return bool(self._values.item())

    @keeps_subnormals
    def __float__(self) -> float:
        return float(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def __complex__(self) -> complex:
        return complex(self._item())

    def __index__(self) -> int:
        return self._values.__index__()

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._item(), digits)

    def __hash__(self) -> int:
        if self.shape:
            raise TypeError("only a scalar result is hashable; write tuple(y.flat)")
        return hash(self._item())

    @keeps_subnormals
    def __format__(self, spec: str) -> str:
        return format(self._item(), spec) if spec else str(self)

    def _item(self) -> Any:
        if self.size != 1:
            raise TypeError(f"{self!r:.80} is not one number; index it, or write y.tolist()")
        return self._values.item()

    @keeps_subnormals
    def __str__(self) -> str:
        return repr(self) if self.shape else str(self._values)

    @keeps_subnormals
    def __repr__(self) -> str:
        if not self.quantization:
            return f"{self.dtype}{list(self.shape)} {_listed(self._values)}"
        values = "" if self._is_raw else f"{_listed(self._values)} "
        codes = f"codes {_listed(self._codes)} ({self.quantization})"
        return f"{self._codes.dtype}{list(self.shape)} {values}{codes}"

    # Comparing

    @overload
    def __eq__(self, expected: _Scalar) -> Any: ...
    @overload
    def __eq__(self, expected: object) -> bool: ...
    @keeps_subnormals
    def __eq__(self, expected: object) -> Any:
        if _is_scalar(expected) and (self.shape or not getattr(expected, "shape", ())):
            return self._equal_values(expected)
        if is_approx(expected):
            return bool(expected == as_approx_reads(self, expected))
        if not isinstance(expected, Sequence | np.ndarray | Result) and not hasattr(expected, "__array__"):
            return NotImplemented  # a matcher has its turn next
        try:
            return not self._compared(expected, EXACT).count
        except IncomparableError:
            if not isinstance(expected, list | tuple) or all(isinstance(x, _DATA) for x in expected):
                return False
        # The list has matchers in it, for the values or for the rows.
        parts = self.ravel() if len(expected) == self.size else self
        return bool(parts.shape) and list(parts) == list(expected)

    @overload
    def __ne__(self, expected: "_Scalar | Array | Result") -> Any: ...
    @overload
    def __ne__(self, expected: object) -> bool: ...
    @keeps_subnormals
    def __ne__(self, expected: object) -> Any:
        if isinstance(expected, np.ndarray | Result) and expected.shape:
            try:
                return _Mismatches(self._compared(expected, EXACT).wrong)
            except IncomparableError:
                return True
        equal: Any = self == expected
        if isinstance(equal, Result):
            return Result(~equal._codes)
        return not equal if isinstance(equal, bool) else ~equal

    @keeps_subnormals
    def differences(self, expected: Any, tolerance: Tolerance = EXACT) -> list[str]:
        """Nothing if the values match; otherwise the lines of an explanation."""
        try:
            comparison = self._compared(expected, tolerance)
        except IncomparableError as error:
            return [str(error)]
        is_real = comparison.got.dtype != self._codes.dtype
        lines = comparison.lines(self.quantization, self._codes if is_real else None)
        if lines and not tolerance.nan_ok and (comparison.expected != comparison.expected).any():
            lines.append("NaN matches NaN only with near(..., nan_ok=True)")
        return lines

    def _compared(self, expected: Any, tolerance: Tolerance) -> Comparison:
        if self._is_raw and isinstance(expected, Result) and expected._codes.dtype == self.dtype:
            expected = expected.raw
        # An array of the tensor's own type holds codes.
        is_codes = isinstance(expected, np.ndarray | np.generic | Result) and has_dtype(
            expected, self._codes.dtype
        )
        quantization = self.quantization
        is_real = isinstance(expected, Result) and not expected._is_raw and expected.shape == self.shape
        if tolerance is EXACT and is_real and is_float(self._codes):
            quantization = expected.quantization  # a number equals the code that it names, on either side
        return compare(self._codes if is_codes else self._values, quantization, expected, tolerance)

    def _equal_values(self, number: object) -> Any:
        try:
            equal = ~self._compared(number, EXACT).wrong
        except IncomparableError:
            equal = np.zeros(self.shape, bool)
        return Result(equal) if self.shape else equal[()]


class _Mismatches(Result):
    """From `y != array`: a bool for each value, to count or to index with. It is true if any is."""

    def __bool__(self) -> bool:
        return bool(self._codes.any())

    def __eq__(self, expected: object) -> Any:
        return bool(self) == expected if isinstance(expected, bool) else super().__eq__(expected)


class Results(tuple[Result, ...]):
    """The outputs of a model that has several. They equal a tuple or a list with an entry for each."""

    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 1

    def __eq__(self, expected: object) -> bool:
        if not isinstance(expected, tuple | list):
            raise UsageError(self._advice())
        return tuple(self) == tuple(expected)

    def __ne__(self, expected: object) -> bool:
        return not self == expected

    def __bool__(self) -> bool:
        if len(self):
            raise UsageError(self._advice())
        return False

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"no attribute {name!r}: {self._advice()}")

    def _advice(self) -> str:
        return (
            f"the model has {len(self)} outputs; unpack them, as in a, b = model(x), or compare with a tuple"
        )


def stacked(parts: Sequence[Result]) -> Result:
    """Results of one shape as one, which keeps their quantization if they share it."""
    first = parts[0]
    is_shared = all(x.quantization == first.quantization and x.dtype == first.dtype for x in parts)
    if is_shared and first.quantization and first.quantization.per_tensor:
        return Result(np.stack([x._codes for x in parts]), first.quantization, raw=first._is_raw)
    return Result(np.stack([x._values for x in parts]))


def is_approx(expected: object) -> bool:
    """Whether it comes from `pytest.approx`."""
    return "pytest" in sys.modules and type(expected).__module__.lstrip("_").startswith("pytest")


def as_approx_reads(result: Result, approx: Any) -> Array:
    """A flat list fills the shape here too. `approx` alone would hold each row to one of its numbers."""
    values = np.asarray(result)
    return values.ravel() if isinstance(approx.expected, Sequence) else values


def _is_scalar(value: object) -> bool:
    return isinstance(value, _Scalar | int | float) or (
        isinstance(value, np.ndarray | Result) and not value.shape
    )


def _listed(array: Array) -> str:
    return np.array2string(array.ravel(), threshold=24, separator=", ", max_line_width=10_000)


def _simplest(scales: Array, zero_points: Array) -> Quantization:
    """From a scale and a zero point for every value."""
    if not scales.size:
        return Quantization.of(1.0)
    axes = [
        axis
        for axis in range(scales.ndim)
        if np.diff(scales, axis=axis).any() or np.diff(zero_points, axis=axis).any()
    ]
    if len(axes) > 1:
        return Quantization(scales, zero_points, block_size=1)
    line = tuple(slice(None) if axis in axes else 0 for axis in range(scales.ndim))
    return Quantization.of(scales[line], zero_points[line], *axes)
