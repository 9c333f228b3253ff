"""The loops of reductions. They fold an expression as they compute it, and end in an epilogue."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import (
    Memory,
    Pointer,
    Variable,
    Work,
    legal_lanes,
    loop,
    on_stack,
    spans,
    when,
)
from oneop.kernels.jit.codegen.shuffles import transposed
from oneop.kernels.jit.codegen.sizes import Size, varying
from oneop.kernels.jit.codegen.values import (
    F32,
    I32,
    DType,
    Index,
    Value,
    constant,
    maximum,
    minimum,
)
from oneop.kernels.jit.elementwise import arithmetic
from oneop.kernels.jit.expressions.bound import BoundExpression, Term, evaluate, load, start_of
from oneop.kernels.jit.expressions.pointwise import dense_copy
from oneop.kernels.jit.expressions.stages import Site, Stage
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import scratch, shapes_vary
from oneop.kernels.views import merged, strides_of
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .long_sums import sum_in_order

_LONG_ROW = 1024  # from here on, more accumulators save more than folding them costs
_LONG_SUM = 512  # a shorter one changes its exponent too often to guess its totals


@dataclass(frozen=True)
class Fold:
    """How values accumulate: by which function, from what and in which type."""

    combine: Callable[[Value, Value], Value]
    initial: float
    dtype: DType
    squares: bool = False

    def add(self, total: Variable, x: Value) -> None:
        total.set(self.combine(total.get(), self._term(x)))

    def add_span(self, total: Variable, x: Value) -> None:
        """`x` may be the last, shorter vector of a row."""
        term, lanes = self._term(x).or_else(self.initial), total.get().lanes
        if term.lanes < lanes:
            filler = constant(self.initial, self.dtype, term.lanes)
            term = term.pick((min(k, term.lanes) for k in range(lanes)), filler)
        total.set(self.combine(total.get(), term))

    def start(self, lanes: int) -> Variable:
        return Variable(constant(self.initial, self.dtype, lanes))

    def row(self, x: Pointer, count: Index, width: int) -> Value:
        """Folds a contiguous run into a scalar, in no set order."""
        total = self.start(width)
        for start, lanes in spans(count, width):
            self.add_span(total, (x + start).load(lanes))
        return total.get().fold(self.combine)

    def rows_in_order(
        self, vector: Callable[[Index, Index, int], Value], rows: Index, count: Index, height: int
    ) -> Value:
        """Folds up to `height` rows, each in index order in a lane of its own.

        `vector(row, start, lanes)` gives a part of a row. Square tiles of those are transposed.
        """
        width = isa().lanes
        tile, totals = on_stack(constant(0, self.dtype, height * width)), self.start(height)
        for start, lanes in spans(count, width):
            for row in loop(rows):
                terms = self._term(vector(row, start, lanes)).or_else(self.initial)  # a +0 would undo a -0
                (tile + row * width).store(terms.padded(width))
            for first in range(0, lanes, height):
                square = [(tile + (row * width + first)).load(height) for row in range(height)]
                for column in transposed(square)[: lanes - first]:
                    totals.set(self.combine(totals.get(), column))
        return totals.get()

    def _term(self, x: Value) -> Value:
        x = x.to(self.dtype)
        return x * x if self.squares else x


def sum_of(dtype: DType, squares: bool = False) -> Fold:
    return Fold(arithmetic.add, 0, F32 if dtype == F32 else I32, squares)


def tile_height(rows: int) -> int:
    """For `Fold.rows_in_order`: a power of two, and no more than a vector's lanes."""
    return isa().lanes if shapes_vary() else min(isa().lanes, legal_lanes(rows))


def extreme_of(combine: Callable[[Value, Value], Value], dtype: DType) -> Fold:
    """A maximum or a minimum that starts from the far end of the type."""
    low, high = (-math.inf, math.inf) if dtype == F32 else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return Fold(combine, low if combine is maximum else high, dtype)


