"""An operator whose shapes only running tells."""

import weakref
from collections.abc import Sequence

import numpy as np

from oneop.kernels.machine.host import JitUnavailableError
from oneop.kernels.machine.scratch import Workspace
from oneop.kernels.steps import Step, Steps
from oneop.kernels.target import Target
from oneop.schema.values import Array, Shape

from .context import ModelContext
from .task import Task
from .tensors import Slot


class DeferredStep:
    """Prepares and binds the operator whenever the shapes or values that it depends on change."""

    def __init__(self, task: Task, context: ModelContext, target: Target, workspace: Workspace) -> None:
        self._task: Task = weakref.proxy(task)  # it holds this step, and a cycle would keep the arena alive
        self._context, self._target, self._workspace = context, target, workspace
        self._bound_to: list[Array | None] | None = None
        self._watched: list[tuple[Array, Array]] = []
        self._steps: Steps = []

    def __call__(self) -> None:
        if not self._is_current():
            try:
                self._bind()
            except JitUnavailableError as error:
                self._context.give_up_jit(error)
                self._target = self._context.target
                self._bind()
        for step in self._steps:
            step()

    def _is_current(self) -> bool:
        return (
            self._bound_to is not None
            and all(
                slot.array is array for slot, array in zip(self._task.sources, self._bound_to, strict=True)
            )
            and all(_same_values(now, then) for now, then in self._watched)
        )

    def _bind(self) -> None:
        task, target, self._bound_to = self._task, self._target, None
        current = {slot.operand: slot.array for slot in task.sources if slot.array is not None}
        node = task.prepare(self._context, target, current)
        for position, (slot, operand) in enumerate(zip(task.outputs, node.outputs, strict=True)):
            if position not in node.dynamic:
                slot.reserve(operand.in_role(""))
        self._steps = steps = task.bind(self._workspace)
        if steps and all(map(target.can_join, steps)):
            self._steps = [target.join([(_Unnamed(), step) for step in steps], self._context.threads)]
        self._watched = [(node.current[operand], then) for operand, then in node.watched.items()]
        self._bound_to = [slot.array for slot in task.sources]


def restart_streams_with_shapes(tasks: Sequence[Task], context: ModelContext) -> None:
    """When a dynamic tensor changes shape, LiteRT prepares all later operators again, which reseeds them."""
    dynamic: list[Slot] = []
    for task in tasks:
        if dynamic and task.is_random:
            task.steps = [_reseeding(tuple(dynamic), context, (task.subgraph, task.index)), *task.steps]
        dynamic += (slot for slot in task.outputs if slot.is_dynamic)


def _reseeding(watched: Sequence[Slot], context: ModelContext, stream: tuple[int, int]) -> Step:
    last: list[Shape] = []

    def run() -> None:
        if (shapes := [slot.operand.shape for slot in watched]) != last:
            context.forget(stream)
            last[:] = shapes

    return run


class _Unnamed:
    """Owns steps whose errors the schedule will name."""

    def attempt(self, step: Step) -> None:
        step()


def _same_values(a: Array, b: Array) -> bool:
    return np.array_equal(a, b) if a.dtype.hasobject else a.tobytes() == b.tobytes()
