"""A finished graph, and what comparing it covers."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

from oneop.schema.reader import load
from oneop.schema.tables import OMITTED
from oneop.schema.values import DTYPES
from oneop.testing.tracing.fed_model import FedModel

Feature = tuple[str, Any, set[int]]  # a name, a value, and the operators that make it up
TRAITS = ("several readers", "output that is read", "repeated operand", "shared constant", "fused activation")


@dataclass(frozen=True, eq=False)
class GeneratedGraph(FedModel):
    """A model, and the inputs that it was calibrated on."""

    labels: tuple[Feature, ...] = ()  # what the file does not show, such as the patterns that it came from

    def features(self, fallback: Collection[int] = ()) -> dict[str, list[Any]]:
        """Those in which none of the `fallback` operators has a part."""
        found: dict[str, list[Any]] = {}
        for name, value, ops in (*self._structure, *self.labels):
            if ops.isdisjoint(fallback) and value not in found.setdefault(name, []):
                found[name].append(value)
        return found

    @property
    def nbytes(self) -> int:
        """Of its inputs, constants and outputs together."""
        graph = load(self.content).subgraphs[0]
        ends = {*graph.inputs, *graph.outputs}
        held = (x for index, x in enumerate(graph.tensors) if x.buffer or index in ends)
        return sum(math.prod(x.shape) * DTYPES[x.type].itemsize for x in held)

    @cached_property
    def _structure(self) -> list[Feature]:
        return list(_structure_of(self.content))


def _structure_of(content: bytes) -> Iterator[Feature]:
    model = load(content)
    graph = model.subgraphs[0]
    names = [str(model.op(operator)) for operator in graph.operators]
    writers = {index: op for op, operator in enumerate(graph.operators) for index in operator.outputs}
    readers = Counter(index for operator in graph.operators for index in set(operator.inputs))
    yield "graph_size", len(names), set()
    for op, operator in enumerate(graph.operators):
        operands = [index for index in operator.inputs if index != OMITTED]
        yield "operator", names[op], {op}
        for writer in (writers[index] for index in operands if index in writers):
            yield "pair", f"{names[writer]}>{names[op]}", {writer, op}
        has_trait = (
            any(readers[index] > 1 for index in operator.outputs),
            any(readers[index] and index in graph.outputs for index in operator.outputs),
            len(set(operands)) < len(operands),
            any(readers[index] > 1 and graph.tensors[index].buffer for index in operands),
            getattr(operator.options, "fused_activation_function", 0),
        )
        yield from (("trait", trait, {op}) for trait in compress(TRAITS, has_trait))
