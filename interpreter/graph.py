"""One subgraph at run time: prepare every operator, plan memory, bind, and run the steps."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from ..kernels import registry
from ..kernels.node import Deferred
from ..kernels.operand import KernelError, Operand
from ..kernels.scratch import Workspace, aligned_bytes
from ..kernels.steps import Joinable, Step
from ..schema.errors import Error, InvokeError, PrepareError
from ..schema.values import Array, Shape, frozen
from .aliasing import Sharing
from .arena import peak_bytes, place
from .dataflow import check_dataflow
from .fusion import fuse
from .task import Task, deferred
from .tensors import Slot, operand_of

if TYPE_CHECKING:
    from .runtime import Runtime


class Graph:
    def __init__(self, runtime: "Runtime", index: int) -> None:
        model, budget = runtime.model, runtime.budget
        self.runtime, self.index, self.table = runtime, index, model.subgraphs[index]
        operands = (operand_of(model, self.table, i, budget) for i in range(len(self.table.tensors)))
        self.slots = [Slot(operand, operand, budget, operand.constant) for operand in operands]
        self.input_slots = [self.slots[i] for i in self.table.inputs]
        self.output_slots = [self.slots[i] for i in self.table.outputs]
        self.ops = [model.op(operator) for operator in self.table.operators]
        self.aliases: Mapping[Slot, Slot] = {}  # outputs that the caller wants written over inputs
        self.tasks: list[Task] = []
        self.is_allocated = False
        self.arena: Array = np.empty(0, np.uint8)
        self.sharing: Sharing | None = None
        self.native_call: Step | None = None  # the whole graph, if it is one call that cannot fail
        self._workspace = Workspace(budget)
        self._steps: list[tuple[Task, Step]] = []
        self._folded: dict[int, Task] = {}

    @property
    def inputs(self) -> list[Operand]:
        return [slot.operand for slot in self.input_slots]

    @property
    def outputs(self) -> list[Operand]:
        return [slot.operand for slot in self.output_slots]

    @property
    def live_bytes(self) -> int:
        """The most bytes of the arena that are in use at once."""
        return peak_bytes(set(self.sharing.blocks.values())) if self.sharing else 0

    def resize(self, slot: Slot, shape: Shape) -> None:
        if shape != slot.declared.shape:
            slot.declared = slot.operand = replace(slot.declared, shape=shape)
            self.is_allocated, self.native_call = False, None

    def allocate(self) -> None:
        if self.is_allocated:
            return
        if missing := [op for op in dict.fromkeys(self.ops) if not registry.preparation(op)]:
            raise PrepareError(registry.describe_missing(missing))
        numbered = enumerate(zip(self.ops, self.table.operators, strict=True))
        self.tasks = [Task.of(self.index, i, op, operator, self.slots) for i, (op, operator) in numbered]
        self._steps, self.sharing = [], None
        with _blamed(None, PrepareError):
            self._reset_slots(check_dataflow(self.table, self.slots, self.tasks))
        for task in self.tasks:
            with _blamed(task, PrepareError):
                self._prepare(task)
        running = [task for task in self.tasks if not task.is_folded]
        if self.runtime.target == "jit" and not self.runtime.preserve:
            running = fuse(running, kept={*self.output_slots, *self.aliases, *self.aliases.values()})
        with _blamed(None, PrepareError):
            sharing = self._plan_memory(running)
        for task in running:
            with _blamed(task, PrepareError):
                if task.kernel is None:
                    task.steps = [deferred(task, self.runtime, self._workspace)]
                elif task not in sharing.views:
                    task.steps = task.bind(self._workspace)
        self._join_steps(running)
        self.sharing, self.is_allocated = sharing, True

    def invoke(self) -> None:
        task = None
        try:
            with np.errstate(all="ignore"):
                for task, step in self._steps:  # noqa: B007 - the handler names the task
                    step()
        except (KernelError, PrepareError, InvokeError, MemoryError) as error:
            raise InvokeError(_message(task, error)) from None

    def call(self, arrays: Sequence[Array]) -> list[Array]:
        with self.runtime.entering(self):
            if [array.dtype for array in arrays] != [x.dtype for x in self.inputs]:
                given = ", ".join(str(array.dtype) for array in arrays)
                raise KernelError(
                    f"subgraph {self.index} takes {', '.join(map(str, self.inputs))}; got {given}"
                )
            for slot, array in zip(self.input_slots, arrays, strict=True):
                if slot.declared.constant is not None:
                    raise KernelError(f"input {slot.declared} of subgraph {self.index} is a constant")
                self.resize(slot, array.shape)
            self.allocate()
            # A loop feeds results back as inputs, so setting one input could change another's source.
            for slot, array in zip(self.input_slots, [array.copy() for array in arrays], strict=True):
                assert slot.array is not None
                np.copyto(slot.array, array)
            self.invoke()
        return [slot.array for slot in self.output_slots if slot.array is not None]

    def reset_variables(self) -> None:
        for slot in self.slots:
            if slot.declared.is_variable:
                slot.reset()

    def _reset_slots(self, unwritten: Sequence[Slot]) -> None:
        for slot in self.slots:
            slot.operand, slot.array, slot.is_dynamic = slot.declared, slot.declared.constant, False
        for slot in self.input_slots:
            operand = slot.operand
            self.runtime.budget.limits.check_shape(operand.shape, operand.dtype.itemsize, operand.name)
        for slot in unwritten:
            slot.reserve(slot.declared)
        self.reset_variables()

    def _prepare(self, task: Task) -> None:
        node = None
        if not any(slot.is_dynamic for slot in task.sources):
            entry = registry.preparation(task.op)
            assert entry
            is_constant = entry.shape_only or all(slot.operand.constant is not None for slot in task.sources)
            foldable = entry.pure and is_constant and not any(x.declared.is_variable for x in task.outputs)
            if foldable and self._reuse_fold(task):
                return
            try:
                node = task.prepare(self.runtime, "reference" if foldable else self.runtime.target)
            except Deferred:
                foldable = False
        for position, slot in enumerate(task.outputs):
            slot.is_dynamic = node is None or position in node.dynamic
            if node and not slot.is_dynamic:
                slot.operand = node.outputs[position]
        if node and foldable and not node.dynamic:
            self._fold(task)

    def _fold(self, task: Task) -> None:
        """Computes an operator on constants now. Its outputs keep their indices and become constants."""
        results = [slot.reserve(slot.operand) for slot in task.outputs]
        inputs = [x if x is None else _values_or_blank(x.operand) for x in task.inputs]
        try:
            with np.errstate(all="ignore"):
                for step in task.bind(self._workspace, inputs):
                    step()
        except KernelError:
            return  # bad values are reported by invoke, whether or not they are constant
        for slot, result in zip(task.outputs, results, strict=True):
            slot.operand = replace(slot.operand, constant=frozen(result))
        assert task.node
        task.is_folded, task.node.outputs[:] = True, [slot.operand for slot in task.outputs]
        self._folded[task.index] = task

    def _reuse_fold(self, task: Task) -> bool:
        """Expanding weights is slow, so a resize keeps the constants that it does not affect."""
        earlier = self._folded.get(task.index)
        if not (earlier and earlier.node and earlier.node.operands == [x and x.operand for x in task.inputs]):
            return False
        task.node, task.plan, task.kernel, task.is_folded = earlier.node, earlier.plan, earlier.kernel, True
        for slot, operand in zip(task.outputs, earlier.node.outputs, strict=True):
            slot.operand, slot.array = operand, operand.constant
        return True

    def _plan_memory(self, tasks: Sequence[Task]) -> Sharing:
        sharing = Sharing(tasks, self.input_slots, self.output_slots, self.aliases, self.runtime.preserve)
        size = place(list(dict.fromkeys(sharing.blocks.values())))
        self.runtime.budget.hold(id(self), size, "the arena")
        self.arena = aligned_bytes(size)
        for slot, block in sharing.blocks.items():
            operand = slot.operand
            slot.array = (
                self.arena[block.offset : block.offset + block.size]
                .view(operand.dtype)
                .reshape(operand.shape)
            )
        for slot in (*self.input_slots, *(slot for task in tasks for slot in task.outputs)):
            if slot.array is None and not slot.is_dynamic:
                slot.reserve(slot.operand)
        return sharing

    def _join_steps(self, tasks: Sequence[Task]) -> None:
        owned = [(task, step) for task in tasks for step in task.steps]
        groups = [list(group) for _, group in groupby(owned, lambda pair: isinstance(pair[1], Joinable))]
        for group in groups:
            task, first = group[0]
            if isinstance(first, Joinable):
                self._steps.append((task, first.join([step for _, step in group], self.runtime.threads)))
                self.native_call = self._steps[0][1] if len(groups) == 1 else None
            else:
                self._steps += group


def _values_or_blank(operand: Operand) -> Array:
    if operand.constant is not None:
        return operand.constant
    return np.broadcast_to(np.zeros((), operand.dtype), operand.shape)


def _message(task: Task | None, error: Exception) -> str:
    reason = f"out of memory: {error}" if isinstance(error, MemoryError) else str(error)
    return f"{task}: {reason}" if task else reason


@contextmanager
def _blamed(task: Task | None, kind: type[Error]) -> Iterator[None]:
    try:
        yield
    except (KernelError, MemoryError) as error:
        raise kind(_message(task, error)) from None
