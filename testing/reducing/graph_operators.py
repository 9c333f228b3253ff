"""The passes that take operators, outputs and runs out of a graph.

Exposing a tensor turns fusion off, so a piece's outputs are only those of the model, and the results that
nothing in the piece reads. What it reads from a dropped operator, it is fed with.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from oneop.testing.tracing.fed_model import FedModel

from .shrinker import chunks, decrements
from .traced_graph import TracedGraph

Ends = tuple[int | None, int | None]  # of a slice


def run_ranges(graph: TracedGraph) -> Iterator[Ends]:
    for count in decrements(len(graph.runs)):
        yield from ((None, -count), (count, None))


def with_runs(graph: TracedGraph, kept: Ends) -> FedModel:
    first, *later = (run.inputs for run in graph.runs[slice(*kept)])
    return FedModel(graph.trace.content, first, later_inputs=tuple(later), origins=graph.origins)


def tails(graph: TracedGraph) -> Iterator[Ends]:
    return ((-count, None) for count in decrements(len(graph.origins)))


def heads(graph: TracedGraph) -> Iterator[Ends]:
    return ((None, count) for count in decrements(len(graph.origins)))


def blocks(graph: TracedGraph) -> Iterator[range]:
    """Halves, quarters and so on of the first model's operators. They stay put while others are dropped."""
    for size in decrements(max(graph.origins, default=0) + 1):
        for block in dict.fromkeys(origin // size for origin in graph.origins):
            yield range(block * size, (block + 1) * size)


def without(graph: TracedGraph, dropped: Ends | range) -> FedModel | None:
    ops = _rest(graph, dropped)
    return graph.piece(ops, _ends(graph, ops), _shape_operands(graph, ops))


def frozen_without(graph: TracedGraph, dropped: range) -> FedModel | None:
    """All that it would be fed anew becomes constant, unless no input would be left."""
    ops = _rest(graph, dropped)
    fed = _fed(graph, ops)
    new = [index for index in fed if index not in graph.trace.inputs]
    frozen = new[1:] if new == fed else new
    return graph.piece(ops, _ends(graph, ops), frozen) if frozen and len(graph.runs) == 1 else None


def exposed_without(graph: TracedGraph, dropped: range) -> FedModel | None:
    """What the dropped operators read becomes an output, and so stays alive."""
    ops = _rest(graph, dropped)
    return graph.piece(ops, graph.trace.dataflow.results(ops), _shape_operands(graph, ops))


def output_groups(graph: TracedGraph) -> Iterator[tuple[int, ...]]:
    return chunks(range(len(graph.table.outputs)))


def without_outputs(graph: TracedGraph, positions: Collection[int]) -> FedModel | None:
    """The operators that only they need go too."""
    outputs = [index for k, index in enumerate(graph.table.outputs) if k not in positions]
    needed, ops = set(outputs), set[int]()
    for op, operator in reversed(list(enumerate(graph.table.operators))):
        if needed.intersection(operator.outputs) or op in graph.trace.dataflow.shared_state:
            ops.add(op)
            needed.update(operator.inputs)
    return graph.piece(ops, [index for index in outputs if index in graph.trace.dataflow.writers])


def shortcuts(graph: TracedGraph) -> Iterator[tuple[int, int]]:
    """An operator's first index, and the position of an operand that could stand in for its result."""
    for origin, task in zip(graph.origins, graph.trace.graph.tasks, strict=True):
        if (
            len(graph.runs) == len(task.outputs) == 1
            and graph.trace.dataflow.readers[task.operator.outputs[0]]
        ):
            y = task.outputs[0].operand
            for position, slot in enumerate(task.inputs):
                if slot and (x := slot.operand).constant is None and (x.type, x.shape) == (y.type, y.shape):
                    yield origin, position


def bypassed(graph: TracedGraph, shortcut: tuple[int, int]) -> FedModel | None:
    """Joins the operator's neighbours. Any cut would part them."""
    op = graph.origins.index(shortcut[0])
    (old,), new = graph.table.operators[op].outputs, graph.table.operators[op].inputs[shortcut[1]]
    operators = [replace(x, inputs=[new if i == old else i for i in x.inputs]) for x in graph.table.operators]
    main = replace(graph.table, operators=operators, outputs=[i for i in graph.table.outputs if i != old])
    return graph.edited(graph.trace.model, main, graph.runs[0].inputs, dropped=[op])


def _rest(graph: TracedGraph, dropped: Ends | range) -> set[int]:
    """Operators that share state stay together, and those that make constants go with their readers."""
    flow, tasks = graph.trace.dataflow, graph.trace.graph.tasks
    gone = dropped if isinstance(dropped, range) else set(graph.origins[slice(*dropped)])
    ops, count = {op for op, origin in enumerate(graph.origins) if origin not in gone}, 0
    while count < (count := len(ops)):
        groups = {id(sharers): sharers for op in ops for _, sharers in flow.shared_state.get(op, ())}
        ops = ops.union(*groups.values()).intersection(range(len(tasks)))
    for op in sorted(ops, reverse=True):
        readers = set[int]().union(*(flow.readers[index] for index in tasks[op].operator.outputs))
        if tasks[op].is_folded and readers and readers.isdisjoint(ops):
            ops.remove(op)
    return ops


def _ends(graph: TracedGraph, ops: set[int]) -> list[int]:
    flow = graph.trace.dataflow
    kept = [index for index in graph.table.outputs if flow.writers.get(index) in ops]
    unread = [index for index in flow.results(ops) if flow.readers[index].isdisjoint(ops)]
    return list(dict.fromkeys([*kept, *unread]))


def _fed(graph: TracedGraph, ops: set[int]) -> list[int]:
    """The tensors that would be the inputs of these operators."""
    writers, slots = graph.trace.dataflow.writers, graph.trace.graph.slots
    read = dict.fromkeys(index for op in sorted(ops) for index in graph.table.operators[op].inputs)
    outside = (i for i in read if i in graph.trace.inputs or (i in writers and writers[i] not in ops))
    return [index for index in outside if slots[index].operand.constant is None]


def _shape_operands(graph: TracedGraph, ops: set[int]) -> list[int]:
    """Shapes and axes that the model works out. As inputs, they would make a static piece dynamic."""
    trace = graph.trace
    computed = [i for i in _fed(graph, ops) if i not in trace.inputs and len(graph.runs) == 1]
    return [index for index in computed if graph.is_shape_like(index)]
