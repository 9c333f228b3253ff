"""Zeroed memory for kernels: aligned for vectors, and on huge pages where that pays."""

import ctypes

import numpy as np

from oneop.schema.values import Array

ALIGNMENT = 64
_HUGE_PAGE = 2 << 20
_SLAB = 16 << 20  # NumPy asks Linux for huge pages for such an array, and only those in use take memory
_FIRST_BYTES = 512 << 10  # a model with less is not worth clearing a huge page for


def aligned_bytes(count: int, alignment: int = ALIGNMENT) -> Array:
    memory = np.zeros(count + alignment, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % alignment
    return memory[start : start + count]


class Slabs:
    """Lays packed weights end to end. Huge pages take fewer faults, and fewer misses when streamed."""

    def __init__(self) -> None:
        self._free: Array = np.empty(0, np.uint8)
        self._taken = 0

    def take(self, count: int) -> Array:
        self._taken += count
        if self._taken < _FIRST_BYTES or count > _SLAB // 4:
            return aligned_bytes(count)
        if count > len(self._free):
            self._free = aligned_bytes(_SLAB, _HUGE_PAGE)
        piece, self._free = self._free[:count], self._free[count + -count % ALIGNMENT :]
        return piece
