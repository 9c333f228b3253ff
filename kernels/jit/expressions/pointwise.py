"""The kernel that stores an expression. Elementwise operators and strided copies are all this one loop."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Work, loop, spans
from oneop.kernels.jit.codegen.sizes import Size, varying
from oneop.kernels.jit.codegen.values import Index, Value, minimum
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import scratch
from oneop.kernels.views import View, merged, strides_of
from oneop.schema.values import Array, ceil_div

from .bound import BoundExpression, Function, Masked, Term, evaluate, load, start_of
from .stages import is_zero
from .transpose import Walk, transposing_copy

_ITEM = 4096  # about how many elements a thread takes at a time
_SMALL = 8  # an operand is worth laying out anew if the output is this many times its size
_GATHERED_LANES = 4


def pointwise(function: Function, operands: Sequence[Array], out: Array) -> list[Native]:
    """Applies a function to operands that broadcast to `out`."""
    return compute(BoundExpression.applying(function, operands, out.shape), out)


def compute(expression: BoundExpression, out: Array) -> list[Native]:
    """Stores an expression. `out` is contiguous, or the expression's shape only splits its axes."""
    out = out.reshape(expression.shape)
    if not expression.terms:
        return [copy(expression.operands[0], out)]
    if all(x.flags.c_contiguous for x in expression.operands):
        return [_loop_nest(expression, out)]
    large = [x for x in expression.operands if _footprint(x) * _SMALL > out.size]
    across = [x for x in large if View.of(x.shape, strides_of(x)).is_transposed]
    if 2 * len(across) > len(large):  # transposing the result is less work than transposing the operands
        order = sorted(range(out.ndim), key=lambda axis: -(across[0].strides[axis] or out.nbytes))
        turned = expression.with_operands([x.transpose(order) for x in expression.operands])
        result = scratch(turned.shape, out.dtype)
        return [*_in_long_runs(turned, result), copy(result, out.transpose(order))]
    return _in_long_runs(expression, out)


def copy(source: Array, out: Array) -> Native:
    """Both have one shape and type. They may overlap only as two runs, if the source starts later."""
    order = sorted(range(out.ndim), key=lambda axis: -abs(out.strides[axis]))
    source, out = source.transpose(order), out.transpose(order)
    axes = [Walk(*axis) for axis in merged(out.shape, strides_of(source), strides_of(out))]
    ends = start_of(source), start_of(out)
    if step := transposing_copy(axes, *ends):
        return step
    return _launch((), axes, ends, is_serial=len(axes) == 1 and np.may_share_memory(source, out))


def dense_copy(x: Array, broadcast_axes: Collection[int] = ()) -> tuple[Native, Array]:
    """A step that copies `x` to scratch, and the copy. Along `broadcast_axes` it holds one element."""
    compact = x[tuple(slice(1) if axis in broadcast_axes else slice(None) for axis in range(x.ndim))]
    result = scratch(compact.shape, x.dtype)
    return copy(compact, result), np.broadcast_to(result, x.shape)


def padded_copy(x: Masked) -> tuple[list[Native], Array]:
    """The steps that copy `x` to scratch with its padding, and the copy."""
    result = scratch(x.mask.shape, x.inside.dtype)
    borders = [box.view.array(result, box.view.shape) for box in x.mask.borders()]
    steps = [copy(np.broadcast_to(x.fill, border.shape), border) for border in borders]
    return [*steps, copy(x.inside, x.mask.view.array(result, x.inside.shape))], result


def _footprint(x: Array, inner: int = 0) -> int:
    """Its distinct elements, if the last `inner` axes did not broadcast."""
    return math.prod(size for k, size in enumerate(x.shape) if x.strides[k] or k >= x.ndim - inner)


def _is_run(x: Array, inner: int) -> bool:
    """Whether its last `inner` axes are contiguous, or all one element."""
    axes = merged(x.shape[x.ndim - inner :], strides_of(x)[x.ndim - inner :])
    return len(axes) == 1 and axes[0][1] in (0, 1)


def _in_long_runs(expression: BoundExpression, out: Array) -> list[Native]:
    """First copies the operands that are transposed, and small ones that would cut the inner loop short."""
    inner, shape = 0, out.shape
    while inner < out.ndim and math.prod(shape[out.ndim - inner :]) < 4 * isa().lanes:
        fit = (
            _is_run(x, inner + 1) or _footprint(x, inner + 1) * _SMALL <= out.size
            for x in expression.operands
        )
        if not (_is_run(out, inner + 1) and all(fit)):
            break
        inner += 1
    steps, operands = [], list(expression.operands)
    for k, x in enumerate(operands):
        if not _is_run(x, inner) or View.of(shape, strides_of(x)).is_transposed:
            step, operands[k] = dense_copy(x, [axis for axis in range(x.ndim - inner) if not x.strides[axis]])
            steps.append(step)
    return [*steps, _loop_nest(expression.with_operands(operands), out)]


