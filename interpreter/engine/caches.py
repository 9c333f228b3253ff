"""The memory of inputs that their own outputs overwrite, such as a decoder's keys and values."""

from collections.abc import Hashable

from oneop.kernels.machine.limits import Budget
from oneop.kernels.machine.pages import aligned_bytes
from oneop.kernels.operand import Operand
from oneop.schema.values import Array


class Caches:
    """Signatures share an input that has one name, type and shape. It outlasts their other resizes."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._memory: dict[Hashable, Array] = {}
        self._uses: dict[tuple[str, int], Hashable] = {}  # by name and subgraph

    def memory(self, name: str, subgraph: int, operand: Operand) -> Array:
        key = self._uses[name, subgraph] = (Caches, name, operand.type, operand.shape)
        for unused in self._memory.keys() - self._uses.values():
            del self._memory[unused]
            self._budget.hold(unused, 0, "")
        if key not in self._memory:
            self._budget.hold(key, operand.nbytes, str(operand))
            self._memory[key] = aligned_bytes(operand.nbytes)
        return self._memory[key]

    def clear(self) -> None:
        for memory in self._memory.values():
            memory.fill(0)
