"""Finds the tensors that a user's `aliases=` names, in the main graph and in every signature."""

from collections.abc import Mapping
from typing import Any

from oneop.interpreter.engine.graph import Graph
from oneop.interpreter.engine.runtime import Runtime
from oneop.schema.errors import UsageError

from .exchange import find_tensor
from .signatures import Signature


def request_aliases(
    runtime: Runtime, signatures: Mapping[str, Signature], aliases: Mapping[Any, Any]
) -> None:
    """Tells each graph which of its outputs are to overwrite which inputs, and which are thus caches."""
    for key, value in aliases.items():
        if isinstance(value, Mapping):
            if key not in signatures:
                raise UsageError(f"aliases names the signature {key!r}; the model has {list(signatures)}")
            signature = signatures[key]
            for output, input in value.items():
                output, input = signature.outputs.get(output, output), signature.inputs.get(input, input)
                _request(runtime.subgraph(signature.subgraph), output, input)
        else:
            for index in _subgraphs_with(runtime, signatures, key, value):
                _request(runtime.subgraph(index), key, value)
    for signature in signatures.values():
        if graph := runtime.graphs.get(signature.subgraph):
            overwritten = {source for slot, source in graph.aliases.items() if slot.is_output}
            named = ((graph.slots[index], name) for name, index in signature.inputs.items())
            graph.caches |= {slot: name for slot, name in named if slot in overwritten}


def _subgraphs_with(
    runtime: Runtime, signatures: Mapping[str, Signature], output: Any, input: Any
) -> list[int]:
    """The subgraphs that users run and that have both tensors. An index means the main graph's."""
    if not (isinstance(output, str) and isinstance(input, str)):
        return [0]
    entries = sorted({0, *(signature.subgraph for signature in signatures.values())})
    names = {index: {tensor.name for tensor in runtime.model.subgraphs[index].tensors} for index in entries}
    for name in (output, input):
        if not any(name in known for known in names.values()):
            raise UsageError(f"no tensor is named {name!r}")
    found = [index for index in entries if {output, input} <= names[index]]
    if not found:
        raise UsageError(f"{output!r} cannot overwrite {input!r}: they belong to different signatures")
    return found


def _request(graph: Graph, output: Any, input: Any) -> None:
    graph.aliases[graph.slots[find_tensor(graph, output)]] = graph.slots[find_tensor(graph, input)]