def _loop_nest(expression: BoundExpression, out: Array) -> Native:
    arrays = [*expression.operands, out]
    return _launch(expression.terms, merged(out.shape, *map(strides_of, arrays)), [*map(start_of, arrays)])


class _Loops(NamedTuple):
    """An item is a block of rows, or a segment of one long row. Only a row's length can be built in."""

    outer: Sequence[int]
    rows: int
    block: int
    blocks: int
    length: int
    segment: int  # 0 if rows of a built-in length are not cut
    segments: int
    width: int


class _Stream(NamedTuple):
    start: Memory
    strides: Sequence[int]  # of the outer axes and the rows
    step: int

    def row(self, indices: Sequence[Index]) -> Pointer:
        pointer = self.start + 0
        for index, stride in zip(indices, self.strides, strict=True):
            pointer += index * stride
        return pointer


def _launch(
    terms: Sequence[Term], axes: Sequence[Sequence[int]], starts: Sequence[Memory], is_serial: bool = False
) -> Native:
    """Each axis is its size and then a stride for each array, of which the last is the output."""
    padding: list[Sequence[int]] = [(1, *[0] * len(starts))] * (3 - len(axes))
    *outer, rows, (length, *steps) = padding + list(axes)
    size = length * math.prod(axis[0] for axis in (*outer, rows))
    width = isa().lanes * (4 if starts[-1].dtype.itemsize == 1 else _vectors(len(terms)))
    if length == 1:
        steps = [1] * len(steps)
    elif steps[-1] != 1:
        width = 1
    elif any(step not in (0, 1) for step in steps):
        width = _GATHERED_LANES
    # A short row is unrolled. With only one, its length is that of the batch too, and so is never built in.
    is_short = length <= _ITEM and (len(axes) > 1 or length == 1)
    length = varying(length) if is_short else Size(length)
    segment = 0 if not isinstance(length, Size) else Size(length if is_serial else _ITEM)
    block, segments = ceil_div(_ITEM, length), Size(ceil_div(length, segment)) if segment else 1
    number = Size if size > 1 or segment else int
    loops = _Loops(
        outer=[number(axis[0]) for axis in outer],
        rows=number(rows[0]),
        block=number(block),
        blocks=number(ceil_div(rows[0], block)),
        length=length,
        segment=segment,
        segments=segments,
        width=width,
    )
    streams = [
        _Stream(
            start, [number(axis[k + 1]) for axis in (*outer, rows)], step if step in (0, 1) else Size(step)
        )
        for k, (start, step) in enumerate(zip(starts, steps, strict=True))
    ]
    items = int(math.prod(loops.outer) * loops.blocks * segments)
    cost = size / min(width, isa().lanes) * (len(starts) + 2 * len(terms))
    return Native(_store, terms, loops, streams[:-1], streams[-1], items=items, cost=cost)


def _vectors(terms: int) -> int:
    """Several at a time hide the latency of a function such as `expf`, if the registers hold them."""
    return isa().registers // 8 if terms in (1, 2) else 2 if terms < 4 else 1


def _store(
    work: Work, terms: Sequence[Term], loops: _Loops, operands: Sequence[_Stream], out: _Stream
) -> None:
    is_gathered = any(isinstance(stream.step, Value) for stream in (*operands, out))
    for *outer, block, part in work.items(*loops.outer, loops.blocks, loops.segments):
        first: Index = 0
        count: Index = loops.length
        if isinstance(count, Value):
            first = part * loops.segment
            count = minimum(count - first, loops.segment)
        top = block * loops.block
        for row in loop(minimum(top + loops.block, loops.rows), start=top):
            *sources, into = (stream.row([*outer, row]) + first * stream.step for stream in (*operands, out))
            # A store might change them, as far as LLVM knows, so it would not move these out of the loop.
            scalars = {k: sources[k].load() for k, x in enumerate(operands) if is_zero(x.step)}
            for start, lanes in (_unmasked_spans if is_gathered else spans)(count, loops.width):
                values = [
                    scalars[k].splat(lanes)
                    if k in scalars
                    else load(sources[k] + start * x.step, x.step, lanes)
                    for k, x in enumerate(operands)
                ]
                (into + start * out.step).store(evaluate(terms, values))


def _unmasked_spans(count: Index, width: int) -> Iterator[tuple[Index, int]]:
    whole = count - count % width
    for start in loop(whole, width):
        yield start, width
    if width > 1:
        for start in loop(count, start=whole):
            yield start, 1
