"""Says where in a tensor the wrong values lie, as in "the last row" or "channels from 124 on"."""

import math
from functools import partial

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
_CHANCE = 0.005  # a region is named only if scattered values would less often fall inside one like it
_LISTED = 4
_MARGIN = 8  # indices


def region_of(wrong: Array) -> str:
    """A region that holds every wrong value, or "" if chance explains where they lie."""
    count = int(np.count_nonzero(wrong))
    if count in (0, wrong.size):
        return ""
    is_telling = partial(_is_telling, wrong.size, count)
    parts = []
    for axis in range(wrong.ndim):
        hit = wrong.any(axis=tuple(other for other in range(wrong.ndim) if other != axis))
        noun = _AXES[wrong.ndim][axis] if wrong.ndim in _AXES else f"axis-{axis} slice"
        name, share, choices = _along(np.flatnonzero(hit), hit.size, noun)
        parts.append(name if is_telling(share, choices) else "")
    if wrong.ndim == 4 and not (parts[1] or parts[2]):
        name, share = _border(np.asarray(wrong.any(axis=(0, 3))))
        parts[1] = name if is_telling(share, 3) else ""
    # An elementwise kernel sees a flat array, and its tail may cross the end of a row.
    tail = wrong.size - int(wrong.argmax())
    is_tail = wrong.ndim > 1 and 1 < tail < min(2 * count, 64) and tail % wrong.shape[-1]
    if is_tail and is_telling(tail / wrong.size, 1):
        return f"the last {tail} values"
    return ", ".join(filter(None, parts))


def _along(indices: Array, size: int, noun: str) -> tuple[str, float, int]:
    """Names some indices of an axis. Also gives their share of it, and how many sets are as remarkable."""
    first, last = int(indices[0]), int(indices[-1])
    span = last - first + 1
    spans = 2 if first == 0 or last == size - 1 else size - span + 1
    if first == last:
        ordinals = {size - 1: "last", 0: "first", 1: "second"}
        return f"the {ordinals[first]} {noun}" if first in ordinals else f"{noun} {first}", 1 / size, spans
    plural = "batches" if noun == "batch" else f"{noun}s"
    step = int(np.gcd.reduce(np.diff(indices)))
    if len(indices) > 2 and step > 1:
        name = f"{plural} {first}, {first + step}, {first + 2 * step} and so on"
        return name, len(range(first % step, size, step)) / size, step * step
    if span > len(indices):
        if indices.tolist() == [0, size - 1]:
            return f"the first and last {plural}", 2 / size, 1
        if len(indices) <= _LISTED:
            name = f"{plural} {', '.join(map(str, indices[:-1]))} and {last}"
            return name, len(indices) / size, math.comb(size, len(indices))
        # Where some indices inside the span are right by luck, a few at its ends may be too.
        if size - span < min(size / 4, _MARGIN):
            return "", 1, 1
    if last == size - 1:
        return f"{plural} from {first} on", span / size, spans
    return f"{plural} {first} to {last}" if first else f"the first {span} {plural}", span / size, spans


def _border(pixels: Array) -> tuple[str, float]:
    """The frame that padding reaches, and its share of the pixels."""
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
    return name, 1 - inside / pixels.size


def _is_telling(size: int, count: int, share: float, choices: int) -> bool:
    """Whether `count` of `size` places, drawn at random, rarely all lie in one of `choices` such regions."""

    def log_draws(places: int) -> float:
        return math.lgamma(places + 1) - math.lgamma(places - count + 1)

    is_rare = log_draws(round(share * size)) - log_draws(size) + math.log(choices) < math.log(_CHANCE)
    return count > 1 and is_rare
