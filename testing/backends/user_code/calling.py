"""One call of a user's code, here or in a worker, with whatever goes wrong as a `BackendError`."""

from __future__ import annotations

import difflib
import inspect
import sys
import traceback
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oneop.schema.errors import UsageError
from oneop.schema.wording import counted
from oneop.testing.backends.backend import WINDOWS_CRASHES, BackendError, DeclinedError, wording

from .fences import Fence, copy_of
from .guards import guarded, watching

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
        raise raised(error, name, arguments) from error
    for buffer in buffers:
        if damage := buffer.damage():
            raise BackendError(f"{name} wrote {damage}", kind="overrun", cause=damage.split()[0])
    return result


class KernelRequest(NamedTuple):
    name: str
    operands: dict[str, Array | None]  # in order
    parameters: dict[str, Any]
    omitted: Sequence[str]  # the last optional operands, which the file leaves out
    states: Collection[str]  # the operands that the operator itself writes to
    output: tuple[tuple[int, ...], np.dtype[Any]] | None  # the first one's shape and type
    fence: Fence | None = None
    overwritten: str | None = None  # the operand whose buffer is the output's

    def arrays(self) -> dict[str, Array]:
        """What a kernel would keep in memory, by the names that a report uses."""
        constants = {f"p.{key}": x for key, x in self.parameters.items() if not key.endswith("_shape")}
        return {name: x for name, x in (self.operands | constants).items() if isinstance(x, np.ndarray)}


class _Parameters(SimpleNamespace):
    __slots__ = ("_output",)  # so that it is not listed among the parameters
    _output: Any

    @cached_property
    def output(self) -> Array:
        """A guarded buffer for the result."""
        return guarded(*self._output)


def call_kernel(function: Callable[..., Any], request: KernelRequest) -> list[Array]:
    """Omitted operands are None, unless they come last and the function has defaults."""
    name, originals = request.name, request.arrays()
    given = {key: copy_of(key, array, request.fence) for key, array in originals.items()}
    operands = {key: given.get(key) for key in request.operands}
    parameters = {key: given.get(f"p.{key}", x) for key, x in request.parameters.items()}
    p = _Parameters(**dict.fromkeys(request.omitted) | operands | parameters)
    p._output = request.output
    if request.overwritten and request.output:
        shape, dtype = request.output
        p.output = given[request.overwritten].reshape(-1).view(dtype).reshape(shape)
    omitted = [None] * min(_arguments_needed(function) - 1 - len(operands), len(request.omitted))
    results = call(function, name, p, *operands.values(), *omitted)
    results = results if isinstance(results, tuple) else (results,)
    if request.overwritten and not (results and np.may_share_memory(results[0], p.output)):
        raise UsageError(f"the contract has in_place, so {name} must write to p.output and return it")
    for key, array in originals.items():
        if key != request.overwritten and key not in request.states:
            _require_unchanged(name, key, given[key], array)
    return as_arrays(results, name)


def _require_unchanged(name: str, key: str, now: Array, before: Array) -> None:
    if now.tobytes() != before.tobytes():
        bytes_changed = np.frombuffer(now.tobytes(), np.uint8) != np.frombuffer(before.tobytes(), np.uint8)
        changed = np.flatnonzero(bytes_changed.reshape(before.size, -1).any(1))
        place = list(map(int, np.unravel_index(changed[0], before.shape)))
        message = f"{name} changed {changed.size:,} of the {before.size:,} values of {key}, first at {place}"
        why = "Another operator may read it again, and on a board a constant lies in flash."
        raise BackendError(message, kind="clobber", cause=key, details=[why])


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


def raised(error: BaseException, name: str, arguments: Sequence[Any]) -> BackendError:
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
        given = f"p and {counted(count, 'operand')}" if p else counted(count, "positional argument")
        details.append(f"It was called with {given}.")
    type_name = type(error).__name__
    message = f"{name} raised {type_name}{place}{f': {error}' if str(error) else ''}"
    cause = f"{type_name}{place}: {wording(str(error))}"
    return BackendError(message, kind="exception", cause=cause, details=details)


def _is_caught_crash(error: BaseException) -> bool:
    """On Windows, ctypes turns a crash in C code into an OSError, with a text or with the status."""
    status = (getattr(error, "winerror", None) or 0) % 2**32
    return type(error) is OSError and (str(error).startswith("exception: ") or status >= WINDOWS_CRASHES)