class ReductionOutput(NamedTuple):
    """What becomes of the totals: stages whose arrays are scalars, any epilogue, and a place in `out`."""

    stages: Sequence[Stage]
    out: Array


def fold_axes(
    fold: Fold, x: BoundExpression, axes: Sequence[int], ending: ReductionOutput, in_order: bool
) -> list[Native]:
    """Picks the loop that reads the largest operand in the order of its memory."""
    shape, main = x.shape, strides_of(max(x.operands, key=_distinct))
    kept = [axis for axis, size in enumerate(shape) if size > 1 and axis not in axes]
    reduced = [axis for axis in axes if shape[axis] > 1]
    if not in_order:
        reduced.sort(key=lambda axis: -main[axis])

    def is_one_axis(group: Sequence[int]) -> bool:
        return len(merged([shape[axis] for axis in group], [main[axis] for axis in group])) == 1

    # An operand that must be transposed for the order's sake may as well get the outputs in its lanes.
    if kept and reduced and (main[kept[-1]] == 1 or (in_order and main[reduced[-1]] > 1)):
        split = next(k for k in range(len(kept)) if is_one_axis(kept[k:]))
        return _columns(fold, x, [kept[:split], reduced, kept[split:]], ending)
    if in_order or not kept or is_one_axis(reduced) or not is_one_axis([kept[-1], reduced[-1]]):
        return _rows(fold, x, [kept, reduced], ending, in_order)
    # As in group norm with the channels last: first down the pixels, and then across each group's channels.
    groups = [kept[:-1], reduced[:-1], [kept[-1], reduced[-1]]]
    totals = scratch((math.prod(shape[axis] for axis in kept), shape[reduced[-1]]), fold.dtype)
    across = Fold(fold.combine, fold.initial, fold.dtype)
    return [
        *_columns(fold, x, groups, ReductionOutput((), totals)),
        *_rows(across, BoundExpression.of(totals), [[0], [1]], ending, in_order=False),
    ]


def _distinct(x: Array) -> int:
    return math.prod(size for size, stride in zip(x.shape, x.strides, strict=True) if stride)


class _Operand(NamedTuple):
    start: Memory
    strides: Sequence[int]  # of the outer axes
    step: int  # along the last: 0 or 1

    def at(self, *indices: Index) -> Pointer:
        pointer = self.start + 0
        for index, stride in zip(indices, self.strides, strict=True):
            pointer += index * stride
        return pointer


class _Input(NamedTuple):
    """An expression of two or three axes, along the last of which its operands are runs."""

    terms: Sequence[Term]
    operands: Sequence[_Operand]

    def vector(self, indices: Sequence[Index], start: Index, lanes: int) -> Value:
        values = [load(x.at(*indices) + start * x.step, x.step, lanes) for x in self.operands]
        return evaluate(self.terms, values)


def _regrouped(x: BoundExpression, groups: Sequence[Sequence[int]]) -> tuple[list[Native], _Input, list[int]]:
    """Makes one axis of each group of axes, and copies the operands that have no stride along one of them."""
    order = [axis for group in groups for axis in group]
    order += [axis for axis in range(len(x.shape)) if axis not in order]
    sizes, steps, operands = [[x.shape[axis] for axis in group] for group in groups], [], []
    for array in x.operands:
        strides = strides_of(array)
        walks = [
            merged(each, [strides[axis] for axis in group]) for each, group in zip(sizes, groups, strict=True)
        ]
        if any(len(walk) > 1 for walk in walks) or walks[-1][0][1] not in (0, 1):
            repeats = [group for group in groups if not any(strides[axis] for axis in group)]
            step, dense = dense_copy(
                array.transpose(order), [order.index(k) for group in repeats for k in group]
            )
            steps.append(step)
            array, strides = dense, strides_of(dense)
            walks = [[(0, strides[order.index(group[-1])] if group else 0)] for group in groups]
        *outer, inner = (walk[0][1] for walk in walks)
        operands.append(_Operand(start_of(array), [*map(Size, outer)], inner if sizes[-1] else 1))
    return steps, _Input(x.terms, operands), [*map(math.prod, sizes)]


