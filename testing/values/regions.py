"""Says where in a tensor the wrong values lie, as in "the last row" or "channels from 124 on"."""

import math

import numpy as np

from oneop.schema.values import Array

# By rank, in TFLite's usual layouts.
_AXES = {
    1: ("value",),
    2: ("row", "column"),
    3: ("batch", "row", "column"),
    4: ("image", "row", "column", "channel"),
    5: ("image", "plane", "row", "column", "channel"),
}
_CHANCE = 0.05  # a region is named only if scattered faults would less often fall inside it
_LISTED = 4
_MARGIN = 8  # indices


def region_of(wrong: Array) -> str:
    """A region that holds every wrong value, or "" if they show no pattern."""
    count = int(np.count_nonzero(wrong))
    if count in (0, wrong.size):
        return ""
    parts = []
    for axis in range(wrong.ndim):
        hit = wrong.any(axis=tuple(other for other in range(wrong.ndim) if other != axis))
        noun = _AXES[wrong.ndim][axis] if wrong.ndim in _AXES else f"axis-{axis} slice"
        parts.append(_along(np.flatnonzero(hit), hit.size, noun, count))
    if wrong.ndim == 4 and not (parts[1] or parts[2]):
        parts[1] = _border(np.asarray(wrong.any(axis=(0, 3))), count)
    # An elementwise kernel sees a flat array, and its tail may cross the end of a row.
    tail = wrong.size - int(wrong.argmax())
    if wrong.ndim > 1 and 1 < tail < min(2 * count, 64) and tail % wrong.shape[-1]:
        return f"the last {tail} values"
    return ", ".join(filter(None, parts))


def _along(indices: Array, size: int, noun: str, count: int) -> str:
    """Describes the indices of one axis that hold some of the `count` wrong values."""
    first, last = int(indices[0]), int(indices[-1])
    if len(indices) == size:
        return ""
    if first == last:
        ordinals = {size - 1: "last", 0: "first", 1: "second"}
        return f"the {ordinals[first]} {noun}" if first in ordinals else f"{noun} {first}"
    plural = "batches" if noun == "batch" else f"{noun}s"
    span, step = last - first + 1, int(np.gcd.reduce(np.diff(indices)))
    if len(indices) > 2 and step > 1 and _is_telling(1 / step, count - 1):
        return f"{plural} {first}, {first + step}, {first + 2 * step} and so on"
    if span > len(indices) and len(indices) <= _LISTED and _is_telling(len(indices) / size, count - _LISTED):
        if indices.tolist() == [0, size - 1]:
            return f"the first and last {plural}"
        return f"{plural} {', '.join(map(str, indices[:-1]))} and {last}"
    # Where some indices inside the span are right by luck, a few at its ends may be too.
    is_narrower = size - span >= min(size / 4, _MARGIN)
    if span > len(indices) and not (is_narrower and _is_telling(span / size, count)):
        return ""
    if last == size - 1:
        return f"{plural} from {first} on"
    return f"{plural} {first} to {last}" if first else f"the first {span} {plural}"


def _border(pixels: Array, count: int) -> str:
    """The frame that padding reaches."""
    height, width = pixels.shape
    rows, columns = np.nonzero(pixels)
    if np.all((rows == height - 1) | (columns == width - 1)):
        inside, name = (height - 1) * (width - 1), "the last row and the last column"
    elif np.all((rows == 0) | (columns == 0)):
        inside, name = (height - 1) * (width - 1), "the first row and the first column"
    else:
        depth = 1 + int(np.min([rows, columns, height - 1 - rows, width - 1 - columns], axis=0).max())
        inside = math.prod(max(size - 2 * depth, 0) for size in pixels.shape)
        name = "the border" if depth == 1 else f"the border, {depth} pixels deep"
    return name if _is_telling(1 - inside / pixels.size, count) else ""


def _is_telling(share: float, count: int) -> bool:
    return count > 0 and share**count < _CHANCE
