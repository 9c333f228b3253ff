"""Places blocks of memory in one arena, so that blocks alive at the same time never overlap.

The largest block goes first, and each takes the lowest gap among the blocks that are placed and
alive with it. If that ends well above the peak of live bytes, other orders are tried: by first use,
by length of life, and each of these with the blocks that ended too high moved to the front.

That takes time for each pair of blocks that are alive together. A graph with millions of such pairs is
planned in one sweep through its steps instead, as an allocator would.
"""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from oneop.kernels.machine.pages import ALIGNMENT
from oneop.schema.records import dataclass

_GOOD_ENOUGH = 1.04  # times the peak of live bytes
_MOST_PLANS = 15
_MOST_PAIRS = 10**6


@dataclass(eq=False)
class Block:
    """Bytes that are in use from step `first` to step `last`, both included."""

    size: int
    first: int
    last: int
    offset: int = 0

    @property
    def alignment(self) -> int:
        return ALIGNMENT if self.size >= 16 * ALIGNMENT else 16  # padding would dwarf a small block

    @property
    def padded(self) -> int:
        return self.size + -self.size % self.alignment


Spans = dict[Block, tuple[int, int]]  # where each starts and stops
Neighbours = dict[Block, list[Block]]  # those that are alive with it


def peak_bytes(blocks: Iterable[Block]) -> int:
    """The most bytes alive at once: no plan can be smaller."""
    changes = sorted(change for b in blocks for change in ((b.first, b.size), (b.last + 1, -b.size)))
    return max(accumulate(size for _, size in changes), default=0)


def place(blocks: Sequence[Block]) -> int:
    """Sets every block's offset, and gives the size of the arena."""
    if not blocks or max(b.first for b in blocks) <= min(b.last for b in blocks):  # all are alive together
        height = 0
        for block in sorted(blocks, key=lambda block: -block.size):
            block.offset, height = height, height + block.padded
        return height
    if _pairs(blocks) > _MOST_PAIRS:
        return _sweep(blocks)
    goal = _GOOD_ENOUGH * peak_bytes(Block(b.padded, b.first, b.last) for b in blocks)
    plans = []
    for plan in _plans(blocks, goal):
        plans.append(plan)
        if _height(plan) <= goal:
            break
    best = min(plans, key=_height)
    for block, (offset, _) in best.items():
        block.offset = offset
    return _height(best)


def _plans(blocks: Sequence[Block], goal: float) -> Iterator[Spans]:
    by_size = sorted(blocks, key=lambda block: -block.size)
    by_use, by_life = sorted(by_size, key=lambda b: b.first), sorted(by_size, key=lambda b: b.first - b.last)
    orders, neighbours = deque([by_size, by_use, by_life]), _neighbours(blocks)
    for _ in range(_MOST_PLANS):
        spans = _lowest_gaps(orders.popleft(), neighbours)
        yield spans
        orders.append(sorted(spans, key=lambda block: spans[block][1] <= goal))


def _height(spans: Spans) -> int:
    return max([stop for _, stop in spans.values()], default=0)


def _neighbours(blocks: Sequence[Block]) -> Neighbours:
    neighbours: Neighbours = {}
    alive: list[Block] = []
    for block in sorted(blocks, key=lambda block: block.first):
        alive = [other for other in alive if other.last >= block.first]
        neighbours[block] = alive.copy()
        for other in alive:
            neighbours[other].append(block)
        alive.append(block)
    return neighbours


def _lowest_gaps(blocks: Sequence[Block], neighbours: Neighbours) -> Spans:
    """Where the blocks go when they are placed in this order."""
    spans: Spans = {}
    for block in blocks:
        offset, size, alignment = 0, block.padded, block.alignment
        for start, stop in sorted(filter(None, map(spans.get, neighbours[block]))):
            if start - offset >= size:
                break
            if stop > offset:
                offset = stop + -stop % alignment
        spans[block] = offset, offset + size
    return spans


def _pairs(blocks: Sequence[Block]) -> int:
    """How many pairs of blocks are alive together."""
    firsts, lasts = sorted(block.first for block in blocks), sorted(block.last for block in blocks)
    return sum(earlier - bisect_left(lasts, first) for earlier, first in enumerate(firsts))


def _sweep(blocks: Sequence[Block]) -> int:
    """Each block takes the smallest gap that fits when it is first used."""
    ending, heap = deque(sorted(blocks, key=lambda block: block.last)), _Heap()
    for block in sorted(blocks, key=lambda block: (block.first, -block.size)):
        while ending[0].last < block.first:
            done = ending.popleft()
            heap.free(done.offset, done.offset + _rounded(done.size))
        block.offset = heap.take(_rounded(block.size))
    return heap.height


def _rounded(size: int) -> int:
    return max(size + -size % ALIGNMENT, ALIGNMENT)


class _Heap:
    def __init__(self) -> None:
        self.height = 0
        self._gaps: list[tuple[int, int]] = []  # the size and start of each, in order
        self._stops: dict[int, int] = {}  # by start
        self._starts: dict[int, int] = {}  # by stop

    def take(self, size: int) -> int:
        fitting = bisect_left(self._gaps, (size, 0))
        top = self._starts.get(self.height, self.height)
        start = self._gaps[fitting][1] if fitting < len(self._gaps) else top
        stop = self._remove(start)
        if start + size < stop:
            self.free(start + size, stop)
        self.height = max(self.height, start + size)
        return start

    def free(self, start: int, stop: int) -> None:
        if start in self._starts:
            start = self._starts[start]
            self._remove(start)
        stop = self._remove(stop)
        self._stops[start], self._starts[stop] = stop, start
        insort(self._gaps, (stop - start, start))

    def _remove(self, start: int) -> int:
        """Forgets the gap that starts here, if there is one, and gives where it stops."""
        stop = self._stops.pop(start, start)
        if stop > start:
            del self._starts[stop], self._gaps[bisect_left(self._gaps, (stop - start, start))]
        return stop
