"""3x3 convolutions in 16 multiplications for each 2x2 outputs, rather than 36: Winograd's F(2x2, 3x3).

Patches of 4x4 inputs are transformed by sums and differences, each of their 16 places is a matrix
product over the channels, and the results are transformed back. With the filters doubled along each
axis, every step is whole, so integers stay exact.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Work, either, spans, unravel, when
from oneop.kernels.jit.codegen.sizes import Size
from oneop.kernels.jit.codegen.values import F32, I16, I32, DType, Value
from oneop.kernels.jit.expressions.stages import Clamp, Site, Stage
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import cached, is_constant, private, scratch
from oneop.kernels.ops.linear.plans import Convolution, FloatSum, IntegerSum
from oneop.kernels.ops.window import Axis
from oneop.kernels.steps import Step
from oneop.schema.values import Array, ceil_div

from .gemm import any_batch, as_rows
from .launch import Factors, plain_gemm, requantizing

_DOUBLED_FILTER = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]])
_FEWEST_CHANNELS, _FEWEST_PATCHES = 32, 16  # below these, the transforms and larger weights cost more
_MOST_CODE_CHANNELS = 896  # whose sums fit 32 bits even when quadrupled
_BATCH_BYTES = 384 << 10  # of the patches that go through all three steps together


def is_worthwhile(plan: Convolution, x: Array, weights: Array) -> bool:
    if isinstance(plan.arithmetic, IntegerSum):  # a CPU that multiplies bytes is faster without
        is_exact = x.itemsize == 1 and x.shape[3] <= _MOST_CODE_CHANNELS and x.shape[3] % 2 == 0
        suits = is_exact and isa().byte_input is None
    else:
        suits = isinstance(plan.arithmetic, FloatSum) and not plan.arithmetic.exact
    return (
        suits
        and all((axis.size, axis.stride, axis.dilation) == (3, 1, 1) for axis in plan.window.axes)
        and plan.groups == 1
        and is_constant(weights)
        and min(len(weights), x.shape[3]) >= _FEWEST_CHANNELS
        and len(x) * math.prod(size // 2 for size in plan.window.output) >= _FEWEST_PATCHES
    )


def convolve(
    plan: Convolution, x: Array, weights: Array, bias: Array | None, out: Array, then: Sequence[Stage]
) -> list[Step]:
    arithmetic, depth, channels = plan.arithmetic, x.shape[3], len(weights)
    if isinstance(arithmetic, IntegerSum):
        dtype, zero_point = I16, arithmetic.input_zero_point
        filters = cached(_transform_filters, weights, arithmetic.weight_zero_point, dtype)
        stages = requantizing(arithmetic)
    else:
        dtype, zero_point = F32, 0
        filters = cached(_transform_filters, weights, 0, dtype)
        stages = [Clamp(*arithmetic.bounds)]
    total = len(x) * math.prod(_grid(x, plan.window.axes)[1:])
    most = max(_BATCH_BYTES // (16 * (dtype.itemsize * depth + 4 * channels)), 3 * _FEWEST_PATCHES)
    count = ceil_div(total, ceil_div(total, most))
    patches = scratch((16, count, depth), dtype)
    sums = scratch((16, count, channels), F32 if dtype == F32 else I32)
    product = plain_gemm(Factors.of_matrices(patches, filters), sums)
    padding = Memory(private((depth,), x.dtype, zero_point))
    images, transformed = any_batch(x), Memory(patches, free=(1,))
    biases = None if bias is None else Memory(bias.ravel())
    finishing = Memory(sums, free=(1,)), biases, [*stages, *then], as_rows(out)
    steps: list[Step] = []
    for first in range(0, total, count):
        shared, items = (*plan.window.axes, Size(first), images), min(count, total - first)
        steps += [
            Native(_transform_input, *shared, padding, transformed, items=items, cost=items * depth * 4),
            product,
            Native(_transform_output, *shared, *finishing, items=items, cost=items * channels * 4),
        ]
    return steps


def _transform_filters(weights: Array, zero_point: int, dtype: DType) -> Array:
    """As `[16, channels, depth]`. Floats take back the doubling here, and integers at the end."""
    taps = (weights.astype(np.float64) - zero_point) / (4 if dtype == F32 else 1)
    transform = np.kron(_DOUBLED_FILTER, _DOUBLED_FILTER)
    filters = np.tensordot(transform, taps.reshape(len(weights), 9, -1), (1, 1))
    return private(filters.shape, dtype, filters)


def _grid(x: Array | Memory, axes: Sequence[Axis]) -> tuple[int, ...]:
    return x.shape[0], *(ceil_div(axis.output, 2) for axis in axes)


def _transform_input(
    work: Work, rows: Axis, columns: Axis, first: Value, x: Memory, padding: Memory, patches: Memory
) -> None:
    for (patch,) in work.items(patches.shape[1]):
        image, down, across = unravel(first + patch, _grid(x, (rows, columns)))
        top, left = 2 * down - rows.before, 2 * across - columns.before
        pixels = [[_pixel(x, image, top + i, left + j, padding) for j in range(4)] for i in range(4)]
        for channel, lanes in spans(x.shape[3], 4 * isa().lanes // patches.dtype.itemsize):
            values = [[(pixel + channel).load(lanes).to(patches.dtype) for pixel in line] for line in pixels]
            places = [value for line in _on_both_axes(_differences, values) for value in line]
            if x.dtype != F32:  # the zero point cancels in every place but one
                places[5] -= 4 * (padding + 0).load().to(I16)
            for place, value in enumerate(places):
                (patches.at(place, patch) + channel).store(value)


def _transform_output(
    work: Work,
    rows: Axis,
    columns: Axis,
    first: Value,
    x: Memory,
    sums: Memory,
    bias: Memory | None,
    stages: Sequence[Stage],
    out: Memory,
) -> None:
    for (patch,) in work.items(sums.shape[1]):
        image, down, across = unravel(first + patch, _grid(x, (rows, columns)))
        for channel, lanes in spans(sums.shape[2], isa().lanes):
            places = [[(sums.at(4 * i + j, patch) + channel).load(lanes) for j in range(4)] for i in range(4)]
            for i, line in enumerate(_on_both_axes(_totals, places)):
                for j, total in enumerate(line):
                    y, column = 2 * down + i, 2 * across + j
                    with when((y < rows.output) & (column < columns.output)):
                        pixel = (image * rows.output + y) * columns.output + column
                        site = Site(out.shape, pixel, channel, lanes)
                        total = total if total.dtype == F32 else total >> 2
                        site.finish(total + site.fetch(bias) if bias else total, stages, out)


def _pixel(x: Memory, image: Value, y: Value, column: Value, padding: Memory) -> Pointer:
    is_inside = (y.to("u8") < x.shape[1]) & (column.to("u8") < x.shape[2])
    return either(is_inside, x.at(image, y, column), padding + 0)


def _differences(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    return [a - c, b + c, c - b, b - d]


def _totals(a: Value, b: Value, c: Value, d: Value) -> list[Value]:
    return [a + b + c, b - c - d]


def _on_both_axes(transform: Callable[..., list[Value]], square: list[list[Value]]) -> list[list[Value]]:
    columns = [transform(*column) for column in zip(*square, strict=True)]
    return [transform(*row) for row in zip(*columns, strict=True)]
