"""What the subgraphs of one interpreter share: settings, limits and state."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar, cast

import numpy as np

from ..kernels import registry
from ..kernels.limits import Budget, Effort, Limits
from ..kernels.operand import KernelError
from ..kernels.resources import Resources
from ..kernels.rounding import Rounding
from ..kernels.steps import Step
from ..schema.errors import InvokeError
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
    graphs: dict[int, Graph] = field(default_factory=dict)  # each is set up when first needed
    native_call: Step | None = None  # the main graph's next invoke, if that is one call that cannot fail
    _state: dict[Hashable, Any] = field(default_factory=dict)
    _calls: list[Graph] = field(default_factory=list)
    _iterations: int = 0
    _is_invoking: bool = False

    def __post_init__(self) -> None:
        self.looping = Effort(self.budget.limits, "running subgraphs")  # in this invoke

    @property
    def one_off_target(self) -> str:
        """The target for work that is not worth compiling, because it runs once or its shapes change."""
        return "reference" if self.target == "jit" else self.target

    @property
    def current_target(self) -> str:
        return self.one_off_target if self._is_invoking else self.target

    def subgraph(self, index: int) -> Graph:
        if index not in self.graphs:
            if not 0 <= index < len(self.model.subgraphs):
                raise KernelError(f"subgraph {index} is outside 0..{len(self.model.subgraphs) - 1}")
            self.graphs[index] = Graph(self, index)
        return self.graphs[index]

    def missing_ops(self) -> list[registry.Key]:
        ops = (self.model.op(operator) for graph in self.model.subgraphs for operator in graph.operators)
        return [op for op in dict.fromkeys(ops) if not registry.preparation(op)]

    def allocate(self, graph: Graph) -> None:
        """Allocates a graph that the user runs."""
        if not graph.is_allocated:
            self._begin(is_invoking=False)
            graph.allocate()

    def invoke(self, graph: Graph) -> None:
        """Runs a graph for the user."""
        if not graph.is_allocated:
            raise InvokeError("call allocate_tensors() before invoke(), and again after a resize")
        self._begin(is_invoking=True)
        with self.entering(graph), np.errstate(all="ignore"):
            graph.schedule.run()
        if graph.index == 0:
            self.native_call = graph.schedule.native_call()

    def _begin(self, is_invoking: bool) -> None:
        """Starts afresh, whatever an earlier failure or Ctrl-C left behind."""
        self._calls, self._iterations, self._is_invoking, self.native_call = [], 0, is_invoking, None
        self.looping.work = 0

    def state(self, key: Hashable, create: Callable[[], T]) -> T:
        if key not in self._state:
            self._state[key] = create()
        return cast(T, self._state[key])

    def reset_variables(self) -> None:
        for graph in self.graphs.values():
            graph.reset_variables()

    def reset_state(self) -> None:
        resources = Resources.of(self)
        self.native_call, self._state = None, {Resources: resources}
        resources.clear()
        self.reset_variables()

    def close(self) -> None:
        """Lets go of the graphs, which refer back here, so that their memory is freed at once."""
        self.graphs, self._calls, self._state, self.native_call = {}, [], {}, None

    def count_iteration(self, count: int = 1) -> None:
        self._iterations += count
        if self._iterations > self.budget.limits.max_iterations:
            raise KernelError(f"it loops more than max_iterations of {self.budget.limits.max_iterations:,}")

    def require_callable(self, graph: Graph) -> None:
        if graph in self._calls:
            raise KernelError(f"subgraph {graph.index} calls itself")
        if len(self._calls) > self.budget.limits.max_depth:
            raise KernelError(f"subgraphs nest deeper than max_depth of {self.budget.limits.max_depth}")

    def entering(self, graph: Graph) -> Self:
        """A context in which the graph is one of the callers."""
        self._calls.append(graph)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self._calls.pop()
