"""Keeps a model's metadata true while passes edit its graphs."""

from collections.abc import Iterator, Sequence

from oneop.schema.errors import UsageError
from oneop.schema.tables import Buffer, Metadata, Model

from . import memory_plan

_COMPRESSION = "COMPRESSION_METADATA"  # tflite-micro's: the constants that hold indices into a table
_CONTROL_EDGES = "model_control_dependencies"  # without it, LiteRT keeps stateful operators in file order
_DESCRIPTION = "TFLITE_METADATA"  # describes the inputs and outputs, by position
_WITHOUT_INDICES = {
    "CONVERSION_METADATA",
    "LiteRtStamp",
    "buffer_location",
    "debug_metadata",  # operators point into it, and take their pointers with them
    "keep_stablehlo_constant",
    "min_runtime_version",
    "reduced_precision_support",
}
_KNOWN = {memory_plan.NAME, _COMPRESSION, _CONTROL_EDGES, _DESCRIPTION, *_WITHOUT_INDICES}


def why_uneditable(model: Model) -> str | None:
    """Why oneop's passes must leave this model as it is, if they must."""
    names = {entry.name for entry in model.metadata}
    if _COMPRESSION in names:
        return f"its constants are compressed, as its {_COMPRESSION} says"
    if memory_plan.NAME in names and any(code.op == "ethos-u" for code in model.operator_codes):
        return f"its Ethos-U commands hold the offsets of its {memory_plan.NAME}"
    return None


def doubts_about_unknown(model: Model) -> list[str]:
    """For a model whose tensors or operators were renumbered."""
    doubt = "which oneop does not know: any tensor or operator index in it is out of date"
    return [f"kept {entry.name or ''!r}, {doubt}" for entry in model.metadata if entry.name not in _KNOWN]


class Snapshot:
    """A model before a pass. Its tensors and operators are recognised afterwards as the same objects."""

    def __init__(self, model: Model) -> None:
        self._data = [(entry.name, model.buffers[entry.buffer].data) for entry in model.metadata]
        self._tensors = [list(graph.tensors) for graph in model.subgraphs]
        self._operators = [list(graph.operators) for graph in model.subgraphs]
        self._ends = _ends(model)
        has_plan = any(entry.name == memory_plan.NAME for entry in model.metadata)
        self._uses = memory_plan.uses(model) if has_plan else []

    def reconcile(self, model: Model) -> Iterator[str]:
        """Updates or drops the edited model's metadata, and yields a line for whatever is lost."""
        for entry in list(model.metadata):
            if (entry.name, model.buffers[entry.buffer].data) not in self._data:
                continue  # the pass has seen to it
            if entry.name == memory_plan.NAME:
                yield from self._update_plan(model, entry)
            elif entry.name == _CONTROL_EDGES and self._operators != [g.operators for g in model.subgraphs]:
                yield _drop(model, entry, "the operators that it orders have changed")
            elif entry.name == _DESCRIPTION and _ends(model) != self._ends:
                yield _drop(model, entry, "the inputs or outputs that it describes have changed")
            elif entry.name == _COMPRESSION and not self._has_same_numbering(model):
                raise UsageError(
                    f"a pass renumbered the tensors, and left {_COMPRESSION} naming the old ones"
                )

    def is_renumbered(self, model: Model) -> bool:
        """Whether an index may now mean another tensor or operator."""
        olds: list[Sequence[object]] = [*self._tensors, *self._operators]
        news: list[Sequence[object]] = [g.tensors for g in model.subgraphs]
        news += [g.operators for g in model.subgraphs]
        return any(list(map(id, a)) != list(map(id, b[: len(a)])) for a, b in zip(olds, news, strict=True))

    def _has_same_numbering(self, model: Model) -> bool:
        pairs = zip(self._tensors, model.subgraphs, strict=False)
        return all(graph.tensors[: len(tensors)] == tensors for tensors, graph in pairs)

    def _update_plan(self, model: Model, entry: Metadata) -> Iterator[str]:
        uses, data = memory_plan.uses(model), model.buffers[entry.buffer].data or b""
        if not {id(use.tensor) for use in uses} & {id(use.tensor) for use in self._uses}:
            yield _drop(model, entry, "the pass replaced every tensor")
        elif update := memory_plan.updated(data, self._uses, uses):
            _release(model, entry)
            entry.buffer = len(model.buffers)
            model.buffers.append(Buffer(update[0]))
            for tensor in update[1]:
                yield f"took {tensor.name or ''!r} out of {entry.name}, as it would now overlap another"
        else:
            yield _drop(model, entry, "it does not have an offset for each tensor")


def _ends(model: Model) -> list[object]:
    graph = model.subgraphs[0]
    ends = ([graph.tensors[index] for index in end] for end in (graph.inputs, graph.outputs))
    return [[(tensor.name, tensor.type) for tensor in end] for end in ends]


def _drop(model: Model, entry: Metadata, reason: str) -> str:
    _release(model, entry)
    model.metadata = [other for other in model.metadata if other is not entry]
    return f"dropped the metadata {entry.name!r}, as {reason}"


def _release(model: Model, entry: Metadata) -> None:
    """Empties an entry's buffer, unless something shares it."""
    users = [other.buffer for other in model.metadata if other is not entry]
    users += [tensor.buffer for graph in model.subgraphs for tensor in graph.tensors]
    if entry.buffer not in users:
        model.buffers[entry.buffer] = Buffer()
