"""Builds one operator on a model's tensors, and moves the readers of one tensor to another."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from oneop.kernels import registry
from oneop.kernels.registry import Key
from oneop.schema.builder import Wire
from oneop.schema.enums import Op
from oneop.schema.errors import PrepareError, UsageError
from oneop.schema.quantization import Quantization
from oneop.schema.spec import Spec
from oneop.schema.tables import Model, Tensor
from oneop.testing.building.graph_builder import GraphBuilder

from .handles import TensorHandle, WorkingCopy


class NewOperator(NamedTuple):
    """A model of one operator, which is not yet part of the copy."""

    model: Model
    borrowed: dict[int, int]  # for each of its tensors that the copy already has, the index there
    results: list[Spec]


def build_operator(
    copy: WorkingCopy, op: Key, operands: Sequence[Any], keywords: Mapping[str, Any]
) -> NewOperator:
    """The arguments are those of `GraphBuilder.op`, with handles for wires."""
    builder, wires = GraphBuilder(rounding=copy.rounding), dict[TensorHandle, Wire]()

    def wired(value: Any) -> Any:
        if isinstance(value, TensorHandle) and value not in wires:
            name, spec = f"{value.name} (tensor {copy.index_of(value.table)})", value.spec
            add = builder.input if spec.values is None else builder.constant
            wires[value] = add(name, spec)
        return wires[value] if isinstance(value, TensorHandle) else value

    named = {name: wired(x) for name, x in keywords.items()}
    named.setdefault("name", unused_name(copy, str(op).lower()))
    try:
        results = builder.op(op, *map(wired, operands), **named)
    except PrepareError as error:  # the model has an op 0 of its own
        raise PrepareError(str(error).replace(f"op 0 ({op})", f"the new {op}", 1)) from None
    model, borrowed = builder.build(), {x.index: copy.index_of(handle.table) for handle, x in wires.items()}
    if not set(model.subgraphs[0].inputs) <= borrowed.keys():
        raise UsageError(f"each operand of the new {op} must be a tensor of the model, or have values")
    if len(model.subgraphs) > 1:
        raise UsageError(f"the new {op} calls a subgraph, which the editor cannot add")
    return NewOperator(
        model, borrowed, [x.spec for x in (results if isinstance(results, tuple) else [results])]
    )


def build_in_range_of(
    old: TensorHandle, op: Key, operands: Sequence[Any], keywords: Mapping[str, Any]
) -> NewOperator:
    """Gives the result the quantization of `old`, if the operator rescales and no output is declared."""
    like, definition = old.spec, registry.definition(op)
    if like.quantization and "output" not in keywords and definition:
        takes_any_range = definition.result_range or op == Op.QUANTIZE
        data = next((x for x in operands if isinstance(x, TensorHandle)), old)
        if takes_any_range and (op == Op.QUANTIZE or data.table.type == like.type):
            with suppress(PrepareError):
                declared = Spec(like.type, quantization=like.quantization)
                return build_operator(old.copy, op, operands, {**keywords, "output": declared})
    return build_operator(old.copy, op, operands, keywords)


def add_operator(copy: WorkingCopy, new_op: NewOperator, position: int) -> list[TensorHandle]:
    """Puts the operator before the one at `position`, and gives its outputs."""
    graph = copy.graph
    for index in new_op.borrowed.values():
        if graph.writer.get(index, -1) >= position:
            raise UsageError(
                f"tensor {graph.tensors[index].name!r} comes from op {graph.writer[index]}, "
                f"too late for a new operator at {position}"
            )
    known = len(graph.tensors)
    outputs = graph.splice(new_op.model, new_op.borrowed, position).outputs
    for tensor in graph.tensors[known:]:
        name, tensor.name = tensor.name or "", None
        tensor.name = unused_name(copy, name)
    copy.commit()
    return list(map(copy.tensor, outputs))


def redirect(old: TensorHandle, new: TensorHandle, keeps_name: bool) -> None:
    """Whatever read `old` reads `new`, apart from the operator that makes `new`. So do the graph's outputs.

    `keeps_name` hands the name over too.
    """
    copy, before, after = old.copy, old.spec, new.spec
    copy.has_stale_shapes |= before.shape != after.shape
    readers, source = [each.table for each in old.readers if each != new.writer], new
    if readers and before.type == after.type and _needs_requantizing(before.quantization, after.quantization):
        # Some readers, such as a pool or a RESHAPE, take their input's scale to be their output's.
        output = replace(after, quantization=before.quantization)
        new_op = build_operator(copy, Op.QUANTIZE, [new], {"output": output})
        (source,) = add_operator(copy, new_op, min(map(copy.index_of, readers)))
    graph, index = copy.graph, copy.index_of(old.table)
    for reader in readers:
        inputs = [copy.index_of(source.table) if i == index else i for i in reader.inputs]
        graph.set_inputs(copy.index_of(reader), inputs)
    graph.move_output(index, copy.index_of(new.table))
    if keeps_name:
        hand_over_name(copy, old.table, new.table)
    copy.commit()


def _needs_requantizing(before: Quantization | None, after: Quantization | None) -> bool:
    return bool(before and after and before.per_tensor and after.per_tensor and before != after)


def hand_over_name(copy: WorkingCopy, old: Tensor, new: Tensor) -> None:
    new.name, old.name = old.name, unused_name(copy, f"{old.name}/before")


def unused_name(copy: WorkingCopy, name: str) -> str:
    taken = {tensor.name for tensor in copy.table.tensors}
    candidates = (f"{name}_{k}" if k else name for k in count())
    return next(each for each in candidates if each not in taken)
