"""The GEMM kernel behind convolutions and matrix products: tiles of pixels times panels of weights.

A window's inputs are a few contiguous runs. Each step of a run broadcasts 32 bits from every pixel of
the tile (a float, two int16 or four bytes) against that step's vectors of packed weights.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from operator import mul

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Variable, Work, loop, spans, tiles, when
from oneop.kernels.jit.codegen.sizes import Size
from oneop.kernels.jit.codegen.values import (
    F32,
    I16,
    I32,
    DType,
    Index,
    Value,
    concatenate,
    constant,
    minimum,
    multiply_add,
)
from oneop.kernels.jit.expressions.stages import Site, Stage
from oneop.kernels.ops.window import Axis
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .panels import Panels, Prefetcher
from .staging import Staging, pitch, reach
from .tiling import Tile

_UNROLL = 2
_LONG_SUM = 64  # steps, beside which a trip through memory costs little


@dataclass(frozen=True)
class Layout:
    rows: Axis
    columns: Axis
    groups: int
    depth: int  # input channels of a group
    channels: int  # output channels of a group
    dtype: DType  # of the inputs as they are multiplied
    tile: Tile
    band: int  # rows of the output in one item of work
    reuses: int  # about how many tiles of a band read the same weights
    exact: bool  # whether floats are rounded between multiplying and adding
    is_one_run: bool  # whether a band's inputs are contiguous, with no padding among them

    @property
    def runs(self) -> int:
        """How many contiguous runs of inputs one row of the window reads."""
        return 1 if self.groups == 1 and self.columns.dilation == 1 else self.columns.size

    @property
    def run(self) -> int:
        return self.depth * self.columns.size // self.runs

    @property
    def per_step(self) -> int:
        return 4 // self.dtype.itemsize

    @property
    def steps(self) -> int:
        return ceil_div(self.run, self.per_step)

    @property
    def block(self) -> int:
        """The channels of a tile."""
        return self.tile.vectors * isa().lanes

    @property
    def grid(self) -> tuple[int, int, int]:
        """An image's items of work: bands, groups and blocks of channels."""
        return ceil_div(self.rows.output, self.band), self.groups, ceil_div(self.channels, self.block)

    @property
    def pitch(self) -> int:
        return pitch(self.columns, self.pixel)

    @property
    def pixel(self) -> int:
        return self.groups * self.depth

    @property
    def tile_bytes(self) -> int:
        """The local memory for a tile's sums; none if they stay in registers."""
        pixels = self.tile.height * self.tile.width
        is_long = self.rows.size * self.runs * self.steps >= _LONG_SUM
        return 4 * pixels * self.block if is_long and pixels > 2 else 0

    def offset(self, down: Index, across: Index) -> Index:
        """From one output pixel's window to that of another."""
        return down * (self.rows.stride * self.pitch) + across * (self.columns.stride * self.pixel)


def as_rows(out: Array) -> Memory:
    """An output as its sites see it, so that code does not depend on how its rows are shaped."""
    return any_batch(out.reshape(-1, out.shape[-1]))


