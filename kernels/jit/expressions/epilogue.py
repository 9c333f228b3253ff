"""An expression and a store map, as the last stages of the head that computes its first operand."""

import math
from collections.abc import Sequence

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, has_masked_moves
from oneop.kernels.jit.codegen.sizes import varying
from oneop.kernels.jit.codegen.values import I32, Value, concatenate, lane_numbers, select, unify
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import is_constant
from oneop.kernels.views import View, merged, strides_of
from oneop.schema.records import dataclass
from oneop.schema.values import Array

from .bound import Masked, Term, evaluate, load, start_of
from .pointwise import dense_copy, padded_copy
from .stages import Rows, Site, Stage, StoreMap

_SCALAR = Rows((), (), 0)


@dataclass(frozen=True)
class _Operand:
    start: Memory
    rows: Rows | None  # None if it is dense, and so lies as the sites do

    def fetch(self, site: Site) -> Value:
        if self.rows is None:
            return (self.start + site.position).load(site.lanes)
        return load(self.start + self.rows.offset(site), self.rows.step, site.lanes)


@dataclass(frozen=True)
class _MaskedOperand:
    start: Memory
    origin: int  # where the first site would lie, if the array reached into the padding
    rows: Rows
    row_bounds: Sequence[tuple[int, int, int]]  # a row is inside if `low <= row % period < high` for each
    channel_bounds: tuple[int, int]
    fill: Memory

    def fetch(self, site: Site) -> Value:
        row, channel, first, stop = (unify(x)[0] for x in (site.row, site.channel, *self.channel_bounds))
        for period, low, high in self.row_bounds:
            stop = select((row % period >= low) & (row % period < high), stop, first)
        start, fill = self.start + self.origin + self.rows.offset(site), (self.fill + 0).load()
        parts, width = [], 4 * isa().lanes // fill.dtype.itemsize
        for k in range(0, site.lanes, width):  # LLVM is poor at splitting a mask among registers
            channels = lane_numbers(min(width, site.lanes - k)) + (channel + k - first).to(I32)
            mask = channels.to("u4") < (stop - first).to("u4")
            parts.append((start + k).load_where(mask, fill.splat(mask.lanes)))
        return concatenate(parts)


@dataclass(frozen=True)
class _Epilogue:
    terms: Sequence[Term]
    operands: Sequence[_Operand | _MaskedOperand]

    def __call__(self, value: Value, site: Site) -> Value:
        return evaluate(self.terms, [value, *(operand.fetch(site) for operand in self.operands)])


def as_stages(
    terms: Sequence[Term], operands: Sequence[Array | Masked], place: View, channels: int | None
) -> tuple[list[Native], list[Stage]]:
    """The steps that must run first, and the stages, for a head whose sites lie within rows of `channels`.

    The head's result is operand 0 of the terms, and `place` is where its elements go. If `channels` is
    None, a site may lie anywhere. An operand that the sites cannot read in place is copied to scratch.
    """
    steps, readers = [], []
    for x in operands:
        if (reader := _in_place(x, channels)) is None:
            copies, dense = padded_copy(x) if isinstance(x, Masked) else _copied(x)
            steps += copies
            reader = _Operand(start_of(dense), None)
        readers.append(reader)
    stages: list[Stage] = [_Epilogue(terms, readers)] if terms else []
    if not place.is_run:
        assert channels
        stages.append(StoreMap(_rows(place.axes, channels)))
    return steps, stages


def _copied(x: Array) -> tuple[list[Native], Array]:
    step, dense = dense_copy(x)
    return [step], dense


def _in_place(x: Array | Masked, channels: int | None) -> _Operand | _MaskedOperand | None:
    if isinstance(x, Masked):
        return _masked(x) if x.mask.shape[-1:] == (channels,) and has_masked_moves(x.fill.dtype) else None
    axes = merged(x.shape, strides_of(x))
    *outer, (length, step) = axes
    if not outer and not step and (is_constant(x) or (x.size > 1 and channels is None)):
        return _Operand(start_of(x), _SCALAR)
    if channels is None:
        return _Operand(start_of(x), None) if x.flags.c_contiguous else None
    if channels > 1 and (length % channels or step not in (0, 1)):
        return None
    if not outer and length == channels and is_constant(x):
        return _Operand(start_of(x), Rows((), (), step))
    return _Operand(start_of(x), _rows(axes, channels))


def _rows(axes: Sequence[Sequence[int]], channels: int) -> Rows:
    """From merged axes, each as its size and stride, of which the last holds whole rows."""
    *outer, (length, step) = axes
    # A single row has a stride too, so that a larger batch can have the same code.
    rows = outer if outer and length == channels else [*outer, (length // channels, step * channels)]
    sizes, strides = [varying(size) for size, _ in rows[1:]], [varying(stride) for _, stride in rows]
    return Rows(sizes, strides, step if channels > 1 else 0)


def _masked(x: Masked) -> _MaskedOperand:
    shape, (*ranges, channels) = x.mask
    strides = [math.prod(x.inside.shape[axis + 1 :]) for axis in range(len(shape))]
    origin = -sum(indices.start * stride for indices, stride in zip(x.mask.ranges, strides, strict=True))
    row_bounds = []
    for axis, indices in enumerate(ranges):
        if len(indices) < shape[axis]:
            rows = varying(math.prod(shape[axis + 1 : -1]))
            row_bounds.append((rows * shape[axis], rows * indices.start, rows * indices.stop))
    return _MaskedOperand(
        start=start_of(x.inside),
        origin=varying(origin),
        rows=_rows(merged(shape, strides), shape[-1]),
        row_bounds=row_bounds,
        channel_bounds=(varying(channels.start), varying(channels.stop)),
        fill=start_of(x.fill),
    )
