"""Subgraphs that tell only their types, for preparing a caller whose sizes are not known yet."""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from oneop.interpreter.engine.runtime import Runtime
from oneop.kernels.node import Subgraph
from oneop.kernels.operand import Operand, OperandTypeError
from oneop.schema.values import Array, Shape

T = TypeVar("T")


class Outlines:
    """A node's context, in which no subgraph is allocated."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.rounding, self.budget = runtime, runtime.rounding, runtime.budget
        self.meter = runtime.meter

    def is_exact(self, key: Hashable) -> bool:
        return self._runtime.is_exact(key)

    def subgraph(self, index: int) -> Subgraph:
        return _Outline(self._runtime.subgraph(index), index)

    def state(self, key: Hashable, create: Callable[[], T]) -> T:
        return self._runtime.state(key, create)

    def count_iteration(self) -> None:
        self._runtime.count_iteration()


class _Outline:
    def __init__(self, graph: Subgraph, index: int) -> None:
        self._graph, self._index = graph, index
        self.inputs, self.outputs, self.ops = graph.inputs, graph.outputs, graph.ops

    def infer(self, operands: Sequence[Operand], in_a_loop: bool = False) -> list[Shape | None]:
        if [x.dtype for x in operands] != [x.dtype for x in self.inputs]:
            taken, given = (", ".join(map(str, each)) or "no inputs" for each in (self.inputs, operands))
            pairs = zip(operands, self.inputs, strict=False)
            wanted = {x.role: [input.type] for x, input in pairs if x.dtype != input.dtype}
            raise OperandTypeError(f"subgraph {self._index} takes {taken}; got {given}", wanted)
        return [None] * len(self.outputs)

    def bound(self) -> None:
        return None

    def inherit_quantization(self, inputs: Sequence[Operand], outputs: Sequence[Operand | None]) -> None:
        self._graph.inherit_quantization(inputs, outputs)
        self.inputs, self.outputs = self._graph.inputs, self._graph.outputs

    def restart(self) -> None:
        self._graph.restart()

    def call(self, arrays: Sequence[Array]) -> list[Array]:
        return self._graph.call(arrays)
