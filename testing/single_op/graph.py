"""The builder that users hold, which can be called like a one-op model."""

from typing import TYPE_CHECKING, Any

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.schema.errors import UsageError
from oneop.schema.reader import load
from oneop.testing.building import graph_builder

from .callable_model import CallableModel
from .harness import harness
from .runners import FinishedModel

if TYPE_CHECKING:
    from oneop.testing.backends.choosing import Implementation


class GraphBuilder(graph_builder.GraphBuilder, CallableModel):
    """A graph of several operators. Tensors are wired by the `Wire` that made them, or by name.

    Call it to run it as built so far; adding to it starts its state anew. `target`, `rounding` and `floats`
    are as for `SingleOpModel`. With `check=False`, an operator that prepare refuses is written all the same.
    """

    def __init__(
        self,
        name: str = "main",
        *,
        rounding: RoundingChoice = "litert",
        check: bool = True,
        target: "Implementation | None" = None,
        floats: str = "exact",
    ) -> None:
        super().__init__(name, rounding=rounding, check=check)
        self._run_on(target, floats)
        self._how: dict[str, Any] = {"rounding": rounding, "floats": floats}
        self._last: tuple[object, FinishedModel] | None = None

    def __repr__(self) -> str:
        graph, wires = self._graph, list(self._wires.values())
        inputs, outputs = ([wires[i].spec for i in ends] for ends in (graph.inputs, graph.outputs))
        return f"<GraphBuilder, {len(graph.operators)} operators: {inputs!r:.200} -> {outputs!r:.200}>"

    def to_bytes(self) -> bytes:
        harness.record_model()
        return super().to_bytes()

    def _finished(self) -> FinishedModel:
        graph = self._graph
        if not graph.outputs and graph.operators and graph.operators[-1].outputs:
            raise UsageError("the graph has no outputs yet; name them with graph.output(...)")
        # A builder only grows, so its sizes tell whether it has changed.
        sizes = [len(x) for x in (graph.tensors, graph.operators, graph.outputs, self._model.signature_defs)]
        if self._last is None or self._last[0] != sizes:
            wires = list(self._wires.values())
            inputs = {wire.name: wire.spec for wire in self.inputs}
            outputs = [wires[index].spec for index in graph.outputs]
            self._last = (
                sizes,
                FinishedModel(tables=load(self.to_bytes()), inputs=inputs, outputs=outputs, **self._how),
            )
        return self._last[1]