def any_batch(array: Array) -> Memory:
    """For an array whose first axis only counts items of work. Even a fixed model gains nothing by it."""
    memory = Memory(array)
    memory.shape = (Size(len(array)), *memory.shape[1:])
    memory.strides = (array.strides[0] // array.itemsize, *memory.strides[1:])
    return memory


def gemm_kernel(
    work: Work,
    layout: Layout,
    x: Memory,
    staging: Staging | None,
    panels: Panels,
    stages: Sequence[Stage],
    out: Memory,
) -> None:
    rows, columns, tile = layout.rows, layout.columns, layout.tile
    whole, rest = divmod(layout.channels, layout.block)
    for image, band, group, block in work.items(x.shape[0], *layout.grid):
        top = minimum(band * layout.band, rows.output - tile.height)
        height, first_row = minimum(rows.output - top, layout.band), top * rows.stride - rows.before
        source = (work.local + layout.tile_bytes).view(layout.dtype) if staging else x.at(image, first_row)
        if staging:
            with when(work.note.load().differs(image * rows.output + top)):
                work.note.store(image * rows.output + top)
                _stage_band(layout, staging, x, image, first_row, height, source)
        source += group * layout.depth
        weights = panels.weights.at(image, group, block * tile.vectors)
        channel = group * layout.channels + block * layout.block
        for is_used, lanes in ((block < whole, layout.block if whole else 0), (block >= whole, rest)):
            if not lanes:
                continue
            with when(is_used):
                prefetcher = Prefetcher(panels, weights, ceil_div(lanes, isa().lanes), layout.reuses)
                for y in tiles(height, tile.height):
                    for left in tiles(columns.output, tile.width):
                        pixel = (image * rows.output + top + y) * columns.output + left
                        site = Site(out.shape, pixel, channel, lanes)
                        corner = source + layout.offset(y, left)
                        totals = _micro_kernel(layout, corner, weights, prefetcher, panels, site)
                        for offset, total in _results(layout, totals, work.local):
                            site._replace(row=pixel + offset).finish(total.resize(lanes), stages, out)


def _stage_band(
    layout: Layout, staging: Staging, x: Memory, image: Value, top: Value, height: Value, into: Pointer
) -> None:
    if layout.is_one_run:
        staging.run(x.at(image, top), reach(layout.rows, height) * layout.pitch, into)
        return
    for y in loop(reach(layout.rows, height)):
        staging.row(x, image, top + y, layout.columns, into + y * layout.pitch)


def _micro_kernel(
    layout: Layout, corner: Pointer, weights: Pointer, prefetcher: Prefetcher, panels: Panels, site: Site
) -> list[list[Value]]:
    """The accumulators of each pixel of a tile."""
    rows, columns, width = layout.rows, layout.columns, isa().lanes
    starts = range(0, site.lanes, width)
    places = [layout.offset(y, x) for y in range(layout.tile.height) for x in range(layout.tile.width)]
    initial = [_initial(layout, panels.bias, site.channel + k, min(width, site.lanes - k)) for k in starts]
    totals = [[Variable(value) for value in initial] for _ in places]
    parts = [site._replace(channel=site.channel + k, lanes=min(width, site.lanes - k)) for k in starts]
    scales = [*map(panels.term_scales.fetch, parts)] if panels.term_scales else []
    # A lone pixel waits for its weights, which the CPU fetches best by itself, in long runs of one panel.
    is_lone = len(places) == 1
    sweeps = [slice(k, k + 1) for k in range(len(starts))] if is_lone else [slice(None)]
    unroll = isa().registers // 2 if is_lone else max(prefetcher.unroll, _UNROLL)
    for y in loop(rows.size):
        for run in loop(layout.runs):
            inputs = corner + (y * (rows.dilation * layout.pitch) + run * (columns.dilation * layout.pixel))
            for first, count in spans(layout.steps, unroll):
                position = ((y * layout.runs + run) * layout.steps + first) * panels.line
                at, source = (weights + position).as_base(), (inputs + first * layout.per_step).as_base()
                if not is_lone:
                    prefetcher.fetch(position, count)
                for sweep, step in product(sweeps, range(count)):
                    offsets = (step * panels.line + k * panels.size for k in range(len(starts))[sweep])
                    vectors = [_load_weights(layout, panels, at + offset) for offset in offsets]
                    for place, pixel_totals in zip(places, totals, strict=True):
                        shared = broadcast_step(source + (step * layout.per_step + place))
                        accumulate(pixel_totals[sweep], shared, vectors, layout.exact, scales[sweep])
    return [[total.get() for total in pixel_totals] for pixel_totals in totals]


def _results(layout: Layout, totals: list[list[Value]], local: Pointer) -> Iterator[tuple[Index, Value]]:
    """Each pixel's offset from the tile's first, and its sums.

    After a long sum they go through memory, so that the code has one epilogue, and not one for each pixel.
    """
    width, rows = layout.tile.width, [concatenate(pixel_totals) for pixel_totals in totals]
    if not layout.tile_bytes:
        yield from ((k // width * layout.columns.output + k % width, row) for k, row in enumerate(rows))
        return
    memory = local.view(rows[0].dtype)
    for k, row in enumerate(rows):
        (memory + k * layout.block).store(row)
    for pixel in loop(len(rows)):
        offset = pixel // width * layout.columns.output + pixel % width
        yield offset, (memory + pixel * layout.block).load(rows[0].lanes)


def _initial(layout: Layout, bias: Memory | None, channel: Index, lanes: int) -> Value:
    if bias is None:
        return constant(0, F32 if layout.dtype == F32 else I32, isa().lanes)
    return (bias + channel).load(lanes).resize(isa().lanes)


def _load_weights(layout: Layout, panels: Panels, at: Pointer) -> Value:
    weights = at.load(panels.line)
    weights = weights.to(I16) if layout.dtype == I16 else weights
    return weights - panels.zero_point if panels.zero_point else weights


def broadcast_step(at: Pointer) -> Value:
    """A pixel's inputs for one step, in every lane."""
    word = at.load() if at.dtype.kind == "f" else at.view(I32).load()
    return word.splat(isa().lanes).view(at.dtype)


def accumulate(
    totals: Sequence[Variable],
    shared: Value,
    factors: Sequence[Value],
    exact: bool,
    scales: Sequence[Sequence[Value]] = (),
) -> None:
    """If there are `scales`, each factor has its own, by which its product is multiplied in turn."""
    for total, factor, by in zip(totals, factors, scales or [()] * len(factors), strict=True):
        total.set(multiply_and_add(total.get(), shared, factor, exact, by))


def multiply_and_add(
    total: Value, inputs: Value, weights: Value, exact: bool, scales: Sequence[Value] = ()
) -> Value:
    if inputs.lanes > total.lanes:
        return isa().dot(total, inputs, weights)
    return total + reduce(mul, scales, inputs * weights) if exact else multiply_add(inputs, weights, total)
