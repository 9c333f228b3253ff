"""Strided views of tensors that have no memory yet.

A view lists elements of a tensor in row-major order, and does not say which shape they are given. So a
RESHAPE leaves it as it is, and two views are equal exactly when they list the same elements.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oneop.schema.values import Array, Shape

_CACHED_VIEWS = 4096  # a model repeats its layers, so most views have been seen before


def merged(shape: Sequence[int], *strides: Sequence[int]) -> list[tuple[int, ...]]:
    """The fewest axes that walk the same elements of every operand, each as its size and its strides."""
    axes: list[tuple[int, ...]] = []
    for axis in zip(shape, *strides, strict=True):
        if (size := axis[0]) > 1 and axes and axes[-1][1:] == tuple([step * size for step in axis[1:]]):
            axes[-1] = (axes[-1][0] * size, *axis[1:])
        elif size != 1:
            axes.append(axis)
    return axes or [(1, *[0] * len(strides))]


def dense_strides(shape: Sequence[int]) -> list[int]:
    """Those of a contiguous array, with 0 for each axis of size 1, so that it broadcasts."""
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step if size > 1 else 0)
        step *= size
    return strides[::-1]


def strides_of(array: Array) -> list[int]:
    """In elements, with 0 for each axis of size 1."""
    return list(_in_elements(array.strides, array.shape, array.itemsize))


@lru_cache(_CACHED_VIEWS)
def _in_elements(strides: Shape, shape: Shape, itemsize: int) -> Shape:
    return tuple(stride // itemsize if size > 1 else 0 for stride, size in zip(strides, shape, strict=True))


def suffix_products(shape: Sequence[int]) -> set[int]:
    """How many elements lie in the last axis, in the last two, and so on."""
    return {math.prod(shape[k:]) for k in range(len(shape) + 1)}


def common_shape(lengths: Iterable[int]) -> Shape | None:
    """The shape with these `suffix_products`, if each divides the next."""
    pairs = list(pairwise(sorted({1, *lengths}, reverse=True)))
    return None if any(outer % inner for outer, inner in pairs) else tuple(a // b for a, b in pairs)


class View(NamedTuple):
    offset: int
    axes: tuple[tuple[int, ...], ...]  # merged, each as its size and its stride

    @classmethod
    def of(cls, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> "View":
        return cls(offset, tuple(merged(shape, strides)))

    @classmethod
    @lru_cache(_CACHED_VIEWS)
    def whole(cls, size: int) -> "View":
        return cls(0, ((size, int(size > 1)),))

    @classmethod
    @lru_cache(_CACHED_VIEWS)
    def broadcast(cls, source: Shape, target: Shape) -> "View":
        if (size := math.prod(source)) == math.prod(target):
            return cls.whole(size)
        return cls.of(target, [0] * (len(target) - len(source)) + dense_strides(source))

    @property
    def shape(self) -> Shape:
        return next(zip(*self.axes, strict=True))

    @property
    def repeats(self) -> bool:
        return any(size > 1 and not stride for size, stride in self.axes)

    @property
    def is_transposed(self) -> bool:
        """Whether neighbours in memory lie along some axis other than the last."""
        return self.axes[-1][1] > 1 and any(stride == 1 for _, stride in self.axes)

    @property
    def is_scalar(self) -> bool:
        return len(self.axes) == 1 and not self.axes[0][1]

    @property
    def is_run(self) -> bool:
        return len(self.axes) == 1 and self.axes[0] == View.whole(self.axes[0][0]).axes[0]

    @lru_cache(_CACHED_VIEWS)  # noqa: B019
    def inverse(self, size: int) -> "View | None":
        """The view that puts this one's elements back in order, if it lists each of `size` elements once."""
        order = sorted(range(len(self.axes)), key=lambda axis: -self.axes[axis][1])
        shape, strides = zip(*(self.axes[axis] for axis in order), strict=True)
        if View.of(shape, strides, self.offset) != View.whole(size):
            return None
        places = dense_strides(self.shape)
        return View.of(shape, [places[axis] for axis in order])

    @lru_cache(_CACHED_VIEWS)  # noqa: B019
    def through(self, layout: "View") -> "View | None":
        """This view of a tensor that is itself `layout` of another, as a view of that other one.

        An index into the tensor is a number whose digits are positions along the layout's axes. The result
        is strided as long as each axis here steps one digit, and no digit carries into the next.
        """
        if layout == View.whole(math.prod(layout.shape)):
            return self
        places = dense_strides(layout.shape)
        if self == View.whole(math.prod(layout.shape)):
            return layout
        digits = [
            self.offset // (place or 1) % size for place, size in zip(places, layout.shape, strict=True)
        ]
        offset = layout.offset + sum(d * stride for d, (_, stride) in zip(digits, layout.axes, strict=True))
        shape, strides = [], []
        for size, stride in reversed(self.axes):
            while stride and size > 1:
                k = next(k for k, place in enumerate(places) if place <= stride)
                (extent, step), (count, rest) = layout.axes[k], divmod(stride, places[k])
                taken = size if (size - 1) * count < extent else extent // count
                digits[k] += (taken - 1) * count
                if rest or digits[k] >= extent or size % taken or (taken < size and extent % count):
                    return None
                shape.append(taken)
                strides.append(count * step)
                size, stride = size // taken, stride * taken
            shape.append(size)
            strides.append(0)
        return View.of(shape[::-1], strides[::-1], offset)

    def strides_for(self, shape: Sequence[int]) -> list[int] | None:
        """The strides that give the view this shape, if there are any."""
        axes, strides = list(self.axes), []
        extent, stride = 1, 0
        for size in reversed(shape):
            if extent == 1 and axes:
                extent, stride = axes.pop()
            if extent % size:
                return None
            strides.append(stride if size > 1 else 0)
            extent, stride = extent // size, stride * size
        return strides[::-1]

    def array(self, tensor: Array, shape: Shape) -> Array:
        strides, width = self.strides_for(shape), tensor.itemsize
        assert strides is not None
        return np.ndarray(shape, tensor.dtype, tensor, self.offset * width, [s * width for s in strides])


def reshaped(array: Array, shape: Shape) -> Array | None:
    """The same memory in another shape, if strides can give it."""
    fits = View.of(array.shape, strides_of(array)).strides_for(shape) is not None
    return array.reshape(shape) if fits else None
