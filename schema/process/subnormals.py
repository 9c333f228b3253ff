"""Keeps results independent of flush-to-zero, which loading any library built with `-Ofast` turns on.

The mode belongs to a thread, and affects Python's floats, NumPy and compiled code alike, even in comparisons.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
SMALLEST_NORMAL = sys.float_info.min  # half of it is 0 in a thread that flushes
_FENV_BYTES = 64  # more than any system's fenv_t


def keeps_subnormals(function: Callable[P, T]) -> Callable[P, T]:
    """Runs the function in C's default floating-point environment, and then restores the caller's."""

    @wraps(function)
    def unflushed(*args: P.args, **kwargs: P.kwargs) -> T:
        if SMALLEST_NORMAL * 0.5:
            return function(*args, **kwargs)
        (library, default), callers = _c_library(), ctypes.create_string_buffer(_FENV_BYTES)
        library.fegetenv(callers)
        restore = partial(library.fesetenv, callers)
        try:
            library.fesetenv(default)
            return function(*args, **kwargs)
        finally:
            restore()

    return unflushed


@cache
def _c_library() -> tuple[ctypes.CDLL, object]:
    """The library that has `fesetenv`, and the value of its macro `FE_DFL_ENV`."""
    if sys.platform == "win32":
        return ctypes.CDLL("ucrtbase"), (ctypes.c_uint32 * 2)(0x3F00003F, 0)  # all exceptions are masked
    library = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return library, ctypes.byref(ctypes.c_char.in_dll(library, "_FE_DFL_ENV"))
    return library, ctypes.c_void_p(-1)
