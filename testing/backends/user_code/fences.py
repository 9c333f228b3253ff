"""Inputs that lie against a guard page, so that a read past either end crashes the worker."""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from oneop.testing.backends.backend import BackendError
from oneop.testing.backends.worker import Worker

if TYPE_CHECKING:  # a worker starts much sooner without it
    from oneop.schema.values import Array

Reply = TypeVar("Reply")
_GUARD = 1 << 16  # bytes: whole pages on any system, and wider than most rows
_ALIGNMENT = 16
_FILLER = 0xA5  # beside the other end. A read there that matters changes the result.
_NO_ACCESS = 1 if sys.platform == "win32" else 0


class Fence(NamedTuple):
    at_end: bool  # or at the start
    slack: int = 0  # bytes that may be read past the end
    only: str | None = None  # the name of the one array to fence

    def copy(self, name: str, array: Array) -> Array:
        if array.dtype.hasobject or self.only not in (None, name):
            return np.array(array)
        size = -(-(array.nbytes + self.slack + _ALIGNMENT) // mmap.PAGESIZE) * mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, _GUARD + size + _GUARD), np.uint8)
        inside = memory[_GUARD:-_GUARD]
        inside.fill(_FILLER)
        _forbid(memory[:_GUARD])
        _forbid(memory[-_GUARD:])
        start = size - array.nbytes - self.slack if self.at_end else 0
        # Aligning it to a vector would hide the commonest fault, a whole load on a tail.
        start -= start % (_ALIGNMENT if self.slack >= _ALIGNMENT else array.itemsize)
        fenced = inside[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        fenced[...] = array
        return fenced


def _forbid(pages: Array) -> None:
    where = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.size)
    if sys.platform == "win32":
        is_done = ctypes.windll.kernel32.VirtualProtect(*where, _NO_ACCESS, ctypes.byref(ctypes.c_ulong()))
    else:
        is_done = ctypes.pythonapi.mprotect(*where, _NO_ACCESS) == 0
    if not is_done:
        raise MemoryError("cannot make a guard page")


def copy_of(name: str, array: Array, fence: Fence | None) -> Array:
    return fence.copy(name, array) if fence else np.array(array)


class Prober:
    """Makes a call with its arrays fenced at their ends, and again at their starts."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        # What the last crash needed. Trying that first spares the shrinker a restart of the worker.
        self._suspects: list[Fence] | None = None

    def __call__(self, call: Callable[[Fence | None], Reply], arrays: Collection[str], slack: int) -> Reply:
        if self._suspects is not None:
            self._blame(call, [x._replace(slack=slack * x.at_end) for x in self._suspects])
        results = []
        for fence in (Fence(True, slack), Fence(False)):
            try:
                results.append(call(fence))
            except BackendError as error:
                if error.kind == "crash":
                    self._suspects = []
                    self._blame(call, [fence._replace(only=array) for array in arrays])
                    self._suspects = None  # it did not recur, so an earlier call may have caused it
                    self._worker.stop()
                raise
        return results[0]

    def _blame(self, call: Callable[[Fence | None], object], fences: Sequence[Fence]) -> None:
        call(None)  # a crash here has nothing to do with the fences
        for fence in fences:
            try:
                call(fence)
            except BackendError as error:
                self._suspects = [fence]
                raise self._overread(fence) if error.kind == "crash" else error from None

    def _overread(self, fence: Fence) -> BackendError:
        place = "past the end" if fence.at_end else "before the start"
        far = f"more than {fence.slack:,} bytes " if fence.slack else ""
        message = f"{self._worker.name} reached {far}{place} of {fence.only}, into a guard page"
        advice = ["If reading a few bytes further is by design, give overread_bytes in a contract."]
        return BackendError(message, kind="overread", cause=place, details=advice * fence.at_end)
