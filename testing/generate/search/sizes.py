"""The sizes at which tuned kernels change course.

They take 2, 4, 8 or 16 lanes at a time and finish with a tail, work in blocks of 24 to 512 channels, and
count in 8 or 16 bits.
"""

from functools import lru_cache
from typing import NamedTuple

LARGEST = 66_003
_LANES = 16

# Everyday sizes, in classes that a kernel treats alike: less than a vector, whole vectors, and tails.
_USUAL = (
    (1,),
    (2,),
    (3,),
    (4, 12, 20, 28),
    (5, 6, 7),
    (8, 24),
    (9, 10, 11, 13, 14, 15),
    (16, 32),
    (17, 18, 19, 21, 22, 23, 25, 26, 27, 29, 30, 31, 33, 34, 35),
)
# Each band, with the sizes in it that lie on or beside a limit.
_EDGES = {
    range(1, 2): (1,),
    range(2, 5): (2, 3, 4),
    range(5, 9): (5, 6, 7, 8),
    range(9, 17): (9, 11, 12, 15, 16),
    range(17, 33): (17, 20, 23, 24, 25, 31, 32),
    range(33, 65): (33, 36, 40, 47, 48, 49, 63, 64),
    range(65, 129): (65, 66, 72, 80, 95, 96, 97, 124, 125, 127, 128),
    range(129, 257): (129, 130, 132, 144, 160, 192, 193, 248, 249, 255, 256),
    range(257, 1025): (257, 258, 260, 272, 288, 384, 511, 512, 513, 528, 1001, 1023, 1024),
    range(1025, 8193): (1025, 1027, 1280, 2047, 2048, 2049, 2064, 4095, 4096, 4097, 4100),
    range(8193, 65537): (16385, 32767, 32768, 32769, 32784, 65535, 65536),
    range(65537, LARGEST + 1): (65537, 65552, LARGEST),
}


class SizeRange(NamedTuple):
    """How large one size usually is, and how far the search stretches it."""

    least: int
    usual: int  # how many sizes, from the least on, are everyday ones
    most: int
    step: int = 1  # every size is a multiple of it
    ones: int = 1  # the weight of the least size, which fast paths often ask for

    @lru_cache(4096)  # noqa: B019 - it is a small value
    def classes(self) -> list[tuple[int, ...]]:
        inside = (
            tuple((self.least - 1 + n) * self.step for n in sizes if n <= self.usual) for sizes in _USUAL
        )
        first, *others = filter(None, inside)
        # Real layers mostly have whole vectors, and the fastest paths ask for them.
        whole = [sizes for sizes in others if all(n % _LANES == 0 for n in sizes)]
        return [*[first] * self.ones, *others, *whole]

    @lru_cache(4096)  # noqa: B019
    def edges(self, most: int = LARGEST) -> list[tuple[int, ...]]:
        """Those beyond the usual sizes, by band."""
        low, high = (self.least + self.usual) * self.step, min(most, self.most)
        inside = (tuple(n for n in sizes if low <= n <= high) for sizes in _EDGES.values())
        return [sizes for sizes in inside if sizes]

    @lru_cache(4096)  # noqa: B019
    def bands(self) -> list[range]:
        aimed = [n for sizes in (*self.classes(), *self.edges()) for n in sizes]
        return [band for band in _EDGES if any(n in band for n in aimed)]


def classes_within(allowed: range) -> list[tuple[int, ...] | range]:
    """The ends of a user's range, the edges inside it by band, and the whole of it."""
    inside = (tuple(n for n in sizes if n in allowed) for sizes in _EDGES.values())
    return [(allowed[0], allowed[-1]), *filter(None, inside), allowed]


def halved(size: int) -> int:
    """A smaller size, with the same tail after vectors of 16 or of 4 where there is room for one."""
    for lanes in (16, 4):
        if size > 2 * lanes:
            return max(size // (2 * lanes), 1) * lanes + size % lanes
    return size - 4 if size > 5 else size - 1
