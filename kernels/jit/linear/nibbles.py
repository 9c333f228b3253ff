"""FULLY_CONNECTED on floats and 4-bit weights, with a scale for each channel or for each block.

The weights stay 4 bits wide. Each 32-bit word of the file holds eight of one channel, and is packed whole:
its low nibbles meet a row's even codes, and its high nibbles the odd ones. The nibbles are made unsigned by
adding 8, and each sum starts at -8 times the sum of its codes to make up for that.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from operator import add

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Variable, Work, loop, spans, tiles
from oneop.kernels.jit.codegen.sizes import varying
from oneop.kernels.jit.codegen.values import (
    F32,
    I8,
    I16,
    I32,
    U8,
    Index,
    Value,
    constant,
    minimum,
    multiply_add,
)
from oneop.kernels.jit.expressions.stages import Clamp, Site, Stage
from oneop.kernels.jit.numerics.dynamic_range import ORDERS, RowQuantizer
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import cached, private, scratch, shapes_vary
from oneop.kernels.operand import Operand, Packed
from oneop.kernels.ops.linear.plans import BlockwiseSum, DynamicRangeSum, sums_in_order
from oneop.kernels.steps import Step
from oneop.schema.enums import TensorType
from oneop.schema.records import dataclass
from oneop.schema.values import Array, ceil_div

from .gemm import as_rows, broadcast_step
from .panels import STREAMS, Packing, Panels, Prefetcher, pack
from .tiling import Tile, band_height, nominal_rows, whole_tile

_WORD = 8  # weights
_SHORT_SUM = 32  # products of nibbles and bytes whose sums, by pairs, fit int16
_DEEPEST = 2**19  # whose sums fit int32
_CHUNK_WORDS = 1 << 16  # that are summed at a time, so that temporaries stay small
_F16, _U32 = np.dtype("f2"), np.dtype("u4")


@dataclass(frozen=True)
class NibbleLayout:
    channels: int
    run: int  # the codes that are summed in registers: a block, if there are blocks
    tile: Tile
    band: int  # rows in one item of work
    reuses: int  # about how many tiles of a band read the same weights
    exact: bool  # whether a block's sum is rounded between scaling and adding it

    @property
    def block(self) -> int:
        return self.tile.vectors * isa().lanes


def supports(plan: object, weights: Operand) -> bool:
    depth = weights.shape[1]
    if not (weights.packed and weights.type == TensorType.INT4 and depth % _WORD == 0 and depth <= _DEEPEST):
        return False
    if isinstance(plan, BlockwiseSum):
        return plan.weight_zero_points is None and depth // plan.weight_scales.shape[1] % _WORD == 0
    return isinstance(plan, DynamicRangeSum) and plan.dequantization in ORDERS


def nibble_product(
    plan: DynamicRangeSum | BlockwiseSum,
    x: Array,
    weights: Packed,
    bias: Array | None,
    out: Array,
    then: Sequence[Stage],
) -> list[Step]:
    """`x` is `[rows, depth]`."""
    target, (channels, depth) = isa(), weights.shape
    panels = cached(_pack_words, weights.data.reshape(channels, -1), target.lanes)
    rows = RowQuantizer.of(x, isinstance(plan, DynamicRangeSum) and plan.symmetric, I8, offset=0)
    scales = None
    if isinstance(plan, BlockwiseSum):
        run = depth // plan.weight_scales.shape[1]
        scales = cached(_pack_scales, plan.weight_scales, target.lanes, target.widens_halves)
        dequantize = rows.dequantize_blocks(cached(_weight_sums, panels, scales)[:channels], bias)
    else:
        run = math.gcd(depth, _SHORT_SUM) if _sums_in_int16() else depth
        sums = None if plan.symmetric else cached(_weight_sums, panels, None)[:channels]
        dequantize = rows.dequantize(plan, sums, bias)
    layout = _layout(len(x), channels, depth, run, sums_in_order(plan))
    codes, starts = (Memory(a, free=(0,)) for a in (rows.codes, scratch((len(x), depth // run), I32)))
    multiply = Native(
        _multiply,
        *(layout, codes, starts, Panels(Memory(panels)), None if scales is None else Memory(scales)),
        *([dequantize, Clamp(*plan.bounds), *then], as_rows(out)),
        items=ceil_div(len(x), layout.band) * ceil_div(channels, layout.block),
        cost=(len(x) + 4) * channels * depth / (4 * target.lanes),
        local=4 * layout.tile.height * layout.block,
    )
    return [rows.step, Native(_arrange, run, codes, starts, items=len(x), cost=x.size / 8), multiply]


def _sums_in_int16() -> bool:
    return bool(isa().multiply_bytes) and not isa().dot_bytes


def _layout(rows: int, channels: int, depth: int, run: int, exact: bool) -> NibbleLayout:
    target, height = isa(), nominal_rows(rows) if shapes_vary() else rows
    needed = min(ceil_div(channels, target.lanes), STREAMS)
    spared = replace(target, registers=target.registers - 2)  # for the mask, and the word that is split
    tile = whole_tile(spared, height, needed, bool(target.dot_bytes), fewest=min(needed, 2))
    sizes = depth, 4 * channels, channels * depth // 2
    reuses = band_height(tile, height, *sizes) // tile.height
    return NibbleLayout(channels, run, tile, varying(band_height(tile, rows, *sizes)), reuses, exact)


def _pack_words(stored: Array, lanes: int) -> Array:
    panels = pack(stored[None], Packing(groups=1, runs=1, lanes=lanes, per_step=4, dtype=U8))
    panels ^= 0x88
    return panels


def _pack_scales(scales: Array, lanes: int, may_be_halves: bool) -> Array:
    """As `[panels, blocks, lanes]`. Files store float16, which is less to read."""
    halves = scales.astype(_F16)
    stored = halves if may_be_halves and np.array_equal(halves, scales) else scales
    return pack(stored[None], Packing(groups=1, runs=1, lanes=lanes, per_step=1, dtype=stored.dtype))[
        0, 0, :, 0, :, :, 0
    ]


def _weight_sums(panels: Array, scales: Array | None) -> Array:
    """Each channel's. With scales, the sums of its blocks are scaled and added in order."""
    words = panels.view(_U32)[0, 0, :, 0, :, :, 0]
    count, lanes = len(words), words.shape[-1]
    sums = private((count, lanes), I32 if scales is None else F32)
    step = ceil_div(_CHUNK_WORDS, words[0].size)
    for part in (slice(start, start + step) for start in range(0, count, step)):
        pairs = (words[part] & 0x0F0F0F0F) + (words[part] >> 4 & 0x0F0F0F0F)
        of_words = (pairs * 0x01010101 >> 24).view(I32) - 8 * _WORD
        if scales is None:
            sums[part] = of_words.sum(1)
        else:
            of_blocks = of_words.reshape(*scales[part].shape[:2], -1, lanes).sum(2, I32)
            sums[part] = np.add.accumulate(of_blocks.astype(F32) * scales[part], axis=1)[:, -1] + 0
    return sums.reshape(-1)


