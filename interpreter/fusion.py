"""Joins neighbouring operators that one jit kernel can compute together.

A PAD goes into the convolution that reads it. An elementwise operator becomes the last stages of
the kernel that produces its input, which then runs in its place, when all their operands are ready.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from ..kernels.jit.fusion import Fusing, with_padding
from .task import Task
from .tensors import Slot

_MOST_OPERANDS = 16  # of a fused kernel, which bounds the length of a chain


def fuse(tasks: Sequence[Task], kept: Collection[Slot]) -> list[Task]:
    """The tasks to run. A tensor between two fused operators is never stored, unless it is in `kept`."""
    readers = Counter(slot for task in tasks for slot in task.sources)
    producers: dict[Slot, Task] = {}  # of the tensors that may go unstored
    running: dict[Task, list[Task]] = {}  # each with the operators that it computes
    for original in tasks:
        task, members = original, [original]
        for position, slot in enumerate(original.inputs):
            producer = producers.get(slot) if slot else None
            fused = producer and (_padded(producer, task, position) or _followed(producer, task, position))
            if producer and fused:
                task, members = fused, [*running.pop(producer), original]
                break
        running[task] = members
        # Running later must not change what it reads, and the caller may have a kept tensor overwritten.
        is_movable = not any(slot.declared.is_variable or slot in kept for slot in task.sources)
        if _is_compiled(task) and len(task.outputs) == 1 and is_movable:
            producers |= {slot: task for slot in task.outputs if readers[slot] == 1 and slot not in kept}
    for task, members in running.items():
        for member in members if len(members) > 1 else ():
            member.fused_into = task
    return list(running)


def _is_compiled(task: Task) -> bool:
    return task.kernel is not None and task.kernel.target == "jit" and task.kernel.is_builtin


def _padded(pad: Task, task: Task, position: int) -> Task | None:
    plan = with_padding(task.plan, pad.plan) if position == 0 and _is_compiled(task) else None
    return replace(task, inputs=[pad.inputs[0], *task.inputs[1:]], plan=plan) if plan else None


def _followed(head: Task, task: Task, position: int) -> Task | None:
    assert head.kernel
    first, second = head.kernel.bind, task.kernel and task.kernel.bind
    if not (isinstance(first, Fusing) and isinstance(second, Fusing) and second.stages):
        return None
    between, result = head.outputs[0].operand, task.outputs[0].operand
    if (between.shape, between.type) != (result.shape, result.type) or len(head.inputs) > _MOST_OPERANDS:
        return None
    entry = head.preparation
    omitted = [None] * ((entry.inputs or 0) + entry.optional - len(head.inputs))
    others = [None if k == position else slot for k, slot in enumerate(task.inputs)]
    bind = first.followed_by(second.stages, task.plan, position, len(others))
    kernel = replace(head.kernel, bind=bind, in_place=(0,) if 0 in head.kernel.in_place else ())
    return replace(head, inputs=[*head.inputs, *omitted, *others], outputs=task.outputs, kernel=kernel)
