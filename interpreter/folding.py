"""Computes operators on constants once, while allocating. Their outputs keep their indices."""

from dataclasses import replace

import numpy as np

from ..kernels.operand import KernelError, Operand
from ..kernels.scratch import Workspace
from ..schema.values import Array, frozen
from .task import Task


def is_foldable(task: Task) -> bool:
    entry = task.preparation
    return entry.pure and (entry.shape_only or all(x.operand.constant is not None for x in task.sources))


class Folder:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._earlier: dict[int, Task] = {}

    def fold(self, task: Task) -> None:
        """Runs a prepared task, and makes its outputs constants."""
        assert task.node
        results = [slot.reserve(slot.operand) for slot in task.outputs]
        inputs = [_values_or_blank(slot.operand) if slot else None for slot in task.inputs]
        try:
            with np.errstate(all="ignore"):
                for step in task.bind(self._workspace, inputs):
                    step()
        except KernelError:
            return  # bad values are reported by invoke, whether or not they are constant
        for slot, result in zip(task.outputs, results, strict=True):
            slot.operand = replace(slot.operand, constant=frozen(result))
        task.is_folded, task.node.outputs[:] = True, [slot.operand for slot in task.outputs]
        self._earlier[task.index] = task

    def reuse(self, task: Task) -> bool:
        """Expanding weights is slow, so a resize keeps the constants that it does not affect."""
        earlier = self._earlier.get(task.index)
        if not (earlier and earlier.node and earlier.node.operands == [x and x.operand for x in task.inputs]):
            return False
        task.node, task.plan, task.kernel, task.is_folded = earlier.node, earlier.plan, earlier.kernel, True
        for slot, operand in zip(task.outputs, earlier.node.outputs, strict=True):
            slot.operand, slot.array = operand, operand.constant
        return True


def _values_or_blank(operand: Operand) -> Array:
    if operand.constant is not None:
        return operand.constant
    return np.broadcast_to(np.zeros((), operand.dtype), operand.shape)
