"""The ways in which other tools write the same layer.

A quirk changes nothing that an operator computes, so a backend that fails on one has a fault in its reader.
"""

import struct
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields
from enum import Enum

from oneop.schema.enums import Activation, Op
from oneop.schema.tables import (
    OMITTED,
    Buffer,
    Model,
    Operator,
    QuantizationParameters,
    SignatureDef,
    SubGraph,
    TensorMap,
)
from oneop.schema.values import integer_range

_HEADER = 8  # bytes: the root's offset and the identifier


def _drop_default_options(model: Model, graph: SubGraph) -> None:
    """Runtimes take an absent table for all zeros, whatever the schema's defaults are.

    Their own enums may start at "unknown", so a table with a mode or a padding stays.
    """
    for operator in graph.operators:
        table = operator.builtin_options
        values = [getattr(table, x.name) for x in fields(table)] if table else []
        has_mode = any(isinstance(x, Enum) and not isinstance(x, Activation) for x in values)
        if table and table == type(table)() and not (has_mode or any(values)):
            operator.builtin_options = None


def _list_omitted_bias(model: Model, graph: SubGraph) -> None:
    for operator in graph.operators:
        if model.op(operator) == Op.FULLY_CONNECTED and len(operator.inputs) == 2:
            operator.inputs.append(OMITTED)


def _add_empty_buffers(model: Model, graph: SubGraph) -> None:
    for tensor in graph.tensors:
        if not tensor.buffer:
            tensor.buffer = len(model.buffers)
            model.buffers.append(Buffer())


def _add_empty_quantization(model: Model, graph: SubGraph) -> None:
    for tensor in graph.tensors:
        tensor.quantization = tensor.quantization or QuantizationParameters()


def _add_signature(model: Model, graph: SubGraph) -> None:
    """Its aliases are sorted, and so not in the graph's order."""
    inputs, outputs = (
        [TensorMap(f"{name}_{k}", index) for k, index in enumerate(reversed(indices))]
        for name, indices in (("arg", graph.inputs), ("output", graph.outputs))
    )
    model.signature_defs = [SignatureDef(inputs, outputs, "serving_default")]


def _repeat_shapes(model: Model, graph: SubGraph) -> None:
    for tensor in graph.tensors:
        tensor.shape_signature = tensor.shape_signature or list(tensor.shape)


def _add_ranges(model: Model, graph: SubGraph) -> None:
    for tensor in graph.tensors:
        table = tensor.quantization
        if table and len(table.scale) == 1 and table.scale[0] < 1:
            codes = integer_range(tensor.type)
            table.min, table.max = ([(code - table.zero_point[0]) * table.scale[0]] for code in codes)


def _drop_has_rank(model: Model, graph: SubGraph) -> None:
    for tensor in graph.tensors:
        tensor.has_rank = False


def _keep_only_old_codes(model: Model, graph: SubGraph) -> None:
    for code in model.operator_codes:
        if code.deprecated_builtin_code < Op.PLACEHOLDER_FOR_GREATER_OP_CODES:
            code.builtin_code = Op(0)


def _reverse_tensors(model: Model, graph: SubGraph) -> None:
    _keep_tensors(graph, range(len(graph.tensors))[::-1])


def _keep_tensors(graph: SubGraph, order: Sequence[int]) -> None:
    if any(x.quantization and x.quantization.details for x in graph.tensors):  # it names tensors too
        return
    numbers = {old: new for new, old in enumerate(order)} | {OMITTED: OMITTED}
    graph.tensors = [graph.tensors[index] for index in order]
    lists = [indices for x in graph.operators for indices in (x.inputs, x.outputs, x.intermediates)]
    for indices in (graph.inputs, graph.outputs, *lists):
        indices[:] = [numbers[index] for index in indices]


_UNALIGNED = "constants that are not aligned to 16 bytes"
# By the words that a report uses, each edit of a model and its main graph.
_EDITS: dict[str, Callable[[Model, SubGraph], None]] = {
    "tensors in reverse order": _reverse_tensors,
    "no table for default options": _drop_default_options,
    "-1 for an omitted bias": _list_omitted_bias,
    "an empty buffer for each activation": _add_empty_buffers,
    "empty quantization tables": _add_empty_quantization,
    "a signature": _add_signature,
    "shape signatures": _repeat_shapes,
    "min and max beside the scales": _add_ranges,
    "no has_rank": _drop_has_rank,
    "only the old field of operator codes": _keep_only_old_codes,
}


def _quirks(*edits: Callable[[Model, SubGraph], None]) -> tuple[str, ...]:
    return tuple(name for name, edit in _EDITS.items() if edit in edits)


_CONVERTED = _list_omitted_bias, _add_empty_buffers, _add_empty_quantization, _add_signature
# The values of the feature `file`.
STYLES = {
    "plain": (),
    "converter": (*_quirks(*_CONVERTED), _UNALIGNED),
    "quantizer": _quirks(_drop_default_options, _list_omitted_bias, _repeat_shapes),
    "legacy": _quirks(_reverse_tensors, _add_ranges, _drop_has_rank, _keep_only_old_codes),
}


def style_of(operator: Operator) -> str:
    """The nearest to that of a user's layer."""
    return "converter" if operator.options else "quantizer"


def omit_operands(model: Model, positions: Collection[int]) -> None:
    """Takes out the last operand if it is to be omitted: a builder gives CONV_2D zeros for a bias."""
    graph = model.subgraphs[0]
    inputs = graph.operators[0].inputs
    if len(inputs) - 1 in positions and inputs[-1] != OMITTED:
        unused = inputs.pop()
        model.buffers[graph.tensors[unused].buffer] = Buffer()
        _keep_tensors(graph, [index for index in range(len(graph.tensors)) if index != unused])


def add_quirks(model: Model, quirks: Collection[str]) -> None:
    for name, edit in _EDITS.items():
        if name in quirks:
            edit(model, model.subgraphs[0])


def content_with(model: Model, quirks: Collection[str]) -> bytes:
    """The file of a model that has been through `add_quirks`."""
    content = model.to_bytes()
    if _UNALIGNED not in quirks:
        return content
    # All other offsets are relative. Eight bytes keep the 64-bit fields aligned, which a verifier checks.
    (root,) = struct.unpack_from("<I", content)
    return b"".join([struct.pack("<I", root + 8), content[4:_HEADER], bytes(8), content[_HEADER:]])
