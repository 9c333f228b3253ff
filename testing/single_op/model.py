"""A model of one operator, built in a line and called like a function."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.kernels.registry import Key, key_of
from oneop.schema.atomic import write_atomically
from oneop.schema.builder import Wire
from oneop.schema.errors import UsageError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.spec import Spec
from oneop.testing.building.graph_builder import Built, GraphBuilder, Outputs
from oneop.testing.building.operands import definition_for, in_order

from .callable_model import CallableModel
from .harness import harness
from .runners import FinishedModel, InterpreterRunner

if TYPE_CHECKING:
    from oneop.testing.backends.choosing import Implementation


class SingleOpModel(Built, CallableModel):
    """An operand is a spec (an input), an array or a spec with values (a constant), or None (omitted).

    Operands may be given by keyword, and the other keywords are the operator's options: `oneop ops NAME`
    shows both. `target` is one of oneop's, by default "reference", another runtime such as "litert" or
    "tflm", or any object with `compile(model: bytes)`.
    """

    _check = True

    @keeps_subnormals
    def __init__(
        self,
        op: Key,
        *operands: Any,
        output: Outputs = None,
        in_place: int | str | None = None,
        target: "Implementation | None" = None,
        rounding: RoundingChoice = "litert",
        floats: str = "exact",
        intermediates: Sequence[Spec] = (),
        custom_options: bytes | Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self._run_on(target, floats)
        op, graph = key_of(op), GraphBuilder(rounding=rounding, check=self._check)
        ordered, options = in_order(op, operands, options)
        operands = tuple(Spec.of(x) if isinstance(x, str) else x for x in ordered)
        outputs = graph._add(op, operands, options, "output", output, intermediates, custom_options)
        outputs = (outputs,) if isinstance(outputs, Wire) else outputs
        graph.output(*outputs)
        indices, definition = graph._graph.operators[0].inputs, definition_for(op, options)
        roles = definition.signature.inputs.names(len(indices)) if definition else range(len(indices))
        names = {index: str(role) for index, role in zip(indices, roles, strict=True)}
        aliases = {}
        if in_place is not None:
            given = {
                key: indices[k] for k, x in enumerate(operands) if x is not None for key in (k, roles[k])
            }
            if in_place not in given or not outputs:
                raise UsageError(f"in_place={in_place!r} names no operand of {op}, which has {len(operands)}")
            aliases = {outputs[0].index: given[in_place]}
        self._model = FinishedModel(
            tables=graph._model,
            inputs={names[wire.index]: wire.spec for wire in graph.inputs},
            outputs=[wire.spec for wire in outputs],
            rounding=rounding,
            floats=floats,
            aliases=aliases,
        )
        if aliases:  # an impossible request is refused at once
            runner = self._runner()
            assert isinstance(runner, InterpreterRunner)
            runner.interpreter.allocate_tensors()

    @classmethod
    def unchecked(cls, op: Key, *operands: Any, **keywords: Any) -> Self:
        """A model that is written even if it is invalid, for testing that a runtime refuses it."""
        model = cls.__new__(cls)
        model._check = False
        cls.__init__(model, op, *operands, **keywords)
        return model

    def __repr__(self) -> str:
        model = self._model
        return (
            f"<SingleOpModel {model.ops[0]}: {list(model.inputs.values())!r:.200} -> {model.outputs!r:.200}>"
        )

    def to_bytes(self) -> bytes:
        harness.record_model()
        return self._model.content

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, [self.to_bytes()])

    def _finished(self) -> FinishedModel:
        return self._model
