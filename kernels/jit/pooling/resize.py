"""Resizing of images, from the tables of rows and columns that prepare made."""

from collections.abc import Sequence
from typing import NamedTuple

from oneop.kernels.builtin import kernel
from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Work, loop, spans
from oneop.kernels.jit.codegen.values import F32, I32, I64, Index, Value, constant, multiply_add
from oneop.kernels.jit.expressions.stages import Site, Stage
from oneop.kernels.jit.fusion.roles import TakesEpilogue
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.ops.pooling.resize import FINE_WEIGHT_BITS, WEIGHT_BITS, Bilinear, FineBilinear, Nearest
from oneop.kernels.steps import Steps
from oneop.kernels.types import EIGHT_BIT, FLOAT32, QUANTIZED
from oneop.schema.enums import Op, TensorType
from oneop.schema.values import Array


class _Corner(NamedTuple):
    pixel: Pointer
    row_weight: Value
    column_weight: Value
    weight: Value  # their product


def _images(array: Array) -> Memory:
    return Memory(array, free=(0, 1, 2))


def _site(out: Memory, image: Index, y: Index, across: Index, channel: Index, lanes: int) -> Site:
    return Site(out.shape, (image * out.shape[1] + y) * out.shape[2] + across, channel, lanes)


@kernel(Op.RESIZE_NEAREST_NEIGHBOR, FLOAT32 | QUANTIZED, target="jit")
@TakesEpilogue
def nearest(plan: Nearest, x: Array, size: Array, out: Array, then: Sequence[Stage]) -> Steps:
    tables = (Memory(table.astype(I64), free=(0,)) for table in (plan.rows, plan.columns))
    return [
        Native(
            _nearest,
            *tables,
            _images(x),
            then,
            _images(out),
            items=len(out) * out.shape[1],
            cost=out.nbytes / 16,
        )
    ]


def _nearest(
    work: Work, rows: Memory, columns: Memory, x: Memory, stages: Sequence[Stage], out: Memory
) -> None:
    for image, y in work.items(*out.shape[:2]):
        for across in loop(out.shape[2]):
            source = x.at(image, rows.at(y).load(), columns.at(across).load())
            for channel, lanes in spans(x.shape[3], 8 * isa().lanes // x.dtype.itemsize):
                _site(out, image, y, across, channel, lanes).finish(
                    (source + channel).load(lanes), stages, out
                )


@kernel(Op.RESIZE_BILINEAR, FLOAT32 | {TensorType.INT8}, target="jit", plan=Bilinear)
@kernel(Op.RESIZE_BILINEAR, EIGHT_BIT, target="jit", plan=FineBilinear)
@TakesEpilogue
def bilinear(
    plan: Bilinear | FineBilinear, x: Array, size: Array, out: Array, then: Sequence[Stage]
) -> Steps:
    dtypes = I64, I64, F32 if x.dtype == F32 else I32
    rows, columns = (
        [Memory(table.astype(dtype), free=(0,)) for table, dtype in zip(samples, dtypes, strict=True)]
        for samples in (plan.rows, plan.columns)
    )
    items, cost = len(out) * out.shape[1], 3 * out.size / isa().lanes
    exact, bits = (plan.exact, WEIGHT_BITS) if isinstance(plan, Bilinear) else (False, FINE_WEIGHT_BITS)
    return [
        Native(_bilinear, rows, columns, _images(x), then, _images(out), exact, bits, items=items, cost=cost)
    ]


def _bilinear(
    work: Work,
    rows: Sequence[Memory],
    columns: Sequence[Memory],
    x: Memory,
    stages: Sequence[Stage],
    out: Memory,
    exact: bool,
    bits: int,
) -> None:
    """Integer weights have `bits` fractional bits."""
    for image, y in work.items(*out.shape[:2]):
        lines = _sides(rows, y, bits)
        for across in loop(out.shape[2]):
            corners = [
                _Corner(x.at(image, i, j), down, right, down * right)
                for j, right in _sides(columns, across, bits)
                for i, down in lines
            ]
            for channel, lanes in spans(x.shape[3], 2 * isa().lanes):
                total = _interpolate(corners, channel, lanes, exact)
                if x.dtype != F32:
                    if bits == WEIGHT_BITS:  # ties go away from zero, and with fine weights upward
                        total += total >> 31
                    total = ((total + (1 << (2 * bits - 1))) >> (2 * bits)).to(x.dtype)
                _site(out, image, y, across, channel, lanes).finish(total, stages, out)


def _interpolate(corners: Sequence[_Corner], channel: Index, lanes: int, exact: bool) -> Value:
    total = constant(0, corners[0].weight.dtype, lanes)
    for corner in corners:
        value = (corner.pixel + channel).load(lanes).to(total.dtype)
        if exact:
            total = total + value * corner.row_weight * corner.column_weight
        else:
            total = multiply_add(value, corner.weight, total)
    return total


def _sides(samples: Sequence[Memory], index: Index, bits: int) -> list[tuple[Value, Value]]:
    lower, upper, weight = (table.at(index).load() for table in samples)
    return [(lower, (1 if weight.dtype == F32 else 1 << bits) - weight), (upper, weight)]
