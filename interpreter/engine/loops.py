"""What a loop's body can take for granted, and the lists that it appends to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oneop.kernels.operand import Operand
from oneop.schema.enums import Activation, Op, TensorType
from oneop.schema.process.forks import cached_property
from oneop.schema.tables import Operator
from oneop.schema.values import Array, frozen

from .task import Task
from .tensors import Slot


class LoopBody:
    """A graph whose outputs are its next inputs. By default, a graph that is no loop's body."""

    def __init__(
        self, inputs: Sequence[Slot] = (), outputs: Sequence[Slot] = (), first: Sequence[Operand] = ()
    ) -> None:
        self.next = dict(zip(inputs, outputs, strict=False))
        self.carried = {after: before for before, after in self.next.items()}
        given = zip(inputs, first, strict=False)
        self.first: dict[Slot, Array] = {
            slot: x.constant for slot, x in given if x.constant is not None and not x.is_sparse
        }
        # Weights that are handed round unchanged are constants, and so are packed only once.
        self.invariants = {slot: values for slot, values in self.first.items() if self.next.get(slot) is slot}


NO_LOOP = LoopBody()


class Appends:
    """Finds the converter's way to write item `i` of a list, and writes it in place instead.

    The converter joins `list[:i]`, the item and `list[i + 1:]`. Those shapes change at every turn.
    """

    def __init__(self, tasks: Sequence[Task], loop: LoopBody) -> None:
        self._tasks, self._loop = tasks, loop

    def as_update(self, join: Task) -> list[Task]:
        """Gives such a CONCATENATION the body that replaces it and its two slices."""
        if not (self._loop.first and _joins_rows(join) and len(join.sources) == 3):
            return []
        before, item, after = join.sources
        head, tail = self._slicer(before), self._slicer(after)
        if not (head and tail and self._are_around_one_item(head, tail)):
            return []
        (whole, past_item, _), (out,) = tail.sources, join.outputs
        shape = whole.operand.shape
        if item.is_dynamic or item.operand.shape != (1, *shape[1:]):
            return []
        if not all(
            _is_alike(whole.operand, x) for x in (item.operand, *(s.declared for s in (before, after, out)))
        ):
            return []
        start, probe = (_like(past_item.operand, whole), _like(whole.operand, whole))
        one_row, one_value = np.eye(1, len(shape))[0], np.ones(len(shape))
        join.body = [
            _part(head, Op.SUB, [past_item, _like(past_item.operand, whole, one_row)], start),
            # An update moves an index that is too large inside the list, so a slice refuses it first.
            _part(tail, Op.SLICE, [whole, start, _like(past_item.operand, whole, one_value)], probe),
            _part(join, Op.DYNAMIC_UPDATE_SLICE, [whole, item, start], out),
        ]
        head.fused_into = tail.fused_into = join.body[-1]
        return join.body

    @cached_property
    def _writers(self) -> dict[Slot, Task]:
        return {slot: task for task in self._tasks for slot in task.outputs}

    @cached_property
    def _readers(self) -> Counter[Slot]:
        return Counter(slot for task in self._tasks for slot in task.sources)

    def _slicer(self, slot: Slot) -> Task | None:
        """The SLICE that gives this tensor to a single reader, at a size that only running tells."""
        task = self._writers.get(slot)
        if not (task and task.op == Op.SLICE and len(task.inputs) == len(task.sources) == 3):
            return None
        is_private = self._readers[slot] == 1 and not slot.is_output and len(task.outputs) == 1
        return (
            task if is_private and slot.is_dynamic and not any(x.is_dynamic for x in task.sources) else None
        )

    def _are_around_one_item(self, head: Task, tail: Task) -> bool:
        (whole, head_begin, head_size), (same, tail_begin, tail_size) = head.sources, tail.sources
        shape = whole.operand.shape
        if whole is not same or not shape or 0 in shape:
            return False
        vectors = [self._entries(slot) for slot in (head_begin, head_size, tail_begin, tail_size)]
        if any(len(vector) != len(shape) for vector in vectors):
            return False
        (zero, index, following, rest), *other_axes = zip(*vectors, strict=True)
        return (
            (zero, rest) == (0, -1)
            and self._increment(following, index) == 1
            and self._never_falls_below_zero(index)
            and all(
                first == second == 0 and {first_size, second_size} <= {-1, size}
                for size, (first, first_size, second, second_size) in zip(shape[1:], other_axes, strict=True)
            )
        )

    def _entries(self, vector: Slot) -> list[int | Slot]:
        """The values of a vector, with the scalar that each comes from where it is not constant."""
        x, task = vector.operand, self._writers.get(vector)
        if x.type != TensorType.INT32 or x.rank > 1 or x.quantization:
            return []
        if x.constant is not None:
            return list(x.constant.ravel().tolist())
        if task and task.kernel and (task.op == Op.PACK or _joins_rows(task)):
            parts = [self._entries(part) for part in task.sources]
            return [entry for part in parts for entry in part] if sum(map(len, parts)) == x.size else []
        return [self._origin(vector)] if x.size == 1 else []

    def _origin(self, slot: Slot) -> Slot:
        while (task := self._writers.get(slot)) and task.kernel and task.kernel.view:
            slot = task.sources[0]
        return slot

    def _increment(self, result: int | Slot | None, index: int | Slot) -> int | None:
        """The constant that is added to `index` to give `result`, if that is how it is computed."""
        task = self._writers.get(result) if isinstance(result, Slot) else None
        if not (task and task.op == Op.ADD and _has_no_activation(task)):
            return None
        terms = [entry for slot in task.sources for entry in self._entries(slot)]
        steps = [term for term in terms if isinstance(term, int)]
        return (
            steps[0] if len(terms) == len(task.sources) == 2 and index in terms and len(steps) == 1 else None
        )

    def _never_falls_below_zero(self, index: int | Slot) -> bool:
        """At -1 both slices are the whole list, which grows instead."""
        if not (isinstance(index, Slot) and index in self._loop.first):
            return False
        step = self._increment(self._loop.next.get(index), index)
        return step is not None and step >= 0 and bool((self._loop.first[index] >= 0).all())


def _joins_rows(task: Task) -> bool:
    is_join = task.op == Op.CONCATENATION and len(task.outputs) == 1 and None not in task.inputs
    return is_join and getattr(task.operator.options, "axis", 0) == 0 and _has_no_activation(task)


def _has_no_activation(task: Task) -> bool:
    return getattr(task.operator.options, "fused_activation_function", Activation.NONE) == Activation.NONE


def _is_alike(a: Operand, b: Operand) -> bool:
    return a.type == b.type and a.quantization == b.quantization


def _like(x: Operand, neighbour: Slot, values: Array | None = None) -> Slot:
    """A new tensor, which the file does not list."""
    constant = None if values is None else frozen(values.astype(x.dtype))
    operand = replace(x, constant=constant, is_variable=False)
    return Slot(operand, operand, neighbour.budget)


def _part(original: Task, op: Op, inputs: list[Slot | None], output: Slot) -> Task:
    """An operator that runs in the place of another, and is named by its index."""
    return replace(original, op=op, operator=Operator(), inputs=inputs, outputs=[output], body=[], steps=[])
