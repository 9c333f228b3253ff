"""A model of one operator, built in a line and called like a function."""

import os
from typing import Any

import numpy as np

from ..interpreter.interpreter import Interpreter
from ..kernels.registry import Key
from ..kernels.rounding import RoundingChoice
from ..schema.builder import Wire
from ..schema.errors import UsageError
from ..schema.spec import Spec
from ..schema.values import Array
from ..schema.writer import write_atomically
from .graph_builder import GraphBuilder, Outputs
from .matchers import Result


class SingleOpModel:
    """An operand is a spec (an input), an array or a spec with values (a constant), or None (omitted).

    The other keywords are the operator's options. The model always runs from its flatbuffer.
    """

    def __init__(
        self,
        op: Key,
        *operands: Any,
        output: Outputs = None,
        in_place: int | None = None,
        target: str | None = None,
        rounding: RoundingChoice = "litert",
        **options: Any,
    ) -> None:
        graph = GraphBuilder()
        operands = tuple(Spec.of(x) if isinstance(x, str) else x for x in operands)
        outputs = graph.op(op, *operands, output=output, name="output", **options)
        outputs = (outputs,) if isinstance(outputs, Wire) else outputs
        graph.output(*outputs)
        self._inputs = [wire.spec for wire in graph.inputs]
        self._outputs = [wire.spec for wire in outputs]
        self._content = graph.to_bytes()
        self._aliases = {}
        if in_place is not None:
            if in_place not in range(len(operands)) or operands[in_place] is None or not outputs:
                raise UsageError(f"in_place={in_place!r} names no operand of {op}, which has {len(operands)}")
            self._aliases = {outputs[0].index: graph[f"output/input_{in_place}"].index}
        self._target, self._rounding = target or "reference", rounding
        self._interpreter: Interpreter | None = None
        if self._aliases:
            self.interpreter.allocate_tensors()  # refuses an impossible request at once

    @property
    def interpreter(self) -> Interpreter:
        if self._interpreter is None:
            self._interpreter = Interpreter(
                model_content=self._content,
                target=self._target,
                rounding=self._rounding,
                aliases=self._aliases,
            )
            self._interpreter.allocate_tensors()
        return self._interpreter

    def encode(self, *values: Any) -> list[Array]:
        """Values for the inputs, as the arrays that the model takes."""
        if len(values) != len(self._inputs):
            raise UsageError(f"the model has {len(self._inputs)} inputs, {self._inputs}; got {len(values)}")
        values = tuple(
            np.asarray(v).tolist() if isinstance(v, Result) and v.quantization else v for v in values
        )
        values = tuple(np.asarray(v) if isinstance(v, Result) else v for v in values)
        return [
            spec.encode(v, f"input {k}") for k, (spec, v) in enumerate(zip(self._inputs, values, strict=True))
        ]

    def __call__(self, *values: Any) -> Any:
        """Runs the model, and gives a `Result`, or a tuple of them if there is not exactly one output."""
        arrays = self.interpreter.run(*self.encode(*values))
        results = tuple(
            Result(np.asarray(array, spec.dtype), spec.quantization)
            for array, spec in zip(arrays, self._outputs, strict=True)
        )
        return results[0] if len(results) == 1 else results

    def to_bytes(self) -> bytes:
        return self._content

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, [self._content])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_interpreter": None}
