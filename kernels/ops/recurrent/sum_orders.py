"""The orders in which LiteRT's recurrent kernels add floats.

Even under `BUILTIN_REF` these kernels use vector code, so their sums are not in index order. On x86-64
the vectors have four lanes, and no multiply is fused with an add. The LSTMs call Eigen, whose order
depends on the sizes; RNN and SVDF call LiteRT's own dot product.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from oneop.kernels.machine.host import l1_data_cache_bytes
from oneop.schema.records import dataclass
from oneop.schema.values import Array

Tree = int | tuple["Tree", "Tree"]
LANES = 4
_SMALL_PRODUCT = 20  # with rows + channels + depth below this, Eigen takes plain dot products
_TILE_ROWS, _TILE_CHANNELS = 4, 8  # of Eigen's GEMM
_TERMS_AT_ONCE = 1 << 17  # they stay in the cache


@dataclass(frozen=True)
class SumOrder:
    """Term `k` goes to accumulator `k % accumulators`. These are joined, and then the tail is added."""

    accumulators: int
    unroll: int  # the tail is what remains after whole runs of this many terms
    tree: Tree  # how the accumulators are joined

    def tail_start(self, depth: int) -> int:
        return depth - depth % self.unroll


def _lane_of_four_vectors(lane: int) -> Tree:
    return lane, (lane + 4, (lane + 8, lane + 12))


IN_ORDER = SumOrder(accumulators=1, unroll=1, tree=0)
LITERT_DOT = SumOrder(accumulators=4, unroll=4, tree=(((0, 1), 2), 3))
_EIGEN_GEMV = SumOrder(accumulators=4, unroll=4, tree=((0, 2), (1, 3)))
_EIGEN_NARROW_TILE = SumOrder(accumulators=2, unroll=8, tree=(0, 1))
_EIGEN_LONE_CHANNEL = SumOrder(accumulators=4, unroll=4, tree=((0, 1), (2, 3)))
_EIGEN_DOT = SumOrder(
    accumulators=16,
    unroll=4,
    tree=(
        (_lane_of_four_vectors(0), _lane_of_four_vectors(2)),
        (_lane_of_four_vectors(1), _lane_of_four_vectors(3)),
    ),
)


@dataclass(frozen=True, eq=False)
class Region:
    """A part of a product's results that share one order."""

    rows: slice
    channels: slice
    order: SumOrder
    block: int  # the depth is summed in blocks of this many terms, and then the blocks in turn


@lru_cache(maxsize=256)
def eigen_regions(rows: int, channels: int, depth: int) -> list[Region]:
    """For `[rows, depth]` times `[depth, channels]`. Those of one row serve a batch taken row by row."""
    everything = slice(None)
    if rows == 1 or channels == 1 or rows + channels + depth < _SMALL_PRODUCT:
        order = _EIGEN_DOT if rows == channels == 1 else _EIGEN_GEMV
        return [Region(everything, everything, order, max(depth, 1))]
    # After its whole tiles, the GEMM takes 4 channels at a time and then 1. Rows that are left go in order.
    tiled, wide = rows - rows % _TILE_ROWS, channels - channels % _TILE_CHANNELS
    narrow = channels - channels % LANES
    parts = [
        (0, tiled, 0, wide, IN_ORDER),
        (0, tiled, wide, narrow, _EIGEN_NARROW_TILE),
        (0, tiled, narrow, channels, _EIGEN_LONE_CHANNEL),
        (tiled, rows, 0, channels, IN_ORDER),
    ]
    return [
        Region(slice(top, bottom), slice(left, right), order, eigen_block(depth, l1_data_cache_bytes()))
        for top, bottom, left, right, order in parts
        if top < bottom and left < right
    ]


def eigen_block(depth: int, cache_bytes: int) -> int:
    """The terms in one pass: as many as let a tile and its two panels fit the L1 data cache.

    Eigen shortens the blocks, by multiples of 8, to make the last one about as long as the others.
    """
    floats = cache_bytes // np.dtype(np.float32).itemsize
    deepest = (floats - _TILE_ROWS * _TILE_CHANNELS) // (_TILE_ROWS + _TILE_CHANNELS) // 8 * 8
    whole, rest = divmod(depth, deepest)
    if not (whole and rest):
        return deepest
    return deepest - (deepest - 1 - rest) // (8 * (whole + 1)) * 8


def joined(tree: Tree, accumulators: Sequence[Any]) -> Any:
    """The sum of arrays, or of values in the vector language."""
    if isinstance(tree, int):
        return accumulators[tree]
    return joined(tree[0], accumulators) + joined(tree[1], accumulators)


def ordered_sum(terms: Array, order: SumOrder, start: Array | None = None) -> Array:
    """Sums `[depth, ...]` along the depth. `start` is added after the join and before the tail."""
    count, tail = order.accumulators, order.tail_start(len(terms))
    rounds, extra = divmod(tail, count)
    accumulators = _sum_in_turn(terms[: rounds * count].reshape(rounds, count, *terms.shape[1:]))
    if extra:
        accumulators[:extra] += terms[tail - extra : tail]
    total = joined(order.tree, list(accumulators))
    if start is not None:
        total = start + total
    for term in terms[tail:]:
        total = total + term
    return np.asarray(total)


def _sum_in_turn(terms: Array) -> Array:
    """NumPy adds in order along any axis but the fastest in memory, where it adds pairwise."""
    if terms.size == len(terms) > 0:
        return np.asarray(terms.cumsum(0)[-1] + 0)
    return np.asarray(np.add.reduce(np.ascontiguousarray(terms), initial=0))


def ordered_product(x: Array, matrix: Array, order: SumOrder, start: Array | None = None) -> Array:
    """`[..., depth]` times `[depth, channels]`. `start` broadcasts to the result."""
    out = np.empty((*x.shape[:-1], matrix.shape[1]), np.float32)
    if not out.size:
        return out
    results = out.reshape(-1, matrix.shape[1])
    columns = x.reshape(len(results), len(matrix)).T
    starts = None if start is None else np.broadcast_to(start, out.shape).reshape(results.shape)
    height = max(_TERMS_AT_ONCE // max(matrix.size, matrix.shape[1]), 1)
    for top in range(0, len(results), height):
        rows = slice(top, top + height)
        terms = np.multiply(columns[:, rows, None], matrix[:, None], order="C")
        results[rows] = ordered_sum(terms, order, None if starts is None else starts[rows])
    return out


def eigen_product(x: Array, matrix: Array, rows_at_once: int, gates: int = 1) -> Array:
    """`[..., batch, depth]` times `[depth, channels]`, of which Eigen gets the whole batch or one row.

    The matrix may hold several `gates` side by side, which Eigen multiplies one at a time.
    """
    matrices = matrix.reshape(len(matrix), gates, matrix.shape[1] // gates)
    out = np.zeros((*x.shape[:-1], *matrices.shape[1:]), np.float32)
    for region in eigen_regions(rows_at_once, matrices.shape[2], len(matrix)):
        sums = out[..., region.rows, :, region.channels]
        for first in range(0, len(matrix), region.block):
            part = matrices[first : first + region.block, :, region.channels]
            rows = x[..., region.rows, first : first + region.block]
            sums += ordered_product(rows, part.reshape(len(part), -1), region.order).reshape(sums.shape)
    return out.reshape(*x.shape[:-1], matrix.shape[1])
