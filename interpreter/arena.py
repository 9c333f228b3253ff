"""Places blocks of memory in one arena, so that blocks alive at the same time never overlap.

The largest block goes first, and each takes the lowest gap among the blocks that are placed and
alive with it. If that leaves waste, the order of first use is tried too, and the smaller plan wins.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from ..kernels.scratch import ALIGNMENT


@dataclass(eq=False)
class Block:
    """Bytes that are in use from step `first` to step `last`, both included."""

    size: int
    first: int
    last: int
    offset: int = 0

    @property
    def padded(self) -> int:
        return self.size + -self.size % (ALIGNMENT if self.size >= 16 * ALIGNMENT else 16)


def peak_bytes(blocks: Iterable[Block]) -> int:
    """The most bytes alive at once: no plan can be smaller."""
    changes = sorted(change for b in blocks for change in ((b.first, b.size), (b.last + 1, -b.size)))
    return max(accumulate(size for _, size in changes), default=0)


def place(blocks: Sequence[Block]) -> int:
    """Sets every block's offset, and gives the size of the arena."""
    by_size = sorted(blocks, key=lambda block: -block.size)
    if not blocks or max(b.first for b in blocks) <= min(b.last for b in blocks):
        offsets = [0, *accumulate(block.padded for block in by_size)]
        order = by_size
    else:
        plans = [(_lowest_gaps(by_size), by_size)]
        if plans[0][0][-1] > 1.05 * peak_bytes(blocks):
            by_use = sorted(by_size, key=lambda block: block.first)
            by_life = sorted(by_size, key=lambda block: block.first - block.last)
            plans += [(_lowest_gaps(order), order) for order in (by_use, by_life)]
        offsets, order = min(plans, key=lambda plan: plan[0][-1])
    for block, offset in zip(order, offsets, strict=False):
        block.offset = offset
    return offsets[-1]


def _lowest_gaps(blocks: Sequence[Block]) -> list[int]:
    """Each block's offset when they are placed in this order, and last the size of the arena."""
    firsts, lasts = np.array([(block.first, block.last) for block in blocks], np.int32).T.copy()
    starts, stops = np.zeros((2, len(blocks)), np.int64)
    for i, block in enumerate(blocks):
        alive = np.flatnonzero((firsts[:i] <= block.last) & (lasts[:i] >= block.first))
        alive = alive[np.argsort(starts[alive])]
        free_from = np.concatenate(([0], np.maximum.accumulate(stops[alive])))
        free_from += -free_from % (ALIGNMENT if block.size >= 16 * ALIGNMENT else 16)
        fits = np.append(starts[alive] - free_from[:-1] >= block.padded, True)
        starts[i] = free_from[fits.argmax()]
        stops[i] = starts[i] + block.padded
    return [*starts.tolist(), int(stops.max())]