def _arrange(work: Work, run: int, codes: Memory, starts: Memory) -> None:
    """Puts the even codes of each word's eight before the odd ones, and works out where the sums start."""
    width = min(run, _SHORT_SUM)
    for (row,) in work.items(codes.shape[0]):
        for index in loop(starts.shape[1]):
            total = Variable(constant(0, I32, _WORD))
            for start, lanes in spans(run, width):
                at = codes.at(row) + (index * run + start)
                values, words = at.load(lanes), range(0, lanes, _WORD)
                at.store(values.pick(word + k for word in words for k in (0, 2, 4, 6, 1, 3, 5, 7)))
                total.set(sum((values.pick(range(k, k + _WORD)).to(I32) for k in words), total.get()))
            starts.at(row, index).store(total.get().fold(add) * -8)


def _multiply(
    work: Work,
    layout: NibbleLayout,
    codes: Memory,
    starts: Memory,
    panels: Panels,
    scales: Memory | None,
    stages: Sequence[Stage],
    out: Memory,
) -> None:
    """Registers hold the sums of one run, and local memory the totals of the runs so far."""
    tile, rows, lanes = layout.tile, codes.shape[0], isa().lanes
    totals = work.local.view(F32 if scales else I32)
    width = min(lanes, layout.channels)
    for band, block in work.items(ceil_div(rows, layout.band), ceil_div(layout.channels, layout.block)):
        # Tiles overlap at the edges, so that all have the same size.
        top = minimum(band * layout.band, rows - tile.height)
        first = minimum(block * tile.vectors, panels.weights.shape[2] - tile.vectors)
        weights = panels.weights.at(0, 0, first)
        prefetcher = Prefetcher(panels, weights, tile.vectors, layout.reuses)
        for y in tiles(minimum(rows - top, layout.band), tile.height):
            tile_rows = [top + y + k for k in range(tile.height)]
            for k in range(tile.height * tile.vectors):
                (totals + k * lanes).store(constant(0, totals.dtype, lanes))
            for run in loop(starts.shape[1]):
                reader = _Reader(tile, codes.at(top + y), codes.shape[1], weights, panels, prefetcher)
                sums = reader.sums(run * layout.run, layout.run, [starts.at(row, run) for row in tile_rows])
                for vector in range(tile.vectors):
                    scale = _scales(scales, first + vector, run, tile.vectors) if scales else None
                    for k, row_sums in enumerate(sums):
                        total = totals + (k * layout.block + vector * lanes)
                        total.store(_add_run(total.load(lanes), row_sums[vector], scale, layout.exact))
            for row in loop(tile.height):
                for vector in range(tile.vectors):
                    channel = minimum((first + vector) * lanes, layout.channels - width)
                    result = (totals + (row * layout.block + channel - first * lanes)).load(width)
                    Site(out.shape, top + y + row, channel, width).finish(result, stages, out)


