"""The subgraphs of one model, which it allocates and runs for the user.

It does both in a copy of the caller's context, so that Ctrl-C cannot leave `np.errstate` or a workspace set.
"""

from contextvars import copy_context
from dataclasses import field

import numpy as np

from oneop.kernels.machine.host import JitUnavailableError
from oneop.kernels.node.state import InvokeEnded
from oneop.kernels.operand import KernelError
from oneop.kernels.ops.control.resources import Resources
from oneop.schema.errors import InvokeError
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.records import dataclass

from .context import ModelContext
from .graph import Graph
from .last_outputs import LastOutputs
from .recent import RecentShapes


@dataclass(eq=False)
class Runtime(ModelContext):
    graphs: dict[int, Graph] = field(default_factory=dict)  # each is set up when first needed
    _recent: dict[int, RecentShapes] = field(default_factory=dict)

    def subgraph(self, index: int) -> Graph:
        if index not in self.graphs:
            if not 0 <= index < len(self.model.subgraphs):
                raise KernelError(f"subgraph {index} is outside 0..{len(self.model.subgraphs) - 1}")
            self.graphs[index] = Graph(self, index)
        return self.graphs[index]

    def allocate(self, graph: Graph) -> None:
        """Allocates a graph that the user runs."""
        if not graph.is_allocated:
            self._begin(is_invoking=False)
            try:
                copy_context().run(self._recent.setdefault(graph.index, RecentShapes(graph)).allocate)
            except JitUnavailableError as error:
                self.give_up_jit(error)
                copy_context().run(graph.allocate)

    def reallocate(self, graph: Graph) -> None:
        """Allocates anew after a change that is not a resize."""
        graph.is_allocated = False
        self._recent.pop(graph.index, None)
        self.allocate(graph)

    @keeps_subnormals
    def invoke(self, graph: Graph) -> None:
        """Runs a graph for the user."""
        if not graph.is_allocated:
            raise InvokeError("call allocate_tensors() before invoke(), and again after a resize")
        self.native_call = None  # this run may change the resources that it relies on
        if native_call := graph.schedule.native_call():
            native_call()
        else:
            self._begin(is_invoking=True)
            copy_context().run(self._run, graph)
        if graph.index == 0:
            self.native_call = native_call or graph.schedule.native_call()

    def _run(self, graph: Graph) -> None:
        key = LastOutputs.key(graph.index)
        try:
            with self.entering(graph.index), np.errstate(all="ignore"):
                graph.schedule.run()
        except InvokeEnded as end:
            self.state(key, LastOutputs).restore(graph.tasks, after=end.args[0])
        if key in self._state:
            self._state[key].save(graph.output_slots)

    def reset_variables(self) -> None:
        for graph in self.graphs.values():
            graph.reset_variables()

    def reset_state(self) -> None:
        resources = Resources.of(self)
        self.native_call, self._state = None, {Resources: resources}
        resources.clear()
        self.caches.clear()
        self.reset_variables()

    def close(self) -> None:
        """Lets go of the graphs, which refer back here, so that their memory is freed at once."""
        self.graphs, self.callers, self._state, self.native_call = {}, [], {}, None
        self._recent = {}
