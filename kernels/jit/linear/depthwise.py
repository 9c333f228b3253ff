"""Depthwise convolution: every lane has its own channel, and a tile of columns shares its loads.

Inputs are read where they lie, and a pixel in the padding is read from a buffer of padding instead. A CPU
that multiplies bytes takes four rows of the window in one instruction. Elsewhere codes become floats if
their sums are exact there, since floats multiply and add in one instruction. At stride 1 each code is read
several times, so it is converted once, into a ring of staged rows.
"""

import math
from collections.abc import Sequence

import numpy as np

from oneop.kernels.jit.codegen.isa import Isa, isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Variable, Work, either, loop, tiles
from oneop.kernels.jit.codegen.values import (
    F32,
    I8,
    I32,
    DType,
    Index,
    Value,
    concatenate,
    constant,
    maximum,
    select,
    unify,
)
from oneop.kernels.jit.expressions.stages import Clamp, Site, Stage
from oneop.kernels.jit.numerics.dynamic_range import RowQuantizer
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import cached, is_constant, private
from oneop.kernels.ops.linear.plans import UNBOUNDED, DynamicRangeSum, FloatSum, IntegerSum
from oneop.kernels.ops.window import Axis, Window
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .gemm import any_batch, as_rows, multiply_and_add
from .launch import add_bias, requantizing
from .panels import CACHE_LINE, as_floats
from .staging import Staging, pitch, reach

MAX_TAPS = 81  # the window is unrolled
_MOST_COLUMNS = 8  # of a tile
_PREFETCHED_BYTES = 512 << 10  # a smaller image is likely to be in the cache

Place = tuple[Pointer, int]  # of a pixel: an address that many share, and an offset from it


@dataclass(frozen=True)
class Filter:
    dtype: DType  # of the inputs as they are multiplied
    weights: Memory  # [rows, columns, channels], or for bytes [quads of rows, columns, channels, 4]
    start: Memory | None  # of each channel's sum
    exact: bool = False

    @property
    def rows_at_once(self) -> int:
        return 4 // self.dtype.itemsize


def depthwise(
    plan: FloatSum | IntegerSum | DynamicRangeSum,
    window: Window,
    x: Array,
    weights: Array,
    bias: Array | None,
    out: Array,
    then: Sequence[Stage],
) -> list[Native]:
    """Integer weights must be constant."""
    if isinstance(plan, DynamicRangeSum):  # sums of so few codes are exact in float32
        images = RowQuantizer.of(x.reshape(len(x), -1), plan.symmetric, F32)
        scale = images.dequantize(plan, None, bias, math.prod(window.output))
        codes, taps, then = (
            images.codes.reshape(x.shape),
            cached(as_floats, weights),
            [scale, Clamp(*plan.bounds), *then],
        )
        return [images.step, *depthwise(FloatSum(UNBOUNDED), window, codes, taps, None, out, then)]
    (rows, columns), channels = window.axes, x.shape[3]
    stages: list[Stage]
    if isinstance(plan, FloatSum):
        start, stages, zero = None if plan.exact else bias, [Clamp(*plan.bounds)], 0
        filter = Filter(F32, Memory(weights[0]), None if start is None else Memory(start.ravel()), plan.exact)
    else:
        start, zero = bias if bias is not None and is_constant(bias) else None, plan.input_zero_point
        stages = requantizing(plan)
        dtype, taps, starts = cached(_pack, weights, plan.weight_zero_point, start, x.dtype, zero, isa())
        filter = Filter(dtype, Memory(taps), Memory(starts))
    if bias is not None and start is None:
        stages.insert(0, add_bias(bias))
    lanes, width = _tile(channels, columns.output)
    source: Staging | Memory
    if x.itemsize < filter.dtype.itemsize and rows.stride == columns.stride == 1:
        source, local = Staging.of(filter.dtype, padding=zero), 4 * reach(rows, 1) * pitch(columns, channels)
    else:
        source, local = (
            Memory(private((min(reach(columns, width), columns.input), channels), x.dtype, zero)),
            0,
        )
    native = Native(
        _convolve,
        *(rows, columns, any_batch(x), source, filter, [*stages, *then], as_rows(out)),
        items=len(x) * rows.output,
        cost=out.size / lanes * (rows.size * columns.size / 2 + 4),
        local=local,
    )
    return [native]


