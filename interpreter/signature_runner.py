"""LiteRT's way to run one signature of a model."""

from collections.abc import Collection
from typing import Any, Protocol

from oneop.schema.errors import UsageError

from .access.details import Details, tensor_details
from .loaded_model import LoadedModel


class _Interpreter(Protocol):
    _loaded: LoadedModel


class SignatureRunner:
    """Runs one signature: call it with the inputs by name. It resizes and allocates as needed.

    An input that `aliases` makes an output overwrite may be left out. It then holds that output from the
    last call of any signature, and stays where it is, so the output is not returned.
    """

    def __init__(self, interpreter: _Interpreter | None = None, signature_key: str | None = None) -> None:
        if interpreter is None or signature_key is None:
            raise UsageError("a SignatureRunner takes an interpreter and a signature's key")
        self._loaded, self._key = interpreter._loaded, signature_key
        self._signature = self._loaded.signature(signature_key)
        self._subgraph_index = self._signature.subgraph  # LiteRT's quantizer reads it
        self._graph = self._loaded.graph(self._subgraph_index)

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        wanted, outputs = self._signature.inputs, self._signature.outputs
        if inputs.keys() != wanted.keys():
            wanted, outputs = self._without_caches(inputs)
        values = {index: inputs[name] for name, index in wanted.items()}
        arrays = self._loaded.run(self._graph, values, outputs.values())
        return {name: array if array.ndim else array[()] for name, array in zip(outputs, arrays, strict=True)}

    def _without_caches(self, given: Collection[str]) -> tuple[dict[str, int], dict[str, int]]:
        graph, (inputs, outputs) = self._graph, (self._signature.inputs, self._signature.outputs)
        kept = {graph.slots[index] for name, index in inputs.items() if name not in given}
        if not (inputs.keys() >= set(given) and graph.caches.keys() >= kept):
            raise UsageError(f"signature {self._key!r} takes inputs {list(inputs)}; got {list(given)}")
        returned = {k: i for k, i in outputs.items() if graph.aliases.get(graph.slots[i]) not in kept}
        return {name: inputs[name] for name in given}, returned

    def get_input_details(self) -> dict[str, Details]:
        return {name: tensor_details(self._graph, i) for name, i in self._signature.inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: tensor_details(self._graph, i) for name, i in self._signature.outputs.items()}
