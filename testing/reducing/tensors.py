"""Crops and clears the tensors of a case, whether it has one operator or many."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from oneop.schema.spec import Spec
from oneop.schema.values import Array

from .shrinker import chunks, decrements

_MOST_SHOWN = 64  # values; if a fault needs more, clearing a few of them makes it no easier to read
_COARSE_PARTS = 4

Tensors = dict[int, tuple[Spec, Array]]  # by position among the operands, or by index in a graph
Axes = tuple[tuple[int, int], ...]  # each a tensor's key, and an axis of it
Crop = tuple[Axes, int, int]  # and how much to take from their starts and from their ends
Clearing = tuple[int, int, int]  # a tensor's key, and the first and the last of the values to set to 0


def axis_groups(axes: Sequence[Axes]) -> list[Axes]:
    """Axes of equal size may have to stay equal. Each group has at most one axis of each tensor."""
    groups = (tuple(filter(None, group)) for group in product(*([*each, None] for each in axes)))
    return sorted(filter(None, groups), key=len, reverse=True)


def crops(size: int, groups: Iterable[Axes]) -> Iterator[Crop]:
    # A stride of 3 is in step with no power of two.
    for less, group in product([*decrements(size), *[3] * (size > 3)], groups):
        yield from ((group, 0, less), (group, less, 0))


def cropped(tensors: Tensors, crop: Crop) -> Tensors:
    tensors, (group, start, end) = dict(tensors), crop
    for key, axis in group:
        spec, array = tensors[key]
        kept, q = range(start, array.shape[axis] - end), spec.quantization
        if q and not q.per_tensor and not q.block_size and q.axis == axis:
            q = replace(q, scales=q.scales[kept], zero_points=q.zero_points[kept])
        tensors[key] = replace(spec, quantization=q), array.take(kept, axis)
    return tensors


def clearings(tensors: Tensors) -> Iterator[Clearing]:
    for key, tensor in tensors.items():
        remaining = nonzero(*tensor).tolist()
        for part in chunks(remaining, None if len(remaining) <= _MOST_SHOWN else _COARSE_PARTS):
            yield key, part[0], part[-1]


def cleared(tensors: Tensors, clearing: Clearing) -> Tensors:
    key, first, last = clearing
    spec, array = tensors[key]
    result = array.copy()
    result.flat[first : last + 1] = zeros(spec, array).flat[first : last + 1]
    return tensors | {key: (spec, result)}


def nonzero(spec: Spec, array: Array) -> Array:
    """The flat indices of the numbers that do not stand for 0."""
    return np.flatnonzero(False if array.dtype.hasobject else array != zeros(spec, array))


def zeros(spec: Spec, like: Array) -> Array:
    return spec[like.shape].encode(np.zeros(like.shape, np.float32 if spec.quantization else like.dtype))
