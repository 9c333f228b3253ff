"""Inputs that lie against a guard page, so that a read past either end crashes the worker."""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from .backend import BackendError

if TYPE_CHECKING:  # a worker starts much sooner without it
    from oneop.schema.values import Array

Result = TypeVar("Result")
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

    def __init__(self, name: str) -> None:
        self._name = name
        self._has_crashed = False  # then it probes one array at a time, which spares a restart of the worker

    def __call__(self, call: Callable[[Fence | None], Result], arrays: Collection[str], slack: int) -> Result:
        fences, crash = (Fence(True, slack), Fence(False)), None
        if not self._has_crashed:
            try:
                return [call(fence) for fence in fences][0]  # noqa: RUF015 - both calls count
            except BackendError as error:
                if error.kind != "crash":
                    raise
                self._has_crashed, crash = True, error
        unfenced = call(None)  # a crash here has nothing to do with the fences
        for fence in fences:
            for array in arrays:
                try:
                    call(fence._replace(only=array))
                except BackendError as error:
                    raise self._overread(fence, array) if error.kind == "crash" else error from None
        if crash:
            raise crash
        return unfenced

    def _overread(self, fence: Fence, array: str) -> BackendError:
        place = "past the end" if fence.at_end else "before the start"
        far = f"more than {fence.slack:,} bytes " if fence.slack else ""
        message = f"{self._name} reached {far}{place} of {array}, into a guard page"
        advice = ["If reading a few bytes further is by design, give overread_bytes in a contract."]
        return BackendError(message, kind="overread", cause=place, details=advice * fence.at_end)
