"""Puts the operators of a composite's decomposition in its place, so that they fuse with its neighbours."""

from collections.abc import Iterator, Sequence

from oneop.kernels import registry
from oneop.kernels.operand import Operand
from oneop.kernels.registry.op_definition import Key
from oneop.schema.errors import PrepareError
from oneop.schema.options.base import called_subgraphs
from oneop.schema.records import dataclass
from oneop.schema.tables import SubGraph

from .context import ModelContext
from .dataflow import check_dataflow
from .task import Task
from .tensors import Slot, operand_of

_MOST_OPERATORS = 20_000  # composites that each call two more would multiply without end


@dataclass(frozen=True)
class _Body:
    index: int
    table: SubGraph
    ops: list[Key]
    operands: list[Operand]

    def tasks(self, slots: Sequence[Slot], caller: Task | None = None) -> list[Task]:
        numbered = enumerate(zip(self.ops, self.table.operators, strict=True))
        return [Task.of(self.index, i, op, operator, slots, caller) for i, (op, operator) in numbered]


class Inliner:
    """Serves one graph. Each call keeps its tensors from one allocation to the next."""

    def __init__(self, context: ModelContext) -> None:
        self._context = context
        self._bodies: dict[int, _Body | None] = {}
        self._tensors: dict[tuple[int, ...], list[Slot]] = {}  # by the path of the call
        self._room = 0

    @property
    def slots(self) -> Iterator[Slot]:
        return (slot for slots in self._tensors.values() for slot in slots)

    def expand(self, tasks: Sequence[Task]) -> None:
        """Gives each composite that can be inlined its `body`."""
        self._room = _MOST_OPERATORS
        for task in filter(_is_plain_call, tasks):
            self._inline(task)

    def _inline(self, call: Task) -> bool:
        """A composite is inlined with all that it calls, or not at all. A call then says what is wrong."""
        (index,) = called_subgraphs(call.operator.options) or [-1]
        callers = [*self._context.callers, *call.path[2::2]]
        if index in callers or len(callers) > self._context.budget.limits.max_depth:
            return False
        if index not in self._bodies:
            self._bodies[index] = self._read(index)
        body = self._bodies[index]
        if not (body and 0 < len(body.ops) <= self._room and _fits(call, body)):
            return False
        self._room -= len(body.ops)
        tasks = body.tasks(self._slots_for(call, body), call)
        if all(self._inline(task) for task in tasks if task.calls):
            call.body = tasks
        return bool(call.body)

    def _slots_for(self, call: Task, body: _Body) -> list[Slot]:
        if call.path not in self._tensors:
            self._tensors[call.path] = [Slot(x, x, self._context.budget) for x in body.operands]
        ends = dict(
            zip([*body.table.inputs, *body.table.outputs], [*call.sources, *call.outputs], strict=True)
        )
        return [ends.get(index, own) for index, own in enumerate(self._tensors[call.path])]

    def _read(self, index: int) -> _Body | None:
        """The subgraph, if it computes its outputs from its inputs and keeps nothing of its own."""
        model, budget = self._context.model, self._context.budget
        if not 0 <= index < len(model.subgraphs):
            return None
        table = model.subgraphs[index]
        operands = [operand_of(model, table, i, self._context.constants) for i in range(len(table.tensors))]
        body = _Body(index, table, [model.op(operator) for operator in table.operators], operands)
        ends = [*table.inputs, *table.outputs]
        if len(set(ends)) < len(ends) or any(operands[i].is_constant for i in ends):
            return None
        slots = [Slot(x, x, budget) for x in operands]
        tasks = body.tasks(slots)
        try:
            return None if check_dataflow(table, slots, tasks) or not all(map(_can_move, tasks)) else body
        except PrepareError:
            return None


def _is_plain_call(task: Task) -> bool:
    return task.calls == "inline" and all(kernel.is_builtin for kernel in registry.kernels_of(task.op))


def _can_move(task: Task) -> bool:
    """A loop or a branch owns its subgraphs, and a random stream starts anew at each call of its own."""
    entry = registry.definition(task.op, task.operator.options)
    if entry is None or entry.rewrites or task.is_random:
        return False
    return not entry.calls or _is_plain_call(task)


def _fits(call: Task, body: _Body) -> bool:
    """Whether the call's tensors mean what the subgraph's own inputs and outputs do."""
    table, ends = body.table, [*call.inputs, *call.outputs]
    if (len(call.inputs), len(call.outputs)) != (len(table.inputs), len(table.outputs)):
        return False
    inner = (body.operands[index] for index in (*table.inputs, *table.outputs))
    return all(slot and _is_alike(slot.declared, x) for slot, x in zip(ends, inner, strict=True))


def _is_alike(outer: Operand, inner: Operand) -> bool:
    is_plain = not (outer.is_variable or outer.is_sparse or outer.unsupported_quantization)
    return is_plain and outer.type == inner.type and outer.quantization == inner.quantization
