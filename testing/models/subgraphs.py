"""Makes a signature, or any other part of a model, the main subgraph of a model of its own."""

from dataclasses import replace
from typing import Any

from oneop.schema.errors import ModelError
from oneop.schema.options.base import Options, subgraph_fields
from oneop.schema.reader import load
from oneop.schema.tables import Buffer, Model, Operator, SignatureDef, SubGraph

from .endpoints import find_signature
from .sources import Source, content_of


def signature_content(source: Source, signature: str | None) -> bytes:
    """The file of a model whose main subgraph is the signature's; for None, the model's own file.

    Inputs and outputs come in the signature's order. Tensors and operators keep their indices.
    """
    content = content_of(source)
    if signature is None:
        return content
    model = load(content)
    entry = find_signature(model, signature)
    graph = model.subgraphs[entry.subgraph_index]
    inputs = [alias.tensor_index for alias in entry.inputs]
    inputs += [index for index in graph.inputs if index not in inputs]
    main = replace(graph, inputs=inputs, outputs=[alias.tensor_index for alias in entry.outputs])
    if entry.subgraph_index == 0:
        return content if main == graph else content_with_main(model, main)
    return content_alone(model, main, replace(entry, subgraph_index=0))


def content_alone(model: Model, main: SubGraph, *signature_defs: SignatureDef) -> bytes:
    """The file of one subgraph, with only the subgraphs and buffers that it needs."""
    graphs = with_callees(model, main)
    used = {tensor.buffer for each in graphs for tensor in each.tensors}
    alone = replace(
        model,
        subgraphs=graphs,
        buffers=[buffer if index in used else Buffer() for index, buffer in enumerate(model.buffers)],
        signature_defs=list(signature_defs),
        metadata=[],  # a memory plan, for one, counts the tensors of all the subgraphs
        metadata_buffer=[],
    )
    return content_with_main(alone, graphs[0])


def content_with_main(model: Model, main: SubGraph) -> bytes:
    """The model's file with another main subgraph. It is only to be run, so it may lose unknown fields."""
    return replace(model, subgraphs=[main, *model.subgraphs[1:]], trailer=b"", unknown_fields=[]).to_bytes()


def main_signature(model: Model) -> str | None:
    """The key of the first signature that runs the main subgraph."""
    return next((x.signature_key or "" for x in model.signature_defs if x.subgraph_index == 0), None)


def other_signatures(model: Model, signature: str | None) -> list[str]:
    """The keys that a run of this signature, or for None of the main subgraph, leaves out."""
    covered = main_signature(model) if signature is None else signature
    keys = dict.fromkeys(entry.signature_key or "" for entry in model.signature_defs)
    return [key for key in keys if key != covered]


def callees(model: Model, graph: SubGraph) -> list[int]:
    """The subgraphs that a graph calls, directly or through others."""
    found: dict[int, None] = {}
    waiting = [graph]
    while waiting:
        for index in (index for operator in waiting.pop().operators for index in _called_by(operator)):
            if index not in range(len(model.subgraphs)):
                raise ModelError(f"an operator calls subgraph {index}, but there are {len(model.subgraphs)}")
            if index not in found:
                found[index] = None
                waiting.append(model.subgraphs[index])
    return sorted(found)


def with_callees(model: Model, main: SubGraph) -> list[SubGraph]:
    """`main` and the subgraphs that it calls, with the calls renumbered to match this list."""
    numbers = {old: new for new, old in enumerate(callees(model, main), 1)}
    graphs = [main, *(model.subgraphs[index] for index in numbers)]
    return [
        replace(graph, operators=[_renumbered(operator, numbers) for operator in graph.operators])
        for graph in graphs
    ]


def _called_by(operator: Operator) -> list[int]:
    values = subgraph_fields(operator.options).values()
    return [index for value in values for index in (value if isinstance(value, list) else [value])]


def _renumbered(operator: Operator, numbers: dict[int, int]) -> Operator:
    def moved(options: Options | None) -> Options | None:
        if options is None or options is not operator.options:
            return options
        changes: dict[str, Any] = {
            name: [numbers[index] for index in value] if isinstance(value, list) else numbers[value]
            for name, value in subgraph_fields(options).items()
        }
        return replace(options, **changes)

    return replace(
        operator,
        builtin_options=moved(operator.builtin_options),
        builtin_options_2=moved(operator.builtin_options_2),
    )
