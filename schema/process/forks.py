"""Keeps a fork from copying a lock that another thread holds, which would hang the child."""

import os
import time
from _thread import RLock, get_ident
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

__all__ = ["cached_property", "delays_forks"]

P = ParamSpec("P")
T = TypeVar("T")
_TIMEOUT = 10  # seconds. A busy thread may be waiting for a lock that another library's fork hook has taken.
_gate = RLock()  # held during a fork
_busy: set[int] = set()  # the threads that a fork waits for


def delays_forks(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that imports a module or calls LLVM. Any number of threads may be in such calls."""

    @wraps(function)
    def delaying(*args: P.args, **kwargs: P.kwargs) -> T:
        thread = get_ident()
        if thread in _busy:
            return function(*args, **kwargs)
        try:
            with _gate:
                _busy.add(thread)
            return function(*args, **kwargs)
        finally:
            _busy.discard(thread)

    return delaying


def _close_gate() -> None:
    """The gate stays open while the fork waits, as a busy thread may need one that has yet to pass it."""
    deadline = time.monotonic() + _TIMEOUT
    _gate.acquire()
    while _busy - {get_ident()} and time.monotonic() < deadline:
        _gate.release()
        time.sleep(0.001)
        _gate.acquire()


def _open_gate_in_child() -> None:
    _busy.intersection_update({get_ident()})
    _gate.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_gate, after_in_parent=_gate.release, after_in_child=_open_gate_in_child)

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:  # noqa: N801
        """As in Python 3.12. The one in 3.11 holds a lock that all instances share."""

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))
