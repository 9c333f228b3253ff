"""Which operators of a graph write and read each tensor, and which share state."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from oneop.interpreter.engine.graph import Graph
from oneop.schema.enums import TensorType
from oneop.schema.tables import OMITTED, SubGraph
from oneop.testing.models.sources import has_state
from oneop.testing.models.subgraphs import with_callees

HANDLES = (TensorType.RESOURCE, TensorType.VARIANT)
_CALLER = -1  # stands among the operators for whoever sets the inputs and reads the outputs


class Dataflow:
    """Operators and tensors go by their indices. It is made in one pass, so that each question is cheap."""

    def __init__(self, graph: Graph) -> None:
        self._table = table = graph.table
        self.writers = {i: op for op, operator in enumerate(table.operators) for i in operator.outputs}
        self.readers: dict[int, set[int]] = defaultdict(set)
        for op, operator in enumerate(table.operators):
            for index in operator.inputs:
                self.readers[index].add(op)
        self._outputs = set(table.outputs)
        # For each operator, why it cannot leave some others, and those others.
        self.shared_state: dict[int, list[tuple[str, set[int]]]] = {}
        self._share_resources(graph)
        self._share_tensors(graph)

    def results(self, ops: Collection[int]) -> list[int]:
        """What these operators write, less the tensors that they alone read."""
        chosen = set(ops)
        written = (i for op in sorted(chosen) for i in self._table.operators[op].outputs)
        return [
            index
            for index in written
            if self._table.tensors[index].type not in HANDLES
            and (index in self._outputs or not (self.readers[index] and self.readers[index] <= chosen))
        ]

    def _share_resources(self, graph: Graph) -> None:
        """Resources go by name, across subgraphs, so all operators that may reach one stay together."""
        model, sharers = graph.context.model, set[int]()
        for task in graph.tasks:
            _, *called = with_callees(model, SubGraph(operators=[task.operator]))
            if any(slot.declared.type in HANDLES for slot in (*task.sources, *task.outputs)):
                reason = "it shares a resource with other operators"
            elif has_state(replace(model, subgraphs=[SubGraph(), *called])):
                reason = "the subgraphs that it calls share state with other operators"
            else:
                continue
            sharers.add(task.index)
            self.shared_state[task.index] = [(reason, sharers)]

    def _share_tensors(self, graph: Graph) -> None:
        reasons = {}
        for task in graph.tasks:
            for position in (task.definition.signature.positions[x] for x in task.definition.rewrites):
                index = [*task.operator.inputs[position:], OMITTED][0]
                if index != OMITTED and graph.slots[index].operand.constant is None:
                    reasons[index] = f"{task.op} keeps its state in a tensor that it shares"
        variables = {index for index, tensor in enumerate(graph.table.tensors) if tensor.is_variable}
        reasons = (
            dict.fromkeys(variables, "it shares a variable with other operators or with the caller") | reasons
        )
        set_by_caller = variables.intersection(graph.table.inputs)
        for index, reason in reasons.items():
            users = self.readers[index] | ({self.writers[index]} if index in self.writers else set())
            sharers = users | {_CALLER} if index in set_by_caller else users
            for op in users:
                self.shared_state.setdefault(op, []).append((reason, sharers))
