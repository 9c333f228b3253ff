"""Float products in the orders of LiteRT's recurrent kernels. The vectors run across the channels."""

import math
from collections.abc import Iterator

import numpy as np

from oneop.kernels.jit.codegen.isa import isa
from oneop.kernels.jit.codegen.language import Memory, Pointer, Variable, Work, loop
from oneop.kernels.jit.codegen.values import F32, Index, Value, constant
from oneop.kernels.jit.runtime.program import Native
from oneop.kernels.machine.scratch import private
from oneop.kernels.ops.recurrent.sum_orders import Region, SumOrder, joined
from oneop.schema.values import Array

_MOST_VECTORS = 8  # in a tile: enough to hide the latency of an add


def ordered_gemm(x: Array, weights: Array, regions: list[Region], out: Array) -> list[Native]:
    """`[steps, batch, depth]` times constant `[gates, channels, depth]`.

    `out` is `[steps, batch, gates, channels]`.
    """
    steps = []
    for region in regions:
        rows, matrices = x[:, region.rows], weights[:, region.channels]
        results = out[:, region.rows, :, region.channels]
        for channels, width in _tilings(matrices.shape[1], region.order):
            tiles = matrices[:, channels].reshape(len(weights), -1, width, x.shape[-1]).swapaxes(2, 3)
            packed = private(tiles.shape, F32, tiles)
            items = math.prod((*packed.shape[:2], *rows.shape[:2]))
            memories = map(Memory, (rows, packed, results[..., channels]))
            cost = items * width * x.shape[-1] / isa().lanes
            steps.append(Native(_multiply, region.order, region.block, *memories, items=items, cost=cost))
    return steps


def _tilings(channels: int, order: SumOrder) -> Iterator[tuple[slice, int]]:
    """The channels that fill whole tiles, and then the rest as one narrower tile: each with its width."""
    vectors = np.clip(isa().registers * 3 // 4 // order.accumulators, 1, _MOST_VECTORS)
    width = int(vectors) * isa().lanes
    whole = channels - channels % width
    if whole:
        yield slice(0, whole), width
    if whole < channels:
        yield slice(whole, channels), channels - whole


def _multiply(work: Work, order: SumOrder, block: int, x: Memory, packed: Memory, out: Memory) -> None:
    gates, tiles, depth, width = packed.shape
    for gate, tile, step, row in work.items(gates, tiles, *x.shape[:2]):
        values, weights = x.at(step, row), packed.at(gate, tile)
        total, whole = Variable(constant(0, F32, width)), depth - depth % block
        for first in loop(whole, block):
            total.set(total.get() + _dot(order, values + first, weights + first * width, block, width))
        if whole < depth:
            total.set(
                total.get() + _dot(order, values + whole, weights + whole * width, depth - whole, width)
            )
        (out.at(step, row, gate) + tile * width).store(total.get())


def _dot(order: SumOrder, values: Pointer, weights: Pointer, depth: int, width: int) -> Value:
    def term(k: Index) -> Value:
        return (weights + k * width).load(width) * (values + k).load()

    accumulators = [Variable(constant(0, F32, width)) for _ in range(order.accumulators)]
    tail = order.tail_start(depth)
    whole = tail - tail % order.accumulators
    for first in loop(whole, order.accumulators):
        for k, accumulator in enumerate(accumulators):
            accumulator.set(accumulator.get() + term(first + k))
    for k, accumulator in enumerate(accumulators[: tail - whole]):
        accumulator.set(accumulator.get() + term(whole + k))
    total: Value = joined(order.tree, [accumulator.get() for accumulator in accumulators])
    for k in range(tail, depth):
        total += term(k)
    return total
