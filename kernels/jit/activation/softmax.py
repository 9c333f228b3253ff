"""SOFTMAX, a row at a time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Variable, Work, loop, on_stack, spans
from oneop.kernels.jit.codegen.sizes import Size, varying
from oneop.kernels.jit.codegen.values import (
    F32,
    I16,
    I32,
    I64,
    Index,
    Value,
    call,
    clamp,
    constant,
    maximum,
    minimum,
    unify,
)
from oneop.kernels.jit.elementwise import arithmetic
from oneop.kernels.jit.expressions.bound import Staged, start_of
from oneop.kernels.jit.numerics.functions import decay, exp, round_away
from oneop.kernels.jit.numerics.libm import call_c
from oneop.kernels.jit.numerics.requantize import scale
from oneop.kernels.jit.reduction.folds import Fold, extreme_of, sum_of, tile_height
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import shapes_vary
from oneop.kernels.numerics.activation import Bounds
from oneop.kernels.numerics.fixed_point import INT32_MAX
from oneop.kernels.ops.activation.softmax import SUM_BITS, FloatSoftmax, Softmax8, Softmax16
from oneop.kernels.ops.activation.table_softmax import TableSoftmax
from oneop.kernels.steps import Steps
from oneop.kernels.types import EIGHT_BIT, FLOAT32
from oneop.schema.enums import Op, TensorType
from oneop.schema.values import Array, ceil_div


class _Rows(NamedTuple):
    x: Memory
    out: Memory
    height: int
    length: int
    width: int

    @classmethod
    def of(cls, x: Array, out: Array) -> "_Rows":
        length, width = x.shape[-1], 2 * isa().lanes
        width = width if shapes_vary() else min(width, length)
        return cls(start_of(x), start_of(out), Size(x.size // length), varying(length), width)

    def at(self, row: Index) -> tuple[Pointer, Pointer]:
        return self.x + row * self.length, self.out + row * self.length

    def spans(self) -> Iterator[tuple[Index, int]]:
        return spans(self.length, self.width)

    def largest(self, row: Pointer) -> Value:
        """A NaN may be missed, but it makes its row's sum NaN in any case."""
        return extreme_of(maximum, row.dtype).row(row, self.length, self.width)


@kernel(Op.SOFTMAX, FLOAT32, target="jit", in_place=(0,), when=lambda plan, _: math.isfinite(plan.beta))
def float_softmax(plan: FloatSoftmax, x: Array, out: Array) -> Steps:
    rows, vectors = _Rows.of(x, out), x.size / isa().lanes
    if plan.exact:
        height = tile_height(int(rows.height))
        items = ceil_div(int(rows.height), height)
        return [Native(_exact_softmax, plan.beta, rows, height, items=items, cost=20 * vectors)]
    return [Native(_fast_softmax, plan.beta, rows, items=int(rows.height), cost=12 * vectors)]


def _exact_softmax(work: Work, beta: float, rows: _Rows, height: int) -> None:
    """Takes a tile of rows at a time, as each is summed in index order."""
    for (tile,) in work.items(0):
        _exact_tile(beta, rows, tile * height, minimum(rows.height - tile * height, height), height)


def _exact_tile(beta: float, rows: _Rows, top: Value, count: Value, height: int) -> None:
    for k in loop(count):
        x, out = rows.at(top + k)
        largest = rows.largest(x)
        for start, lanes in rows.spans():
            (out + start).store(((x + start).load(lanes) - largest) * beta)
    _, powers = rows.at(top)
    for start, lanes in spans(count * rows.length, isa().lanes):  # as one run, so short rows fill vectors too
        (powers + start).store(call_c("expf", (powers + start).load(lanes)))
    sums = sum_of(F32).rows_in_order(
        lambda k, start, lanes: (powers + k * rows.length + start).load(lanes), count, rows.length, height
    )
    totals = on_stack(sums)
    for k in loop(count):
        out, total = powers + k * rows.length, (totals + k).load()
        for start, lanes in rows.spans():
            (out + start).store((out + start).load(lanes) / total)


def _fast_softmax(work: Work, beta: float, rows: _Rows) -> None:
    for (row,) in work.items(0):
        x, out = rows.at(row)
        largest, total = rows.largest(x), Variable(constant(0, F32, rows.width))
        for start, lanes in rows.spans():
            powers = (decay if beta > 0 else exp)(((x + start).load(lanes) - largest) * beta)
            (out + start).store(powers)
            total.set(total.get() + powers.resize(rows.width))
        share = 1 / total.get().fold(arithmetic.add)
        for start, lanes in rows.spans():
            (out + start).store((out + start).load(lanes) * share)


@kernel(Op.SOFTMAX, EIGHT_BIT, target="jit", in_place=(0,), plan=Softmax8)
def softmax8(plan: Softmax8, x: Array, out: Array) -> Steps:
    rows, table = _Rows.of(x, out), Memory(plan.exponentials[::-1].astype(I32))
    arguments = plan.output_bits, plan.lowest, table, rows
    return [Native(_softmax8, *arguments, items=int(rows.height), cost=2 * x.size, local=4 * x.shape[-1])]


