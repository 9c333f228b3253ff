"""One call of a user's code, here or in a worker, with whatever goes wrong as a `BackendError`."""

from __future__ import annotations

import difflib
import inspect
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from .backend import WINDOWS_CRASHES, BackendError, DeclinedError
from .guards import watching

if TYPE_CHECKING:  # a worker starts much sooner without it
    from oneop.schema.values import Array

_FRAMES = 6  # of a traceback, the innermost


def call(function: Callable[..., Any], name: str, *arguments: Any) -> Any:
    try:
        with watching() as buffers:
            result = function(*arguments)
    except NotImplementedError as error:
        reason = " ".join(str(error).split())
        raise DeclinedError(f"{name} does not take it{reason and f': {reason}'}") from error
    except (Exception, SystemExit) as error:  # a fault in the user's code is a finding
        raise _raised(error, name, arguments) from error
    for buffer in buffers:
        if damage := buffer.damage():
            raise BackendError(f"{name} wrote {damage}", kind="overrun", cause=damage.split()[0])
    return result


def call_kernel(
    function: Callable[..., Any],
    name: str,
    parameters: dict[str, Any],
    operands: Sequence[Array | None],
    most_operands: int,
) -> list[Array]:
    """A file may leave out its last optional operands. They are None, unless the function has defaults."""
    omitted = [None] * (min(_arguments_needed(function) - 1, most_operands) - len(operands))
    results = call(function, name, SimpleNamespace(**parameters), *operands, *omitted)
    return as_arrays(results if isinstance(results, tuple) else (results,), name)


def as_arrays(results: Sequence[Any], name: str) -> list[Array]:
    """Copies, as the user's code may write to its buffers again."""
    try:
        arrays = [np.array(result) for result in results]
    except (TypeError, ValueError) as error:
        raise BackendError(f"{name} returned what is no array: {error}", cause="not numbers") from error
    encoded = (np.char.encode(x, "utf-8") if x.dtype.kind == "U" else x for x in arrays)
    return [x.astype(object) if x.dtype.kind == "S" else x for x in encoded]


def _arguments_needed(function: Callable[..., Any]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # it is not written in Python
        return 0
    if any(x.kind == x.VAR_POSITIONAL for x in parameters):
        return sys.maxsize
    return sum(x.kind <= x.POSITIONAL_OR_KEYWORD and x.default is x.empty for x in parameters)


def _raised(error: BaseException, name: str, arguments: Sequence[Any]) -> BackendError:
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    details = "".join(traceback.format_list(frames[-_FRAMES:])).splitlines()
    if _is_caught_crash(error):
        return BackendError(f"{name} crashed{place}: {error}", kind="crash", cause="", details=details)
    p = arguments[0] if arguments and isinstance(arguments[0], SimpleNamespace) else None
    if p and isinstance(error, AttributeError) and error.obj is p:
        close = difflib.get_close_matches(error.name or "", vars(p), 1)
        details += [f"Did you mean p.{key}?" for key in close]
        details.append(f"For this model, p has: {', '.join(sorted(vars(p)))}")
    elif isinstance(error, TypeError) and not frames:
        count = len(arguments) - bool(p)
        given = f"p and {count} operand" if p else f"{count} positional argument"
        details.append(f"It was called with {given}{'s' * (count != 1)}.")
    type_name = type(error).__name__
    message = f"{name} raised {type_name}{place}{f': {error}' if str(error) else ''}"
    return BackendError(message, kind="exception", cause=type_name + place, details=details)


def _is_caught_crash(error: BaseException) -> bool:
    """On Windows, ctypes turns a crash in C code into an OSError, with a text or with the status."""
    status = (getattr(error, "winerror", None) or 0) % 2**32
    return type(error) is OSError and (str(error).startswith("exception: ") or status >= WINDOWS_CRASHES)
