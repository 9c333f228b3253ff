"""A model that is ready to run. The interpreter, its signature runners and the test bench all hold one."""

from collections.abc import Iterable, Mapping
from copy import copy
from typing import Any

from oneop.schema.errors import UsageError
from oneop.schema.values import Array

from .access import exchange
from .access.guards import Access
from .access.output_copies import OutputCopies
from .access.signatures import Signature, signatures_of
from .engine.graph import Graph
from .engine.runtime import Runtime


class LoadedModel:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.access = runtime, Access()
        self.main = runtime.subgraph(0)
        self.signatures = signatures_of(runtime.model)
        self._copies = OutputCopies()

    def __del__(self) -> None:
        self.runtime.close()

    def signature(self, key: str) -> Signature:
        if key not in self.signatures:
            keys = ", ".join(map(repr, self.signatures)) or "none"
            raise UsageError(f"the model has no signature {key!r}; it has {keys}")
        return self.signatures[key]

    def graph(self, index: int) -> Graph:
        count = len(self.runtime.model.subgraphs)
        return self.runtime.subgraph(exchange.checked_index(index, count, "subgraph"))

    def allocated(self, graph: Graph, may_postpone: bool = False) -> Graph:
        with self.access.exclusive():
            exchange.allocate(self.runtime, graph, may_postpone)
        return graph

    def run(self, graph: Graph, inputs: Mapping[int, Any], outputs: Iterable[int]) -> list[Array]:
        """Sets the inputs and invokes, and gives copies of the outputs. Both go by tensor index."""
        with self.access.exclusive():
            # A value may be a view from `tensor()`, which setting another input would change.
            if self.access.views and self.access.held_views():
                inputs = {index: copy(value) for index, value in inputs.items()}
            self.access.record_run(graph.slots[index] for index in inputs)
            exchange.run(self.runtime, graph, inputs)
            slots = [graph.slots[index] for index in outputs]
            return [self._copies.of(slot, exchange.stored(graph, slot)) for slot in slots]
