"""Decides which tensors share a block of the arena.

A view joins its input's block. An in-place kernel takes over an input's block at the last use of
every tensor in it. Constants and variables have no block, and the graph's inputs and outputs are
overwritten only when the caller asks.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from oneop.schema.errors import PrepareError
from oneop.schema.process.forks import cached_property
from oneop.schema.values import Array

from .arena import Block
from .task import Task
from .tensors import Slot


class Sharing:
    def __init__(
        self,
        tasks: Sequence[Task],
        inputs: Sequence[Slot],
        outputs: Sequence[Slot],
        requested: Mapping[Slot, Slot],
        preserve: bool,
        wished: Mapping[Slot, Slot],
    ) -> None:
        """An output overwrites the input `requested` for it, and the one `wished` for if it can."""
        self._wished = wished
        self.blocks: dict[Slot, Block] = {}
        self.views: set[Task] = set()  # these have nothing left to do
        self._written: dict[Block, int] = {}
        self._born: dict[Slot, int] = dict.fromkeys(inputs, -1)
        self._outputs, self._end = set(outputs), len(tasks)
        self._last_read = {slot: step for step, task in enumerate(tasks) for slot in task.sources}
        self._last_read.update(dict.fromkeys(outputs, self._end))
        self._busy_until: dict[Block, int] = {}
        for slot in filter(_needs_block, inputs):
            self._join(slot, Block(slot.operand.nbytes, -1, self._end))
        self._inputs = set(self.blocks.values())
        for slot, source in requested.items():
            if not any(slot in task.outputs for task in tasks):
                raise PrepareError(f"{_request(slot, source)}: no running operator writes it")
        for step, task in enumerate(tasks):
            for slot in task.outputs:
                if slot in requested and (reason := self._obstacle(task, step, slot, requested[slot])):
                    raise PrepareError(f"{task}: {_request(slot, requested[slot])}: {reason}")
                if _needs_block(slot):
                    donor = requested.get(slot) or (None if preserve else self._donor(task, step, slot))
                    self._assign(task, step, slot, donor)
        for block in self.blocks.values() if preserve else ():
            block.last = self._end

    def is_overwritten(self, slot: Slot) -> bool:
        """Whether a later step of an invoke writes over this intermediate."""
        own = self.blocks.get(slot)
        if own is None or not own.size or slot in self._outputs or self._born[slot] < 0:
            return False
        pieces, last_writes = self._last_writes
        return bool(last_writes[pieces[own.offset] : pieces[own.offset + own.size]].max() > self._born[slot])

    @cached_property
    def _last_writes(self) -> tuple[dict[int, int], Array]:
        """The arena, cut at every block's ends: the piece at each offset, and each piece's last write."""
        ends = {end for block in self.blocks.values() for end in (block.offset, block.offset + block.size)}
        pieces = {offset: number for number, offset in enumerate(sorted(ends))}
        steps = np.full(len(pieces), -1)
        for block, step in sorted(self._written.items(), key=lambda item: item[1]):
            steps[pieces[block.offset] : pieces[block.offset + block.size]] = step
        return pieces, steps

    def _join(self, slot: Slot, block: Block) -> None:
        self.blocks[slot] = block
        self._busy_until[block] = max(self._busy_until.get(block, -1), self._last_read.get(slot, -1))
        block.last = max(block.last, self._busy_until[block])

    def _assign(self, task: Task, step: int, slot: Slot, source: Slot | None) -> None:
        block = self.blocks[source] if source else Block(slot.operand.nbytes, step, step)
        self._join(slot, block)
        self._born[slot] = step
        if source and _is_view(task):
            self.views.add(task)
        else:
            self._written[block] = step

    def _donor(self, task: Task, step: int, slot: Slot) -> Slot | None:
        """The input whose block this output may take unasked."""
        wish = self._wished.get(slot)
        if wish and not _is_view(task) and not self._obstacle(task, step, slot, wish):
            return wish
        # A graph output that viewed a graph input would change when the next input is set.
        may_view_input = _is_view(task) and slot not in self._outputs
        for source in (task.inputs[k] for k in _reusable(task) if k < len(task.inputs)):
            if source not in self.blocks or (self.blocks[source] in self._inputs and not may_view_input):
                continue
            if not self._obstacle(task, step, slot, source):
                return source
        return None

    def _obstacle(self, task: Task, step: int, slot: Slot, source: Slot) -> str | None:
        kernel, old, new = task.kernel, source.operand, slot.operand
        if source not in task.inputs:
            return "it is not an input of the operator"
        if old.is_constant or old.is_variable:
            return f"it is a {'variable' if old.is_variable else 'constant'}"
        if kernel is None or source.is_dynamic or slot.is_dynamic:
            return "the shapes are only known at invoke"
        allowed = _reusable(task)
        if slot is not task.outputs[0] or task.inputs.index(source) not in allowed:
            which = f"only inputs {list(allowed)}, with its first output" if allowed else "no input"
            return f"the {kernel.target} kernel can overwrite {which}"
        if old.nbytes != new.nbytes or not (kernel.view or old.size == new.size):
            return "their sizes differ"
        if source not in self.blocks or not _needs_block(slot):
            return "strings and variables are not kept in the arena"
        block = self.blocks[source]
        if not kernel.view and self._busy_until[block] > step:
            return "its values are still needed afterwards"
        if not kernel.view and sum(self.blocks.get(other) is block for other in task.sources) > 1:
            return "another input of the operator is in the same memory"
        return None


def _is_view(task: Task) -> bool:
    return task.kernel is not None and task.kernel.view


def _reusable(task: Task) -> tuple[int, ...]:
    """The positions of the inputs whose memory the first output may have."""
    return (0,) if _is_view(task) else task.kernel.in_place if task.kernel else ()


def _needs_block(slot: Slot) -> bool:
    x = slot.operand
    return not (x.is_constant or slot.is_dynamic or x.is_variable or x.dtype.hasobject)


def _request(slot: Slot, source: Slot) -> str:
    return f"{slot.operand} cannot overwrite {source.operand}"