def _softmax8(work: Work, bits: int, lowest: int, exponentials: Memory, rows: _Rows) -> None:
    """The table ends with the largest code's entry. A row's entries are gathered into local memory."""
    powers = work.local.view(I32)
    for (row,) in work.items(0):
        x, out = rows.at(row)
        table, total = exponentials + (255 - rows.largest(x).to(I64)), Variable(constant(0, I64, rows.width))
        for k in loop(rows.length, unroll=4):
            (powers + k).store((table + (x + k).load().to(I64)).load())
        for start, lanes in rows.spans():
            terms = _halved_up((powers + start).load(lanes) >> (SUM_BITS - 1))
            total.set(total.get() + terms.resize(rows.width).to("u8").to(I64))
        inverse, length = _reciprocal(total.get().fold(arithmetic.add))
        shift = minimum(length + (SUM_BITS - 2 - bits), 31).to(I32)
        for start, lanes in rows.spans():
            wide = (powers + start).load(lanes).to("u4").to("u8")
            shares = _halved_up(_product(wide, inverse.to("u4").to("u8")).to(I32) >> shift)
            (out + start).store((minimum(shares, 2**bits - 1) + lowest).to(out.dtype))


@kernel(Op.SOFTMAX, EIGHT_BIT, target="jit", in_place=(0,), plan=TableSoftmax)
def table_softmax(plan: TableSoftmax, x: Array, out: Array) -> Steps:
    rows, table = _Rows.of(x, out), Memory(plan.exponentials[::-1].copy())
    arguments = float(plan.scale), plan.zero_point, plan.bounds, plan.adds_half, table, rows
    return [
        Native(_table_softmax, *arguments, items=int(rows.height), cost=4 * x.size, local=4 * x.shape[-1])
    ]


def _table_softmax(
    work: Work, step: float, zero_point: int, bounds: Bounds, adds_half: bool, table: Memory, rows: _Rows
) -> None:
    """As `_softmax8`, but in float32, so each row is summed in index order."""
    powers = work.local.view(F32)
    for (row,) in work.items(0):
        x, out = rows.at(row)
        entries, total = table + (255 - rows.largest(x).to(I64)), Variable(constant(0, F32))
        for k in loop(rows.length, unroll=4):
            power = (entries + (x + k).load().to(I64)).load()
            (powers + k).store(power)
            total.set(total.get() + power)
        inverse = minimum(1 / (total.get() * step), float(np.finfo(F32).max))
        for start, lanes in rows.spans():
            shares = minimum((powers + start).load(lanes) * inverse, 2**30)
            codes = (shares + 0.5).to(I32) if adds_half else round_away(shares) + zero_point
            (out + start).store(clamp(codes, *bounds).to(out.dtype))


def _halved_up(x: Value) -> Value:
    """The last step of a shift with ties upward."""
    return (x + 1) >> 1


def _reciprocal(x: Value) -> tuple[Value, Value]:
    """`fixed_math.reciprocal`'s fraction, by the same three steps of Newton's method, and the bits of `x`."""
    length = _bit_length(x)
    divisor = _shift_right(((x << (62 - length)) >> 30) - 1, 1)
    estimate = round(48 / 17 * 2**29) + _product(divisor, round(-32 / 17 * 2**29))
    for _ in range(3):
        estimate += 4 * _product(estimate, 2**29 - _product(divisor, estimate))
    return minimum(2 * estimate, INT32_MAX), length


def _bit_length(x: Value) -> Value:
    return 64 - call("llvm.ctlz.i64", x, x, constant(0, np.dtype(bool)))


def _product(a: Value, b: Value | int) -> Value:
    return (a * b + 2**30) >> 31


def _shift_right(x: Value, bits: Value | int) -> Value:
    """With ties upward."""
    return (x + ((unify(1, x)[0] << bits) >> 1)) >> bits


@kernel(Op.SOFTMAX, [TensorType.INT16], target="jit", in_place=(0,), plan=Softmax16)
def softmax16(plan: Softmax16, x: Array, out: Array) -> Steps:
    rows, luts = _Rows.of(x, out), [_with_slopes(lut) for lut in (plan.exp_lut, plan.reciprocal_lut)]
    rescale = Staged(None, [scale(plan.rescale)])
    return [Native(_softmax16, rescale, *luts, rows, items=int(rows.height), cost=5 * x.size)]


def _with_slopes(points: Array) -> Memory:
    """Each point in the low half of a word, and the slope after it in the high half."""
    return Memory((np.diff(points) << 16 | points[:-1] & 0xFFFF).astype(I32))


def _interpolate(lut: Memory, x: Value) -> Value:
    """As `lut.interpolate`, at int32 values that it saturates to int16."""
    x = clamp(x, -(2**15), 2**15 - 1)
    entries = (lut + 256).gather(x >> 7)
    return (entries + (((entries >> 16) * (x & 127) + 64) >> 7)).to(I16)


def _softmax16(work: Work, rescale: Staged, exp_lut: Memory, reciprocal_lut: Memory, rows: _Rows) -> None:
    width, adding = min(rows.width, isa().lanes), Fold(arithmetic.add, 0, I64)
    for (row,) in work.items(0):
        x, out = rows.at(row)
        largest, totals = rows.largest(x).to(I32), adding.start(width)
        for start, lanes in spans(rows.length, width):
            differences = ((x + start).load(lanes).to(I32) - largest).or_else(0)
            powers = _interpolate(exp_lut, rescale(differences) + 32767)
            (out + start).store(powers)
            adding.add_span(totals, powers)
        total = totals.get().fold(arithmetic.add)
        length = _bit_length(total)
        mantissa = _shift_right(total << 17, length).to(I32)  # 1..2, with 16 fractional bits
        inverse = _interpolate(reciprocal_lut, (mantissa - 3 * 2**15).splat(1)).lane(0).to(I32)
        shift = minimum(length - 2, 31).to(I32)
        for start, lanes in spans(rows.length, width):
            shares = _halved_up((out + start).load(lanes).to(I32) * inverse >> shift)
            (out + start).store(shares.saturate(I16))
