"""One operator at run time: prepared, given a kernel, and bound to arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import field

import numpy as np

from oneop.kernels import registry
from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.node import Context, Node
from oneop.kernels.operand import KernelError, Operand, Packed
from oneop.kernels.plan import table_bytes
from oneop.kernels.registry.op_definition import Calls, Definition, Key
from oneop.kernels.steps import Step, Steps
from oneop.kernels.target import KernelCall, Target
from oneop.schema.enums import Op
from oneop.schema.errors import Error, InvokeError, PrepareError
from oneop.schema.options.unions import options_table
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.records import dataclass
from oneop.schema.tables import OMITTED, Operator
from oneop.schema.values import Array

from .tensors import Slot

FAILURES = (KernelError, PrepareError, InvokeError, MemoryError)  # the middle two come from subgraphs
_STEP_WORK = 1000  # of the smallest operator


@dataclass(eq=False, kw_only=True)
class Task(KernelCall):
    subgraph: int
    index: int
    op: Key
    operator: Operator
    inputs: list[Slot | None]
    outputs: list[Slot]
    intermediates: list[Operand]
    is_folded: bool = False
    fused_into: "Task | None" = None
    fused_work: int = 0  # of all the operators that its kernel computes, if there are several
    why_stored: str = ""  # why fusion did not join it to the readers of its output
    steps: Steps = field(default_factory=list)
    body: "list[Task]" = field(default_factory=list)  # the operators that run in place of a composite
    # The subgraph and index of each composite that it is inlined into, and then its own.
    path: tuple[int, ...] = ()
    caller: str = ""  # those composites, as a message names them

    def __post_init__(self) -> None:
        self.sources: list[Slot] = list(filter(None, self.inputs))
        self._definition = registry.definition(self.op, self.operator.options)

    @classmethod
    def of(
        cls,
        subgraph: int,
        index: int,
        op: Key,
        operator: Operator,
        slots: Sequence[Slot],
        caller: "Task | None" = None,
    ) -> "Task":
        return cls(
            subgraph=subgraph,
            index=index,
            op=op,
            operator=operator,
            inputs=[None if i == OMITTED else slots[i] for i in operator.inputs],
            outputs=[slots[i] for i in operator.outputs],
            intermediates=[slots[i].declared for i in operator.intermediates],
            path=(*(caller.path if caller else ()), subgraph, index),
            caller=f"{caller}: " if caller else "",
        )

    def __str__(self) -> str:
        name = self.op if isinstance(self.op, Op) or self.op.isprintable() else repr(self.op)
        place = f" of subgraph {self.subgraph}" if self.subgraph else ""
        return f"{self.caller}op {self.index} ({name}){place}"

    @property
    def work(self) -> int:
        """In the units of `max_work`: what prepare counted, and the bytes of activations."""
        if self.fused_work:
            return self.fused_work
        work = _STEP_WORK
        for budget in self.node.work_budgets if self.node else ():
            work += budget.work
        for slot in (*self.sources, *self.outputs):
            work += 0 if slot.operand.is_constant else slot.operand.nbytes
        return work

    @property
    def definition(self) -> Definition:
        if self._definition is None:
            raise KernelError(registry.describe_missing([self.op]))
        return self._definition

    @keeps_subnormals
    def attempt(self, step: Step) -> None:
        try:
            step()
        except FAILURES as error:
            raise failure(InvokeError, self, error) from None

    @property
    def calls(self) -> Calls | None:
        return self._definition.calls if self._definition else None

    @property
    def has_state(self) -> bool:
        return bool(self._definition and self._definition.has_state)

    @property
    def is_random(self) -> bool:
        return bool(self._definition and self._definition.is_unseeded)

    @keeps_subnormals
    def prepare(
        self, context: Context, target: Target, current: Mapping[Operand, Array] | None = None
    ) -> Node:
        table = options_table(self.op) if isinstance(self.op, Op) else None
        options = self.operator.options
        has_options = table is not None and isinstance(options, table)
        node = Node(
            op=self.op,
            operands=[slot.operand if slot else None for slot in self.inputs],
            options=table() if table and not has_options else options,
            context=context,
            declared=[slot.declared for slot in self.outputs],
            custom_options=bytes(self.operator.custom_options or b""),
            intermediates=self.intermediates,
            has_options=has_options,
            key=(self.subgraph, self.index),
            current=current or {},
            retypable=[k for k, slot in enumerate(self.outputs) if not slot.is_output],
        )
        plan = registry.plan_for(node)
        if len(node.outputs) != len(self.outputs):
            raise KernelError(f"it gives {len(node.outputs)} outputs; the model lists {len(self.outputs)}")
        context.budget.hold((Task, self.path), table_bytes(plan), "its tables")
        self.node, self.plan, self.kernel = node, plan, target.choose(node, plan, self.definition.data)
        return node

    def bind(self, workspace: Workspace, folding: bool = False) -> Steps:
        """When `folding`, an input of which only the shape counts needs no memory."""
        assert self.kernel
        assert self.node
        node, packed = self.node, self.kernel.packed
        outputs = [slot if k in node.dynamic else slot.array for k, slot in enumerate(self.outputs)]
        is_empty = outputs and not node.dynamic and not any(x.size for x in node.outputs)
        if is_empty and self.definition.pure:
            return []
        arrays, constants = [], []
        for k, slot in enumerate(self.arguments):
            arrays.append(x := slot and _argument(slot, k in packed, folding))
            if x is not None and slot.operand.is_constant:
                constants.append(x.data if isinstance(x, Packed) else x)
        varies = any(slot.may_vary or slot.is_dynamic for slot in (*self.sources, *self.outputs))
        with workspace.binding(self.path, constants, varies):
            if self.kernel.takes_context:
                return self.kernel.bind(self.plan, *arrays, *outputs, context=node.context)
            return self.kernel.bind(self.plan, *arrays, *outputs)


def inlined(tasks: Sequence[Task]) -> list[Task]:
    """The tasks, with each composite's body in its place."""
    return [each for task in tasks for each in (inlined(task.body) if task.body else (task,))]


def _argument(slot: Slot, may_be_packed: bool, folding: bool) -> Array | Packed | None:
    operand = slot.operand
    if may_be_packed and operand.packed:
        return operand.packed
    if operand.is_constant or not folding:
        return slot.array
    return np.broadcast_to(np.zeros((), operand.dtype), operand.shape)


def failure(kind: type[Error], task: Task | None, error: Exception) -> Error:
    """One of `FAILURES` as the user sees it, with the operator that it came from."""
    reason = f"out of memory: {error}" if isinstance(error, MemoryError) else str(error)
    return kind(f"{task}: {reason}" if task else reason)


class preparing:  # noqa: N801
    """A context that turns `FAILURES` into a `PrepareError`. A generator would be four times as slow."""

    def __init__(self, task: Task | None = None) -> None:
        self._task = task

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FAILURES):
            raise failure(PrepareError, self._task, error) from None
