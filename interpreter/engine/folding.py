"""Computes operators on constants once, while allocating, and keeps what a resize does not affect."""

from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from oneop.kernels.machine.limits import Budget, Limits
from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.node import Node
from oneop.kernels.operand import KernelError, Operand
from oneop.kernels.registry import Kernel
from oneop.kernels.target import Target
from oneop.kernels.types import INDICES
from oneop.schema.values import frozen

from .context import ModelContext
from .deferred import DeferredStep
from .task import FAILURES, Task
from .tensors import Slot

_OPERAND, _DECLARED, _IS_CONSTANT = map(attrgetter, ("operand", "declared", "operand.is_constant"))
_MOST_SIZES = 64  # a longer constant holds data
_MOST_BYTES = 4096  # of all the tensors of one operator on sizes


def is_foldable(task: Task) -> bool:
    entry = task.definition
    return entry.pure and (entry.shape_only or all(map(_IS_CONSTANT, task.sources)))


def fold(task: Task, workspace: Workspace) -> None:
    """Runs a prepared task, and makes its outputs constants. They keep their indices."""
    assert task.node
    results = [slot.reserve(slot.operand) for slot in task.outputs]
    try:
        for step in task.bind(workspace, folding=True):
            step()
    except KernelError:
        return  # bad values are reported by invoke, whether or not they are constant
    for slot, result in zip(task.outputs, results, strict=True):
        slot.operand = slot.operand.folded_to(frozen(result))
    task.is_folded, task.node.outputs[:] = True, [slot.operand for slot in task.outputs]


def plan_key(task: Task, target: Target) -> list[object]:
    """All that a plan depends on. Operands are equal only to themselves."""
    return [target, *map(_OPERAND, task.sources), *map(_DECLARED, task.outputs)]


class _Prepared(NamedTuple):
    key: list[object]
    node: Node
    plan: Any
    kernel: Kernel | None
    is_folded: bool
    outputs: list[Operand]


class Plans:
    """The last plan of each pure operator, and its outputs. They hold while its operands are the same."""

    def __init__(self, context: ModelContext, workspace: Workspace) -> None:
        self._context, self._workspace = context, workspace
        self._earlier: dict[tuple[int, ...], _Prepared] = {}
        self._on_sizes: dict[tuple[int, ...], _SizeArithmetic] = {}

    def keep(self, task: Task, key: list[object]) -> None:
        if task.node and not task.node.dynamic and task.definition.pure:
            outputs = [slot.operand for slot in task.outputs]
            self._earlier[task.path] = _Prepared(
                key, task.node, task.plan, task.kernel, task.is_folded, outputs
            )

    def reuse(self, task: Task, key: list[object], target: Target) -> bool:
        earlier = self._earlier.get(task.path)
        if earlier is None:
            return False
        if earlier.key != key:
            return all(map(_holds_sizes, earlier.outputs)) and self._fold_again(task, key, target)
        _, task.node, task.plan, task.kernel, task.is_folded, outputs = earlier
        for slot, operand in zip(task.outputs, outputs, strict=True):
            slot.operand = operand
        return True

    def _fold_again(self, task: Task, key: list[object], target: Target) -> bool:
        if not (task.definition.is_builtin and all(_holds_sizes(x.operand) for x in task.sources)):
            return False
        arithmetic = self._on_sizes.pop(task.path, None)  # so that one which fails is dropped
        if arithmetic is None or arithmetic.key != _fixed_part(task, target):
            arithmetic = _SizeArithmetic(task, self._context, target, self._workspace)
        if arithmetic.fold(task):
            self._on_sizes[task.path] = arithmetic
            self.keep(task, key)
        return task.is_folded


def _holds_sizes(x: Operand) -> bool:
    return x.is_constant and x.type in INDICES and x.size <= _MOST_SIZES and not x.quantization


def _fixed_part(task: Task, target: Target) -> list[object]:
    stored = [x.type if x.is_folded else x for x in map(_OPERAND, task.sources)]
    return [target, *stored, *map(_DECLARED, task.outputs)]


class _SizeArithmetic:
    """An operator on folded sizes, such as a GATHER from a SHAPE, which a resize gives other values.

    A copy takes them as run-time inputs, and so keeps its plan and steps unless those depend on them.
    """

    def __init__(self, task: Task, context: ModelContext, target: Target, workspace: Workspace) -> None:
        budget = Budget(Limits(max_bytes=_MOST_BYTES))

        def variable(slot: Slot) -> Slot:
            operand = replace(slot.operand, constant=None, is_folded=False)
            return Slot(slot.declared, operand, budget, is_output=slot.is_output)

        own = {slot: variable(slot) for slot in task.sources if slot.operand.is_folded}
        inputs = [slot and own.get(slot, slot) for slot in task.inputs]
        self.key = _fixed_part(task, target)
        self._copy = replace(task, inputs=inputs, outputs=[*map(variable, task.outputs)])
        self._step = DeferredStep(self._copy, context, target, workspace)

    def fold(self, task: Task) -> bool:
        """If it cannot, it changes nothing, and the usual way will say why."""
        copy = self._copy
        try:
            for own, slot in zip(copy.sources, task.sources, strict=True):
                if own is not slot and slot.array is not None:
                    own.store(slot.array)
            self._step()
        except FAILURES:
            return False
        if copy.node is None or copy.node.dynamic:
            return False
        for own, slot in zip(copy.outputs, task.outputs, strict=True):
            assert own.array is not None
            slot.operand = own.operand.folded_to(frozen(own.array.copy()))
        task.node, task.plan, task.kernel, task.is_folded = copy.node, copy.plan, copy.kernel, True
        return True
