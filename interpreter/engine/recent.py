"""Keeps a graph's last few allocations, so that going back to a recent shape takes no planning."""

import numpy as np

from oneop.schema.process.collector import pauses_collector
from oneop.schema.records import dataclass
from oneop.schema.values import Array, Shape

from .aliasing import Sharing
from .graph import Graph
from .schedule import Schedule
from .task import Task
from .tensors import Slot, SlotState

_MOST_ALLOCATIONS = 9  # with the current one
_MOST_BYTES = 64 << 20  # of them all together, and at most an eighth of max_bytes


@dataclass(eq=False)
class _Allocation:
    tasks: list[Task]
    arena: Array
    sharing: Sharing | None
    schedule: Schedule
    size: int  # with its kernels' own memory
    tensors: dict[Slot, SlotState]

    def has_current_caches(self, graph: Graph) -> bool:
        """A cache that was resized and resized back has new memory, unless another signature kept it."""
        arrays = {slot: self.tensors[slot][1] for slot in graph.caches}
        return all(
            x is None or np.may_share_memory(x, graph.cache_memory(slot)) for slot, x in arrays.items()
        )


class RecentShapes:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._kept: dict[tuple[Shape, ...], _Allocation] = {}  # the most recent last
        self._current: _Allocation | None = None  # None during a change, which Ctrl-C may leave half done

    @pauses_collector
    def allocate(self) -> None:
        graph = self._graph
        self._set_current_aside()
        shapes = tuple(slot.declared.shape for slot in graph.input_slots)
        allocation = self._kept.pop(shapes, None)
        if allocation and allocation.has_current_caches(graph):
            self._restore(allocation)
        else:
            before = graph.workspace.given_out
            graph.allocate()
            # A subgraph holds just one allocation, so one that calls a subgraph cannot be kept.
            if graph.postponed or any(task.calls for task in graph.schedule.tasks):
                return
            size = graph.arena.nbytes + graph.workspace.given_out - before
            allocation = _Allocation(graph.tasks, graph.arena, graph.sharing, graph.schedule, size, {})
        self._kept[shapes] = self._current = allocation
        # Only now, so that the objects freed offset those made, and Python sees no reason to collect.
        if len(self._kept) > _MOST_ALLOCATIONS:
            del self._kept[next(iter(self._kept))]

    def _set_current_aside(self) -> None:
        """Its tensors are noted only now, as deferred operators change theirs while they run."""
        graph, kept = self._graph, self._kept
        current, self._current = self._current, None
        if current and current.schedule is graph.schedule:
            current.tensors = {slot: slot.save() for slot in graph.all_slots}
        else:  # an allocation failed, or an operator has fitted the graph to its own arguments
            kept.clear()
        room = min(_MOST_BYTES, graph.context.budget.limits.max_bytes // 8)
        while sum(each.size for each in kept.values()) > room:
            del kept[next(iter(kept))]

    def _restore(self, allocation: _Allocation) -> None:
        graph = self._graph
        graph.tasks, graph.schedule = allocation.tasks, allocation.schedule
        graph.arena, graph.sharing = allocation.arena, allocation.sharing
        for slot, state in allocation.tensors.items():
            slot.restore(state)
        for slot in graph.input_slots:  # they had already been resized when they were noted
            slot.operand = slot.declared
        graph.context.budget.hold(id(graph), graph.arena.nbytes, "the arena")
        graph.reset_variables()
        graph.restart()
        graph.is_allocated = True
