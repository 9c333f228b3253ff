"""Buffers between guard bytes, which show a kernel's writes out of bounds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from oneop.schema.errors import UsageError
from oneop.schema.wording import counted

if TYPE_CHECKING:  # a worker starts much sooner without it
    from oneop.schema.values import Array

_ALIGNMENT = 64
_UNWRITTEN = 0x5A  # as a float it is huge, so it never passes for a zero
# The bytes vary, so that no run of one value goes unseen, and avoid the codes of 0 and of saturation.
_GUARD = (0x81 + np.arange(1 << 16) * 37 % 113).astype(np.uint8)


class GuardedBuffer(NamedTuple):
    array: Array
    before: Array
    after: Array

    def damage(self) -> str:
        """Where it was overrun, or "" if its guards are whole."""
        before, after = (np.flatnonzero(side != _GUARD) for side in (self.before, self.after))
        buffer = f"a guarded buffer, {self.array.dtype}{list(self.array.shape)}"
        if after.size:
            return f"past the end of {buffer}, by {counted(after[-1] + 1, 'byte')}"
        if before.size:
            return f"before the start of {buffer}, by {counted(_GUARD.size - before[0], 'byte')}"
        return ""


_watched: ContextVar[list[GuardedBuffer] | None] = ContextVar("watched", default=None)


def guarded(shape: int | Sequence[int] | Array, dtype: DTypeLike) -> Array:
    """An output or scratch array for a function under test. A write just outside it is a failure.

    It is aligned to 64 bytes and filled with 0x5A, so that values which are never written show too.
    """
    sizes, dtype = np.ravel(shape).tolist(), np.dtype(dtype)
    if dtype.hasobject or not all(isinstance(size, int) and size >= 0 for size in sizes):
        raise UsageError(f"a guarded buffer needs whole sizes and a type of numbers; got {sizes}, {dtype}")
    length = math.prod(sizes) * dtype.itemsize
    memory = np.full(length + 2 * _GUARD.size + _ALIGNMENT, _UNWRITTEN, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT + _GUARD.size
    before, after = memory[start - _GUARD.size : start], memory[start + length :][: _GUARD.size]
    before[:] = after[:] = _GUARD
    array = memory[start : start + length].view(dtype).reshape(sizes)
    if (buffers := _watched.get()) is None:
        raise UsageError("call guarded() inside the function under test, whose return checks the guards")
    buffers.append(GuardedBuffer(array, before, after))
    return array


@contextmanager
def watching() -> Iterator[list[GuardedBuffer]]:
    """Collects the buffers that `guarded` makes meanwhile."""
    buffers: list[GuardedBuffer] = []
    token = _watched.set(buffers)
    try:
        yield buffers
    finally:
        _watched.reset(token)
