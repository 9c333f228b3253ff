"""One call of a user's function, here or in a worker, with whatever goes wrong as a `BackendError`."""

from __future__ import annotations

import difflib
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


def call(
    function: Callable[..., Any], name: str, parameters: dict[str, Any], operands: Sequence[Array | None]
) -> list[Array]:
    p = SimpleNamespace(**parameters)
    try:
        with watching() as buffers:
            results = function(p, *operands)
        arrays = [np.asarray(result) for result in (results if isinstance(results, tuple) else (results,))]
    except NotImplementedError as error:
        raise DeclinedError(f"{name} does not take it{f': {error}' if str(error) else ''}") from error
    except (Exception, SystemExit) as error:  # a fault in the user's code is a finding
        raise _raised(error, name, p, len(operands)) from error
    for buffer in buffers:
        if damage := buffer.damage():
            raise BackendError(f"{name} wrote {damage}", kind="overrun", cause=damage.split()[0])
    return arrays


def _raised(error: BaseException, name: str, p: SimpleNamespace, operand_count: int) -> BackendError:
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    details = "".join(traceback.format_list(frames[-_FRAMES:])).splitlines()
    if _is_caught_crash(error):
        return BackendError(f"{name} crashed{place}: {error}", kind="crash", cause="", details=details)
    if isinstance(error, AttributeError) and error.obj is p:
        close = difflib.get_close_matches(error.name or "", vars(p), 1)
        details += [f"Did you mean p.{key}?" for key in close]
        details.append(f"For this model, p has: {', '.join(sorted(vars(p)))}")
    elif isinstance(error, TypeError) and not frames:
        details.append(f"It was called with p and {operand_count} operand{'s' * (operand_count != 1)}.")
    type_name = type(error).__name__
    message = f"{name} raised {type_name}{place}{f': {error}' if str(error) else ''}"
    return BackendError(message, kind="exception", cause=type_name + place, details=details)


def _is_caught_crash(error: BaseException) -> bool:
    """On Windows, ctypes turns a crash in C code into an OSError, with a text or with the status."""
    status = (getattr(error, "winerror", None) or 0) % 2**32
    return type(error) is OSError and (str(error).startswith("exception: ") or status >= WINDOWS_CRASHES)