def _pack(
    weights: Array, weight_zero_point: int, bias: Array | None, codes: DType, zero_point: int, target: Isa
) -> tuple[DType, Array, Array]:
    """The fields of a `Filter`. Codes are multiplied as they are, and the start makes up for that."""
    taps = weights[0].astype(np.int64) - weight_zero_point
    (rows, columns, channels), byte = taps.shape, target.byte_input
    if byte and codes.itemsize == 1 and channels >= target.lanes and (taps == taps.astype(I8)).all():
        dtype, zero_point = byte, zero_point + np.iinfo(byte.name).min - np.iinfo(codes.name).min
        packed = private((ceil_div(rows, 4), columns, channels, 4), I8)
        for row in range(rows):
            packed[row // 4, :, :, row % 4] = taps[row]
    else:
        largest = int(np.abs(taps).sum((0, 1)).max()) << 8 * codes.itemsize
        dtype = F32 if largest <= 2**24 else I32
        packed = private(taps.shape, dtype, taps)
    starts = (0 if bias is None else bias.ravel()) - zero_point * taps.sum((0, 1))
    is_float = dtype == F32 and largest + np.abs(starts).max() <= 2**24
    return dtype, packed, private(starts.shape, F32 if is_float else I32, starts)


def _convolve(
    work: Work,
    rows: Axis,
    columns: Axis,
    x: Memory,
    source: Staging | Memory,
    filter: Filter,
    stages: Sequence[Stage],
    out: Memory,
) -> None:
    """`source` is how to stage the input, or else the padding."""
    channels, ring = x.shape[3], reach(rows, 1)
    lanes, width = _tile(channels, columns.output)
    positions = {
        k * columns.stride + tap * columns.dilation for k in range(width) for tap in range(columns.size)
    }

    def staged_row(row: Index) -> Pointer:
        return work.local.view(filter.dtype) + row % ring * pitch(columns, channels)

    staged = Variable(0)  # the padded rows of this image above this one are done
    for image, y in work.items(x.shape[0], rows.output):
        top = y * rows.stride
        if isinstance(source, Staging):
            for row in loop(top + ring, start=maximum(top, select(y.equals(0), 0, staged.get()))):
                source.row(x, image, row - rows.before, columns, staged_row(row))
            staged.set(top + ring)
        for left in tiles(columns.output, width):
            lines, first = [], left * columns.stride
            for row in (top + k * rows.dilation for k in range(rows.size)):
                if isinstance(source, Staging):
                    corner = staged_row(row) + first * channels
                    lines.append({position: (corner, position * channels) for position in positions})
                else:
                    lines.append(_places(x, source, image, row - rows.before, first, columns, positions))
            for channel in tiles(channels, lanes):
                if isinstance(source, Memory):
                    _prefetch(x, image, top - rows.before, first, channel, rows, columns)
                pixel = (image * rows.output + y) * columns.output + left
                site = Site(out.shape, pixel, channel, lanes, loaded={})
                for offset, total in enumerate(_sums(filter, lines, columns, site, width)):
                    site._replace(row=site.row + offset).finish(
                        total if x.dtype == F32 else total.to(I32), stages, out
                    )


def _places(
    x: Memory, padding: Memory, image: Value, y: Value, first: Index, columns: Axis, positions: set[int]
) -> dict[int, Place]:
    """Where a tile finds each pixel of one row. Only those near the tile's ends can be in the padding."""
    _, height, width, channels = x.shape
    is_inside, row, places = y.to("u8") < height, x.at(image, y), {}
    inner = either(is_inside, row + first * channels, padding + 0)
    for position in sorted(positions):
        if columns.before <= position <= max(positions) - columns.after:
            places[position] = inner, (position - columns.before) * channels
        else:
            (column,) = unify(first + (position - columns.before))
            is_real = is_inside & (column.to("u8") < width)
            places[position] = either(is_real, row + column * channels, padding + 0), 0
    return places


def _prefetch(
    x: Memory, image: Value, top: Value, first: Index, channel: Index, rows: Axis, columns: Axis
) -> None:
    """A tile reads its pixels a vector at a time, which the CPU cannot foresee. So it fetches the next's."""
    _, height, width, channels = x.shape
    if height * width * channels * x.dtype.itemsize > _PREFETCHED_BYTES:
        lanes, count = _tile(channels, columns.output)
        pixels = count * columns.stride
        for k in range(rows.size)[-rows.stride :]:
            start = x.at(image, top + k * rows.dilation) + ((first + pixels) * channels + channel * pixels)
            for offset in range(0, pixels * lanes, CACHE_LINE // x.dtype.itemsize):
                (start + offset).prefetch()


def _sums(
    filter: Filter, lines: Sequence[dict[int, Place]], columns: Axis, site: Site, width: int
) -> list[Value]:
    """Of each column of a tile."""
    lanes, at_once, sum_type = site.lanes, filter.rows_at_once, F32 if filter.dtype == F32 else I32
    start = (filter.start + site.channel).load(lanes) if filter.start else constant(0, F32, lanes)
    totals = [start if start.dtype == sum_type else constant(0, sum_type, lanes)] * width
    uses = sorted(
        (k * columns.stride + tap * columns.dilation, k, tap)
        for k in range(width)
        for tap in range(columns.size)
    )
    for row in range(0, len(lines), at_once):
        taps = (filter.weights.at(row // at_once, tap, site.channel) for tap in range(columns.size))
        factors, loaded = [tap.load(lanes * at_once) for tap in taps], {}
        for position, k, tap in uses:
            if position not in loaded:
                places = (line[position] for line in lines[row : row + at_once])
                vectors = [(pointer + site.channel + offset).load(lanes) for pointer, offset in places]
                loaded[position] = _as_factors(vectors, filter.dtype)
            totals[k] = multiply_and_add(totals[k], loaded[position], factors[tap], filter.exact)
    return totals if start.dtype == sum_type else [total.to(I32) + start for total in totals]


def _as_factors(rows: Sequence[Value], dtype: DType) -> Value:
    """Bytes are interleaved, four rows to a lane. A missing row meets weights of zero."""
    if dtype.itemsize > 1:
        return rows[0].to(dtype)
    lanes = rows[0].lanes
    joined = concatenate([*rows, *[rows[-1]] * (4 - len(rows))])
    quads = joined.pick(row * lanes + lane for lane in range(lanes) for row in range(4))
    return quads if quads.dtype == dtype else (quads ^ -128).to(dtype)


def _tile(channels: int, width: int) -> tuple[int, int]:
    """Lanes and columns. More columns share more loads, but the last tile overlaps its neighbour."""
    lanes, sizes = min(isa().lanes, 1 << channels.bit_length() - 1), range(1, min(width, _MOST_COLUMNS) + 1)
    return lanes, min(sizes, key=lambda size: ceil_div(width, size) * (size + 1.5))
