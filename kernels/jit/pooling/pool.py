"""Pools, vectorized across channels. Each window is read in row-major order, so floats are always exact."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Work, loop, spans, when
from oneop.kernels.jit.codegen.sizes import varying
from oneop.kernels.jit.codegen.values import (
    F32,
    F64,
    DType,
    Index,
    Value,
    maximum,
    minimum,
    unify,
)
from oneop.kernels.jit.expressions.bound import start_of
from oneop.kernels.jit.expressions.stages import Clamp, Site, Stage
from oneop.kernels.jit.fusion.roles import TakesEpilogue
from oneop.kernels.jit.numerics.functions import round_away, sqrt
from oneop.kernels.jit.reduction.folds import Fold, sum_of
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.node import Node
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.reductions import Reducer
from oneop.kernels.ops.pooling.pool import Pool, bind_tap_counts
from oneop.kernels.ops.window import Axis
from oneop.kernels.steps import Steps
from oneop.kernels.types import FLOAT32, QUANTIZED
from oneop.schema.enums import Op
from oneop.schema.records import dataclass
from oneop.schema.values import Array

_TYPES = FLOAT32 | QUANTIZED
_MOST_CODES = 2**15  # that an int32 can sum


@dataclass(frozen=True)
class _Average:
    counts: Memory
    bounds: Bounds
    dtype: DType
    root: bool  # for L2_POOL_2D

    def __call__(self, value: Value, site: Site) -> Value:
        mean = value.to(self.counts.dtype) / site.fetch(self.counts)
        mean = Clamp(*self.bounds)(sqrt(mean) if self.root else mean, site)
        return mean if self.dtype == F32 else round_away(mean).to(self.dtype)


def _has_modest_windows(plan: Pool, node: Node) -> bool:
    """Each window is read by itself, which is slow for huge ones that overlap."""
    taps = math.prod(min(axis.size, axis.input) for axis in plan.window.axes)
    return 0 < taps <= _MOST_CODES and taps * node.outputs[0].size <= 256 * node.inputs[0].size


@kernel(Op.MAX_POOL_2D, _TYPES, target="jit", when=_has_modest_windows)
@TakesEpilogue
def max_pool(plan: Pool, x: Array, out: Array, then: Sequence[Stage]) -> Steps:
    largest = Fold(maximum, float(Reducer.MAX.initial(x.dtype)), x.dtype)
    return [_native_pool(plan.window.axes, largest, x, [Clamp(*plan.bounds), *then], out)]


@kernel(Op.AVERAGE_POOL_2D, _TYPES, target="jit", when=_has_modest_windows)
@TakesEpilogue
def average_pool(plan: Pool, x: Array, out: Array, then: Sequence[Stage], root: bool = False) -> Steps:
    counts = Memory(bind_tap_counts(plan.window, F32 if x.dtype == F32 else F64), free=(0, 1))
    average = _Average(counts, plan.bounds, x.dtype, root)
    return [_native_pool(plan.window.axes, sum_of(x.dtype, squares=root), x, [average, *then], out)]


@kernel(Op.L2_POOL_2D, FLOAT32, target="jit", when=_has_modest_windows)
@TakesEpilogue
def l2_pool(plan: Pool, x: Array, out: Array, then: Sequence[Stage]) -> Steps:
    return average_pool.bind(plan, x, out, then, root=True)


class _Window(NamedTuple):
    """An axis of the windows. Code is specialised on their size, but not on the image's."""

    input: int
    output: int
    before: int
    size: int
    stride: int
    is_padded: bool

    @classmethod
    def of(cls, axis: Axis) -> "_Window":
        return cls(
            input=varying(axis.input),
            output=varying(axis.output),
            before=varying(axis.before),
            size=axis.size,
            stride=axis.stride,
            is_padded=bool(axis.before or axis.after),
        )

    def is_inside(self, output: Index) -> Value:
        first = unify(output * self.stride - self.before)[0]
        return (first >= 0) & (first + self.size <= self.input)

    def taps(self, output: Index, is_inside: bool) -> Iterator[Index]:
        """Loops over the real inputs of a window."""
        first = output * self.stride - self.before
        if is_inside or not self.is_padded:
            return (first + tap for tap in loop(self.size, unroll=2))
        return loop(minimum(first + self.size, self.input), start=maximum(first, 0))


def _native_pool(axes: Sequence[Axis], fold: Fold, x: Array, stages: Sequence[Stage], out: Array) -> Native:
    taps = math.prod(min(axis.size, axis.input) for axis in axes)
    items, cost = len(out) * axes[0].output, out.size * taps / isa().lanes
    arguments = *map(_Window.of, axes), x.shape[3], fold, start_of(x), stages, start_of(out)
    return Native(_pool, *arguments, items=items, cost=cost)


def _inside_or_edge(rows: _Window, columns: _Window, down: Index, across: Index) -> Iterator[bool]:
    """Branches, as a window that meets no padding has loops of a known length."""
    if not (rows.is_padded or columns.is_padded):
        yield True
        return
    is_inside = rows.is_inside(down) & columns.is_inside(across)
    with when(is_inside):
        yield True
    with when(is_inside ^ 1):
        yield False


def _pool(
    work: Work,
    rows: _Window,
    columns: _Window,
    channels: int,
    fold: Fold,
    x: Memory,
    stages: Sequence[Stage],
    out: Memory,
) -> None:
    shape = (0, rows.output, columns.output, channels)  # of any batch
    for image, down in work.items(*shape[:2]):
        for across in loop(columns.output):
            for channel, lanes in spans(channels, 16 * isa().lanes // fold.dtype.itemsize):
                total = fold.start(lanes)
                for is_inside in _inside_or_edge(rows, columns, down, across):
                    for y in rows.taps(down, is_inside):
                        line = x + (image * rows.input + y) * columns.input * channels
                        for column in columns.taps(across, is_inside):
                            fold.add(total, (line + column * channels + channel).load(lanes))
                pixel = (image * rows.output + down) * columns.output + across
                Site(shape, pixel, channel, lanes).finish(total.get(), stages, out)