def _scales(scales: Memory, panel: Index, block: Index, vectors: int) -> Value:
    scales.at(panel + vectors, block).prefetch()
    return scales.at(panel, block).load(isa().lanes).to(F32)


def _add_run(total: Value, sums: Value, scale: Value | None, exact: bool) -> Value:
    if scale is None:
        return total + sums
    return total + sums.to(F32) * scale if exact else multiply_add(sums.to(F32), scale, total)


@dataclass(frozen=True)
class _Reader:
    """Multiplies a tile's rows of codes by its panels."""

    tile: Tile
    codes: Pointer
    depth: int
    weights: Pointer
    panels: Panels
    prefetcher: Prefetcher

    def sums(self, first: Index, count: int, starts: Sequence[Pointer]) -> list[list[Value]]:
        """Of `count` codes of each row, from the `first` on."""
        lanes, vectors = isa().lanes, range(self.tile.vectors)
        if not _sums_in_int16():
            totals = [[Variable(start.load().splat(lanes)) for _ in vectors] for start in starts]
            self._accumulate(totals, first, count)
            return [[total.get() for total in row] for row in totals]
        totals = [[Variable(constant(0, I32, lanes)) for _ in vectors] for _ in starts]
        for offset, length in spans(count, _SHORT_SUM):
            pairs = [[Variable(constant(0, I16, 2 * lanes)) for _ in vectors] for _ in starts]
            self._accumulate(pairs, first + offset, length)
            for total, pair in zip(chain(*totals), chain(*pairs), strict=True):
                total.set(isa().dot(total.get(), pair.get(), constant(1, I16, 2 * lanes)))
        return [[total.get() + at.load() for total in row] for row, at in zip(totals, starts, strict=True)]

    def _accumulate(self, totals: Sequence[Sequence[Variable]], first: Index, count: int) -> None:
        line, lanes = self.panels.line, isa().lanes
        for start, words in spans(count // _WORD, self.prefetcher.unroll):
            self.prefetcher.fetch((first // _WORD + start) * line, words)
            for word in (first // _WORD + start + k for k in range(words)):
                panels = [
                    self.weights + (word * line + k * self.panels.size) for k in range(self.tile.vectors)
                ]
                for half in (0, 1):
                    nibbles = [(at.view(_U32).load(lanes) >> 4 * half).view(U8) & 15 for at in panels]
                    for k, row_totals in enumerate(totals):
                        inputs = broadcast_step(self.codes + (k * self.depth + word * _WORD + 4 * half))
                        for total, vector in zip(row_totals, nibbles, strict=True):
                            total.set(isa().dot(total.get(), vector, inputs))