def _columns(
    fold: Fold, x: BoundExpression, groups: Sequence[Sequence[int]], ending: ReductionOutput
) -> list[Native]:
    steps, source, (outer, count, inner) = _regrouped(x, groups)
    arguments = fold, source, Size(count), varying(inner), ending.stages, start_of(ending.out)
    cost = outer * count * inner / isa().lanes * (1 + len(x.terms))
    return [*steps, Native(_fold_columns, *arguments, items=outer, cost=cost)]


def _fold_columns(
    work: Work, fold: Fold, x: _Input, count: Index, inner: Index, stages: Sequence[Stage], out: Memory
) -> None:
    """Vectorizes across the outputs, so each takes its values in order."""
    for (block,) in work.items(0):
        for column, lanes in spans(inner, 16 * isa().lanes // fold.dtype.itemsize):
            total = fold.start(lanes)
            for row in loop(count):
                fold.add(total, x.vector([block, row], column, lanes))
            Site((0, inner), block, column, lanes).finish(total.get(), stages, out)


def _rows(
    fold: Fold, x: BoundExpression, groups: Sequence[Sequence[int]], ending: ReductionOutput, in_order: bool
) -> list[Native]:
    steps, source, (rows, count) = _regrouped(x, groups)
    is_ordered_sum = in_order and fold.combine is arithmetic.add
    arguments = fold, source, ending.stages, start_of(ending.out), varying(count)
    cost = rows * count / isa().lanes * (1 + len(x.terms))
    if is_ordered_sum and rows == 1 and count >= _LONG_SUM:
        native = Native(_sum_long_row, *arguments, cost=4 * cost)
    elif is_ordered_sum:
        height = tile_height(rows)
        native = Native(
            _sum_rows, *arguments, Size(rows), height, items=ceil_div(rows, height), cost=2 * cost
        )
    else:
        width = isa().lanes * (4 if count >= _LONG_ROW else 2)
        width = 2 * isa().lanes if shapes_vary() else min(width, count)
        native = Native(_fold_rows, *arguments, width, in_order, items=rows, cost=cost)
    return [*steps, native]


def _fold_rows(
    work: Work,
    fold: Fold,
    x: _Input,
    stages: Sequence[Stage],
    out: Memory,
    count: Index,
    width: int,
    first_zero_wins: bool,
) -> None:
    """Vectorizes along each row. In an extreme, only the sign of a zero shows the order."""
    for (row,) in work.items(0):
        totals = fold.start(width)
        for start, lanes in spans(count, width):
            fold.add_span(totals, x.vector([row], start, lanes))
        total = Variable(totals.get().fold(fold.combine))
        if first_zero_wins:
            with when(total.get().equals(0)):
                total.set(constant(fold.initial, fold.dtype))
                for column in loop(count):
                    fold.add(total, x.vector([row], column, 1).lane(0))
        Site((0, 1), row, 0, 1).finish(total.get().splat(1), stages, out)


def _sum_long_row(
    work: Work, fold: Fold, x: _Input, stages: Sequence[Stage], out: Memory, count: Index
) -> None:
    total = sum_in_order(partial(x.vector, [0]), count, fold.initial)
    Site((0, 1), 0, 0, 1).finish(total.splat(1), stages, out)


def _sum_rows(
    work: Work,
    fold: Fold,
    x: _Input,
    stages: Sequence[Stage],
    out: Memory,
    count: Index,
    rows: Value,
    height: int,
) -> None:
    """A tile's sums are one vector, so the epilogue sees them as the channels of a single row."""
    for (tile,) in work.items(0):
        top = tile * height
        used = minimum(rows - top, height)
        totals = fold.rows_in_order(lambda k, *span: x.vector([top + k], *span), used, count, height)  # noqa: B023
        for _, lanes in spans(used, height):
            Site((0, rows), 0, top, lanes).finish(totals, stages, out)
