"""The arithmetic of reductions: how they combine values, in which type, from what and in which order."""

import math
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import numpy as np

from oneop.kernels.machine.scratch import scratch, temporaries
from oneop.kernels.steps import Steps
from oneop.schema.values import Array, Shape, largest_float

_FEW_OUTPUTS = 8  # with fewer, a running sum for each is faster than adding whole rows


class Reducer(StrEnum):
    """How two values combine. The ufuncs of MAX and MIN skip NaN, as LiteRT's comparisons do."""

    SUM = "sum"
    PRODUCT = "product"
    MAX = "max"
    MIN = "min"
    ANY = "any"
    ALL = "all"

    @property
    def ufunc(self) -> np.ufunc:
        return _UFUNCS[self]

    @property
    def is_extreme(self) -> bool:
        return self in (Reducer.MAX, Reducer.MIN)

    @property
    def is_logical(self) -> bool:
        return self in (Reducer.ANY, Reducer.ALL)

    def initial(self, dtype: np.dtype[Any]) -> Any:
        """As in LiteRT, an extreme starts from the far end of the finite range, not from infinity."""
        if not self.is_extreme:
            return self.ufunc.identity
        if dtype.kind == "b":
            return self == Reducer.MIN
        if dtype.kind not in "iu":
            return -largest_float(dtype) if self == Reducer.MAX else largest_float(dtype)
        limits = np.iinfo(dtype)
        return limits.min if self == Reducer.MAX else limits.max


_UFUNCS: dict[Reducer, np.ufunc] = {
    Reducer.SUM: np.add,
    Reducer.PRODUCT: np.multiply,
    Reducer.MAX: np.fmax,
    Reducer.MIN: np.fmin,
    Reducer.ANY: np.logical_or,
    Reducer.ALL: np.logical_and,
}


def working_float(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Sixteen-bit floats accumulate in float32."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def reduce_in_order(combine: np.ufunc, initial: Any, x: Array, axes: Shape) -> Array:
    """Combines `initial` with one value after another in row-major order, and keeps the axes at size 1.

    `x` is a row-major array or a slice of one, and `axes` ascend. It may allocate a copy of `x`.
    """
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    innermost = max((axis for axis, size in enumerate(x.shape) if size > 1), default=None)
    if innermost not in axes:  # NumPy sums pairwise only along the innermost axis
        return np.asarray(combine.reduce(x, axes, keepdims=True, initial=initial))
    moved = x.transpose(*axes, *(axis for axis in range(x.ndim) if axis not in axes))
    terms = np.empty((1 + math.prod(moved.shape[: len(axes)]), math.prod(shape)), x.dtype)
    terms[0] = initial
    terms[1:].reshape(moved.shape)[...] = moved
    if terms.shape[1] < _FEW_OUTPUTS:
        return np.asarray(combine.accumulate(terms, out=terms)[-1].reshape(shape))
    return np.asarray(combine.reduce(terms[1:], initial=initial).reshape(shape))


def has_negative_zero(x: Array) -> bool:
    """Its bits are those of the least integer of the same width."""
    bits = x.view(f"i{x.itemsize}")
    return bool(bits.min(initial=0) == np.iinfo(bits.dtype).min)


def first_zero_wins(x: Array, extremes: Array, bind_minimum: Callable[[Array, Array, int], Steps]) -> Steps:
    """Gives each float32 extreme that is zero the sign of the first zero in its group, as LiteRT does.

    NumPy returns either of two zeros. So each zero gets a key that holds its position above its sign bit,
    and `bind_minimum(keys, least, initial)` gives the steps that find each group's least key.
    """
    dtype = np.min_scalar_type(2 * x.size)
    no_zero = int(np.iinfo(dtype).max)
    keys, least = scratch(x.shape, dtype), scratch(extremes.shape, dtype)
    find_least = bind_minimum(keys, least, no_zero)
    temporaries(2 * max(keys.nbytes, extremes.nbytes))

    def run() -> None:
        if extremes.all() or not has_negative_zero(x):
            return
        np.add(np.arange(0, 2 * x.size, 2, dtype=dtype).reshape(x.shape), np.signbit(x), keys)
        keys[x != 0] = no_zero
        for step in find_least:
            step()
        is_zero = (extremes == 0) & (least != no_zero)
        np.copyto(extremes, 0.0, where=is_zero)
        np.copyto(extremes, -0.0, where=is_zero & (least % 2 == 1))

    return [run]
