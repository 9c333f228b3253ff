"""Tells the target which tensors fusion must respect, and records which operators it joined."""

from collections.abc import Collection, Mapping, Sequence
from typing import cast

from oneop.kernels.target import Target

from .task import Task
from .tensors import Slot


def fuse(
    target: Target, tasks: Sequence[Task], outputs: Collection[Slot], aliases: Mapping[Slot, Slot]
) -> list[Task]:
    """The tasks to run. `aliases` are the outputs that the caller wants written over other tensors."""
    changing = set(aliases.values())
    for task in tasks:
        changing.update(slot for slot in task.sources if slot.declared.is_variable)
        if task.node and (rewrites := task.definition.rewrites):
            positions = (task.node.signature.positions[name] for name in rewrites)
            changing.update(slot for k in positions if (slot := task.arguments[k]))
    views = [(task.sources[0], task.outputs[0]) for task in tasks if task.kernel and task.kernel.view]
    for pair in (*reversed(views), *views) if changing else ():  # the two may share their memory
        if not changing.isdisjoint(pair):
            changing.update(pair)
    running = []
    for call, calls, reason in target.fuse(tasks, {*outputs, *aliases, *changing}, changing):
        runner, members = cast(Task, call), cast(Sequence[Task], calls)
        if runner is not members[0]:
            runner.fused_work = sum(member.work for member in members)
            for member in members:
                member.fused_into = runner
        runner.why_stored = reason
        running.append(runner)
    return running
