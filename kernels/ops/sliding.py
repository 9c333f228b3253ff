"""Reductions over sliding windows.

`slide` takes one axis at a time, in work that barely grows with the window. `slide_in_order` takes the taps
of each window in row-major order, as exact floats need.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from oneop.kernels.machine.scratch import scratch, temporaries
from oneop.kernels.node import Node
from oneop.kernels.numerics.reductions import reduce_in_order
from oneop.kernels.steps import Step, Steps
from oneop.schema.values import Array

from .window import Axis

_MOST_TAPS = 16  # beyond this, doubling takes fewer passes
_TAP_WORK = 4  # for each value, as NumPy is slow on strided views


def coverage(axis: Axis) -> tuple[Array, Array]:
    """For each output, the first real input that its window reads, and how many it reads."""
    origin = np.arange(axis.output) * axis.stride - axis.before
    if not (axis.before or axis.after):
        return origin, np.full(axis.output, axis.size)
    skipped = np.maximum(-(origin // axis.dilation), 0)
    end = np.minimum((axis.input - 1 - origin) // axis.dilation + 1, axis.size)
    return origin + skipped * axis.dilation, np.maximum(end - skipped, 0)


def slide(combine: np.ufunc, neutral: Any, x: Array, axes: Mapping[int, Axis], out: Array) -> Steps:
    """Steps that reduce each window over `axes` into `out`, in `out`'s type. Padding is left out."""
    steps: list[Step] = []
    # Axes that shrink go first, so that no intermediate is larger than both ends.
    order = sorted(axes, key=lambda position: axes[position].output > axes[position].input)
    for position in order:
        axis = axes[position]
        shape = (*x.shape[:position], axis.output, *x.shape[position + 1 :])
        reduced = out if position == order[-1] else scratch(shape, out.dtype)
        steps += _along(combine, neutral, x.swapaxes(0, position), axis, reduced.swapaxes(0, position))
        x = reduced
    return steps


def _along(combine: np.ufunc, neutral: Any, x: Array, axis: Axis, out: Array) -> Steps:
    if axis.output == 1:
        first, count = (int(values[0]) for values in coverage(axis))
        window = x[first :: axis.dilation][:count]
        return [partial(combine.reduce, window, 0, out.dtype, out, keepdims=True, initial=neutral)]
    clear = partial(out.fill, neutral)
    if axis.size > _MOST_TAPS:
        temporaries(32 * axis.output + 2 * x.size * out.itemsize)
        return [clear, partial(_by_doubling, combine, x, axis, out)]
    return [clear, *(partial(combine, out[to], x[read], out=out[to]) for _, read, to in axis.taps())]


def _by_doubling(combine: np.ufunc, x: Array, axis: Axis, out: Array) -> None:
    """Builds each window from runs of 1, 2, 4... taps, one for each bit of its count."""
    first, count = coverage(axis)
    runs, reach = x.astype(out.dtype), axis.dilation
    for bit in range(int(count.max(initial=0)).bit_length()):
        selected = np.flatnonzero(count >> bit & 1)
        out[selected] = combine(out[selected], runs[first[selected]])
        first[selected] += reach
        runs, reach = combine(runs[:-reach], runs[reach:]), 2 * reach


def slide_in_order(combine: np.ufunc, initial: Any, x: Array, axes: Mapping[int, Axis], out: Array) -> Steps:
    """As `slide`, for an `x` of `out`'s type. `initial` may be a view of an operand."""

    def by_taps() -> None:
        out[...] = initial
        for reads, writes in tap_slices(axes, x.ndim):
            combine(out[writes], x[reads], out=out[writes])

    def by_windows() -> None:
        for reads, writes in _window_slices(axes, x.ndim):
            out[writes] = reduce_in_order(combine, initial, x[reads], tuple(sorted(axes)))

    if _tap_count(axes) <= _window_count(axes):
        return [by_taps]
    temporaries(2 * x.nbytes)
    return [by_windows]


def charge_in_order(node: Node, axes: Mapping[int, Axis], *, by_taps: bool = False) -> None:
    """Counts the work of `slide_in_order` on the node's input, or of a loop over `tap_slices`."""
    if size := node.outputs[0].size:
        taps = math.prod(min(axis.size, axis.input) for axis in axes.values())
        turns = _tap_count(axes) if by_taps else min(_tap_count(axes), _window_count(axes))
        what = f"reducing each window of {node.inputs[0]} in order, for exact floats,"
        node.work_budget(what).charge(values=_TAP_WORK * taps * size, turns=turns)


Slices = tuple[slice, ...]


def tap_slices(axes: Mapping[int, Axis], rank: int) -> Iterator[tuple[Slices, Slices]]:
    """For each tap in row-major order, the inputs that it reads and the outputs that they go to."""
    return _combinations({k: [tap[1:] for tap in axis.taps()] for k, axis in axes.items()}, rank)


def _window_slices(axes: Mapping[int, Axis], rank: int) -> Iterator[tuple[Slices, Slices]]:
    """For each window, the inputs that it reads and the output that they go to."""

    def windows(axis: Axis) -> Iterator[tuple[slice, slice]]:
        for output, (first, count) in enumerate(zip(*coverage(axis), strict=True)):
            yield slice(first, first + count * axis.dilation, axis.dilation), slice(output, output + 1)

    return _combinations({k: list(windows(axis)) for k, axis in axes.items()}, rank)


def _combinations(
    pairs: Mapping[int, list[tuple[slice, slice]]], rank: int
) -> Iterator[tuple[Slices, Slices]]:
    whole = [(slice(None), slice(None))]
    for combination in product(*(pairs.get(position, whole) for position in range(rank))):
        reads, writes = zip(*combination, strict=True)
        yield reads, writes


def _tap_count(axes: Mapping[int, Axis]) -> int:
    """An upper bound: a tap further than the input's length from a window's centre reads only padding."""
    return math.prod(min(axis.size, 2 * axis.input) for axis in axes.values())


def _window_count(axes: Mapping[int, Axis]) -> int:
    return math.prod(axis.output for axis in axes.values())
