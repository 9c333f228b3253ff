"""A user's kernel, written as a Python function, as a backend."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.schema.values import Array
from oneop.testing.backends.backend import TIMEOUT, Answer, Backend, BackendError, DeclinedError, Invoke
from oneop.testing.backends.in_place import overwritable, require_same
from oneop.testing.backends.worker import Worker
from oneop.testing.models.sources import has_state
from oneop.testing.tracing.parameters import operand_names, parameters_of
from oneop.testing.tracing.runs import Trace

from .calling import KernelRequest, call_kernel
from .fences import Prober


class FunctionBackend(Backend):
    """`function(parameters, *operands)` for a model of one operator. It gives the outputs' stored codes."""

    runs_in_place = True

    def __init__(
        self,
        function: Callable[..., Any] | Worker,
        name: str,
        rounding: RoundingChoice,
        timeout: float = TIMEOUT,
    ) -> None:
        self.name, self._function, self._rounding, self.timeout = name, function, rounding, timeout
        self._probe = Prober(function) if isinstance(function, Worker) else None

    def compile(self, content: bytes) -> Invoke:
        rounding = self.contract.rounding_of(content, self._rounding) if self.contract else self._rounding
        trace = Trace(content, rounding=rounding)
        is_state_hidden = has_state(trace.model) and not any(
            x.declared.is_variable for x in trace.graph.slots
        )
        runs = itertools.count()

        def invoke(inputs: Sequence[Array], _: Sequence[Array]) -> Answer:
            if next(runs) and is_state_hidden:
                raise DeclinedError(
                    "no operand holds its state, so a function cannot follow it over several runs"
                )
            return Answer(self.repeat(trace, trace.run(inputs)))

        return invoke

    def repeat(self, trace: Trace, like: Sequence[Array]) -> list[Array]:
        """Calls the function on the operands of the trace's last run."""
        if len(trace.graph.ops) != 1:
            raise DeclinedError(f"{self.name} takes one operator at a time")
        task = trace.graph.tasks[0]
        operands = dict(zip(operand_names(task)[0], trace.operands(task), strict=True))
        slots = zip(operands, task.inputs, strict=True)
        request = KernelRequest(
            self.name,
            operands,
            parameters_of(task),
            omitted=[name for name in task.definition.signature.inputs.fixed if name not in operands],
            states=[*task.definition.rewrites, *(k for k, x in slots if x and x.declared.is_variable)],
            output=(like[0].shape, like[0].dtype) if like else None,
        )
        if self._probe:
            slack = self.term("overread_bytes", trace.model, 0)
            results = self._probe(
                lambda x: self._call(request._replace(fence=x), like), request.arrays(), slack
            )
        else:
            results = self._call(request, like)
        for position in overwritable(trace, task) if self.term("in_place", trace.model, False) else ():
            name = list(operands)[position]
            require_same(self.name, name, self._call(request._replace(overwritten=name), like), results)
        return results

    def _call(self, request: KernelRequest, like: Sequence[Array]) -> list[Array]:
        if isinstance(self._function, Worker):
            results = self._function.apply(call_kernel, request, timeout=self.timeout)
        else:
            results = call_kernel(self._function, request)
        if len(results) != len(like):
            raise BackendError(f"{self.name} returned {len(results)} arrays for {len(like)} outputs")
        return [self._stored(result, pattern) for result, pattern in zip(results, like, strict=True)]

    def close(self) -> None:
        if isinstance(self._function, Worker):
            self._function.stop()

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
