"""The names under which a model offers its inputs and outputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, SupportsIndex

from oneop.interpreter.engine.graph import Graph
from oneop.schema.errors import UsageError
from oneop.schema.records import dataclass
from oneop.schema.tables import Model, TensorMap
from oneop.schema.values import Array
from oneop.schema.wording import counted

_UNNAMED = "<placeholder signature>"  # LiteRT's key for a model that has no signature


@dataclass(frozen=True)
class Signature:
    subgraph: int
    inputs: dict[str, int]  # tensor indices, in LiteRT's order: by name
    outputs: dict[str, int]


def signatures_of(model: Model) -> dict[str, Signature]:
    def by_name(aliases: Iterable[TensorMap]) -> dict[str, int]:
        return dict(sorted((alias.name or "", alias.tensor_index) for alias in aliases))

    return {
        entry.signature_key or "": Signature(
            entry.subgraph_index, by_name(entry.inputs), by_name(entry.outputs)
        )
        for entry in model.signature_defs
    }


def signatures_in_graph_order(model: Model) -> dict[str, Signature]:
    """For `CompiledModel`, where LiteRT lists a signature's tensors as its subgraph does, and not by name."""

    def ordered(names: Mapping[str, int], order: Sequence[int]) -> dict[str, int]:
        positions = {index: position for position, index in enumerate(order)}
        return dict(sorted(names.items(), key=lambda item: positions.get(item[1], len(order))))

    main = model.subgraphs[0]
    inputs, outputs = (
        {main.tensors[i].name or f"tensor {i}": i for i in ends} for ends in (main.inputs, main.outputs)
    )
    signatures = signatures_of(model) or {_UNNAMED: Signature(0, inputs, outputs)}
    tables = {key: model.subgraphs[s.subgraph] for key, s in signatures.items()}
    return {
        key: Signature(
            s.subgraph, ordered(s.inputs, tables[key].inputs), ordered(s.outputs, tables[key].outputs)
        )
        for key, s in signatures.items()
    }


class Endpoints:
    """The main graph's inputs or outputs, by position and by the names of tensors and signatures."""

    def __init__(self, graph: Graph, indices: Sequence[int], aliases: Iterable[Mapping[str, int]]) -> None:
        self.indices = indices
        positions = {index: position for position, index in enumerate(indices)}
        named = [(graph.slots[index].operand.name, index) for index in indices]
        named += [pair for alias in aliases for pair in alias.items()]
        self.positions = {name: positions[index] for name, index in named if index in positions}

    @property
    def _names(self) -> str:
        return ", ".join(map(repr, self.positions)) or "none"

    def match(self, values: Sequence[Any], named: Mapping[str, Any]) -> dict[int, Any]:
        """The arguments of a call, by tensor index."""
        given = dict(enumerate(values))
        for name, value in named.items():
            if name not in self.positions:
                raise UsageError(f"the model has no input {name!r}; it has {self._names}")
            if self.positions[name] in given:
                raise UsageError(f"input {name!r} is given twice")
            given[self.positions[name]] = value
        if len(given) != len(self.indices):
            inputs = counted(len(self.indices), "input")
            raise UsageError(f"the model takes {inputs} ({self._names}); got {len(given)}")
        return {self.indices[position]: value for position, value in given.items()}


class Outputs(tuple[Array, ...]):
    """What `run` returns: a tuple that an output's name also indexes."""

    _positions: Mapping[str, int]

    def __new__(cls, arrays: Iterable[Array], positions: Mapping[str, int] | None = None) -> Self:
        outputs = super().__new__(cls, arrays)
        outputs._positions = positions or {}
        return outputs

    def __getitem__(self, key: SupportsIndex | slice | str) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self._positions:
            raise UsageError(
                f"the model has no output {key!r}; it has {', '.join(map(repr, self._positions))}"
            )
        return super().__getitem__(self._positions[key])
