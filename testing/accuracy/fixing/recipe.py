"""A fix as a recipe for ai-edge-quantizer.

A recipe is a list of entries, of which the last that matches an operator wins. An entry's `regex` is searched
in the names of the operator's outputs in the float model, each followed by ";".
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from oneop.interpreter.engine.task import Task
from oneop.kernels.operand import Operand
from oneop.schema.enums import Op, TensorType
from oneop.schema.tables import Operator, SubGraph
from oneop.schema.values import PACKED_BITS
from oneop.testing.accuracy.matching import Side
from oneop.testing.accuracy.measurement import Measurement
from oneop.testing.accuracy.measures import is_real, scales_of
from oneop.testing.models.subgraphs import with_callees
from oneop.testing.tracing.parameters import operand_names

from .fix import Move
from .twins import twins_of

Entry = dict[str, Any]
_LONGEST_SCOPE = 10_000  # the quantizer cuts names here
_RENAMED = {Op.TRANSPOSE_CONV: "CONV_2D_TRANSPOSE"}


class Scheme(NamedTuple):
    """How one operator is quantized. 0 bits stand for float, or for no weights."""

    activation_bits: int = 0
    weight_bits: int = 0
    granularity: str = "CHANNELWISE"
    dequantizes: bool = False

    def entry(self, regex: str, operation: str = "*") -> Entry:
        entry: Entry = {"regex": regex, "operation": operation, "algorithm_key": "no_quantize"}
        if not (self.activation_bits or self.weight_bits):
            return entry
        config = {
            "weight_tensor_config": _tensor_config(self.weight_bits or 8, True, self.granularity),
            "compute_precision": "FLOAT" if self.dequantizes else "INTEGER",
            "explicit_dequantize": self.dequantizes,
        }
        if bits := self.activation_bits:
            config["activation_tensor_config"] = _tensor_config(bits, bits > 8, "TENSORWISE")
        return entry | {"algorithm_key": "min_max_uniform_quantize", "op_config": config}


class RecipePart(NamedTuple):
    """What one signature adds to a recipe."""

    general: list[Entry]  # for the whole model, as most of this signature is quantized
    specific: list[Entry]
    unnamed: list[str]  # the operators that need an entry, and that no name identifies


def recipe_part(measurement: Measurement, moves: Sequence[Move]) -> RecipePart:
    """Restates how the model is quantized, with any earlier fix, and then applies these moves."""
    model, reference, twins = measurement.model, measurement.reference, twins_of(measurement)
    schemes = {op: scheme for op in twins if (scheme := _scheme(model, model.tasks[op])) is not None}
    base = _commonest(schemes)
    general = [base.entry(".*")]
    table = model.trace.graph.table
    for operation, ends in ("INPUT", model.trace.inputs), ("OUTPUT", table.outputs):
        if base.activation_bits and not any(scales_of(model.operand(index)) for index in ends):
            general.append(Scheme().entry(".*", operation))
    wanted = {op: x for op, x in schemes.items() if _departs(x, base, model, model.tasks[op])}
    for move in moves:
        own = schemes.get(move.index, base)
        wanted[move.index] = (
            (own if own.weight_bits else base)._replace(activation_bits=16)
            if move.precision == "int16"
            else Scheme()
        )
    names = Counter(tensor.name for graph in reference.trace.model.subgraphs for tensor in graph.tensors)
    specific, unnamed = [], []
    for op, scheme in wanted.items():
        for graph, operator in (x for task in twins[op].tasks for x in _with_inner(reference, task)):
            outputs = [name for index in operator.outputs if (name := graph.tensors[index].name)]
            if not any(names[name] == 1 for name in outputs):
                unnamed.append(str(model.tasks[op]))
                continue
            scope = re.escape("".join(f"{name};" for name in outputs)[:_LONGEST_SCOPE])
            # "*" would also match the model's output, and change its type.
            kind = reference.trace.model.op(operator)
            is_last = not set(operator.outputs).isdisjoint(graph.outputs)
            operation = _RENAMED.get(kind, str(kind)) if is_last and isinstance(kind, Op) else "*"
            specific.append(Scheme().entry(f"^{scope}$", operation))
            if scheme != Scheme():
                # The quantizer skips an entry that it has no kernel for, and the one above then holds.
                specific.append(scheme.entry(f"^({scope})$", operation))
    return RecipePart(general, specific, unnamed)


def _with_inner(side: Side, task: Task) -> Iterator[tuple[SubGraph, Operator]]:
    yield side.trace.graph.table, task.operator
    for graph in with_callees(side.trace.model, SubGraph(operators=[task.operator]))[1:]:
        yield from ((graph, operator) for operator in graph.operators)


def _scheme(side: Side, task: Task) -> Scheme | None:
    """None for an operator that has no real values, or whose subgraphs hold them."""
    activations = [
        x for x in map(side.operand, (*task.operator.outputs, *side.activations(task))) if is_real(x)
    ]
    if not activations or task.definition.calls:
        return None
    bits = next((_bits(x) for x in activations if scales_of(x)), 0)
    for name, index in zip(operand_names(task)[0], task.operator.inputs, strict=False):
        x = side.operand(side.root(index))
        is_weights = (
            index in side.constants
            and side.root(index) not in side.producers
            and (name == "weights" or not bits)
        )
        if is_weights and (quantization := scales_of(x)):
            granularity = (
                "TENSORWISE"
                if quantization.per_tensor and x.rank > 1 and min(x.shape[0], x.shape[-1]) > 1
                else "CHANNELWISE"
            )
            if quantization.block_size:
                granularity = f"BLOCKWISE_{quantization.block_size}"
            return Scheme(bits, _bits(x), granularity, dequantizes=side.root(index) != index)
    return Scheme(bits)


def _commonest(schemes: Mapping[int, Scheme]) -> Scheme:
    bits = Counter(x.activation_bits for x in schemes.values() if x.activation_bits or x.weight_bits)
    most = max(bits, key=bits.__getitem__, default=0)
    weighted = Counter(x for x in schemes.values() if x.activation_bits == most and x.weight_bits)
    return max(weighted, key=weighted.__getitem__, default=Scheme(most))


def _departs(scheme: Scheme, base: Scheme, side: Side, task: Task) -> bool:
    """Whether the general entry would quantize it otherwise than it is."""
    if scheme.weight_bits:
        return scheme != base
    constants = (
        side.operand(i) for i in task.operator.inputs if i in side.constants and i not in side.producers
    )
    has_float_weights = any(x.type == TensorType.FLOAT32 and x.rank > 1 for x in constants)
    return scheme.activation_bits != base.activation_bits or (
        has_float_weights and "weights" in operand_names(task)[0]
    )


def _bits(x: Operand) -> int:
    return PACKED_BITS.get(x.type, 8 * x.dtype.itemsize)


def _tensor_config(bits: int, is_symmetric: bool, granularity: str) -> Entry:
    return {"num_bits": bits, "symmetric": is_symmetric, "granularity": granularity, "dtype": "INT"}
