"""A model of one operator, built in a line and called like a function."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from oneop.interpreter.interpreter import Interpreter
from oneop.kernels.numerics.rounding import RoundingChoice, is_exact
from oneop.kernels.registry import Key, key_of
from oneop.kernels.target import resolve_target
from oneop.schema.atomic import write_atomically
from oneop.schema.builder import Wire
from oneop.schema.errors import PrepareError, UsageError
from oneop.schema.reader import load
from oneop.schema.spec import Spec
from oneop.schema.values import Array, Shape, blank
from oneop.testing.backends.backend import DeclinedError, Session
from oneop.testing.backends.native import RUNTIMES, shared_backend
from oneop.testing.building.graph_builder import Built, GraphBuilder, Outputs
from oneop.testing.building.operands import definition_for, in_order
from oneop.testing.models.sources import has_state
from oneop.testing.values.results import Result

if TYPE_CHECKING:
    from oneop.testing.cases.case import Case, Run


@dataclass
class Harness:
    """What the pytest plugin sets for every model in the process."""

    target: str = "reference"  # for models that name none
    uses: int = 0  # how often that default was taken
    on_invoke: "Callable[[Case], None] | None" = None


harness = Harness()


class SingleOpModel(Built):
    """An operand is a spec (an input), an array or a spec with values (a constant), or None (omitted).

    Operands may be given by keyword, and the other keywords are the operator's options: `oneop ops NAME`
    shows both. The model always runs from its flatbuffer.
    `target` is one of oneop's, by default "reference", or another runtime such as "litert" or "tflm".
    """

    _check = True
    _floats = "exact"  # for a pickle that lacks it

    def __init__(
        self,
        op: Key,
        *operands: Any,
        output: Outputs = None,
        in_place: int | str | None = None,
        target: str | None = None,
        rounding: RoundingChoice = "litert",
        floats: str = "exact",
        intermediates: Sequence[Spec] = (),
        custom_options: bytes | Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if target is not None and target not in RUNTIMES:
            resolve_target(target)
        is_exact(floats)
        graph = GraphBuilder(rounding=rounding, check=self._check)
        ordered, options = in_order(key_of(op), operands, options)
        operands = tuple(Spec.of(x) if isinstance(x, str) else x for x in ordered)
        outputs = graph._add(key_of(op), operands, options, "output", output, intermediates, custom_options)
        outputs = (outputs,) if isinstance(outputs, Wire) else outputs
        graph.output(*outputs)
        self._op, self._content = op, graph.to_bytes()
        self._inputs = [wire.spec for wire in graph.inputs]
        self._outputs = [wire.spec for wire in outputs]
        self._aliases = {}
        if in_place is not None:
            definition = definition_for(key_of(op), options)
            positions: dict[int | str, int] = {k: k for k, x in enumerate(operands) if x is not None}
            if definition:
                positions |= {name: k for name, k in definition.signature.positions.items() if k in positions}
            if in_place not in positions or not outputs:
                raise UsageError(f"in_place={in_place!r} names no operand of {op}, which has {len(operands)}")
            self._aliases = {outputs[0].index: graph[f"output/input_{positions[in_place]}"].index}
        self._target, self._rounding, self._floats = target, rounding, floats
        # By target, as a model that outlives a test may be run on several.
        self._interpreters: dict[str, Interpreter] = {}
        self._sessions: dict[str, Session] = {}
        self._earlier: dict[str, tuple[Run, ...]] = {}
        if self._aliases:
            self.interpreter.allocate_tensors()  # refuses an impossible request at once

    @classmethod
    def unchecked(cls, op: Key, *operands: Any, **keywords: Any) -> Self:
        """A model that is written even if it is invalid, for testing that a runtime refuses it."""
        model = cls.__new__(cls)
        model._check = False
        cls.__init__(model, op, *operands, **keywords)
        return model

    def prepare(self) -> None:
        """Raises `PrepareError` if the target refuses the model. Another runtime also runs it, on ones."""
        target = self.target
        if target not in RUNTIMES:
            # With a free dimension, a refusal would wait for a resize that might mend it.
            content = self._with_input_shapes([spec.shape for spec in self._inputs])
            Interpreter(model_content=content, target=target, rounding=self._rounding).allocate_tensors()
            return
        inputs = [
            blank(x.shape, x.dtype) if x.dtype.hasobject else np.ones(x.shape, x.dtype) for x in self._inputs
        ]
        try:
            shared_backend(target).open(self._content)(inputs, ())
        except DeclinedError as error:
            raise PrepareError(str(error)) from None

    def __repr__(self) -> str:
        return f"<SingleOpModel {self._op}: {self._inputs} -> {self._outputs}>"

    @property
    def target(self) -> str:
        harness.uses += self._target is None
        return self._target or harness.target

    @property
    def interpreter(self) -> Interpreter:
        """oneop's own; on the reference target if the model is run by another runtime."""
        target = "reference" if self.target in RUNTIMES else self.target
        if target not in self._interpreters:
            interpreter = Interpreter(
                model_content=self._content,
                target=target,
                rounding=self._rounding,
                floats=self._floats,
                aliases=self._aliases,
            )
            interpreter.allocate_tensors()
            self._interpreters[target] = interpreter
        return self._interpreters[target]

    def encode(self, *values: Any) -> list[Array]:
        """Values for the inputs, as the arrays that the model takes."""
        if len(values) != len(self._inputs):
            raise UsageError(f"the model has {len(self._inputs)} inputs, {self._inputs}; got {len(values)}")
        return [
            spec.encode(np.asarray(value) if isinstance(value, Result) else value, f"input {k}")
            for k, (spec, value) in enumerate(zip(self._inputs, values, strict=True))
        ]

    def __call__(self, *values: Any) -> Any:
        """Runs the model, and gives a `Result`, or a tuple of them if there is not exactly one output."""
        inputs, target = self.encode(*values), self.target
        arrays = self._invoke(inputs, target)
        if harness.on_invoke:
            harness.on_invoke(self._case(inputs, arrays, target))
        results = tuple(Result(x, spec.quantization) for x, spec in zip(arrays, self._outputs, strict=True))
        return results[0] if len(results) == 1 else results

    def _invoke(self, inputs: Sequence[Array], target: str) -> Sequence[Array]:
        if target not in RUNTIMES:
            return self.interpreter.run(*inputs)
        if target == "tflm" and any(spec.signature is None for spec in self._outputs):
            raise DeclinedError("tflm trusts the shapes in the file, and this output's depends on values")
        if target not in self._sessions:
            # LiteRT prepares at the file's sizes first, and an operator may refuse a free dimension of 1.
            content = (
                self._content if target == "tflm" else self._with_input_shapes([x.shape for x in inputs])
            )
            self._sessions[target] = shared_backend(target).open(content)
        return self._sessions[target](inputs, ())

    def _with_input_shapes(self, shapes: Sequence[Shape]) -> bytes:
        """The file, with its inputs' free dimensions fixed."""
        if all(spec.shape == spec.signature for spec in self._inputs):
            return self._content
        model = load(self._content)
        graph = model.subgraphs[0]
        for index, shape in zip(graph.inputs, shapes, strict=True):
            graph.tensors[index].shape, graph.tensors[index].shape_signature = list(shape), []
        return model.to_bytes()

    def _case(self, inputs: Sequence[Array], outputs: Sequence[Array], target: str) -> "Case":
        from oneop.testing.cases.case import (  # most tests save nothing
            Case,
            Run,
        )

        runs = (*self._earlier.get(target, ()), Run(tuple(inputs), tuple(outputs)))
        self._earlier[target] = runs if has_state(load(self._content)) else ()
        return Case(self._content, runs, self._rounding, f"{self._op} on {target}")

    def to_bytes(self) -> bytes:
        return self._content

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, [self._content])

    def export(self, path: str | os.PathLike[str], *values: Any, **how: Any) -> None:
        """Golden vectors for these values, or for random ones. `how` is as for `oneop.testing.export`."""
        from oneop.testing.cases.exporting import export_run

        export_run(self, path, *values, **{"rounding": self._rounding, "floats": self._floats, **how})

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts from the initial state."""
        return {**self.__dict__, "_interpreters": {}, "_sessions": {}, "_earlier": {}}
