"""Holds off Python's cycle collector while a model's many objects are made."""

import gc
import os
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_MANY_OBJECTS = 10_000
_is_paused = False


def pauses_collector(function: Callable[P, T]) -> Callable[P, T]:
    """They all survive, so searching them again and again would take a third of a large model's start."""

    @wraps(function)
    def paused(*args: P.args, **kwargs: P.kwargs) -> T:
        global _is_paused
        if not gc.isenabled():
            return function(*args, **kwargs)
        try:
            _is_paused = True
            gc.disable()
            return function(*args, **kwargs)
        finally:
            gc.enable()
            _is_paused = False
            if gc.get_count()[0] > _MANY_OBJECTS:
                gc.collect(1)  # one search now spares the caller two, in whatever it does next

    return paused


def _resume_in_child() -> None:
    """The thread that would have resumed it may not exist here."""
    global _is_paused
    if _is_paused:
        gc.enable()
        _is_paused = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)
