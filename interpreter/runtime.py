"""What the subgraphs of one interpreter share: settings, limits and state."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from ..kernels.limits import Budget, Limits
from ..kernels.operand import KernelError
from ..kernels.rounding import Rounding
from ..schema.tables import Model
from .graph import Graph

T = TypeVar("T")


@dataclass(eq=False)
class Runtime:
    model: Model
    target: str = "reference"
    rounding: Rounding = field(default_factory=Rounding)
    budget: Budget = field(default_factory=lambda: Budget(Limits()))
    threads: int = 1
    preserve: bool = False
    iterations: int = 0  # in the current invoke
    graphs: dict[int, Graph] = field(default_factory=dict)  # each is set up when first needed
    _state: dict[Hashable, Any] = field(default_factory=dict)
    _calls: list[Graph] = field(default_factory=list)

    def subgraph(self, index: int) -> Graph:
        if index not in self.graphs:
            if not 0 <= index < len(self.model.subgraphs):
                raise KernelError(f"subgraph {index} is outside 0..{len(self.model.subgraphs) - 1}")
            self.graphs[index] = Graph(self, index)
        return self.graphs[index]

    def state(self, key: Hashable, create: Callable[[], T]) -> T:
        if key not in self._state:
            self._state[key] = create()
        return cast(T, self._state[key])

    def reset_state(self) -> None:
        self._state.clear()
        for graph in self.graphs.values():
            graph.reset_variables()

    def count_iteration(self) -> None:
        self.iterations += 1
        if self.iterations > self.budget.limits.max_iterations:
            raise KernelError(f"it loops more than max_iterations of {self.budget.limits.max_iterations:,}")

    @contextmanager
    def entering(self, graph: Graph) -> Iterator[None]:
        """Guards a call of a subgraph against recursion and deep nesting."""
        if graph in self._calls:
            raise KernelError(f"subgraph {graph.index} calls itself")
        if len(self._calls) > self.budget.limits.max_depth:
            raise KernelError(f"subgraphs nest deeper than max_depth of {self.budget.limits.max_depth}")
        depth = len(self._calls)
        try:
            self._calls.append(graph)
            yield
        finally:
            del self._calls[depth:]
