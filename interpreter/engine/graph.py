"""One subgraph at run time: prepare every operator, plan memory, bind, and run the steps."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oneop.kernels import registry
from oneop.kernels.machine.pages import aligned_bytes
from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.node import BoundGraph, Deferred
from oneop.kernels.operand import KernelError, Operand
from oneop.kernels.target import Target
from oneop.schema.errors import PrepareError
from oneop.schema.process.collector import pauses_collector
from oneop.schema.process.forks import cached_property
from oneop.schema.process.subnormals import keeps_subnormals
from oneop.schema.spec import FREE
from oneop.schema.values import Array, Shape

from .aliasing import Sharing
from .arena import peak_bytes, place
from .context import ModelContext
from .dataflow import check_dataflow
from .deferred import DeferredStep, restart_streams_with_shapes
from .folding import Plans, fold, is_foldable, plan_key
from .fusion import fuse
from .inlining import Inliner
from .last_outputs import LastOutputs
from .loops import NO_LOOP, Appends, LoopBody
from .schedule import Schedule
from .task import FAILURES, Task, inlined, preparing
from .tensors import Slot, operand_of

_ALLOCATION_COST = 10  # in iterations: a loop whose shapes grow must meet max_iterations as soon as others


class Graph:
    @pauses_collector
    @keeps_subnormals
    def __init__(self, context: ModelContext, index: int) -> None:
        model, budget = context.model, context.budget
        self.context, self.index, self.table = context, index, model.subgraphs[index]
        operands = (
            operand_of(model, self.table, i, context.constants) for i in range(len(self.table.tensors))
        )
        self.slots = [Slot(operand, operand, budget) for operand in operands]
        self.input_slots = [self.slots[i] for i in self.table.inputs]
        self.output_slots = [self.slots[i] for i in self.table.outputs]
        for slot in self.output_slots:
            slot.is_output = True
        for i in self.table.inputs:  # most models leave the batch free, and never change it
            self.slots[i].may_vary = FREE in self.table.tensors[i].shape_signature[1:]
        self.ops = [model.op(operator) for operator in self.table.operators]
        self.aliases: dict[Slot, Slot] = {}  # outputs that the caller wants written over inputs
        self.caches: dict[Slot, str] = {}  # those of these inputs that a signature names
        # The inputs whose free dimensions still have the file's placeholder, which is usually 1.
        self.unsized = {
            self.slots[i] for i in self.table.inputs if FREE in self.table.tensors[i].shape_signature
        }
        self.postponed: PrepareError | None = None  # why an operator does not take the placeholders
        self.is_allocated = False
        self.tasks: list[Task] = []
        self.arena: Array = np.empty(0, np.uint8)
        self.sharing: Sharing | None = None
        self.schedule = Schedule()
        self.workspace = Workspace(budget, context.constants)
        self._plans = Plans(context, self.workspace)
        self._inliner = Inliner(context)
        self._loop = NO_LOOP
        self._variables = [slot for slot in self.slots if slot.declared.is_variable]
        self._random: list[Task] = []

    @property
    def inputs(self) -> list[Operand]:
        return [slot.operand for slot in self.input_slots]

    @property
    def outputs(self) -> list[Operand]:
        return [slot.operand for slot in self.output_slots]

    @property
    def all_slots(self) -> list[Slot]:
        """With the tensors of inlined composites."""
        return [*self.slots, *self._inliner.slots]

    @cached_property
    def indices_by_name(self) -> dict[str | None, list[int]]:
        found: dict[str | None, list[int]] = {}
        for index, tensor in enumerate(self.table.tensors):
            found.setdefault(tensor.name, []).append(index)
        return found

    @cached_property
    def written(self) -> set[Slot]:
        return {self.slots[index] for operator in self.table.operators for index in operator.outputs}

    @property
    def live_bytes(self) -> int:
        """The most bytes of the arena that are in use at once."""
        blocks = set(self.sharing.blocks.values() if self.sharing else ())
        return peak_bytes(block for block in blocks if block.offset < self.arena.nbytes)

    def cache_memory(self, slot: Slot) -> Array:
        """For the input's present shape. What it had for another is let go."""
        return self.context.caches.memory(self.caches[slot], self.index, slot.declared)

    def resize(self, slot: Slot, shape: Shape) -> None:
        if shape != slot.declared.shape or (self.postponed and slot in self.unsized):
            self.is_allocated, self.context.native_call = False, None
            slot.may_vary |= shape != slot.declared.shape
            slot.declared = slot.operand = replace(slot.declared, shape=shape)
        self.unsized.discard(slot)

    @keeps_subnormals
    @np.errstate(all="ignore")
    def survey(self, unknown: Iterable[Slot]) -> None:
        """Infers what it can without the shapes of some inputs. Whatever is uncertain is left dynamic."""
        self._create_tasks()
        for slot in (*unknown, *(slot for task in self.tasks for slot in task.outputs)):
            slot.is_dynamic = True
        for task in self.tasks:
            with suppress(*FAILURES):
                self._prepare(task)

    @pauses_collector
    @keeps_subnormals
    @np.errstate(all="ignore")
    def allocate(self) -> None:
        if self.is_allocated:
            return
        if not all(map(registry.definition, set(self.ops))):
            raise PrepareError(registry.describe_missing(self.context.missing_ops()))
        self._create_tasks()
        target = self.context.current_target
        with self.context.entering(self.index):
            if self.context.may_rewrite:
                self._inliner.expand(self.tasks)
            self._prepare_all()
        running = [task for task in inlined(self.tasks) if not (task.is_folded or task.fused_into)]
        if self.context.may_rewrite:
            running = fuse(target, running, self.output_slots, self.aliases)
        with preparing():
            sharing = self._plan_memory(running)
        for task in running:
            with preparing(task):
                if task.kernel is None:
                    task.steps = [
                        DeferredStep(task, self.context, self._deferred_target(task), self.workspace)
                    ]
                elif task not in sharing.views:
                    task.steps = task.bind(self.workspace)
        restart_streams_with_shapes(running, self.context)
        with preparing():
            self.schedule = Schedule(running, target, self.context.threads)
        self.sharing, self.is_allocated = sharing, True

    def infer(self, operands: Sequence[Operand], in_a_loop: bool = False) -> list[Shape | None]:
        """The outputs' shapes for these inputs; None for one that only running tells."""
        if in_a_loop and self.context.may_rewrite and self.context.has_one_caller(self.index):
            self.is_allocated, self._loop = False, LoopBody(self.input_slots, self.output_slots, operands)
        elif self._loop.next:
            self.is_allocated, self._loop = False, NO_LOOP
        self._fit(operands)
        return [None if slot.is_dynamic else slot.operand.shape for slot in self.output_slots]

    def bound(self) -> BoundGraph | None:
        tasks = self.schedule.tasks
        is_fixed = all(task.kernel and not any(x.is_dynamic for x in task.outputs) for task in tasks)
        if not (self.is_allocated and is_fixed and self.context.has_one_caller(self.index)):
            return None
        read = {*self.output_slots, *(slot for task in tasks for slot in task.sources)}
        return BoundGraph(
            inputs=[slot.array for slot in self.input_slots if slot.array is not None],
            is_read=[slot in read for slot in self.input_slots],
            outputs=[slot.array for slot in self.output_slots if slot.array is not None],
            steps=[(task, step) for task in tasks for step in task.steps],
            restart=[(tasks[0], self.restart)] if tasks and (self._variables or self._random) else [],
            work=self.schedule.work(),
        )

    def inherit_quantization(self, inputs: Sequence[Operand], outputs: Sequence[Operand | None]) -> None:
        """Gives this graph's inputs and outputs the scales that its caller's have."""
        ends = [*zip(self.input_slots, inputs, strict=False), *zip(self.output_slots, outputs, strict=False)]
        for slot, outer in ends:
            scales = outer and outer.quantization
            if scales and scales.per_tensor and scales != slot.declared.quantization:
                self.is_allocated = False
                slot.declared = slot.operand = replace(slot.declared, quantization=scales)

    def call(self, arrays: Sequence[Array]) -> list[Array]:
        """Runs this graph for an operator of another. The results are overwritten by the next call."""
        self._fit(arrays)
        with self.context.entering(self.index):
            for slot, array in zip(self.input_slots, arrays, strict=True):
                if slot not in self._loop.invariants:
                    assert slot.array is not None
                    slot.array[...] = array
            self.schedule.run()
        self.context.meter.charge(work=self.schedule.work() + sum(array.nbytes for array in arrays))
        return [slot.array for slot in self.output_slots if slot.array is not None]

    def restart(self) -> None:
        for slot in self._variables:
            slot.reset()
        for task in self._random:
            self.context.forget((self.index, task.index))

    def reset_variables(self) -> None:
        """With the state that operators keep in their place. Random streams go on."""
        for slot in self._variables:
            slot.reset()
        for task in self.tasks:
            if task.has_state:
                self.context.forget((self.index, task.index))
        self.context.forget(LastOutputs.key(self.index))

    def _fit(self, arguments: Sequence[Operand | Array]) -> None:
        """Allocates for a caller's arguments."""
        self.context.require_callable(self.index)
        if [x.dtype for x in arguments] != [slot.operand.dtype for slot in self.input_slots]:
            taken, given = ", ".join(map(str, self.inputs)), ", ".join(str(x.dtype) for x in arguments)
            raise KernelError(f"subgraph {self.index} takes {taken or 'no inputs'}; got {given or 'none'}")
        for slot, argument in zip(self.input_slots, arguments, strict=True):
            constant = self._loop.invariants.get(slot)
            if slot.declared.constant is not constant:  # as in LiteRT, the argument replaces the file's
                self.is_allocated, slot.declared = False, replace(slot.declared, constant=constant)
            self.resize(slot, argument.shape)
        if not self.is_allocated:
            if len(set(self.input_slots)) < len(self.input_slots):
                raise KernelError(f"subgraph {self.index} lists one tensor as two inputs")
            self.context.count_iteration(_ALLOCATION_COST)
            self.allocate()

    def _create_tasks(self) -> None:
        numbered = enumerate(zip(self.ops, self.table.operators, strict=True))
        self.tasks = [Task.of(self.index, i, op, operator, self.slots) for i, (op, operator) in numbered]
        self._random = [task for task in self.tasks if task.is_random]
        self.schedule, self.sharing = Schedule(), None
        with preparing():
            self._reset_slots()

    @cached_property
    def _unwritten(self) -> list[Slot]:
        """No resize changes who writes a tensor, so that is checked once."""
        return check_dataflow(self.table, self.slots, self.tasks)

    def _reset_slots(self) -> None:
        for slot in self.all_slots:
            slot.operand, slot.array, slot.is_dynamic = slot.declared, None, False
        for operand in self.inputs:
            self.context.budget.limits.check_shape(operand.shape, operand.dtype.itemsize, operand.name)
        for slot in self._unwritten:
            slot.reserve(slot.declared)
        self.reset_variables()
        self.restart()

    def _prepare_all(self) -> None:
        """An operator that fails on a placeholder size is deferred, as a resize may still come."""
        self.postponed, provisional = None, set(self.unsized)
        tasks = inlined(self.tasks)
        appends = Appends(tasks, self._loop)
        for task in tasks:
            is_provisional = not provisional.isdisjoint(task.sources)
            try:
                for part in appends.as_update(task) or (task,):
                    with preparing(part):
                        self._prepare(part)
            except PrepareError as error:
                if not is_provisional:
                    raise
                self.postponed = self.postponed or PrepareError(str(error))
                for slot in task.outputs:
                    slot.is_dynamic = True
            if is_provisional:
                provisional.update(task.outputs)

    def _prepare(self, task: Task) -> None:
        """Infers the outputs and folds constants, or defers the operator."""
        node, foldable, may_vary, is_dynamic = None, is_foldable(task), False, False
        for slot in task.sources:
            may_vary |= slot.may_vary
            is_dynamic |= slot.is_dynamic
        for slot in task.outputs:
            slot.may_vary = may_vary or is_dynamic
        target = self.context.current_target.one_off if foldable else self.context.current_target
        key = plan_key(task, target)
        if not is_dynamic:
            if self._plans.reuse(task, key, target):
                return
            with suppress(Deferred):
                node = task.prepare(self.context, target)
        for position, slot in enumerate(task.outputs):
            slot.is_dynamic = node is None or position in node.dynamic
            if node and not slot.is_dynamic:
                slot.operand = node.outputs[position].in_role("")
        if node and foldable and not node.dynamic:
            fold(task, self.workspace)
        self._plans.keep(task, key)

    def _deferred_target(self, task: Task) -> Target:
        """In a called subgraph shapes may change at every turn, and each change could compile a kernel."""
        target = self.context.current_target
        return target.one_off if self.context.callers or task.calls else target

    def _plan_memory(self, tasks: Sequence[Task]) -> Sharing:
        aliases = {} if self.postponed else self.aliases
        sharing = Sharing(
            tasks, self.input_slots, self.output_slots, aliases, self.context.preserve, self._loop.carried
        )
        outside = {
            sharing.blocks[x]: self.cache_memory(x) for x in self.caches if aliases and x in sharing.blocks
        }
        size = place([block for block in dict.fromkeys(sharing.blocks.values()) if block not in outside])
        for block in outside:
            block.offset = size
        self.context.budget.hold(id(self), size, "the arena")
        self.arena = aligned_bytes(size)
        for slot, block in sharing.blocks.items():
            memory = (
                outside[block] if block in outside else self.arena[block.offset : block.offset + block.size]
            )
            slot.array = memory.view(slot.operand.dtype).reshape(slot.operand.shape)
        for slot in (*self.input_slots, *(slot for task in tasks for slot in task.outputs)):
            if slot.array is None and not slot.is_dynamic:
                slot.reserve(slot.operand)
        return sharing
