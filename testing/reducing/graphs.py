"""Models of any number of operators, as a family of cases."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from oneop.kernels.numerics.rounding import RoundingChoice
from oneop.schema.errors import Error
from oneop.testing.backends.backend import DeclinedError
from oneop.testing.cases.case import Case
from oneop.testing.judging.contracts import TOLERANCE
from oneop.testing.tracing.fed_model import FedModel

from . import graph_operators as operators
from . import graph_tensors as tensors
from .shrinker import Pass
from .tensors import nonzero
from .traced_graph import TracedGraph
from .trials import Family, Trial

_MOST_TITLED = 12  # operators


@dataclass(frozen=True)
class Graphs(Family[FedModel]):
    rounding: RoundingChoice = "litert"
    floats: str = "exact"
    tolerance: float | None = None
    options: dict[str, Any] = field(default_factory=dict, kw_only=True)  # further ones, for the interpreter
    _traced: WeakKeyDictionary[FedModel, TracedGraph] = field(default_factory=WeakKeyDictionary, init=False)

    def traced(self, draft: FedModel) -> TracedGraph:
        if draft not in self._traced:
            options = {"rounding": self.rounding, "floats": self.floats, **self.options}
            self._traced[draft] = TracedGraph.of(draft, options)
        return self._traced[draft]

    def record(self, draft: FedModel) -> Trial[FedModel]:
        """The backend gets the draft's own file, as a fault may depend on anything in it."""
        try:
            graph = self.traced(draft)
        except Error as error:
            raise DeclinedError(f"oneop has no answer under this rounding: {error}") from error
        tolerance = TOLERANCE if self.tolerance is None else self.tolerance
        case = Case(draft.content, graph.runs, self.rounding, tolerance=tolerance)
        return Trial(draft, graph.trace, graph.runs, lambda: case, keeps_file=True)

    def passes(self, first: FedModel) -> Sequence[Pass[FedModel]]:
        """Those that can drop most come first, as the calls may run out."""
        return [
            self._pass("drop runs", operators.run_ranges, operators.with_runs),
            self._pass("drop operators after", operators.tails, operators.without),
            self._pass("drop operators before", operators.heads, operators.without),
            self._pass("take the middle out", operators.blocks, operators.without),
            self._pass("drop outputs", operators.output_groups, operators.without_outputs),
            self._pass("turn branches into constants", operators.blocks, operators.frozen_without),
            self._pass("turn readers into outputs", operators.blocks, operators.exposed_without),
            self._pass("bypass operators", operators.shortcuts, operators.bypassed),
            self._pass("crop tensors", tensors.valid_crops, tensors.with_crop),
            self._pass("clear values", tensors.value_clearings, tensors.with_clearing),
        ]

    def order(self, draft: FedModel) -> tuple[int, ...]:
        """By operators, runs, outputs and values, and then by the values that are not 0."""
        graph = self.traced(draft)
        given = graph.given.values()
        sizes = sum(array.size for _, array in given), sum(nonzero(*tensor).size for tensor in given)
        return len(graph.origins), len(graph.runs), len(graph.table.outputs), *sizes

    def title(self, draft: FedModel) -> str:
        ops = [str(task.op) for task in self.traced(draft).trace.graph.tasks]
        return ", ".join(ops) if 0 < len(ops) <= _MOST_TITLED else f"a model of {len(ops):,} operators"

    def listing(self, draft: FedModel) -> list[str]:
        graph = self.traced(draft)
        return graph.listing() if len(graph.origins) <= _MOST_TITLED else []

    def needs(self, smallest: FedModel) -> set[Hashable]:
        """Its operators, and the pairs of them in which one feeds the other."""
        trace = self.traced(smallest).trace
        tasks, flow = trace.graph.tasks, trace.dataflow
        pairs = {
            (tasks[op].op, tasks[x].op) for index, op in flow.writers.items() for x in flow.readers[index]
        }
        return {*(task.op for task in tasks), *pairs}

    def _pass(
        self,
        name: str,
        edits: Callable[[TracedGraph], Iterable[Hashable]],
        edited: Callable[[TracedGraph, Any], FedModel | None],
    ) -> Pass[FedModel]:
        def apply(draft: FedModel, edit: Any) -> FedModel | None:
            try:
                return edited(self.traced(draft), edit)
            except Error:
                return None

        return Pass(name, lambda draft: edits(self.traced(draft)), apply)
