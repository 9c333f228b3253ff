"""Computes operators on constants once, while allocating, and keeps what a resize does not affect."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.node import Node
from oneop.kernels.operand import KernelError, Operand
from oneop.kernels.registry import Kernel
from oneop.kernels.target import Target
from oneop.schema.values import frozen

from .task import Task


def is_foldable(task: Task) -> bool:
    entry = task.definition
    return entry.pure and (entry.shape_only or all(x.operand.is_constant for x in task.sources))


def fold(task: Task, workspace: Workspace) -> None:
    """Runs a prepared task, and makes its outputs constants. They keep their indices."""
    assert task.node
    results = [slot.reserve(slot.operand) for slot in task.outputs]
    try:
        with np.errstate(all="ignore"):
            for step in task.bind(workspace, folding=True):
                step()
    except KernelError:
        return  # bad values are reported by invoke, whether or not they are constant
    for slot, result in zip(task.outputs, results, strict=True):
        slot.operand = replace(slot.operand, constant=frozen(result), is_folded=True)
    task.is_folded, task.node.outputs[:] = True, [slot.operand for slot in task.outputs]


class _Prepared(NamedTuple):
    given: list[object]
    node: Node
    plan: Any
    kernel: Kernel | None
    is_folded: bool
    outputs: list[Operand]


class Plans:
    """The last plan of each pure operator, and its outputs. They hold while its operands are the same."""

    def __init__(self) -> None:
        self._earlier: dict[tuple[int, ...], _Prepared] = {}

    def keep(self, task: Task, target: Target) -> None:
        if task.node and not task.node.dynamic and task.definition.pure:
            outputs = [slot.operand for slot in task.outputs]
            self._earlier[task.path] = _Prepared(
                _given(task, target), task.node, task.plan, task.kernel, task.is_folded, outputs
            )

    def reuse(self, task: Task, target: Target) -> bool:
        earlier = self._earlier.get(task.path)
        if not (earlier and earlier.given == _given(task, target)):
            return False
        _, task.node, task.plan, task.kernel, task.is_folded, outputs = earlier
        for slot, operand in zip(task.outputs, outputs, strict=True):
            slot.operand = operand
        return True


def _given(task: Task, target: Target) -> list[object]:
    """All that a plan depends on. Operands are equal only to themselves."""
    return [target, *(slot and slot.operand for slot in task.inputs), *(x.declared for x in task.outputs)]
