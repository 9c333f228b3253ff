"""A user's Python function as a backend, in this process or in a worker."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.schema.errors import UsageError
from oneop.schema.values import Array
from oneop.testing.tracing.parameters import operand_names, parameters_of
from oneop.testing.tracing.runs import Trace

from .backend import TIMEOUT, Backend, BackendError, DeclinedError, Session
from .calling import call
from .worker import Worker


@dataclass(frozen=True)
class Isolated:
    function: Callable[..., Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def isolated(function: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a function to be run in a worker process, where a crash or a hang is only a failure.

    The worker gets a copy of the function, with its closure and the globals that it uses.
    """
    if not callable(function):
        raise UsageError(f"isolated() takes a function; got {function!r:.80}")
    return Isolated(function)


class FunctionBackend(Backend):
    """`function(parameters, *operands)` for a model of one operator. It gives the outputs' stored codes."""

    def __init__(self, function: Callable[..., Any], rounding: RoundingChoice) -> None:
        self.name = getattr(_unwrapped(function), "__name__", "the function")
        self._function, self._rounding = function, rounding
        self._operands_needed = _required_arguments(function) - 1

    def open(self, content: bytes) -> Session:
        trace = Trace(content, rounding=self._rounding)

        def run(inputs: Sequence[Array], like: Sequence[Array]) -> Sequence[Array]:
            if len(trace.graph.ops) != 1:
                raise DeclinedError(f"{self.name} takes one operator at a time")
            trace.run(inputs)
            return self.repeat(trace, like)

        return run

    def repeat(self, trace: Trace, like: Sequence[Array]) -> list[Array]:
        """Calls the function on the operands of the trace's last run."""
        (task,) = trace.graph.tasks
        operands = trace.operands(task)
        named: dict[str, Any] = dict.fromkeys(task.definition.signature.inputs.fixed)  # None if omitted
        named |= zip(operand_names(task)[0], operands, strict=True)
        # A file may leave out its last optional operands, where another lists them as omitted.
        operands += [None] * (min(self._operands_needed, len(named)) - len(operands))
        results = self._call(named | parameters_of(task), operands)
        if len(results) != len(like):
            raise BackendError(f"{self.name} returned {len(results)} arrays for {len(like)} outputs")
        return [self._stored(result, pattern) for result, pattern in zip(results, like, strict=True)]

    def _call(self, parameters: dict[str, Any], operands: Sequence[Array | None]) -> list[Array]:
        return call(self._function, self.name, parameters, operands)

    def _stored(self, result: Array, pattern: Array) -> Array:
        """Takes a wider type, as NumPy code gives, but hides no value that the output cannot hold."""
        if (result.dtype.kind in "OSUT") != pattern.dtype.hasobject:
            message = f"{self.name} returned {result.tolist()!r:.80} for an output of {pattern.dtype}"
            raise BackendError(message, cause="not numbers")
        with np.errstate(all="ignore"):
            stored = result.astype(pattern.dtype)
        if pattern.dtype.kind in "biu" and (lost := result[stored != result]).size:
            message = f"{self.name} returned {lost[0]}, which {pattern.dtype} cannot hold"
            raise BackendError(message, cause="out of range")
        return stored


class IsolatedBackend(FunctionBackend):
    """The worker is started again whenever it dies."""

    def __init__(self, function: Callable[..., Any], rounding: RoundingChoice, timeout: float) -> None:
        from .pickling import pickled  # it needs an extra

        super().__init__(function, rounding)
        self.timeout = timeout
        self._pickled = pickled(function, self.name, getattr(_unwrapped(function), "__module__", ""))
        self._worker = self._started()

    def _started(self) -> Worker:
        worker = Worker(self.name, "function_worker.py")
        try:
            problem = worker.ask((self.name, self._pickled), TIMEOUT)
        except BackendError as error:
            problem = str(error)
        if problem:
            worker.stop()
            raise UsageError(f"cannot load {self.name} in a worker process: {problem}")
        return worker

    def _call(self, parameters: dict[str, Any], operands: Sequence[Array | None]) -> list[Array]:
        if not self._worker.stop.alive:
            self._worker = self._started()
        reply: list[Array] | BackendError = self._worker.ask((parameters, operands), self.timeout)
        if isinstance(reply, BackendError):
            if reply.kind == "crash":  # it lived on, as on Windows, but its memory may be damaged
                self._worker.stop()
            raise reply
        return reply

    def close(self) -> None:
        self._worker.stop()


def _required_arguments(function: Callable[..., Any]) -> int:
    function = function.function if isinstance(function, Isolated) else function
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # it is not written in Python
        return 0
    return sum(x.kind <= x.POSITIONAL_OR_KEYWORD and x.default is x.empty for x in parameters.values())


def _unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, partial | Isolated):
        function = function.func if isinstance(function, partial) else function.function
    return function
